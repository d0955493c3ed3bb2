"""The band-and-outside-energy screen.

A stretch holds a few dozen consecutive windows. It is projected once on the few directions that carry nearly
all of every shifted template; what lies outside them is bounded by its energy. Three tests follow, each
tighter and dearer than the last: the whole stretch, one template's envelope over a span of lags, and each
window of the lanes that are left.
"""

from typing import NamedTuple

import numpy as np

from monitord.sieve.jit import inlined, routine
from monitord.sieve.simd import (
    LANES,
    RUN,
    Vector,
    add_paired,
    fill,
    fma,
    item,
    load,
    load_run,
    lowest_bit,
    maximum,
    minimum,
    not_below,
    pair,
    single,
    sqrt,
    store,
)
from monitord.sieve.tile import QUAD, Tile, energy_at_most, load_four, store_four

FULL_SCALE = 2.0**15 - 64
"""The largest norm of a vector of int16 codes. The dot product of two fits an int32."""


class Band(NamedTuple):
    block_basis: np.ndarray
    """(block, 4): orthonormal directions that turn each block of samples into four numbers."""
    basis: np.ndarray
    """(directions / 4, numbers in a stretch, 4): orthonormal directions among those numbers."""
    weights: np.ndarray
    """(runs of shifts, templates, directions, RUN): the shifted templates in that basis."""
    outside: np.ndarray
    """(shifts, templates): the norm that the basis leaves of each."""
    sketches: np.ndarray
    """(spans, templates, directions / 2, 4) pairs of int16: the complex amplitude at each end of a span."""
    sketch_errors: np.ndarray
    """(spans, templates): the most that a sketch leaves of the weights of any of its shifts, in units."""
    sketch_unit: float
    """What an amplitude of the projection's norm comes to in integers."""
    most_outside: float
    allowance: float
    numbers: np.ndarray
    """(4 for each block of the tile, LANES)"""
    projection: np.ndarray
    """(directions, LANES): the current stretch in the basis."""
    codes: np.ndarray
    """(directions / 2, LANES) pairs of int16: the same, at a norm just below `FULL_SCALE`."""
    amplitudes: np.ndarray
    """(templates, 4, LANES) int32: the sketches times the codes."""
    notes: np.ndarray
    """(4, LANES): vectors of which single lanes are needed."""
    kept: np.ndarray
    """(2, templates * LANES): where an envelope reaches the bar; by template, then lane by lane."""


_BAR, _OUTSIDE, _ROUNDING, _ESTIMATES = range(0, 4 * LANES, LANES)
"""The places in the notes."""


