"""The narrow peaks of a whistle's spectrogram, and how far each stands above the noise around it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from monitord.detect.spectra import fast_length
from monitord.detect.voices import CONTOUR_STEP_S
from monitord.jit import compiled

BAND_HZ = (800.0, 30_000.0)
WINDOW_S = 0.009
BIN_HZ = 93.75
PEAKS = 8
"""The most that a frame keeps."""

_BLOCK_FRAMES = 600
_LEAST_DB = 4.0
# Ships and large whales fill the low end with tones, so a peak there needs more decibels.
_DOUBT = (1000.0, 3500.0), (4.0, 0.0)
# Hann's side lobes lie 31 dB down, and must not pass for whistles where there is no noise to hide them.
_FRAME_RANGE_DB = 28.0
_CLIP_RANGE_DB = 55.0
# A steady line may be a machine or a flat whistle. Cut down to this, and a share of its height, it beats
# noise and loses to a clear sweep.
_STEADY_DB, _STEADY_SHARE = 6.0, 0.15
# The clipped mean of noise's amplitudes lies this far under its mean power.
_BIAS_DB = 1.3
# A line is steady if it is in every part of the clip. The least of those means lies a little low.
_PARTS, _PART_BIAS_DB = 4, 0.7
_DB = np.float32(20 / np.log(10))
_CLICK_S = 0.0005
_NEAR, _FAR = 4, 18


class Partials(NamedTuple):
    """Each is (frames, PEAKS), strongest first. Frames are centred `CONTOUR_STEP_S` apart, from 0."""

    hz: np.ndarray
    contrast_db: np.ndarray
    """Zero where a frame has no more peaks."""


@lru_cache(maxsize=16)
def _grid(rate_hz: float) -> tuple[np.ndarray, int, slice, np.ndarray]:
    length = 4 * fast_length(max(2, round(rate_hz / BIN_HZ / 4)))
    window = np.hanning(min(length, 2 * round(WINDOW_S * rate_hz / 2) + 1) + 2)[1:-1].astype(np.float32)
    low, high = (round(hz * length / rate_hz) for hz in BAND_HZ)
    band = slice(low - 1, min(high, length // 2) + 1)
    doubt_db = np.interp(np.arange(band.start, band.stop) * rate_hz / length, *_DOUBT)
    return window, length, band, doubt_db.astype(np.float32)


def find_partials(samples: np.ndarray, rate_hz: float) -> Partials:
    window, length, band, doubt_db = _grid(rate_hz)
    frames = int((len(samples) + 0.6) / (CONTOUR_STEP_S * rate_hz)) + 1
    found = Partials(np.zeros((frames, PEAKS), np.float32), np.zeros((frames, PEAKS), np.float32))
    if len(samples) < 2 or band.stop - band.start < _FAR:
        return found
    padded = np.zeros(len(samples) + len(window) + 2, np.float32)
    scale = 1 / np.float32(max(samples.max(), -samples.min(), 1e-30))
    _declick(samples * scale, max(4, round(_CLICK_S * rate_hz)), padded[len(window) // 2 + 1 :])
    starts = (np.arange(frames) * (CONTOUR_STEP_S * rate_hz) + 0.5).astype(np.int64)
    size = -(-frames // -(-frames // _BLOCK_FRAMES))
    for first in range(0, frames, size):
        block = slice(first, first + size)
        spectra = np.fft.rfft(_windows(padded, starts[block], window, length), norm="ortho")
        amplitudes = np.abs(spectra[:, band])
        amplitudes += np.float32(1e-9)
        levels = np.log(amplitudes)
        levels *= _DB
        floor = _floor(amplitudes, levels) + doubt_db
        _pick(levels, floor, band.start, rate_hz / length, *(each[block] for each in found))
    return found


def _floor(amplitudes: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The noise in each bin. Bins that a whistle fills most of the time take that of their neighbours."""
    means = _means(len(levels))
    clipped = np.minimum(amplitudes, 2.5 * np.exp(means[0] @ levels / _DB))
    usual, *parts = _DB * np.log(means @ clipped) + _BIAS_DB
    line = np.minimum.reduce(parts) + _PART_BIAS_DB
    around = np.sort(usual[_neighbours(len(usual))], axis=1)[:, _FAR - 2]
    steady = line - _STEADY_DB - _STEADY_SHARE * (line - around)
    loud = np.sort(levels[::4].max(axis=1))[len(levels) // 5]
    return np.maximum(np.maximum(around, steady), loud - _CLIP_RANGE_DB)


@lru_cache(maxsize=_BLOCK_FRAMES)
def _means(frames: int) -> np.ndarray:
    """The weights that average all frames, and then each part of them."""
    parts = min(_PARTS, frames)
    chosen = np.vstack([np.ones(frames), np.arange(frames) * parts // frames == np.arange(parts)[:, None]])
    return (chosen / chosen.sum(axis=1, keepdims=True)).astype(np.float32)


@lru_cache(maxsize=16)
def _neighbours(bins: int) -> np.ndarray:
    return np.clip(np.arange(bins)[:, None] + np.arange(-_FAR, _FAR + 1), 0, bins - 1)


@compiled(fastmath={"reassoc"})
def _declick(samples: np.ndarray, step: int, out: np.ndarray) -> None:
    """The first difference, which keeps the sea's loud low end from leaking up the band, with clicks muted.

    A click is a step that is far louder than those on both sides of it, which a whistle never is.
    """
    later, steps = samples[1:], (len(samples) - 2) // step
    for i in range(len(later)):
        out[i] = later[i] - samples[i]
    energies = np.zeros(steps + 10, np.float32)
    for index in range(steps):
        old, new, energy = out[index * step :], out[index * step + 1 :], np.float32(0)
        for i in range(step):
            energy += (new[i] - old[i]) ** 2
        energies[index + 5] = energy
    for index in range(steps):
        near = energies[index:]
        usual = max(min(near[0], near[3]), min(near[7], near[10]))
        if near[5] > 3.5 * usual:
            for i in range(index * step, (index + 1) * step):
                out[i] *= usual / near[5]


@compiled()
def _windows(samples: np.ndarray, starts: np.ndarray, window: np.ndarray, length: int) -> np.ndarray:
    padded = np.zeros((len(starts), length), np.float32)
    for frame in range(len(starts)):
        piece, out = samples[starts[frame] :], padded[frame]
        for i in range(len(window)):
            out[i] = piece[i] * window[i]
    return padded


@compiled(error_model="numpy")
def _pick(
    levels: np.ndarray, floor: np.ndarray, first_bin: int, bin_hz: float, hz: np.ndarray, contrast: np.ndarray
) -> None:
    """A click lifts a peak's surroundings with it, so a peak counts only for what it has over those."""
    bins = len(floor)
    sums, tops = np.zeros(bins + 1, np.float32), np.zeros(bins, np.int64)
    for frame in range(len(levels)):
        row, out_hz, out = levels[frame], hz[frame], contrast[frame]
        total, count = np.float32(0), 0
        for k in range(1, bins - 1):
            over = row[k] - floor[k]
            total += max(over, np.float32(-8))
            sums[k + 1] = total
            tops[count] = k
            count += (over > _LEAST_DB) & (row[k] > row[k - 1]) & (row[k] >= row[k + 1])
        for top in range(count):
            k = tops[top]
            a, b, c, d = (
                max(k - _FAR, 1),
                max(k - _NEAR, 1),
                min(k + _NEAR, bins - 1),
                min(k + _FAR, bins - 1),
            )
            around = (sums[b] - sums[a] + sums[d] - sums[c]) / (b - a + d - c)
            value = row[k] - floor[k] - max(around + 0.7, 0.0)
            if value > _LEAST_DB and value > out[PEAKS - 1]:
                place = PEAKS - 1
                while place and out[place - 1] < value:
                    out[place], out_hz[place] = out[place - 1], out_hz[place - 1]
                    place -= 1
                shift = 0.5 * (row[k - 1] - row[k + 1]) / (row[k - 1] - 2 * row[k] + row[k + 1])
                out[place], out_hz[place] = value, (first_bin + k + shift) * bin_hz
        if out[0] > _FRAME_RANGE_DB:
            least, kept = row[int(out_hz[0] / bin_hz + 0.5) - first_bin] - _FRAME_RANGE_DB, 1
            for place in range(1, PEAKS):
                value, out[place] = out[place], 0
                if value and (
                    value > out[0] - _FRAME_RANGE_DB
                    or row[int(out_hz[place] / bin_hz + 0.5) - first_bin] > least
                ):
                    out[kept], out_hz[kept] = value, out_hz[place]
                    kept += 1
