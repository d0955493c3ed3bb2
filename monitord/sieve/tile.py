"""A tile: `LANES` streams side by side in float32, with what each window's bound must reach.

docs/sieve.md derives every allowance here and in the two screens.
"""

import math
from typing import NamedTuple

import numpy as np

from monitord.sieve.jit import inlined, routine
from monitord.sieve.simd import (
    LANES,
    Vector,
    aligned,
    double,
    fill,
    finite_or_zero,
    fma,
    item,
    load,
    lowest_bit,
    maximum,
    minimum,
    not_below,
    single,
    sqrt,
    store,
)

QUAD = 4
"""Rows are summed, and lags share a limit, in fours."""

ROUNDOFF = 2.0**-24

_LONGEST_STEP = 64
"""A screen may look at this many lags at once, so a tile has room for a whole number of such steps."""


class Tile(NamedTuple):
    samples: np.ndarray
    """(rows, LANES): each lane less an offset, scaled to a root mean square below 2."""
    sums: np.ndarray
    """(quads + 1, 2, LANES): running sums of the samples and of their squares."""
    doubt: np.ndarray
    """(LANES,): the most that rounding in the running sums can change an energy."""
    limits: np.ndarray
    """(lag quads, LANES): at most the threshold times the norm of any of the quad's windows."""
    survivors: np.ndarray
    """(lags, templates): a bit for each lane whose window is not discarded. Scoring clears them."""
    busy: np.ndarray
    """(lags,): the union of the survivors over templates."""
    judged: np.ndarray
    """(lag quads,): the templates that a screen has decided."""


def make_tile(rows: int, lags: int, templates: int) -> Tile:
    lags = -(-lags // _LONGEST_STEP) * _LONGEST_STEP
    return Tile(
        aligned((rows, LANES), np.float32),
        aligned((rows // QUAD + 1, 2, LANES), np.float64),
        aligned((LANES,), np.float64),
        aligned((lags // QUAD, LANES), np.float32),
        np.zeros((lags, templates), np.uint32),
        np.zeros(lags, np.uint32),
        np.zeros(lags // QUAD, np.int64),
    )


@inlined
def _offset_and_scale(raw: np.ndarray, rows: int, step: int) -> tuple[Vector, Vector]:
    """From every `step`th row. Both apply to halved samples, whose differences cannot overflow."""
    low = high = finite_or_zero(load(raw, 0))
    mean, share = low * 0.0, 1 / -(-rows // step)
    for row in range(0, rows, step):
        sample = finite_or_zero(load(raw, row * LANES))
        low, high, mean = minimum(low, sample), maximum(high, sample), fma(sample, share, mean)
    half_range = maximum(high * 0.5 - low * 0.5, np.finfo(raw.dtype).tiny * 2.0**40)
    return minimum(maximum(mean, low), high) * -0.5, 1.0 / half_range


@inlined
def _fill(tile: Tile, raw: np.ndarray, rows: int, offset: Vector, scale: Vector) -> Vector:
    """Return each lane's energy."""
    sums = squares = double(fill(0.0))
    for quad in range(len(tile.samples) // QUAD):
        quad_sum = quad_squares = fill(0.0)
        for step in range(QUAD):
            row = quad * QUAD + step
            sample = single(fma(finite_or_zero(load(raw, min(row, rows - 1) * LANES)), 0.5, offset) * scale)
            store(tile.samples, row * LANES, sample)
            quad_sum, quad_squares = quad_sum + sample, fma(sample, sample, quad_squares)
        sums, squares = sums + double(quad_sum), squares + double(quad_squares)
        store(tile.sums, (2 * quad + 2) * LANES, sums)
        store(tile.sums, (2 * quad + 3) * LANES, squares)
    return squares


@routine
def stage(tile: Tile, raw: np.ndarray, rows: int) -> None:
    """Fill the tile from `rows` of raw samples. Past them, the last row repeats."""
    # A sample of the rows nearly always gives a good scale. All of them give one that puts lanes in [-1, 1].
    for step in (rows // 32 | 1, 1):
        offset, scale = _offset_and_scale(raw, rows, step)
        squares = _fill(tile, raw, rows, offset, scale)
        store(tile.doubt, 0, fma(squares, len(tile.samples) * 2.0**-51, 2.0**-60))
        if not not_below(squares, 4.0 * len(tile.samples)):
            return


@inlined
def energies(tile: Tile, first: int, end: int) -> tuple[Vector, Vector]:
    """Of a run of quads: a lower bound on the energy about its mean, and an upper one on that about zero."""
    sums = load(tile.sums, 2 * end * LANES) - load(tile.sums, 2 * first * LANES)
    squares = load(tile.sums, (2 * end + 1) * LANES) - load(tile.sums, (2 * first + 1) * LANES)
    centred = fma(sums * sums, -1 / (QUAD * max(end - first, 1)), squares)
    error = fma(squares, 32 * ROUNDOFF, load(tile.doubt, 0))
    return maximum(single(centred - error), 0.0), single(squares + error)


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
    """The samples that a quad's four windows share have no more energy about their mean than any of them."""
    doubtful = 0
    for quad in range(-(-lags // QUAD)):
        least, _ = energies(tile, quad + 1, quad + max(length // QUAD, 1))
        store(tile.limits, quad * LANES, sqrt(least) * threshold)
        doubtful |= not_below(0.0, least)
    tile.limits[-(-lags // QUAD) :] = math.inf
    while doubtful:
        _close_dead_quads(tile.limits, raw, lowest_bit(doubtful), lags, length)
        doubtful &= doubtful - 1


@inlined
def judge(tile: Tile, quad: int, template: int, estimates: tuple[Vector, ...], slack: Vector) -> None:
    """Discard each of a quad's windows whose estimate, plus the slack, is below the limit."""
    limit = load(tile.limits, quad * LANES) - slack
    first, second, third, fourth = estimates
    tile.judged[np.uintp(quad)] += 1
    if not_below(maximum(maximum(first, second), maximum(third, fourth)), limit):
        lanes = (
            not_below(first, limit),
            not_below(second, limit),
            not_below(third, limit),
            not_below(fourth, limit),
        )
        for step in range(QUAD):
            lag = np.uintp(quad * QUAD + step)
            tile.survivors[lag, np.uintp(template)] = lanes[step]
            tile.busy[lag] |= lanes[step]
