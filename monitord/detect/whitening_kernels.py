"""The inner loops of whitening. They share SIEVE's vectors, which run across channels."""

import numpy as np

from monitord.sieve.jit import kernel
from monitord.sieve.simd import LANES, fill, fma, item, load, maximum, minimum, prefetch, store

ROWS = 4
"""Outputs that `convolve` sums at once."""


@kernel
def magnitudes(parts: np.ndarray, out: np.ndarray) -> None:
    """`parts` holds the rows of real parts, then those of imaginary ones."""
    for row in range(len(out)):
        real, imaginary, target = parts[row], parts[row + len(out)], out[row]
        for channel in range(len(target)):
            # Squares of strains and of counts both fit float64, and the floor keeps the logarithm finite.
            power = np.float64(real[channel]) ** 2 + np.float64(imaginary[channel]) ** 2
            target[channel] = np.sqrt(power) + 1e-36


@kernel
def select(values: np.ndarray, ranks: np.ndarray, lowest: np.ndarray, out: np.ndarray) -> None:
    """Each column's value of that rank, by an insertion sort of the lowest few that has no branches.

    `lowest` is scratch, with a row for each rank and one for the values on their way down. Its rows and
    those of `values` are whole vectors long.
    """
    (rows, pitch), depth, strip = values.shape, len(lowest) - 1, lowest.shape[1]
    for first in range(0, len(out), strip):
        width = min(strip, len(out) - first)
        for row in range(rows):
            ranked = min(row, depth)
            for lane in range(0, width, LANES):
                store(lowest, ranked * strip + lane, load(values, row * pitch + first + lane))
            for rank in range(ranked):
                for lane in range(0, width, LANES):
                    held, moving = load(lowest, rank * strip + lane), load(lowest, ranked * strip + lane)
                    store(lowest, rank * strip + lane, minimum(held, moving))
                    store(lowest, ranked * strip + lane, maximum(held, moving))
        for column in range(first, first + width):
            out[column] = item(lowest, item(ranks, column) * strip + column - first)


@kernel
def convolve(
    frames: np.ndarray, first_row: int, stride: int, taps: np.ndarray, tile: np.ndarray, out: np.ndarray
) -> None:
    """Filter from `first_row`, at every `stride`th row. `taps` is (vectors, the middle and one side, lanes).

    `tile` is scratch for one vector of the rows that are read, which would otherwise lie a page apart.
    `out` has a multiple of `ROWS` rows, and a vector's room after them. The last channels go first, so what
    their vector spills into the next row is written over.
    """
    pitch, channels, side, step = frames.shape[1], out.shape[1], taps.shape[1], stride * LANES
    for first in range((channels - 1) // LANES * LANES, -1, -LANES):
        for row in range(len(tile)):
            prefetch(frames, (first_row + row) * pitch + first - LANES)
            store(tile, row * LANES, load(frames, (first_row + row) * pitch + first))
        for row in range(0, len(out), ROWS):
            at = (side - 1) * LANES + row * step
            a = b = c = d = fill(0.0)
            for tap in range(0, side * LANES, LANES):
                early, late, weight = at - tap, at + tap, load(taps, first * side + tap)
                a = fma(weight, load(tile, early) + load(tile, late), a)
                b = fma(weight, load(tile, early + step) + load(tile, late + step), b)
                c = fma(weight, load(tile, early + 2 * step) + load(tile, late + 2 * step), c)
                d = fma(weight, load(tile, early + 3 * step) + load(tile, late + 3 * step), d)
            to = row * channels + first
            store(out, to, a)
            store(out, to + channels, b)
            store(out, to + 2 * channels, c)
            store(out, to + 3 * channels, d)


@kernel
def divide_by_level(frames: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for frame in range(len(out)):
        for channel in range(frames.shape[1]):
            power = weight = 0.0
            for i in range(len(weights)):
                value = np.float64(frames[frame + i, channel])
                power += weights[i] * value * value
                weight += weights[i] * (value != 0)
            if 0 < power < np.inf:
                out[frame, channel] = frames[frame + len(weights) // 2, channel] * np.sqrt(weight / power)
