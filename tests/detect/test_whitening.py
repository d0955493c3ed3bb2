from itertools import pairwise

import numpy as np
import pytest

from monitord.detect.matching import analytic
from monitord.detect.whitening import Whitener, Whitening, level
from monitord.detect.whitening_kernels import ROWS, convolve, select
from monitord.sieve.simd import LANES
from monitord.stream.blocks import Block
from tests.scenes import chirp, coloured

PLAIN = Whitening((9, 92), 128, 64, 256, 6144, 1024, 512)
HALVING = Whitening((9, 46), 64, 128, 1024, 4096, 1536, 768, 2)


def whiten(samples, plan, cuts=(), start=0, faulty=None):
    whitener, pieces = Whitener(plan, 200, samples.shape[1], start), []
    for a, b in pairwise([start, *cuts, len(samples)]):
        pieces += whitener.push(Block(samples[a:b], a, None if faulty is None else faulty[a:b]))
    return np.concatenate([*pieces, *whitener.flush()])


def band_db(samples, rate_hz, low_hz, high_hz):
    power = np.abs(np.fft.rfft(samples * np.hanning(len(samples)))) ** 2
    hz = np.fft.rfftfreq(len(samples), 1 / rate_hz)
    return 10 * np.log10(power[(low_hz <= hz) & (hz < high_hz)].mean())


@pytest.mark.parametrize("channels", [1, LANES, LANES + 3])
@pytest.mark.parametrize("stride", [1, 3])
def test_the_filter_kernel_is_a_convolution(channels, stride):
    rng, reach, count = np.random.default_rng(0), 6, 3 * ROWS
    frames = rng.standard_normal((60, 2 * LANES), np.float32)
    taps = rng.standard_normal((2, reach + 1, LANES), np.float32)
    out = np.empty(count * channels + LANES, np.float32)[: count * channels].reshape(count, channels)
    convolve(frames, 5, stride, taps, np.empty(((count - 1) * stride + 2 * reach + 1, LANES), "f"), out)
    for channel in range(channels):
        side = taps[channel // LANES, :, channel % LANES]
        whole = np.convolve(frames[5:, channel], [*side[:0:-1], 2 * side[0], *side[1:]], "valid")
        assert out[:, channel] == pytest.approx(whole[::stride][:count], abs=1e-4)


def test_the_selection_kernel_agrees_with_a_sort():
    rng, columns = np.random.default_rng(0), 5 * LANES - 7
    values, ranks = rng.standard_normal((20, 5 * LANES), "f"), rng.integers(0, 9, columns, np.int32)
    values[rng.random(values.shape) < 0.3] = np.inf
    out = np.empty(columns, np.float32)
    select(values, ranks, np.empty((10, 2 * LANES), np.float32), out)
    assert np.array_equal(out, np.sort(values, axis=0)[ranks, np.arange(columns)])


@pytest.mark.parametrize("scale", [1e-12, 1, 1e9])
@pytest.mark.parametrize("plan", [PLAIN, HALVING])
def test_a_steep_spectrum_with_an_offset_comes_out_flat(plan, scale):
    samples = scale * (coloured(np.random.default_rng(0), 24_000, 200, lambda hz: (hz + 2) ** -1.5) + 100)
    out = whiten(samples[:, None], plan)[:, 0].astype(float)
    assert len(out) == 24_000 // plan.stride
    assert np.ptp([band_db(out, 200 / plan.stride, low, low + 6) for low in range(12, 38, 6)]) < 2.5


def test_decimation_folds_no_loud_line_into_the_band():
    noise = np.random.default_rng(0).normal(size=12_000)
    out = whiten((noise + 30 * np.sin(2 * np.pi * 0.4 * np.arange(12_000)))[:, None], HALVING)[:, 0]
    assert band_db(out, 100, 19.5, 20.5) < band_db(out, 100, 24, 34) + 3


@pytest.mark.parametrize("plan", [PLAIN, HALVING])
def test_a_song_keeps_its_shape_and_time(plan):
    samples, call = np.random.default_rng(0).normal(size=12_000), chirp(25, 16, 1, 200)
    for at in range(400, 11_000, 1600):
        samples[at : at + 200] += 30 * call
    heard = whiten(samples[:, None], plan)[8400 // plan.stride : 8600 // plan.stride, 0]
    template = call[:: plan.stride]
    assert abs(heard @ analytic(template)) > 0.95 * np.linalg.norm(heard) * np.linalg.norm(template)


@pytest.mark.parametrize("channels", [1, LANES + 3])
@pytest.mark.parametrize("plan", [PLAIN, HALVING])
def test_blocks_and_start_change_no_bit_and_gaps_are_zero(plan, channels):
    rng = np.random.default_rng(1)
    samples, faulty = rng.standard_normal((14_000, channels), np.float32), np.zeros((14_000, channels), bool)
    faulty[3000:3400, 0] = faulty[11_000:11_700, -1] = True
    samples[faulty] = np.nan
    whole = whiten(samples, plan, faulty=faulty)
    cuts = [1, 1, *sorted([3400, 11_000, *rng.integers(1, 14_000, 60)])]
    assert np.array_equal(whole, whiten(samples, plan, cuts, faulty=faulty))
    assert np.array_equal(whole[-2000:], whiten(samples, plan, start=1001, faulty=faulty)[-2000:])
    silent = (faulty | np.roll(faulty, 1, axis=0))[:: plan.stride]
    assert np.array_equal(whole == 0, silent)


def test_levelling_divides_by_the_rms_of_the_healthy_neighbours():
    frames = np.random.default_rng(0).standard_normal((60, 2), np.float32) * np.geomspace(1, 1e6, 60)[:, None]
    frames[20:26, 1] = 0
    weights = np.cos(np.pi * np.arange(-4, 5) / 10)
    for column, out in zip(frames.T, level(frames.astype(np.float32), 4).T, strict=True):
        power = np.convolve(column**2, weights, "valid") / np.convolve(column != 0, weights, "valid")
        assert out == pytest.approx(column[4:-4] / np.sqrt(power), rel=1e-5)
