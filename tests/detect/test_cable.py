"""One call, one alert, with a place, on simulated cables and a real earthquake."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import soundfile

from monitord.detect.fronts import NOISE, Field, Probe, Track
from monitord.detect.matching import analytic
from monitord.detect.presets import build, lookup, resolve
from monitord.detect.spec import ArraySettings, DetectorSettings
from monitord.detect.votes import BINS, Ballot, VoteRules
from monitord.pipeline.criteria import load_criterion
from monitord.pipeline.search import find_calls
from monitord.stream.blocks import Format
from tests.scenes import add, airgun, alerts, along_cable, at_score, chirp, coloured, detect, earthquake

RATE = 200
ALONG_M = np.arange(400) * 32.0
CALL = chirp(24, 14, 0.7, RATE)


def cable(seconds=20, calls=(), along_m=ALONG_M, score=0.3, rate_hz=RATE):
    """Calls are (time_s, position_m, offset_m)."""
    samples = np.random.default_rng(0).standard_normal((seconds * rate_hz, len(along_m)), np.float32)
    sound = (
        at_score(CALL, score) if rate_hz == RATE else chirp(24, 14, 0.7, rate_hz) * (rate_hz / 200) ** -0.5
    )
    for at_s, position_m, offset_m in calls:
        along_cable(samples, sound, at_s, rate_hz, along_m, position_m, offset_m)
    return samples


def listen(samples, along_m=ALONG_M, rate_hz=RATE, **options):
    return detect(samples, rate_hz, medium="fibre", positions_m=tuple(along_m), **options)


def assert_placed(findings, calls, rate_hz=RATE):
    found = sorted(alerts(findings), key=lambda call: (round(call.details["position_m"], -3), call.frame))
    assert len(found) == len(calls)
    for call, (at_s, position_m, offset_m) in zip(
        found, sorted(calls, key=lambda call: call[1]), strict=True
    ):
        place = call.details
        assert call.start_frame / rate_hz == pytest.approx(at_s, abs=0.4)
        assert abs(place["position_m"] - position_m) <= min(250, 4 * place["position_error_m"])
        assert abs(place["offset_m"] - offset_m) <= 4 * place["offset_error_m"] < 1500


def test_the_field_holds_each_windows_squared_score():
    samples, template = (
        np.random.default_rng(0).standard_normal((3000, 19), np.float32),
        chirp(24, 14, 0.7, 100),
    )
    samples[200:400, 3] = 0
    probe = Probe(analytic(template / np.linalg.norm(template)), 100, 70, 2.5)
    field = Field(samples, np.arange(19) * 32.0, probe)
    for time_s in (0, 2.4, 5.2):
        windows = samples[round(100 * time_s) :][:70].astype(float)
        energy = np.square(windows).sum(axis=0)
        excess = np.where(energy, 70 * np.abs(probe.template @ windows) ** 2 / (energy + 1e-30) - NOISE, 0)
        flat = Track(0, time_s, 0, None, 0)
        assert field.along(field.energy, flat) == pytest.approx(energy, rel=1e-4)
        assert field.along(field.excess, flat) == pytest.approx(excess, abs=1e-3)


def test_the_nominee_is_the_hyperbola_that_a_plain_count_prefers():
    rules, rng = VoteRules(), np.random.default_rng(0)
    ballot = Ballot(rules, np.ones(300, bool), 32.0, 120.0, 0.05)
    occupancy = (rng.random((300, ballot.columns)) < 0.02).astype(np.float32)
    ballot.count(ballot.open(occupancy))
    assert ballot.nominee() is None
    cells = np.arange(100, 197)
    delays = np.round((np.hypot((cells - 148) * 32, 800) - 800) / 120).astype(int)
    occupancy[cells, ballot.lead + BINS // 2 + delays] = 1
    ballot.count(ballot.open(occupancy))
    nominee = ballot.nominee()
    assert (nominee.cell, nominee.offset_m, nominee.bin) == (148, 800, ballot.lead + BINS // 2)
    assert occupancy[nominee.cells, nominee.bins].all()


@pytest.mark.parametrize("score", [0.3, 0.999])
def test_faint_or_loud_each_call_is_one_alert_in_its_place(score):
    calls = [(3, 2000, 2500), (13, 9000, 400), (23, 5000, 1000), (33, 11_800, 1500)]
    assert_placed(listen(cable(40, calls, score=score)), calls)


@pytest.mark.parametrize("apart_m", [3000, 8000])
def test_two_whales_at_once_are_two_alerts(apart_m):
    calls = [(8, 2200, 700), (8, 2200 + apart_m, 1600)]
    assert_placed(listen(cable(20, calls)), calls)


def test_an_echo_is_no_second_whale():
    samples = cable(20, [(8, 6000, 1000)], score=0.7)
    along_cable(samples, -0.4 * at_score(CALL, 0.7), 9.45, RATE, ALONG_M, 6000, 3200)
    assert_placed(listen(samples), [(8, 6000, 1000)])


def test_a_fibre_that_is_deaf_broadside_still_places_the_call():
    samples = cable()
    along_cable(
        samples, at_score(CALL, 0.4), 8, RATE, ALONG_M, 6000, 1200, lambda near: 2.6 * near * (1 - near**2)
    )
    assert_placed(listen(samples), [(8, 6000, 1200)])


@pytest.mark.parametrize(("rate_hz", "spacing_m"), [(100, 50), (250, 8), (500, 32), (1250, 64)])
def test_other_rates_and_spacings(rate_hz, spacing_m):
    along_m, calls = np.arange(0, 5000, spacing_m, dtype=float), [(5, 2200, 900)]
    assert_placed(listen(cable(12, calls, along_m, rate_hz=rate_hz), along_m, rate_hz), calls, rate_hz)


@pytest.mark.parametrize(("scale", "dtype"), [(1e-12, "float32"), (1e8, "int32"), (20, "int16")])
def test_strain_and_counts_are_heard_alike(scale, dtype):
    calls, along_m = [(5, 2200, 900)], ALONG_M[:150]
    assert_placed(listen((cable(12, calls, along_m) * scale).astype(dtype), along_m), calls)


@pytest.mark.parametrize("own", [False, True])
def test_sei_whales_and_a_users_templates_are_placed_too(tmp_path, own):
    samples, along_m = cable(14, along_m=ALONG_M[:150]), ALONG_M[:150]
    along_cable(samples, at_score(chirp(82, 34, 1.4, RATE), 0.3), 6, RATE, along_m, 2200, 900)
    soundfile.write(tmp_path / "sei.wav", chirp(82, 34, 1.4, 1000) / 2, 1000)
    spec = DetectorSettings(name="own", templates=[tmp_path / "sei.wav"]) if own else "sei-downsweep"
    assert_placed(listen(samples, along_m, spec=spec), [(6.2, 2200, 900)])


@pytest.mark.parametrize("seconds", [0.8, 1.5, 3])
def test_a_short_record_of_a_loud_call_is_searched_whole(seconds):
    samples = cable(3, [(0.05, 2200, 900)], ALONG_M[:150], score=0.6)[: round(seconds * RATE)]
    [call] = listen(samples, ALONG_M[:150]).calls
    assert call.details["position_m"] == pytest.approx(2200, abs=250)


@pytest.mark.parametrize("level", [0.7, 300])
def test_a_knock_on_the_whole_cable_is_set_aside_even_if_it_sounds_like_a_call(level):
    samples = cable(20, [(14, 6000, 1000)])
    samples[5 * RATE :][: len(CALL)] += level * CALL[:, None]
    findings = listen(samples)
    assert [call.set_aside for call in findings.calls] == ["knock", None]
    assert_placed(findings, [(14, 6000, 1000)])


def test_a_noisy_stretch_is_set_aside_and_the_rest_still_hears():
    samples, rng = cable(30, [(15, 9000, 1000)]), np.random.default_rng(1)
    strumming = coloured(rng, len(samples), RATE, lambda hz: (hz > 15) * (hz < 27))
    samples[:, 60:90] += 5 * (strumming * np.repeat(rng.random(30) < 0.3, RATE))[:, None]
    findings = listen(samples)
    assert {call.set_aside for call in findings.calls} == {"noisy stretch", None}
    assert_placed(findings, [(15, 9000, 1000)])


def test_single_gusts_beside_a_noisy_stretch_are_no_calls():
    samples, rng = cable(60, along_m=ALONG_M[:200]), np.random.default_rng(3)
    band = np.column_stack(
        [coloured(rng, len(samples), RATE, lambda hz: (hz > 15) * (hz < 27)) for _ in range(60)]
    )
    samples[:, 20:60] += 2 * band[:, :40] * np.repeat(rng.exponential(1, 120), RATE // 2)[:, None]
    samples[:, 120:140] += band[:, 40:] * np.tile(np.pad(np.hanning(RATE), (4 * RATE, RATE)), 10)[:, None]
    findings = listen(samples, ALONG_M[:200])
    assert (bool(findings.calls), alerts(findings)) == (True, [])


def test_a_call_under_a_loud_knock_is_heard():
    samples, calls = cable(20, [(8, 6000, 1000)]), [(8, 6000, 1000)]
    samples[8 * RATE :][: len(CALL)] += np.outer(100 * CALL, np.random.default_rng(1).uniform(0.5, 1.5, 400))
    findings = listen(samples)
    assert [call.set_aside for call in findings.calls if call.set_aside] == ["knock"]
    assert_placed(findings, calls)


@pytest.mark.parametrize("score", [0.3, 0.9999])
def test_noise_that_all_channels_share_hides_no_call_and_makes_none(score):
    calls, along_m, rng = [(6, 3000, 2500), (15, 5000, 600)], ALONG_M[:250], np.random.default_rng(1)
    samples = cable(22, calls, along_m, score)
    common = coloured(rng, len(samples), RATE, lambda hz: 1 + 20 / (hz + 1) + 10 * (abs(hz - 21) < 0.3))
    samples += np.outer(20 * common, rng.uniform(0.5, 1.5, 250)) + rng.uniform(-1e4, 1e4, 250)
    samples[:, ::40] += 300 * rng.normal(size=samples[:, ::40].shape)
    faulty = np.zeros(samples.shape, bool)
    faulty[:, 20:30] = faulty[5 * RATE + 7 : 7 * RATE, 3::11] = True
    samples[faulty] = np.nan
    assert_placed(listen(samples, along_m, faulty=faulty), calls)


def troubled_cable():
    """Calls beside a strumming stretch, in the clear, under a knock, and after common noise has set in."""
    calls, rng = (
        [(7, 3600, 1500), (12, 7000, 500), (17, 5900, 800), (28, 5000, 700)],
        np.random.default_rng(1),
    )
    samples = cable(34, calls, ALONG_M[:250])
    strumming = coloured(rng, len(samples), RATE, lambda hz: (hz > 15) * (hz < 27))
    samples[:, 70:118] += 8 * (strumming * np.repeat(rng.exponential(1, 68), RATE // 2))[:, None]
    samples[17 * RATE :][: len(CALL)] += 100 * CALL[:, None]
    samples[22 * RATE :] += 3 * rng.normal(size=(12 * RATE, 1))
    return samples, calls


def test_calls_are_heard_through_all_three_troubles_however_the_blocks_fall():
    samples, calls = troubled_cable()
    findings = listen(samples, ALONG_M[:250])
    assert_placed(findings, calls)
    cuts = sorted(np.random.default_rng(0).integers(1, len(samples), 80))
    assert listen(samples, ALONG_M[:250], cuts=cuts).calls == findings.calls


def test_a_criterion_stored_by_0_1_0_finds_what_it_found():
    """The folder holds the criterion as that release wrote it, and the calls that it made of this cable."""
    folder = Path(__file__).with_name("cable-0.1.0")
    stored = json.loads((folder / "calls.json").read_text())
    fmt = Format(Fraction(RATE), 250, "float32", medium="fibre", positions_m=tuple(ALONG_M[:250]))
    calls = find_calls(troubled_cable()[0], fmt, load_criterion(folder, stored["criterion"]))
    assert [[call.frame, call.channel, call.set_aside, call.details] for call in calls] == [
        [*call, pytest.approx(details, abs=0.11)] for *call, details in stored["calls"]
    ]


def test_shots_and_an_earthquake_are_set_aside():
    samples, rng = cable(40), np.random.default_rng(2)
    for at_s in (3, 13):
        along_cable(samples, 30 * airgun(rng, RATE), at_s, RATE, ALONG_M, 5000, 2000)
    rumble = 10 * earthquake(rng, RATE)
    for channel, at_m in enumerate(ALONG_M):
        add(samples[:, channel], rumble, 24 + at_m / 6000, RATE)
    findings = listen(samples)
    assert ("impulse" in [call.set_aside for call in findings.calls], alerts(findings)) == (True, [])


def test_the_real_earthquake_raises_no_alert(data):
    samples = np.load(data / "das/earthquake/example_500ch_100hz.npy").T.copy()
    findings = listen(samples, np.arange(500) * 10.0, 100)
    assert (bool(findings.calls), alerts(findings)) == (True, [])


def test_dead_channels_and_a_gap_neither_alert_nor_deafen():
    calls = [(19, 6000, 1200)]
    samples = cable(26, calls) + 1000
    faulty = np.zeros(samples.shape, bool)
    faulty[:, 170:195] = faulty[:, ::7] = faulty[10 * RATE : 14 * RATE] = True
    samples[faulty] = np.nan
    findings = listen(samples, faulty=faulty)
    assert len(findings.calls) == 1
    assert_placed(findings, calls)


def test_blocks_start_and_the_plain_scan_change_nothing():
    along_m = ALONG_M[:100]
    samples = cable(100, [(at_s, 1500, 800) for at_s in (10, 83, 92)], along_m)
    samples[70 * RATE :] += np.random.default_rng(1).normal(size=(30 * RATE, 1))
    whole = alerts(listen(samples, along_m))
    cuts = sorted(np.random.default_rng(0).integers(1, len(samples), 50))
    assert (len(whole), alerts(listen(samples, along_m, cuts=cuts))) == (3, whole)
    fmt = Format(Fraction(RATE), 100, "float32", medium="fibre", positions_m=tuple(along_m))
    start = 80 * RATE - build(resolve(lookup("fin-20hz"), fmt), fmt).lead_in_frames
    late = listen(samples, along_m, start=start, exhaustive=True).calls[-2:]
    assert start > 0
    assert [(call.frame, call.matches, call.details) for call in late] == [
        (call.frame, call.matches, call.details) for call in whole[1:]
    ]


def test_spacing_and_route_come_from_the_configuration():
    array = ArraySettings(spacing_m=32, cable=[(0, 45, 179.95), (12_800, 45.1, -179.95)])
    [call] = detect(cable(20, [(8, 9600, 1000)]), RATE, medium="fibre", array=array).calls
    assert (call.details["latitude"], call.details["longitude"]) == pytest.approx(
        (45.075, -179.975), abs=1e-3
    )


def test_without_spacing_a_clear_call_is_one_alert_with_no_place():
    [call] = alerts(detect(cable(20, [(8, 1000, 800)], ALONG_M[:60], 0.8), RATE, medium="fibre"))
    assert call.details == {}


def test_a_long_tone_is_one_alert_near_its_source():
    along_m = np.arange(20) * 300.0
    samples = cable(50, along_m=along_m)
    along_cable(samples, 1.5 * chirp(44.5, 42, 16, RATE), 15, RATE, along_m, 2000, 800)
    [call] = alerts(listen(samples, along_m, spec="blue-b"))
    assert abs(call.details["position_m"] - 2000) < call.details["position_error_m"]
