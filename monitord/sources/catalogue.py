"""Sorts files and folders into unbroken runs, reading only their headers."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from monitord.errors import InputError
from monitord.sources.probe import Prober, companions, walk
from monitord.sources.recording import Recording
from monitord.sources.runs import Part, Run, parts_of
from monitord.sources.seams import covers, numbered_on, order, seam, series, ticks_on
from monitord.sources.timing import Timing
from monitord.stream.blocks import Break, Capture, Format

__all__ = ["Catalogue", "Run", "Timing", "catalogue", "read_whole"]

MAX_WHOLE_BYTES = 1 << 30

_UTC_NAMES = Timing.model_construct()


@dataclass
class Catalogue:
    runs: list[Run] = field(default_factory=list)
    """The runs of each stream are together, and in time order."""
    unreadable: list[str] = field(default_factory=list)
    """Each names a file and the cause. What is left of a file that was cut short is in `runs` too."""


def catalogue(
    paths: Sequence[Path],
    timing: Timing = _UTC_NAMES,
    *,
    playlist: bool = False,
    data_dir: Path | None = None,
) -> Catalogue:
    """In a `playlist`, undated files continue each other, and a file that is listed twice plays twice."""
    found = Catalogue()
    streams: dict[tuple[str, str], list[Part]] = defaultdict(list)
    undated: tuple[int, tuple[str, str]] | None = None
    for recording in _recordings(paths, timing, found.unreadable, playlist, data_dir):
        stream, parts = recording.stream, parts_of(recording)
        if recording.stretches[0].time_ns is None and recording.archive_frame is None:
            listed_next = playlist and undated and undated[0] == len(found.unreadable)
            if not undated or not (listed_next or ticks_on(streams[undated[1]][-1], parts[0])):
                label = f"{stream[1]} ({len(streams)})" if stream in streams else stream[1]
                undated = len(found.unreadable), (stream[0], label)
            stream = undated[1]
        else:
            undated = None
        streams[stream] += parts
        if recording.damage:
            found.unreadable.append(f"{recording.path}: {recording.damage}")
    _join_counted(streams)
    _join_renamed(streams)
    labels = Counter(label for _, label in streams)
    for (folder, label), parts in streams.items():
        found.runs += _runs(label if labels[label] == 1 else f"{folder}/{label}", sorted(parts, key=order))
    return found


def read_whole(path: Path, timing: Timing = _UTC_NAMES) -> Capture:
    """All the samples of a short clip."""
    recordings = Prober(timing).probe(path, path.name)
    if len(recordings) != 1:
        raise InputError(f"{path}: holds {len(recordings)} recordings, where one is needed")
    (recording,) = recordings
    if recording.damage:
        raise InputError(f"{path}: {recording.damage}")
    if recording.frames * recording.format.frame_bytes > MAX_WHOLE_BYTES:
        raise InputError(f"{path}: too long for a clip; the limit is {MAX_WHOLE_BYTES >> 30} GiB of samples")
    captures = list(Run(path.name, None, parts_of(recording)).captures())
    return replace(captures[0], samples=np.concatenate([capture.samples for capture in captures]))


def _files(paths: Sequence[Path], unreadable: list[str], data_dir: Path | None) -> Iterator[tuple[Path, str]]:
    """Each file, with its name below the folder that was given."""
    paths = list(map(Path, paths))
    beside = companions(paths)
    for path in paths:
        if not os.path.isdir(path):
            yield from () if path in beside else [(path, path.name)]
            continue
        complaints = len(unreadable)
        files = list(
            walk(path, lambda error: unreadable.append(f"{error.filename}: {error.strerror}"), data_dir)
        )
        if not files and len(unreadable) == complaints:
            unreadable.append(f"{path}: no recordings in this folder")
        yield from ((file, "/".join(file.parts[len(path.parts) :])) for file in files)


def _recordings(
    paths: Sequence[Path], timing: Timing, unreadable: list[str], repeat: bool, data_dir: Path | None
) -> Iterator[Recording]:
    prober, seen, keys = Prober(timing), set(), Counter[str]()
    listed = set(paths) if repeat else ()
    for path, name in _files(paths, unreadable, data_dir):
        try:
            status = path.stat()
            identity = (status.st_dev, status.st_ino) if status.st_ino else path
            if identity in seen and path not in listed:
                continue
            seen.add(identity)
            recordings = prober.probe(path, name)
        except (InputError, OSError) as error:
            unreadable.append(f"{path}: {error.strerror}" if isinstance(error, OSError) else str(error))
            continue
        for recording in recordings:
            keys[recording.key] += 1
            copy = keys[recording.key]
            yield recording if copy == 1 else replace(recording, key=f"{recording.key}#{copy}")


def _join_counted(streams: dict[tuple[str, str], list[Part]]) -> None:
    """A running count in names looks like one recorder a file, until three of them follow each other."""
    families = defaultdict(list)
    for stream, parts in streams.items():
        if parts[0].time_ns is not None and parts[0].recording.archive_frame is None:
            families[series(parts[0])].append(stream)
    for family, members in families.items():
        files = sorted((streams[member] for member in members), key=lambda parts: order(parts[0]))
        pairs = [(old[-1], new[0]) for old, new in pairwise(files)]
        lone = all(parts[0].recording is parts[-1].recording for parts in files)
        if lone and all(numbered_on(*pair) for pair in pairs) and sum(not seam(*p)[0] for p in pairs) >= 2:
            streams[family] = [part for member in members for part in streams.pop(member)]


def _join_renamed(streams: dict[tuple[str, str], list[Part]]) -> None:
    """Where one cable's own times run on from a file to the next, their names do not matter."""
    ends: dict[tuple[str, str, Format], tuple[tuple[str, str], Part]] = {}
    for stream, parts in sorted(streams.items(), key=lambda item: min(map(order, item[1]))):
        first, last = min(parts, key=order), max(parts, key=order)
        recording = first.recording
        if recording.format.medium == "fibre" and first.time_ns and recording.archive_frame is None:
            cable = stream[0], recording.instrument, recording.format
            if cable in ends and seam(ends[cable][1], first)[0] is None:
                streams[ends[cable][0]] += streams.pop(stream)
                stream = ends[cable][0]
            ends[cable] = stream, last


def _runs(stream: str, parts: list[Part]) -> Iterator[Run]:
    """A part that lies wholly within another goes to a further stream, so each stream moves forward."""
    layer = 1
    while parts:
        name = stream if layer == 1 else f"{stream} ({layer})"
        before, joined, covered = None, parts[:1], []
        for part in parts[1:]:
            if covers(joined[-1], part):
                covered.append(part)
                continue
            between, part = seam(joined[-1], part)
            if between:
                yield Run(name, before, joined)
                # What a further stream lacks, the first one has or reports.
                before, joined = between if layer == 1 else Break(None, between.detail), []
            joined.append(part)
        yield Run(name, before, joined)
        parts, layer = covered, layer + 1
