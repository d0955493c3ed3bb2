"""Follows the mitigation state through time, and makes a `status` record of each change."""

import time
from math import inf
from typing import Any, NamedTuple

from monitord.record.messages import Message, record_id
from monitord.record.watch_messages import Status
from monitord.stream.times import to_iso
from monitord.watch.history import History
from monitord.watch.rules import Moment, assess

VALID_S = 5.0
"""A status that is not repeated for this long is unknown."""
REPLAY_S = 120.0
"""At a restart, changes this far behind the certificates may not have been stored."""
OTHER_TIMELINE_S = 3600.0
"""A stream this far before the last status does not continue it."""
FORGET_EVERY_S = 600.0


class Present(NamedTuple):
    steady_s: float
    step_s: float | None
    """UTC less the steady time. None in an undated stream."""
    searched_s: float = inf
    """The gaps of every source are known up to here."""
    settled_s: float = inf
    """And their calls up to here."""

    def iso(self, steady_s: float | None) -> str | None:
        if steady_s is None or self.step_s is None:
            return None
        return to_iso(round((steady_s + self.step_s) * 1e3) * 10**6)


def valid_until(seconds: float = VALID_S) -> str:
    return to_iso(time.time_ns() + round(seconds * 1e9))


class Mitigation:
    """Visits each time at which the state can change, so its records do not depend on how often it runs.

    Bad news goes out as soon as it is known. Timers run only over time whose calls are all known, so
    good news goes out a few seconds late, dated when it became true.
    """

    def __init__(self, history: History, ledger_id: str, last: Message | None = None) -> None:
        self.history = history
        self._ledger_id, self._last = ledger_id, last
        # What the last status knew stays known, though a restart searches the last minute again.
        self._floor = Moment(-inf, -inf, -inf)
        if last:
            settled_s = last.get("settled_steady_s")
            self._floor = Moment(last["steady_s"], last["steady_s"], -inf if settled_s is None else settled_s)
        self._open_s: float | None = None
        """The earliest time whose state is not final."""
        self._forget_s = -inf
        self._first_s = self._resume_s()

    def _resume_s(self) -> float:
        ends_s = [runs[-1].end_s for runs in self.history.cover.runs.values() if runs]
        return min(ends_s, default=-inf) - REPLAY_S

    def advance(self, present: Present) -> list[Status]:
        """The changes up to the present."""
        changed_s = self.history.refresh()
        if self._open_s is None:
            self._open_s = self._begin(present)
        at_s = max(min(self._open_s, changed_s), self._floor.at_s, self._first_s)
        now_s = max(present.steady_s, self._floor.at_s)
        changes, open_s = [], inf
        while at_s <= now_s:
            moment = self._moment(at_s, present)
            fields, remaining_s, next_s = self._fields(moment, present)
            if not self._last or any(self._last.get(key) != value for key, value in fields.items()):
                changes.append(self._record(moment, present, fields, remaining_s))
            if moment.settled_s < at_s:
                open_s = min(open_s, at_s)
            at_s = next_s
        self._open_s = min(open_s, at_s)
        for status in changes[:-1]:
            if status.state == "clear":
                status.valid_until = valid_until(0)
        if (done_s := min(self._open_s, now_s, present.settled_s)) > self._forget_s:
            self.history.forget(done_s)
            self._first_s, self._forget_s = max(self._first_s, done_s - REPLAY_S), done_s + FORGET_EVERY_S
        return changes

    def _begin(self, present: Present) -> float:
        if present.steady_s < self._floor.at_s - OTHER_TIMELINE_S:
            self._floor = Moment(-inf, -inf, -inf)
        starts_s = [runs[0].start_s for runs in self.history.cover.runs.values() if runs]
        self._first_s = min(max(self._first_s, min(starts_s, default=inf)), present.steady_s)
        return self._first_s

    def remaining_s(self, present: Present) -> float | None:
        """The countdown of the state that `advance` has just reached."""
        return self._fields(self._moment(max(present.steady_s, self._floor.at_s), present), present)[1]

    def _moment(self, at_s: float, present: Present) -> Moment:
        searched_s = min(at_s, max(present.searched_s, self._floor.searched_s))
        return Moment(at_s, searched_s, min(searched_s, max(present.settled_s, self._floor.settled_s)))

    def _fields(self, moment: Moment, present: Present) -> tuple[dict[str, Any], float | None, float]:
        """What makes a change, the countdown, and when to look again."""
        fields: dict[str, Any] = dict(vars(assess(self.history, moment)), profile=self.history.profile.name)
        advisory = present.iso(fields.pop("advisory_until_s"))
        remaining_s, next_s = fields.pop("remaining_s"), fields.pop("next_s")
        return {**fields, "speed_advisory_until": advisory}, remaining_s and round(remaining_s, 1), next_s

    def _record(
        self, moment: Moment, present: Present, fields: dict[str, Any], remaining_s: float | None
    ) -> Status:
        status = Status(
            id=record_id(
                self._last["id"] if self._last else self._ledger_id, round(moment.at_s, 2), fields["state"]
            ),
            steady_s=moment.at_s,
            time=present.iso(moment.at_s),
            valid_until=valid_until(),
            remaining_s=remaining_s,
            settled_steady_s=moment.settled_s if moment.settled_s > -inf else None,
            **fields,
        )
        self._last, self._floor = status.message(), moment
        return status
