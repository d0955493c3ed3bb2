"""What every kind of source promises."""

import os
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest
from pydantic import ValidationError

from monitord.sources.base import Source
from monitord.sources.kinds import SETTINGS
from monitord.stream.blocks import Resume
from tests.publishers import FramePublisher, OptoDasPublisher
from tests.sources.listening import Listener, joined, noise, source, write
from tests.support import wait_for
from tests.virtual_card import virtual_card  # noqa: F401

RATE_HZ = 8000
SAMPLES = noise(RATE_HZ // 2, 2) | 1


@dataclass
class Rig:
    source: Source
    samples: np.ndarray
    """What the source must deliver, after any silence."""
    feed: object = lambda listener: None


def recorded(kind, folder):
    for index, half in enumerate(np.split(SAMPLES, 2)):
        write(folder / f"PAM_20240101_000000_{250 * index:03d}.wav", half, RATE_HZ)
    return Rig(
        source(kind, **{"paths": [folder]} if kind == "files" else {"path": folder, "settle_s": 0}), SAMPLES
    )


def published(kind, publisher):
    def feed(_):
        publisher.wait_for_subscriber()
        for block in np.split(SAMPLES, 10):
            publisher.send(block)

    return Rig(source(kind, address=publisher.address), SAMPLES, feed)


def played(card):
    samples = SAMPLES.astype(np.int32) << 16
    return Rig(
        source("soundcard", **card.settings),
        samples,
        lambda heard: (heard.wait_frames(1), card.play(samples)),
    )


@pytest.fixture(params=SETTINGS)
def rig(request, tmp_path):
    kind = request.param
    with ExitStack() as stack:
        if kind == "simulated":
            keys = {"rate_hz": RATE_HZ, "channels": 2}
            yield Rig(source(kind, **keys), SETTINGS[kind](**keys).sea().samples(0, len(SAMPLES)))
        elif kind == "soundcard":
            yield played(request.getfixturevalue("virtual_card")(rate_hz=RATE_HZ, channels=2))
        elif kind in ("files", "folder"):
            yield recorded(kind, tmp_path)
        else:
            publisher = {"zmq": FramePublisher, "optodas": OptoDasPublisher}[kind](RATE_HZ)
            yield published(kind, stack.enter_context(publisher))


def sound(listener):
    samples = joined(listener.events) if listener.captures else np.zeros((0, 2))
    return samples[np.maximum.accumulate(samples.any(axis=1))]


def test_a_source_delivers_exactly_what_it_was_given_and_stops_cleanly(rig):
    threads, files = set(threading.enumerate()), len(os.listdir("/proc/self/fd"))
    with Listener(rig.source) as listener:
        rig.feed(listener)
        listener.wait(lambda: len(sound(listener)) >= len(rig.samples))
    captures = listener.captures
    np.testing.assert_array_equal(sound(listener)[: len(rig.samples)], rig.samples, strict=True)
    assert rig.source.formats() in ([], [captures[0].format])
    assert set(listener.causes) <= {"stream stalled"}
    assert rig.source.malformed == 0
    for capture in captures:
        assert (capture.format.rate_hz, capture.format.channels) == (RATE_HZ, 2)
        assert capture.samples.flags.c_contiguous
        assert capture.samples.flags.writeable
        assert capture.samples.dtype == capture.format.dtype
        assert 0 < len(capture.samples) <= (0.1 * RATE_HZ if rig.source.live else 0.25 * RATE_HZ)
        assert (capture.origin is None) == rig.source.live
    for old, new in pairwise(captures):
        assert not np.shares_memory(old.samples, new.samples)
        if new.monotonic_ns is None:
            assert new.time_ns == old.time_ns + old.format.nanoseconds(len(old.samples))
    wait_for(lambda: set(threading.enumerate()) <= threads)
    # Feeding a source opens a socket or two on the publisher's side, which close in their own time.
    wait_for(lambda: len(os.listdir("/proc/self/fd")) <= files)


def test_a_source_that_is_stopped_from_the_start_yields_nothing(rig):
    stop = threading.Event()
    stop.set()
    assert list(rig.source.events(stop)) == []


@pytest.mark.parametrize("kind", ["files", "folder"])
@pytest.mark.parametrize(("file", "frame"), [(0, 0), (0, 777), (0, 2000), (1, 0), (1, 1999)])
def test_a_source_of_files_resumes_at_the_very_frame_after_its_folder_moved(kind, file, frame, tmp_path):
    with Listener(recorded(kind, tmp_path / "here").source) as first:
        first.wait_frames(len(SAMPLES)) if kind == "folder" else first.wait(lambda: first.frames > 2000)
    keys = list(dict.fromkeys(capture.origin.key for capture in first.captures))
    rest = SAMPLES[2000 * file + frame :]
    moved = recorded(kind, (tmp_path / "here").rename(tmp_path / "there")).source
    moved.speed = 0
    with Listener(moved, Resume(frozenset(keys[:file]), keys[file], frame)) as second:
        second.wait_frames(len(rest))
    assert second.events[: len(second.captures)] == second.captures
    np.testing.assert_array_equal(joined(second.events), rest)


@pytest.mark.parametrize("kind", SETTINGS)
def test_a_wrong_key_is_refused(kind):
    with pytest.raises(ValidationError, match="unknown key 'colour'"):
        SETTINGS[kind](colour="blue")


def test_building_sources_and_reading_audio_load_no_hardware_or_das_library(tmp_path):
    code = f"""
import sys
from monitord.sources.kinds import SETTINGS, open_source
open_source("soundcard", SETTINGS["soundcard"]()).formats()
open_source("optodas", SETTINGS["optodas"](address="ipc://none")).formats()
open_source("files", SETTINGS["files"](paths=[{str(write(tmp_path / "a.wav", SAMPLES))!r}])).formats()
print({{"sounddevice", "zmq", "dascore", "h5py", "scipy", "numba"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
