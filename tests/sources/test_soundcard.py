import json
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np

from monitord.sources import portaudio
from tests.sources.listening import Listener, causes, joined, source
from tests.virtual_card import virtual_card  # noqa: F401


def hears_again(listener):
    listener.wait_frames(listener.frames + 1)


def test_four_channels_of_24_bits_arrive_exactly_with_the_hosts_times(virtual_card):  # noqa: F811
    card = virtual_card()
    samples = (np.random.default_rng(0).integers(-(2**23), 2**23, (48_000, 4), dtype=np.int32) | 1) << 8
    began = time.time_ns(), time.monotonic_ns()
    with Listener(source("soundcard", **card.settings)) as listener:
        listener.wait_frames(1)
        card.play(samples)
        listener.wait(lambda: np.count_nonzero(joined(listener.events)) >= samples.size)
    heard = joined(listener.events)
    np.testing.assert_array_equal(heard[heard.any(axis=1)], samples)
    assert began[0] < listener.captures[-1].time_ns < time.time_ns()
    assert began[1] < listener.captures[-1].monotonic_ns < time.monotonic_ns()


def test_a_card_that_is_absent_unplugged_or_frozen_is_retried_while_another_plays_on(virtual_card):  # noqa: F811
    steady, loose = virtual_card("steady", 8000, 1), virtual_card("loose", 8000, 2, plugged=False)
    with (
        Listener(source("soundcard", **steady.settings)) as other,
        Listener(source("soundcard", **loose.settings)) as listener,
    ):
        listener.wait(lambda: listener.events and other.captures)
        assert causes(listener.events) == ["device absent"]
        assert "'loose'" in listener.events[0].detail
        loose.plug()
        hears_again(listener)
        loose.unplug()
        listener.wait(lambda: listener.causes)
        loose.plug()
        hears_again(listener)
        assert causes(listener.events) == ["device absent", "device absent"]
        loose.server.send_signal(signal.SIGSTOP)
        listener.wait(lambda: "stream stalled" in listener.causes)
        loose.server.send_signal(signal.SIGCONT)
        hears_again(listener)
        hears_again(other)
    assert "device absent" not in other.causes


def test_settings_that_the_card_refuses_are_named(virtual_card):  # noqa: F811
    card = virtual_card(rate_hz=8000, channels=1)
    with Listener(source("soundcard", **card.settings | {"channels": 999})) as listener:
        listener.wait(lambda: listener.events)
    assert listener.events[0].cause == "device absent"
    assert "number of channels" in listener.events[0].detail


def test_frames_that_the_driver_drops_or_nobody_collects_are_an_overflow():
    card, clock = portaudio.Card(100, 1), SimpleNamespace(currentTime=0, inputBufferAdcTime=0)

    def hear(value, overflow=False):
        card.callback(np.full((5, 1), value, np.int32), 5, clock, SimpleNamespace(input_overflow=overflow))

    def collect():
        messages = [message for block in iter(lambda: card.messages(0), None) for message in block]
        return [m[-4] if m.startswith(portaudio.SAMPLES) else m[1:].decode() for m in messages]

    hear(1)
    hear(2, overflow=True)
    assert collect() == [1, "the driver dropped samples", 2]
    for _ in range(410):
        hear(3)
    assert collect() == ["50 frames were not collected in time", *[3] * 390]
    hear(4)
    assert collect() == ["50 frames were not collected in time", 4]


def test_devices_lists_the_inputs(virtual_card):  # noqa: F811
    virtual_card()
    command = [sys.executable, "-m", "monitord", "devices"]
    assert "hydro" in subprocess.check_output(command, text=True)
    devices = map(json.loads, subprocess.check_output([*command, "--json"]).splitlines())
    assert next(device for device in devices if device["name"] == "hydro")["channels"] >= 4
