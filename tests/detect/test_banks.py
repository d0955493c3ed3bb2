"""The built-in banks and users' templates, on hydrophones."""

import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import soundfile
import soxr
from scipy import signal

from monitord.detect.presets import build, lookup, resolve
from monitord.detect.spec import DetectorSettings
from monitord.errors import UsageError
from monitord.pipeline.search import find_calls
from monitord.stream.blocks import Block, Format
from tests.scenes import add, airgun, alerts, at_score, chirp, coloured, detect, earthquake, strike, tiles
from tests.support import monitord

RATE = 400
FIN = chirp(23, 18, 1, RATE)


def sea(seconds, rate_hz=RATE, seed=0):
    return coloured(np.random.default_rng(seed), seconds * rate_hz, rate_hz, lambda hz: (hz + 20) ** -0.7)


def tone(corners_s, corners_hz, rate_hz=RATE):
    time_s = np.arange(corners_s[-1] * rate_hz) / rate_hz
    fade = np.minimum(1, np.minimum(time_s, time_s[::-1]))
    return fade * np.sin(2 * np.pi * np.cumsum(np.interp(time_s, corners_s, corners_hz)) / rate_hz)


def starts_s(findings, rate_hz=RATE):
    return [call.start_frame / rate_hz for call in alerts(findings)]


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("fin-20hz", 4 * FIN),
        ("fin-20hz", 4 * chirp(32, 17, 0.9, RATE)),
        ("fin-20hz", 4 * chirp(24, 14, 0.7, RATE)),
        ("fin-20hz", 3000 * chirp(28, 15, 1, RATE)),
        ("sei-downsweep", 2 * chirp(82, 34, 1.4, RATE)),
        ("sei-downsweep", 2 * tone([0, 1.4], [82, 34]) / 0.7),
        ("blue-b", tone([0, 3, 15], [44, 42.5, 41.5])),
        ("blue-b", 50 * tone([0, 12], [49, 47])),
        ("blue-z", tone([0, 8, 10, 18], [25.2, 25.1, 19, 18.4])),
        ("blue-z", tone([0, 9, 11, 19], [27.7, 27.5, 19.5, 19])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_call_is_one_alert_that_hugs_it(name, call):
    samples, seconds = sea(100), len(call) / RATE
    for at_s in (10, 70):
        add(samples, call, at_s, RATE)
    found = alerts(detect(samples, RATE, name))
    spans = np.array([(item.start_frame, item.end_frame) for item in found]) / RATE
    assert spans.ravel() == pytest.approx([10, 10 + seconds, 70, 70 + seconds], abs=0.4 + seconds / 10)


@pytest.mark.parametrize(
    ("rate_hz", "scale", "dtype"), [(100, 1e-12, "float32"), (250, 1e8, "int32"), (44100, 300, "int16")]
)
def test_rate_level_and_offset_do_not_matter(rate_hz, scale, dtype):
    samples = np.random.default_rng(0).normal(size=12 * rate_hz) + 5
    add(samples, chirp(23, 18, 1, rate_hz) * 80 / rate_hz**0.5 / 2, 6, rate_hz)
    assert starts_s(detect((samples * scale).astype(dtype), rate_hz), rate_hz) == pytest.approx([6], abs=0.4)


def hammered(rng, samples, level):
    blow = strike(rng, RATE)
    for at_s in np.arange(5, 55, 1.4):
        add(samples, level * (blow + 0.3 * strike(rng, RATE)), at_s, RATE)


def shot(rng, samples, level):
    for at_s in range(5, 55, 10):
        add(samples, 3 * level * airgun(rng, RATE), at_s, RATE)


def shaken(rng, samples, level):
    add(samples, level * earthquake(rng, RATE), 20, RATE)


def passed_by_a_ship(rng, samples, level):
    for hz in (20.5, 26, 43):
        add(samples, level**0.5 * tone([0, 42], [hz, hz]), 10, RATE)


@pytest.mark.parametrize("name", ["fin-20hz", "sei-downsweep", "blue-b", "blue-z"])
@pytest.mark.parametrize("disturb", [hammered, shot, shaken, passed_by_a_ship])
def test_other_sounds_raise_no_alert(name, disturb):
    for level in (5, 500):
        samples = sea(60)
        disturb(np.random.default_rng(level), samples, level)
        assert alerts(detect(samples, RATE, name)) == []


@pytest.mark.parametrize(
    ("name", "sound", "reason"),
    [
        ("fin-20hz", 9 * chirp(17, 27, 1.2, RATE), "upsweep"),
        ("fin-20hz", 9 * tone([0, 15], [20, 20]), "lasting noise or tone"),
        ("sei-downsweep", 30 * chirp(62, 50, 0.35, RATE), "too brief"),
        ("blue-b", 3 * tone([0, 4], [44, 43.5]), "too brief"),
        ("blue-b", 3 * tone([0, 14], [42, 44]), "tone of another shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_look_alike_is_kept_with_its_reason(name, sound, reason):
    samples = sea(70)
    add(samples, sound, 30, RATE)
    reasons = [call.set_aside for call in detect(samples, RATE, name).calls]
    assert (reason in reasons, None in reasons) == (True, False)


def strumming(seconds):
    """A mooring in a swell: the pitch and the level of its note follow the speed of the water."""
    rng, time_s = np.random.default_rng(0), np.arange(seconds * RATE) / RATE
    speed = np.abs(np.sin(2 * np.pi * time_s / 7.3) + 0.15 * np.sin(2 * np.pi * time_s / 11))
    return rng.normal(size=len(time_s)) + 2 * speed**2 * np.sin(2 * np.pi * np.cumsum(30 * speed) / RATE)


def test_strum_is_set_aside_and_a_louder_call_in_it_is_heard():
    samples = strumming(120)
    add(samples, 25 * FIN, 80, RATE)
    found = detect(samples, RATE)
    assert [start_s for start_s in starts_s(found) if start_s > 10] == pytest.approx([80], abs=0.5)
    assert sum(call.set_aside == "strum" for call in found.calls) >= 10


def test_strikes_that_arrive_as_upsweeps_are_not_taken_for_strum():
    samples, times_s = np.random.default_rng(0).normal(size=60 * RATE), [21.3, 30.5, 41.1, 50]
    for at_s in np.arange(2, 58, 1.4):
        add(samples, 2 * chirp(24, 40, 0.8, RATE), at_s, RATE)
    for at_s in times_s:
        add(samples, 2.5 * FIN, at_s, RATE)
    assert starts_s(detect(samples, RATE)) == pytest.approx(times_s, abs=0.7)


FIN_OF_0_1_0 = """
{"version": 1, "bank": "fin-20hz", "species": "fin whale", "band_hz": [14, 35], "rate_hz": "200",
"threshold": 0.49, "whitening": {"band_hz": [9.0, 92.0], "segment": 128, "hop": 64, "update": 256,
"memory": 6144, "warm": 1024, "young": 512, "stride": 1}, "level_reach": 16, "bin": 4, "tile": 256,
"reach_s": 0.9, "spread": 0, "eager": true, "pulse": {"quick_s": 0.9, "before_s": 8.0, "after_s": 5.0,
"near_s": 3.0, "contrast": 21.0, "below_contrast": 60.0, "above_contrast": 25.0, "both_contrast": 180.0,
"least_end": 0.0, "rival": 3.0, "over_bursts": 4.0, "beat_s": 2.6, "upsweep": 1.5, "pure_score": 0.8,
"echo_score": 0.4}}
"""


def test_a_criterion_stored_by_0_1_0_finds_what_it_found():
    """The settings and the alerts are those that 0.1.0 gives. It had no rule for strum."""
    fmt = Format(Fraction(RATE), 1, "float64")
    stored = replace(resolve(lookup("fin-20hz"), fmt), settings=json.loads(FIN_OF_0_1_0))
    calls = find_calls(strumming(40), fmt, stored)
    assert [call.set_aside for call in calls] == [None] * 11
    assert [(call.start_frame, call.end_frame) for call in calls[::5]] == [
        (470, 1126),
        (7734, 8394),
        (15010, 15624),
    ]


def test_calls_among_strikes_are_heard():
    samples, times_s = sea(60), [12, 21.3, 30.5, 41.1, 50]
    hammered(np.random.default_rng(0), samples, 10)
    for at_s in times_s:
        add(samples, 25 * FIN, at_s, RATE)
    assert starts_s(detect(samples, RATE)) == pytest.approx(times_s, abs=0.7)


@pytest.mark.parametrize(("name", "call"), [("fin-20hz", 5 * FIN), ("blue-b", tone([0, 14], [44, 42]))])
def test_blocks_start_and_the_plain_scan_change_nothing(name, call):
    samples, faulty = sea(260), np.zeros((260 * RATE, 1), bool)
    for at_s in (30, 200, 240):
        add(samples, call, at_s, RATE)
    samples[190 * RATE : 195 * RATE], faulty[190 * RATE : 195 * RATE] = np.nan, True
    whole = detect(samples, RATE, name, faulty=faulty)
    assert starts_s(whole) == pytest.approx([30, 200, 240], abs=1.5)
    cut = detect(
        samples, RATE, name, faulty=faulty, cuts=sorted(np.random.default_rng(0).integers(1, 10**5, 40))
    )
    assert cut.calls == whole.calls
    assert {at: tile["matched"] for at, tile in tiles(cut).items()} == {
        at: tile["matched"] for at, tile in tiles(whole).items()
    }
    fmt = Format(Fraction(RATE), 1, "float64")
    start = 198 * RATE - build(resolve(lookup(name), fmt), fmt).lead_in_frames
    late = detect(samples, RATE, name, faulty=faulty, start=start, exhaustive=name == "fin-20hz")
    assert start > 0
    assert [(item.frame, item.matches) for item in late.calls[-2:]] == [
        (item.frame, item.matches) for item in whole.calls[-2:]
    ]


@pytest.mark.parametrize("call", [4 * FIN, 100 * chirp(28, 16, 1, RATE)], ids=["faint", "loud"])
def test_a_fin_pulse_is_reported_within_a_second_and_a_half_of_its_end(call):
    samples, fmt = sea(25), Format(Fraction(RATE), 1, "float64")
    add(samples, call, 20, RATE)
    detector = build(resolve(lookup("fin-20hz"), fmt), fmt)
    for at in range(0, len(samples), 20):
        if detector.push(Block(samples[at : at + 20, None], at)).calls:
            break
    assert 21 < (at + 20) / RATE <= 22.5


def test_a_users_own_template_works_from_the_configuration(tmp_path):
    call, samples = chirp(150, 320, 0.6, 2000), np.random.default_rng(0).normal(size=40_000)
    soundfile.write(tmp_path / "boing.wav", np.pad(chirp(150, 320, 0.6, 8000), 4000) / 2, 8000)
    add(samples, at_score(call, 0.5), 5, 2000)
    add(samples, at_score(call[::-1], 0.5), 12, 2000)
    soundfile.write(tmp_path / "sea.wav", samples / 20, 2000)
    config = tmp_path / "own.toml"
    config.write_text('[[detector]]\nname = "boing"\ntemplates = ["boing.wav"]\nspecies = "minke whale"\n')
    outcome = monitord("scan", tmp_path / "sea.wav", "--config", config, "--detector", "boing", "--json")
    [found] = outcome.messages()
    assert (found["species"], found["assurance"]) == ("minke whale", "complete")
    assert (found["start_s"], found["end_s"]) == pytest.approx((5, 5.6), abs=0.2)
    assert 150 <= found["low_hz"] < found["high_hz"] <= 320


@pytest.mark.parametrize(
    ("clip", "cause"),
    [
        (np.zeros(1000), "silent"),
        (np.ones(31_000), "over 30 s"),
        (chirp(300, 400, 1, 1000), "cannot carry"),
        (None, "cannot read"),
    ],
    ids=["silent", "long", "high", "absent"],
)
def test_an_unusable_template_is_refused_with_its_cause(tmp_path, clip, cause):
    if clip is not None:
        soundfile.write(tmp_path / "clip.wav", clip, 1000)
    with pytest.raises(UsageError, match=cause):
        detect(sea(3), RATE, DetectorSettings(name="own", templates=[tmp_path / "clip.wav"]))


def test_real_fin_pulses_are_found_at_every_site(data):
    """The labels are model-labelled, and the rules were tuned on these recordings."""
    names = [option for name in ("*0329*", "*_finwhale*", "bp_20*") for option in ("--only", name)]
    outcome = monitord(
        "evaluate", data / "baleen", *names, "--label", "fin_20hz", "--detector", "fin-20hz", "--json"
    )
    total = outcome.messages()[-1]
    assert (total["calls"], total["recall"] >= 0.95) == (75, True)


@pytest.mark.parametrize(
    ("rate_hz", "gain", "order", "corner_hz"), [(200, 1e-5, 1, 20), (250, 1, 4, 20), (3200, 1, 2, 100)]
)
def test_real_fin_pulses_are_found_through_another_recorder(data, rate_hz, gain, order, corner_hz):
    high_pass, counts = signal.butter(order, corner_hz, "highpass", fs=rate_hz, output="sos"), []
    for path in [*sorted(data.glob("baleen/sanctsound/*_finwhale*")), data / "baleen/iwc-sorp/bp_20.flac"]:
        samples, own_rate_hz = soundfile.read(path)
        samples = soxr.resample(samples - samples.mean(), own_rate_hz, rate_hz)
        counts.append(len(alerts(detect(gain * signal.sosfilt(high_pass, samples), rate_hz))))
    assert (np.array(counts) >= [3, 3, 6, 3]).all(), counts


@pytest.mark.parametrize(
    ("name", "pattern", "count"),
    [
        ("blue-b", "sanctsound/*_bluewhale*", 4),
        ("blue-z", "*/abw_z*", 1),
        ("sei-downsweep", "*/*seiwhale*", 1),
    ],
)
def test_each_real_clip_of_a_call_is_heard(data, name, pattern, count):
    found = monitord("scan", *(data / "baleen").glob(pattern), "--detector", name, "--json")
    assert len({call["file"] for call in found.messages("detection")}) == count


def test_real_ships_storms_explosions_piling_and_airguns_raise_no_alert(data):
    paths = [*data.glob("noise/*/Pile*"), *data.glob("noise/*/[aA]irgun*")]
    for sound in ("ship", "vessel", "hurricane", "explosion", "sealbomb"):
        paths += data.glob(f"baleen/sanctsound/*{sound}*")
    names = [f"--detector={name}" for name in ("fin-20hz", "sei-downsweep", "blue-b", "blue-z")]
    outcome = monitord("scan", *paths, *names, "--json")
    assert (outcome.code, len(paths), outcome.messages("detection")) == (0, 15, [])
