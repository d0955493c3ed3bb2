"""What a page shows of the last hours. It is kept in memory, so the ledger's size does not matter."""

import time
from collections import defaultdict
from itertools import islice
from math import inf
from operator import itemgetter
from typing import Any

from monitord.record.ledger import Ledger
from monitord.record.messages import Message, time_of
from monitord.stream.times import from_iso
from monitord.watch.duty import Shift
from monitord.watch.reviews import Reviews, is_call

MAX_CALLS = 200
"""Of each species, so that a school of dolphins cannot push out one whale."""
MAX_ENCOUNTERS = 50

_MAX_GAPS = 100
_RECALLED = {"detection": 2000, "set_aside": 200, "encounter": 200, "gap": 200, "hearing": 100, "noise": 20}
_CALL_FIELDS = (
    "id", "type", "action", "source", "channel", "steady_s", "steady_end_s", "low_hz", "high_hz",
    "bearing_deg", "bearing_error_deg", "bearing_ambiguous", "true_bearing_deg", "heading_deg",
    "position_m", "offset_m", "latitude", "longitude",
)  # fmt: skip


def _keep(table: dict[str, Message], key: str, message: Message, most: int) -> None:
    table[key] = message
    if len(table) > most:
        del table[next(iter(table))]


class Recent:
    """Lives on the event loop. A message that comes twice changes nothing."""

    def __init__(self, ledger: Ledger) -> None:
        self.status: Message | None = None
        self.heartbeat: Message | None = None
        self.shift = Shift()
        self.hearing: dict[str, dict[str, Message]] = defaultdict(dict)
        self.noise: dict[str, Message] = {}
        self.gaps: dict[str, dict[str, Message]] = defaultdict(dict)
        self.version = time.time_ns() // 10**6
        """Changes with the calls and their verdicts, and differs from run to run."""
        self._ledger = ledger
        self._status_heard_s = self._status_expires_s = -inf
        self._calls: dict[tuple[str, str], dict[str, Message]] = defaultdict(dict)
        self._encounters: dict[str, Message] = {}
        self._fetched: dict[str, Message | None] = {}
        """The first and the best call of each encounter, which may be older than those above."""
        self._reviews = Reviews()
        self._operations: set[str] = set()

    def recall(self) -> None:
        """The ledger's latest records of each kind, and the best call of each encounter among them."""
        ledger = self._ledger
        found = {
            kind: list(islice(ledger.select(kind, newest_first=True), most))
            for kind, most in _RECALLED.items()
        }
        best = filter(None, map(ledger.get, {each["detection"] for each in found["encounter"]}))
        messages = [*best, *(message for messages in found.values() for message in messages)]
        oldest = min((each["seq"] for each in messages if is_call(each)), default=0)
        messages += [*ledger.select("operation"), *ledger.select("review", after_seq=oldest)]
        for message in sorted(messages, key=itemgetter("seq")):
            self.hear(message)

    def hear(self, message: Message) -> None:
        kind = message["type"]
        if kind == "status":
            # Counted from here on the monotonic clock, which no step of the host's can turn back.
            self.status, self._status_heard_s = message, time.monotonic()
            valid_s = (from_iso(message["valid_until"]) - time.time_ns()) / 1e9
            self._status_expires_s = self._status_heard_s + valid_s
        elif kind == "heartbeat":
            self.heartbeat = message
        elif kind == "hearing":
            self.hearing[message["source"]][message["detector"]] = message
        elif kind == "noise":
            self.noise[message["source"]] = message
        elif kind == "gap":
            _keep(self.gaps[message["source"]], message["gap_id"], message, _MAX_GAPS)
        elif kind == "operation" and message["id"] not in self._operations:
            self._operations.add(message["id"])
            self.shift = self.shift.after(message)
        if is_call(message):
            _keep(self._calls[kind, message["species"]], message["id"], message, MAX_CALLS)
        elif kind == "review":
            self._reviews.add(message)
        elif kind == "encounter":
            self._add_encounter(message)
        else:
            return
        self.version += 1

    def _add_encounter(self, message: Message) -> None:
        key = message["encounter_id"]
        if key in self._encounters and self._encounters[key]["phase"] == "closed":
            message = {**message, "phase": "closed"}
        self._encounters[key] = message
        closed = [key for key, each in self._encounters.items() if each["phase"] == "closed"]
        for old in closed[:-MAX_ENCOUNTERS]:
            del self._encounters[old]

    def fresh_status(self) -> Message | None:
        """With its `age_s`, and the `valid_s` that it has left. None once it has expired."""
        now_s = time.monotonic()
        if self.status is None or now_s >= self._status_expires_s:
            return None
        ages = {"age_s": now_s - self._status_heard_s, "valid_s": self._status_expires_s - now_s}
        return {**self.status, **ages}

    def call(self, call_id: str) -> Message | None:
        """Also one that a full disk keeps out of the ledger."""
        kept = (calls[call_id] for calls in self._calls.values() if call_id in calls)
        record = next(kept, None) or self._ledger.get(call_id)
        return record if record and is_call(record) else None

    def _brief(self, call: Message) -> dict[str, Any]:
        fields = {name: call[name] for name in _CALL_FIELDS if call.get(name) is not None}
        return {**fields, "time": time_of(call), **vars(self._reviews.of(call))}

    def docket(self) -> dict[str, Any]:
        """The encounters, latest first, and the calls with their verdicts."""
        ids = {each[key] for each in self._encounters.values() for key in ("first_id", "detection")}
        self._fetched = {call_id: self._fetched.get(call_id) or self.call(call_id) for call_id in ids}
        left = {kind: list(calls.values()) for kind, calls in self._calls.items()}
        calls = {call["id"]: call for kept in left.values() for call in kept}
        encounters = []
        for encounter in reversed(self._encounters.values()):
            first, best = self._fetched[encounter["first_id"]], self._fetched[encounter["detection"]]
            if first and best:
                alone = first["type"] == "set_aside"
                own = [] if alone else _split_off(left.get((first["type"], first["species"]), []), first)
                encounters.append(_listed(encounter, first, own or [best]))
                calls.setdefault(best["id"], best)
        return {
            "version": self.version,
            "encounters": encounters,
            "calls": [*map(self._brief, calls.values())],
        }


def _listed(encounter: Message, first: Message, calls: list[Message]) -> dict[str, Any]:
    """An open encounter's record does not count the calls that came after it."""
    closed = encounter["phase"] == "closed"
    return {
        **{name: encounter[name] for name in ("species", "review", "phase", "first_call")},
        "id": encounter["encounter_id"],
        "steady_s": first["steady_s"],
        "count": encounter["calls"] if closed else len(calls),
        "more": not closed and calls[0]["id"] != first["id"],
        "calls": [call["id"] for call in calls],
    }


def _split_off(calls: list[Message], first: Message) -> list[Message]:
    """Take from the end of `calls` those that were recorded from `first` on."""
    own = []
    while calls and (calls[-1]["seq"] or inf) >= (first["seq"] or inf):
        own.append(calls.pop())
        if own[-1]["id"] == first["id"]:
            break
    return own[::-1]
