"""The `[hearing]` service: publishes what each detector can hear, and says when noise masks it."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Annotated, Self

from pydantic import Field

from monitord.errors import UsageError
from monitord.pipeline.ears import INTERVAL_S, MASKING_DB, Ear, Limits
from monitord.pipeline.station import Progress, Station
from monitord.pipeline.trials import Trials
from monitord.record.messages import Hearing, Message, Record, record_id
from monitord.settings import Settings, nearest
from monitord.stream.blocks import Block
from monitord.stream.epoch import Epoch

_MAX_LAG_S = 15.0
_VOID_CREDIT_S = 2.0
_RECORDS_SEARCHED = 500

log = logging.getLogger(__name__)


class HearingSettings(Settings):
    """The `[hearing]` table."""

    enabled: bool = True
    interval_s: Annotated[float, Field(ge=1)] = INTERVAL_S
    """The stream time between two records for a detector, and the least between two injections."""
    cpu_share: Annotated[float, Field(gt=0, le=1)] = 0.03
    """Injections wait while they have had more than this share of the daemon's CPU time."""
    masking_db: Annotated[float, Field(ge=6)] = MASKING_DB
    """The rise of the noise floor that masks a channel."""
    limits_db: dict[str, float] = Field(default_factory=dict)
    """By detector name: it is masked too while it needs calls louder than this."""

    def check(self, detectors: Collection[str]) -> None:
        for name in self.limits_db.keys() - detectors:
            hint = nearest(name, list(detectors))
            raise UsageError(f"hearing.limits_db: no source runs {name!r}; the nearest valid one is {hint!r}")


class HearingService:
    """Injected calls exist only inside `Trials.measure`, which keeps nothing but their level and fate."""

    def __init__(
        self, settings: HearingSettings, station: Station, calibrations: Mapping[str, float | None]
    ) -> None:
        self._cpu_s = {False: 0.0, True: -_VOID_CREDIT_S}
        """What trials have cost, by whether the last were void. Routine ones cannot starve the others."""
        self._began_cpu_s = time.process_time()
        self._settings, self._station = settings, station
        self._ears = {
            source: {
                name: Ear(
                    Limits(
                        settings.interval_s,
                        settings.masking_db,
                        settings.limits_db.get(name),
                        calibrations.get(source),
                    )
                )
                for name in state.detectors
            }
            for source, state in station.sources.items()
        }
        self._early: dict[str, deque[tuple[Epoch, Block]]] = {name: deque(maxlen=64) for name in self._ears}
        self._due, self._turn, self._stop = asyncio.Event(), asyncio.Lock(), threading.Event()
        self._hooks = ExitStack()
        self._task: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        station = self._station
        standing = await asyncio.to_thread(self._standing)
        if not self._settings.enabled:
            lost = [message for message in standing if message["masked"] or message["lost_channels"]]
            await station.outbox.commit(map(self._released, lost))
            return self
        for message in standing:
            if ear := self._ears[message["source"]].get(message["detector"]):
                ear.resume(message)
        station.taps.append(self._tap)
        self._hooks.callback(station.taps.remove, self._tap)
        station.after_step.append(self._after_step)
        self._hooks.callback(station.after_step.remove, self._after_step)
        self._hooks.enter_context(station.outbox.listening(self._note))
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._hooks.close()
        self._stop.set()
        if self._task:
            self._task.cancel()
            with suppress(asyncio.CancelledError):
                await self._task

    def _standing(self) -> list[Message]:
        """Each detector's last word, from before the daemon stopped."""
        latest: dict[tuple[str, str], Message] = {}
        for source in self._ears:
            records = self._station.outbox.ledger.select("hearing", source=source, newest_first=True)
            for message in islice(records, _RECORDS_SEARCHED):
                latest.setdefault((source, message["detector"]), message)
        return list(latest.values())

    def _released(self, masked: Message) -> Hearing:
        """Nothing else would end a masking that is no longer measured."""
        return Hearing(
            id=record_id("hearing off", masked["id"]),
            **{
                key: masked[key] for key in ("source", "detector", "species", "reference", "steady_s", "time")
            },
            level_db=None,
            masked=False,
            levels_db=[],
            recall=[],
        )

    def _tap(self, epoch: Epoch, block: Block) -> list[Record]:
        """Masking is read in step with the search, so no time counts as heard before it is judged."""
        progress, waiting = self._station.sources[epoch.source].progress, self._early[epoch.source]
        # An epoch's criteria are known only after its first step.
        waiting.append((epoch, block))
        if progress is None or progress.epoch.number != epoch.number:
            return []
        blocks = [early for of_epoch, early in waiting if of_epoch.number == epoch.number]
        waiting.clear()
        ears = self._ears[epoch.source]
        return [
            record
            for criterion in progress.criteria
            for piece in blocks
            for record in ears[criterion.name].listen(epoch, criterion, piece)
        ]

    def _note(self, message: Message) -> None:
        if message["type"] == "detection" and (ear := self._ears[message["source"]].get(message["detector"])):
            ear.trials.real_calls.append((message["epoch"], message["start_frame"], message["end_frame"]))
        elif message.get("action") == "gear_in":
            for ears in self._ears.values():
                for ear in ears.values():
                    ear.deployed_s = message["steady_s"]

    async def _after_step(self) -> None:
        for source, ears in self._ears.items():
            for name, ear in ears.items():
                await self._station.outbox.alarm(f"masked: {source} {name}", ear.complaint)
        if not self._next():
            return
        if any(state.speed for state in self._station.sources.values()):
            self._due.set()
        else:
            # Sources read flat out can wait, and would be minutes further on before the trials were done.
            await self._measure_due()

    def _next(self) -> tuple[Trials, Progress] | None:
        """The trials that have waited longest. First ones need no spare time."""
        allowed_s = self._settings.cpu_share * (time.process_time() - self._began_cpu_s)
        ready: list[tuple[Trials, Progress]] = []
        for source, state in self._station.sources.items():
            if (progress := state.progress) and not state.ended and not state.outage:
                lag_s = progress.epoch.format.seconds(progress.received_frame - progress.searched_frame)
                if lag_s <= _MAX_LAG_S or not state.live:
                    each = (ear.trials for ear in self._ears[source].values())
                    afforded = (one for one in each if not one.curve or self._cpu_s[one.void] <= allowed_s)
                    ready += [(one, progress) for one in afforded if one.is_due(progress)]
        return min(ready, key=lambda pair: (not pair[0].void, pair[0].turn), default=None)

    async def _run(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            await self._measure_due()

    async def _measure_due(self) -> None:
        async with self._turn:
            if chosen := self._next():
                await asyncio.to_thread(self._measure, *chosen)

    def _measure(self, trials: Trials, progress: Progress) -> None:
        began_s, account = time.thread_time(), bool(trials.curve) and trials.void
        try:
            trials.measure(progress, self._stop.is_set)
        except Exception:
            # The watch goes on, and so does the reading of the noise.
            log.exception("could not measure the hearing of source %s", progress.epoch.source)
        finally:
            self._cpu_s[account] += time.thread_time() - began_s
