import numpy as np
import pytest
import soundfile

from monitord.detect.presets import lookup
from monitord.offline.evaluate.mixing import Mixer, Mixing, RealCalls
from monitord.offline.evaluate.truth import Truth
from monitord.offline.labels import read_labels
from monitord.stream.sweeps import sweep
from tests.support import monitord

RATE = 250
PULSE = sweep(25, 17, 1.0, RATE)


def record(path, starts_s, seed=0, seconds=60):
    samples = np.random.default_rng(seed).normal(0, 0.01, seconds * RATE)
    for start_s in starts_s:
        samples[round(start_s * RATE) :][:RATE] += 0.08 * PULSE
    soundfile.write(path, samples, RATE)
    return path


def evaluate(*args):
    return monitord("evaluate", *args, "--detector", "fin-20hz")


@pytest.fixture
def survey(tmp_path):
    """Four pulses are labelled, of which one is not there; one is marked faint; one is not labelled."""
    record(tmp_path / "north_20240101T000000Z.wav", [10, 30, 50])
    record(tmp_path / "south_20240102T000000Z.wav", [15, 40], seed=1)
    (tmp_path / "labels_model.csv").write_text(
        "file,start_s,end_s,low_hz,high_hz,label,session\n"
        "north_20240101T000000Z.wav,10,11,15,30,fin_20hz,N_1\n"
        "north_20240101T000000Z.wav,30,31,15,30,fin_20hz,N_1\n"
        "north_20240101T000000Z.wav,50,51,15,30,fin_20hz_faint,N_1\n"
        "south_20240102T000000Z.wav,15,16,15,30,fin_20hz,S_1\n"
        "south_20240102T000000Z.wav,25,26,15,30,fin_20hz,S_1\n"
    )
    return tmp_path


def test_scores_each_site_and_names_each_error(survey):
    done = evaluate(survey, "--json")
    rows = [(r["group"], r["calls"], r["heard"], r["false"]) for r in done.messages("evaluation")]
    assert rows == [("N", 2, 2, 0), ("S", 2, 1, 1), (None, 4, 3, 1)]
    errors = [(m["type"], round(m["start_s"])) for m in done.messages("miss", "false_call")]
    assert errors == [("miss", 25), ("false_call", 40)]
    days = evaluate(survey, "--json", "--by", "day").messages("evaluation")
    assert [row["group"] for row in days] == ["2024-01-01", "2024-01-02", None]


def test_tables_and_pictures(survey):
    done = evaluate(survey, "--sheet", survey / "sheet.png", "--curve", survey / "curve.png")
    assert "model-labelled" in done.out
    assert "3/4" in done.out
    assert all((survey / name).stat().st_size > 10_000 for name in ("sheet.png", "curve.png"))


def test_a_call_across_two_files_is_heard_in_both(tmp_path):
    samples, _ = soundfile.read(record(tmp_path / "whole.wav", [29.4]))
    (tmp_path / "whole.wav").unlink()
    for name, half in zip(("000000", "000030"), np.split(samples, 2), strict=True):
        soundfile.write(tmp_path / f"a_20240101T{name}Z.wav", half, RATE)
    (tmp_path / "a_20240101T000000Z.txt").write_text("29.4\t30\tfin\n")
    (tmp_path / "a_20240101T000030Z.txt").write_text("0\t0.4\tfin\n")
    [total] = evaluate(tmp_path, "--json").messages()
    assert (total["heard"], total["detections"], total["model_labelled"]) == (2, 1, False)


@pytest.mark.parametrize("real", [False, True])
def test_loud_mixed_calls_are_heard_and_faint_ones_are_not(survey, tmp_path_factory, real):
    noise = record(tmp_path_factory.mktemp("noise") / "quiet.wav", [], seed=2, seconds=120)
    calls = ["--mix-calls", survey / "labels_model.csv"] * real
    faint, loud = evaluate(noise, "--mix-db", -15, "--mix-db", 25, "--json", *calls).messages("evaluation")
    assert faint["calls"] == loud["calls"] >= 10
    assert faint["recall"] < 0.15 < 0.85 < loud["recall"]
    assert faint["predicted_recall"] < 0.15 < 0.85 < loud["predicted_recall"]
    assert (loud["mixed_calls"], loud["model_labelled"]) == ("real" if real else "synthetic", real)


