"""Which screen a batch takes. The choice changes the speed, never the matches."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitord.sieve.band import Band
from monitord.sieve.basis import NO_BAND, Fit, fit_band, fit_cycles, survivor_cycles
from monitord.sieve.criterion import Counts
from monitord.sieve.fourier import NO_FOURIER, Fourier, Layout, cheapest, layouts, make_fourier
from monitord.sieve.simd import LANES, SQUARE
from monitord.sieve.sweep import Scratch, make_scratch
from monitord.sieve.tile import QUAD, Tile, make_tile

_BATCH_SAMPLES = 1 << 26
"""Batches shrink, as far as the template allows, to hold no more samples than this."""

_RETRY_BATCHES = 16
"""After the band screen has cost more than the FFT would have, it rests for this many batches."""


class Plan(NamedTuple):
    band: Band
    fourier: Fourier
    tile: Tile
    scratch: Scratch
    spare_cycles: float
    """What the band screen saves on a tile, before any survivor is scored in vain."""

    @property
    def by_band(self) -> bool:
        return self.band is not NO_BAND


class Planner:
    def __init__(self, templates: np.ndarray, threshold: float) -> None:
        self._templates = templates
        self._threshold = threshold
        self._resting = 0
        self._unpaid_cycles = fit_cycles(*templates.shape)
        """A basis is fitted only once the FFT has cost as much, so that a short stream never pays for one."""
        self._plans: dict[tuple[int, np.dtype, bool], Plan] = {}
        self._fourier: tuple[Layout, Fourier] | None = None

    @cached_property
    def _fit(self) -> Fit | None:
        return fit_band(self._templates, self._threshold)

    def batch_lags(self, channels: int) -> int:
        """The lags in a lane that are worth waiting for: whole hops of the most efficient transform."""
        count, length = self._templates.shape
        # Few channels make one tile a batch, so theirs is longer, to spread the cost of the call.
        least = 1024 if channels > 4 * LANES else 2048
        most = max(min(max(4 * length, least), _BATCH_SAMPLES // max(channels, LANES)), length // 2, 256)
        fitting = (layout for layout in layouts(length, most) if layout.hop <= most)
        hop = min(fitting, key=lambda layout: layout.cycles(1, count) / layout.hop).hop
        return most // hop * hop

    def plan(self, lags: int, tiles: int, dtype: np.dtype) -> Plan:
        """For tiles of at most `lags` lags."""
        lags = -(-lags // QUAD) * QUAD
        if self._unpaid_cycles > 0:
            self._unpaid_cycles -= tiles * cheapest(lags, *self._templates.shape).cycles(
                lags, len(self._templates)
            )
        key = (lags, dtype, self._resting == 0 and self._unpaid_cycles <= 0)
        if key not in self._plans:
            if len(self._plans) == 3:
                del self._plans[next(iter(self._plans))]
            self._plans[key] = self._make(*key)
        return self._plans[key]

    def learn(self, plan: Plan, counts: Counts, tiles: int) -> None:
        wasted_cycles = (counts.scored - counts.matched) * survivor_cycles(self._templates.shape[1])
        too_dear = plan.by_band and wasted_cycles > tiles * plan.spare_cycles + self._fourier_waste(counts)
        self._resting = _RETRY_BATCHES if too_dear else max(self._resting - 1, 0)

    def _fourier_waste(self, counts: Counts) -> float:
        """The FFT screen too lets through some near misses, since four windows share a limit."""
        return counts.matched / 4 * survivor_cycles(self._templates.shape[1])

    def _make(self, lags: int, dtype: np.dtype, try_band: bool) -> Plan:
        count, length = self._templates.shape
        layout = cheapest(lags, count, length)
        fit = self._fit if try_band else None
        spare_cycles = layout.cycles(lags, count) - fit.cycles_per_lag * lags if fit else 0
        if fit and spare_cycles > 0:
            (band, rows), fourier = fit.sized_for(lags), NO_FOURIER
        else:
            if self._fourier is None or self._fourier[0] != layout:
                self._fourier = layout, make_fourier(self._templates, layout)
            band, fourier, rows = NO_BAND, self._fourier[1], layout.rows(lags)
        rows = (rows // SQUARE + 1) * SQUARE
        return Plan(
            band,
            fourier,
            make_tile(rows, lags, count, length),
            make_scratch(rows, count, dtype),
            spare_cycles,
        )
