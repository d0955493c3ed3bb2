"""`monitord search`, as a user runs it."""

import os
import shutil
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from monitord.errors import MonitordError
from monitord.offline.search import jobs, ranking, store, stretch
from monitord.offline.search.example import Choice, read_example
from monitord.offline.search.peaks import PICK, Peaks, best_in_bins
from monitord.offline.search.tracks import gather
from monitord.sources.catalogue import Timing
from monitord.stream.sweeps import sweep
from tests.cluster import cluster, scheduler  # noqa: F401
from tests.sieve.oracle import scores
from tests.support import monitord
from tests.watches import RATE, Watch, files, record, sea, seconds

CALLS = [0, 20, 59.5, 119.7, 150, 179.6, 239]
"""At both ends, across files, and across stretches."""


@pytest.fixture(autouse=True)
def short_stretches(monkeypatch, tmp_path):
    monkeypatch.setattr(stretch, "STRETCH_S", 60)
    monkeypatch.setattr(stretch, "LEAST_LEAD_INS", 0)
    monkeypatch.setattr(store, "FREE_SHARE", 0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def clip(tmp_path):
    soundfile.write(tmp_path / "clip.wav", 0.5 * sweep(23, 18, 1.0, 8000), 8000)
    return tmp_path / "clip.wav"


@pytest.fixture
def card(tmp_path):
    samples = sea(240, CALLS)
    for at_s in range(0, 240, 60):
        record(tmp_path / "card", samples[at_s * RATE :][: 60 * RATE], at_s)
    return tmp_path / "card"


def search(*args, code=0):
    outcome = monitord("search", *args, "--json")
    assert outcome.code == code, outcome.err
    return outcome


def times(outcome):
    return sorted(seconds(match["start"]) for match in outcome.messages("match"))


def gaps(outcome):
    return [
        (g["cause"], round(seconds(g["start"])), round(seconds(g["end"]))) for g in outcome.messages("gap")
    ]


def near(expected):
    return pytest.approx(expected, abs=0.3)


def test_each_call_is_found_once_and_ranked_wherever_the_files_are_cut(clip, card, tmp_path):
    outcome = search(clip, card)
    assert times(outcome) == near(CALLS)
    matches = outcome.messages()
    assert [match["rank"] for match in matches] == list(range(1, len(CALLS) + 1))
    assert sorted(matches, key=lambda match: -match["score"]) == matches
    for match in matches:
        assert seconds(match["start"]) == pytest.approx(60 * int(match["file"][-8:-6]) + match["start_s"])
    whole = search(clip, record(tmp_path / "whole", sea(240, CALLS)), "--jobs", 1).messages()
    assert [(m["start"], m["score"]) for m in whole] == [(m["start"], m["score"]) for m in matches]
    assert search(clip, card, "--top", 3).messages() == matches[:3]
    table = monitord("search", clip, card).out.splitlines()
    assert len(table) == 1 + len(CALLS)
    assert matches[0]["start"][:23] in table[1]


def test_every_window_at_the_threshold_belongs_to_a_result_that_it_overlaps(clip, tmp_path):
    path = record(tmp_path, sea(130, [30, 59.9], channels=2))
    held = gather([path], Timing())
    plan = ranking.Search(read_example(Choice(str(clip)), held, Timing()), held, ranking.Options(0.2))
    windows = []
    for _, job in plan._jobs:
        table = scores(np.concatenate(list(stretch.Conditioner(job.stretch))), job.query.template)[:, :, 0]
        for lag, channel in np.argwhere(table >= 0.2):
            if (start := job.stretch.frames.start + lag) in job.starts:
                windows.append((start / 200, channel, table[lag, channel]))
    assert sum(len(job.starts) for _, job in plan._jobs) >= 129 * 200
    matches = search(clip, path, "--threshold", 0.2).messages("match")
    assert sum(match["windows"] for match in matches) == len(windows) > 100
    for start_s, channel, score in windows:
        assert any(
            m["channel"] == channel
            and abs(m["start_s"] - start_s) < plan.clip.seconds
            and m["score"] > score - 1e-9
            for m in matches
        )


@pytest.mark.parametrize("seed", range(5))
def test_peaks_account_for_every_pick_however_they_arrive(seed):
    rng = np.random.default_rng(seed)
    picks = np.ones(600, PICK)
    picks["start"], picks["channel"] = np.sort(rng.integers(-50, 2000, 600)), rng.integers(3, size=600)
    picks["score"] = rng.random(600) if seed else np.linspace(0, 1, 600)
    peaks, parts = Peaks(30), []
    for start, end in pairwise([-50, 100, 105, 700, 2000]):
        parts.append(
            peaks.push(best_in_bins(picks[(start <= picks["start"]) & (picks["start"] < end)], 5), end)
        )
    results = np.concatenate([*parts, peaks.push(picks[:0], None)])
    assert results["windows"].sum() == 600
    for pick in picks:
        owners = results[
            (results["channel"] == pick["channel"]) & (abs(results["start"] - pick["start"]) < 35)
        ]
        assert owners["score"].max() >= pick["score"]


def test_an_example_in_loud_coloured_noise_finds_the_others_on_any_channel(tmp_path):
    samples, time_s = sea(100, channels=3), np.arange(100 * RATE)[:, None] / RATE
    samples += 0.4 * np.sin(2 * np.pi * 0.3 * time_s) + 0.1 * np.sin(2 * np.pi * 60 * time_s)
    for at_s, channel in [(30, 1), (50, 0), (80, 2)]:
        samples[at_s * RATE :, channel][:RATE] += 0.04 * sweep(120, 180, 1.0, RATE)
    path = record(tmp_path, samples)
    soundfile.write(tmp_path / "loose.wav", samples[28 * RATE : 33 * RATE, 1], RATE)
    for example in ([path, "--start", 29.5, "--end", 31.5, "--channel", 1], [tmp_path / "loose.wav"]):
        matches = search(*example, path).messages("match")
        assert sorted((round(m["start_s"]), m["channel"]) for m in matches) == [(30, 1), (50, 0), (80, 2)]
        assert 90 < matches[0]["low_hz"] < 140 < 160 < matches[0]["high_hz"] < 220


def test_all_that_could_not_be_searched_is_reported(clip, tmp_path):
    samples = sea(200, [20, 100, 190])
    samples[50 * RATE : 70 * RATE] = 0
    record(tmp_path / "card", samples[: 120 * RATE])
    record(tmp_path / "card", samples[180 * RATE :], 180)
    record(tmp_path / "card", sea(0.2), 300)
    record(tmp_path / "card", sea(10, rate=40), 400, rate=40)
    (tmp_path / "card" / "empty.wav").touch()
    outcome = search(clip, tmp_path / "card", code=1)
    assert times(outcome) == near([20, 100, 190])
    assert gaps(outcome) == [
        ("dead", 50, 70),
        ("missing file", 120, 180),
        ("missing file", 200, 300),
        ("too short", 300, 300),
        ("missing file", 300, 400),
        ("rate too low", 400, 410),
    ]
    assert "empty.wav" in outcome.err
    assert "40 Hz is too slow" in outcome.err
    assert "dead" in monitord("search", clip, tmp_path / "card").out.partition("Not searched")[2]


def test_a_damaged_file_is_a_gap_and_is_not_indexed(clip, tmp_path):
    samples = sea(180, [10, 170])
    for at_s in (0, 60, 120):
        soundfile.write(
            tmp_path / f"b_20260501_12{at_s // 60:02}00.flac", samples[at_s * RATE :][: 60 * RATE], RATE
        )
    content = bytearray((path := tmp_path / "b_20260501_120100.flac").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 9000] = bytes(9000)
    path.write_bytes(content)
    outcome = search(clip, *tmp_path.glob("b_*"), "--index", tmp_path / "index", code=1)
    assert times(outcome) == near([10, 170])
    [(cause, start_s, end_s)] = gaps(outcome)
    assert (cause, end_s) == ("missing file", 120)
    assert 60 <= start_s <= 90
    assert len(list((tmp_path / "index").iterdir())) < 3


def test_a_period_is_searched_and_no_more(clip, card):
    outcome = search(clip, card, "--since", "2026-05-01T12:02:10", "--until", "2026-05-01T12:03:00")
    assert times(outcome) == near([150, 179.6])
    assert "60.0 s searched" in outcome.err
    assert "nothing was searched" in search(clip, card, "--day", "2026-05-02", code=1).err
    assert "has no date" in search(clip, clip, "--day", "2026-05-02", code=1).err


def test_the_index_gives_the_same_answer_and_follows_the_recordings(clip, card, tmp_path):
    def check(indexed_s, example=clip):
        outcome = search(example, card, "--threshold", 0.25, "--index", tmp_path / "index")
        assert outcome.out == search(example, card, "--threshold", 0.25).out
        assert f" {indexed_s}.0 s from the index" in outcome.err
        return outcome

    check(0)
    check(240)
    soundfile.write(tmp_path / "longer.wav", 0.5 * sweep(26, 17, 2.0, RATE), RATE)
    check(240, tmp_path / "longer.wav")
    record(card, sea(60, [30], seed=1), 240)
    assert 270 in [round(seconds(match["start"])) for match in check(180).messages("match")[:8]]
    record(card, sea(60, [40], seed=2), 0)
    check(120)
    for entry in (tmp_path / "index").iterdir():
        os.truncate(entry / "samples.bin", 100)
    check(0)
    assert len(list((tmp_path / "index").iterdir())) == 5
    for path in sorted(card.iterdir())[1:]:
        path.unlink()
    check(0)
    assert len(list((tmp_path / "index").iterdir())) == 1


def test_no_index_is_stored_on_a_disk_that_is_filling(clip, card, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "FREE_SHARE", 0.1)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**9, free=10**8 + 10_000))
    outcome = search(clip, card, "--index", tmp_path / "index")
    assert times(outcome) == near(CALLS)
    assert "240.0 s could not be indexed" in outcome.err
    assert not list((tmp_path / "index").iterdir())


