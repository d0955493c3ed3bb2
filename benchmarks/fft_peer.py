"""The peer to beat: overlap-save correlation in float32, tuned, on SciPy's FFT or on FFTW.

It gets the whole record, channel-major, and only counts its matches. Batches stay in cache, all templates
share one forward transform and one set of norms, and the rest is compiled. Tuning and planning are not timed.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pyfftw
import scipy.fft
from numba import njit

from benchmarks.harness import race

_TUNING_SAMPLES = 1 << 18


@njit(fastmath=True, error_model="numpy")
def _cut(record, first, hop, length, threshold, segments, limits):
    """Fill a batch of segments from number `first`, with the least dot product that matches at each lag."""
    frames, size = record.shape[1], segments.shape[1]
    per_channel = -(-(frames - length + 1) // hop)
    sums, squares = np.zeros(size + 1), np.zeros(size + 1)
    later_sums, later_squares = sums[length:], squares[length:]
    for row in range(len(segments)):
        channel, start = (first + row) // per_channel, (first + row) % per_channel * hop
        source = record[channel, start : start + size] if channel < len(record) else record[0, :0]
        segment, limit, total, energy = segments[row], limits[row], 0.0, 0.0
        for index in range(len(source)):
            segment[index] = source[index]
        segment[len(source) :] = 0
        for index in range(len(source)):
            total += source[index]
            energy += source[index] * source[index]
            sums[index + 1], squares[index + 1] = total, energy
        lags = max(len(source) - length + 1, 0)
        for lag in range(lags):
            centred = later_squares[lag] - squares[lag] - (later_sums[lag] - sums[lag]) ** 2 / length
            limit[lag] = np.float32(threshold) * np.sqrt(max(np.float32(centred), np.float32(1e-30)))
        limit[lags:] = 3e38


@njit(fastmath=True)
def _count(dots, limits):
    count = 0
    for row in range(len(limits)):
        in_row = np.int32(0)
        for lag in range(limits.shape[1]):
            in_row = np.int32(in_row + (dots[row, lag] >= limits[row, lag]))
        count += in_row
    return count


class Correlator:
    def __init__(self, library: str, size: int, rows: int) -> None:
        self._segments, dots = (pyfftw.empty_aligned((rows, size), np.float32) for _ in range(2))
        spectra, self._product = (pyfftw.empty_aligned((rows, size // 2 + 1), np.complex64) for _ in range(2))
        if library == "FFTW":
            forward = pyfftw.FFTW(self._segments, spectra)
            inverse = pyfftw.FFTW(self._product, dots, direction="FFTW_BACKWARD")
            self._forward = lambda: forward.execute() or spectra
            self._inverse = lambda: inverse.execute() or dots
        else:
            self._forward = partial(scipy.fft.rfft, self._segments)
            self._inverse = partial(scipy.fft.irfft, self._product, size, norm="forward", overwrite_x=True)

    def count(self, record: np.ndarray, templates: np.ndarray, threshold: float) -> int:
        (rows, size), length = self._segments.shape, templates.shape[1]
        centred = templates - templates.mean(axis=1, keepdims=True)
        units = (centred / np.linalg.norm(centred, axis=1, keepdims=True) / size).astype(np.float32)
        filters, hop = scipy.fft.rfft(units, size).conj(), size - length + 1
        limits, count = np.empty((rows, hop), np.float32), 0
        for first in range(0, len(record) * -(-(record.shape[1] - length + 1) // hop), rows):
            _cut(record, first, hop, length, threshold, self._segments, limits)
            spectra = self._forward()
            for spectrum in filters:
                np.multiply(spectra, spectrum, out=self._product)
                count += _count(self._inverse(), limits)
        return count


@cache
def _fastest(library: str, frames: int, count: int, length: int) -> Correlator:
    """The transform and batch sizes that run fastest on a sample of this shape."""
    largest = min(32 * length, max(2 * frames, 2 * length))
    sizes = [size for power in range(8, 16) for size in (1 << power, 3 << power - 1)]
    shapes = {
        (size, max(samples // size // 4 * 4, 4))
        for size in sizes
        for samples in (1 << 14, 1 << 16)
        if 1.5 * length <= size <= largest
    }
    rng = np.random.default_rng(0)
    record = rng.standard_normal((2 * _TUNING_SAMPLES // frames, frames), np.float32)
    options = {shape: Correlator(library, *shape) for shape in shapes}
    templates = rng.standard_normal((count, length))
    times = race({shape: partial(one.count, record, templates, 0.3) for shape, one in options.items()}, 2)
    return options[min(times, key=lambda shape: times[shape].seconds)]


def tuned(library: str, record: np.ndarray, templates: np.ndarray, threshold: float) -> Callable[[], int]:
    """The search of a (channels, frames) record. Long channels are all tuned alike."""
    frames = record.shape[1] if record.shape[1] < 50_000 else _TUNING_SAMPLES
    correlator = _fastest(library, frames, 1 if len(templates) == 1 else 4, templates.shape[1])
    return partial(correlator.count, record, templates, threshold)
