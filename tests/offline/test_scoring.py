from pathlib import Path

import pytest

from monitord.errors import UsageError
from monitord.offline.evaluate.scoring import Outcome, figures
from monitord.offline.evaluate.truth import Choice, Truth
from monitord.offline.labels import Label


def label(start_s, end_s, name="call", table="labels.csv", band=(None, None)):
    return Label("a.wav", start_s, end_s, *band, name, "", "model" in table, Path(table))


def outcome(truth, spans, duration_s=3600.0, gaps=()):
    found = [{"start_s": a, "end_s": b, "low_hz": 100, "high_hz": 200} for a, b in spans]
    return Outcome(Path("a.wav"), duration_s, truth, found, list(gaps))


def test_counts_by_call_and_by_window():
    truth = Truth(
        calls=[label(4.0, 5.2), label(8.0, 8.8), label(12.0, 12.8, band=(15, 30))], ignored=[label(16, 16.8)]
    )
    result = figures(
        [[outcome(truth, [(4.1, 4.3), (4.5, 4.7), (12.1, 12.3), (16.1, 16.3), (18.1, 18.5)], 20)]]
    )
    expected = {"calls": 3, "heard": 1, "false": 2, "detections": 5}
    expected |= {"call_windows": 7, "heard_windows": 3, "free_windows": 33, "false_windows": 2}
    assert {key: result[key] for key in expected} == expected
    assert result["precision"] == pytest.approx(1 / 3)
    assert result["call_free_hours"] * 3600 == pytest.approx(13.2)


def test_no_failures_still_leave_doubt():
    calls = [label(10.0 * i, 10.0 * i + 1) for i in range(20)]
    result = figures([[outcome(Truth(calls), [(call.start_s, call.end_s) for call in calls])]])
    assert result["recall_interval"] == pytest.approx([0.025 ** (1 / 20), 1])
    assert result["false_per_hour_upper"] == pytest.approx(2.996 / result["call_free_hours"], rel=1e-3)


def test_one_bad_site_in_five_widens_the_interval():
    calls = [label(10.0 * i, 10.0 * i + 1) for i in range(200)]
    good, bad = (outcome(Truth(calls), [(c.start_s, c.end_s) for c in heard]) for heard in (calls, []))
    by_site, pooled = figures([[good]] * 4 + [[bad]]), figures([[good] * 4 + [bad]])
    assert by_site["recall"] == pooled["recall"] == 0.8
    assert by_site["recall_interval"][0] < 0.5 < 0.7 < pooled["recall_interval"][0]


def test_a_gap_hides_calls_and_earns_no_quiet_hours():
    result = figures([[outcome(Truth([label(100, 101)]), [], gaps=[(0, 1800)])]])
    assert (result["recall"], result["call_free_hours"]) == (0, pytest.approx(0.5))


def test_a_file_that_holds_the_call_somewhere_has_no_false_calls():
    result = figures([[outcome(Truth(untimed=[label(None, None)]), [(5, 6)])]])
    assert (result["false"], result["untimed_files_heard"], result["false_per_hour"]) == (0, 1, None)


def test_usual_names_are_calls_and_doubts_are_left_out():
    names = ["Whistle.", "whistle?", "no_whistle_seen", "uncertain", "fin_20hz_faint", "fin_20hz", "sonar"]
    labels = [label(1, 2, name) for name in names]
    choice = Choice(labels, "whistle", [], [])
    assert (choice.calls, choice.ignored) == ({"Whistle."}, {"whistle?", "uncertain"})
    choice = Choice(labels, "fin-20hz", ["fin*"], ["Sonar"])
    assert (choice.calls, choice.ignored) == ({"fin_20hz", "fin_20hz_faint"}, {"uncertain", "sonar"})
    assert Choice(labels, "whistle", ["whistle"], []).calls == {"Whistle."}
    with pytest.raises(UsageError, match="nearest is 'sonar'"):
        Choice(labels, "whistle", ["sonnar"], [])


def test_unknown_names_need_a_choice_only_when_there_are_several():
    choice = Choice([label(1, 2, "Eg"), label(3, 4, "fin_20hz")], "right-upcall", [], [])
    choice.require_calls()
    assert choice.calls == {"Eg"}
    with pytest.raises(UsageError, match="'Eg', 'Mn'"):
        Choice([label(1, 2, "Eg"), label(3, 4, "Mn")], "right-upcall", [], []).require_calls()


def test_a_call_in_two_tables_counts_once():
    labels = [label(1, 3, "whistle", "labels_model.csv"), label(1.2, 2, "whistle"), label(5, 6, "whistle")]
    truth = Choice(labels, "whistle", [], []).truth(labels)
    assert (truth.calls, truth.model_labelled) == ([labels[0], labels[2]], True)
