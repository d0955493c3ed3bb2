"""Fit the band screen to a bank of templates.

Every error that the screen allows for is measured here from the directions as chosen. So a poor choice
costs time, and never a match.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitord.sieve.band import FULL_SCALE, Band
from monitord.sieve.simd import LANES, RUN, aligned
from monitord.sieve.tile import ROUNDOFF

_BLOCKS = (8, 16, 32, 64)
_MOST_DIRECTIONS = 96
_MOST_NUMBERS = 1 << 22
"""A bank whose shifted templates come to more than this takes the FFT path, to keep construction cheap."""


class Fit(NamedTuple):
    band: Band
    cycles_per_lag: float
    """For a row of lanes on white noise, with the survivors that do not match."""

    def sized_for(self, lags: int) -> tuple[Band, int]:
        """The band with room for a tile of `lags`, and the rows that it reads."""
        shifts, block = len(self.band.outside), len(self.band.block_basis)
        blocks = (lags - 1) // shifts * shifts // block + self.band.basis.shape[1] // 4
        return self.band._replace(numbers=aligned((4 * blocks, LANES), np.float32)), blocks * block


def survivor_cycles(length: int) -> float:
    return 80 + length


def fit_cycles(count: int, length: int) -> float:
    """Roughly what `fit_band` takes."""
    return 3e6 + 2500 * count * (length + 140)


def fit_band(templates: np.ndarray, threshold: float) -> Fit | None:
    """The cheapest basis, or None if the templates are too wide in frequency for one to pay."""
    count, length = templates.shape
    size = 1 << (length + 2 * _BLOCKS[-1]).bit_length()
    powers = np.abs(np.fft.rfft(templates, size)) ** 2
    block_basis = _block_basis(np.fft.irfft(powers.mean(axis=0)), _affordable_slack(threshold, count, length))
    if block_basis is None:
        return None
    block = len(block_basis)
    shifts = max(block, 32 if length < 512 else 64)
    if count * shifts * (length + shifts) * 4 // block > _MOST_NUMBERS:
        return None
    rows = _shifted_numbers(templates, block_basis, shifts)
    basis = _leading_directions(rows, min(_MOST_DIRECTIONS, 12 + 4 * count, rows.shape[1]))
    weights = (rows @ basis.T).reshape(count, shifts, -1)
    left = np.sqrt(np.maximum(1 - np.cumsum(weights**2, axis=2), 0) * (1 + shifts / length)).max(axis=1)
    carriers = powers @ np.linspace(0, np.pi, powers.shape[1]) / powers.sum(axis=1)
    sketches = {span: _sketch(weights, carriers, span) for span in _BLOCKS if block // 2 <= span <= shifts}
    options = [
        _Option(directions, span, float(sketch.errors.max()), rows.shape[1] / shifts, left[:, directions - 1])
        for directions in range(4, len(basis) + 1, 4)
        for span, sketch in sketches.items()
        if left[:, directions - 1].max() < threshold / 2
    ]
    if not options:
        return None
    best = min(options, key=lambda option: option.cycles(threshold, length))
    band = _pack(block_basis, basis[: best.directions], weights[:, :, : best.directions], sketches[best.span])
    return Fit(band, best.cycles(threshold, length))


def _affordable_slack(threshold: float, count: int, length: int) -> float:
    """How far a bound may lie above the score before white noise survives it too often."""
    deviation = 1 / math.sqrt(length)
    return min(max(0.45 * deviation / count**0.25, 0.4 * (threshold - 4.5 * deviation)), threshold / 4)


def _block_basis(correlation: np.ndarray, slack: float) -> np.ndarray | None:
    """Four directions for the longest block of which they leave at most `slack` of a template."""
    found = None
    for block in _BLOCKS:
        energies, directions = np.linalg.eigh(
            correlation[np.abs(np.arange(block) - np.arange(block)[:, None])]
        )
        if energies[:-4].sum() > block * slack**2:
            break
        found = directions[:, -4:]
    return found


def _shifted_numbers(templates: np.ndarray, block_basis: np.ndarray, shifts: int) -> np.ndarray:
    """A row for each template at each place in a stretch, with each block turned into its four numbers."""
    (count, length), block = templates.shape, len(block_basis)
    stretch = -(-(length + shifts - 1) // block) * block
    padded = np.zeros((count, shifts - 1 + stretch))
    padded[:, shifts - 1 : shifts - 1 + length] = templates
    numbers = np.stack(
        [np.ascontiguousarray(sliding_window_view(row, block)) @ block_basis for row in padded]
    )
    starts = np.arange(shifts)[::-1, None] + np.arange(0, stretch, block)
    return numbers.take(starts, axis=1).reshape(count * shifts, -1)


def _leading_directions(rows: np.ndarray, count: int) -> np.ndarray:
    """Nearly the leading singular vectors, by a step of subspace iteration; orthonormal whatever the rank."""
    probes = rows[np.arange(count) * 7919 % len(rows)]
    span = np.linalg.qr((probes @ rows.T @ rows).T)[0]
    inside = rows @ span
    return (span @ np.linalg.eigh(inside.T @ inside)[1][:, ::-1]).T


class _Option(NamedTuple):
    directions: int
    span: int
    span_loss: float
    numbers_per_lag: float
    left: np.ndarray
    """What the basis leaves of each template."""

    def cycles(self, threshold: float, length: int) -> float:
        """The cost of a lag on white noise. Levels are in the standard deviations of its scores."""
        directions, count, root = self.directions, len(self.left), math.sqrt(length)
        level = 0.97 * (threshold - self.left.max()) * root
        # A chi-square tail, by Wilson and Hilferty's cube root.
        variance = 2 / (9 * directions)
        stretches = tail(((0.9 * level**2 / directions) ** (1 / 3) - 1 + variance) / math.sqrt(variance))
        level = max(level - self.span_loss * math.sqrt(directions), 0)
        envelopes = LANES * min((1.4 + self.span / 50) * math.exp(-(level**2) / 2), 1)
        each_envelope = 15 + -(-self.span // RUN) * (10 + 1.5 * directions)
        per_template = (2 * directions + 14 + envelopes * each_envelope) / self.span
        in_vain = tail((threshold - self.left.mean()) * root) - tail(threshold * root)
        tests = min(LANES * stretches + 0.1, 1) * per_template
        return (
            6
            + directions * self.numbers_per_lag
            + count * (tests + LANES * in_vain * survivor_cycles(length))
        )


def tail(deviations: float) -> float:
    """The chance that a normal variable lies this far above its mean."""
    return math.erfc(deviations / math.sqrt(2)) / 2


class _Sketch(NamedTuple):
    amounts: np.ndarray
    """(templates, spans, 4, directions)"""
    errors: np.ndarray
    """(templates, spans, span): the norm of what the shapes leave of each shift's weights."""


