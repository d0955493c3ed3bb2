"""How files join into runs."""

from fractions import Fraction

import numpy as np
import pytest

from monitord.sources.catalogue import catalogue
from monitord.stream.blocks import Format
from monitord.stream.segments import DESCRIPTION, describe, segment_name
from monitord.stream.times import from_iso
from tests.sources.listening import joined, noise, write

SEA = noise(100_000)
MIDNIGHT_NS = from_iso("2024-01-01")


def cut(folder, start_s, end_s, name="a_{}.wav", rate_hz=1000, samples=SEA):
    stamp = f"20240101_00{start_s // 60:02d}{start_s % 60:02d}"
    return write(folder / name.format(stamp), samples[start_s * 1000 : round(end_s * 1000)], rate_hz)


def outline(*paths):
    """Each run's start and length in seconds, and the cause before it."""
    found = catalogue(paths)
    assert found.unreadable == []
    return [
        (
            (run.time_ns(0) - MIDNIGHT_NS) / 1e9,
            run.format.seconds(run.frames),
            run.before and run.before.cause,
        )
        for run in found.runs
    ]


def test_consecutive_files_are_one_run_whatever_their_order_or_container(tmp_path):
    paths = [cut(tmp_path, 20, 30), cut(tmp_path, 0, 10), cut(tmp_path, 10, 20, "a_{}.FLAC")]
    (run,) = catalogue(paths).runs
    np.testing.assert_array_equal(joined(run.captures(seconds=3)), SEA[:30_000])
    np.testing.assert_array_equal(joined(run.captures(9_999, 20_001)), SEA[9_999:20_001])
    assert list(run.captures(10_000, 10_000)) == list(run.captures(30_000)) == []
    assert [(run.locate(n).path, run.locate(n).frame) for n in (9_999, 10_000)] == [
        (paths[1], 9_999),
        (paths[2], 0),
    ]
    assert [(c.origin, c.time_ns) for c in run.captures(15_000)] == [
        (run.locate(frame), run.time_ns(frame)) for frame in (15_000, 20_000)
    ]


def test_each_file_keeps_its_own_time_when_names_round_it(tmp_path):
    for start_s, end_s in [(0, 9.6), (10, 20.7), (20, 30)]:
        cut(tmp_path, start_s, end_s, samples=noise(30_000, seed=start_s))
    (run,) = catalogue([tmp_path]).runs
    assert run.frames == 30_300
    assert run.time_ns(9_600) == MIDNIGHT_NS + 10**10


@pytest.mark.parametrize("spans", [[(0, 10), (20, 30)], [(0, 1), (2, 3)], [(0, 59), (60, 70)]])
def test_a_missing_file_or_a_duty_cycle_is_a_gap(tmp_path, spans):
    for span in spans:
        cut(tmp_path, *span)
    assert outline(tmp_path) == [
        (a, b - a, cause) for (a, b), cause in zip(spans, [None, "missing file"], strict=True)
    ]


def test_a_change_of_rate_or_channels_starts_a_run_with_nothing_missing(tmp_path):
    cut(tmp_path, 0, 10)
    cut(tmp_path, 10, 30, rate_hz=2000)
    cut(tmp_path, 20, 30, rate_hz=2000, samples=noise(30_000, 2))
    assert outline(tmp_path) == [(0, 10, None), (10, 10, None), (20, 5, None)]


@pytest.mark.parametrize("overlap_s", [0.5, 4])
def test_samples_that_two_files_share_are_read_once(tmp_path, overlap_s):
    cut(tmp_path, 0, 10 + overlap_s)
    cut(tmp_path, 10, 20)
    (run,) = catalogue([tmp_path]).runs
    np.testing.assert_array_equal(joined(run.captures()), SEA[:20_000])
    assert run.time_ns(19_000) == MIDNIGHT_NS + 19 * 10**9


def test_files_that_overlap_only_in_time_lose_no_sample(tmp_path):
    cut(tmp_path, 0, 14)
    cut(tmp_path, 10, 40, samples=SEA[::-1])
    cut(tmp_path, 20, 25)
    cut(tmp_path, 50, 60)
    assert outline(tmp_path) == [(0, 14, None), (10, 30, None), (50, 10, "missing file"), (20, 5, None)]


def test_a_second_copy_is_a_stream_of_its_own(tmp_path):
    for name in ("a_{}.wav", "a_{}.flac"):
        cut(tmp_path, 0, 10, name)
        cut(tmp_path, 10, 20, name)
    assert outline(tmp_path) == [(0, 20, None)] * 2


