"""The front end of the paper's screener, against the fact of what SciPy and OpenCV compute."""

import math

import numpy as np
import pytest
import soxr
from scipy import signal

from monitord.detect.picture import Picture, PictureSettings


def oracle(window):
    """The authors' steps, one by one, on 38,400 samples at 96 kHz."""
    taper = signal.get_window("blackman", 1024)
    hertz, _, power = signal.spectrogram(window, 96_000, taper, 1024, 512, 1024, scaling="density")
    assert power.shape == (513, 74)
    levels = 10 * np.log10(power + 1e-19)
    levels = (levels - levels.min()) / (levels.max() - levels.min() + 1e-12) * 255
    grey = np.flipud(levels[(hertz >= 2000) & (hertz < 22_000)]).astype(np.uint8)
    assert grey.shape == (213, 74)
    rows, columns = ([math.floor(i * size / 224) for i in range(224)] for size in grey.shape)
    return grey[np.ix_(rows, columns)].astype(float)


def sea(rate_hz, level, offset=0.0, seconds=1.2):
    time_s = np.arange(round(seconds * rate_hz)) / rate_hz
    noise = np.random.default_rng(1).standard_normal(len(time_s))
    return (level * (noise + 3 * signal.chirp(time_s, 5000, seconds, 15_000)) + offset).astype(np.float32)


def pictures(samples, rate_hz):
    front_end = Picture(PictureSettings(), rate_hz)
    starts = np.arange(3) * int(0.4 * rate_hz)
    features, heard = front_end.columns(samples, starts, np.ones(3, bool))
    return features.reshape(3, 224, 224), heard


@pytest.mark.parametrize(("level", "offset"), [(0.1, 0), (1e-4, 0), (1e-7, 0), (0.01, 0.2)])
def test_it_matches_scipy_but_for_rounding(level, offset):
    samples = sea(96_000, level, offset)
    made, heard = pictures(samples, 96_000)
    errors = np.abs(made - [oracle(window) for window in samples.reshape(3, -1)])
    assert heard.all()
    assert errors.max() <= 1
    assert errors.mean() < 0.02


@pytest.mark.parametrize("rate_hz", [44_100, 48_000, 192_000])
def test_a_window_resampled_alone_is_close_to_one_cut_from_the_resampled_file(rate_hz):
    samples = sea(rate_hz, 0.003)
    whole = soxr.resample(samples, rate_hz, 96_000).reshape(3, -1)
    errors = np.abs(pictures(samples, rate_hz)[0] - [oracle(window) for window in whole])
    assert errors.mean() < 1


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_integers_count_as_fractions_of_full_scale(dtype):
    fractions = np.round(sea(48_000, 0.003) * 2**15) / 2**15
    whole_numbers = (fractions.astype(float) * -np.iinfo(dtype).min).astype(dtype)
    assert np.array_equal(pictures(whole_numbers, 48_000)[0], pictures(fractions, 48_000)[0])


def test_a_rate_that_gives_no_whole_window_is_served():
    assert pictures(sea(44_101, 0.01), 44_101)[1].all()


def test_silence_is_black_and_a_window_that_overflows_is_not_heard():
    samples = sea(96_000, 0.01)
    samples[:38_400], samples[40_000], samples[80_000] = 0, np.nan, 1e38
    made, heard = pictures(samples, 96_000)
    assert heard.tolist() == [True, False, False]
    assert not made.any()
