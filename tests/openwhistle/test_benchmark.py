import logging
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

from benchmarks.pods import SHAPES
from monitord.offline.openwhistle import datasets, tasks
from monitord.offline.openwhistle.inputs import open_inputs
from monitord.offline.openwhistle.labelling import label_inputs
from tests.openwhistle import dolphins
from tests.openwhistle.dolphins import ONE, RATE, audio, hiss, sung, write_labels, write_split
from tests.support import monitord

pytestmark = pytest.mark.usefixtures("no_pictures")


def results(*args):
    outcome = monitord("openwhistle", "benchmark", *args, "--json")
    assert outcome.code == 0, outcome.err
    return {row["representation"]: row for row in outcome.messages()}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The arguments that name a small labelled survey."""
    labels = dolphins.survey(tmp_path_factory.mktemp("survey"), ["rise", "fall"], sessions=5)
    return labels.parent, "--labels", labels


def test_six_plain_shapes_at_random_pitch(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for number, shape in enumerate(list(SHAPES) * 20):
        rate = (44_100, 48_000)[number // 60]
        soundfile.write(f"w{number}.wav", sung(shape, rng, rate, snr_db=5), rate)
        rows.append((f"w{number}.wav", "", "", shape, number // 6))
    row = results(".", "--labels", write_labels(tmp_path / "labels.csv", rows), *ONE)["contour"]
    assert min(row["accuracy"], row["macro_f1"]) >= 95
    assert [row[split] for split in ("train", "validation", "test")] == [84, 18, 18]
    assert sorted(int(name) for names in row["sessions"].values() for name in names) == list(range(20))


def test_labels_that_only_follow_the_session_score_near_chance(tmp_path):
    """Each session has a noise of its own, which a split by clip would let the probe learn by heart."""
    rng, rows = np.random.default_rng(0), []
    for session in range(48):
        soundfile.write(f"s{session}.wav", lfilter(rng.normal(size=24), 1, hiss(rng, 0.25)), RATE)
        rows += [
            (f"s{session}.wav", n / 20, n / 20 + 0.05, "abcdefgh"[session % 8], session) for n in range(5)
        ]
    honest = results(".", "--labels", write_labels(tmp_path / "labels.csv", rows))
    assert list(honest) == ["spectral", "mfcc", "spectrogram", "contour"]
    assert np.mean([row["accuracy"] for row in honest.values()]) < 30
    leaky = write_labels(tmp_path / "leaky.csv", [(*row[:4], n % 5) for n, row in enumerate(rows)])
    assert results(".", "--labels", leaky, "--representation", "spectrogram")["spectrogram"]["accuracy"] > 80


def test_windows_are_flagged_by_their_share_of_a_whistle(tmp_path):
    rows = []
    for session in "abc":
        soundfile.write(f"{session}.wav", np.zeros(5 * 8000), 8000)
        spans = [(0.4, 1.3, "long"), (1.05, 1.15, "short"), (2.1, 2.4, ""), (3, 3.5, "noise")]
        rows += [(f"{session}.wav", *span, session) for span in spans]
    inputs = open_inputs(tmp_path)
    task = tasks.detection(inputs, label_inputs(inputs, write_labels(tmp_path / "labels.csv", rows)))
    assert task.types == ["long", "short"]
    windows = {clip.start_s: flags.tolist() for clip, flags in zip(task.clips, task.truth, strict=True)}
    assert {start_s: flags for start_s, flags in windows.items() if any(flags)} == {0.5: [1, 0], 1: [1, 1]}
    assert not {0, 2} & set(windows)
    assert {clip.duration_s for clip in task.clips} == {0.5}
    assert Counter(clip.split for clip in task.clips) == {"train": 4, "validation": 4, "test": 4}


def test_embeddings_are_cached_by_content(small, caplog):
    caplog.set_level(logging.INFO)
    assert results(*small, *ONE) == results(*small, *ONE)
    dolphins.survey(Path("other"), ["rise", "fall"], sessions=5, seed=1)
    results("other", "--labels", "other/labels.csv", *ONE)
    Path("cache/monitord/embeddings.sqlite").write_bytes(b"damaged" * 999)
    assert results(*small, *ONE)["contour"]["accuracy"] == 100
    assert [record.args[2] for record in caplog.records if "from the cache" in record.msg] == [0, 10, 0, 0]


def test_the_table_has_chance_published_figures_and_what_was_not_run(small):
    outcome = monitord("openwhistle", "benchmark", *small, "--representation", "mfcc,gone.onnx,contur")
    lines = {line.split()[0]: line.split()[1:] for line in outcome.out.splitlines() if line}
    assert outcome.code == 0
    assert lines["chance"][0] == "50.0"
    assert lines["mfcc"][-2:] == ["44.2", "macro-F1"]
    assert lines["gone.onnx"][:2] == ["not", "run"]
    assert "'contour'" in lines["contur:"]
    outcome = monitord("openwhistle", "benchmark", *small, "--representation", "gone.onnx", "--json")
    assert (outcome.code, [row["type"] for row in outcome.messages()]) == (1, ["not_run"])


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda text: text.replace("take1.wav", "lost.wav"), "lost.wav"),
        (lambda text: text + "take1.wav,50,51,rise,day 1\n", "no audio from 50 to 51 s"),
        (lambda text: text.replace("fall", "rise"), "too few types"),
        (lambda text: text.replace("fall", "").replace("rise", ""), "has a type"),
        (lambda text: text.replace("day ", "day\n").partition("\n")[0], "no labels"),
    ],
)
def test_bad_labels_are_explained(small, change, complaint):
    Path("bad.csv").write_text(change(small[2].read_text()))
    outcome = monitord("openwhistle", "benchmark", small[0], "--labels", "bad.csv")
    assert (outcome.code, outcome.out) == (1, "")
    assert complaint in outcome.err


def test_labels_as_a_spreadsheet_saves_them_give_the_same_result(small):
    text = small[2].read_text().replace("fall,day 1", "Fall ,Day  1").replace(",", ";").replace("0.", "0,")
    Path("excel.csv").write_text(
        text.replace("2.", "2,").replace("1.", "1,").replace("3.", "3,").replace(",wav", ".wav"), "utf-16"
    )
    assert results(small[0], "--labels", "excel.csv", *ONE) == results(*small, *ONE)


def test_the_authors_classification_set_by_name_at_its_pinned_revision(tmp_path, monkeypatch):
    name, revision = next(iter(datasets.REVISIONS.items()))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    folder = dolphins.classification_set(
        tmp_path / f"datasets--{name.replace('/', '--')}/snapshots/{revision}"
    )
    row = results(name, *ONE)["contour"]
    assert (row["train"], row["validation"], row["test"], row["accuracy"]) == (12, 3, 6, 100)
    assert row["sessions"]["test"] == ["Exp_test"]
    assert results(folder, *ONE)["contour"] == row
    assert "cannot be fetched" in monitord("openwhistle", "benchmark", f"{name}@{'0' * 40}").err
    assert monitord("openwhistle", "benchmark", "dolphinteam/OpenWhistle-CNN").code == 2


def test_the_authors_detection_set_keeps_its_windows(tmp_path):
    rng, time_s = np.random.default_rng(0), np.arange(48_000) / 96_000
    for split in ("train", "validation", "test"):
        rows = []
        for flags in np.eye(8, 7, dtype=int).tolist() * 2:
            hz = 4000 * 1.25 ** np.argmax(flags)
            samples = hiss(rng, 0.5, 96_000) + any(flags) * 0.02 * np.sin(
                2 * np.pi * hz * time_s * (1 + time_s / 9)
            )
            rows.append(
                {"audio": audio(samples, 96_000), "name": split, "binary_label": sum(flags), "label": flags}
            )
        write_split(tmp_path / "set" / "data", split, rows)
    row = results("set", "--task", "detection", *ONE)["contour"]
    assert (row["test"], row["types"], row["task"]) == (16, 7, "detection")
    assert row["map"] > 95 > 40 > row["chance"]["map"]


@pytest.mark.parametrize(
    ("cell", "complaint"), [(None, "not a Parquet"), (b"", "no audio"), (b"text", "not audio")]
)
def test_a_damaged_dataset_is_explained(tmp_path, cell, complaint):
    for split in ("train", "validation", "test"):
        write_split(tmp_path / "set", split, [{"audio": {"bytes": cell or b""}, "label": n} for n in (0, 1)])
    if cell is None:
        next((tmp_path / "set").iterdir()).write_bytes(b"cut short")
    outcome = monitord("openwhistle", "benchmark", "set")
    assert outcome.code == 1
    assert complaint in outcome.err
