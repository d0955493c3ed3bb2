"""Runs a search over all its stretches, and ranks what they found."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import groupby
from pathlib import Path

import numpy as np

from monitord.detect.clips import Clip
from monitord.errors import UsageError
from monitord.offline.cluster import Workers
from monitord.offline.journal import Journal
from monitord.offline.search.jobs import Found, Job, search_stretch
from monitord.offline.search.peaks import PICK, Peaks
from monitord.offline.search.query import Query, make_query
from monitord.offline.search.store import prune
from monitord.offline.search.stretch import stretches
from monitord.offline.search.tracks import Holdings, Track
from monitord.pipeline.records import gap_record, whole_gap
from monitord.record.archive import INDEX
from monitord.record.messages import Message
from monitord.stream.blocks import Cause
from monitord.stream.health import Fault
from monitord.stream.times import to_iso

MAX_RESULTS = 5_000_000

_RESULT = np.dtype([*PICK.descr, ("track", "i4")])


@dataclass(frozen=True)
class Options:
    threshold: float | None = None
    since: str | None = None
    until: str | None = None
    top: int | None = None
    index: Path | None = None
    """Where to keep the index. By default a data_dir keeps its own, and other recordings have none."""
    use_index: bool = True


@dataclass
class Search:
    """After `run`: `matches()`, `gaps`, and in `problems` whatever could not be read or searched."""

    clip: Clip
    held: Holdings
    options: Options
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Of the recordings: `searched`, and of that `from_index` and `not_stored`."""

    def __post_init__(self) -> None:
        self.problems = list(self.held.problems)
        self.gaps = [gap for gap in self.held.gaps if self._in_period(gap["start"], gap["end"])]
        self.count = 0
        """The results, whether or not `top` keeps them."""
        self._queries = {fmt: make_query(self.clip, fmt) for fmt in {t.run.format for t in self.held.tracks}}
        quiet = [query.quiet_threshold(fmt.channels) for fmt, query in self._queries.items() if query]
        self.threshold = self.options.threshold or max(quiet, default=1.0)
        self._results = [np.empty(0, _RESULT)]
        self._jobs = [
            (number, job) for number, track in enumerate(self.held.tracks) for job in self._plan(track)
        ]

    @property
    def total_s(self) -> float:
        return sum(_seconds(job) for _, job in self._jobs)

    def run(self, workers: Workers, on_progress: Callable[[float], None] = lambda seconds: None) -> None:
        for folder in {job.index for _, job in self._jobs if job.index}:
            prune(folder)
        journal = Journal(Found, Job.identity, lambda found: not found.problems)
        results = workers.map(search_stretch, (job for _, job in self._jobs), journal)
        for number, group in groupby(zip(self._jobs, results, strict=True), lambda pair: pair[0][0]):
            track, faults = self.held.tracks[number], list[Fault]()
            peaks = Peaks(self._query(track).reach)
            for (_, job), found in group:
                self._keep(number, peaks.push(np.array(found.picks, PICK), job.starts.stop))
                faults += found.faults
                self.problems += [problem for problem in found.problems if problem not in self.problems]
                self.seconds["searched"] += _seconds(job)
                self.seconds["from_index"] += _seconds(job) * found.from_index
                self.seconds["not_stored"] += _seconds(job) * bool(job.index and not found.stored)
                on_progress(self.seconds["searched"])
            self._keep(number, peaks.push(np.empty(0, PICK), None))
            self._add_gaps(track.located(gap_record(track.epoch, fault)) for fault in _joined(faults))
        self.gaps.sort(key=lambda gap: (gap["source"], gap["start"] or "", gap["steady_s"]))

    def matches(self) -> Iterator[Message]:
        for rank, (start, channel, windows, score, number) in enumerate(map(np.void.item, self._ranked()), 1):
            track = self.held.tracks[number]
            fmt, query = track.run.format, self._query(track)
            first, end = (_native(track, query, frame) for frame in (start, start + query.sound_frames))
            origin = track.run.locate(first - track.origin)
            yield {
                "type": "match",
                "schema": 1,
                "rank": rank,
                "score": score,
                "source": track.epoch.source,
                "channel": channel,
                "position_m": fmt.positions_m[channel] if fmt.positions_m else None,
                "start": to_iso(track.epoch.at(first).time_ns),
                "end": to_iso(track.epoch.end_at(end).time_ns),
                "file": str(origin.path),
                "start_s": round(fmt.seconds(origin.frame), 6),
                "end_s": round(fmt.seconds(origin.frame + end - first), 6),
                "low_hz": query.band_hz[0],
                "high_hz": query.band_hz[1],
                "windows": windows,
                "threshold": self.threshold,
            }

    def _query(self, track: Track) -> Query:
        query = self._queries[track.run.format]
        assert query is not None
        return query

    def _in_period(self, start: str | None, end: str | None) -> bool:
        since, until = self.options.since, self.options.until
        return not ((since and end and end <= since) or (until and start and start >= until))

    def _times(self, track: Track, first: int, end: int) -> tuple[str | None, str | None]:
        """The earliest and the latest time of these frames, even where the clock stepped back among them."""
        steps = [anchor.frame for anchor in track.epoch.anchors if first < anchor.frame < end]
        starts = [track.epoch.at(frame).time_ns for frame in (first, *steps)]
        ends = [track.epoch.end_at(frame).time_ns for frame in (*steps, end)]
        if None in starts:
            return None, None
        return to_iso(min(filter(None, starts))), to_iso(max(filter(None, ends)))

    def _add_gaps(self, gaps: Iterable[Message]) -> None:
        self.gaps += (gap for gap in gaps if self._in_period(gap["start"], gap["end"]))

    def _skip(self, track: Track, cause: Cause, detail: str) -> None:
        gap = whole_gap(track.epoch, cause, (track.origin, track.end_frame), detail=detail)
        self._add_gaps([track.located(gap)])

    def _plan(self, track: Track) -> Iterator[Job]:
        fmt, path = track.run.format, track.run.locate(0).path
        period = bool(self.options.since or self.options.until)
        if period and not (times := self._times(track, track.origin, track.end_frame))[0]:
            self.problems.append(f"{path}: has no date, so it cannot be placed in the period")
            return
        if period and not self._in_period(*times):
            return
        if not (query := self._queries[fmt]):
            why = f"{float(fmt.rate_hz):g} Hz is too slow for an example up to {self.clip.band_hz[1]:g} Hz"
            # A watch often has a slow source beside a fast one, and that is no fault of the search.
            if not track.data_dir or not any(self._queries.values()):
                self.problems.append(f"{path}: {why}")
            return self._skip(track, "rate too low", why)
        # A window may overhang an end of the track, so that a sound at the very end is found.
        ratio, length = fmt.rate_hz / query.conditioning.rate_hz, len(query.template)
        low, high = (math.ceil(frame / ratio) for frame in (track.origin, track.end_frame))
        starts = range(low - length // 4, high + length // 4 - length + 1)
        if not starts:
            return self._skip(track, "too short", "shorter than the example")
        for stretch in stretches(track, query.conditioning):
            own = range(max(starts.start, stretch.frames.start), min(starts.stop, stretch.end_start))
            if not period or self._in_period(*self._times(track, stretch.owned.start, stretch.owned.stop)):
                yield Job(stretch, query, self.threshold, own, self._index_for(track))

    def _index_for(self, track: Track) -> Path | None:
        if not self.options.use_index:
            return None
        if self.options.index:
            return self.options.index.absolute()
        # The daemon must be able to remove the index when it needs the room.
        if track.data_dir and track.data_dir.stat().st_uid == os.geteuid():
            return track.data_dir / INDEX
        return None

    def _keep(self, number: int, picks: np.ndarray) -> None:
        track = self.held.tracks[number]
        if self.options.since or self.options.until:
            frames = (_native(track, self._query(track), start) for start in picks["start"].tolist())
            times = (to_iso(track.epoch.at(frame).time_ns) or "" for frame in frames)
            since, until = self.options.since or "", self.options.until or "~"
            picks = picks[np.fromiter((since <= time < until for time in times), bool)]
        results = np.full(len(picks), number, _RESULT)
        results[list(PICK.names or ())] = picks
        self._results.append(results)
        self.count += len(results)
        if self.options.top:
            self._results = [self._ranked()]
        elif self.count > MAX_RESULTS:
            raise UsageError(f"over {MAX_RESULTS:,} results; raise --threshold, or keep the best with --top")

    def _ranked(self) -> np.ndarray:
        results = np.concatenate(self._results)
        order = np.lexsort((results["channel"], results["start"], results["track"], -results["score"]))
        return results[order[: self.options.top]]


def _seconds(job: Job) -> float:
    return job.stretch.run.format.seconds(len(job.stretch.owned))


def _native(track: Track, query: Query, frame: int) -> int:
    """The native frame, moved inside the track if need be."""
    ratio: Fraction = track.run.format.rate_hz / query.conditioning.rate_hz
    return min(max(math.ceil(frame * ratio), track.origin), track.end_frame)


def _joined(faults: list[Fault]) -> list[Fault]:
    """Undo the cuts between stretches."""
    by_end: dict[tuple[str, tuple[int, ...], int | None], Fault] = {}
    for fault in sorted(faults, key=lambda fault: fault.start_frame):
        earlier = by_end.pop((fault.cause, fault.channels, fault.start_frame), fault)
        by_end[fault.cause, fault.channels, fault.end_frame] = replace(fault, start_frame=earlier.start_frame)
    return list(by_end.values())
