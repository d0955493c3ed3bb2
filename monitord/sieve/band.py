"""The band-and-outside-energy screen.

A stretch holds a few dozen consecutive windows. It is projected once on the few directions that carry nearly
all of every shifted template; what lies outside them is bounded by its energy. Three tests follow, each
tighter and dearer than the last: the whole stretch, a span of lags of one template, and each window.
"""

import math
from typing import NamedTuple

import numpy as np

from monitord.sieve.jit import inlined, routine
from monitord.sieve.simd import (
    LANES,
    Vector,
    fill,
    fma,
    item,
    load,
    maximum,
    minimum,
    not_below,
    single,
    sqrt,
    store,
)
from monitord.sieve.tile import QUAD, Tile, energies, judge


class Band(NamedTuple):
    block_basis: np.ndarray
    """(block, 4): orthonormal directions that turn each block of samples into four numbers."""
    basis: np.ndarray
    """(directions / 4, numbers in a stretch, 4): orthonormal directions among those numbers."""
    weights: np.ndarray
    """(shift quads, templates, directions, 4): the shifted templates in that basis."""
    outside: np.ndarray
    """(shift quads, templates): the largest norm that the basis leaves of a quad's shifted templates."""
    sketches: np.ndarray
    """(spans, templates, directions, 4): a span's weights reduced to two even and two odd shapes in time."""
    shapes: np.ndarray
    """(templates, span / 2, 4): the first halves of those shapes."""
    sketch_errors: np.ndarray
    """(spans, templates, span / 8): what a sketch leaves of the weights of a quad and of its mirror image."""
    most_outside: float
    allowance: float
    numbers: np.ndarray
    """(4 for each block of the tile, LANES)"""
    projection: np.ndarray
    """(directions, LANES): the current stretch in the basis."""


class _Stretch(NamedTuple):
    first_quad: int
    inside: Vector
    outside: Vector
    rounding: Vector


@inlined
def four_dots(
    weights: np.ndarray, at: int, rows: np.ndarray, start: int, count: int, pitch: int
) -> tuple[Vector, ...]:
    """Four weighted sums of `count` rows from flat index `start`. The weights, from `at`, are (count, 4)."""
    first = second = third = fourth = fill(0.0)
    for index in range(count):
        lanes = single(load(rows, start + index * pitch))
        first = fma(lanes, item(weights, at + 4 * index), first)
        second = fma(lanes, item(weights, at + 4 * index + 1), second)
        third = fma(lanes, item(weights, at + 4 * index + 2), third)
        fourth = fma(lanes, item(weights, at + 4 * index + 3), fourth)
    return first, second, third, fourth


@inlined
def _project(band: Band, tile: Tile, quad: int) -> _Stretch:
    """Project the stretch that starts at a quad, and measure its norms inside and outside the band."""
    block, count = len(band.block_basis), band.basis.shape[1]
    inside = fill(0.0)
    for direction in range(0, len(band.projection), 4):
        dots = four_dots(
            band.basis, direction * count, band.numbers, quad * QUAD // block * 4 * LANES, count, LANES
        )
        for step in range(4):
            store(band.projection, (direction + step) * LANES, dots[step])
            inside = fma(dots[step], dots[step], inside)
    _, whole = energies(tile, quad, quad + count // 4 * block // QUAD)
    outside = maximum(fma(whole, 3 * band.allowance, whole - inside), 0.0)
    return _Stretch(quad, sqrt(inside), sqrt(outside), sqrt(whole) * band.allowance)


@inlined
def _sketched_peaks(shapes: np.ndarray, at: int, sketch: tuple[Vector, ...]) -> tuple[Vector, Vector]:
    """The highest sketched estimate in a quad, and in its mirror image at the span's other end."""
    early = late = fill(-math.inf)
    for lag in range(QUAD):
        index = at + 4 * lag
        even = fma(sketch[0], item(shapes, index), sketch[1] * item(shapes, index + 1))
        odd = fma(sketch[2], item(shapes, index + 2), sketch[3] * item(shapes, index + 3))
        early, late = maximum(early, even + odd), maximum(late, even - odd)
    return early, late


@inlined
def _judge_quad(band: Band, tile: Tile, stretch: _Stretch, quad: int, template: int, peak: Vector) -> None:
    """`peak` bounds all four windows. Only where it reaches the limit is each one bounded alone."""
    if not_below(peak, load(tile.limits, quad * LANES)):
        _, templates, directions, _ = band.weights.shape
        index = (quad - stretch.first_quad) * templates + template
        estimates = four_dots(band.weights, index * directions * 4, band.projection, 0, directions, LANES)
        judge(
            tile, quad, template, estimates, fma(stretch.outside, item(band.outside, index), stretch.rounding)
        )
    else:
        tile.judged[np.uintp(quad)] += 1


@inlined
def _screen_span(band: Band, tile: Tile, stretch: _Stretch, span: int, slack: Vector) -> None:
    _, templates, directions, _ = band.sketches.shape
    pairs = band.sketch_errors.shape[2]
    first = stretch.first_quad + 2 * pairs * span
    for template in range(templates):
        index = span * templates + template
        sketch = four_dots(band.sketches, index * directions * 4, band.projection, 0, directions, LANES)
        for pair in range(pairs):
            early, late = _sketched_peaks(band.shapes, (template * pairs + pair) * QUAD * 4, sketch)
            margin = fma(stretch.inside, item(band.sketch_errors, index * pairs + pair), slack)
            _judge_quad(band, tile, stretch, first + pair, template, early + margin)
            _judge_quad(band, tile, stretch, first + 2 * pairs - 1 - pair, template, late + margin)


@routine
def screen_by_band(band: Band, tile: Tile, quads: int) -> None:
    block = len(band.block_basis)
    for index in range(len(band.numbers) // 4):
        numbers = four_dots(band.block_basis, 0, tile.samples, index * block * LANES, block, LANES)
        for step in range(4):
            store(band.numbers, (4 * index + step) * LANES, numbers[step])
    per_stretch, templates, _, _ = band.weights.shape
    for first in range(0, quads, per_stretch):
        stretch = _project(band, tile, first)
        slack = fma(stretch.outside, band.most_outside, stretch.rounding)
        lowest = fill(math.inf)
        for quad in range(first, first + per_stretch):
            lowest = minimum(lowest, load(tile.limits, quad * LANES))
        # No estimate exceeds the projection's norm, so in quiet water one test decides the whole stretch.
        if not_below(stretch.inside + slack, lowest):
            for span in range(len(band.sketches)):
                _screen_span(band, tile, stretch, span, slack)
        else:
            for quad in range(first, first + per_stretch):
                tile.judged[quad] += templates
