"""The timeline that the console and the report both show, as SVG that fits any width."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from math import ceil
from operator import itemgetter

from monitord.offline.reports.effort import BRIEF_GAP_S
from monitord.offline.reports.logbook import Logbook
from monitord.offline.reports.pages import render
from monitord.stream.intervals import Interval, intersect, subtract, union
from monitord.watch.reviews import is_call

_RESOLUTION = 1 / 700
"""Of the width. No bar is narrower, so that none is lost, and bars of a kind that near are joined."""
_TICK_STEPS_S = (1, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)
_WORDS = {"prewatch": "pre-watch", "partial": "some channels in a gap", "brief": "brief gaps"}


@dataclass
class Bar:
    kind: str
    left: float
    width: float
    """Percent, as is `left`."""
    text: str
    title: str


@dataclass
class Lane:
    name: str
    bars: list[Bar] = field(default_factory=list)


class Timeline:
    def __init__(
        self, logbook: Logbook, extent: Interval, uncertified: Mapping[str, Interval] | None = None
    ) -> None:
        """`uncertified` is what each source of a running watch has searched last."""
        self._logbook, self._extent, self._uncertified = logbook, extent, uncertified or {}
        self._length_s = extent[1] - extent[0]

    def html(self) -> str:
        sources = sorted({*self._logbook.effort.sources(), *self._uncertified})
        lanes = [
            self._lane("State", self._logbook.states().items()),
            *(self._lane(source, self._listening(source)) for source in sources),
            self._lane("Hearing", sorted(self._hearing(), key=itemgetter(0))),
            *self._call_lanes(),
            self._lane("Operations", self._operations()),
            self._lane(
                "On watch", ((f"watch:{name}", spans) for name, spans in self._logbook.watches().items())
            ),
        ]
        return render("timeline.html", lanes=[lane for lane in lanes if lane.bars], ticks=self._ticks())

    def _percent(self, time_s: float) -> float:
        return round(100 * (time_s - self._extent[0]) / self._length_s, 3)

    def _lane(self, name: str, items: Iterable[tuple[str, Iterable[Interval]]]) -> Lane:
        """Each item's key is a kind, or `kind:text`. Later ones are drawn on top."""
        lane, least_s = Lane(name), _RESOLUTION * self._length_s
        groups: dict[str, list[Interval]] = defaultdict(list)
        first_s, last_s = self._extent
        for key, spans in items:
            for start, end in spans:
                if first_s <= start == end <= last_s or (start < last_s and end > first_s):
                    # A mark at the very end grows to the left, where it can be seen.
                    groups[key].append((min(start, last_s - least_s), max(end, start + least_s)))
        for key, spans in groups.items():
            kind, _, text = key.partition(":")
            text = text or _WORDS.get(kind, kind.replace("_", " "))
            for start_s, end_s in intersect(union(spans), [self._extent]):
                times = " to ".join(
                    self._logbook.period.label(time_s, "%H:%M:%S") for time_s in (start_s, end_s)
                )
                left = self._percent(start_s)
                lane.bars.append(
                    Bar(kind, left, round(self._percent(end_s) - left, 3), text, f"{text}, {times}")
                )
        return lane

    def _searched(self, source: str) -> list[Interval]:
        return union([*self._logbook.effort.certified(source), self._uncertified.get(source, (0, 0))])

    def _hearing(self) -> Iterator[tuple[str, Iterable[Interval]]]:
        effort = self._logbook.effort
        for (source, detector), trials in effort.hearing.items():
            searched = union(subtract(self._searched(source), effort.deaf(source, detector)), BRIEF_GAP_S)
            masked = intersect(effort.masked(source, detector), searched)
            yield "hearing:measured", intersect([(trials[0][0], self._extent[1])], searched)
            yield f"masked:{trials[0][1]['species']} masked on {source}", masked

    def _listening(self, source: str) -> Iterator[tuple[str, Iterable[Interval]]]:
        effort = self._logbook.effort
        deaf = effort.deaf(source)
        yield "searched", self._searched(source)
        holes = [hole for hole in effort.holes.values() if hole.source == source]
        yield "brief", (hole[:2] for hole in holes if hole.end_s - hole.start_s < BRIEF_GAP_S)
        lasting = [hole for hole in holes if hole.end_s - hole.start_s >= BRIEF_GAP_S]
        yield "partial", subtract(union(hole[:2] for hole in lasting), deaf)
        for cause in dict.fromkeys(hole.cause for hole in lasting):
            yield f"gap:{cause}", intersect(union(hole[:2] for hole in lasting if hole.cause == cause), deaf)

    def _call_lanes(self) -> list[Lane]:
        logbook = self._logbook
        observed = [
            (time_s, logbook.reviews.of(each))
            for time_s, each in logbook.operations.values()
            if is_call(each)
        ]
        ticks: dict[str, dict[str, list[Interval]]] = defaultdict(
            lambda: {"rejected": [], "unreviewed": [], "confirmed": []}
        )
        for time_s, verdict in chain(logbook.verdicts(), observed):
            ticks[verdict.species][verdict.review].append((time_s, time_s))
        return [self._lane(species.capitalize(), kinds.items()) for species, kinds in sorted(ticks.items())]

    def _operations(self) -> Iterator[tuple[str, Iterable[Interval]]]:
        yield from self._logbook.activities().items()
        for time_s, operation in self._logbook.operations.values():
            if operation["action"] in ("gear_in", "gear_out", "override"):
                yield f"event:{operation['action'].replace('_', ' ')}", [(time_s, time_s)]

    def _ticks(self) -> list[tuple[float, str]]:
        days = ceil(self._length_s / 8 / 86400) * 86400
        step_s = next((step for step in _TICK_STEPS_S if self._length_s / step <= 8), days)
        ticks = []
        for time_s in range(ceil(self._extent[0] / step_s) * step_s, ceil(self._extent[1]), step_s):
            date = "%d %b" if self._length_s < 180 * 86400 else "%b %Y"
            pattern = date if time_s % 86400 == 0 else "%H:%M" if step_s >= 60 else "%H:%M:%S"
            ticks.append((self._percent(time_s), self._logbook.period.label(time_s, pattern)))
        return ticks
