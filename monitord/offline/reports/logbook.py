"""What happened in a period: effort, states, calls and operations, on one time scale."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from math import inf
from typing import NamedTuple

from monitord.offline.reports.effort import Effort
from monitord.offline.reports.period import Period, seconds
from monitord.record.archive import SPAN_S
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.stream.intervals import Interval, intersect, subtract, union
from monitord.watch.duty import Shift
from monitord.watch.reviews import Reviews, Verdict

_OWN_TYPES = ("status", "operation", "detection", "review")


class Stretch(NamedTuple):
    start_s: float
    end_s: float
    state: str
    reason: str


class Logbook:
    def __init__(self, ledger: Ledger, period: Period) -> None:
        self.period = period
        self._since_s = seconds(period.since) if period.since else -inf
        # Taken first: a record that is committed meanwhile is read twice, which changes nothing.
        self._seq = ledger.head()[0]
        self.effort = Effort(ledger, period)
        self.statuses: dict[str, tuple[float, Message]] = {}
        self.operations: dict[str, tuple[float, Message]] = {}
        self._opening = Shift()
        """Who was on watch, and what was firing, when the period began."""
        self._calls: list[tuple[float, int, str, str]] = []
        """Time, seq, id and species, which is all that a review depends on. There may be millions."""
        self.reviews = Reviews(period.reviews(ledger))
        self.running_until_s = -inf
        """The last time at which the watch is known to have been running."""
        standing = period.since and next(ledger.select("status", until=period.since, newest_first=True), None)
        for records in (
            [standing] if standing else [],
            period.select(ledger, "status"),
            ledger.select("operation", until=period.until),
            period.select(ledger, "detection"),
        ):
            for message in records:
                self._add(message)

    def catch_up(self, ledger: Ledger) -> None:
        """Take in what a running watch has recorded since."""
        after_seq, self._seq = self._seq, ledger.head()[0]
        for kind in (*Effort.TYPES, *_OWN_TYPES):
            for message in ledger.select(kind, after_seq=after_seq):
                (self._add if kind in _OWN_TYPES else self.effort.add)(message)

    def _add(self, message: Message) -> None:
        if message["type"] == "review":
            return self.reviews.add(message)
        if (time_s := self.period.start_s(message)) is None:
            return
        self.running_until_s = max(self.running_until_s, time_s)
        if message["type"] == "detection":
            if not self._calls or message["seq"] > self._calls[-1][1]:
                self._calls.append((time_s, message["seq"], message["id"], sys.intern(message["species"])))
        elif message["type"] == "operation" and not self.operations and time_s < self._since_s:
            self._opening = self._opening.after(message)
        else:
            (self.statuses if message["type"] == "status" else self.operations)[message["id"]] = (
                time_s,
                message,
            )

    def _times(self) -> list[float]:
        times = [time_s for span in self.effort.certified() for time_s in span]
        times += [time_s for hole in self.effort.holes.values() for time_s in hole[:2] if time_s < inf]
        times += [time_s for time_s, _ in chain(self.operations.values(), self.statuses.values())]
        return times + [call[0] for call in self._calls]

    def verdicts(self) -> Iterator[tuple[float, Verdict]]:
        """Each detection's time, and what the operators made of it."""
        for time_s, seq, call_id, species in self._calls:
            yield (
                time_s,
                self.reviews.of({"type": "detection", "seq": seq, "id": call_id, "species": species}),
            )

    def first_s(self) -> float:
        return min(self._times(), default=inf)

    def extent(self) -> Interval | None:
        """The period, with a missing bound taken from the records. None if that leaves no time."""
        times, since, until = self._times(), self.period.since, self.period.until
        start_s = seconds(since) if since else min(times, default=inf)
        # Time that is yet to come is not time that went unheard.
        end_s = min(seconds(until), max([time.time(), *times])) if until else max(times, default=-inf)
        return (start_s, end_s) if end_s > start_s else None

    def stretches(self) -> list[Stretch]:
        """Each run of one state. A status is dated when its cause began, so it can cut earlier ones short."""
        runs: list[Stretch] = []
        end_s = inf
        for time_s, status in reversed(self.statuses.values()):
            if time_s < end_s:
                run_end_s = runs.pop().end_s if runs and runs[-1].state == status["state"] else end_s
                runs.append(Stretch(time_s, run_end_s, status["state"], status["reason"]))
                end_s = time_s
        return runs[::-1]

    def states(self) -> dict[str, list[Interval]]:
        """A status outlasts the daemon that stored it, so where nothing was certified the watch was deaf."""
        runs, certified = defaultdict(list), self.effort.certified()
        # The latest certificate comes a minute late, or never if the daemon is killed.
        pending_s = max(self.running_until_s - 2 * SPAN_S, certified[-1][1] if certified else -inf)
        running = union([*certified, (pending_s, self.running_until_s)])
        for run in self.stretches():
            runs[run.state].append((run.start_s, run.end_s))
        states = {state: intersect(spans, running) for state, spans in runs.items() if state != "deaf"}
        if runs:
            known = union(span for spans in runs.values() for span in spans)
            states["deaf"] = subtract(known, union(span for spans in states.values() for span in spans))
        return states

    def _shifts(self) -> Iterator[tuple[Interval, Shift]]:
        """How things stood from each operation to the next."""
        start_s, shift = -inf, self._opening
        for time_s, operation in self.operations.values():
            yield (start_s, time_s), shift
            start_s, shift = time_s, shift.after(operation)
        yield (start_s, inf), shift

    def activities(self) -> dict[str, list[Interval]]:
        """When the source was in soft start, and at full power."""
        shifts = list(self._shifts())
        return {
            activity: union(span for span, shift in shifts if shift.activity == activity)
            for activity in ("soft_start", "full_power")
        }

    def watches(self) -> dict[str, list[Interval]]:
        """When each operator was on watch."""
        spells = defaultdict(list)
        for span, shift in self._shifts():
            for name in shift.on_watch:
                spells[name].append(span)
        return {name: union(spans) for name, spans in spells.items()}
