"""The exact score. It depends on the window's samples alone, so every path gives the same bits."""

import math
from typing import NamedTuple

import numpy as np

from monitord.sieve.criterion import tie_margin
from monitord.sieve.jit import inlined, routine
from monitord.sieve.simd import RUN, aligned, double, fma, item, load_run, load_short_run, total


class Scorer(NamedTuple):
    templates: np.ndarray
    """A row for each, padded with zeros to a whole number of runs."""
    length: int
    threshold: float
    lowest: float
    """The least computed score that may belong to a window at the threshold."""


def make_scorer(templates: np.ndarray, threshold: float) -> Scorer:
    count, length = templates.shape
    padded = aligned((count, -(-length // RUN) * RUN), np.float64)
    padded[:, :length] = templates
    return Scorer(padded, length, threshold, threshold - tie_margin(length))


@inlined
def _moments(scorer: Scorer, template: int, samples: np.ndarray, at: int) -> tuple[float, float, float]:
    """Of the samples less the first: their sum, the sum of their squares, and their dot with the template."""
    width = scorer.templates.shape[1]
    first, last = item(samples, at), width - RUN
    run = double(load_short_run(samples, at + last, scorer.length - last, first)) - first
    sums, squares, dots = run, run * run, run * load_run(scorer.templates, template * width + last)
    for index in range(0, last, RUN):
        run = double(load_run(samples, at + index)) - first
        sums, squares = sums + run, fma(run, run, squares)
        dots = fma(run, load_run(scorer.templates, template * width + index), dots)
    return total(sums), total(squares), total(dots)


@routine
def _careful_score(templates: np.ndarray, template: int, length: int, samples: np.ndarray, at: int) -> float:
    """For a window whose squares leave float64's range, or whose first sample is far from its mean."""
    largest = 0.0
    for index in range(length):
        size = abs(item(samples, at + index))
        if not size < math.inf:
            return math.nan
        largest = max(largest, size)
    scale = math.ldexp(1.0, min(-math.frexp(largest)[1], 1000))
    first = item(samples, at) * scale
    mean = energy = dot = 0.0
    for index in range(length):
        mean += item(samples, at + index) * scale - first
    mean /= length
    for index in range(length):
        centred = item(samples, at + index) * scale - first - mean
        energy += centred * centred
        dot += centred * templates[template, index]
    return dot / math.sqrt(energy)


@inlined
def score(scorer: Scorer, template: int, samples: np.ndarray, at: int) -> float:
    """The score of the window at a flat index if it is a match, otherwise 0."""
    summed, squares, dot = _moments(scorer, template, samples, at)
    energy = squares - summed * summed * (1 / scorer.length)
    if 1e-200 < squares < 1e200 and 16 * energy > squares:
        value = dot / math.sqrt(energy)
    else:
        value = _careful_score(scorer.templates, template, scorer.length, samples, at)
    return (value >= scorer.lowest) * min(max(scorer.threshold, value), 1.0)
