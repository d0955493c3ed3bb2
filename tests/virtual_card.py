"""A sound card with no hardware: PortAudio reads, through ALSA, what is played into a PulseAudio sink.

Import the `virtual_card` fixture into a test module. Child processes inherit the card.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from tests.support import program, wait_for

_POSITIONS = "front-left front-right rear-left rear-right front-center lfe side-left side-right"


class VirtualCard:
    """Each has a server of its own, so that it can be unplugged alone."""

    def __init__(self, home, device, rate_hz, channels):
        self.device, self.rate_hz, self.channels = device, rate_hz, channels
        self._folder = home / device
        self._folder.mkdir()
        self._socket = self._folder / "socket"
        # Without a map, PulseAudio mixes the channels.
        self._map = "mono" if channels == 1 else ",".join(_POSITIONS.split()[:channels])
        self.server = None
        self._players = []
        with (home / ".asoundrc").open("a") as file:
            file.write(f'pcm.{device} {{ type pulse; server "unix:{self._socket}"; device sea.monitor }}\n')

    @property
    def settings(self):
        return {"device": self.device, "rate_hz": self.rate_hz, "channels": self.channels}

    def plug(self):
        sink = (
            f"rate={self.rate_hz} channels={self.channels} channel_map={self._map} format=s32le norewinds=1"
        )
        self.server = subprocess.Popen(
            [
                *(program("pulseaudio"), "-n", "--exit-idle-time=-1", "--disable-shm", "--use-pid-file=no"),
                *("-L", f"module-native-protocol-unix socket={self._socket} auth-anonymous=1"),
                *("-L", f"module-null-sink sink_name=sea {sink}"),
            ],
            env=os.environ | {"HOME": str(self._folder), "XDG_RUNTIME_DIR": str(self._folder)},
            stderr=subprocess.DEVNULL,
        )
        info = [program("pactl"), "-s", f"unix:{self._socket}", "info"]
        wait_for(lambda: subprocess.run(info, capture_output=True).returncode == 0)

    def unplug(self):
        for process in filter(None, [*self._players, self.server]):
            process.kill()
            process.wait()
        self.server, self._players = None, []
        self._socket.unlink(missing_ok=True)

    def play(self, samples):
        """Starts playing int32 samples, or floats up to 1, and returns the process to wait for."""
        if samples.dtype.kind == "f":
            samples = np.round(samples * (2**23 - 1)).astype(np.int32) << 8
        path = self._folder / f"{len(self._players)}.raw"
        np.broadcast_to(samples.reshape(len(samples), -1), (len(samples), self.channels)).astype(
            "<i4"
        ).tofile(path)
        coding = ["--raw", "--format=s32le", f"--rate={self.rate_hz}", f"--channels={self.channels}"]
        command = [program("paplay"), "-s", f"unix:{self._socket}", "-d", "sea", f"--channel-map={self._map}"]
        self._players.append(subprocess.Popen([*command, *coding, path]))
        return self._players[-1]


@pytest.fixture
def virtual_card(monkeypatch):
    """Makes cards: `virtual_card(device="hydro", rate_hz=96_000, channels=4, plugged=True)`."""
    cards = []

    def make(device="hydro", rate_hz=96_000, channels=4, plugged=True):
        cards.append(VirtualCard(Path(home), device, rate_hz, channels))
        if plugged:
            cards[-1].plug()
        return cards[-1]

    # A socket's path must be short, which pytest's own folders are not.
    with tempfile.TemporaryDirectory() as home:
        monkeypatch.setenv("HOME", home)
        monkeypatch.setenv("XDG_RUNTIME_DIR", home)
        monkeypatch.setenv("PULSE_SERVER", f"unix:{home}/none")
        yield make
        for card in cards:
            card.unplug()
