"""How an index is laid out: pages of samples, each with a few bytes that summarise every stretch."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitord.sieve.criterion import checked_length
from monitord.sieve.jit import inlined, kernel
from monitord.sieve.simd import (
    LANES,
    Vector,
    double,
    fill,
    finite_or_zero,
    fma,
    load,
    maximum,
    minimum,
    sqrt,
    store,
)

ENTRIES = 32
"""Stretches of one channel in a page."""

_HUGE = 1e30
"""An energy that puts a stretch out of reach of any query."""
_BATCH_SAMPLES = 1 << 16
_BASIS_NUMBERS = 1 << 16
"""Up to this size, a matrix product is faster than a transform."""


class Pages(NamedTuple):
    """Each array has a record for every channel of every page, in that order."""

    samples: np.ndarray
    """(records, row): the page's frames, and those that its last windows run into."""
    codes: np.ndarray
    """(records, dimensions, ENTRIES) int8: each unit stretch inside the band, in steps of its own size."""
    norms: np.ndarray
    """(records, 2, ENTRIES) float32, in those steps: the norm outside the band, and its windows' least."""


@dataclass(frozen=True)
class Geometry:
    """A stretch holds `shifts` windows that are `hop` apart, so that a small hop needs no larger index."""

    length: int
    hop: int
    rate_hz: float
    low_hz: float
    high_hz: float

    def __post_init__(self) -> None:
        if not (isinstance(self.length, Integral) and isinstance(self.hop, Integral) and self.hop >= 1):
            raise ValueError(
                f"length and hop must be whole numbers of frames, not {self.length} and {self.hop}"
            )
        checked_length(self.length)
        if not 0 <= self.low_hz < self.high_hz <= self.rate_hz / 2 < math.inf:
            raise ValueError(
                f"the band must rise, from 0 Hz or more to at most half of the rate of {self.rate_hz} Hz, "
                f"not {self.low_hz} to {self.high_hz} Hz"
            )

    @cached_property
    def shifts(self) -> int:
        return max(max(self.length // 4, 32) // self.hop // 4 * 4, 1)

    @cached_property
    def stretch(self) -> int:
        return self.length + (self.shifts - 1) * self.hop

    @cached_property
    def page_frames(self) -> int:
        return ENTRIES * self.shifts * self.hop

    @cached_property
    def row(self) -> int:
        return self.page_frames + max(self.length - self.hop, 0)

    @cached_property
    def bins(self) -> range:
        """The stretch's DFT bins that cover the band, with one to spare on each side; never 0 or Nyquist."""
        per_hz = self.stretch / self.rate_hz
        first = max(round(self.low_hz * per_hz) - 1, 1)
        return range(first, min(math.floor(self.high_hz * per_hz) + 2, (self.stretch + 1) // 2))

    def record_shapes(self) -> tuple[tuple[int, ...], ...]:
        return (self.row,), (2 * len(self.bins), ENTRIES), (2, ENTRIES)

    def project(self, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Unit columns in the band's orthonormal cosines and sines, and the most that lies outside."""
        if len(self.bins) * self.stretch <= _BASIS_NUMBERS:
            inside = _basis(self.stretch, self.bins) @ units
        else:
            spectra = np.fft.rfft(units, axis=-2)[..., self.bins.start : self.bins.stop, :]
            inside = np.concatenate([spectra.real, spectra.imag], axis=-2) * math.sqrt(2 / self.stretch)
        return inside, np.sqrt(np.maximum(1 - np.square(inside).sum(axis=-2), 0) + self._inexact)

    @property
    def _inexact(self) -> float:
        """More than float64 rounding can change the energy of any part of a unit stretch."""
        return (self.stretch + 64) * 2.0**-46

    def whole_pages(self, frames: int) -> int:
        return max((frames - self.row) // self.page_frames + 1, 0)

    def make_pages(self, frames: np.ndarray) -> Pages:
        """The whole pages in (frames, channels), of which there must be one at least."""
        rows = sliding_window_view(frames, self.row, axis=0)[:: self.page_frames]
        samples = np.array(rows, order="C").reshape(-1, self.row)
        _, code_shape, norm_shape = self.record_shapes()
        codes = np.empty((len(samples), *code_shape), np.int8)
        norms = np.empty((len(samples), *norm_shape), np.float32)
        stretches = sliding_window_view(samples, self.stretch, axis=1)[:, :: self.shifts * self.hop][
            :, :ENTRIES
        ]
        step = max(_BATCH_SAMPLES // (ENTRIES * self.stretch), 1)
        for first in range(0, len(samples), step):
            batch = slice(first, first + step)
            columns = stretches[batch].swapaxes(1, 2).astype(np.float64, order="C")
            codes[batch], norms[batch] = self._summarise(columns)
        return Pages(samples, codes, norms)

    def _summarise(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of (records, stretch, ENTRIES), which it overwrites."""
        energies = np.empty((len(columns), ENTRIES))
        _normalise(columns, self.length, self.hop, np.empty(LANES), energies)
        inside, outside = self.project(columns)
        least = np.sqrt(np.maximum(energies - self._inexact, 0))
        steps = np.maximum(np.abs(inside).max(axis=1, initial=0, keepdims=True) / 127, 1e-5)
        return np.rint(inside / steps), np.stack([outside * (1 + 1e-6), least * (1 - 1e-6)], axis=1) / steps


@lru_cache(8)
def _basis(stretch: int, bins: range) -> np.ndarray:
    angles = 2 * np.pi / stretch * (np.outer(bins, range(stretch)) % stretch)
    return np.concatenate([np.cos(angles), np.sin(angles)]) * math.sqrt(2 / stretch)


@inlined
def _is_finite(samples: Vector) -> Vector:
    """1 or 0."""
    return finite_or_zero(fma(samples, 0.0, 1.0))


@kernel
def _normalise(columns: np.ndarray, length: int, hop: int, scales: np.ndarray, least: np.ndarray) -> None:
    """Centre each column and scale it to unit norm, and give the least energy among its finite windows.

    A sample that is not finite counts as zero. A constant column becomes zeros, and its energy is huge.
    """
    stretch, zero = columns.shape[1], double(fill(0.0))
    for lanes in range(0, least.size, LANES):
        first = lanes // ENTRIES * stretch * ENTRIES + lanes % ENTRIES
        rows, largest = range(first, first + stretch * ENTRIES, ENTRIES), zero
        for at in rows:
            sample = finite_or_zero(load(columns, at))
            largest = maximum(largest, maximum(sample, 0.0 - sample))
        # Scaling by a power of two is exact. One sample goes before the mean, whose rounding is then small.
        store(scales, 0, largest)
        for lane in range(LANES):
            scales[lane] = math.ldexp(1.0, min(-math.frexp(scales[lane])[1], 1000))
        scale, summed = load(scales, 0), zero
        start = finite_or_zero(load(columns, first)) * scale
        for at in rows:
            summed = summed + (finite_or_zero(load(columns, at)) * scale - start)
        mean, energy, summed, squares = summed / stretch, zero, zero, zero
        lowest, unclear = zero + _HUGE, zero
        for row in range(stretch):
            at = first + row * ENTRIES
            value = finite_or_zero(load(columns, at)) * scale - start - mean
            unclear = maximum(unclear - 1.0, (1.0 - _is_finite(load(columns, at))) * length)
            store(columns, at, value)
            gone = load(columns, at - length * ENTRIES) if row >= length else zero
            energy, summed = fma(value, value, energy), summed + (value - gone)
            squares = squares + (value * value - gone * gone)
            if row + 1 >= length and (row + 1 - length) % hop == 0:
                lowest = minimum(lowest, fma(unclear, _HUGE, fma(summed * summed, -1 / length, squares)))
        varies = _is_finite(1.0 / energy)
        store(least, lanes, minimum(fma(1.0 - varies, _HUGE, lowest) / (energy + (1.0 - varies)), _HUGE))
        scale = finite_or_zero(1.0 / sqrt(energy))
        for at in rows:
            store(columns, at, load(columns, at) * scale)
