from dataclasses import replace
from pathlib import Path

import pytest

from monitord.errors import InputError
from monitord.offline.evaluate.scoring import Outcome, figures
from monitord.offline.evaluate.truth import Choice, Truth
from monitord.offline.labels import Label, read_labels

CALL = Label("a.h5", 10, 11, None, None, "fin", "", False, Path("labels.csv"))
ALERT = {"start_s": 10.1, "end_s": 10.9, "low_hz": 15, "high_hz": 25}


def at(*positions_m):
    return [replace(CALL, position_m=position_m) for position_m in positions_m]


def score(calls, places, ignored=()):
    outcome = Outcome(Path("a.h5"), 60, Truth(calls, list(ignored)), [ALERT | place for place in places], [])
    return figures([[outcome]], None)


@pytest.mark.parametrize(
    ("labelled_m", "alerted_m", "heard", "false", "extra"),
    [
        ([1000], [1250], 1, 0, 0),
        ([1000], [1251], 0, 1, 0),
        ([1000], [900, 1010, 5000], 1, 1, 1),
        ([1000, 1200], [1100], 1, 0, 0),
        ([1000, 1300], [1100, 800], 2, 0, 0),
        ([None, None], [1100], 2, 0, 0),
        ([None], [1100, 5000], 1, 0, 1),
        ([1000], [None], 1, 0, 0),
    ],
)
def test_each_placed_call_needs_an_alert_of_its_own(labelled_m, alerted_m, heard, false, extra):
    result = score(at(*labelled_m), [{"position_m": m, "position_error_m": 20} for m in alerted_m])
    assert (result["heard"], result["false"], result["extra"]) == (heard, false, extra)


def test_errors_are_of_the_nearest_alert_and_a_miss_is_not_within():
    result = score(
        at(1000, 4000, 9000), [{"position_m": m, "position_error_m": 20} for m in (900, 1030, 4050)]
    )
    assert result["position"] == {
        "calls": 3,
        "placed": 2,
        "tolerance": 250,
        "within": 2,
        "within_share": 2 / 3,
        "median_error": 40,
        "worst_error": 50,
        "within_stated_share": 0.5,
    }
    assert "bearing" not in result


def test_a_doubtful_label_excuses_only_its_own_place():
    assert score([], [{"position_m": 1100}, {"position_m": 3000}], at(1000))["false"] == 1


@pytest.mark.parametrize(
    ("true_deg", "found_deg", "ambiguous", "error_deg"),
    [(359, 1, False, 2), (-61, 60, True, 1), (300, 60, False, 120)],
)
def test_bearings_wrap_and_only_an_ambiguous_one_is_mirrored(true_deg, found_deg, ambiguous, error_deg):
    alert = {"bearing_deg": found_deg, "bearing_error_deg": 1.5, "bearing_ambiguous": ambiguous}
    result = score([replace(CALL, bearing_deg=true_deg)], [alert])
    assert (result["heard"], result["bearing"]["worst_error"]) == (1, error_deg)
    assert result["bearing"]["within_stated_share"] == (error_deg <= 1.5)


def test_two_tables_mark_one_call_only_where_their_places_agree():
    others = [replace(call, table=Path("labels_more.csv")) for call in at(1100, 6000)]
    for labels, places_m in (([*at(1000), *others], [1000, 6000]), ([CALL, *others], [1100, 6000])):
        calls = Choice(labels, "fin-20hz", [], []).truth(labels).calls
        assert [call.position_m for call in calls] == places_m


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(",300,", "needs a position_m"), ("9,-300,", "either side"), (",,400", "360"), ("9 km,,", "no unit")],
)
def test_a_bad_place_is_named(tmp_path, cells, cause):
    (tmp_path / "a.csv").write_text(f"start_s,end_s,position_m,offset_m,bearing_deg\n1,2,{cells}\n")
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read_labels(tmp_path / "a.csv")