def test_recorders_are_kept_apart_by_name_and_by_folder(tmp_path):
    cut(tmp_path, 0, 10, "5001_{}.wav")
    cut(tmp_path, 10, 20, "5002_{}.wav")
    cut(tmp_path, 20, 30, "north/20231231/{}.wav")
    cut(tmp_path, 30, 40, "north/20240101/{}.wav")
    cut(tmp_path, 40, 50, "south/20240101/{}.wav")
    assert outline(tmp_path) == [(0, 10, None), (10, 10, None), (20, 20, None), (40, 10, None)]
    assert len({run.stream for run in catalogue([tmp_path]).runs}) == 4


@pytest.mark.parametrize("name", ["take{count}_{{}}.wav", "a_{{}}_20240101_0000{count}0.wav"])
def test_a_running_count_or_an_end_time_in_names_is_one_recorder(tmp_path, name):
    for count in (1, 2, 3, 5):
        cut(tmp_path, 10 * count - 10, 10 * count, name.format(count=count))
    assert outline(tmp_path) == [(0, 30, None), (40, 10, "missing file")]


def test_undated_files_are_separate_runs_in_natural_order(tmp_path):
    for name in ("take10.wav", "take2.wav", "more/take2.wav"):
        write(tmp_path / name, SEA[:100])
    runs = catalogue([tmp_path]).runs
    assert [str(run.locate(0).path.relative_to(tmp_path)) for run in runs] == [
        "take2.wav",
        "take10.wav",
        "more/take2.wav",
    ]
    assert len({run.stream for run in runs}) == len({run.locate(0).key for run in runs}) == 3
    assert {(run.before, run.time_ns(0)) for run in runs} == {(None, None)}


def test_a_clock_that_was_never_set_gives_no_time_but_shows_what_follows_what(tmp_path):
    for name in ("a_19700101_000000", "a_19700101_000010", "a_19700101_000030", "b_19700101_000040"):
        write(tmp_path / f"{name}.wav", SEA[:10_000])
    runs = catalogue([tmp_path]).runs
    assert [(run.frames, run.before and run.before.cause) for run in runs] == [
        (20_000, None),
        (10_000, "missing file"),
        (10_000, None),
    ]
    assert {capture.time_ns for run in runs for capture in run.captures()} == {None}
    assert runs[0].stream == runs[1].stream != runs[2].stream


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("channels", [2, 1100])
def test_an_archive_joins_by_frame_with_its_exact_format(tmp_path, channels, dated):
    fmt = Format(
        Fraction(1000, 3), channels, "int16", 0.25, None, "fibre", tuple(map(float, range(channels)))
    )
    samples = noise(500, channels)
    for shelf, epoch, frames in [("archive", 1, (0, 100, 300)), ("archive", 2, (0,)), ("clips", 1, (200,))]:
        folder = tmp_path / shelf / "cable" / f"{epoch:06d}"
        folder.mkdir(parents=True)
        (folder / DESCRIPTION).write_text(describe(fmt))
        for frame in frames:
            # The clock steps back between segments, which must not reorder them.
            path = folder / segment_name(
                fmt, frame, MIDNIGHT_NS + (1000 * epoch - frame) * 10**9 if dated else None
            )
            np.save(path, samples[frame : frame + 100]) if channels > 2 else write(
                path, samples[frame : frame + 100]
            )
        (folder / segment_name(fmt, 400, None)).touch()
    (tmp_path / "criteria").mkdir()
    np.save(tmp_path / "criteria" / "templates.npy", samples)
    found = catalogue([tmp_path])
    assert found.unreadable == []
    assert {(run.stream, run.format) for run in found.runs} == {("cable", fmt)}
    assert [run.before and run.before.cause for run in found.runs] == [
        None,
        "missing file",
        "missing file" if dated else None,
    ]
    for run, expected in zip(found.runs, [samples[:200], samples[300:400], samples[:100]], strict=True):
        np.testing.assert_array_equal(joined(run.captures()), expected)


def test_a_user_s_folders_are_searched_whatever_their_names(tmp_path):
    for name in ("archive", "clips", "criteria", "index"):
        (tmp_path / name).mkdir()
        write(tmp_path / name / "take.wav", noise(100, 1))
    assert len(catalogue([tmp_path]).runs) == 4