def _sketch(weights: np.ndarray, carriers: np.ndarray, span: int) -> _Sketch:
    """Fit each span's weights with a carrier, in radians a lag, whose amplitude changes linearly."""
    t = np.linspace(-1, 1, span)
    angles = carriers[:, None, None] * (span - 1) / 2 * t
    shapes = np.stack(
        [share * wave(angles) for share in (0.5 - t / 2, 0.5 + t / 2) for wave in (np.cos, np.sin)], 3
    )
    # Weighing the ends more evens the errors out. The ridge keeps the amounts small at any carrier.
    weighed = shapes.swapaxes(2, 3) * (1 + 2 * t**4)
    spans = weights.reshape(len(weights), -1, span, weights.shape[2])
    amounts = np.linalg.inv(weighed @ shapes + 5e-4 * np.eye(4)) @ weighed @ spans
    return _Sketch(amounts, np.linalg.norm(spans - shapes @ amounts, axis=3))


def _table(table: np.ndarray) -> np.ndarray:
    packed = aligned(table.shape, np.float32)
    packed[...] = table
    return packed


def _pack(block_basis: np.ndarray, basis: np.ndarray, weights: np.ndarray, sketch: _Sketch) -> Band:
    (count, _, directions), block, numbers = weights.shape, len(block_basis), basis.shape[1]
    # The basis is orthonormal and the templates have unit norm, each to well within this.
    inexact = numbers * block * 2.0**-48
    outside = np.sqrt(np.maximum(1 - np.square(weights).sum(axis=2), 0) + inexact)
    # Dropping the later directions can only shrink a sketch's error.
    amounts = sketch.amounts[..., :directions]
    scale = FULL_SCALE / max(np.linalg.norm(amounts, axis=3).max(), 1)
    codes = np.trunc(amounts * scale).astype(np.int16).reshape(count, -1, 4, directions // 2, 2)
    # Cutting to int16 moves each of the four dot products; float32 then rounds far less than the 8 allows.
    cutting = 1.5 * (2 * math.sqrt(directions) + 8) / scale
    return Band(
        block_basis=_table(block_basis),
        basis=_table(basis.reshape(-1, 4, numbers).transpose(0, 2, 1)),
        weights=_table(weights.reshape(count, -1, RUN, directions).transpose(1, 0, 3, 2)),
        outside=_table(outside.T),
        sketches=np.ascontiguousarray(codes.transpose(1, 0, 3, 2, 4)).view(np.int32),
        sketch_errors=_table((sketch.errors.max(axis=2).T + cutting) * scale * FULL_SCALE),
        sketch_unit=float(scale * FULL_SCALE),
        most_outside=float(outside.max()),
        allowance=1.05 * (2 * block + math.sqrt(directions) * (numbers + 2) + 2 * directions + 48) * ROUNDOFF,
        numbers=aligned((0, LANES), np.float32),
        projection=aligned((directions, LANES), np.float32),
        codes=aligned((directions // 2, LANES), np.int32),
        amplitudes=aligned((count, 4, LANES), np.int32),
        notes=aligned((4, LANES), np.float32),
        kept=np.zeros((2, count * LANES), np.int64),
    )


NO_BAND = _pack(np.eye(8, 4), np.eye(4), np.zeros((1, RUN, 4)), _sketch(np.zeros((1, RUN, 4)), np.ones(1), 8))
"""What the search kernel is given, and never reads, on the FFT path."""
