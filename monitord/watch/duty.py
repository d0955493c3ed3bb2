"""Who was on watch, and what the sound source was doing."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from math import inf
from operator import attrgetter

from monitord.record.messages import Message
from monitord.record.watch_messages import Activity

_AT = attrgetter("at_s")


@dataclass(frozen=True)
class Shift:
    """How things stand from one operation to the next."""

    at_s: float = -inf
    on_watch: tuple[str, ...] = ()
    activity: Activity = "idle"
    since_s: float = -inf
    before: Activity = "idle"
    """The activity that this one followed."""
    before_since_s: float = -inf
    full_power_until_s: float = -inf
    """When the last pause from full power began, if nothing else has happened since."""
    override: str | None = None
    override_s: float = -inf

    def after(self, operation: Message) -> "Shift":
        action, name = operation["action"], operation["operator"]
        shift = replace(self, at_s=max(operation["steady_s"], self.at_s))
        if action in ("sign_on", "sign_off"):
            others = tuple(other for other in self.on_watch if other.casefold() != name.casefold())
            return replace(shift, on_watch=(*others, name) if action == "sign_on" else others)
        if action == "override":
            return replace(shift, override=f"{name}: {operation['note']}", override_s=shift.at_s)
        if action == "stop":
            return replace(shift._doing("idle"), override=None, override_s=-inf)
        return shift._doing(action) if action in ("soft_start", "full_power") else shift

    def _doing(self, activity: Activity) -> "Shift":
        if activity == self.activity:
            return self
        paused = self.activity == "full_power" and activity == "idle"
        resumed = self.activity == "idle" and activity == "full_power"
        return replace(
            self,
            activity=activity,
            since_s=self.at_s,
            before=self.activity,
            before_since_s=self.since_s,
            full_power_until_s=self.at_s if paused else self.full_power_until_s if resumed else -inf,
        )


class Duty:
    def __init__(self) -> None:
        self._shifts = [Shift()]

    def add(self, operation: Message) -> None:
        self._shifts.append(self._shifts[-1].after(operation))

    def forget(self, before_s: float) -> None:
        del self._shifts[: max(bisect_right(self._shifts, before_s, key=_AT) - 1, 0)]

    def at(self, at_s: float) -> Shift:
        return self._shifts[max(bisect_right(self._shifts, at_s, key=_AT) - 1, 0)]

    def active_s(self, from_s: float, to_s: float) -> float:
        """How long the source was on between two moments."""
        total_s = 0.0
        for shift in reversed(self._shifts[: bisect_right(self._shifts, to_s, key=_AT)]):
            if shift.activity != "idle":
                total_s += to_s - max(shift.at_s, from_s)
            if (to_s := shift.at_s) <= from_s:
                break
        return total_s

    def next_edge_s(self, after_s: float) -> float:
        index = bisect_right(self._shifts, after_s, key=_AT)
        return self._shifts[index].at_s if index < len(self._shifts) else inf
