"""Fit the band screen to a bank of templates.

Every error that the screen allows for is measured here from the directions as chosen. So a poor choice
costs time, and never a match.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitord.sieve.band import Band
from monitord.sieve.simd import LANES, aligned
from monitord.sieve.tile import QUAD, ROUNDOFF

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
        shifts, block = len(self.band.weights) * QUAD, len(self.band.block_basis)
        blocks = (lags - 1) // shifts * shifts // block + self.band.basis.shape[1] // 4
        return self.band._replace(numbers=aligned((4 * blocks, LANES), np.float32)), blocks * block


def survivor_cycles(length: int) -> float:
    return 80 + length


def fit_band(templates: np.ndarray, threshold: float) -> Fit | None:
    """The cheapest basis, or None if the templates are too wide in frequency for one to pay."""
    count, length = templates.shape
    size = 1 << (length + 2 * _BLOCKS[-1]).bit_length()
    correlations = np.fft.irfft(np.abs(np.fft.rfft(templates, size)) ** 2)[:, : _BLOCKS[-1]]
    blocks = _blocks(correlations.mean(axis=0), _affordable_slack(threshold, count, length))
    if not blocks:
        return None
    block_basis = blocks[-1][0]
    block = len(block_basis)
    shifts = max(block, 32 if length < 512 else 64)
    if count * shifts * (length + shifts) * 4 // block > _MOST_NUMBERS:
        return None
    rows = _shifted_numbers(templates, block_basis, shifts)
    basis = _leading_directions(rows, min(_MOST_DIRECTIONS, 12 + 4 * count, rows.shape[1]))
    weights = (rows @ basis.T).reshape(count, shifts, -1)
    left = np.sqrt(np.maximum(1 - np.cumsum(weights**2, axis=2), 0) * (1 + shifts / length)).max(axis=1)
    spans = [(len(directions), loss) for directions, loss in blocks if len(directions) <= 32]
    options = [
        _Option(directions, span, loss, rows.shape[1] / shifts, left[:, directions - 1])
        for directions in range(4, len(basis) + 1, 4)
        for span, loss in spans
        if left[:, directions - 1].max() < threshold / 2
    ]
    if not options:
        return None
    best = min(options, key=lambda option: option.cycles(threshold, length))
    shapes = _shapes(correlations, best.span)
    band = _pack(block_basis, basis[: best.directions], weights[:, :, : best.directions], shapes)
    return Fit(band, best.cycles(threshold, length))


def _affordable_slack(threshold: float, count: int, length: int) -> float:
    """How far a bound may lie above the score before white noise survives it too often."""
    deviation = 1 / math.sqrt(length)
    return min(max(0.45 * deviation / count**0.25, 0.4 * (threshold - 4.5 * deviation)), threshold / 4)


def _toeplitz(correlations: np.ndarray, size: int) -> np.ndarray:
    return correlations[..., np.abs(np.arange(size) - np.arange(size)[:, None])]


def _blocks(correlation: np.ndarray, slack: float) -> list[tuple[np.ndarray, float]]:
    """Four directions, and what they leave of a template, for each block where that is at most `slack`."""
    found = []
    for block in _BLOCKS:
        energies, directions = np.linalg.eigh(_toeplitz(correlation, block))
        loss = math.sqrt(max(energies[:-4].sum(), 0) / block)
        if loss > slack:
            break
        found.append((directions[:, -4:], loss))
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
        quads = 2 * tail(level - 2 * self.span_loss * math.sqrt(directions))
        per_template = 4 * directions / self.span + 4 + min(LANES * quads, 1) * (directions + 10)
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


def _shapes(correlations: np.ndarray, span: int) -> np.ndarray:
    """(templates, span, 4): the two even and two odd unit shapes that best describe a span of scores."""
    first_half = _toeplitz(correlations, span)[:, : span // 2]
    near, mirrored = first_half[:, :, : span // 2], first_half[:, :, : span // 2 - 1 : -1]
    halves = np.concatenate(
        [np.linalg.eigh(near + sign * mirrored)[1][:, :, -2:] for sign in (1, -1)], axis=2
    )
    return np.concatenate([halves, halves[:, ::-1] * (1, 1, -1, -1)], axis=1) / math.sqrt(2)


def _pack(block_basis: np.ndarray, basis: np.ndarray, weights: np.ndarray, shapes: np.ndarray) -> Band:
    (count, _, directions), block, numbers = weights.shape, len(block_basis), basis.shape[1]
    # The basis is orthonormal and the templates have unit norm, each to well within this.
    inexact = numbers * block * 2.0**-48
    outside = np.sqrt(np.maximum(1 - np.square(weights).sum(axis=2), 0) + inexact)
    span, shapes = shapes.shape[1], shapes[:, None]
    spans = weights.reshape(count, -1, span, directions)
    sketches = shapes.swapaxes(2, 3) @ spans
    errors = np.linalg.norm(spans - shapes @ sketches, axis=3) + 2 * (directions + 8) * span**0.5 * ROUNDOFF
    errors = np.maximum(errors, errors[:, :, ::-1])[:, :, : span // 2].reshape(count, -1, span // 8, QUAD)
    tables = (
        block_basis,
        basis.reshape(-1, 4, numbers).transpose(0, 2, 1),
        weights.reshape(count, -1, QUAD, directions).transpose(1, 0, 3, 2),
        outside.reshape(count, -1, QUAD).max(axis=2).T,
        sketches.transpose(1, 0, 3, 2),
        shapes[:, 0, : span // 2],
        errors.max(axis=3).swapaxes(0, 1),
    )
    return Band._make(
        [
            *(np.ascontiguousarray(table, np.float32) for table in tables),
            float(outside.max()),
            1.05 * (2 * block + math.sqrt(directions) * (numbers + 2) + 2 * directions + 48) * ROUNDOFF,
            aligned((0, LANES), np.float32),
            aligned((directions, LANES), np.float32),
        ]
    )


NO_BAND = _pack(np.eye(8, 4), np.eye(4), np.zeros((1, 8, 4)), np.zeros((1, 8, 4)))
"""What the search kernel is given, and never reads, on the FFT path."""
