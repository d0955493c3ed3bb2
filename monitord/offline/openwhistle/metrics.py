"""The benchmark's scores and their bootstrap deviations, in percent, as the authors' code computes them."""

from collections.abc import Callable

import numpy as np

from monitord.offline.openwhistle.splits import SEED

BOOTSTRAPS = 1000

Scores = dict[str, float]
Metric = Callable[[np.ndarray], Scores]
"""Scores the test clips, given how often each of them is drawn."""


def classification_metric(truth: np.ndarray, predicted: np.ndarray) -> Metric:
    """Macro-F1 is the mean over the types that are present or predicted."""
    types, right = max(truth.max(), predicted.max()) + 1, truth == predicted

    def scores(draws: np.ndarray) -> Scores:
        hits = np.bincount(truth, draws * right, types)
        either = np.bincount(truth, draws, types) + np.bincount(predicted, draws, types)
        f1 = 2 * hits[either > 0] / either[either > 0]
        return {"accuracy": 100 * hits.sum() / draws.sum(), "macro_f1": 100 * f1.mean()}

    return scores


def detection_metric(flags: np.ndarray, scores: np.ndarray) -> Metric:
    """The precision at each positive, with no interpolation and no grouping of ties; 0 with no positives."""
    order = np.argsort(-scores.astype(np.float32).T, axis=1, kind="stable")
    positive = np.take_along_axis(flags.T, order, axis=1)
    harmonic = _harmonic_numbers(len(flags))

    def mean_average_precision(draws: np.ndarray) -> Scores:
        copies = draws[order]
        hits = copies * positive
        seen, found, hits_at = copies.cumsum(axis=1)[positive], hits.cumsum(axis=1)[positive], hits[positive]
        # The sum of the precisions at a positive's copies, which are ranked one after the other.
        sums = hits_at - (seen - found) * (harmonic[seen] - harmonic[seen - hits_at])
        totals = np.bincount(positive.nonzero()[0], sums, len(order))
        return {"map": 100 * (totals / np.maximum(hits.sum(axis=1), 1)).mean()}

    return mean_average_precision


def whole(metric: Metric, count: int) -> Scores:
    return metric(np.ones(count, np.int64))


def with_deviations(metric: Metric, count: int) -> Scores:
    """The scores of the whole test set, and for each `<name>_std` over resamples of its clips."""
    rng = np.random.default_rng(SEED)
    resampled = [
        metric(np.bincount(rng.integers(0, count, count), minlength=count)) for _ in range(BOOTSTRAPS)
    ]
    scores: Scores = {}
    for name, score in whole(metric, count).items():
        scores |= {
            name: float(score),
            f"{name}_std": float(np.std([each[name] for each in resampled], ddof=1)),
        }
    return scores


def chance(truth: np.ndarray, types: int) -> Scores:
    """What a uniform guess, or a random ranking, is expected to score."""
    if truth.ndim == 1:
        shares = np.bincount(truth, minlength=types) / len(truth)
        return {"accuracy": 100 / types, "macro_f1": float(200 * np.mean(shares / (types * shares + 1)))}
    count, positives = len(truth), truth.sum(axis=0)
    luck = _harmonic_numbers(count)[-1] / count
    expected = luck + (1 - luck) * (positives - 1) / max(count - 1, 1)
    return {"map": float(100 * np.mean(expected * (positives > 0)))}


def _harmonic_numbers(count: int) -> np.ndarray:
    return np.append(0, np.cumsum(1 / np.arange(1, count + 1)))
