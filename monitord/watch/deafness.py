"""When the watch could not hear, and which of those stretches restart the pre-watch."""

from bisect import bisect_left, bisect_right
from math import inf
from operator import attrgetter
from typing import NamedTuple

from monitord.watch.profile import HearingRules

MINUTE_S = 60.0
TOUCH_S = 0.05
"""Stretches this close are one: re-anchoring the clock can part the two halves of a gap by a few ms."""

_START = attrgetter("start_s")


class Spell(NamedTuple):
    """An unbroken time in the state `deaf`."""

    since_s: float
    """When hearing was lost, which is a little before the state changed."""
    until_s: float
    cause: str


NEVER = Spell(-inf, -inf, "")


class Stretch(NamedTuple):
    start_s: float
    end_s: float
    cause: str
    brief: bool
    brief_before_s: float
    """The total length of the brief stretches before this one."""
    deaf_from_s: float
    """When it became too much; infinite if it never did."""
    earlier: Spell
    spell: Spell
    """The latest spell from `deaf_from_s` on."""


class Deafness:
    """Unheard stretches in time order. Each answer for a time depends only on what came before it."""

    def __init__(self, rules: HearingRules) -> None:
        self._rules = rules
        self._stretches: list[Stretch] = []

    def cut(self, from_s: float) -> float:
        """Drop the stretches that a change at this time may alter, and say where to rebuild from."""
        while self._stretches and self._stretches[-1].end_s >= from_s - TOUCH_S:
            from_s = min(from_s, self._stretches.pop().start_s)
        return from_s

    def forget(self, before_s: float) -> None:
        del self._stretches[: max(bisect_left(self._stretches, before_s, key=_START) - 1, 0)]

    def append(self, start_s: float, end_s: float, cause: str) -> None:
        last = self._stretches[-1] if self._stretches else None
        earlier = last.spell if last else NEVER
        before_s = self._brief_until_s(start_s)
        brief = end_s - start_s < self._rules.brief_gap_s
        deaf_from_s = inf if brief else start_s + self._rules.brief_gap_s
        until_s, said = end_s, cause
        if (crowded_s := self._crowded_s(start_s, end_s, before_s)) < deaf_from_s:
            deaf_from_s = crowded_s
            said = f"{cause}, for {self._rules.brief_gap_share * 100:g} % of a minute or more"
            # A minute's grace, or hammer blows near the limit would flip the state at each one.
            until_s += MINUTE_S * brief
        spell = earlier
        if deaf_from_s < inf:
            since_s = earlier.since_s if deaf_from_s <= earlier.until_s else start_s
            spell = Spell(since_s, max(until_s, earlier.until_s), said)
        self._stretches.append(Stretch(start_s, end_s, cause, brief, before_s, deaf_from_s, earlier, spell))

    def _crowded_s(self, start_s: float, end_s: float, before_s: float) -> float:
        """When a new stretch brings the last minute's brief gaps to their limit."""
        if start_s == -inf:
            return inf

        def over(at_s: float) -> bool:
            lost_s = before_s + at_s - start_s - self._brief_until_s(at_s - MINUTE_S)
            return lost_s >= self._rules.brief_gap_share * MINUTE_S - 1e-5

        low_s, high_s = start_s, start_s + self._rules.brief_gap_s
        if not over(min(end_s, high_s)):
            return inf
        for _ in range(14):
            middle_s = (low_s + high_s) / 2
            low_s, high_s = (low_s, middle_s) if over(middle_s) else (middle_s, high_s)
        return min(high_s, end_s)

    def _last(self, at_s: float) -> Stretch | None:
        index = bisect_right(self._stretches, at_s, key=_START)
        return self._stretches[index - 1] if index else None

    def _brief_until_s(self, at_s: float) -> float:
        if (stretch := self._last(at_s)) is None:
            return self._stretches[0].brief_before_s if self._stretches else 0.0
        return stretch.brief_before_s + (min(at_s, stretch.end_s) - stretch.start_s if stretch.brief else 0)

    def spell(self, at_s: float) -> Spell:
        """The latest spell that had begun by then. The watch is deaf while `at_s < until_s`."""
        if (stretch := self._last(at_s)) is None:
            return NEVER
        if not stretch.brief and at_s >= stretch.start_s + self._rules.brief_gap_s:
            return stretch.spell._replace(cause=stretch.cause)
        return stretch.spell if stretch.deaf_from_s <= at_s else stretch.earlier

    def unheard(self, at_s: float) -> bool:
        stretch = self._last(at_s)
        return stretch is not None and at_s < stretch.end_s

    def heard_s(self, from_s: float, to_s: float) -> float:
        """The time heard between two moments that have no spell between them."""
        if (stretch := self._last(to_s)) and to_s < stretch.end_s:
            to_s = stretch.start_s
        if to_s <= from_s:
            return 0.0
        return to_s - from_s - (self._brief_until_s(to_s) - self._brief_until_s(from_s))

    def spells(self, from_s: float, to_s: float) -> list[tuple[float, float]]:
        """The deaf time between two moments, newest first."""
        found = []
        while (spell := self.spell(to_s)).until_s > from_s:
            found.append((max(spell.since_s, from_s), min(spell.until_s, to_s)))
            if spell.since_s <= from_s:
                break
            to_s = spell.since_s - 1e-3
        return found

    def next_edge_s(self, after_s: float) -> float:
        index = bisect_right(self._stretches, after_s, key=_START)
        edges = [stretch.start_s for stretch in self._stretches[index : index + 1]]
        if index:
            stretch = self._stretches[index - 1]
            edges += [stretch.end_s, stretch.deaf_from_s, stretch.earlier.until_s, stretch.spell.until_s]
            edges.append(inf if stretch.brief else stretch.start_s + self._rules.brief_gap_s)
        return min((edge for edge in edges if edge > after_s), default=inf)
