import tracemalloc

import numpy as np
import pytest

from monitord.sieve import MATCH, MAX_LENGTH, ExhaustiveSearch, Sieve, planning
from tests.sieve.oracle import assert_equals_scan, scores, sea, search, sweeps

both = pytest.mark.parametrize("kind", [Sieve, ExhaustiveSearch])
TEMPLATES = sweeps(3)


@pytest.mark.parametrize("channels", [1, 4, 40])
def test_matches_are_the_same_to_the_bit_however_they_were_found(channels, path, monkeypatch):
    samples = sea(0, 100_000 // channels, channels, TEMPLATES).astype("f4")
    cuts = [(7, False), (50, True), (200, False), (1001, True), (None, False)]
    results = {search(Sieve(TEMPLATES, 0.25), samples, *cut).tobytes() for cut in cuts}
    monkeypatch.undo()
    expected = search(Sieve(TEMPLATES, 0.25), samples.astype("f8"))
    assert len(expected) > 100
    assert results == {expected.tobytes()}


@both
def test_drain_decides_every_complete_window_and_the_stream_goes_on(kind):
    samples, sieve = sea(1, 600, 2, TEMPLATES), kind(TEMPLATES, 0.2)
    found = []
    for end in range(50, 601, 50):
        found += [sieve.push(samples[end - 50 : end]), sieve.drain()]
        assert sieve.decided == max(end - 139, 0)
        assert_equals_scan(np.concatenate(found), scores(samples[:end], TEMPLATES), 0.2)
    assert len(sieve.flush()) == 0


@both
@pytest.mark.parametrize("channels", [2, 40])
@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        lambda x: x.astype("i2"),
        lambda x: x.astype("i8"),
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.frombuffer(b"-" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    ],
)
def test_any_array_gives_the_same_matches(kind, channels, form):
    samples = np.rint(100 * sea(2, 400, channels, TEMPLATES)).astype("f4")
    assert search(kind(TEMPLATES), form(samples)).tolist() == search(kind(TEMPLATES), samples).tolist() != []


@both
def test_one_template_one_channel_and_empty_blocks(kind):
    samples, sieve = sea(3, 500, 1, TEMPLATES[:1]), kind(TEMPLATES[0])
    found = [
        sieve.drain(),
        sieve.push([]),
        sieve.push(samples[:, 0]),
        sieve.push(np.empty((0, 5))),
        sieve.flush(),
    ]
    assert {matches.dtype for matches in found} == {MATCH}
    assert_equals_scan(np.concatenate(found), scores(samples, TEMPLATES[0]), 0.3)


@pytest.mark.parametrize("channels", [2, 20])
def test_float64_after_float32_is_not_rounded_and_the_caller_may_reuse_its_block(channels):
    samples = sea(4, 800, channels, TEMPLATES)
    samples[:300] = block = samples[:300].astype("f4")
    samples[300:] += 1e9
    sieve = Sieve(TEMPLATES, 0.2)
    first = sieve.push(block)
    block[:] = 0
    assert_equals_scan(np.concatenate([first, search(sieve, samples[300:])]), scores(samples, TEMPLATES), 0.2)


@both
@pytest.mark.parametrize(
    ("templates", "threshold", "words"),
    [
        ([[1, 2], [3, 3]], 0.3, "template 1 is constant"),
        ([1, np.nan], 0.3, "template 0 holds NaN"),
        ([[1, 2], [1, 2, 3]], 0.3, "same length"),
        ([1.0], 0.3, "2 to 262,144 samples"),
        (np.arange(MAX_LENGTH + 1), 0.3, "not 262,145"),
        (np.empty((0, 9)), 0.3, "shape"),
        (np.ones((2, 2, 2)), 0.3, "shape"),
        ([1j, 2], 0.3, "real"),
        *[([1, 2], threshold, "above 0 and at most 1") for threshold in (0, -0.5, 1.01, np.nan)],
    ],
)
def test_bad_criteria_are_refused(kind, templates, threshold, words):
    with pytest.raises(ValueError, match=words):
        kind(templates, threshold)


@both
def test_bad_blocks_are_refused_and_the_stream_is_unharmed(kind):
    samples, sieve = sea(5, 500, 2, TEMPLATES).astype("f4"), kind(TEMPLATES)
    first = sieve.push(samples[:200])
    for block, words in [
        (samples[:, :1], "2 channels, not 1"),
        (samples[None], "shape"),
        (1j * samples, "real"),
    ]:
        with pytest.raises(ValueError, match=words):
            sieve.push(block)
    assert_equals_scan(np.concatenate([first, search(sieve, samples[200:])]), scores(samples, TEMPLATES), 0.3)
    with pytest.raises(ValueError, match="ended"):
        sieve.push(samples[:3])


def test_the_longest_template_is_found():
    template = np.random.default_rng(6).standard_normal(MAX_LENGTH).astype("f4")
    samples = np.concatenate([np.ones(77, "f4"), template, np.ones(5, "f4")])
    assert search(Sieve(template, 0.5), samples)["start"].tolist() == [77]


def test_noise_and_gaps_are_discarded_not_scored(path):
    samples = sea(7, 4000, 40, TEMPLATES, calls=0).astype("f4")
    samples[1000:2000], samples[2500:3000], samples[:, 3] = 0, np.nan, 5
    sieve = Sieve(TEMPLATES, 0.4)
    search(sieve, samples, 200, drain=True)
    assert sieve.counts.scored < sieve.counts.windows / 100


def test_it_leaves_the_band_screen_when_that_discards_little_and_returns_later(monkeypatch):
    paths, plan = [], planning.Planner.plan
    monkeypatch.setattr(planning.Planner, "plan", lambda *args: paths.append((p := plan(*args)).by_band) or p)
    monkeypatch.setattr(planning, "fit_cycles", lambda *_: 0)
    noise = sea(8, 12_000, 32, TEMPLATES, calls=0)
    # A drift fills the energy outside the band, but not that about each window's own mean.
    noise[:2000] += 2000 * np.sign(np.arange(2000) % 400 - 200.5)[:, None]
    search(Sieve(TEMPLATES, 0.4), noise.astype("f4"), 400, drain=True)
    assert paths[:2] == [True, False]
    assert paths[-1]


def test_a_basis_is_fitted_only_for_a_stream_that_repays_it():
    noise, sieve = sea(8, 1000, 32, TEMPLATES, calls=0).astype("f4"), Sieve(TEMPLATES, 0.4)
    fitted = []
    for _ in range(100):
        sieve.push(noise)
        fitted.append(any(plan.by_band for plan in sieve._planner._plans.values()))
    assert fitted[:3] == [False] * 3
    assert fitted[-1]


def test_memory_does_not_grow_with_the_stream():
    block, sieve = sea(9, 999, 40, TEMPLATES).astype("f4"), Sieve(TEMPLATES)
    search(Sieve(TEMPLATES), block)
    tracemalloc.start()
    for frames in range(600, 999):
        sieve.push(block[:frames])
        sieve.drain()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 6e6
