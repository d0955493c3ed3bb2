"""A recipe's recordings, labels and contours, split into training, validation and test."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path
from tempfile import TemporaryFile
from zipfile import BadZipFile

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
_PRESETS = {"whistle": "whistle", "upcall": "right-upcall"}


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


Splits = dict[str, list[Labelled]]


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    paths = []
    for pattern in patterns:
        found = sorted(glob(pattern, root_dir=folder, recursive=True))
        if not found:
            raise InputError(f"no file in {folder} matches {pattern!r}")
        paths += [folder / name for name in found]
    return paths


def choose(labels: list[Label], preset: str | None, calls: Sequence[str], ignored: Sequence[str]) -> Choice:
    """The labels named, or else the preset's usual ones, or else the only kind that there is."""
    choice = Choice(labels, preset, calls, ignored)
    if not preset and not choice.calls and len(choice.others) == 1:
        choice.calls, choice.others = choice.others, set()
    return choice


def split(recipe: Recipe, folder: Path) -> Splits:
    """Each split's recordings with their labels. A copy of a recording in another folder counts once."""
    data = recipe.data
    recordings = _distinct(find_recordings(_matching(folder, data.recordings)))
    for recording in recordings:
        require_rate(recording.path.name, recipe.sound.band_hz, recipe.sound.least_rate_hz, recording.format)
    labels = [label for table in _matching(folder, data.labels) for label in read_labels(table)]
    choice = choose(labels, _PRESETS.get(recipe.sound.voice), data.calls, data.ignore)
    choice.require_calls()
    own = by_recording(labels, [recording.path for recording in recordings])
    splits: Splits = {name: [] for name in SPLITS}
    for recording in recordings:
        truth = choice.truth(own[recording.path])
        duration_s = recording.format.seconds(recording.frames)
        if late := next((call for call in truth.calls if span(call)[0] >= duration_s), None):
            raise InputError(
                f"{late.table}: a call at {late.start_s:g} s is past the end of {recording.path}"
            )
        splits[_split_of(recording.path, folder, data)].append(Labelled(recording, truth))
    # A misspelt pattern would put held-out recordings into training.
    for pattern in data.validation + data.test:
        if not any(matches(recording.path, folder, [pattern]) for recording in recordings):
            raise UsageError(f"the held-out pattern {pattern!r} matches none of data.recordings")
    if not splits["training"]:
        raise UsageError("the recipe leaves no recording for training")
    if recipe.sound.threshold is None and not any(item.truth.calls for item in splits["validation"]):
        raise UsageError(
            "no validation recording has a labelled call: set data.calls, or give sound.threshold"
        )
    if not recipe.sings and not any(item.truth.calls for item in splits["training"]):
        raise UsageError("there is no call to learn from: no voice, no contours and no training label")
    return splits


def _distinct(recordings: list[Recording]) -> list[Recording]:
    """In order of path, less the copies, which have the name, length and first samples of another."""
    kept: dict[tuple[str, int], list[Recording]] = defaultdict(list)
    for recording in sorted(recordings, key=lambda found: found.path):
        alike = kept[recording.path.name, recording.frames]
        if not any(np.array_equal(next(_pieces(recording)), next(_pieces(other))) for other in alike):
            alike.append(recording)
    return sorted((found for alike in kept.values() for found in alike), key=lambda found: found.path)


def matches(path: Path, folder: Path, patterns: list[str]) -> bool:
    """A pattern is of a file's name, or of its path in the folder."""
    names = path.name, os.path.relpath(path, folder)
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


def _split_of(path: Path, folder: Path, data: Data) -> str:
    held = [name for name in SPLITS[1:] if matches(path, folder, getattr(data, name))]
    if len(held) > 1:
        raise UsageError(f"{path.name} is in both data.validation and data.test")
    return held[0] if held else "training"


def _pieces(recording: Recording) -> Iterator[np.ndarray]:
    for run in catalogue([recording.path]).runs:
        for capture in run.captures():
            samples = capture.samples[:, 0] * recording.format.scale
            yield np.nan_to_num(samples, posinf=0, neginf=0).astype(np.float32)


def clips(sets: list[Labelled], least_rate_hz: int) -> list[Clip]:
    """Each recording's first channel, mapped from a scratch file, as days of audio outgrow memory.

    Twice the least rate leaves room to play it at half speed.
    """
    rates_hz = [min(float(item.recording.format.rate_hz), 2.0 * least_rate_hz) for item in sets]
    ends = []
    with TemporaryFile() as scratch:
        for item, rate_hz in zip(sets, rates_hz, strict=True):
            stream = soxr.ResampleStream(float(item.recording.format.rate_hz), rate_hz, 1)
            scratch.writelines(stream.resample_chunk(piece).tobytes() for piece in _pieces(item.recording))
            scratch.write(stream.resample_chunk(np.zeros(0, np.float32), last=True).tobytes())
            ends.append(scratch.tell() // 4)
        scratch.flush()
        parts = np.split(np.asarray(np.memmap(scratch, np.float32)), ends[:-1])
    return [_clip(*each) for each in zip(parts, rates_hz, (item.truth for item in sets), strict=True)]


def clip(labelled: Labelled, least_rate_hz: int) -> Clip:
    return clips([labelled], least_rate_hz)[0]


def _clip(samples: np.ndarray, rate_hz: float, truth: Truth) -> Clip:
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
    except (BadZipFile, EOFError, IndexError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not an .npz of offsets, time_s and f0_hz: {error}") from error
    pairs = zip(np.split(time_s, edges), np.split(f0_hz, edges), strict=True)
    return [
        np.interp(np.arange(times[0], times[-1], CONTOUR_STEP_S), times, values)
        for times, values in pairs
        if len(times) > 1 and times[-1] - times[0] > 4 * CONTOUR_STEP_S and (values > 0).all()
    ]
