"""Cuts a scan's runs by time into stretches, and has workers search them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from monitord.offline.cluster import Workers
from monitord.offline.jobs import Job, Piece, search_job
from monitord.offline.journal import Journal
from monitord.pipeline.search import Search
from monitord.sources.runs import Run
from monitord.stream.blocks import Format

MAX_STRETCH_S = 3600
MAX_STRETCH_SAMPLES = 2**28
"""Some seconds of work, which is all that a lost worker or an interruption costs."""
_LEAST_LEAD_INS, _USUAL_LEAD_INS = 2, 10
"""A stretch repeats its lead-in. That is worth a third of the work only where cores would be idle."""
_READ_ON_S = 600
"""Every detector settles long before it has read this far past a stretch."""


def task_bytes(formats: Iterable[Format]) -> int:
    """Roughly the memory of one search."""
    return 2**28 + max((fmt.channels for fmt in formats), default=0) * 2**16


def frames_after(fmt: Format, lead_in_frames: int) -> int:
    """How far past a stretch its search may read."""
    return lead_in_frames + fmt.frames(_READ_ON_S)


def stretch_count(fmt: Format, frames: int, lead_in_frames: int, share_samples: int) -> int:
    """`share_samples` is one worker's part of the whole job."""
    usual = min(fmt.frames(MAX_STRETCH_S), MAX_STRETCH_SAMPLES // fmt.channels)
    length = min(max(usual, _USUAL_LEAD_INS * lead_in_frames), share_samples // fmt.channels + 1)
    return max(min(-(-frames // length), frames // (_LEAST_LEAD_INS * lead_in_frames + 1)), 1)


def stretches(run: Run, lead_in_frames: int, share_samples: int) -> list[tuple[int, int, Run]]:
    """Each one's first and last frame, and the files that it needs."""
    count = stretch_count(run.format, run.frames, lead_in_frames, share_samples)
    evenly = (run.frames * number // count - lead_in_frames for number in range(1, count))
    cuts = {run.next_entry(frame, run.frames // count) + lead_in_frames for frame in evenly}
    edges = [0, *sorted(cut for cut in cuts if cut < run.frames), run.frames]
    after = frames_after(run.format, lead_in_frames)
    return [(start, end, run.near(start - lead_in_frames, end + after)) for start, end in pairwise(edges)]


def _search_whole(job: Job) -> list[Piece]:
    return list(search_job(job))


def _identify(job: Job) -> object:
    return [job.run.identity(), job.from_frame, job.until_frame, [item.sha256 for item in job.criteria]]


class Parallel:
    """A scan's `execute`. The pieces are those of a serial search."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._lead_ins: dict[Format, int] = {}
        # A file that could not be read, as on a share that dropped, may be readable next time.
        self._journal = Journal(list[Piece], _identify, lambda pieces: not pieces[-1].damage)

    def __call__(self, jobs: Sequence[Job]) -> Iterator[Iterable[Piece]]:
        share = sum(job.run.frames * job.run.format.channels for job in jobs) // self._workers.size
        tasks = [(number, task) for number, job in enumerate(jobs) for task in self._split(job, share)]
        if len(tasks) == 1 and not self._workers.remote:
            yield search_job(jobs[0])
            return
        results = self._workers.map(_search_whole, (task for _, task in tasks), self._journal)
        for _, group in groupby(zip(tasks, results, strict=True), lambda pair: pair[0][0]):
            yield (piece for _, pieces in group for piece in pieces)

    def _split(self, job: Job, share_samples: int) -> list[Job]:
        fmt = job.run.format
        if fmt not in self._lead_ins:
            self._lead_ins[fmt] = Search(fmt, job.criteria).lead_in_frames
        return [
            replace(job, run=run, from_frame=start, until_frame=end)
            for start, end, run in stretches(job.run, self._lead_ins[fmt], share_samples)
        ]
