"""A tile: `LANES` streams side by side in float32, with what each window's bound must reach.

docs/sieve-proof.md derives every allowance here and in the two screens.
"""

import math
from typing import NamedTuple

import numpy as np

from monitord.sieve.jit import inlined, routine
from monitord.sieve.simd import (
    LANES,
    Vector,
    aligned,
    fill,
    finite_or_zero,
    fma,
    item,
    load,
    lowest_bit,
    maximum,
    minimum,
    not_below,
    prefetch,
    single,
    sqrt,
    store,
)

QUAD = 4
"""Rows are summed, and lags share a limit, in fours."""

ROUNDOFF = 2.0**-24

_AHEAD = 32 * LANES
"""Samples between a prefetch and their use."""

_LONGEST_STEP = 64
"""A screen may look at this many lags at once, so a tile has room for a whole number of such steps."""


_TINY = 2.0**-60
"""More than underflow can change any energy."""


class Tile(NamedTuple):
    samples: np.ndarray
    """(rows, LANES): each lane less an offset, scaled to a root mean square below 2."""
    sums: np.ndarray
    """(quads, 2, LANES): each quad's sum, and its sum of squares."""
    core: int
    """The quads that four neighbouring windows share: all but the first and the last of theirs."""
    cores: np.ndarray
    """(lag quads, 2, LANES): the sums over each core."""
    limits: np.ndarray
    """(lag quads, LANES): at most the threshold times the norm of any of the quad's windows."""
    survivors: np.ndarray
    """(lags, templates): a bit for each lane whose window is not discarded. Scoring clears them."""
    busy: np.ndarray
    """(lags,): the union of the survivors over templates."""
    judged: np.ndarray
    """(lag quads,): the templates that a screen has decided."""


