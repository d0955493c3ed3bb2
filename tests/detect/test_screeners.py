from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from monitord.detect import presets
from monitord.detect.base import Findings
from monitord.detect.screeners import criterion_for, example_calls
from monitord.detect.spec import DetectorSettings
from monitord.errors import UsageError
from monitord.stream.blocks import Block, Format
from monitord.stream.sweeps import tonal

RATES = {"whistle": 48000, "right-upcall": 2000}
BOTH = pytest.mark.parametrize("name", RATES)


def criterion(name, rate, channels=1, dtype="float32", **changes):
    fmt = Format(Fraction(rate), channels, dtype)
    return criterion_for(DetectorSettings(name=name, preset=name, **changes), fmt, None), fmt


def search(name, samples, rate=None, sizes=None, faulty=None, start=0, **changes):
    samples = samples.reshape(len(samples), -1)
    settings = criterion(name, rate or RATES[name], samples.shape[1], samples.dtype.name, **changes)
    detector, found = presets.build(*settings, start), Findings()
    while start < len(samples):
        end = start + (next(sizes) if sizes else len(samples))
        settled = detector.settled_frame
        new = detector.push(Block(samples[start:end], start, None if faulty is None else faulty[start:end]))
        assert all(frame >= settled for frame in [c.frame for c in new.calls] + [t[0] for t in new.tallies])
        assert settled <= detector.settled_frame <= end
        found.extend(new)
        start = end
    found.extend(detector.flush())
    assert detector.settled_frame == len(samples)
    found.calls.sort(key=lambda call: (call.frame, call.channel))
    return found


def alerts(found):
    return [call for call in found.calls if not call.set_aside]


def total(found):
    return sum((counts for _, counts in found.tallies), Counter())


def noise(seconds, rate, seed=0):
    return np.random.default_rng(seed).standard_normal(round(seconds * rate)).astype(np.float32)


def tone(frequency_hz, rate):
    edge = np.minimum(np.arange(len(frequency_hz)), np.arange(len(frequency_hz))[::-1])
    return tonal(frequency_hz, rate) * np.minimum(1, edge / (0.05 * len(edge)))


def call(name, rate):
    """One second long: 8 to 14 kHz, or 100 to 200 Hz."""
    x = np.linspace(0, 1, round(rate))
    return tone(8000 + 6000 * np.sin(np.pi * x) if name == "whistle" else 100 + 100 * x**2, float(rate))


def sea(name, seconds, times_s, rate=None, level=2.0, seed=0):
    rate = rate or RATES[name]
    samples = noise(seconds, rate, seed)
    for time_s in times_s:
        samples[round(time_s * rate) :][: round(rate)] += level * call(name, rate)
    return samples


@pytest.mark.parametrize(
    ("name", "rate"),
    [("whistle", rate) for rate in (44100, 48000, 50000, 96000, 250000, Fraction(312500, 3))]
    + [("right-upcall", rate) for rate in (1000, 2000, 8000, 44100, 96000, Fraction(16089, 5))],
)
def test_a_call_is_hugged_at_any_rate(name, rate):
    (found,) = alerts(search(name, sea(name, 6, [3], rate), rate))
    slack_s, band_hz, slack_hz = (0.1, (8000, 14000), 1000) if name == "whistle" else (0.3, (100, 200), 45)
    assert (found.start_frame / rate, found.end_frame / rate) == pytest.approx((3, 4), abs=slack_s)
    assert (found.low_hz, found.high_hz) == pytest.approx(band_hz, abs=slack_hz)


@BOTH
@pytest.mark.parametrize("level", [0.7, 30, 3000])
def test_faint_and_loud_calls_are_one_alert_each(name, level):
    assert len(alerts(search(name, sea(name, 14, [2, 6, 10], level=level)))) == 3


@BOTH
@pytest.mark.parametrize(("gain", "offset", "dtype"), [(1e-12, 0, "f4"), (1e3, 9e3, "i2"), (1e8, 0, "i4")])
def test_the_scale_of_the_samples_does_not_matter(name, gain, offset, dtype):
    samples = sea(name, 5, [2])
    (plain,), (scaled,) = (
        alerts(search(name, x)) for x in (samples, (samples * gain + offset).astype(dtype))
    )
    assert (scaled.start_frame, scaled.end_frame) == (plain.start_frame, plain.end_frame)


@BOTH
def test_a_clip_no_longer_than_its_call_is_searched_whole(name):
    (found,) = search(name, sea(name, 1.2, [0.1])).calls
    assert found.score > 0.8
    assert len(alerts(search(name, sea(name, 2, [0.5])))) == 1


@BOTH
@pytest.mark.parametrize("frames", [1, 100, 800])
def test_a_scrap_of_audio_gives_nothing(name, frames):
    assert search(name, noise(1, 48000)[:frames]).calls == []


@pytest.mark.parametrize(("name", "rate"), [("whistle", 44100), ("right-upcall", Fraction(16089, 5))])
def test_results_do_not_depend_on_block_size(name, rate):
    samples = np.stack([sea(name, 24, [1, 9.7, 22.9], rate), sea(name, 24, [5], rate, seed=1)], axis=1)
    faulty = np.zeros(samples.shape, bool)
    faulty[round(10.3 * rate) : round(12 * rate), 0] = True
    whole = search(name, samples, rate, faulty=faulty)
    assert {call.channel for call in whole.calls} == {0, 1}
    rng = np.random.default_rng(0)
    sizes = iter(lambda: int(np.exp(rng.uniform(0, np.log(float(2 * rate))))), None)
    assert search(name, samples, rate, sizes, faulty) == whole


