"""How an index is laid out: pages of samples, each with a few bytes that summarise every stretch."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitord.sieve.criterion import checked_length, unit_rows

ENTRIES = 32
"""Stretches of one channel in a page."""

_BATCH_SAMPLES = 1 << 17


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
        """Unit stretches in the band's orthonormal cosines and sines, and the most that lies outside."""
        spectra = np.fft.rfft(units)[:, self.bins.start : self.bins.stop] * math.sqrt(2 / self.stretch)
        inside = spectra.view(np.float64)
        return inside, np.sqrt(np.maximum(1 - np.einsum("ij,ij->i", inside, inside), 0) + self._inexact)

    @property
    def _inexact(self) -> float:
        """More than float64 rounding can change the energy of any part of a unit stretch."""
        return (self.stretch + 64) * 2.0**-48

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
            batch = stretches[first : first + step]
            summaries = self._summarise(batch.astype(np.float64, order="C").reshape(-1, self.stretch))
            for table, summary in zip((codes, norms), summaries, strict=True):
                table[first : first + step] = summary.reshape(len(batch), ENTRIES, -1).swapaxes(1, 2)
        return Pages(samples, codes, norms)

    def _summarise(self, stretches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        broken = ~np.isfinite(stretches)
        stretches[broken] = 0
        units = unit_rows(stretches)
        constant = np.isnan(units[:, 0])
        units[constant] = 0
        inside, outside = self.project(units)
        energies = self._window_sums(units**2) - self._window_sums(units) ** 2 / self.length
        if broken.any():
            energies[self._window_sums(broken) > 0] = np.inf
        energies[constant] = np.inf
        least = np.sqrt(np.maximum(energies.min(axis=1) - self._inexact, 0))
        steps = np.maximum(np.abs(inside).max(axis=1, initial=0, keepdims=True) / 127, 1e-5)
        return np.rint(inside / steps), np.stack([outside * (1 + 1e-6), least * (1 - 1e-6)], axis=1) / steps

    def _window_sums(self, stretches: np.ndarray) -> np.ndarray:
        """(stretches, shifts): the first window's sum, plus what has entered and less what has left."""
        changes = np.empty((len(stretches), self.stretch - self.length + 1))
        changes[:, 0] = stretches[:, : self.length].sum(axis=1)
        np.subtract(
            stretches[:, self.length :], stretches[:, : -self.length], out=changes[:, 1:], dtype=float
        )
        return changes.cumsum(axis=1)[:, :: self.hop]
