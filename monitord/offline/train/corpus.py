"""A recipe's recordings, labels and contours, split into training, validation and test."""

import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path

import numpy as np
import soxr

from monitord.detect.base import require_rate
from monitord.detect.voices import CONTOUR_STEP_S
from monitord.errors import InputError, UsageError
from monitord.offline.evaluate.trial import find_recordings
from monitord.offline.evaluate.truth import Choice, Truth, span
from monitord.offline.labels import Label, by_recording, read_labels
from monitord.offline.train.recipe import Data, Recipe
from monitord.sources.catalogue import catalogue
from monitord.sources.recording import Recording

SPLITS = ("training", "validation", "test")


@dataclass(frozen=True)
class Clip:
    """One channel of a recording, with spans in seconds."""

    samples: np.ndarray
    rate_hz: float
    calls: list[tuple[float, float]]
    ignored: list[tuple[float, float]]

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.rate_hz


@dataclass(frozen=True)
class Labelled:
    recording: Recording
    truth: Truth


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    paths = []
    for pattern in patterns:
        found = sorted(glob(pattern, root_dir=folder, recursive=True))
        if not found:
            raise InputError(f"no file in {folder} matches {pattern!r}")
        paths += [folder / name for name in found]
    return paths


def split(recipe: Recipe, folder: Path) -> dict[str, list[Labelled]]:
    """Each split's recordings with their labels. A copy of a recording in another folder counts once."""
    data = recipe.data
    recordings = sorted(find_recordings(_matching(folder, data.recordings)), key=lambda found: found.path)
    for recording in recordings:
        require_rate(recording.path.name, recipe.sound.band_hz, recipe.sound.least_rate_hz, recording.format)
    labels = [label for table in _matching(folder, data.labels) for label in read_labels(table)]
    choice = Choice(labels, None, data.calls, data.ignore)
    choice.require_calls()
    own = by_recording(labels, [recording.path for recording in recordings])
    splits: dict[str, list[Labelled]] = {name: [] for name in SPLITS}
    for recording in recordings:
        splits[_split_of(recording.path, folder, data)].append(
            Labelled(recording, choice.truth(own[recording.path]))
        )
    for name in SPLITS if data.test else SPLITS[:2]:
        if not splits[name]:
            raise UsageError(f"the recipe leaves no recording for {name}")
    if recipe.sound.threshold is None and not any(item.truth.calls for item in splits["validation"]):
        raise UsageError("no validation recording has a labelled call, so sound.threshold must be given")
    taught = recipe.sound.voice != "none" or data.contours
    if not taught and not any(item.truth.calls for item in splits["training"]):
        raise UsageError("there is no call to learn from: no voice, no contours and no training label")
    return splits


def _split_of(path: Path, folder: Path, data: Data) -> str:
    names = path.name, os.path.relpath(path, folder)
    held = [s for s in SPLITS[1:] if any(fnmatchcase(name, p) for p in getattr(data, s) for name in names)]
    if len(held) > 1:
        raise UsageError(f"{path.name} is in both data.validation and data.test")
    return held[0] if held else "training"


def clip(labelled: Labelled, least_rate_hz: int) -> Clip:
    """A recording's first channel. Twice the least rate leaves room to play it at half speed."""
    fmt, truth = labelled.recording.format, labelled.truth
    rate_hz = min(float(fmt.rate_hz), 2.0 * least_rate_hz)
    stream = soxr.ResampleStream(float(fmt.rate_hz), rate_hz, 1)
    pieces = [
        stream.resample_chunk(
            np.nan_to_num(capture.samples[:, 0] * fmt.scale, posinf=0, neginf=0).astype("f4")
        )
        for run in catalogue([labelled.recording.path]).runs
        for capture in run.captures()
    ]
    samples = np.concatenate([*pieces, stream.resample_chunk(np.zeros(0, np.float32), last=True)])

    def spans(labels: list[Label]) -> list[tuple[float, float]]:
        return [(start_s, min(end_s, len(samples) / rate_hz)) for start_s, end_s in map(span, labels)]

    return Clip(samples, rate_hz, spans(truth.calls), spans(truth.ignored + truth.untimed))


def contours(data: Data, folder: Path) -> list[np.ndarray]:
    if data.contours is None:
        return []
    path = folder / data.contours
    try:
        with np.load(path, allow_pickle=False) as archive:
            edges, time_s, f0_hz = archive["offsets"][1:-1], archive["time_s"], archive["f0_hz"]
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not an .npz of offsets, time_s and f0_hz: {error}") from error
    pairs = zip(np.split(time_s, edges), np.split(f0_hz, edges), strict=True)
    return [
        np.interp(np.arange(times[0], times[-1], CONTOUR_STEP_S), times, values)
        for times, values in pairs
        if len(times) > 1 and times[-1] - times[0] > 4 * CONTOUR_STEP_S and (values > 0).all()
    ]
