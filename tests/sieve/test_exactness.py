"""Both screens against the plain scan, on signals chosen to break the proof."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitord.sieve import ExhaustiveSearch, Sieve, basis, planning
from tests.sieve.oracle import HOSTILE, assert_equals_scan, scores, sea, search, sweeps


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    channels=st.sampled_from([1, 2, 3, 5, 8, 9, 16, 17, 33, 70]),
    length=st.sampled_from([2, 3, 5, 8, 16, 17, 63, 140, 201, 530]),
    count=st.integers(1, 5),
    narrow=st.booleans(),
    lags=st.integers(-1, 1300),
    block=st.integers(1, 1500),
    drain=st.booleans(),
    threshold=st.floats(0.05, 0.95),
)
def test_any_shape_equals_the_scan(seed, channels, length, count, narrow, lags, block, drain, threshold):
    wide = np.random.default_rng(seed).standard_normal((count, length))
    templates = sweeps(count, length) if narrow and length > 16 else wide
    samples = sea(seed, length + min(lags, 12_000 // channels), channels, templates).astype("f4")
    sieve, table = Sieve(templates, threshold), scores(samples, templates)
    sieve._planner._unpaid_cycles *= seed % 3 == 0
    matches = search(sieve, samples, block, drain)
    assert_equals_scan(matches, table, threshold)
    assert sieve.counts.windows == sieve.counts.discarded + sieve.counts.scored == table.size
    assert sieve.counts.matched == len(matches)


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_signals_equal_the_scan(name, path):
    templates = sweeps(3)
    for channels in (1, 19):
        samples = HOSTILE[name](sea(1, 900, channels, templates, calls=3 * channels))
        table = scores(samples, templates)
        for threshold in (0.1, 0.3):
            assert_equals_scan(search(Sieve(templates, threshold), samples), table, threshold)


@pytest.mark.parametrize("name", HOSTILE)
def test_the_exhaustive_search_equals_the_scan(name):
    templates = sweeps(2)
    samples = HOSTILE[name](sea(2, 900, 3, templates))
    exhaustive, table = ExhaustiveSearch(templates, 0.1), scores(samples, templates)
    assert_equals_scan(search(exhaustive, samples, 311), table, 0.1)
    assert exhaustive.counts.windows == exhaustive.counts.scored == table.size


@pytest.mark.parametrize("threshold", [1e-300, 1e-6, 0.999999, 1])
def test_thresholds_at_either_end(threshold, path):
    templates = sweeps(2)
    samples = sea(3, 700, 3, templates)
    samples[301:441, 1] = 7 * templates[1] - 2
    matches = search(Sieve(templates, threshold), samples)
    assert_equals_scan(matches, scores(samples, templates), threshold)
    assert (301, 1, 1) in [match[:3] for match in matches.tolist()]


def lone_windows(windows, lead):
    """A channel for each window, in silence, so that the window's norm is all that the tile holds."""
    samples = np.zeros((lead + windows.shape[1] + 70, len(windows)), "f4")
    samples[lead : lead + windows.shape[1]] = windows.T
    return samples


def assert_found_at_its_own_score(templates, samples, start):
    table = scores(samples, templates)
    for channel in range(0, samples.shape[1], 3):
        threshold = min(table[start, channel, 0], 1.0)
        assert_equals_scan(search(Sieve(templates, threshold), samples), table, threshold)


@pytest.mark.parametrize("lead", [0, 1, 2, 3, 31])
def test_windows_for_which_the_bound_is_tight(lead, path):
    """Calls with silent ends leave no slack in the limit, and clean ones none outside the band."""
    templates = np.pad(sweeps(2, 116), ((0, 0), (12, 12)))
    templates[:, 12:-12] -= templates[:, 12:-12].mean(axis=1, keepdims=True)
    mixes = np.linspace(0, 1, 18)[:, None]
    assert_found_at_its_own_score(templates, lone_windows(templates[0] - mixes * templates[1], lead), lead)


