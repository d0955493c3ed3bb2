"""Runs a detector over labelled recordings, through the pipeline that `scan` uses."""

import filecmp
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from monitord.detect.base import Criterion
from monitord.detect.bearings import axis_rad
from monitord.detect.layout import Layout
from monitord.detect.presets import resolve
from monitord.detect.spec import ArraySettings, DetectorSettings
from monitord.errors import InputError, UsageError
from monitord.offline.evaluate.places import USUAL_TOLERANCE, Geometry, Tolerance
from monitord.offline.evaluate.scoring import Outcome
from monitord.offline.evaluate.truth import Truth
from monitord.offline.scan import scan
from monitord.record.messages import Message
from monitord.sources.catalogue import catalogue
from monitord.sources.recording import Recording
from monitord.stream.blocks import Format
from monitord.stream.times import to_iso

log = logging.getLogger(__name__)


def find_recordings(
    paths: Sequence[Path], only: Sequence[str] = (), exclude: Sequence[str] = ()
) -> list[Recording]:
    """The recordings whose names are wanted, in time order. A copy of one under the same name is left out."""
    found = catalogue(paths)
    if found.unreadable:
        raise InputError("\n".join(found.unreadable))
    named: dict[str, list[Path]] = defaultdict(list)
    recordings = []
    for recording in (part.recording for run in found.runs for part in run.parts):
        path, alike = recording.path, named[recording.path.name]
        wanted = any(fnmatch(path.name, pattern) for pattern in only or ["*"])
        unwanted = any(fnmatch(path.name, pattern) for pattern in exclude)
        if wanted and not unwanted and not any(filecmp.cmp(path, other) for other in alike):
            alike.append(path)
            recordings.append(recording)
    if not recordings:
        raise UsageError("--only and --exclude leave no recording")
    return recordings


def _day(recording: Recording, _: Truth) -> str:
    return (to_iso(recording.stretches[0].time_ns) or "undated")[:10]


GROUPS: dict[str, Callable[[Recording, Truth], str]] = {
    "site": lambda recording, truth: truth.session.split("_")[0] or recording.path.resolve().parent.name,
    "session": lambda recording, truth: truth.session or recording.path.resolve().parent.name,
    "day": _day,
    "file": lambda recording, _: recording.path.name,
}


@dataclass(frozen=True)
class Trial:
    spec: DetectorSettings
    array: ArraySettings | None = None
    tolerance: Tolerance = USUAL_TOLERANCE

    def criterion(self, fmt: Format) -> Criterion:
        return resolve(self.spec, fmt, self.array)

    def audible(self, recordings: Sequence[Recording]) -> list[Recording]:
        """Those that can carry the detector's calls. The others are named on standard error."""

        @cache
        def refusal(fmt: Format) -> str | None:
            try:
                self.criterion(fmt)
            except UsageError as error:
                return str(error)
            return None

        kept = [recording for recording in recordings if not refusal(recording.format)]
        if not kept:
            raise UsageError(refusal(recordings[0].format))
        for recording in recordings:
            if reason := refusal(recording.format):
                log.warning("%s is not scored: %s", recording.path, reason)
        return kept

    def _geometry(self, fmt: Format) -> Geometry:
        array = self.array or ArraySettings()
        if fmt.medium == "fibre":
            layout = Layout.of(fmt, {"spacing_m": array.spacing_m, "route": None})
            return Geometry(self.tolerance, positions_m=layout.positions_m if layout else None)
        if array.elements_m and fmt.channels > 1:
            return Geometry(self.tolerance, axis_deg=float(np.degrees(axis_rad(np.array(array.elements_m)))))
        return Geometry(self.tolerance)

    def outcomes(self, recordings: Sequence[Recording], truths: dict[Path, Truth]) -> Iterator[Outcome]:
        geometries = {fmt: self._geometry(fmt) for fmt in {recording.format for recording in recordings}}
        for labelled in recordings:
            for call in truths[labelled.path].calls:
                geometries[labelled.format].require(call, labelled.path)
        found: dict[tuple[str, str], list[Message]] = defaultdict(list)
        for message in scan([recording.path for recording in recordings], [self.spec], self.array):
            found[message["file"], message["type"]].append(message)
        carried: list[Message] = []
        for recording, following in pairwise([*recordings, None]):
            assert recording
            path, fmt = recording.path, recording.format
            duration_s = fmt.seconds(recording.frames)
            gaps = [
                (gap["start_s"], gap["end_s"])
                for gap in found[str(path), "gap"] + [item for item in carried if item["type"] == "gap"]
                if gap["end_s"] is not None and len(gap["channels"]) == fmt.channels
            ]
            alerts = found[str(path), "detection"] + [item for item in carried if item["type"] != "gap"]
            yield Outcome(path, duration_s, truths[path], alerts, gaps, geometries[fmt])
            # What runs past the end of a file goes on in the next, at a start below zero.
            carried = [
                {**item, "start_s": item["start_s"] - duration_s, "end_s": item["end_s"] - duration_s}
                for item in found[str(path), "gap"] + found[str(path), "detection"] + carried
                if following
                and following.stream == recording.stream
                and item["start_s"] is not None
                and item["start_s"] < duration_s - 1e-3
                and (item["end_s"] or 0) > duration_s + 1e-3
            ]
