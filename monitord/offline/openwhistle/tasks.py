"""The examples of the two tasks: whole whistles with a type, or half seconds with a flag for each type."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from monitord.errors import InputError
from monitord.offline.labels import plain_key
from monitord.offline.openwhistle.clips import SPLITS, Audio, Clip, Split
from monitord.offline.openwhistle.datasets import DETECTION_TYPES, Row
from monitord.offline.openwhistle.inputs import Inputs
from monitord.offline.openwhistle.labelling import Labelling
from monitord.offline.openwhistle.splits import SEED, split_audio, with_splits
from monitord.text import some

log = logging.getLogger(__name__)

TaskName = Literal["classification", "detection"]
WINDOW_S = 0.5
MAX_TYPES = 1000
MAX_CLIP_S = 600.0

_BACKGROUND = ("noise", "background")


@dataclass
class Task:
    name: TaskName
    types: list[str]
    clips: list[Clip]
    truth: np.ndarray
    """The index of each clip's type, or for detection its flags."""

    def rows(self, *splits: Split) -> np.ndarray:
        return np.flatnonzero([clip.split in splits for clip in self.clips])

    def check(self) -> "Task":
        flags = self.truth if self.name == "detection" else self.truth[:, None] == np.arange(len(self.types))
        counts = {split: flags[self.rows(split)].sum(axis=0) for split in SPLITS}
        if np.count_nonzero(counts["train"]) < (2 if self.name == "classification" else 1):
            raise InputError(
                f"the training sessions hold too few types to learn from: {some([*map(repr, self.types)])}"
            )
        for split, count in counts.items():
            if not count.any():
                raise InputError(f"the {split} sessions hold no labelled whistle")
            if split != "validation" and (lacking := [self.types[i] for i in np.flatnonzero(count == 0)]):
                log.warning("types that no %s session holds: %s", split, some([*map(repr, lacking)]))
        return self


def _types(inputs: Inputs, clips: Sequence[Clip]) -> list[str]:
    types = sorted({clip.label for clip in clips})
    if not types:
        raise InputError(
            f"no whistle of {inputs.name} has a type; they come from a `label` or `Annotation` column, "
            "or from reviews that relabel a detection"
        )
    if len(types) > MAX_TYPES:
        raise InputError(f"the labels name {len(types):,} types; the limit is {MAX_TYPES:,}")
    return types


def check_lengths(clips: Sequence[Clip]) -> None:
    for clip in clips:
        if MAX_CLIP_S < clip.end_s - clip.start_s < np.inf:
            raise InputError(
                f"{clip.place[0]}: a whistle of {clip.duration_s:,.0f} s; the limit is {MAX_CLIP_S:g} s"
            )


def classification(inputs: Inputs, labelling: Labelling) -> Task:
    types = _types(inputs, labelling.typed)
    check_lengths(labelling.typed)
    clips, index = with_splits(labelling.typed), {name: number for number, name in enumerate(types)}
    return Task("classification", types, clips, np.array([index[clip.label] for clip in clips])).check()


def detection(inputs: Inputs, labelling: Labelling) -> Task:
    if not labelling.examined and (task := _published_windows(inputs)):
        return task.check()
    types = _types(inputs, [clip for clip in labelling.typed if plain_key(clip.label) not in _BACKGROUND])
    typed, index = with_splits(labelling.typed), {name: number for number, name in enumerate(types)}
    sounds: dict[Audio, list[tuple[float, float, int]]] = defaultdict(list)
    for clip in [*typed, *labelling.untyped]:
        if clip.label in index or not clip.label:
            sounds[clip.audio].append(
                (clip.start_s, clip.start_s + clip.duration_s, index.get(clip.label, -1))
            )
    spans = {audio: np.array(each) for audio, each in sounds.items()}
    clips, flags = list[Clip](), list[list[int]]()
    quiet: dict[str, list[tuple[Clip, np.ndarray]]] = defaultdict(list)
    for piece in split_audio(list(_united([*labelling.examined, *typed])), typed):
        flagged, empty_s = _windows(piece, spans.get(piece.audio, np.empty((0, 3))))
        clips += [piece.part(start_s, start_s + WINDOW_S) for start_s in flagged]
        flags += flagged.values()
        quiet[piece.session].append((piece, empty_s))
    clips += _background(quiet, Counter(clip.session for clip in clips))
    truth = np.zeros((len(clips), len(types)), bool)
    for row, numbers in enumerate(flags):
        truth[row, numbers] = True
    # Tied scores are ranked in the order given, which must not favour the whistles.
    order = np.random.default_rng(SEED).permutation(len(clips))
    return Task("detection", types, [clips[row] for row in order], truth[order]).check()


