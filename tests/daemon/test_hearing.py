from itertools import groupby

import numpy as np
import pytest

from monitord.record.archive import kept_shelf
from monitord.sources.simulated import SimulatedSettings
from tests.daemon.test_watch import quick
from tests.publishers import FramePublisher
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
    stored = kept_shelf(watch.data_dir, "buoy", watch.records("epoch")[0]["epoch"]).read(0, frames)
    assert np.array_equal(stored, SimulatedSettings(**scene).sea().samples(0, frames))
    assert monitord("verify", watch.data_dir).code == 0


def with_tone(samples, from_s, until_s):
    """On the calls' own pitch, and too narrow to raise the floor."""
    part = samples[from_s * RATE : until_s * RATE, 0]
    part += sum(0.4 * np.sin(2 * np.pi * hz * np.arange(len(part)) / RATE) for hz in (19, 21))
    return samples


def with_cut_cable(samples, from_s, until_s):
    samples[from_s * RATE : until_s * RATE] *= 0.004
    return samples


@pytest.mark.parametrize(
    ("fault", "cause", "within_s"),
    [(with_ship, "masked", 30), (with_tone, "masked", 120), (with_cut_cable, "faded", 30)],
)
def test_time_in_which_calls_cannot_be_heard_never_counts_as_clear(tmp_path, fault, cause, within_s):
    path = record(tmp_path, fault(sea(560), 100, 420))
    watch = Watch(tmp_path, files(path), mitigation=quick(tmp_path, 240)["mitigation"])
    assert monitord("run", watch.config).code == 0
    began_s, ended_s = changes(watch)
    assert (100 < began_s < 100 + within_s, 420 < ended_s < 420 + within_s) == (True, True)
    assert [alarm["active"] for alarm in masking_alarms(watch)] == [True, False]
    statuses = watch.records("status")
    assert [state for state, _ in groupby(s["state"] for s in statuses)] == ["prewatch", "deaf", "prewatch"]
    assert f"towed: fin-20hz {cause}" in {status["reason"] for status in statuses}


@pytest.mark.parametrize(("noisy", "state"), [([1], "clear"), ([0, 1], "deaf")])
def test_a_noisy_hydrophone_raises_the_alarm_and_does_not_count_as_hearing(tmp_path, noisy, state):
    path = record(tmp_path, with_ship(sea(120, channels=3), 40, 120, channels=noisy))
    watch = Watch(tmp_path, files(path), mitigation=quick(tmp_path, 100)["mitigation"])
    assert monitord("run", watch.config).code == 0
    assert (changes(watch), watch.records("hearing")[-1]["lost_channels"]) == ([], noisy)
    assert f"on channel {noisy[0]}" in masking_alarms(watch)[0]["detail"]
    assert watch.records("status")[-1]["state"] == state


def test_a_ship_that_comes_during_a_restart_masks(tmp_path):
    paths = [record(tmp_path, sea(130))]
    watch = Watch(tmp_path, files(*paths))
    assert monitord("run", watch.config).code == 0
    watch.configure(files(*paths, record(tmp_path, with_ship(sea(40, seed=1), 0, 40), at_s=200)))
    assert monitord("run", watch.config).code == 0
    [began_s] = changes(watch)
    assert 200 < began_s < 230


def test_the_sea_is_not_masked_by_the_quiet_of_the_deck_once_the_gear_is_logged_in(tmp_path):
    with FramePublisher(RATE) as sender:
        watch = Watch(
            tmp_path, {"name": "towed", "kind": "zmq", "address": sender.address, "detectors": ["fin-20hz"]}
        )

        def play(samples):
            for piece in np.split(samples, len(samples) // RATE):
                sender.send(piece)

        with watch.running():
            sender.wait_for_subscriber()
            play(with_ship(sea(80), 40, 80))
            wait_for(lambda: changes(watch))
            assert monitord("log", watch.config, "gear-in", "--operator", "Op").code == 0
            play(with_ship(sea(100, seed=1), 0, 100))
            wait_for(lambda: len(changes(watch)) == 2)
    assert not watch.records("hearing")[-1]["masked"]


def test_a_limit_for_a_detector_that_nothing_runs_is_refused(tmp_path):
    watch = Watch(tmp_path, files(record(tmp_path, sea(3))), hearing={"limits_db": {"fin": 120}})
    refused = monitord("run", watch.config)
    assert (refused.code, "'fin-20hz'" in refused.err) == (2, True)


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