def make_tile(rows: int, lags: int, templates: int, length: int) -> Tile:
    lags = -(-lags // _LONGEST_STEP) * _LONGEST_STEP
    return Tile(
        aligned((rows, LANES), np.float32),
        aligned((rows // QUAD, 2, LANES), np.float32),
        max(length // QUAD - 1, 0),
        aligned((lags // QUAD, 2, LANES), np.float32),
        aligned((lags // QUAD, LANES), np.float32),
        np.zeros((lags, templates), np.uint32),
        np.zeros(lags, np.uint32),
        np.zeros(lags // QUAD, np.int64),
    )


@inlined
def load_four(rows: np.ndarray, row: int, step: int) -> tuple[Vector, ...]:
    at, apart = row * LANES, step * LANES
    return load(rows, at), load(rows, at + apart), load(rows, at + 2 * apart), load(rows, at + 3 * apart)


@inlined
def store_four(rows: np.ndarray, row: int, step: int, vectors: tuple[Vector, ...]) -> None:
    for index in range(4):
        store(rows, (row + index * step) * LANES, vectors[index])


@inlined
def offset_and_scale(raw: np.ndarray, rows: int, step: int) -> tuple[Vector, Vector]:
    """From every `step`th row. Both apply to halved samples, whose differences cannot overflow."""
    low = high = finite_or_zero(load(raw, 0))
    mean, share = low * 0.0, 1 / -(-rows // step)
    for row in range(0, rows, step):
        sample = finite_or_zero(load(raw, row * LANES))
        low, high, mean = minimum(low, sample), maximum(high, sample), fma(sample, share, mean)
    half_range = maximum(high * 0.5 - low * 0.5, np.finfo(raw.dtype).tiny * 2.0**40)
    return minimum(maximum(mean, low), high) * -0.5, 1.0 / half_range


@inlined
def fill_rows(
    tile: Tile, raw: np.ndarray, rows: int, quads: range, frame: tuple[Vector, Vector], careful: bool
) -> Vector:
    """Put these quads of raw samples in the tile's first rows, and return their energy.

    Past `rows`, the last row repeats. With care, a sample that is not finite counts as zero.
    """
    offset, scale = frame
    energy, to = fill(0.0), 0
    for quad in quads:
        summed = squares = fill(0.0)
        for step in range(QUAD):
            at = min(quad * QUAD + step, rows - 1) * LANES
            for line in range(0, LANES, 16):
                prefetch(raw, at + line + _AHEAD)
            sample = load(raw, at)
            staged = single(fma(finite_or_zero(sample) if careful else sample, 0.5, offset) * scale)
            store(tile.samples, (to + step) * LANES, staged)
            summed, squares = summed + staged, fma(staged, staged, squares)
        store(tile.sums, 2 * quad * LANES, summed)
        store(tile.sums, (2 * quad + 1) * LANES, squares)
        energy, to = energy + squares, to + QUAD
    return energy


@inlined
def energy_at_most(tile: Tile, first: int, end: int) -> Vector:
    """Of a run of quads that holds the first one's core."""
    squares = load(tile.sums, (2 * first + 1) * LANES) + load(tile.cores, (2 * first + 1) * LANES)
    for quad in range(first + 1 + tile.core, end):
        squares = squares + load(tile.sums, (2 * quad + 1) * LANES)
    return fma(squares, 1 + (2 * (end - first) + 32) * ROUNDOFF, _TINY)


@routine
def _close_dead_quads(limits: np.ndarray, raw: np.ndarray, lane: int, lags: int, length: int) -> None:
    """Put the limit out of reach where all four windows are constant or hold a non-finite sample."""
    changed = broken = -1
    previous = item(raw, lane)
    alive = False
    for row in range(lags + length - 1):
        sample = item(raw, row * LANES + lane)
        changed = row if sample != previous else changed
        broken = broken if abs(sample) < math.inf else row
        previous = sample
        lag = row - length + 1
        if lag >= 0:
            alive |= broken < lag < changed
            if lag % QUAD == QUAD - 1 or lag == lags - 1:
                if not alive:
                    limits[lag // QUAD, lane] = math.inf
                alive = False


@routine
def set_limits(tile: Tile, raw: np.ndarray, lags: int, length: int, threshold: float) -> None:
    """The samples that a quad's four windows share have no more energy about their mean than any of them.

    Each core is a sum backward from a split and one forward from it. Nothing is ever taken off a sum, so a
    quiet window owes nothing to the rounding of a loud one before it.
    """
    quads, core, doubtful = -(-lags // QUAD), tile.core, 0
    kept = 1 - (4 * core + 32) * ROUNDOFF
    for first in range(0, quads, max(core, 1)):
        summed = squares = fill(0.0)
        for quad in range(first + core - 1, first - 1, -1):
            summed = summed + load(tile.sums, (2 * quad + 2) * LANES)
            squares = squares + load(tile.sums, (2 * quad + 3) * LANES)
            if quad < quads:
                store(tile.cores, 2 * quad * LANES, summed)
                store(tile.cores, (2 * quad + 1) * LANES, squares)
        later = later_squares = fill(0.0)
        for quad in range(first, min(first + max(core, 1), quads)):
            summed = load(tile.cores, 2 * quad * LANES) + later
            squares = load(tile.cores, (2 * quad + 1) * LANES) + later_squares
            store(tile.cores, (2 * quad + 1) * LANES, squares)
            least = fma(summed * summed, -1 / (QUAD * max(core, 1)), fma(squares, kept, -_TINY))
            store(tile.limits, quad * LANES, sqrt(maximum(least, 0.0)) * threshold)
            doubtful |= not_below(0.0, least)
            later = later + load(tile.sums, 2 * (quad + core + 1) * LANES)
            later_squares = later_squares + load(tile.sums, (2 * (quad + core + 1) + 1) * LANES)
    tile.limits[quads:] = math.inf
    while doubtful:
        _close_dead_quads(tile.limits, raw, lowest_bit(doubtful), lags, length)
        doubtful &= doubtful - 1
