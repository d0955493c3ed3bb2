"""Search the pages of an index for one template."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitord.sieve.band import four_dots
from monitord.sieve.basis import survivor_cycles, tail
from monitord.sieve.criterion import MATCH
from monitord.sieve.jit import inlined, kernel
from monitord.sieve.pages import ENTRIES, Geometry, Pages
from monitord.sieve.scoring import Scorer, make_scorer, score
from monitord.sieve.simd import LANES, fma, item, load, lowest_bit, not_below, prefetch
from monitord.sieve.tile import QUAD, ROUNDOFF

_QUEUE = 32
"""Survivors wait in a queue this long while their samples arrive from memory."""

_STREAMING_CYCLES = 250
"""What `Sieve` takes for a row of lanes, on one channel."""


class _Query(NamedTuple):
    weights: np.ndarray
    """(shift quads, dimensions, 4): the template at each shift, inside the band."""
    outside: np.ndarray
    """(shifts,): its norm outside the band."""
    rounding: np.ndarray
    """(shifts,): the most that quantisation and arithmetic can hide, in a stretch's steps."""
    hop: int


class Lookup:
    """A match's `start` is the flat index of its window in the pages' samples, and its order is not set."""

    def __init__(self, geometry: Geometry, unit: np.ndarray, threshold: float) -> None:
        """`unit` is a bank of one template."""
        self._geometry, self._threshold = geometry, threshold
        self._scorer = make_scorer(unit, threshold)
        self._query = _make_query(geometry, unit[0]) if self._pays(outside=0.0) else None
        self.pays = self._query is not None and self._pays(float(self._query.outside.max()))

    def _pays(self, outside: float) -> bool:
        """False where a template is so long, or so far outside the band, that streaming is faster."""
        length = self._geometry.length
        survivors = LANES * tail((self._threshold - outside) * math.sqrt(length))
        cycles = 2 * len(self._geometry.bins) + survivors * survivor_cycles(length)
        return cycles < _STREAMING_CYCLES * self._geometry.hop

    def find(self, pages: Pages) -> Iterator[np.ndarray]:
        queue = np.empty(_QUEUE + ENTRIES * self._geometry.shifts, np.int64)
        record = 0
        while record < len(pages.samples):
            matches = np.empty(len(queue) + (1 << 15), MATCH)
            record, matched = _look_up(pages, record, self._query, self._scorer, queue, matches)
            yield matches[:matched].copy()


def _make_query(geometry: Geometry, unit: np.ndarray) -> _Query:
    margin = np.zeros(geometry.stretch - geometry.length)
    placed = sliding_window_view(np.concatenate([margin, unit, margin]), geometry.stretch)[:: -geometry.hop]
    columns, outside = geometry.project(placed.T)
    inside = columns.T
    shifts, dimensions = inside.shape
    weights = np.zeros((-(-shifts // QUAD) * QUAD, dimensions), np.float32)
    weights[:shifts] = inside
    rounding = np.abs(inside).sum(axis=1) * (0.5 + 128 * (dimensions + 8) * ROUNDOFF) + 1e-3
    return _Query(
        np.ascontiguousarray(weights.reshape(len(weights) // QUAD, QUAD, dimensions).swapaxes(1, 2)),
        outside.astype(np.float32),
        rounding.astype(np.float32),
        geometry.hop,
    )


@inlined
def _queue_survivors(
    pages: Pages, record: int, first: int, query: _Query, scorer: Scorer, queue: np.ndarray, queued: int
) -> int:
    """Bound the windows of the record's stretches from `first`, one stretch to a lane."""
    shifts, dimensions = len(query.outside), query.weights.shape[1]
    outside = load(pages.norms, 2 * record * ENTRIES + first)
    limit = load(pages.norms, (2 * record + 1) * ENTRIES + first) * scorer.threshold
    codes = record * dimensions * ENTRIES + first
    for quad in range(0, shifts, QUAD):
        estimates = four_dots(query.weights, quad * dimensions, pages.codes, codes, dimensions, ENTRIES)
        for step in range(QUAD):
            shift = quad + step
            if shift == shifts:
                break
            slack = fma(outside, item(query.outside, shift), item(query.rounding, shift))
            lanes = not_below(estimates[step] + slack, limit)
            while lanes:
                at = (
                    record * pages.samples.shape[1]
                    + ((first + lowest_bit(lanes)) * shifts + shift) * query.hop
                )
                for line in range(0, min(scorer.length, 256) + 15, 16):
                    prefetch(pages.samples, at + line)
                queue[np.uintp(queued)] = at
                queued += 1
                lanes &= lanes - 1
    return queued


@kernel
def _look_up(
    pages: Pages, record: int, query: _Query, scorer: Scorer, queue: np.ndarray, matches: np.ndarray
) -> tuple[int, int]:
    """Search until the pages end or `matches` may fill. Return the next record, and the matches made."""
    matched = 0
    while record < len(pages.samples) and matched + len(queue) < len(matches):
        queued = 0
        while record < len(pages.samples) and queued < _QUEUE:
            for first in range(0, ENTRIES, LANES):
                queued = _queue_survivors(pages, record, first, query, scorer, queue, queued)
            record += 1
        for at in queue[:queued]:
            value = score(scorer, 0, pages.samples, at)
            matches[np.uintp(matched)].start, matches[np.uintp(matched)].score = at, value
            matched += value > 0
    return record, matched
