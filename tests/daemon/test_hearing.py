import numpy as np
import pytest

from monitord.record.archive import Archive
from monitord.sources.simulated import SimulatedSettings
from tests.support import monitord, wait_for
from tests.watches import RATE, Watch, files, record, sea, seconds


def with_ship(samples, from_s, until_s, channels=slice(None)):
    samples[from_s * RATE : until_s * RATE, channels] *= 15
    return samples


def changes(watch):
    """When masking began and ended."""
    found, masked = [], False
    for message in watch.records("hearing"):
        if message["masked"] != masked:
            masked = message["masked"]
            found.append(seconds(message["time"]))
    return found


def masking_alarms(watch):
    return [alarm for alarm in watch.records("alarm") if alarm["name"] == "masked: towed fin-20hz"]


def test_injected_calls_are_heard_and_reach_no_ledger_archive_or_subscriber(tmp_path):
    scene = {"rate_hz": RATE, "calls": [], "speed": 40}
    source = {"name": "buoy", "kind": "simulated", "detectors": ["fin-20hz"], **scene}
    watch = Watch(tmp_path, {**source, "calibration": {"end_to_end_db": 170}}, hearing={"cpu_share": 1})
    with watch.subscribed() as zeromq:
        with watch.running():
            wait_for(lambda: len(zeromq("hearing")) >= 2)
        assert zeromq("detection", "set_aside") == watch.records("detection", "set_aside") == []
    hearing = watch.records("hearing")[-1]
    low_hz, high_hz = watch.records("epoch")[0]["criteria"]["fin-20hz"]["band_hz"]
    noise_db = 170 + 10 * np.log10(0.01**2 * (high_hz - low_hz) / (RATE / 2))
    assert (hearing["reference"], hearing["masked"]) == ("1 uPa", False)
    assert hearing["noise_db"] == pytest.approx(noise_db, abs=3)
    assert noise_db < hearing["level_db"] < noise_db + 20
    assert hearing["recall"][0] < 0.5 < 0.9 < hearing["recall"][-1]
    frames = watch.records("certificate")[-1]["end_frame"]
    stored = Archive(watch.data_dir).read("buoy", watch.records("epoch")[0]["epoch"], 0, frames)
    assert np.array_equal(stored, SimulatedSettings(**scene).sea().samples(0, frames))
    assert monitord("verify", watch.data_dir).code == 0


def test_a_ship_masks_and_time_under_it_never_counts_as_clear(tmp_path):
    path = record(tmp_path, with_ship(sea(2200), 100, 2100))
    watch = Watch(tmp_path, files(path), mitigation={"profile": "us-seismic"})
    assert monitord("run", watch.config).code == 0
    began_s, ended_s = changes(watch)
    assert (100 < began_s < 125, 2100 < ended_s < 2115) == (True, True)
    assert [alarm["active"] for alarm in masking_alarms(watch)] == [True, False]
    states = {status["state"] for status in watch.records("status") if seconds(status["time"]) > began_s}
    assert "deaf" in states
    assert "clear" not in states


def test_one_noisy_hydrophone_raises_the_alarm_but_the_other_still_hears(tmp_path):
    watch = Watch(tmp_path, files(record(tmp_path, with_ship(sea(160, channels=2), 60, 160, channels=1))))
    assert monitord("run", watch.config).code == 0
    assert changes(watch) == []
    assert "on channel 1" in masking_alarms(watch)[0]["detail"]


@pytest.mark.parametrize(
    ("pause_s", "enabled", "ends_s"), [(0, True, 300), (900, True, 1100), (0, False, None)]
)
def test_masking_outlasts_a_restart_but_not_a_long_stop_or_being_turned_off(
    tmp_path, pause_s, enabled, ends_s
):
    paths = [record(tmp_path, with_ship(sea(200), 100, 200))]
    watch = Watch(tmp_path, files(*paths))
    assert monitord("run", watch.config).code == 0
    paths.append(record(tmp_path, with_ship(sea(200, seed=1), 0, 100), at_s=200 + pause_s))
    watch.configure(files(*paths), hearing={"enabled": enabled})
    assert monitord("run", watch.config).code == 0
    _, ended_s = changes(watch)
    assert ends_s is None or ends_s < ended_s < ends_s + 20
