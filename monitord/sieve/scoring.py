"""The exact score. It depends on the window's samples alone, so every path gives the same bits."""

import math
from typing import NamedTuple

import numpy as np

from monitord.sieve.criterion import tie_margin
from monitord.sieve.jit import inlined, routine
from monitord.sieve.simd import (
    RUN,
    aligned,
    double,
    fill_run,
    fma,
    item,
    load_run,
    load_short_run,
    store,
    total,
)


class Scorer(NamedTuple):
    templates: np.ndarray
    """(count, whole runs), padded with zeros."""
    window: np.ndarray
    """The window last centred, padded likewise."""
    length: int
    threshold: float
    lowest: float
    """The least computed score that may belong to a window at the threshold."""


def make_scorer(templates: np.ndarray, threshold: float) -> Scorer:
    count, length = templates.shape
    padded = aligned((count, -(-length // RUN) * RUN), np.float64)
    padded[:, :length] = templates
    return Scorer(
        padded, aligned(padded.shape[1:], np.float64), length, threshold, threshold - tie_margin(length)
    )


@inlined
def _shift(samples: np.ndarray, at: int, length: int, window: np.ndarray) -> tuple[float, float]:
    """Write the samples less the first to `window`; return their sum and the sum of their squares."""
    first = item(samples, at)
    sums = squares = fill_run(0.0)
    whole = (length - 1) // RUN * RUN
    for index in range(0, whole, RUN):
        run = double(load_run(samples, at + index)) - first
        store(window, index, run)
        sums, squares = sums + run, fma(run, run, squares)
    run = double(load_short_run(samples, at + whole, length - whole, first)) - first
    store(window, whole, run)
    return total(sums + run), total(fma(run, run, squares))


@routine
def _centre_with_care(samples: np.ndarray, at: int, length: int, window: np.ndarray) -> float:
    """For a window whose squares leave float64's range, or whose first sample is far from its mean."""
    largest = 0.0
    for index in range(length):
        size = abs(item(samples, at + index))
        if not size < math.inf:
            return 0.0
        largest = max(largest, size)
    scale = math.ldexp(1.0, min(-math.frexp(largest)[1], 1000))
    first = item(samples, at) * scale
    mean = energy = 0.0
    for index in range(length):
        window[index] = item(samples, at + index) * scale - first
        mean += window[index]
    mean /= length
    for index in range(length):
        window[index] -= mean
        energy += window[index] * window[index]
    window[length:] = 0.0
    return energy


@inlined
def centre(scorer: Scorer, samples: np.ndarray, at: int) -> float:
    """Take the window at a flat index as the one to score. Return its norm: 0 if it can match nothing."""
    summed, squares = _shift(samples, at, scorer.length, scorer.window)
    energy = squares - summed * summed / scorer.length
    if not (1e-200 < squares < 1e200 and 16 * energy > squares):
        energy = _centre_with_care(samples, at, scorer.length, scorer.window)
    return math.sqrt(energy)


@inlined
def score(scorer: Scorer, template: int, norm: float) -> float:
    """The centred window's score if it is a match, otherwise 0."""
    width = len(scorer.window)
    dots = fill_run(0.0)
    for index in range(0, width, RUN):
        dots = fma(load_run(scorer.window, index), load_run(scorer.templates, template * width + index), dots)
    value = total(dots) / norm
    return min(max(value, scorer.threshold), 1.0) if norm > 0 and value >= scorer.lowest else 0.0
