"""The band-and-outside-energy screen.

A stretch holds `shifts` consecutive windows. It is projected once on the few directions that carry nearly
all of every shifted template; what lies outside them is bounded by its energy.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitord.sieve.jit import inlined, routine
from monitord.sieve.simd import (
    LANES,
    Vector,
    aligned,
    fill,
    fma,
    item,
    load,
    maximum,
    minimum,
    not_below,
    sqrt,
    store,
)
from monitord.sieve.tile import QUAD, ROUNDOFF, Tile, energies, judge

_SHIFTS = 40
_MOST_DIRECTIONS = 64
_MOST_SHIFTED_SAMPLES = 1 << 22
_LONGEST = 1024
"""Longer templates are always cheaper by FFT."""


class Band(NamedTuple):
    basis: np.ndarray
    """(directions / 4, stretch, 4): orthonormal, each with zero mean."""
    weights: np.ndarray
    """(shift quads, templates, directions, 4): the shifted templates in that basis."""
    outside: np.ndarray
    """(shift quads, templates): the largest norm that the basis leaves of a quad's shifted templates."""
    most_outside: float
    allowance: float
    projection: np.ndarray
    """(directions, LANES): the current stretch in the basis."""


class BandPlan(NamedTuple):
    band: Band
    cycles_per_lag: float
    """The expected cost for a row of lanes, survivors aside."""

    @property
    def shifts(self) -> int:
        return len(self.band.weights) * QUAD

    def rows(self, lags: int) -> int:
        return (lags - 1) // self.shifts * self.shifts + self.band.basis.shape[1]


def survivor_cycles(length: int) -> float:
    return 100 + length / 2


def shifted(templates: np.ndarray, shifts: int, stretch: int, hop: int = 1) -> np.ndarray:
    """(templates, shifts, stretch): each template at each of its places in a stretch."""
    lead = (shifts - 1) * hop
    padded = np.zeros((len(templates), lead + stretch))
    padded[:, lead : lead + templates.shape[1]] = templates
    return sliding_window_view(padded, stretch, axis=1)[:, ::-hop]


