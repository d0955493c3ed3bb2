import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitord.sieve import Sieve, SieveIndex, index, lookup, pages
from tests.sieve.oracle import HOSTILE, assert_equals_scan, scores, sea, search, sweeps

TEMPLATES = sweeps(2)


def build(samples, hop=1, length=140, **options):
    return SieveIndex.build(samples, length=length, hop=hop, rate_hz=200, band_hz=(14, 26), **options)


def at_hop(table, hop):
    table[np.arange(len(table)) % hop > 0] = np.nan
    return table


@pytest.fixture
def summaries(monkeypatch):
    """Use the index's summaries even where streaming its samples would be faster."""
    monkeypatch.setattr(lookup, "_STREAMING_CYCLES", np.inf)


@settings(max_examples=50)
@given(
    seed=st.integers(0, 2**32),
    channels=st.integers(1, 4),
    length=st.sampled_from([2, 5, 31, 140, 333]),
    hop=st.sampled_from([1, 2, 7, 20, 150]),
    frames=st.integers(0, 6000),
    in_band=st.booleans(),
    threshold=st.floats(0.05, 0.95),
)
def test_any_shape_equals_the_scan(seed, channels, length, hop, frames, in_band, threshold):
    wide = np.random.default_rng(seed).standard_normal((2, length))
    templates = sweeps(2, length) if in_band and length > 5 else wide
    samples = sea(seed, frames, channels, templates).astype("f4")
    built, table = build(samples, hop, length), at_hop(scores(samples, templates), hop)
    assert_equals_scan(built.search(templates, threshold), table, threshold)
    assert built.windows == table[::hop, :, 0].size


@pytest.mark.parametrize("name", HOSTILE)
@pytest.mark.parametrize("hop", [1, 20])
def test_hostile_signals_equal_the_scan(name, hop, summaries):
    samples = HOSTILE[name](sea(1, 900, 5, TEMPLATES, calls=15))
    built, table = build(samples, hop), at_hop(scores(samples, TEMPLATES), hop)
    for threshold in (1e-9, 0.1, 0.3):
        assert_equals_scan(built.search(TEMPLATES, threshold), table, threshold)


@pytest.mark.parametrize("hop", [1, 20])
@pytest.mark.parametrize("template", [TEMPLATES[0], np.sin(np.arange(140) * 2.0)], ids=["in band", "outside"])
def test_a_window_is_found_at_its_own_score(hop, template, summaries):
    samples = sea(2, 1200, 2, template[None]).astype("f4")
    samples[200:340, 0] = template
    built, table = build(samples, hop), at_hop(scores(samples, template), hop)
    for threshold in np.sort(table[table > 0])[-30:].clip(max=1):
        assert_equals_scan(built.search(template, threshold), table, threshold)


@pytest.mark.parametrize(("length", "hop"), [(60, 1), (60, 20), (2000, 1), (300, 150)])
def test_a_template_of_another_length_equals_the_scan(length, hop):
    templates = sweeps(2, length)
    samples = sea(2, 7000, 3, templates).astype("f4")
    matches = build(samples, hop).search(templates, 0.1)
    assert len(matches)
    assert_equals_scan(matches, at_hop(scores(samples, templates), hop), 0.1)


def test_summaries_by_transform_equal_the_scan(summaries, monkeypatch):
    monkeypatch.setattr(pages, "_BASIS_NUMBERS", 0)
    samples = sea(2, 3000, 2, TEMPLATES).astype("f4")
    assert_equals_scan(build(samples).search(TEMPLATES, 0.2), scores(samples, TEMPLATES), 0.2)


def test_more_matches_than_one_buffer_holds(summaries):
    samples = sea(3, 30_000, 3, TEMPLATES).astype("f4")
    matches = build(samples).search(TEMPLATES[0], 1e-3)
    assert len(matches) > 40_000
    assert matches.tobytes() == search(Sieve(TEMPLATES[0], 1e-3), samples).tobytes()


@pytest.mark.parametrize("stored", [False, True])
def test_an_index_that_grows_equals_sieve_to_the_bit(stored, tmp_path, monkeypatch):
    monkeypatch.setattr(index, "_APPEND_SAMPLES", 1)
    samples = sea(4, 9000, 3, TEMPLATES).astype("f4")
    built = build(samples[:0], path=tmp_path / "index" if stored else None)
    for end in (100, 1163, 1164, 5000, 9000):
        built.append(samples[built.frames : end])
        built = SieveIndex.open(tmp_path / "index") if stored else built
        assert (
            built.search(TEMPLATES, 0.3).tobytes() == search(Sieve(TEMPLATES, 0.3), samples[:end]).tobytes()
        )


def test_every_lag_costs_under_half_as_much_again_as_the_samples(tmp_path):
    samples = sea(5, 50_000, 4, TEMPLATES).astype("f4")
    build(samples, path=tmp_path)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 1.5 * samples.nbytes


def test_an_interrupted_append_loses_nothing_that_was_stored(tmp_path, monkeypatch):
    samples = sea(6, 6000, 2, TEMPLATES).astype("f4")
    reader = build(samples[:2500], path=tmp_path)
    before = reader.search(TEMPLATES, 0.3)
    with monkeypatch.context() as patch:
        patch.setattr(index, "write_head", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            SieveIndex.open(tmp_path).append(samples[::-1])
    SieveIndex.open(tmp_path).append(samples[2500:4000])
    assert reader.search(TEMPLATES, 0.3).tobytes() == before.tobytes()
    reader.append(samples[4000:])
    assert_equals_scan(SieveIndex.open(tmp_path).search(TEMPLATES, 0.3), scores(samples, TEMPLATES), 0.3)


@pytest.mark.parametrize("name", ["head.npz", "samples.bin", "codes.bin", "norms.bin"])
@pytest.mark.parametrize("keep", [0, 100])
def test_a_damaged_index_is_refused(name, keep, tmp_path):
    build(sea(7, 3000, 1, TEMPLATES), path=tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:keep])
    with pytest.raises(ValueError, match=r"no readable index|damaged"):
        SieveIndex.open(tmp_path)


def test_mistakes_are_named(tmp_path):
    samples = np.ones((500, 2), "f4")
    built = build(samples, path=tmp_path)
    for mistake, words in [
        (lambda: built.search(TEMPLATES, 0), "threshold"),
        (lambda: built.append(samples[:, :1]), "2 channels, not 1"),
        (lambda: built.append(samples.astype("f8")), "would round"),
        (lambda: build(samples, path=tmp_path), "already holds an index"),
        (lambda: build(samples, hop=0), "whole numbers"),
        (lambda: build(samples, length=140.5), "whole numbers"),
        (lambda: SieveIndex.build(samples, 140, rate_hz=200, band_hz=(14, 101)), "half of the rate"),
        (lambda: SieveIndex.open(tmp_path / "nowhere"), "no readable index"),
    ]:
        with pytest.raises(ValueError, match=words):
            mistake()
