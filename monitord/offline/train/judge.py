"""Scores a new model on held-out recordings, exactly as `monitord evaluate` does."""

from pathlib import Path

import numpy as np

from monitord.detect.spec import DetectorSettings
from monitord.offline.evaluate.study import Study
from monitord.offline.evaluate.trial import Trial
from monitord.offline.train.corpus import Labelled
from monitord.record.messages import Message

FIRST_THRESHOLD = 0.9
"""What a model carries until its own is chosen."""

# Even steps in the logit, from 0.5 to 0.998.
_CANDIDATES = (1 / (1 + np.exp(-np.arange(0, 6.1, 0.25)))).round(3).tolist()


def _study(model: Path, held_out: list[Labelled]) -> Study:
    study = Study(Trial(DetectorSettings(name="model", model=model)), [item.recording for item in held_out])
    study.truths = {item.recording.path: item.truth for item in held_out}
    return study


def figures(model: Path, held_out: list[Labelled]) -> Message:
    study = _study(model, held_out)
    return list(study.results(study.outcomes()))[-1] | {"detector": model.stem}


def best_threshold(model: Path, validation: list[Labelled]) -> float:
    """The middle one of the thresholds that make the fewest misses and false calls together."""
    points = _study(model, validation).curve()
    errors = []
    for threshold in _CANDIDATES:
        point = next((point for point in points if point["threshold"] >= threshold), None)
        errors.append(point["calls"] - point["heard"] + point["false"] if point else points[0]["calls"])
    best = [threshold for threshold, count in zip(_CANDIDATES, errors, strict=True) if count == min(errors)]
    return best[len(best) // 2]
