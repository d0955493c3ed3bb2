"""A stretch of a run of recordings, searched on its own: the unit of work of a scan."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from monitord.detect.base import Call, Criterion
from monitord.errors import InputError
from monitord.pipeline.search import Search, Step, step_frames
from monitord.sources.runs import Run
from monitord.stream.health import Fault


@dataclass(frozen=True)
class Job:
    run: Run
    criteria: list[Criterion]
    from_frame: int
    until_frame: int


@dataclass
class Piece:
    """What a job found up to `reached_frame`, since its previous piece."""

    reached_frame: int
    calls: list[tuple[str, Call]] = field(default_factory=list)
    """Each with its detector's name."""
    health: list[tuple[int, list[Fault]]] = field(default_factory=list)
    """The open faults at the job's first frame, and at each frame where they change."""
    too_short: list[str] = field(default_factory=list)
    damage: tuple[int, str] | None = None
    """The frame from which the run cannot be read, and why."""


def search_job(job: Job) -> Iterator[Piece]:
    """Reads a lead-in before the stretch, and after it until each call that began in it is settled."""
    fmt = job.run.format
    search = Search(fmt, job.criteria, job.from_frame, job.until_frame)
    still_open: dict[tuple[str, int], Fault] = {}

    def piece(step: Step) -> Piece:
        result = Piece(min(max(search.searched_frame, job.from_frame), job.until_frame))
        result.calls = [(criterion.name, call) for criterion, found in step.found for call in found.calls]
        health: dict[int, list[Fault]] = {}
        if step.block.start_frame <= job.from_frame < step.block.end_frame:
            health[job.from_frame] = []
        for frame, faults in groupby(step.faults, lambda fault: fault.end_frame or fault.start_frame):
            for fault in faults:
                if fault.end_frame is None:
                    still_open[fault.cause, fault.start_frame] = fault
                else:
                    del still_open[fault.cause, fault.start_frame]
            if frame < job.until_frame:
                health[frame] = list(still_open.values())
        result.health = list(health.items())
        return result

    damage = None
    try:
        for capture in job.run.captures(search.fed_frame, seconds=fmt.seconds(step_frames(fmt))):
            yield piece(search.push(capture.samples))
            if search.done and search.fed_frame < job.run.frames:
                return
    except InputError as error:
        damage = max(search.fed_frame, job.from_frame), str(error)
    assert damage or search.fed_frame == job.run.frames, "the job was given too few of the run's files"
    last = piece(search.flush())
    last.too_short = search.too_short() if job.from_frame == 0 else []
    # Damage beyond the stretch is the next job's to report.
    last.damage = damage if damage and damage[0] < job.until_frame else None
    yield last
