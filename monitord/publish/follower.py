"""Following one station: what is new, what is missing, and what its state is. No input or output here."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from monitord.publish import wire
from monitord.publish.order import SeqSet, StatusOrder, expired
from monitord.record.messages import Message
from monitord.stream.times import to_iso

ASK_AGAIN_S = 2.0, 30.0
"""The first and the longest wait for a page."""


@dataclass
class Position:
    """What has been handed out of one ledger."""

    origin: int | None
    """Records after this seq are owed. None until the first sign of where the ledger stands."""
    seen: list[tuple[int, int]] = field(default_factory=list)
    unstored: set[str] = field(default_factory=set)
    """The ids of records that were handed out before they had a seq."""

    @classmethod
    def after(cls, seq: int | None) -> Self:
        return cls(seq, [(1, seq)] if seq else [])

    @property
    def highest(self) -> int:
        return self.seen[-1][1] if self.seen else 0


def local(station: str | None, kind: str, **fields: object) -> Message:
    """A message of the client's own."""
    now = to_iso(time.time_ns())
    return {"type": kind, "schema": 1, "station": station, "seq": None, "time": now, **fields, "local": True}


def alarm(station: str | None, name: str, detail: str, active: bool = True) -> Message:
    return local(station, "alarm", name=name, active=active, detail=detail)


