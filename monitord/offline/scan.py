"""Searches recordings, and reports calls and gaps by file."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from monitord.detect.base import Criterion
from monitord.detect.presets import resolve
from monitord.detect.spec import ArraySettings, DetectorSettings
from monitord.errors import InputError, UsageError
from monitord.offline.jobs import Job, Piece, search_job
from monitord.pipeline.outages import Outages
from monitord.pipeline.records import call_record, gap_record, whole_gap
from monitord.record.messages import Message, Span
from monitord.sources.catalogue import Timing, catalogue
from monitord.sources.runs import Run
from monitord.stream.blocks import Break, Format
from monitord.stream.epoch import Anchor, Epoch
from monitord.stream.health import Faults

Execute = Callable[[Sequence[Job]], Iterable[Iterable[Piece]]]
"""Takes one job for each run, and gives the pieces of each, in order. It may split them as it likes."""


def serially(jobs: Sequence[Job]) -> Iterable[Iterable[Piece]]:
    return map(search_job, jobs)


def epoch_of(run: Run, number: int) -> Epoch:
    anchors = [
        Anchor(frame, part.time_ns, part.time_ns or run.format.nanoseconds(frame))
        for frame, part in run.placed()
    ]
    return Epoch(run.stream, number, run.format, anchors)


def located(record: Span, run: Run, frame: int) -> Message:
    """`start_s` and `end_s` count from the start of the file that the record starts in."""
    origin = run.locate(frame)
    start_s, end_s = run.format.seconds(origin.frame), None
    if record.start_frame is not None and record.end_frame is not None:
        end_s = round(start_s + run.format.seconds(record.end_frame - record.start_frame), 6)
    elif record.start and record.end and record.steady_end_s is not None:
        end_s = round(start_s + record.steady_end_s - record.steady_s, 6)
    return {**record.message(), "file": str(origin.path), "start_s": round(start_s, 6), "end_s": end_s}


def gap_between(run: Run, epoch: Epoch, end: int, pause: Break | None, later: Epoch) -> Iterator[Message]:
    if pause and pause.cause:
        outages = Outages("", run.stream)
        outages.begin(pause.cause, pause.detail, epoch.end_at(end), later.number, run.format.channels)
        yield from (located(gap, run, end) for gap in outages.end(later.at(0)))


@dataclass
class Scan:
    """Iterate to search. Whatever could not be read or searched is in `problems` afterwards."""

    runs: list[Run]
    detectors: Sequence[DetectorSettings]
    array: ArraySettings | None = None
    problems: list[str] = field(default_factory=list)
    execute: Execute = serially
    searched_s: float = 0.0
    on_progress: Callable[[float], None] = lambda seconds: None

    def __post_init__(self) -> None:
        self._criteria: dict[Format, list[Criterion]] = {}
        self._earlier: defaultdict[str, list[tuple[Run, Epoch, int]]] = defaultdict(list)
        refusals = []
        for run in self.runs:
            if run.format not in self._criteria:
                criteria = self._criteria[run.format] = []
                for spec in self.detectors:
                    try:
                        criteria.append(resolve(spec, run.format, self.array))
                    except UsageError as error:
                        refusals.append((spec.name, f"{run.locate(0).path}: {error}"))
        usable = {criterion.name for criteria in self._criteria.values() for criterion in criteria}
        for name, refusal in refusals:
            if name not in usable:
                raise UsageError(refusal)
            self.problems.append(refusal)

    @property
    def total_s(self) -> float:
        return sum(run.format.seconds(run.frames) for run in self.runs)

    def __iter__(self) -> Iterator[Message]:
        for job, pieces in self._search(self.runs):
            rest = yield from self._report(job, pieces)
            while rest:
                for again in self._search([rest]):
                    rest = yield from self._report(*again)

    def _search(self, runs: Sequence[Run]) -> Iterator[tuple[Job, Iterable[Piece]]]:
        jobs = [Job(run, self._criteria[run.format], 0, run.frames) for run in runs]
        return zip(jobs, self.execute(jobs), strict=True)

    def _report(self, job: Job, pieces: Iterable[Piece]) -> Generator[Message, None, Run | None]:
        """Returns the files that follow a damaged one, which are still to be searched."""
        run, earlier = job.run, self._earlier[job.run.stream]
        epoch, criteria = epoch_of(run, len(earlier)), {item.name: item for item in job.criteria}
        if earlier:
            yield from gap_between(*earlier[-1], run.before, epoch)
        faults, reached, damage = Faults(run.format.channels), 0, None
        for piece in pieces:
            records: list[Span] = [call_record(epoch, criteria[name], call) for name, call in piece.calls]
            for frame, still_open in piece.health:
                closed = [fault for fault in faults.follow(frame, still_open) if fault.end_frame is not None]
                records += [gap_record(epoch, fault) for fault in closed]
            if piece.too_short:
                records.append(whole_gap(epoch, "too short", (0, piece.reached_frame), piece.too_short))
            yield from (located(record, run, record.start_frame or 0) for record in records)
            self.searched_s += run.format.seconds(piece.reached_frame - reached)
            self.on_progress(self.searched_s)
            reached = piece.reached_frame
            if damage := piece.damage:
                break
        end = damage[0] if damage else run.frames
        records = [gap_record(epoch, fault) for fault in faults.close(end)]
        if unheard := [spec.name for spec in self.detectors if spec.name not in criteria]:
            records.append(whole_gap(epoch, "rate too low", (0, end), unheard))
        earlier.append((run, epoch, end))
        rest = run.after(end) if damage else None
        if damage:
            self.problems.append(damage[1])
            if rest is None:
                records.append(whole_gap(epoch, "missing file", (end, run.frames), detail=damage[1]))
        yield from (located(record, run, record.start_frame or 0) for record in records)
        return rest


def plan_scan(
    paths: Sequence[Path],
    detectors: Sequence[DetectorSettings],
    array: ArraySettings | None = None,
    timing: Timing | None = None,
) -> Scan:
    found = catalogue(paths, timing or Timing())
    return Scan(found.runs, detectors, array, list(found.unreadable))


def scan(
    paths: Sequence[Path], detectors: Sequence[DetectorSettings], array: ArraySettings | None = None
) -> Iterator[Message]:
    """Every call and gap. At the end, an InputError names whatever could not be searched."""
    work = plan_scan(paths, detectors, array)
    yield from work
    if work.problems:
        raise InputError("\n".join(work.problems))
