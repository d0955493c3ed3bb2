"""The one way out: a record is committed to the ledger, and then handed to every listener."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from monitord.errors import InputError, MonitordError
from monitord.record.certificates import SIGNED
from monitord.record.ledger import LedgerWriter
from monitord.record.messages import Alarm, Message, Record, Seal, record_id
from monitord.stream.times import to_iso

MAX_UNSTORED = 200_000
"""Records that wait in memory for a full disk: weeks of a busy watch."""

log = logging.getLogger(__name__)

Listener = Callable[[Message], None]


class Outbox:
    """Lives on the event loop. Listeners get records in seq order, and must neither block nor change them.

    While the ledger cannot be written, records go out with `seq: null`. They go out again, with the
    same id and their seq, once it has taken them.
    """

    def __init__(self, ledger: LedgerWriter) -> None:
        self.ledger = ledger
        self.station = ledger.station
        self.alarms: dict[str, str] = {}
        self.unstored: dict[str, Message] = {}
        self.published = ledger.head()
        """The seq and hash of the latest stored record that the listeners have had."""
        self.steady_s: Callable[[], float] = time.time
        self._cursors: dict[str, dict[str, Any]] = {}
        self._listeners: list[Listener] = []
        self._turn = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "ledger")

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def announce(self, message: Message) -> None:
        """Publish without storing: a heartbeat, or a status again."""
        message = self.ledger.stamped(message)
        for listener in tuple(self._listeners):
            try:
                listener(message)
            except Exception:
                log.exception("a listener failed on a %s message", message["type"])

    async def commit(
        self, records: Iterable[Record], cursors: Mapping[str, dict[str, Any]] | None = None
    ) -> list[Message]:
        """Store and publish, and return what went out. A record whose id is known is skipped."""
        # Shielded: a caller that is cancelled must not leave a stored record unpublished.
        return await asyncio.shield(self._commit([record.message() for record in records], cursors or {}))

    async def alarm(self, name: str, detail: str | None) -> None:
        """Raise an alarm, or end it with None. Only a change is recorded."""
        if changes := self._alarm_change(name, detail):
            await self.commit(changes)

    def _alarm_change(self, name: str, detail: str | None) -> list[Alarm]:
        was_active = name in self.alarms
        if detail is None:
            self.alarms.pop(name, None)
        else:
            self.alarms[name] = detail
        if was_active == (detail is not None):
            return []
        log.warning("alarm %s: %s", name, detail or "ended")
        now_ns = time.time_ns()
        return [
            Alarm(
                id=record_id("alarm", name, now_ns),
                steady_s=self.steady_s(),
                time=to_iso(now_ns),
                name=name,
                active=detail is not None,
                detail=detail or "",
            )
        ]

    async def _commit(self, messages: list[Message], cursors: Mapping[str, dict[str, Any]]) -> list[Message]:
        async with self._turn:
            self._cursors.update(cursors)
            try:
                out = await self._store([*self.unstored.values(), *messages])
                self.unstored.clear()
                self._cursors.clear()
                messages = []
                self._publish(out)
                if ended := self._alarm_change("ledger", None):
                    self._publish(await self._store([alarm.message() for alarm in ended]))
            except InputError as error:
                alarms = self._alarm_change("ledger", f"records are not being stored: {error}")
                out = self._hold([*messages, *(alarm.message() for alarm in alarms)])
                self._publish(out)
            return out

    def _publish(self, messages: list[Message]) -> None:
        for message in messages:
            self.announce(message)
        self.published = self.ledger.written

    async def _store(self, messages: list[Message]) -> list[Message]:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self.ledger.append, messages, self._cursors)

    def _hold(self, messages: list[Message]) -> list[Message]:
        if len(self.unstored) > MAX_UNSTORED:
            raise MonitordError(
                f"{len(self.unstored):,} records could not be stored: {self.alarms['ledger']}"
            )
        new = {message["id"]: message for message in messages if message["id"] not in self.unstored}
        self.unstored.update(new)
        # A certificate means nothing until it is signed into the chain.
        return [self.ledger.stamped(message) for message in new.values() if message["type"] not in SIGNED]

    async def seal(self) -> None:
        """A last try for whatever is unstored, and a signature over whatever is unsigned."""
        await self.commit([])
        if not self.unstored and (last := self.ledger.latest()) and last["type"] not in SIGNED:
            now = to_iso(time.time_ns())
            await self.commit([Seal(id=record_id("seal", last["id"]), steady_s=self.steady_s(), time=now)])

    async def close(self) -> None:
        async with self._turn:
            self._thread.shutdown()
            self.ledger.close()