def test_the_hearing_record_predicts_the_recall_of_calls_mixed_in_below_its_level(tmp_path):
    """The noise holds a pulse of its own, which is one false alert however often it is used."""
    noise = record(tmp_path / "sea.wav", [30])
    options = ["--mix-from", "level_db", "--mix-db", -4, "--mix-repeats", 10, "--json"]
    [total] = evaluate(noise, *options).messages("evaluation")
    assert (total["files"], total["hours"], total["false"]) == (1, pytest.approx(1 / 60), 1)
    assert total["calls"] > 100
    assert 0.2 < total["recall"] < 0.85
    # Chance alone parts the two by 0.07 in so few calls. A level 2 dB out would part them by 0.3.
    assert total["predicted_recall"] == pytest.approx(total["recall"], abs=0.2)


def test_a_short_clip_gets_a_prediction_and_silence_gets_none(tmp_path, caplog):
    clip = evaluate(record(tmp_path / "clip.wav", [], seconds=8), "--mix-db", 30)
    assert (clip.code, "Predicted %" in clip.out, "no recall is predicted" in caplog.text) == (0, True, False)
    soundfile.write(tmp_path / "dead.wav", np.zeros(8 * RATE), RATE)
    dead = evaluate(tmp_path / "dead.wav", "--mix-db", 30, "--json")
    assert (dead.messages()[-1]["predicted_recall"], "no recall is predicted" in caplog.text) == (None, True)
    refused = evaluate(tmp_path / "dead.wav", "--mix-db", 0, "--mix-from", "level_db")
    assert (refused.code, "no level_db to mix from" in refused.err) == (1, True)


def test_a_mixed_call_has_the_stated_level(survey):
    north = survey / "north_20240101T000000Z.wav"
    draw = RealCalls({north: read_labels(survey / "labels_model.csv")[:2]}, (15, 30), 2.0)
    noise = record(survey / "quiet.wav", [], seconds=120)
    [(mixed, truth)] = Mixer(noise, Truth(), lookup("fin-20hz"), Mixing(draw), 0).copies(12, survey)
    added = soundfile.read(mixed)[0] - soundfile.read(noise)[0]
    levels_db = []
    for call in truth.calls:
        power = np.mean(added[round(call.start_s * RATE) : round(call.end_s * RATE)] ** 2)
        width_hz = max(call.high_hz - call.low_hz, 0.23 * (call.high_hz + call.low_hz) / 2)
        levels_db.append(10 * np.log10(power / (0.01**2 * width_hz / (RATE / 2))))
    assert np.mean(levels_db) == pytest.approx(12, abs=1)


@pytest.mark.parametrize(
    ("table", "args", "code", "cause"),
    [
        ("", ["--label", "fin_21hz"], 2, "nearest is 'fin_20hz'"),
        ("", ["--mix-repeats", "3"], 2, "say with --mix-db"),
        ("", ["--only", "east*"], 2, "leave no recording"),
        ("", ["--sheet", "nowhere/sheet.png"], 2, "folder that exists"),
        ("other.wav,1,2,fin", [], 1, "no label is of these recordings"),
        ("north_20240101T000000Z.wav,1500,1600,fin", [], 1, "ends at 60 s"),
    ],
)
def test_mistakes_are_named(survey, table, args, code, cause):
    (survey / "mine.csv").write_text(f"file,start_s,end_s,label\n{table}\n")
    done = evaluate(survey, *args, *["--labels", survey / "mine.csv"] * bool(table))
    assert (done.code, cause in done.err) == (code, True), done.err
