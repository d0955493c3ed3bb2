"""The mitigation state at one moment: a pure function of the history, the profile and the time."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import ceil, inf
from typing import NamedTuple

from monitord.record.watch_messages import Activity, State
from monitord.stream.times import DAY_S
from monitord.watch.calls import Presence
from monitord.watch.history import History
from monitord.watch.profile import Animals, Outage

DONE_S = 1e-4
"""A timer with less than this left has run out. Unix seconds are rounded more finely."""
EARLY_START_SHOWN_S = 1800.0


class Moment(NamedTuple):
    """A time, and how much of what led up to it is known."""

    at_s: float
    searched_s: float
    """Gaps are known up to here."""
    settled_s: float
    """Calls are known up to here, so timers have run this far and no further."""


@dataclass
class Assessment:
    state: State = "prewatch"
    reason: str = ""
    remaining_s: float | None = None
    activity: Activity = "idle"
    on_watch: list[str] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)
    prompts: list[str] = field(default_factory=list)
    override: str | None = None
    advisory_until_s: float | None = None
    next_s: float = inf
    """Until then, only a new record can change any of this."""


class Hold(NamedTuple):
    """An animal whose wait is running."""

    presence: Presence
    group: Animals
    left_s: float

    def inside(self, zone_m: float | None) -> bool:
        """An unknown range is inside."""
        range_m = self.presence.verdict.range_m
        return zone_m is None or range_m is None or range_m <= zone_m


def assess(history: History, moment: Moment) -> Assessment:
    return _Judge(history, moment).result


def _names(holds: Iterable[Hold]) -> str:
    return ", ".join(sorted({hold.presence.verdict.species for hold in holds}))


class _Judge:
    """`state` answers "may we start?", except that `shutdown` answers "must we stop?"."""

    def __init__(self, history: History, moment: Moment) -> None:
        self.history, self.profile, self.moment = history, history.profile, moment
        self.deafness = history.cover.deafness
        self.shift = shift = history.duty.at(moment.at_s)
        self.spell = self.deafness.spell(moment.searched_s)
        self.deaf = moment.searched_s < self.spell.until_s
        self.heard_from_s = moment.searched_s if self.deaf else self.spell.until_s
        heard = history.cover.species(moment.searched_s)
        self.result = Assessment(
            activity=shift.activity,
            on_watch=list(shift.on_watch),
            not_covered=[name for name in self.profile.permit_species if name.casefold() not in heard],
            override=shift.override,
            next_s=history.next_edge_s(moment.at_s),
        )
        holds = self._holds()
        self._may_start(holds)
        self._ask_for_reviews(holds)
        if shift.activity == "idle":
            self._pause(holds)
        else:
            self._check_start()
            self._soft_start()
            if self.deaf and self.profile.outage:
                self._outage(self.profile.outage)
            self._must_stop(holds)

    def _expect(self, at_s: float) -> bool:
        """Whether that time is still to come, in which case the result may change then."""
        if at_s <= self.moment.at_s:
            return False
        self.result.next_s = min(self.result.next_s, at_s)
        return True

    def _left_s(self, wait_s: float, from_s: float) -> float:
        """What remains of a wait that only heard time shortens."""
        from_s, to_s = max(from_s, self.heard_from_s), self.moment.settled_s
        left_s = wait_s - self.deafness.heard_s(from_s, to_s)
        if left_s <= DONE_S:
            return 0.0
        if self.deaf or self.deafness.unheard(to_s):
            return left_s
        due_s = max(from_s, to_s) + left_s
        self._expect(due_s)
        # The countdown runs on through the seconds that are not yet settled, and stops just short of 0.
        return max(min(left_s, due_s - self.moment.at_s), 0.1)

    def _holds(self) -> list[Hold]:
        holds = []
        for presence in self.history.calls.present(self.moment.at_s):
            group = self.history.group(presence.verdict.species)
            self._advise(presence.end_s + 3600 * group.speed_advisory_h if group.speed_advisory_h else -inf)
            wait_s = 60 * group.wait_min
            if group.restart_wait_min is not None and self.history.duty.at(presence.end_s).activity != "idle":
                wait_s = 60 * group.restart_wait_min
            # A wait that ran out while the watch was deaf gives way to the new pre-watch.
            if presence.end_s + wait_s <= self.heard_from_s:
                continue
            if self.deaf:
                self._expect(presence.end_s + wait_s)
            released = presence.verdict.left_zone and group.leaving_ends_wait
            if not released and (left_s := self._left_s(wait_s, presence.end_s)):
                holds.append(Hold(presence, group, left_s))
        return holds

    def _advise(self, until_s: float) -> None:
        # Whole minutes, so that a calling whale does not store a status for each call.
        if until_s > -inf and self._expect(until_s := 60.0 * ceil(until_s / 60)):
            self.result.advisory_until_s = max(self.result.advisory_until_s or -inf, until_s)

    def _say(self, state: State, reason: str, remaining_s: float | None) -> None:
        self.result.state, self.result.reason, self.result.remaining_s = state, reason, remaining_s

    def _may_start(self, holds: list[Hold]) -> None:
        minutes = self.profile.prewatch_min
        prewatch_s = self._left_s(60 * minutes, -inf)
        inside = [hold for hold in holds if hold.inside(hold.group.start_zone_m)]
        if self.deaf:
            self._say("deaf", self.spell.cause, None)
        elif inside:
            left_s = max(prewatch_s, *(hold.left_s for hold in inside))
            self._say("delay", f"{_names(inside)} detected", left_s)
        elif prewatch_s:
            self._say("prewatch", f"the {minutes:g} min pre-watch is not complete", prewatch_s)
        else:
            self._say("clear", f"{minutes:g} min heard, and no animal holds the start", None)

    def _ask_for_reviews(self, holds: list[Hold]) -> None:
        if unreviewed := [hold for hold in holds if hold.presence.verdict.review == "unreviewed"]:
            self.result.prompts.append(f"Review the detections: {_names(unreviewed)}")

    def _pause(self, holds: list[Hold]) -> None:
        beyond = [hold for hold in holds if not hold.inside(hold.group.start_zone_m)]
        for text in sorted({hold.group.beyond_zone_prompt or "" for hold in beyond} - {""}):
            self.result.prompts.append(f"Detected beyond the zone: {text}")
        rules, stopped_s = self.profile.soft_start, self.shift.full_power_until_s
        until_s = stopped_s + 60 * rules.pause_min
        if self.result.state == "clear" and self._expect(until_s) and self._undisturbed_since(stopped_s):
            conditions = f" ({rules.pause_conditions})" if rules.pause_conditions else ""
            reason = f"short pause: full power may resume without a soft start{conditions}"
            self._say("clear", reason, until_s - self.moment.at_s)

    def _undisturbed_since(self, from_s: float) -> bool:
        """No deafness during a pause, and no animal in a zone whose wait reached into it."""
        for presence in self.history.calls.present(self.moment.at_s):
            group = self.history.group(presence.verdict.species)
            inside = Hold(presence, group, 0).inside(group.start_zone_m)
            if inside and presence.end_s + 60 * group.wait_min > from_s:
                return False
        return self.heard_from_s <= from_s

    def _check_start(self) -> None:
        shift = self.shift
        if shift.before != "idle" or shift.override or not self._expect(shift.since_s + EARLY_START_SHOWN_S):
            return
        before_s = shift.since_s - 1e-3
        before = Moment(before_s, before_s, before_s)
        was_idle = self.history.duty.at(before_s).activity == "idle"
        if was_idle and (state := assess(self.history, before).state) != "clear":
            self.result.prompts.append(f"The source started in the state {state}: stop, or log an override")

    def _soft_start(self) -> None:
        shift, rules, result = self.shift, self.profile.soft_start, self.result
        least_s = 60 * rules.least_min
        if result.state != "clear":
            result.reason += "; no new start"
        if shift.activity == "soft_start":
            early = self._expect(shift.since_s + least_s)
            if result.state == "clear" and early:
                reason = f"soft start: no full power before {rules.least_min:g} min"
                self._say("clear", reason, shift.since_s + least_s - self.moment.at_s)
            elif result.state == "clear":
                self._say("clear", "soft start complete: full power may begin", None)
            if rules.most_min is not None and not self._expect(shift.since_s + 60 * rules.most_min):
                result.prompts.append(f"The soft start has run over {rules.most_min:g} min")
            return
        ramped = shift.before == "soft_start" and shift.since_s - shift.before_since_s >= least_s
        resumed = shift.since_s - shift.full_power_until_s < 60 * rules.pause_min
        if not ramped and not resumed and shift.override is None:
            result.prompts.append(
                f"Full power began without a {rules.least_min:g} min soft start: stop, or log an override"
            )

    def _outage(self, rules: Outage) -> None:
        at_s, spell = self.moment.at_s, self.spell
        extended = self.shift.override_s >= spell.since_s
        until_s = spell.since_s + 60 * (rules.allowed_min + rules.extension_min * extended)
        limit = "the allowance for an outage"
        if rules.daily_limit_min is not None:
            spells = self.deafness.spells(at_s - DAY_S, self.moment.searched_s)
            left_s = 60 * rules.daily_limit_min - sum(self.history.duty.active_s(*span) for span in spells)
            # Old outages leave the day as this one grows, so the limit is approached by whole seconds.
            spent_s = self.moment.searched_s + (max(left_s, 1.0) if left_s > DONE_S else 0)
            if spent_s < until_s:
                until_s, limit = spent_s, "the 24 h allowance for outages"
        if not self._expect(until_s):
            spent = f"{limit} is spent" if rules.allowed_min else "the profile allows no outage"
            self._say("shutdown", f"deaf ({spell.cause}), and {spent}", None)
        else:
            self._say("deaf", f"{spell.cause}; the source may stay on for {limit}", until_s - at_s)
        if rules.extension_min and not extended:
            self.result.prompts.append(
                f"To go on for {rules.extension_min:g} min past the first {rules.allowed_min:g}, "
                f"log an override. It needs: {rules.extension_conditions}"
            )

    def _must_stop(self, holds: list[Hold]) -> None:
        stop: list[Hold] = []
        locate: list[Hold] = []
        for hold in holds:
            group, verdict = hold.group, hold.presence.verdict
            applies = self.shift.activity in group.shutdown_during and not verdict.left_zone
            if not applies or group.shutdown == "never" or not hold.inside(group.shutdown_zone_m):
                continue
            if hold.presence.sighted or group.shutdown == "heard":
                stop.append(hold)
            elif group.shutdown == "localised":
                (locate if verdict.range_m is None else stop).append(hold)
        if locate:
            self.result.prompts.append(f"Give a range: {_names(locate)} inside the zone needs a shutdown")
        if stop:
            self._say("shutdown", f"{_names(stop)} detected", max(hold.left_s for hold in stop))
        if self.result.state == "shutdown" and self.shift.override is None:
            self.result.prompts.insert(0, "Stop the source and log it, or log an override with the reason")
