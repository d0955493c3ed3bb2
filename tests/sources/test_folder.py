import threading
import wave

import h5py
import numpy as np
import pytest
import soundfile

from monitord.errors import InputError
from monitord.sources import folder as folder_module
from monitord.sources.probe import Prober
from monitord.sources.timing import Timing
from monitord.sources.watcher import Watcher
from tests.das_files import write_optodas
from tests.sources.listening import Listener, causes, joined, noise, source, write

PIECES = np.split(noise(40_000), 4)


def name(index, prefix="a"):
    return f"{prefix}_20240101_0000{10 * index:02d}.wav"


def arrive(folder, index, prefix="a", samples=None):
    write(folder / "incoming.part", PIECES[index] if samples is None else samples, format="WAV").rename(
        folder / name(index, prefix)
    )


def follow(folder, **keys):
    return Listener(source("folder", path=folder, settle_s=0, **keys))


def looker(folder, settle_s=0):
    watcher = Watcher(folder, "*", settle_s, Prober(Timing()), frozenset())

    def look():
        watcher.look()
        found = watcher.finished(threading.Event())
        return [
            "error" if isinstance(each, InputError) else (each.start_frame, each.recording.frames)
            for each in found
        ]

    return look


@pytest.mark.parametrize("container", ["WAV", "RF64", "W64", "AIFF", "FLAC"])
def test_no_file_is_read_before_it_is_closed(tmp_path, container):
    look = looker(tmp_path)
    with soundfile.SoundFile(tmp_path / name(0), "w", 1000, 1, format=container) as file:
        assert look() == []
        file.write(PIECES[0])
        file.flush()
        assert look() == look() == []
    assert look() == [(0, 10_000)]
    assert look() == []


def test_an_hdf5_file_is_not_read_while_it_is_being_copied_or_is_locked(tmp_path):
    content, look = write_optodas(tmp_path / "a.hdf5", noise(1000, 5)).read_bytes(), looker(tmp_path)
    (tmp_path / "a.hdf5").write_bytes(content[:-10])
    assert look() == []
    (tmp_path / "a.hdf5").write_bytes(content)
    with h5py.File(tmp_path / "a.hdf5", "a", locking=False):
        assert look() == []
    assert look() == [(0, 1000)]


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_a_file_that_is_partly_copied_is_not_read(tmp_path, suffix):
    path, look = write(tmp_path / f"a.{suffix}", PIECES[0]), looker(tmp_path)
    content = path.read_bytes()
    path.write_bytes(content[:-100])
    assert look() == []
    path.write_bytes(content)
    assert look() == [(0, 10_000)]


def test_a_file_must_settle(tmp_path):
    arrive(tmp_path, 0)
    assert looker(tmp_path, settle_s=600)() == []


def test_files_that_the_recorder_left_behind_are_read_or_named_once_a_later_one_appears(tmp_path):
    look, whole = looker(tmp_path), write(tmp_path / name(0), PIECES[0]).read_bytes()
    (tmp_path / name(0)).write_bytes(whole[:40] + bytes(4) + whole[44:])
    assert look() == []
    (tmp_path / name(1)).touch()
    assert look() == [(0, 10_000)]
    arrive(tmp_path, 2)
    assert look() == ["error", (0, 10_000)]


def test_a_file_that_is_touched_or_renamed_is_not_repeated_but_a_replaced_one_is_read(tmp_path):
    look, path = looker(tmp_path), write(tmp_path / "latest.wav", PIECES[0])
    assert look() == [(0, 10_000)]
    path = path.rename(tmp_path / "kept.wav")
    assert look() == []
    path.touch()
    assert look() in ([], [(10_000, 10_000)])
    write(path, np.vstack(PIECES[1:3]))
    assert look() == [(0, 20_000)]


def test_a_file_that_looked_finished_and_then_grows_is_continued(tmp_path):
    with follow(tmp_path) as listener, open(tmp_path / name(0), "wb") as file, wave.open(file) as writer:
        writer.setparams((1, 2, 1000, 0, "NONE", ""))
        for count, piece in enumerate(PIECES[:2], start=1):
            writer.writeframes(piece.tobytes())
            file.flush()
            listener.wait_frames(10_000 * count)
    assert set(causes(listener.events)) <= {"stream stalled"}
    np.testing.assert_array_equal(joined(listener.events), np.vstack(PIECES[:2]))


def test_a_missing_file_is_a_gap_and_is_still_read_when_it_comes_late(tmp_path):
    with follow(tmp_path, pattern="a_*") as listener:
        arrive(tmp_path, 0, "other")
        for count, index in enumerate([0, 2, 1, 3], start=1):
            arrive(tmp_path, index)
            listener.wait_frames(10_000 * count)
    assert causes(listener.events) == ["missing file", None, None]
    np.testing.assert_array_equal(joined(listener.events), np.vstack([PIECES[n] for n in (0, 2, 1, 3)]))


def test_two_recorders_are_never_joined_but_a_running_count_is(tmp_path):
    for index, prefix in [(0, "north1"), (1, "north2"), (2, "south")]:
        arrive(tmp_path, index, prefix)
    with follow(tmp_path) as listener:
        listener.wait_frames(30_000)
    assert causes(listener.events) == [listener.events[2].cause] == [None]
    assert listener.source.formats() == [listener.events[0].format]


def test_a_folder_that_is_absent_or_goes_quiet_is_one_break(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_module, "STALL_S", 0.1)
    with follow(tmp_path / "share") as listener:
        listener.wait(lambda: listener.events)
        arrive(tmp_path / "share", 0, samples=PIECES[0][:200])
        listener.wait(lambda: listener.causes)
        arrive(tmp_path / "share", 1)
        listener.wait_frames(10_200)
    assert causes(listener.events) == ["device absent", "stream stalled"]
