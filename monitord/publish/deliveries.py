"""What a broker has acknowledged, and what it is to be sent next."""

import json
import logging
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, PositiveInt, ValidationError

from monitord.publish import wire
from monitord.publish.order import SeqSet, StatusOrder, expired
from monitord.record.durable import write_whole
from monitord.record.messages import Message
from monitord.record.outbox import Outbox

MAX_CURRENT = 20_000
CURRENT_S = 10.0
"""A message that has waited longer joins the backlog, so that a slow link still carries news first."""

log = logging.getLogger(__name__)


class Parcel(NamedTuple):
    message: Message
    qos: int = 1
    retain: bool = False


class _Saved(BaseModel):
    ledger_id: str
    delivered: list[tuple[PositiveInt, PositiveInt]]


class Deliveries:
    """Two lanes. Current messages wait in memory; the backlog is whatever else the broker still lacks.

    So a record can be dropped from memory at any time, and is never lost by it.
    """

    def __init__(self, outbox: Outbox, path: Path) -> None:
        self._outbox = outbox
        self._ledger_id = outbox.ledger.ledger_id
        self._path = path
        self._head = self._backlog_end = outbox.ledger.head()[0]
        self._delivered = self._load()
        self._taken = SeqSet()
        """Delivered, or on its way over this connection."""
        self._saved, self._unsaved = self.state(), False
        self._online = False
        self._current: deque[tuple[float, Parcel]] = deque()
        self._statuses = StatusOrder()
        self._ever_unstored = set(outbox.unstored)
        self._unstored = {
            key: outbox.ledger.stamped(message)
            for key, message in outbox.unstored.items()
            if message["type"] != "certificate"
        }
        """Records that neither the ledger nor the broker has taken."""
        self._late: deque[Message] = deque()
        self._offline_owed = False

    def _load(self) -> SeqSet:
        """In any doubt everything is sent again: a double does no harm, and a hole does."""
        try:
            saved = _Saved.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return SeqSet()
        except (OSError, ValidationError):
            log.warning("%s is unreadable; the broker gets the whole ledger again", self._path)
            return SeqSet()
        fits = saved.ledger_id == self._ledger_id and all(last <= self._head for _, last in saved.delivered)
        return SeqSet(saved.delivered if fits else ())

    def state(self) -> str:
        return json.dumps({"ledger_id": self._ledger_id, "delivered": self._delivered.runs})

    def save(self, state: str) -> None:
        """Runs off the event loop."""
        if state == self._saved:
            return
        try:
            write_whole(self._path, state.encode())
            self._saved, self._unsaved = state, False
        except OSError as error:
            if not self._unsaved:
                log.warning("cannot save %s: %s; a restart will send some records twice", self._path, error)
            self._unsaved = True

    @property
    def undelivered(self) -> int:
        return self._head - len(self._delivered) + len(self._unstored)

    @property
    def behind(self) -> bool:
        return bool(self._late or self.to_read())

    @property
    def finished(self) -> bool:
        return not self.undelivered and not self._offline_owed

    def connect(self) -> None:
        self._online = True
        self._backlog_end = self._head
        self._taken = SeqSet(self._delivered.runs)
        self._late = deque(self._unstored.values())
        status = self._statuses.present
        if status and (status.get("offline") or not expired(status)):
            self._queue(Parcel(status, retain=True))

    def disconnect(self) -> None:
        self._online = False
        self._current.clear()

    def add(self, message: Message) -> None:
        """Take a message from the outbox."""
        present = message["type"] == "status" and self._statuses.offer(message)
        key, seq = message.get("id"), message.get("seq")
        if message.get("offline"):
            self._offline_owed = True
        elif key is None or not self._is_owed(key, seq):
            # Heartbeats and repeats go at QoS 0. A broker then keeps none of them for a subscriber that
            # is away, whose queue they would fill within minutes at the cost of records.
            self._queue(Parcel(message, qos=0, retain=present))
            return
        elif seq is None:
            self._ever_unstored.add(key)
            self._unstored[key] = message
        else:
            self._head = seq
            if key in self._ever_unstored:
                self._ever_unstored.remove(key)
                self._unstored.pop(key, None)
                self._backlog_end = seq
                return
        self._queue(Parcel(message, retain=present))

    def _is_owed(self, key: str, seq: int | None) -> bool:
        if seq is None:
            return key in self._outbox.unstored and key not in self._ever_unstored
        return seq > self._head

    def _queue(self, parcel: Parcel) -> None:
        if self._online:
            self._current.append((time.monotonic(), parcel))
            if len(self._current) > MAX_CURRENT:
                self._put_back(self._current.popleft()[1])

    def _put_back(self, parcel: Parcel) -> None:
        if parcel.qos and parcel.message["seq"] is None:
            self._late.append(parcel.message)
        elif parcel.qos:
            self._backlog_end = max(self._backlog_end, parcel.message["seq"])

    def next_current(self) -> Parcel | None:
        while self._current:
            queued_s, parcel = self._current.popleft()
            if time.monotonic() - queued_s > CURRENT_S and parcel.message is not self._statuses.present:
                self._put_back(parcel)
                continue
            if parcel.qos and parcel.message["seq"]:
                if parcel.message["seq"] in self._taken and not parcel.retain:
                    continue
                self._taken.add(parcel.message["seq"])
            return parcel
        return None

    def next_late(self) -> Parcel | None:
        while self._late:
            message = self._late.popleft()
            seq = message["seq"]
            if seq is None and message["id"] in self._unstored:
                return Parcel(wire.late(message))
            if seq is not None and seq not in self._taken:
                self._taken.add(seq)
                return Parcel(wire.late(message))
        return None

    def to_read(self) -> tuple[int, int] | None:
        """The seqs on either side of the records that the backlog needs from the ledger now."""
        return None if self._late else self._taken.hole(0, self._backlog_end)

    def refill(self, span: tuple[int, int], records: list[Message]) -> None:
        self._late.extend(records)
        if not records:
            log.warning("the ledger lacks seq %d to %d; run monitord verify", span[0] + 1, span[1] - 1)
            for seq in range(span[0] + 1, span[1]):
                self._taken.add(seq)

    def acknowledge(self, parcel: Parcel) -> None:
        message = parcel.message
        if message.get("offline"):
            self._offline_owed = False
        elif parcel.qos and message["seq"] is None:
            self._unstored.pop(message["id"], None)
        elif parcel.qos:
            self._delivered.add(message["seq"])
