"""The linear probe: standardise, choose C on validation, refit on train and validation, score on test."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from monitord.detect import shapes
from monitord.detect.whistle_types import Probe, WhistleType, likeness
from monitord.errors import require
from monitord.offline.openwhistle import metrics
from monitord.offline.openwhistle.splits import SEED
from monitord.offline.openwhistle.tasks import Task

STRENGTHS = (0.1, 1.0, 10.0)
MAX_ITERATIONS = 20_000

_LEAST_CONFIDENCE = 0.7
# The share of a probe's own examples that are too unlike their type to be named.
_UNLIKE_SHARE = 0.03
# A detector cuts a whistle less neatly than a label does, so no more likeness than this is asked for.
_MOST_LIKENESS = 0.5


@dataclass(frozen=True)
class Linear:
    """A type that it saw no example of has a bias of minus infinity."""

    mean: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    biases: np.ndarray

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors - self.mean) / self.scale @ self.weights.T + self.biases


@dataclass(frozen=True)
class Outcome:
    model: Linear
    strength: float
    scores: metrics.Scores
    confusion: np.ndarray
    """Test clips by true and by predicted type. In detection the last of each is the background."""


def _fit(task: Task, vectors: np.ndarray, rows: np.ndarray, strength: float) -> Linear:
    scaler = require("sklearn.preprocessing", "openwhistle").StandardScaler()
    features, truth = scaler.fit_transform(vectors[rows].astype(float)), task.truth[rows]

    def regression(targets: np.ndarray) -> Any:
        kind = require("sklearn.linear_model", "openwhistle").LogisticRegression
        return kind(C=strength, solver="lbfgs", max_iter=MAX_ITERATIONS, random_state=SEED).fit(
            features, targets
        )

    weights, biases = np.zeros((len(task.types), features.shape[1])), np.full(len(task.types), -np.inf)
    if task.name == "classification":
        model = regression(truth)
        # For two classes scikit-learn gives only the second one's logit, against 0.
        biases[model.classes_] = 0
        learnt = model.classes_[-len(model.coef_) :]
        weights[learnt], biases[learnt] = model.coef_, model.intercept_
    else:
        for index, flags in enumerate(truth.T):
            if flags.all():
                biases[index] = np.inf
            elif flags.any():
                model = regression(flags)
                weights[index], biases[index] = model.coef_[0], model.intercept_[0]
    return Linear(scaler.mean_, scaler.scale_, weights, biases)


def _metric(truth: np.ndarray, logits: np.ndarray) -> metrics.Metric:
    if truth.ndim == 1:
        return metrics.classification_metric(truth, logits.argmax(axis=1))
    return metrics.detection_metric(truth, np.exp(-np.logaddexp(0, -logits)))


def probe(task: Task, vectors: np.ndarray, criterion: str = "macro_f1") -> Outcome:
    """`criterion` chooses C for classification. Detection goes by mAP."""
    train, validation, test = task.rows("train"), task.rows("validation"), task.rows("test")

    def validated(strength: float) -> float:
        logits = _fit(task, vectors, train, strength).logits(vectors[validation])
        scores = metrics.whole(_metric(task.truth[validation], logits), len(validation))
        return scores["map" if task.name == "detection" else criterion]

    strength = max(STRENGTHS, key=validated)
    model = _fit(task, vectors, task.rows("train", "validation"), strength)
    truth, logits = task.truth[test], model.logits(vectors[test])
    scores = metrics.with_deviations(_metric(truth, logits), len(test))
    return Outcome(model, strength, scores, _confusion(truth, logits))


def _confusion(truth: np.ndarray, logits: np.ndarray) -> np.ndarray:
    if truth.ndim == 1:
        flags = np.eye(logits.shape[1], dtype=int)[truth]
    else:
        flags = np.column_stack([truth, ~truth.any(axis=1)]).astype(int)
        logits = np.column_stack([logits, np.zeros(len(logits))])
    return flags.T @ np.eye(logits.shape[1], dtype=int)[logits.argmax(axis=1)]


def exported(task: Task, vectors: np.ndarray, model: Linear) -> Probe:
    """The probe that was scored, for live use. Nothing in it comes from the test sessions."""
    rows = task.rows("train", "validation")
    features, truth = (vectors[rows] - model.mean) / model.scale, task.truth[rows]
    types, alike = [], list[float]()
    for index in np.unique(truth):
        own = features[truth == index]
        weights, bias, centre = model.weights[index].tolist(), model.biases[index], own.mean(axis=0).tolist()
        types.append(WhistleType(name=task.types[index], weights=weights, bias=bias, centre=centre))
        # Each against the others of its type, as a new whistle would be.
        alike += likeness(own, own.sum(axis=0) - own).tolist() if len(own) > 1 else []
    return Probe(
        representation="contour",
        version=shapes.VERSION,
        least_confidence=_LEAST_CONFIDENCE,
        least_likeness=min(float(np.quantile(alike or [0], _UNLIKE_SHARE)), _MOST_LIKENESS),
        mean=model.mean.tolist(),
        scale=model.scale.tolist(),
        types=types,
    )