def test_a_watch_is_searched_for_one_of_its_detections(card, tmp_path):
    sorted(card.iterdir())[2].unlink()
    watch = Watch(tmp_path, files(card))
    assert monitord("run", watch.config).code == 0
    call = next(call for call in watch.records("detection") if 19 < seconds(call["start"]) < 21)
    first = search(call["id"], watch.data_dir)
    assert [time for time in times(first) if not 119 < time < 181] == near([0, 20, 59.5, 239])
    assert gaps(first) == [("missing file", 120, 180)]
    again = search(call["id"], watch.data_dir)
    assert again.out == first.out
    assert "180.0 s from the index" in again.err
    assert monitord("verify", watch.data_dir).code == 0

    min((watch.data_dir / "archive").rglob("*.wav")).unlink()
    assert "no longer" in search(call["id"], watch.data_dir, code=1).err
    later = search(watch.records("detection")[-1]["id"], watch.data_dir)
    assert gaps(later) == [("missing file", 0, 60), ("missing file", 120, 180)]
    assert times(later)[-1] == near(239)

    watch.configure(files(card), retention={"min_free_gb": 1e9})
    monitord("run", watch.config)
    assert not (watch.data_dir / "index").exists()


def test_the_clips_that_retention_kept_are_searched(tmp_path):
    watch = Watch(
        tmp_path, files(record(tmp_path / "card", sea(100, [20, 80]))), retention={"max_days": 1e-9}
    )
    assert monitord("run", watch.config).code == 0
    assert not list((watch.data_dir / "archive").rglob("*.wav"))
    outcome = search(watch.records("detection")[0]["id"], watch.data_dir)
    assert times(outcome) == near([20, 80])
    assert gaps(outcome) == [("missing file", 0, 15), ("missing file", 26, 75), ("missing file", 86, 100)]


