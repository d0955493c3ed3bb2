"""The FFT screen: overlap-save correlation of all lanes at once, where only rounding needs a bound.

Half of the lanes are the real parts and half the imaginary. Spectra stay in bit-reversed order, which a
product does not mind. A long template is cut into pieces, so that a few lags need no long transform.
"""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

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
    not_below,
    sqrt,
    times_i,
)
from monitord.sieve.tile import QUAD, ROUNDOFF, Tile, energy_at_most, load_four, store_four

_CYCLES_PER_POINT = {64: 8, 256: 10, 1024: 15, 4096: 22, 16384: 36}
"""The sizes on offer, all powers of four, and what each costs a row of lanes."""

_LEAF = 256
"""A transform of this size fits the first-level cache."""


class Layout(NamedTuple):
    size: int
    pieces: int
    piece: int
    """Samples in each piece of a template."""

    @property
    def hop(self) -> int:
        return (self.size - self.piece + 1) // QUAD * QUAD

    def rows(self, lags: int) -> int:
        return (lags - 1) // self.hop * self.hop + (self.pieces - 1) * self.piece + self.size

    def cycles(self, lags: int, templates: int) -> float:
        transform = _CYCLES_PER_POINT[self.size]
        product = self.pieces * (2.5 if self.pieces * self.size <= 6144 else 6)
        return (
            -(-lags // self.hop) * self.size * (self.pieces * transform + templates * (transform + product))
        )


def layouts(length: int, lags: int) -> list[Layout]:
    """For each size, the pieces that leave room for all the lags, or for a fair share of the transform."""
    found = set()
    for size in _CYCLES_PER_POINT:
        for room in (min(lags + QUAD, size * 7 // 8), size // 4, size // 2, size * 3 // 4):
            pieces = -(-length // (size - room))
            found.add(Layout(size, pieces, -(-length // pieces)))
    return sorted(found)


@lru_cache(256)
def cheapest(lags: int, templates: int, length: int) -> Layout:
    return min(layouts(length, lags), key=lambda layout: layout.cycles(lags, templates))


class Fourier(NamedTuple):
    templates: np.ndarray
    """(templates, size / 4, pieces, 4, 2): each piece's conjugate spectrum, over `size`."""
    twiddles: np.ndarray
    """(size / 2, 3, 2): for a butterfly j of a span n, three powers of its root at row n / 4 + j."""
    spectra: np.ndarray
    """(pieces, size, LANES): of the samples under each piece."""
    correlation: np.ndarray
    """(size, LANES)"""
    piece: int
    hop: int
    allowance: float


@cache
def _tables(size: int) -> tuple[np.ndarray, np.ndarray]:
    order = np.zeros(1, int)
    while len(order) < size:
        order = np.concatenate([2 * order, 2 * order + 1])
    twiddles = np.zeros((size // 2, 3), np.complex64)
    for quarter in 4 ** np.arange(round(math.log(size, 4))):
        twiddles[quarter : 2 * quarter] = np.exp(
            -0.5j * np.pi / quarter * np.outer(range(quarter), (1, 2, 3))
        )
    return order, twiddles.view(np.float32)


def make_fourier(templates: np.ndarray, layout: Layout) -> Fourier:
    size, pieces, piece = layout
    count, length = templates.shape
    order, twiddles = _tables(size)
    cut = np.zeros((count, pieces * piece))
    cut[:, :length] = templates
    spectra = np.fft.ifft(cut.reshape(count, pieces, piece), size).astype(np.complex64)[:, :, order]
    return Fourier(
        np.ascontiguousarray(spectra.reshape(count, pieces, -1, 4).transpose(0, 2, 1, 3)).view(np.float32),
        twiddles,
        aligned((pieces, size, LANES), np.float32),
        aligned((size, LANES), np.float32),
        piece,
        layout.hop,
        (14 * math.log2(size) + 4 * pieces + 32) * math.sqrt(pieces) * ROUNDOFF,
    )


NO_FOURIER = make_fourier(np.zeros((1, 1)), Layout(4, 1, 1))
"""What the search kernel is given, and never reads, on the band path."""


@inlined
def _turn(vector: Vector, twiddles: np.ndarray, at: int) -> Vector:
    return fma(times_i(vector), item(twiddles, at + 1), vector * item(twiddles, at))


@inlined
def _turn_back(vector: Vector, twiddles: np.ndarray, at: int) -> Vector:
    return fma(times_i(vector), -item(twiddles, at + 1), vector * item(twiddles, at))


@inlined
def _multiply_add(vector: Vector, factors: np.ndarray, at: int, summed: Vector) -> Vector:
    return fma(times_i(vector), item(factors, at + 1), fma(vector, item(factors, at), summed))


@inlined
def _inverse_butterfly(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, ...]:
    even, odd, across = a + b, a - b, times_i(c - d)
    return even + (c + d), odd + across, even - (c + d), odd - across


@inlined
def _split(
    source: np.ndarray, row: int, target: np.ndarray, to: int, span: int, twiddles: np.ndarray
) -> None:
    """One radix-4 step of decimation in frequency."""
    quarter = span // 4
    for index in range(quarter):
        a, b, c, d = load_four(source, row + index, quarter)
        even, odd, across = a + c, a - c, times_i(b - d)
        at = 6 * (quarter + index)
        turned = (
            even + (b + d),
            _turn(even - (b + d), twiddles, at + 2),
            _turn(odd - across, twiddles, at),
            _turn(odd + across, twiddles, at + 4),
        )
        store_four(target, to + index, quarter, turned)


@inlined
def _merge(rows: np.ndarray, row: int, span: int, twiddles: np.ndarray) -> None:
    """The inverse of `_split`, times four."""
    quarter = span // 4
    for index in range(quarter):
        a, b, c, d = load_four(rows, row + index, quarter)
        at = 6 * (quarter + index)
        b, c, d = (
            _turn_back(b, twiddles, at + 2),
            _turn_back(c, twiddles, at),
            _turn_back(d, twiddles, at + 4),
        )
        store_four(rows, row + index, quarter, _inverse_butterfly(a, b, c, d))


@inlined
def _transform(fourier: Fourier, samples: np.ndarray, row: int, piece: int) -> None:
    """Depth first, so that each leaf is finished while it is in cache."""
    size, spectra = len(fourier.correlation), fourier.spectra
    leaf = min(size, _LEAF)
    _split(samples, row, spectra, piece * size, size, fourier.twiddles)
    for first in range(piece * size, (piece + 1) * size, leaf):
        span = size // 4
        while span > 1:
            if first & (span - 1) == 0:
                for at in range(first, first + leaf, span):
                    _split(spectra, at, spectra, at, span, fourier.twiddles)
            span //= 4


@inlined
def _correlate(fourier: Fourier, template: int) -> None:
    pieces, size, _ = fourier.spectra.shape
    leaf = min(size, _LEAF)
    for end in range(leaf, size + 1, leaf):
        for row in range(end - leaf, end, 4):
            a = b = c = d = fill(0.0)
            for piece in range(pieces):
                bins = load_four(fourier.spectra, piece * size + row, 1)
                at = 2 * ((template * size + row) * pieces + 4 * piece)
                a = _multiply_add(bins[0], fourier.templates, at, a)
                b = _multiply_add(bins[1], fourier.templates, at + 2, b)
                c = _multiply_add(bins[2], fourier.templates, at + 4, c)
                d = _multiply_add(bins[3], fourier.templates, at + 6, d)
            store_four(fourier.correlation, row, 1, _inverse_butterfly(a, b, c, d))
        span = 16
        while span <= size and end & (span - 1) == 0:
            for at in range(end - max(span, leaf), end, span):
                _merge(fourier.correlation, at, span, fourier.twiddles)
            span *= 4


@inlined
def _judge(tile: Tile, quad: int, template: int, estimates: tuple[Vector, ...], slack: Vector) -> None:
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


@routine
def screen_by_fourier(fourier: Fourier, tile: Tile, quads: int) -> None:
    pieces, size, _ = fourier.spectra.shape
    for first in range(0, quads, fourier.hop // QUAD):
        for piece in range(pieces):
            _transform(fourier, tile.samples, first * QUAD + piece * fourier.piece, piece)
        whole = energy_at_most(tile, first, first + -(-((pieces - 1) * fourier.piece + size) // QUAD))
        # A lane shares its rounding with the one that is the other part of the same complex number.
        norm = sqrt(whole)
        rounding = sqrt(fma(times_i(norm), times_i(norm), whole)) * fourier.allowance
        for template in range(len(fourier.templates)):
            _correlate(fourier, template)
            for quad in range(first, min(first + fourier.hop // QUAD, quads)):
                _judge(
                    tile, quad, template, load_four(fourier.correlation, (quad - first) * QUAD, 1), rounding
                )
