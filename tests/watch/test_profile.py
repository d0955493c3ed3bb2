import pytest
from pydantic import ValidationError

from monitord.errors import UsageError
from monitord.watch.profile import FOLDER, load_profile
from monitord.watch.settings import (
    PROFILES,
    CalibrationSettings,
    MitigationSettings,
    NavigationSettings,
    PlacementSettings,
)
from tests.watch.scenario import edited

BUILT_IN = (FOLDER / "us-seismic.toml").read_text()


def test_a_copy_saved_by_notepad_is_found_beside_the_configuration(tmp_path):
    text = BUILT_IN.replace("prewatch_min = 30", "prewatch_min = 45").replace("\n", "\r\n")
    text = text.replace("pilot whale", "pilot\N{NO-BREAK SPACE}whale")
    (tmp_path / "permit.toml").write_bytes(text.encode("utf-8-sig"))
    profile = MitigationSettings.model_validate(
        {"profile": "permit.toml"}, context={"folder": tmp_path}
    ).load()
    assert (profile.name, profile.prewatch_min) == ("permit", 45)
    assert profile.animals == load_profile("us-seismic").animals


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("prewatch_min = 30", "prewatch_mins = 30", "nearest valid one is 'prewatch_min'"),
        ("prewatch_min = 30", "prewatch_min = 0", "prewatch_min"),
        ("prewatch_min = 30", "prewatch_min = nan", "prewatch_min"),
        ("prewatch_min = 30", "prewatch_min 30", "not valid TOML"),
        ('species = ["*"]', 'species = ["fin whale"]', "every animal has a rule"),
        ("max_lag_s = 15", "max_lag_s = 3", "at least brief_gap_s"),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause(tmp_path, old, new, cause):
    (path := tmp_path / "permit.toml").write_text(BUILT_IN.replace(old, new))
    with pytest.raises(UsageError, match=cause):
        load_profile(str(path))


def test_every_built_in_profile_is_shipped_and_marks_what_is_unconfirmed():
    assert sorted(path.stem for path in FOLDER.iterdir()) == sorted(PROFILES)
    assert all("UNCONFIRMED" in path.read_text() for path in FOLDER.iterdir())


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"sources": ["c"]}, "source 'c'"),
        ({"sources": ["a"], "detectors": ["whistle"]}, "detector 'whistle'"),
        ({"sources": ["noise"]}, "runs a detector"),
    ],
)
def test_a_watch_that_could_never_hear_enough_is_refused(rules, cause):
    with pytest.raises(UsageError, match=cause):
        edited("us-wind", **rules).check({"a": ["fin-20hz"], "b": ["whistle"], "noise": []})


@pytest.mark.parametrize(
    ("model", "table", "cause"),
    [
        (MitigationSettings, {"profile": "us_seismic"}, "nearest valid one is 'us-seismic'"),
        (NavigationSettings, {}, "exactly one"),
        (NavigationSettings, {"url": "127.0.0.1:10110"}, "udp://"),
        (PlacementSettings, {"latitude": 1}, "both latitude and longitude"),
        (PlacementSettings, {"latitude": 1, "longitude": 2, "layback_m": 300}, "towed"),
        (CalibrationSettings, {"sensitivity_db": -170}, "full_scale_v"),
        (CalibrationSettings, {"sensitivity_db": 170, "full_scale_v": 1}, "-100"),
        (CalibrationSettings, {"end_to_end_db": 170, "gain_db": 6}, "either"),
    ],
)
def test_bad_settings_are_refused(model, table, cause):
    with pytest.raises(ValidationError, match=cause):
        model.model_validate(table)


def test_full_scale_follows_from_sensitivity_gain_and_voltage():
    assert CalibrationSettings(sensitivity_db=-170, gain_db=20, full_scale_v=10).full_scale_db == 170
