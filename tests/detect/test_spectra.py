import numpy as np
import pytest

from monitord.detect.spectra import Contrast, ContrastSettings, fast_length

GRID = ContrastSettings(window_s=0.05, hop_s=0.02, low_hz=40, bins=20, floor_tiles=6, nearby_bins=3, planes=2)


def plain_features(samples, starts, heard):
    window = np.sin(np.pi * np.arange(50) / 50) ** 2
    power = np.array([np.abs(np.fft.rfft(samples[at : at + 50] * window)[2:22]) ** 2 for at in starts])
    levels = np.log(power + 1e-7 * power.mean(axis=1, keepdims=True))
    features = np.zeros((2, *levels.shape))
    for column in np.flatnonzero(heard):
        tiles = [slice(8 * tile, 8 * tile + 8) for tile in range(max(0, column // 8 - 5), column // 8 + 1)]
        means = np.array([levels[tile][heard[tile]].mean(axis=0) for tile in tiles if heard[tile].any()])
        gains = means.mean(axis=1, keepdims=True)
        floor = sum(np.quantile(part, 0.4, axis=0, method="lower") for part in (means - gains, gains))
        excess = levels[column] - floor
        nearby = np.array([excess[max(0, i - 3) : i + 4].mean() for i in range(20)])
        rise = np.maximum(excess - nearby + 1, 0)
        features[:, column] = 8 * rise**2 / (rise**2 + 24) - 0.6, 4 * nearby / (abs(nearby) + 4)
    return features


def test_features_equal_a_plain_float64_computation():
    rng = np.random.default_rng(0)
    samples = rng.standard_normal(3000) * np.geomspace(1, 1000, 3000)
    starts, heard = np.arange(128) * 20, rng.random(128) < 0.8
    heard[30:50] = False
    front_end = Contrast(GRID, 1000)
    pieces = [front_end.columns(samples, starts[part], heard[part])[0] for part in np.s_[:24, 24:32, 32:]]
    assert np.concatenate(pieces, axis=1) == pytest.approx(plain_features(samples, starts, heard), abs=1e-3)


def test_a_column_with_an_unmarked_nan_is_not_heard():
    samples = np.random.default_rng(0).standard_normal(400)
    samples[105] = np.nan
    features, heard = Contrast(GRID, 1000).columns(samples, np.arange(16) * 20, np.ones(16, bool))
    assert np.flatnonzero(~heard).tolist() == [3, 4, 5]
    assert np.isfinite(features).all()


def test_fast_lengths_are_the_nearest_smooth_numbers():
    assert [fast_length(frames) for frames in (706, 768, 1667, 8820, 400_000)] == [
        700,
        768,
        1680,
        8820,
        400_000,
    ]
