"""One source at work: an ingest loop that fills reels, and a search loop that follows it."""

import asyncio
import contextlib
import logging
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from monitord.detect.base import Criterion
from monitord.pipeline.certifier import SEARCH_STAGES
from monitord.pipeline.intake import Intake
from monitord.pipeline.reel import Reel
from monitord.pipeline.search import warm_up
from monitord.pipeline.searcher import Outcome, Searcher
from monitord.pipeline.station import SourceState, Station
from monitord.record.messages import Record, SourceHealth
from monitord.sources.base import Source
from monitord.stream.blocks import Break, Capture, Format, Resume
from monitord.stream.times import to_iso
from monitord.text import printable

_MAX_REELS = 1000
_CURSOR_S = 1.0
_CATCH_UP_S = 10.0
"""How long a stop searches a backlog of files. What is left waits in the archive for the next run."""
_READ_AHEAD_S = 2.0
"""How long a stop waits for the samples that would settle the open calls of a source of files."""
_BATCH_BYTES_PER_S, _BATCH_S = 4 * 2**20, 0.5
"""A stream heavier than this is searched in batches of at least that length."""

log = logging.getLogger(__name__)
T = TypeVar("T")


class Feed:
    def __init__(
        self,
        station: Station,
        state: SourceState,
        source: Source,
        formats: list[Format],
        criteria_for: Callable[[Format], list[Criterion]],
    ) -> None:
        self.state = state
        self.failed = False
        """An input could not be read."""
        self._station, self._outbox, self._source = station, station.outbox, source
        self._intake = Intake(station.outbox.ledger, state.name, source.live, criteria_for)
        self._expected = [(fmt, criteria_for(fmt)) for fmt in formats[:1] if source.speed]
        self.warm = False
        self._reels: deque[Reel] = deque()
        self._resume: Resume | None = None
        self._searcher: Searcher | None = None
        self._threads = {job: ThreadPoolExecutor(1, f"{state.name} {job}") for job in ("ingest", "search")}
        self._stop = threading.Event()
        self._arrived, self._searched = asyncio.Event(), asyncio.Event()
        self._pausing = self._paused = self._ingested = False
        self._frames, self._cursor_due_s = 0, 0.0
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._busy_s: dict[str, float] = {}

    @property
    def busy_since_s(self) -> float | None:
        """When the oldest step that is still under way began. Waiting for a source is no step."""
        return min(self._busy_s.values(), default=None)

    @contextlib.contextmanager
    def _busy(self, job: str) -> Iterator[None]:
        self._busy_s[job] = time.monotonic()
        try:
            yield
        finally:
            del self._busy_s[job]

    async def _in(self, job: str, function: Callable[..., T], *args: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads[job], function, *args)

    async def recover(self) -> None:
        """Account for the time since the last run. It comes before any service reads the ledger."""
        reels, self._resume, downtime = await self._in("ingest", self._intake.recover)
        self._reels.extend(reels)
        await self._commit_intake(downtime)
        if self._intake.reel:
            self._heard()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._ingest())
                group.create_task(self._search())
        finally:
            self._stop.set()
            for thread in self._threads.values():
                await asyncio.to_thread(thread.shutdown)
        self.state.ended = True

    async def stop(self) -> None:
        """A live source is flushed. Files are read a little further, so that no call is cut in two."""
        if self._source.live:
            self._stop.set()
            return
        deadline_s, calm = time.monotonic() + _CATCH_UP_S, 0
        while calm < 3 and time.monotonic() < deadline_s and not self.state.ended:
            calm = calm + 1 if self.lag_s < 1 or not self._source.speed else 0
            await asyncio.sleep(0.05)
        self._pausing, self._source.speed = True, 0
        self._arrived.set()

    async def _ingest(self) -> None:
        events = self._source.events(self._stop, self._resume)
        try:
            while admitted := await self._in("ingest", self._next, events):
                for event in admitted:
                    await self._take(event)
        finally:
            self._stop.set()
            await self._in("ingest", events.close)
        if self._paused and self._intake.reel and not self._intake.reel.closed:
            await self._in("ingest", self._intake.reel.sync)
        else:
            for event in self._intake.admit(Break(None)):
                await self._take(event)
            await self._commit_intake(await self._in("ingest", self._intake.finish))
        self._ingested = True
        self._arrived.set()

    def _next(self, events: Iterator[Capture | Break]) -> list[Capture | Break]:
        return next(filter(None, map(self._intake.admit, events)), [])

    async def _take(self, event: Capture | Break) -> None:
        with self._busy("ingest"):
            arrival = await self._in("ingest", self._intake.take, event)
        if isinstance(event, Break):
            self.failed |= event.failed
            if event.cause or event.failed:
                log.warning(
                    "%s: %s", self.state.name, printable(": ".join(filter(None, [event.cause, event.detail])))
                )
        if arrival.records or isinstance(event, Break):
            await self._commit_intake(arrival.records)
        if arrival.opened:
            self._reels.append(arrival.opened)
        if isinstance(event, Capture) and (reel := self._intake.reel):
            for at in range(0, len(event.samples), reel.capacity // 4):
                await self._room(reel)
                with self._busy("ingest"):
                    await self._in("ingest", reel.write, event.samples[at : at + reel.capacity // 4])
                self._arrived.set()
            self._frames += len(event.samples)
            self._heard()
            await self._outbox.alarm(f"archive of {self.state.name}", reel.failure)
        self._arrived.set()

    async def _commit_intake(self, records: list[Record]) -> None:
        with self._busy("ingest"):
            await self._outbox.commit(records, {self._intake.cursor_name: self._intake.cursor()})
        self.state.outage = self._intake.outage

    def _heard(self) -> None:
        present, state = self._intake.present(), self.state
        state.heard_steady_s, state.heard_monotonic_s = present.steady_ns / 1e9, time.monotonic()
        state.step_s = None if present.time_ns is None else (present.time_ns - present.steady_ns) / 1e9

    async def _room(self, reel: Reel) -> None:
        """A paced source never waits for the search, which catches up from the archive."""
        while not self._paused and (
            len(self._reels) > _MAX_REELS
            or (not self._source.speed and self.lag_s > reel.epoch.format.seconds(reel.capacity // 2))
        ):
            self._searched.clear()
            await self._searched.wait()

    @property
    def lag_s(self) -> float:
        """Seconds of samples received and not yet searched."""
        searcher = self._searcher
        return sum(
            reel.epoch.format.seconds(
                max(searcher.waiting_frames, 0) if searcher and searcher.reel is reel else reel.received_frame
            )
            for reel in self._reels
        )

    async def warm_up(self) -> None:
        for fmt, criteria in () if self.warm else self._expected:
            with self._busy("search"):
                await self._in("search", warm_up, fmt, criteria)
        self.warm = True

    async def _search(self) -> None:
        await self.warm_up()
        cursor = (await self._in("search", self._outbox.ledger.cursors)).get(self.state.name, {})
        while await self._until(lambda: bool(self._reels) or self._ingested or self._pausing) and self._reels:
            searcher = await self._in("search", Searcher, self._reels[0], self._station, self.state, cursor)
            self._searcher = searcher
            await self._follow(searcher)
            if self._pausing:
                break
            self._reels.popleft()
            self._searched.set()
        self._paused = self._pausing
        self._stop.set()
        self._searched.set()

    async def _follow(self, searcher: Searcher) -> None:
        reel, fmt = searcher.reel, searcher.reel.epoch.format
        batch = fmt.frames(_BATCH_S) if fmt.frame_bytes * fmt.rate_hz > _BATCH_BYTES_PER_S else 1
        batch = min(batch, reel.capacity // 4)

        def ready() -> bool:
            return searcher.waiting_frames >= batch or reel.closed

        while not searcher.finished:
            await self._until(lambda: ready() or self._pausing)
            if self._pausing:
                searcher.pause()
                if not await self._until(ready, _READ_AHEAD_S):
                    self._stop.set()  # No more samples come, so the epoch is closed and flushed.
                    await self._until(ready)
            with self._busy("search"):
                await self._commit(await self._in("search", searcher.step))
            if searcher.paused and not (reel.closed and searcher.waiting_frames <= reel.capacity):
                return

    async def _until(self, condition: Callable[[], bool], timeout_s: float | None = None) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    self._arrived.clear()
                    await self._arrived.wait()
        return condition()

    async def _commit(self, outcome: Outcome) -> None:
        if outcome.records or time.monotonic() >= self._cursor_due_s:
            await self._outbox.commit(outcome.records, {self.state.name: outcome.cursor})
            self._cursor_due_s = time.monotonic() + _CURSOR_S
        self.state.progress = outcome.progress
        self.state.faulty = {
            channel: fault.cause for fault in outcome.open_faults for channel in fault.channels
        }
        for name, counts in outcome.counts.items():
            self._counts[name].update(counts)
        self._searched.set()
        for hook in self._station.after_step:
            await hook()

    def health(self) -> SourceHealth:
        state, progress = self.state, self.state.progress
        return SourceHealth(
            channels=progress.epoch.format.channels if progress else None,
            faulty={str(cause): count for cause, count in Counter(state.faulty.values()).items()},
            outage=state.outage,
            ended=state.ended,
            lag_s=round(self.lag_s, 3),
            searched=to_iso(progress.epoch.end_at(progress.searched_frame).time_ns) if progress else None,
            frames=self._frames,
            malformed=self._source.malformed,
            counts={
                name: {stage: int(counts[stage]) for stage in SEARCH_STAGES}
                for name, counts in self._counts.items()
            },
        )