class Follower:
    """Each method yields lazily, so that the position never runs ahead of what has been handed out."""

    def __init__(self, station: str, positions: dict[str, Position], origin: int | None) -> None:
        self.station = station
        self.positions = positions
        """By ledger_id, the present one last."""
        self.ledger_id = next(reversed(positions), None)
        self.quiet_s = 0.0
        self.silent = False
        self._first_origin = origin
        self._head = 0
        self._least_head = positions[self.ledger_id].highest if self.ledger_id else 0
        self._statuses: dict[str, StatusOrder] = {}
        self._status: Message | None = None
        self._ask_s, self._patience_s = 0.0, ASK_AGAIN_S[0]

    @property
    def _position(self) -> Position:
        assert self.ledger_id
        return self.positions[self.ledger_id]

    @property
    def seq(self) -> int | None:
        if self.ledger_id is None or self._position.origin is None:
            return None
        return SeqSet(self._position.seen).reach(self._position.origin)

    @property
    def status(self) -> Message | None:
        status = self._status
        return status if status and (status.get("offline") or not expired(status)) else None

    def take(self, message: Message) -> Iterator[Message]:
        kind = message["type"]
        if kind == "status" and (
            message.get("offline") or self.ledger_id not in (None, message["ledger_id"])
        ):
            # A broker may retain a status from a ledger that is long gone.
            if message.get("offline") and message != self._status:
                self._order(message).offer(message)
                self._status = message
                yield message
        elif kind == "test":
            yield message
        else:
            yield from self._follow(message["ledger_id"])
            if kind == "page":
                yield from self._take_page(message)
            elif kind == "heartbeat":
                yield from self._take_heartbeat(message)
            else:
                if message.get("late"):
                    # The station is sending its backlog, so a request would only double the traffic.
                    self._ask_s = max(self._ask_s, time.monotonic() + ASK_AGAIN_S[0])
                yield from self._take_record(message)

    def _order(self, status: Message) -> StatusOrder:
        return self._statuses.setdefault(status["ledger_id"], StatusOrder())

    def _follow(self, ledger_id: str) -> Iterator[Message]:
        if ledger_id == self.ledger_id:
            return
        previous, known = self.ledger_id, self.positions.pop(ledger_id, None)
        self.positions[ledger_id] = known or Position.after(0 if previous else self._first_origin)
        self.ledger_id, self._head, self._ask_s = ledger_id, 0, 0.0
        self._least_head = self._position.highest
        if previous and not known:
            yield alarm(
                self.station, "new ledger", f"{ledger_id} replaces {previous}; following it from seq 1"
            )

    def _reached(self, seq: int, origin: int) -> None:
        self._head = max(self._head, seq)
        if self._position.origin is None:
            self._position.origin = origin

    def _take_heartbeat(self, heartbeat: Message) -> Iterator[Message]:
        seq, expected = heartbeat["seq"], self._least_head
        self._least_head, self.quiet_s = seq, 0.0
        if seq < expected:
            # New records would take seqs that count as seen, and be dropped.
            self.positions[heartbeat["ledger_id"]], self._head = Position.after(0), 0
            self._statuses.clear()
            yield alarm(
                self.station, "ledger rewound", f"it ends at seq {seq}, not {expected}; starting over"
            )
        self._reached(seq, seq)
        if self._status and self._status.get("offline"):
            yield self._unknown("the station is running, and has sent no status")
        if self.silent:
            self.silent = False
            self.ask_now()
            yield alarm(self.station, "silent", "heartbeats are back", active=False)
        yield heartbeat

    def _take_page(self, page: Message) -> Iterator[Message]:
        hole = self._hole()
        self.ask_now()
        for record in page["records"]:
            yield from self._take_record(wire.late(record))
        if hole and hole[0] == page["after_seq"] and hole[1] - 1 <= page["seq"] and not page["records"]:
            self._position.origin = hole[1] - 1
            yield alarm(self.station, "records lost", f"the ledger lacks seq {hole[0] + 1} to {hole[1] - 1}")

    def _take_record(self, record: Message) -> Iterator[Message]:
        new = self._mark(record)
        if record["type"] != "status":
            yield from [record] * new
            return
        if self._order(record).offer(record) and not expired(record):
            shown, self._status = self._status, record
            if not shown or (shown["id"], shown["state"]) != (record["id"], record["state"]):
                yield record
            return
        if new:
            yield {**record, "type": "past_status"}
        if self._order(record).present is record and (self._status or new):
            yield self._unknown("the status had expired when it came")

    def _mark(self, record: Message) -> bool:
        """Whether the record is new."""
        position, key, seq = self._position, record["id"], record["seq"]
        new = key not in position.unstored
        if seq is None:
            position.unstored.add(key)
            return new
        position.unstored.discard(key)
        # A repeated status or a late record says nothing of where the ledger stands now.
        if position.origin is not None or not (record.get("late") or record["type"] == "status"):
            self._reached(seq, seq - 1)
        seen = SeqSet(position.seen)
        new = new and seq not in seen
        seen.add(seq)
        position.seen = seen.runs
        return new

    def _unknown(self, reason: str) -> Message:
        self._status = None
        return local(self.station, "status", state="unknown", reason=reason)

    def wait(self, waited_s: float, silence_s: float) -> Iterator[Message]:
        """Let time pass. Only time spent listening counts, so a slow reader raises no false alarm."""
        self.quiet_s += waited_s
        working = self._status and not self._status.get("offline")
        if self.quiet_s > silence_s and not self.silent:
            self.silent = True
            if working:
                yield self._unknown("heartbeats have stopped")
            yield alarm(self.station, "silent", f"no heartbeat for {silence_s:g} s")
        elif working and not self.status:
            yield self._unknown("the last status has expired")

    def _hole(self) -> tuple[int, int] | None:
        if self.ledger_id is None or self._position.origin is None:
            return None
        return SeqSet(self._position.seen).hole(self._position.origin, self._head)

    def ask_now(self) -> None:
        self._ask_s, self._patience_s = 0.0, ASK_AGAIN_S[0]

    def request(self) -> tuple[int, int] | None:
        """The hole to ask for, if it is time to."""
        now_s = time.monotonic()
        if now_s < self._ask_s or not (hole := self._hole()):
            return None
        self._ask_s, self._patience_s = now_s + self._patience_s, min(2 * self._patience_s, ASK_AGAIN_S[1])
        return hole
