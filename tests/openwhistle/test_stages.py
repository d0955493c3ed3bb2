import io
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import soundfile

from monitord.offline.labels import read_labels
from monitord.offline.openwhistle import corpus
from monitord.offline.openwhistle.clips import read_all
from monitord.offline.openwhistle.inputs import open_inputs
from monitord.offline.openwhistle.labelling import label_inputs
from monitord.offline.openwhistle.splits import split_audio
from tests.openwhistle import dolphins
from tests.openwhistle.dolphins import RATE, hiss, pod, sung
from tests.support import monitord
from tests.watches import record

pytestmark = pytest.mark.usefixtures("no_pictures")

TABLE = Path("categories/categories.selections.txt")


def stage(*args):
    outcome = monitord("openwhistle", *args, "--json")
    assert outcome.code == 0, outcome.err
    return outcome


@pytest.mark.parametrize("suffix", ["wav", "mp3"])
def test_clips_are_read_in_any_order(tmp_path, suffix):
    rng = np.random.default_rng(0)
    soundfile.write(f"a.{suffix}", rng.uniform(-0.5, 0.5, (40 * 8000, 2)), 8000)
    (whole,) = open_inputs(tmp_path).clips
    samples, _ = whole.read()
    assert samples == pytest.approx(soundfile.read(f"a.{suffix}")[0].mean(axis=1), abs=1e-4)
    spans = [(30, 45), (1, 14), (2, 3), (2.5, 2.6), (14, 14), (13, 15), (25, 26), (41, 42)]
    read = {index: each for index, each, _ in read_all([whole.part(*span) for span in spans])}
    for index, (start_s, end_s) in enumerate(spans):
        assert np.array_equal(read[index], samples[round(start_s * 8000) : round(end_s * 8000)])


def test_a_session_ends_at_a_gap_and_at_midnight(tmp_path):
    for at_s in (43_185, 43_195, 43_205, 43_300):
        record(tmp_path, np.zeros(10_000), at_s)
    clips = open_inputs(tmp_path).clips
    assert [clip.duration_s for clip in clips] == [15, 15, 10]
    assert len({clip.session for clip in clips}) == 3


def test_audio_for_pretraining_takes_the_split_of_the_nearest_label(tmp_path):
    for at_s in (0, 10):
        record(tmp_path, np.zeros(10_000), at_s)
    (whole,) = open_inputs(tmp_path).clips
    labelled = [
        replace(whole.part(start_s, start_s + 1), session=split, split=split)
        for start_s, split in ((1, "test"), (4, "validation"), (17, "train"))
    ]
    pieces = [(clip.start_s, clip.end_s, clip.split) for clip in split_audio([whole], labelled)]
    assert pieces == [(0, 3, "test"), (3, 10, "validation"), (10, 20, "train")]


def test_sequences_join_across_files_and_never_across_a_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "SHARD_BYTES", 500_000)
    rng = np.random.default_rng(0)
    samples, spans = pod(rng, 23, [(1, "rise"), (6, "hill"), (14, "fall"), (20.5, "rise")])
    samples[17 * RATE : 19 * RATE] = 0
    first = record(tmp_path / "sea", samples[: 4 * RATE], 0, RATE)
    record(tmp_path / "sea", samples[4 * RATE :], 4, RATE)
    record(tmp_path / "sea", pod(rng, 3, [(0.5, "fall")])[0], 25, RATE)
    outcome = stage("corpus", "sea")
    rows = pyarrow.parquet.read_table("corpus/data")
    assert [(field.name, str(field.type)) for field in rows.schema][1:] == [
        *((name, "float") for name in ("start_time", "end_time", "duration")),
        *(("year", "int32"), ("hydrophone", "string")),
    ]
    rows = rows.to_pylist()
    assert [row["start_time"] for row in rows] == pytest.approx([1, 14, 20.5, 0.5], abs=0.3)
    assert rows[0]["end_time"] == pytest.approx(spans[1][1], abs=0.3)
    kept, start = (
        soundfile.read(io.BytesIO(rows[0]["audio"]["bytes"]))[0],
        round(rows[0]["start_time"] * RATE),
    )
    assert np.array_equal(kept[:RATE], soundfile.read(first)[0][start:][:RATE])
    (statistics,) = outcome.messages("corpus")
    assert (statistics["sequences"], statistics["sessions"], statistics["screened_s"]) == (4, 2, 26)
    assert list(statistics["seconds_by_year"]) == ["2026"]
    sessions = [clip.session for clip in open_inputs("corpus").clips]
    assert sessions == [each["session"] for each in outcome.messages("sequence")]
    assert len(list(Path("corpus/data").iterdir())) > 1

    assert monitord("openwhistle", "corpus", "corpus").code == 2
    assert len(stage("corpus", "corpus", "--out", "again", "--min-s", 2).messages("sequence")) == 1
    assert len(stage("categorize", "corpus").messages("whistle")) >= 5
    assert all((TABLE.parent / "audio" / label.file).is_file() for label in read_labels(TABLE))


