"""A real mosquitto on a loopback port of its own."""

import getpass
import signal
import socket
import subprocess

import pytest

from tests.support import free_port, program, wait_for


class Broker:
    def __init__(self, folder, *lines):
        """`lines` are added to its configuration."""
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.address = f"mqtt://127.0.0.1:{self.port}"
        self.folder = folder
        self.process = None
        anonymous = not any(line.startswith("password_file") for line in lines)
        settings = [
            f"user {getpass.getuser()}",
            f"listener {self.port} 127.0.0.1",
            f"allow_anonymous {str(anonymous).lower()}",
            f"persistence_location {folder}/",
            "max_queued_messages 100000",
            *lines,
        ]
        (folder / "mosquitto.conf").write_text("\n".join(settings) + "\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with (self.folder / "log").open("ab") as log:
            command = [program("mosquitto"), "-c", self.folder / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(self._listens)

    def _listens(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path / "mosquitto") as running:
        yield running