def plan_band(templates: np.ndarray, threshold: float) -> BandPlan | None:
    """The cheapest basis on white noise, or None if every one leaves too much of a template outside."""
    count, length = templates.shape
    stretch = -(-(length + _SHIFTS - 1) // QUAD) * QUAD
    if length > _LONGEST or count * _SHIFTS * stretch > _MOST_SHIFTED_SAMPLES:
        return None
    rows = shifted(templates, _SHIFTS, stretch).reshape(-1, stretch)
    basis = _leading_directions(rows, min(_MOST_DIRECTIONS, 12 + QUAD * count, stretch - QUAD))
    weights = rows @ basis.T
    left = np.sqrt(np.maximum(1 - np.cumsum(weights**2, axis=1).min(axis=0), 0)) * math.sqrt(stretch / length)
    options = [
        _cycles(directions, threshold - left[directions - 1], count, length)
        for directions in range(QUAD, len(basis) + 1, QUAD)
        if left[directions - 1] < threshold / 2
    ]
    if not options:
        return None
    _, cycles, directions = min(options)
    return BandPlan(_pack(rows, basis[:directions], count), cycles)


def _leading_directions(rows: np.ndarray, count: int) -> np.ndarray:
    """Nearly the leading singular vectors. The bound needs only that they are orthonormal and sum to zero."""
    probes = rows[np.arange(count) * 7919 % len(rows)]
    # The constant leads, so that Householder's method makes the rest orthogonal to it whatever their rank.
    span = np.linalg.qr(np.vstack([np.ones(rows.shape[1]), probes @ rows.T @ rows]).T)[0][:, 1:]
    inside = rows @ span
    return (span @ np.linalg.eigh(inside.T @ inside)[1][:, ::-1]).T


def _cycles(directions: int, margin: float, count: int, length: int) -> tuple[float, float, int]:
    """The cost of a lag with its survivors and without, where an estimate must reach `margin` to survive."""
    level = margin * math.sqrt(length)
    # The chance that a stretch's whole projection reaches the margin, by Wilson and Hilferty's cube root.
    variance = 2 / (9 * directions)
    whole = _tail(((0.85 * level**2 / directions) ** (1 / 3) - 1 + variance) / math.sqrt(variance))
    cycles = directions * (1 + length / _SHIFTS) + min(LANES * whole + 0.1, 1) * count * (directions + 2)
    return cycles + LANES * count * _tail(level) * survivor_cycles(length), cycles, directions


def _tail(deviations: float) -> float:
    return math.erfc(deviations / math.sqrt(2)) / 2


def _pack(rows: np.ndarray, basis: np.ndarray, count: int) -> Band:
    directions, stretch = basis.shape
    weights = rows @ basis.T
    outside = np.linalg.norm(rows - weights @ basis, axis=1).reshape(count, -1, QUAD).max(axis=2).T
    return Band(
        np.ascontiguousarray(basis.reshape(-1, QUAD, stretch).transpose(0, 2, 1), np.float32),
        np.ascontiguousarray(weights.reshape(count, -1, QUAD, directions).transpose(1, 0, 3, 2), np.float32),
        np.ascontiguousarray(outside, np.float32),
        float(outside.max()),
        (1.01 * math.sqrt(directions) * (stretch + 8) + 2 * directions + 32) * ROUNDOFF,
        aligned((directions, LANES), np.float32),
    )


NO_BAND = _pack(np.zeros((QUAD, QUAD)), np.eye(QUAD), 1)
"""What the search kernel is given, and never reads, on the FFT path."""


@inlined
def four_dots(weights: np.ndarray, at: int, rows: np.ndarray, row: int, count: int) -> tuple[Vector, ...]:
    """Four weighted sums of `count` rows. The weights, from flat index `at`, are (count, 4)."""
    first = second = third = fourth = fill(0.0)
    for index in range(count):
        lanes = load(rows, (row + index) * LANES)
        first = fma(lanes, item(weights, at + QUAD * index), first)
        second = fma(lanes, item(weights, at + QUAD * index + 1), second)
        third = fma(lanes, item(weights, at + QUAD * index + 2), third)
        fourth = fma(lanes, item(weights, at + QUAD * index + 3), fourth)
    return first, second, third, fourth


@inlined
def _project(band: Band, tile: Tile, row: int) -> Vector:
    """Project the stretch that starts at `row`; return its energy inside the band."""
    stretch = band.basis.shape[1]
    energy = fill(0.0)
    for direction in range(0, len(band.projection), QUAD):
        dots = four_dots(band.basis, direction * stretch, tile.samples, row, stretch)
        for step in range(QUAD):
            store(band.projection, (direction + step) * LANES, dots[step])
            energy = fma(dots[step], dots[step], energy)
    return energy


@routine
def screen_by_band(band: Band, tile: Tile, quads: int) -> None:
    per_stretch, templates, directions, _ = band.weights.shape
    for first in range(0, quads, per_stretch):
        end = min(first + per_stretch, quads)
        inside = _project(band, tile, first * QUAD)
        _, centred, whole = energies(tile, first, first + band.basis.shape[1] // QUAD)
        outside = sqrt(maximum(fma(whole, 3 * band.allowance, centred - inside), 0.0))
        rounding = sqrt(whole) * band.allowance
        lowest = fill(math.inf)
        for quad in range(first, end):
            lowest = minimum(lowest, load(tile.limits, quad * LANES))
        # No estimate exceeds the projection's norm, so in quiet water one test decides the whole stretch.
        if not not_below(sqrt(inside) + fma(outside, band.most_outside, rounding), lowest):
            for quad in range(first, end):
                tile.judged[quad] += templates
            continue
        for quad in range(first, end):
            for template in range(templates):
                index = (quad - first) * templates + template
                estimates = four_dots(band.weights, index * directions * QUAD, band.projection, 0, directions)
                judge(tile, quad, template, estimates, fma(outside, item(band.outside, index), rounding))