def test_an_unreadable_file_is_reported_and_the_rest_is_done(tmp_path):
    soundfile.write("quiet.wav", hiss(np.random.default_rng(0), 1), RATE)
    soundfile.write("slow.wav", hiss(np.random.default_rng(0), 1, 2000), 2000)
    Path("broken.wav").write_bytes(b"RIFF")
    outcome = monitord("openwhistle", "corpus", ".", "--json")
    assert (outcome.code, outcome.messages("corpus")[0]["sequences"]) == (1, 0)
    assert "broken.wav" in outcome.err
    assert "slow.wav" in outcome.err


def test_contours_are_every_5_ms_and_flagged(tmp_path):
    rng = np.random.default_rng(0)
    soundfile.write("a.wav", sung("rise", rng), RATE)
    soundfile.write("b.wav", hiss(rng, 1), RATE)
    whistle, noise = stage("contours", ".", "--whole").messages("contour")
    assert np.diff(whistle["f0_time"]) == pytest.approx(0.005)
    assert whistle["f0_hz"][-15] > 1.2 * whistle["f0_hz"][15]
    rows = pyarrow.parquet.read_table("contours.parquet").to_pylist()
    assert [(row["f0_ok"], row["f0_bad_reason"]) for row in rows] == [(True, ""), (False, "low_confidence")]
    assert noise["low_confidence"]
    assert monitord("openwhistle", "contours", "contours.parquet").code == 2


def test_a_datasets_own_tracks_are_sorted_and_corrections_are_never_overwritten(tmp_path):
    dolphins.classification_set(tmp_path / "set")
    (summary,) = stage("categorize", "set").messages("summary")
    assert (summary["categories"], summary["adjusted_rand"], summary["converged"]) == (3, 1, True)
    corrected = TABLE.read_text().replace("C001", "Luna")
    TABLE.write_text(corrected)
    assert monitord("openwhistle", "categorize", "set").code == 2
    assert TABLE.read_text() == corrected
    (row,) = stage("benchmark", "set", "--labels", TABLE, *dolphins.ONE).messages()
    assert row["train"] + row["validation"] + row["test"] == 21


def test_templates_name_the_whistles_that_they_match(tmp_path):
    for folder in ("sea", "known"):
        Path(folder).mkdir()
    for name, shape in (("sea/a", "rise"), ("sea/b", "fall"), ("known/=Luna", "rise")):
        soundfile.write(f"{name}.wav", sung(shape, np.random.default_rng(0)), RATE)
    whistles = stage("categorize", "sea", "--whole", "--templates", "known").messages("whistle")
    assert [whistle["category"] for whistle in whistles] == ["=Luna", "C001"]
    assert [label.label for label in read_labels(TABLE)] == ["'=Luna", "C001"]


def test_recordings_of_one_name_are_told_apart_in_a_corrected_table(tmp_path):
    rng = np.random.default_rng(0)
    for day in "abc":
        Path("sea", day).mkdir(parents=True)
        soundfile.write(f"sea/{day}/take.wav", sung("rise", rng), RATE)
    stage("categorize", "sea", "--whole")
    Path("sea").rename("moved")
    typed = label_inputs(open_inputs("moved"), TABLE).typed
    assert [clip.place[0].parent.name for clip in typed] == ["a", "b", "c"]


@pytest.mark.parametrize("name", ["corpus", "contours"])
def test_a_name_that_is_not_utf_8_is_stored(tmp_path, name):
    path = record(tmp_path / "sea", pod(np.random.default_rng(0), 3, [(1, "rise")])[0], 0, RATE)
    path.rename(path.with_name(os.fsdecode(b"Troms\xf8.wav")))
    stage(name, "sea", "--out", "out")
    (table,) = Path("out").rglob("*.parquet")
    assert "Troms" in pyarrow.parquet.read_table(table)["audio"][0].as_py()["path"]
