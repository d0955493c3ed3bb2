"""The operator's watch in a running daemon: mitigation state, encounters, navigation and noise."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import Mapping
from math import inf
from typing import Any, Self

from monitord.daemon.chart import Chart
from monitord.daemon.frontier import Frontier
from monitord.daemon.noise import NoiseService
from monitord.pipeline.station import SourceState, Station
from monitord.record.messages import Message, record_id
from monitord.record.watch_messages import Encounter, Status
from monitord.watch.encounters import LONGEST_S, Encounters
from monitord.watch.history import History, seq_before
from monitord.watch.mitigation import Mitigation, valid_until
from monitord.watch.profile import Profile
from monitord.watch.reviews import is_call
from monitord.watch.settings import (
    CalibrationSettings,
    MitigationSettings,
    NavigationSettings,
    PlacementSettings,
    SiteSettings,
)

REPEAT_S = 1.0

log = logging.getLogger(__name__)


class WatchService:
    """Enter it before the sources start, and leave it after they are flushed."""

    def __init__(
        self,
        station: Station,
        *,
        mitigation: MitigationSettings | None,
        navigation: NavigationSettings | None,
        site: SiteSettings | None,
        placements: Mapping[str, PlacementSettings],
        calibrations: Mapping[str, CalibrationSettings],
    ) -> None:
        self.profile = mitigation.load() if mitigation else None
        self._station, self._outbox = station, station.outbox
        self._chart = Chart(station, navigation, site, placements, self.profile)
        self._towed = {name for name, placement in placements.items() if placement.towed}
        self._calibrations = calibrations
        self._encounters = Encounters(station.outbox.ledger)
        self._mitigation: tuple[Mitigation, Frontier] | None = None
        self._history: History | None = None
        self._flushed: dict[str, int] = {}
        self._stored: Message | None = None
        self._status: Message | None = None
        self._inbox: deque[Message] = deque()
        self._unstored: set[str] = set()
        self._turn, self._wake = asyncio.Lock(), asyncio.Event()
        self._stack = contextlib.AsyncExitStack()

    @property
    def status(self) -> Message | None:
        """The message that was last published."""
        return self._status

    def plan(self) -> dict[str, Any]:
        """The ship, the sensors, the pile and the zones, as JSON values."""
        return self._chart.plan()

    async def __aenter__(self) -> Self:
        station = self._station
        async with contextlib.AsyncExitStack() as stack:
            missed = await asyncio.to_thread(self._load)
            stack.enter_context(self._outbox.listening(self._hear))
            await self._outbox.commit(missed)
            await stack.enter_async_context(self._chart)
            if self._calibrations:
                await stack.enter_async_context(NoiseService(station, self._calibrations))
            station.after_step.append(self._step)
            stack.callback(station.after_step.remove, self._step)
            ticking = asyncio.create_task(self._tick())
            stack.push_async_callback(self._finish, ticking)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def _load(self) -> list[Encounter]:
        ledger, sources = self._outbox.ledger, self._station.sources
        if self.profile:
            history = self._history = History(self.profile, sources, self._towed, ledger.get)
            history.load(ledger)
            self._stored = ledger.latest("status")
            self._mitigation = (
                Mitigation(history, ledger.ledger_id, self._stored),
                Frontier(self._station, history.cover),
            )
        # A crash may have come between the last review and what it changes.
        self._inbox.extend(filter(None, [ledger.latest("review")]))
        return self._encounters.load(seq_before(ledger, sources, LONGEST_S))

    def _hear(self, message: Message) -> None:
        kind = message["type"]
        if kind == "status":
            if self._stored and message["id"] == self._stored["id"]:
                self._stored = message
            self._status = message
        elif kind != "heartbeat":
            if self._history:
                self._history.add(message)
            if kind == "certificate" and message["last"]:
                self._flushed[message["source"]] = message["epoch"]
            if kind == "review" and message["seq"]:
                self._inbox.append(message)
            elif kind != "set_aside" and is_call(message):
                self._hear_call(message)
            if kind in ("review", "operation"):
                self._wake.set()

    def _hear_call(self, call: Message) -> None:
        """While the disk is full a call comes without a seq, and later again with one."""
        if call["id"] in self._unstored:
            self._unstored.remove(call["id"])
            return
        if call["seq"] is None:
            self._unstored.add(call["id"])
        self._inbox.append(call)

    async def _tick(self) -> None:
        while True:
            try:
                await self._step(repeat=True)
            except Exception:
                # The last status expires by itself, which is the safe way to fail.
                log.exception("the mitigation state could not be brought up to date")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(REPEAT_S):
                    await self._wake.wait()
            self._wake.clear()

    async def _finish(self, ticking: asyncio.Task[None]) -> None:
        async with self._turn:
            ticking.cancel()
        await asyncio.wait([ticking])
        await self._step()
        self._status = None

    async def _step(self, repeat: bool = False) -> None:
        async with self._turn:
            if self._mitigation:
                await self._advance(*self._mitigation, repeat)
            await self._group_calls()

    async def _advance(self, mitigation: Mitigation, frontier: Frontier, repeat: bool) -> None:
        if not frontier.ready:
            if repeat and frontier.overdue:
                self._announce_waiting(mitigation.history.profile)
            return
        present = frontier.present()
        if lags := frontier.lags(present):
            await self._outbox.commit(lags)
            present = frontier.present()
        if changes := mitigation.advance(present):
            self._stored = changes[-1].message()
            await self._outbox.commit(changes)
        elif self._stored and (repeat or self._status is None):
            fresh = {"time": present.iso(present.steady_s), "remaining_s": mitigation.remaining_s(present)}
            self._outbox.announce({**self._stored, **fresh, "valid_until": valid_until()})

    def _announce_waiting(self, profile: Profile) -> None:
        """The stream has no time yet, so this is not stored."""
        now_s = time.time()
        waiting = Status(
            id=record_id(self._outbox.ledger.ledger_id, "waiting"),
            steady_s=now_s,
            time=None,
            state="deaf",
            reason="no samples yet",
            valid_until=valid_until(),
            profile=profile.name,
            not_covered=profile.permit_species,
        )
        self._outbox.announce(waiting.message())

    async def _group_calls(self) -> None:
        # Taken before the inbox is emptied, so that no encounter closes ahead of a call that waits there.
        settled_s, records = self._settled_s(), []
        while self._inbox:
            message = self._inbox.popleft()
            if message["type"] != "review":
                records += self._encounters.add(message)
                continue
            await self._outbox.commit(records)
            records = await asyncio.to_thread(self._encounters.review, message)
        states = self._station.sources.values()
        ended = all(state.ended and not state.live and self._is_flushed(state) for state in states)
        if records := records + self._encounters.close(settled_s, ended and settled_s > -inf):
            await self._outbox.commit(records)

    def _is_flushed(self, state: SourceState) -> bool:
        """A source that was stopped in the middle of a file has ended too, but its epoch goes on."""
        return state.progress is None or self._flushed.get(state.name) == state.progress.epoch.number

    def _settled_s(self) -> float:
        """Every call before this time has been heard of."""
        states, settled_s = self._station.sources.values(), self._station.now()[0]
        for state in states:
            if (progress := state.progress) and not self._is_flushed(state):
                settled_s = min(settled_s, progress.epoch.at(progress.settled_frame).steady_ns / 1e9)
            elif not progress and not (state.ended or state.outage):
                return -inf
        return settled_s if any(state.progress or state.live for state in states) else -inf
