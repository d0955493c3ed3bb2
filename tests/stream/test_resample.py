from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from monitord.stream.blocks import Block, Format
from monitord.stream.resample import Resampler

RATES = [2000, 44100, 250, 200, 100, Fraction(32178123457, 10**7)]


def resample(samples, rate_hz, cuts=(), start=0, faulty=None):
    fmt = Format(Fraction(rate_hz), samples.shape[1], samples.dtype.name)
    resampler = Resampler(fmt, 200, start)
    blocks = [
        resampler.push(Block(samples[a:b], a, None if faulty is None else faulty[a:b]))
        for a, b in pairwise([start, *cuts, len(samples)])
    ]
    blocks.append(resampler.flush())
    assert all(a.end_frame == b.start_frame for a, b in pairwise(blocks))
    masks = [np.zeros(b.samples.shape, bool) if b.faulty is None else b.faulty for b in blocks]
    return np.concatenate([b.samples for b in blocks]), np.concatenate(masks)


def tone(hz, rate_hz, seconds=3, channels=1):
    time = np.arange(int(seconds * rate_hz)) / float(rate_hz)
    return np.sin(2 * np.pi * hz * time)[:, None].repeat(channels, 1).astype(np.float32)


@pytest.mark.parametrize("channels", [1, 17])
@pytest.mark.parametrize("rate_hz", RATES)
def test_a_tone_keeps_its_level_and_time(rate_hz, channels):
    out, _ = resample(tone(37, rate_hz, channels=channels), rate_hz)
    assert len(out) == 600
    assert np.abs(out - tone(37, 200))[70:-70].max() < 1e-3


def test_a_tone_above_the_band_leaves_no_alias():
    assert np.abs(resample(tone(180, 2000), 2000)[0][50:-50]).max() < 1e-4


@pytest.mark.parametrize("channels", [2, 17])
@pytest.mark.parametrize("rate_hz", RATES)
def test_blocks_and_start_change_no_bit(rate_hz, channels):
    rng = np.random.default_rng(1)
    samples = rng.normal(size=(int(3 * rate_hz), channels)).astype(np.float32)
    faulty = np.zeros(samples.shape, bool)
    faulty[int(2 * rate_hz), 1] = True
    samples[faulty] = np.nan
    whole, mask = resample(samples, rate_hz, faulty=faulty)
    cut = resample(samples, rate_hz, [1, 1, *sorted(rng.integers(1, len(samples), 30))], faulty=faulty)
    late, _ = resample(samples, rate_hz, start=int(rate_hz) // 2 + 3, faulty=faulty)
    assert np.array_equal(whole, cut[0])
    assert np.array_equal(mask, cut[1])
    assert np.array_equal(whole[-400:], late[-400:])
    assert mask[400, 1]
    assert mask.sum() == mask[330:470, 1].sum()
    assert not whole[mask].any()


def test_one_count_survives_a_large_offset():
    samples = (2_000_000_000 + np.round(4 * tone(20, 2000)).astype(np.int64)).astype(np.int32)
    out, _ = resample(samples, 2000)
    assert np.abs(out - 2e9 - 4 * tone(20, 200))[50:-50].max() < 0.3


def test_a_stream_shorter_than_the_filter_is_returned():
    out, _ = resample(np.full((25, 1), 7, np.int16), 2000)
    assert out.tolist() == [[7], [7], [7]]
