import numpy as np
import pytest

from benchmarks.pods import SHAPES, Noise, in_noise, plain_shape, real_contours, real_noises, whistle
from monitord.detect import shapes
from monitord.detect.pitch import Track, track
from monitord.detect.voices import progress, sing
from tests.openwhistle.dolphins import RATE, hiss


def right(samples, contour_hz, rate=RATE):
    return abs(track(samples, rate).f0_hz[: len(contour_hz)] / contour_hz - 1) < 0.02


def tone(contour_hz, *harmonics):
    return sing(contour_hz, np.ones(len(contour_hz)), np.array(harmonics or [1.0]), RATE)


def heard(wave, seed=0):
    return 0.01 * wave + hiss(np.random.default_rng(seed), len(wave) / RATE)


@pytest.mark.parametrize("rate", [44_100, 48_000, 96_000, 250_000])
def test_within_two_percent_at_10_db(rate):
    rng = np.random.default_rng(rate)
    noise, frames = Noise("", hiss(rng, 1.1, rate), rate), []
    for name in SHAPES:
        contour_hz = plain_shape(name, rng)
        samples = in_noise(whistle(contour_hz, rate, rng, fades=False), contour_hz, noise, 10, rng)
        frames += list(right(samples, contour_hz, rate))
    assert np.mean(frames) > 0.95


def test_real_contours_in_real_noise(data):
    rng, frames = np.random.default_rng(0), []
    for noise, (_, contour_hz) in zip(real_noises(), real_contours()[1::300], strict=False):
        if contour_hz.max() < 21_000:
            wave = whistle(contour_hz, noise.rate_hz, rng, fades=False)
            frames += list(right(in_noise(wave, contour_hz, noise, 10, rng), contour_hz, noise.rate_hz))
    assert np.mean(frames) > 0.95


@pytest.mark.parametrize("harmonics", [(1, 3), (1, 1, 4), (0, 1, 1), (1, 2, 2, 5)])
def test_the_fundamental_is_found_under_louder_overtones(harmonics):
    contour_hz = 3500 + 1500 * np.sin(np.pi * progress(0.8))
    assert right(heard(tone(contour_hz, *harmonics)), contour_hz).mean() > 0.97


def test_a_train_of_loud_clicks_hides_nothing():
    contour_hz = 8000 + 3000 * np.sin(9 * progress(0.8))
    samples = heard(tone(contour_hz))
    samples[::600] += 3
    assert right(samples, contour_hz).mean() > 0.97


@pytest.mark.parametrize("span_hz", [3000, 9000])
def test_a_whistle_is_followed_through_a_crossing(span_hz):
    """The other is the louder after the crossing, so the richest path would turn there."""
    x = progress(1.0)
    contour_hz, other = 10_000 + span_hz * (x - 0.5), tone(10_000 - span_hz * (x - 0.5))
    wave = tone(contour_hz) * np.linspace(4, 1, len(other)) + other * np.linspace(0.6, 2.2, len(other))
    assert right(heard(wave), contour_hz).mean() > 0.95


def test_a_machine_line_loses_to_a_whistle_and_a_flat_whistle_is_kept():
    x = progress(0.8)
    assert right(heard(tone(7000 + 4000 * x) + 3 * tone(5000 + 0 * x)), 7000 + 4000 * x).mean() > 0.97
    assert right(heard(tone(9000 + 0 * x)), 9000 + 0 * x).mean() > 0.97


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e30])
def test_a_whistle_with_no_noise_at_any_scale(scale):
    contour_hz = 6000 + 5000 * progress(0.5)
    found = track(np.pad(tone(contour_hz), RATE) * np.float32(scale), RATE).voiced()
    assert found.times_s[[0, -1]] == pytest.approx([1, 1.5], abs=0.015)
    assert np.median(found.f0_hz) == pytest.approx(8500, rel=0.01)


@pytest.mark.parametrize("frames", [0, 1, 3, 300, RATE])
@pytest.mark.parametrize("level", [0, 1])
def test_noise_and_silence_have_low_confidence(frames, level):
    found = track(level * hiss(np.random.default_rng(1), frames / RATE), RATE)
    assert found.low_confidence
    assert np.allclose(np.diff(found.times_s), 0.005)
    assert len(found.times_s) == frames // 240 + 1
    assert not shapes.describe(found).any()


@pytest.mark.parametrize(("frames", "flagged"), [(4, True), (5, False)])
def test_the_flag_is_the_papers(frames, flagged):
    confidence = np.where(np.arange(100) < frames, 0.051, 0.05)
    assert Track(np.arange(100), np.ones(100), confidence).low_confidence == flagged


def test_a_shape_is_nearer_to_itself_stretched_and_shifted_than_to_another():
    def described(name, low_hz, seconds):
        x = progress(seconds)
        return shapes.describe(Track(x * seconds, low_hz * (1 + SHAPES[name](x) / 2), np.ones(len(x))))

    ones, moved = ([described(name, *how) for name in SHAPES] for how in ((7000, 0.6), (10_000, 0.9)))
    distances = np.linalg.norm(np.array(ones)[:, None] - moved, axis=2)
    assert distances.argmin(axis=1).tolist() == list(range(len(SHAPES)))
    assert ones[0].shape == (shapes.SIZE,)