def _published_windows(inputs: Inputs) -> Task | None:
    """A dataset whose rows are windows with their flags already."""
    flags = [clip.audio.cells.get("label") for clip in inputs.clips if isinstance(clip.audio, Row)]
    if not flags or not isinstance(flags[0], list):
        return None
    count = len(flags[0])
    if any(not isinstance(row, list) or len(row) != count or set(row) - {0, 1} for row in flags):
        raise InputError(f"{inputs.name}: every `label` must be {count} flags of 0 or 1")
    types = list(DETECTION_TYPES) if count == len(DETECTION_TYPES) else [f"type {n}" for n in range(count)]
    clips = with_splits(
        [replace(clip, label=str(row)) for clip, row in zip(inputs.clips, flags, strict=True)]
    )
    return Task("detection", types, clips, np.array(flags, bool))


def _united(clips: list[Clip]) -> Iterator[Clip]:
    """Clips that touch become one."""
    by_audio: dict[Audio, list[Clip]] = defaultdict(list)
    for clip in clips:
        by_audio[clip.audio].append(
            replace(clip, end_s=clip.start_s + clip.duration_s, label="", channel=None)
        )
    for group in by_audio.values():
        whole, *later = sorted(group, key=lambda clip: clip.start_s)
        for clip in later:
            if clip.start_s > whole.end_s + 1e-6:
                yield whole
                whole = clip
            whole = replace(whole, end_s=max(whole.end_s, clip.end_s))
        yield whole


def _windows(piece: Clip, sounds: np.ndarray) -> tuple[dict[float, list[int]], np.ndarray]:
    """The types in each window that holds a whistle, by its start, and the starts of the empty ones.

    A window holds a whistle if they share half of the shorter one. One that only grazes a whistle, or that
    touches an unnamed sound, is neither.
    """
    length_s = piece.duration_s
    starts_s = np.arange(0, max(length_s - 1e-3, 1e-9), WINDOW_S).clip(max=max(length_s - WINDOW_S, 0))
    touched, flagged = np.zeros(len(starts_s), bool), defaultdict(list)
    near = sounds[(sounds[:, 0] < piece.end_s) & (sounds[:, 1] > piece.start_s)] - [*[piece.start_s] * 2, 0]
    for start_s, end_s, number in near.tolist():
        first, last = starts_s.searchsorted([start_s - WINDOW_S + 1e-6, end_s - 1e-6])
        touched[first:last] = True
        for at_s in starts_s[first:last].tolist():
            shared_s = min(end_s, at_s + WINDOW_S, length_s) - max(start_s, at_s)
            if number >= 0 and shared_s >= min(end_s - start_s, WINDOW_S) / 2 - 1e-6:
                flagged[at_s].append(int(number))
    return flagged, starts_s[~touched]


def _background(quiet: dict[str, list[tuple[Clip, np.ndarray]]], wanted: Counter[str]) -> Iterator[Clip]:
    """As many empty windows as whistles, as in the authors' set, and from the same sessions."""
    rng, usual = np.random.default_rng(SEED), max(1, wanted.total() // max(len(wanted), 1))
    for session, pieces in quiet.items():
        owners = np.repeat(np.arange(len(pieces)), [len(starts_s) for _, starts_s in pieces])
        starts_s = np.concatenate([starts_s for _, starts_s in pieces])
        for chosen in rng.choice(len(owners), min(wanted[session] or usual, len(owners)), replace=False):
            yield pieces[owners[chosen]][0].part(starts_s[chosen], starts_s[chosen] + WINDOW_S)
