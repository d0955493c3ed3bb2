"""The unit of work of a search: one stretch, from its index or from its files."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from monitord.errors import UsageError
from monitord.offline.search.peaks import PICK, best_in_bins
from monitord.offline.search.query import Query
from monitord.offline.search.store import Draft, open_entry
from monitord.offline.search.stretch import Conditioner, Stretch
from monitord.sieve import Sieve
from monitord.stream.health import Fault

MAX_PICKS = 1_000_000


@dataclass(frozen=True)
class Job:
    stretch: Stretch
    query: Query
    threshold: float
    starts: range
    """The windows that it decides."""
    index: Path | None

    def identity(self) -> object:
        query = self.query
        return [self.stretch.identity, query.template.tobytes().hex(), query.bin, self.threshold, self.starts]


@dataclass
class Found:
    picks: list[tuple[int, int, int, float]]
    faults: list[Fault]
    problems: list[str] = field(default_factory=list)
    from_index: bool = False
    stored: bool = False


def search_stretch(job: Job) -> Found:
    if job.index and (entry := open_entry(job.index, job.stretch)):
        index, faults = entry
        return Found(_picks(job, index.matches(job.query.template, job.threshold)), faults, [], True, True)
    conditioner = Conditioner(job.stretch)
    if not job.index:
        return Found(_picks(job, _sieved(job, conditioner)), conditioner.faults, conditioner.problems)
    with closing(Draft(job.index, job.stretch, job.query)) as draft:
        picks = _picks(job, _sieved(job, conditioner, draft))
        # A file that could not be read, as on a share that dropped, may be readable next time.
        stored = not conditioner.problems and draft.keep(conditioner.faults)
    return Found(picks, conditioner.faults, conditioner.problems, False, stored)


def _sieved(job: Job, pieces: Iterable[np.ndarray], draft: Draft | None = None) -> Iterator[np.ndarray]:
    sieve = Sieve(job.query.template, job.threshold)
    for frames in pieces:
        if draft:
            draft.add(frames)
        yield sieve.push(frames)
    yield sieve.flush()


def _picks(job: Job, parts: Iterable[np.ndarray]) -> list[tuple[int, int, int, float]]:
    kept, count = [np.empty(0, PICK)], 0
    for matches in filter(len, parts):
        picks = np.ones(len(matches), PICK)
        picks["start"] = matches["start"] + job.stretch.frames.start
        picks["channel"], picks["score"] = matches["channel"], matches["score"]
        wanted = (job.starts.start <= picks["start"]) & (picks["start"] < job.starts.stop)
        kept.append(best_in_bins(picks[wanted], job.query.bin))
        if (count := count + len(kept[-1])) > MAX_PICKS:
            place = job.stretch.run.locate(0).path
            raise UsageError(
                f"over {MAX_PICKS:,} places near {place} reach {job.threshold:g}; raise --threshold"
            )
    return best_in_bins(np.concatenate(kept), job.query.bin).tolist()