def test_a_cluster_gives_the_same_answer(clip, card, scheduler):  # noqa: F811
    assert search(clip, card, "--scheduler", scheduler).out == search(clip, card, "--jobs", 1).out


def test_an_interrupted_search_resumes(clip, card, monkeypatch):
    done, expected = [], search(clip, card).out

    def counted(job):
        done.append(job.starts)
        if len(done) == 3:
            raise MonitordError("cut off")
        return jobs.search_stretch(job)

    monkeypatch.setattr("monitord.offline.journal.KEEP_AFTER_S", 0)
    monkeypatch.setattr(ranking, "search_stretch", counted)
    search(clip, card, "--jobs", 1, code=1)
    assert search(clip, card, "--jobs", 1).out == expected
    assert done.count(done[0]) == done.count(done[1]) == 1


def test_mistakes_are_named(clip, card, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_PICKS", 100)
    minute, stereo = min(card.iterdir()), record(tmp_path / "two", sea(2, channels=2))
    soundfile.write(tmp_path / "silent.wav", np.zeros(500), RATE)
    for args, code, words in [
        ([minute, card], 2, "may last 30 s"),
        ([minute, card, "--start", 70], 2, "within the 60 s"),
        ([minute, card, "--start", 5, "--end", 5.001], 2, "32 samples"),
        ([minute, card, "--start", "nan"], 2, "is not a number"),
        ([stereo, card], 2, "--channel"),
        ([stereo, card, "--channel", 2], 2, "no channel 2"),
        ([clip, card, "--band", 30, 20], 2, "band must rise"),
        ([clip, card, "--threshold", 0], 2, "above 0"),
        ([clip, card, "--threshold", 0.01], 2, "raise --threshold"),
        ([card, clip], 2, "example first"),
        (["0123abc", card], 1, "no such file"),
        ([tmp_path / "silent.wav", card], 1, "silent"),
        ([clip, tmp_path / "nowhere"], 1, "nowhere"),
    ]:
        assert words in search(*args, code=code).err


def test_one_real_fin_pulse_finds_the_song(data):
    folder = data / "baleen/dclde2013"
    song = folder / "NOPP6_EST_20090329_121500.flac"
    rows = (line.split(",") for line in (folder / "labels_model.csv").read_text().splitlines())
    labelled = np.array([float(row[1]) for row in rows if row[0] == song.name and row[5] == "fin_20hz"])
    found = np.array(
        [m["start_s"] for m in search(song, song, "--start", 270, "--end", 271).messages("match")]
    )
    assert (np.abs(labelled[:, None] - found).min(axis=1) < 0.8).sum() >= 55
    quiet = search(song, *folder.glob("GSC_2000-05-19*"), "--start", 270, "--end", 271).messages("match")
    assert max((match["score"] for match in quiet), default=0) < 0.7
