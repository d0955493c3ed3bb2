"""The files of deploy/, moved from their containers' paths and ports to a folder and loopback."""

import getpass
import os
import shutil
import subprocess
from pathlib import Path

from tests.broker import Broker
from tests.support import free_port, program, wait_for

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"


def rewrite(path, replacements):
    text = path.read_text()
    for old, new in replacements.items():
        text = text.replace(old, str(new))
    path.write_text(text)


class Stack(Broker):
    """Its broker, which is started as its container starts it."""

    def __init__(self, folder):
        super().__init__(folder)
        self.http_port, self.secrets = free_port(), folder / "secrets"
        # A checkout that is in use holds real passwords and a real bridge.
        private = shutil.ignore_patterns("secrets", "ship.conf", "shore.conf", "*.key", "*.txt")
        shutil.copytree(DEPLOY, folder, dirs_exist_ok=True, ignore=private)
        subprocess.run(["sh", folder / "make-secrets.sh"], check=True, capture_output=True)
        places = {
            "/run/secrets": self.secrets,
            "/etc/mosquitto": folder / "mosquitto",
            "/mosquitto/data": folder,
            "/var/lib/monitord": folder,
            "user mosquitto": f"user {getpass.getuser()}",
            "chown mosquitto": f"chown {getpass.getuser()}",
            "listener 1883": f"listener {self.port} 127.0.0.1",
            "port = 1883": f"port = {self.port}",
            '"mosquitto"': '"127.0.0.1"',
            "0.0.0.0": "127.0.0.1",
            "monitord:9464": f"127.0.0.1:{self.http_port}",
            "port = 9464": f"port = {self.http_port}",
            ":5556": f":{free_port()}",
            "_interval: 5s": "_interval: 200ms",
        }
        texts = (path for path in folder.glob("mosquitto/**/*") if path.is_file())
        for path in (folder / "monitord.toml", folder / "prometheus/prometheus.yml", *texts):
            rewrite(path, places)

    def secret(self, name):
        return (self.secrets / name).read_text()

    def enable(self, name, replacements):
        example = self.folder / "mosquitto" / "conf.d" / f"{name}.conf.example"
        rewrite(shutil.copy(example, example.with_suffix("")), replacements)

    def start(self):
        environment = os.environ | {"PATH": f"{Path(program('mosquitto')).parent}:{os.environ['PATH']}"}
        with (self.folder / "log").open("ab") as log:
            command = ["sh", self.folder / "mosquitto" / "start.sh"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        wait_for(self._listens)