class _Stretch(NamedTuple):
    first_quad: int
    inside: Vector
    per_inside: Vector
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
    whole = energy_at_most(tile, quad, quad + count // 4 * block // QUAD)
    outside = maximum(fma(whole, 3 * band.allowance, whole - inside), 0.0)
    rounding = sqrt(whole) * band.allowance
    return _Stretch(quad, sqrt(inside), 1.0 / (sqrt(inside) + rounding), sqrt(outside), rounding)


@inlined
def _encode(band: Band, stretch: _Stretch) -> None:
    store(band.notes, _OUTSIDE, stretch.outside)
    store(band.notes, _ROUNDING, stretch.rounding)
    scale = stretch.per_inside * FULL_SCALE
    for row in range(len(band.codes)):
        first, second = load(band.projection, 2 * row * LANES), load(band.projection, (2 * row + 1) * LANES)
        store(band.codes, row * LANES, pair(first * scale, second * scale))


@inlined
def _lowest_limit(tile: Tile, first: int, quads: int) -> Vector:
    lowest = load(tile.limits, first * LANES)
    for quad in range(first + 1, first + quads):
        lowest = minimum(lowest, load(tile.limits, quad * LANES))
    return lowest


@inlined
def _amplitudes(band: Band, index: int) -> tuple[Vector, ...]:
    pairs = len(band.codes)
    first = second = third = fourth = pair(fill(0.0), fill(0.0))
    for row in range(pairs):
        codes, at = load(band.codes, row * LANES), 4 * (index * pairs + row)
        first = add_paired(codes, item(band.sketches, at), first)
        second = add_paired(codes, item(band.sketches, at + 1), second)
        third = add_paired(codes, item(band.sketches, at + 2), third)
        fourth = add_paired(codes, item(band.sketches, at + 3), fourth)
    return first, second, third, fourth


@inlined
def _squared(real: Vector, imaginary: Vector) -> Vector:
    return fma(single(real), single(real), single(imaginary) * single(imaginary))


@inlined
def _list_envelopes(band: Band, span: int, bar: Vector) -> int:
    """List the templates and lanes whose envelope reaches the bar, and return their number.

    Which ones do cannot be predicted, so these loops have no branches; each is short, so that turns overlap.
    """
    templates = band.sketches.shape[1]
    for template in range(templates):
        store_four(band.amplitudes, 4 * template, 1, _amplitudes(band, span * templates + template))
    masks = 0
    for template in range(templates):
        first, second, third, fourth = load_four(band.amplitudes, 4 * template, 1)
        # An amplitude that moves in a line is largest at an end.
        envelope = maximum(_squared(first, second), _squared(third, fourth))
        least = maximum(bar - item(band.sketch_errors, span * templates + template), 0.0)
        lanes = not_below(envelope, least * least)
        band.kept[0, np.uintp(masks)] = template << LANES | lanes
        masks += lanes != 0
    count = number = lanes = 0
    while number < masks:
        mask = item(band.kept, number)
        lanes = lanes if lanes else mask & (1 << LANES) - 1
        band.kept[1, np.uintp(count)] = (mask >> LANES) * LANES + lowest_bit(lanes)
        count, lanes = count + 1, lanes & lanes - 1
        number += lanes == 0
    return count


@inlined
def _estimates(band: Band, run: int, template: int, lane: int) -> Vector:
    """For one lane, with a run of shifts side by side."""
    _, templates, directions, _ = band.weights.shape
    at = (run * templates + template) * directions * RUN
    even = load_run(band.weights, at) * item(band.projection, lane)
    odd = load_run(band.weights, at + RUN) * item(band.projection, LANES + lane)
    for direction in range(2, directions, 2):
        weights, amounts = at + direction * RUN, direction * LANES + lane
        even = fma(load_run(band.weights, weights), item(band.projection, amounts), even)
        odd = fma(load_run(band.weights, weights + RUN), item(band.projection, amounts + LANES), odd)
    return even + odd


@inlined
def _screen_span(band: Band, tile: Tile, stretch: _Stretch, span: int, slack: Vector) -> None:
    shifts, templates = band.outside.shape
    lags = shifts // len(band.sketches)
    first = span * lags
    bar = _lowest_limit(tile, stretch.first_quad + first // QUAD, lags // QUAD) - slack
    store(band.notes, _BAR, bar)
    for number in range(_list_envelopes(band, span, bar * stretch.per_inside * band.sketch_unit)):
        template, lane = divmod(item(band.kept, band.kept.shape[1] + number), LANES)
        for run in range(first // RUN, -(-(first + lags) // RUN)):
            estimates = _estimates(band, run, template, lane)
            steps = not_below(estimates, item(band.notes, _BAR + lane))
            steps &= (1 << min(lags, RUN)) - 1 << first % RUN
            store(band.notes, _ESTIMATES, estimates)
            while steps:
                step = lowest_bit(steps)
                steps &= steps - 1
                shift = run * RUN + step
                lag = np.uintp(stretch.first_quad * QUAD + shift)
                beyond = item(band.notes, _OUTSIDE + lane) * item(band.outside, shift * templates + template)
                bound = item(band.notes, _ESTIMATES + step) + beyond + item(band.notes, _ROUNDING + lane)
                survives = np.uint32(not bound < tile.limits[lag // np.uintp(QUAD), np.uintp(lane)]) << lane
                tile.survivors[lag, np.uintp(template)] |= survives
                tile.busy[lag] |= survives


@inlined
def reduce_block(band: Band, tile: Tile, index: int) -> None:
    """Turn the tile's first rows into the four numbers of a block."""
    block = len(band.block_basis)
    store_four(band.numbers, 4 * index, 1, four_dots(band.block_basis, 0, tile.samples, 0, block, LANES))


@routine
def screen_by_band(band: Band, tile: Tile, quads: int) -> None:
    shifts, templates = band.outside.shape
    per_stretch = shifts // QUAD
    for first in range(0, quads, per_stretch):
        stretch = _project(band, tile, first)
        slack = fma(stretch.outside, band.most_outside, stretch.rounding)
        # No estimate exceeds the projection's norm, so in quiet water one test decides the whole stretch.
        if not_below(stretch.inside + slack, _lowest_limit(tile, first, per_stretch)):
            _encode(band, stretch)
            for span in range(len(band.sketches)):
                _screen_span(band, tile, stretch, span, slack)
        for quad in range(first, first + per_stretch):
            tile.judged[np.uintp(quad)] += templates