@BOTH
def test_a_late_start_gives_the_same_calls_after_the_lead_in(name):
    rate = RATES[name]
    lead_in = presets.build(*criterion(name, rate)).lead_in_frames
    seconds = lead_in // rate + 12
    samples = sea(name, seconds, np.arange(0.5, seconds - 1, 0.9 if name == "whistle" else 3))
    start = rate + 37
    whole, late = (search(name, samples, start=frame) for frame in (0, start))
    wanted = [call for call in whole.calls if call.frame >= start + lead_in]
    assert len(wanted) >= 2
    assert [call for call in late.calls if call.frame >= start + lead_in] == wanted


def test_a_chorus_is_alerted_every_few_seconds():
    calls = alerts(search("whistle", sea("whistle", 21, np.arange(0, 20, 0.7))))
    lengths_s = [(call.end_frame - call.start_frame) / 48000 for call in calls]
    assert max(lengths_s) <= 6.1
    assert sum(lengths_s) > 20


@BOTH
def test_every_healthy_step_is_counted_and_every_match_is_in_a_call(name):
    found = search(name, sea(name, 12.8, [2, 7]))
    counts = total(found)
    assert counts["windows"] == counts["scored"] == pytest.approx(320 if name == "whistle" else 100, abs=1)
    assert counts["matched"] == counts["in_calls"] == sum(call.matches for call in found.calls) > 0


@BOTH
@pytest.mark.parametrize("filler", [np.nan, np.inf, 0, 1e30])
def test_gaps_cause_no_call_and_hide_none_beside_them(name, filler):
    rate = RATES[name]
    samples, faulty = sea(name, 16, [12.2]), np.zeros((16 * rate, 1), bool)
    samples += 5 * tone(np.full(len(samples), rate / 12), rate)
    for start_s, end_s in [(0, 1), (2, 2.001), (3, 3.3), (4, 12)]:
        faulty[round(start_s * rate) : round(end_s * rate)] = True
    samples[faulty[:, 0]] = filler
    found = search(name, samples, faulty=faulty)
    assert [round(call.start_frame / rate) for call in alerts(found)] == [12]
    assert total(found)["windows"] < 0.45 * total(search(name, noise(16, rate)))["windows"]


def test_a_call_inside_a_gap_is_not_reported():
    faulty = np.zeros((5 * 48000, 1), bool)
    faulty[48000 : 4 * 48000] = True
    assert search("whistle", sea("whistle", 5, [2]), faulty=faulty).calls == []


def test_a_whistle_is_reported_within_450_ms_of_its_end():
    for shift_s in np.arange(0, 0.08, 0.02):
        samples, detector = (
            sea("whistle", 3, [1 + shift_s])[:, None],
            presets.build(*criterion("whistle", 48000)),
        )
        ends = (
            at + 480
            for at in range(0, len(samples), 480)
            if detector.push(Block(samples[at : at + 480], at)).calls
        )
        assert next(ends) / 48000 - (2 + shift_s) < 0.45


@BOTH
def test_noise_tones_pings_clicks_and_strikes_give_nothing(name):
    rate = RATES[name]
    second = np.arange(rate) / rate
    rng = np.random.default_rng(3)
    sounds = [
        tone(np.full(rate, rate / 12.0), rate),
        tone(np.full(rate // 3, rate / 4.8), rate),
        tone(np.repeat(rate / np.array([16, 14, 12]), rate // 2), rate),
        np.arange(rate) % (rate // 20) == 0,
        rng.standard_normal(rate) * np.exp(-second / 0.08),
        tone(np.linspace(2600, 3600, rate) if name == "whistle" else np.linspace(200, 60, rate), rate),
    ]
    for level in (1, 30):
        for sound in sounds:
            samples = noise(9, rate, rng.integers(1000))
            samples += np.cumsum(noise(9, rate, 1)) * 0.1
            for start in range(rate, 7 * rate, 2 * rate):
                samples[start : start + len(sound)] += level * sound
            assert alerts(search(name, samples)) == []


@BOTH
def test_example_calls_differ_and_are_heard(name):
    rate, rng = RATES[name], np.random.default_rng(0)
    examples = [example_calls(criterion(name, rate)[0], rate, rng) for _ in range(20)]
    assert len({len(example) for example in examples}) > 10
    samples = noise(100, rate)
    for index, example in enumerate(examples):
        samples[(5 * index + 1) * rate :][: len(example)] += 5 * example
    assert len({call.start_frame // (5 * rate) for call in alerts(search(name, samples))}) >= 18


def test_an_upcall_under_the_threshold_is_kept_for_review():
    samples = sea("right-upcall", 6, [3], level=0.6)
    (heard,) = alerts(search("right-upcall", samples))
    found = search("right-upcall", samples, threshold=(1 + heard.score) / 2)
    assert [(call.set_aside, call.score) for call in found.calls] == [("near threshold", heard.score)]
    assert total(found)["matched"] == 0


def test_a_narrower_band_sets_other_calls_aside():
    samples = sea("whistle", 4, [2])
    assert len(alerts(search("whistle", samples, band_hz=(10000, 20000)))) == 1
    assert [call.set_aside for call in search("whistle", samples, band_hz=(2000, 5000)).calls] == [
        "outside the band"
    ]
    with pytest.raises(UsageError, match="outside the model's 2000 to 22000 Hz"):
        criterion("whistle", 48000, band_hz=(10, 100))


@pytest.mark.parametrize(("name", "rate"), [("whistle", 32000), ("right-upcall", 200)])
def test_too_low_a_rate_is_refused(name, rate):
    with pytest.raises(UsageError, match=f"{name}.* {rate} Hz"):
        criterion(name, rate)