def test_a_window_made_of_what_the_basis_leaves_out_is_found(monkeypatch):
    """Its whole score comes from outside the band, so only the outside energy can keep it."""
    clean = sweeps(1)
    whisper = np.hanning(140) * np.cos(2 * np.pi * 0.4 * np.arange(140))
    templates = clean + 0.012 * whisper
    fit = planning.fit_band(Sieve(templates).templates, 0.5)._replace(cycles_per_lag=-1e12)
    monkeypatch.setattr(planning, "fit_band", lambda *_: fit)
    monkeypatch.setattr(planning, "fit_cycles", lambda *_: 0)
    assert_found_at_its_own_score(templates, lone_windows(np.tile(whisper, (17, 1)), 9), 9)


@pytest.mark.parametrize("span", [8, 16, 32, 64])
def test_every_span_on_noise_that_fills_the_band(span, monkeypatch):
    """Such noise leaves no slack outside the band, and gives the envelope's own error its full weight."""
    monkeypatch.setattr(
        basis._Option, "cycles", lambda self, *_: -1e12 * (self.span == span) - self.directions
    )
    monkeypatch.setattr(planning, "fit_cycles", lambda *_: 0)
    templates = sweeps(3, 520)
    noise = np.random.default_rng(span).standard_normal((1500, 18))
    samples = np.stack([np.convolve(x, templates[0], "valid") for x in noise.T], axis=1).astype("f4")
    sieve = Sieve(templates, 0.3)
    assert_equals_scan(search(sieve, samples), scores(samples, templates), 0.3)
    assert [len(plan.band.sketches) for plan in sieve._planner._plans.values()] == [64 // span]


@pytest.mark.parametrize("loudness", [1e2, 1e4, 1e5, 1e6, 1e7])
def test_a_call_at_the_threshold_survives_the_rounding_of_a_loud_neighbour(loudness, path):
    """The neighbour ends one sample before the call, and the other half of the lanes are loud throughout."""
    templates = np.pad(sweeps(1, 124), ((0, 0), (8, 8)))
    rng = np.random.default_rng(4)
    samples = lone_windows(np.tile(templates, (32, 1)), 210)
    samples[190:210] = loudness * rng.standard_normal((20, 32))
    samples[190:210] -= samples[190:210].mean(axis=0)
    samples[:, 16:] = loudness * rng.standard_normal((len(samples), 16))
    matches = search(Sieve(templates, 1 - 1e-9), samples)
    assert [match[:2] for match in matches.tolist()] == [(210, channel) for channel in range(16)]


@pytest.mark.parametrize(("channels", "block"), [(1, 200), (18, 200), (18, None)])
def test_twenty_second_templates(channels, block, path):
    templates = sweeps(2, 4000, 44, 42)
    samples = sea(5, 4500, channels, templates, calls=2).astype("f4")
    matches = search(Sieve(templates, 0.05), samples, block, drain=True)
    assert len(matches)
    assert_equals_scan(matches, scores(samples, templates), 0.05)


@pytest.mark.parametrize("size", [64, 256, 1024, 4096, 16384])
def test_every_transform_size(size, monkeypatch):
    monkeypatch.setattr(planning, "cheapest", lambda *_: planning.Layout(size, 3, 20))
    monkeypatch.setattr(planning.Planner, "batch_lags", lambda *_: 20_000)
    templates = np.random.default_rng(6).standard_normal((2, 59))
    samples = sea(6, 3 * size, 17, templates)[: size + 300].astype("f4")
    sieve = Sieve(templates, 0.35)
    assert_equals_scan(search(sieve, samples), scores(samples, templates), 0.35)
    assert sieve.counts.scored < sieve.counts.windows / 50


def test_real_fibre_with_an_earthquake(data, path):
    samples = np.load(data / "das/earthquake/example_500ch_100hz.npy")[200:220].T
    templates = sweeps(2)
    matches = search(Sieve(templates, 0.3), samples, 100)
    assert len(matches) > 100
    assert_equals_scan(matches, scores(samples, templates), 0.3)
