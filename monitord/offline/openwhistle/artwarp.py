"""ARTwarp: sorts contours into categories, each with a prototype that moves towards its members."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitord.offline.openwhistle.warping import nearest, warp

STEP_S = 0.01
"""Between the points of a contour."""
LEARNING_RATE = 0.1


@dataclass
class Sorting:
    categories: np.ndarray
    """Of each contour; -1 where it matched none and there was no room for another."""
    similarities: np.ndarray
    prototypes: list[np.ndarray]
    iterations: int = 0
    converged: bool = True


def match(contours: Sequence[np.ndarray], templates: Sequence[np.ndarray], vigilance: float) -> Sorting:
    """Each contour's nearest template. Templates stay as they are."""
    lengths = np.array([len(template) for template in templates], np.int64)
    table = np.zeros((len(templates), lengths.max(initial=0)))
    for row, template in zip(table, templates, strict=True):
        row[: len(template)] = template
    found = np.array(
        [nearest(table, lengths, contour, float(vigilance), -1) for contour in contours]
    ).reshape(-1, 2)
    return Sorting(found[:, 0].astype(int), np.where(found[:, 0] < 0, 0, found[:, 1]), list(templates))


def categorize(
    contours: Sequence[np.ndarray],
    vigilance: float = 90.0,
    max_categories: int = 100,
    max_iterations: int = 50,
    seed: int | None = 0,
) -> Sorting:
    """Contours are float64 hertz. With no `seed` they are taken in their own order."""
    table = np.zeros((min(max_categories, 64), max(map(len, contours), default=0)))
    lengths = np.zeros(0, np.int64)
    result = Sorting(np.full(len(contours), -1), np.zeros(len(contours)), [], converged=not contours)
    rng = np.random.default_rng(seed)
    while not result.converged and result.iterations < max_iterations:
        before = result.categories.copy()
        for index in range(len(contours)) if seed is None else rng.permutation(len(contours)).tolist():
            contour = prototype = contours[index]
            winner, score = nearest(table, lengths, contour, float(vigilance), before[index])
            if winner >= 0:
                prototype = _towards(table[winner, : lengths[winner]], contour)
            elif len(lengths) < max_categories:
                winner, score, lengths = len(lengths), 100.0, np.append(lengths, 0)
                table = table if winner < len(table) else np.vstack([table, table])
            if winner >= 0:
                table[winner, : len(prototype)], lengths[winner] = prototype, len(prototype)
            result.categories[index], result.similarities[index] = winner, score * (winner >= 0)
        result.iterations += 1
        result.converged = np.array_equal(before, result.categories)
    result.prototypes = [row[:length] for row, length in zip(table, lengths, strict=False)]
    return result


def _towards(prototype: np.ndarray, contour: np.ndarray) -> np.ndarray:
    """Frequencies, length and timing each move by the learning rate."""
    path, points = np.empty(len(prototype), np.int64), np.arange(max(len(prototype), len(contour)))
    warp(prototype, contour, 0.0, path)
    values = prototype + LEARNING_RATE * (contour[path] - prototype)
    length = round(len(prototype) + LEARNING_RATE * (len(contour) - len(prototype)))
    # Each point of the contour falls on the first point of the prototype that met it, or the one before it.
    met = path.searchsorted(path[path.searchsorted(points[: len(contour)], "right") - 1])
    shares = points[:length] / (length - 1)
    even, warped = (
        shares * (len(prototype) - 1),
        np.interp(shares * (len(contour) - 1), points[: len(met)], met),
    )
    return np.interp(even + LEARNING_RATE * (warped - even), points[: len(values)], values)
