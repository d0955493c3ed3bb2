"""Made-up seas, and daemons to listen to them."""

import contextlib
import json
import signal
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from datetime import UTC, datetime, timedelta

import numpy as np
import soundfile
import zmq

from monitord.cli import main
from monitord.record.ledger import Ledger
from monitord.stream.sweeps import sweep
from tests.support import free_port, wait_for

RATE = 1000
START = datetime(2026, 5, 1, 12, tzinfo=UTC)


def sea(seconds, calls=(), channels=1, rate=RATE, seed=0):
    """White noise with a clear fin pulse at each time in `calls`."""
    samples = np.random.default_rng(seed).normal(0, 0.01, (round(seconds * rate), channels))
    pulse = 0.03 * np.sqrt(RATE / rate) * sweep(23, 18, 1.0, rate)
    for at_s in calls:
        samples[round(at_s * rate) :][: len(pulse)] += pulse[:, None]
    return samples.astype(np.float32)


def record(folder, samples, at_s=0, rate=RATE, subtype="PCM_16"):
    """A recorder's file that starts `at_s` after START."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"buoy_{START + timedelta(seconds=at_s):%Y%m%d_%H%M%S}.wav"
    soundfile.write(path, samples, rate, subtype)
    return path


def seconds(time):
    return (datetime.fromisoformat(time) - START).total_seconds()


def files(*paths, name="towed", speed=0, detectors=("fin-20hz",)):
    return {"name": name, "kind": "files", "paths": list(paths), "speed": speed, "detectors": list(detectors)}


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, default=str)


class Watch:
    """A configuration on free ports, and what its daemon leaves behind."""

    def __init__(self, folder, *sources, **tables):
        folder.mkdir(parents=True, exist_ok=True)
        self.config, self.data_dir = folder / "watch.toml", folder / "watch"
        self.address, self.port = f"tcp://127.0.0.1:{free_port()}", free_port()
        self.configure(*sources, **tables)

    def configure(self, *sources, **tables):
        tables = {
            "station": "test",
            "data_dir": self.data_dir,
            "source": sources,
            "zmq": {"bind": self.address},
            "http": {"port": self.port},
            **tables,
        }
        self.config.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in tables.items()))

    def records(self, *types):
        if not (self.data_dir / "ledger.sqlite").exists():
            return []
        with Ledger(self.data_dir) as ledger:
            return list(ledger.select(*types))

    def gaps(self):
        return [gap for gap in self.records("gap") if not gap["open"]]

    def get(self, path):
        """The status and body of a page, or (None, "") while nothing listens."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def exit_after_run(self):
        sys.exit(main(["run", str(self.config)]))

    @contextlib.contextmanager
    def running(self, env=None, prefix=()):
        """The daemon as a process. Unless the test has ended it, SIGTERM must make it exit 0."""
        process = subprocess.Popen([*prefix, sys.executable, "-m", "monitord", "run", self.config], env=env)
        try:
            wait_for(lambda: self.get("/healthz")[0] or process.poll() is not None, 120)
            yield process
            if process.returncode is None:
                process.send_signal(signal.SIGTERM)
                assert process.wait(120) == 0
        finally:
            process.kill()
            process.wait()

    @contextlib.contextmanager
    def subscribed(self):
        """A plain ZeroMQ subscriber. Calling what it yields gives all the messages so far."""
        received, turn, done = [], threading.Lock(), threading.Event()

        def messages(*types):
            with turn:
                take()
            assert all(topic == f"monitord/test/{message['type']}" for topic, message in received)
            return [message for _, message in received if not types or message["type"] in types]

        def take():
            while socket.poll(0):
                topic, body = socket.recv_multipart()
                received.append((topic.decode(), json.loads(body)))

        def keep_subscribed():
            """A socket that nobody polls does not subscribe again when the daemon restarts."""
            while not done.wait(0.02):
                with turn:
                    take()

        with zmq.Context() as context, context.socket(zmq.SUB) as socket:
            socket.linger, socket.rcvhwm, socket.reconnect_ivl = 0, 0, 20
            socket.subscribe(b"monitord/")
            socket.connect(self.address)
            (polling := threading.Thread(target=keep_subscribed)).start()
            try:
                yield messages
            finally:
                done.set()
                polling.join()


def heard(calls):
    """What must be the same however the calls were found."""
    keys = ("detector", "channel", "start", "end", "score", "matches")
    return sorted(tuple(call[key] for key in keys) for call in calls)
