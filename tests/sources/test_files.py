import threading
import time

import numpy as np
import pytest

from monitord.errors import InputError
from monitord.stream.blocks import Capture, Resume
from tests.sources.listening import causes, joined, noise, source, write

PIECES = np.split(noise(20_000), 4)


def played(*paths, resume=None, **keys):
    return list(source("files", paths=paths, **{"speed": 0, **keys}).events(threading.Event(), resume))


def dated(folder, *indexes):
    return [write(folder / f"a_20240101_0000{5 * index:02d}.flac", PIECES[index]) for index in indexes]


def test_undated_paths_play_as_one_stream_in_the_order_given(tmp_path):
    z, a = write(tmp_path / "z.wav", PIECES[0]), write(tmp_path / "a.flac", PIECES[1])
    events = played(z, a, z)
    assert causes(events) == []
    assert len({event.origin.key for event in events}) == 3
    np.testing.assert_array_equal(joined(events), np.vstack([PIECES[0], PIECES[1], PIECES[0]]))


def test_a_paced_file_comes_each_tenth_of_a_second_and_never_early(tmp_path):
    began_s = time.monotonic()
    events = played(*dated(tmp_path, 0), speed=20)
    assert time.monotonic() - began_s >= 0.25
    assert [(len(event.samples), event.origin.frame) for event in events] == [
        (2000, 0),
        (2000, 2000),
        (1000, 4000),
    ]


def test_unreadable_files_are_named_and_the_others_are_played(tmp_path):
    _, empty, cut, _ = dated(tmp_path, 0, 1, 2, 3)
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-100])
    events = played(tmp_path)
    assert [(e.cause, e.failed) for e in events if not isinstance(e, Capture)] == [
        (None, True),
        ("missing file", False),
        ("missing file", True),
    ]
    np.testing.assert_array_equal(joined(events), np.vstack([PIECES[0], PIECES[2][:4096], PIECES[3]]))
    with pytest.raises(InputError, match="empty"):
        source("files", paths=[empty]).formats()


def test_a_resumed_source_also_plays_files_that_were_added_before_and_after(tmp_path):
    dated(tmp_path, 1, 2)
    done, current = (event.origin.key for event in played(tmp_path))
    dated(tmp_path, 0, 3)
    events = played(tmp_path, resume=Resume(frozenset([done]), current, 1234), timezone="Asia/Tokyo")
    assert causes(events) == [events[2].cause] == [None]
    np.testing.assert_array_equal(joined(events), np.vstack([PIECES[2][1234:], PIECES[3], PIECES[0]]))


def test_resuming_at_the_end_plays_nothing_and_in_a_lost_file_says_so(tmp_path):
    first, _ = dated(tmp_path, 0, 1)
    keys = [event.origin.key for event in played(tmp_path)]
    assert played(tmp_path, resume=Resume(frozenset(keys), keys[1], 5000)) == []
    first.unlink()
    lost, capture = played(tmp_path, resume=Resume(frozenset(), keys[0], 10))
    assert (lost.cause, capture.origin.key) == ("missing file", keys[1])
