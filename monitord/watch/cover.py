"""From epochs, gaps, masking and lag to what the watch could hear at each moment."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from math import ceil, inf
from operator import attrgetter, itemgetter
from typing import Any

from monitord.record.messages import Message
from monitord.watch.deafness import TOUCH_S, Deafness
from monitord.watch.profile import HearingRules

BALEEN_BAND_HZ = 1000.0
"""Ship and flow noise cover a towed array's bands below this."""

_END = attrgetter("end_s")


@dataclass(frozen=True)
class Fault:
    """Something that could not hear. None stands for all of them."""

    key: tuple[Any, ...]
    start_s: float
    end_s: float
    cause: str
    source: str | None
    detectors: Collection[str] | None = None
    channels: Collection[int] | None = None


@dataclass
class Run:
    """An epoch, and how far its certificates reach."""

    number: int
    start_s: float
    end_s: float
    channels: int
    criteria: dict[str, dict[str, Any]]
    ended: bool = False


class Cover:
    """Takes records in ledger order. `refresh` must follow them before any question is asked."""

    def __init__(self, rules: HearingRules, sources: Iterable[str], towed: Collection[str]) -> None:
        self.rules = rules
        self.deafness = Deafness(rules)
        self.runs: dict[str, list[Run]] = {source: [] for source in sources}
        self._towed = towed
        self._faults: list[Fault] = []
        self._by_key: dict[tuple[Any, ...], Fault] = {}
        self._species: list[tuple[float, frozenset[str]]] = []
        self._stale_from_s = -inf
        for source in self.runs:
            self._put(Fault(("absent", source, None), -inf, inf, "no samples yet", source))

    def add(self, message: Message) -> None:
        kind, source, at_s = message["type"], message.get("source"), message["steady_s"]
        if kind == "operation":
            if message["action"] in ("gear_in", "gear_out"):
                out = message["action"] == "gear_out"
                self._switch(Fault(("gear",), at_s, inf, "the gear is out of the water", None), out)
        elif source not in self.runs:
            return
        elif kind == "gap":
            self._add_gap(message)
        elif kind == "epoch":
            self._add_epoch(message)
        elif kind == "certificate":
            self._add_certificate(message)
        elif kind == "lag":
            self._switch(Fault(("lag", source), at_s, inf, "the search is behind", source), message["active"])
        elif kind == "hearing":
            key, channels = ("masked", source, message["detector"]), message["lost_channels"] or None
            fault = Fault(
                key, at_s, inf, "faded" if message["faded"] else "masked", source, key[2:], channels
            )
            self._switch(fault, message["masked"] or bool(channels))

    def _add_gap(self, gap: Message) -> None:
        key = ("gap", gap["gap_id"]) if gap["start_frame"] is not None else ("outage", gap["gap_id"])
        if gap["open"] and key in self._by_key:
            return
        end_s = inf if gap["open"] else gap["steady_end_s"]
        channels = gap["channels"] if key[0] == "gap" else None
        self._put(Fault(key, gap["steady_s"], end_s, gap["cause"], gap["source"], gap["detectors"], channels))

    def _add_epoch(self, epoch: Message) -> None:
        source, start_s = epoch["source"], epoch["steady_s"]
        runs = self.runs[source]
        if runs and epoch["epoch"] <= runs[-1].number:
            return
        for fault in self._open(source):
            if fault.key[0] in ("gap", "outage") and fault.start_s < start_s:
                self._put(replace(fault, end_s=start_s))
        if not runs:
            self._put(Fault(("absent", source, None), -inf, start_s, "no samples yet", source))
        runs.append(Run(epoch["epoch"], start_s, start_s, epoch["format"]["channels"], epoch["criteria"]))
        self._stale_from_s = min(self._stale_from_s, start_s)
        if len(runs) > 1 and runs[-2].ended:
            self._end(source, len(runs) - 2)

    def _add_certificate(self, certificate: Message) -> None:
        source = certificate["source"]
        if (index := self.enter(source, certificate["epoch"])) is not None:
            run = self.runs[source][index]
            run.end_s = max(run.end_s, certificate["steady_end_s"])
            if certificate["last"]:
                self._end(source, index)

    def enter(self, source: str, epoch: int) -> int | None:
        """The search is in this epoch, so the earlier ones end where their certificates do."""
        runs = self.runs[source]
        index = bisect_left(runs, epoch, key=attrgetter("number"))
        for earlier in reversed(range(index)):
            if runs[earlier].ended:
                break
            self._end(source, earlier)
        return index if index < len(runs) and runs[index].number == epoch else None

    def _end(self, source: str, index: int) -> None:
        """Only time inside an epoch is heard, whether or not a gap says why there was none."""
        runs = self.runs[source]
        run, until_s = runs[index], runs[index + 1].start_s if index + 1 < len(runs) else inf
        run.ended = True
        self._put(
            Fault(("absent", source, run.number), min(run.end_s, until_s), until_s, "no samples", source)
        )

    def _switch(self, fault: Fault, active: bool) -> None:
        """Open, change or close a fault that has a record at each end, and no id that pairs them."""
        current = self._by_key.get(fault.key)
        if active and current and (current.cause, current.channels) == (fault.cause, fault.channels):
            return
        if current:
            self._remove(current)
            self._put(replace(current, key=(*current.key, current.start_s), end_s=fault.start_s))
        if active:
            self._put(fault)

    def _put(self, fault: Fault) -> None:
        if old := self._by_key.get(fault.key):
            self._remove(old)
        changed_s = min(fault.start_s, old.start_s) if old else fault.start_s
        if old and old.start_s == fault.start_s:
            changed_s = min(fault.end_s, old.end_s)
        self._stale_from_s = min(self._stale_from_s, changed_s)
        self._by_key[fault.key] = fault
        insort(self._faults, fault, key=_END)

    def _remove(self, fault: Fault) -> None:
        del self._by_key[fault.key]
        del self._faults[self._faults.index(fault, bisect_left(self._faults, fault.end_s, key=_END))]

    def _open(self, source: str) -> list[Fault]:
        first = bisect_left(self._faults, inf, key=_END)
        return [fault for fault in self._faults[first:] if fault.source == source]

    def is_out(self, source: str) -> bool:
        """Whether the ledger says that this source has stopped delivering."""
        return any(fault.key[0] == "outage" for fault in self._open(source))

    def is_lagging(self, source: str) -> bool:
        return ("lag", source) in self._by_key

    def required(self, source: str) -> bool:
        return not self.rules.sources or source in self.rules.sources

    def forget(self, before_s: float) -> None:
        count = bisect_left(self._faults, before_s, key=_END)
        for fault in self._faults[:count]:
            del self._by_key[fault.key]
        del self._faults[:count]
        del self._species[: max(bisect_left(self._species, before_s, key=itemgetter(0)) - 1, 0)]
        for runs in self.runs.values():
            del runs[: max(bisect_left(runs, before_s, key=attrgetter("start_s")) - 1, 0)]
        self.deafness.forget(before_s)

    def refresh(self) -> float:
        """Take in the new records, and return the earliest time that they changed."""
        changed_s, self._stale_from_s = self._stale_from_s, inf
        if changed_s < inf:
            self._rebuild(self.deafness.cut(changed_s))
        return changed_s

    def _rebuild(self, from_s: float) -> None:
        del self._species[bisect_left(self._species, from_s, key=itemgetter(0)) :]
        stretches: list[list[Any]] = []
        for start_s, end_s, faults in self._pieces(from_s):
            species = self._listened_for(faults, start_s)
            if not self._species or self._species[-1][1] != species:
                self._species.append((start_s, species))
            if (cause := self._why_deaf(faults, start_s)) is None:
                continue
            if stretches and start_s - stretches[-1][1] <= TOUCH_S:
                stretches[-1][1] = end_s
            else:
                stretches.append([start_s, end_s, cause])
            if stretches[-1][0] == -inf:
                stretches[-1][2] = cause
        for stretch in stretches:
            self.deafness.append(*stretch)

    def _pieces(self, from_s: float) -> Iterator[tuple[float, float, list[Fault]]]:
        """The time from then on, cut wherever a fault starts or ends."""
        waiting = self._faults[bisect_right(self._faults, from_s, key=_END) :]
        edges = {edge for fault in waiting for edge in (fault.start_s, fault.end_s) if from_s < edge < inf}
        waiting.sort(key=attrgetter("start_s"), reverse=True)
        active: list[Fault] = []
        for end_s in [*sorted(edges), inf]:
            while waiting and waiting[-1].start_s <= from_s:
                active.append(waiting.pop())
            active = [fault for fault in active if fault.end_s > from_s]
            yield from_s, end_s, active
            from_s = end_s

    def _run(self, source: str, at_s: float) -> Run | None:
        runs = self.runs[source]
        index = bisect_right(runs, at_s, key=attrgetter("start_s"))
        return runs[index - 1] if index else None

    def _why_deaf(self, faults: list[Fault], at_s: float) -> str | None:
        # A gap's cause says more than the bare absence of samples.
        for fault in sorted(faults, key=lambda fault: fault.key[0] == "absent"):
            if fault.source is None:
                return fault.cause
            if fault.channels is None and fault.detectors is None and self.required(fault.source):
                return f"{fault.source}: {fault.cause}"
        for source in filter(self.required, self.runs):
            own = [fault for fault in faults if fault.source == source]
            if (run := self._run(source, at_s)) and (cause := self._why_source_is_deaf(source, run, own)):
                return f"{source}: {cause}"
        return None

    def _why_source_is_deaf(self, source: str, run: Run, faults: list[Fault]) -> str | None:
        # A detector that the rate cannot carry has no criterion, only a gap.
        stopped = [name for fault in faults if fault.key[0] == "gap" for name in fault.detectors or ()]
        configured = dict.fromkeys([*run.criteria, *stopped])
        needed = [name for name in configured if not self.rules.detectors or name in self.rules.detectors]
        causes = {name: cause for name in needed if (cause := self._why_unheard(name, run, faults))}
        if source in self._towed and not self.rules.detectors and len(causes) < len(needed):
            causes = {
                name: cause
                for name, cause in causes.items()
                if cause != f"{name} masked" or run.criteria[name]["band_hz"][1] > BALEEN_BAND_HZ
            }
        return next(iter(causes.values()), None)

    def _why_unheard(self, detector: str, run: Run, faults: list[Fault]) -> str | None:
        least = max(self.rules.least_channels, ceil(self.rules.least_channel_share * run.channels))
        if run.channels < least:
            return f"{run.channels} channels, where the profile needs {least}"
        lost: set[int] = set()
        for fault in faults:
            if fault.detectors is None or detector in fault.detectors:
                lost.update(range(run.channels) if fault.channels is None else fault.channels)
                if run.channels - len(lost) < least:
                    return fault.cause if fault.detectors is None else f"{detector} {fault.cause}"
        return None

    def _listened_for(self, faults: list[Fault], at_s: float) -> frozenset[str]:
        """A required source's own outages are left out: they make the state deaf, or are brief."""
        species = set()
        for source in self.runs:
            if run := self._run(source, at_s):
                own = [fault for fault in faults if fault.source == source]
                if self.required(source):
                    own = [fault for fault in own if fault.detectors]
                else:
                    own = [fault for fault in own if fault.cause != "clipped"]
                heard = (name for name in run.criteria if not self._why_unheard(name, run, own))
                species |= {run.criteria[name]["species"].casefold() for name in heard}
        return frozenset(species)

    def species(self, at_s: float) -> frozenset[str]:
        """What some detector was listening for, in lower case."""
        index = bisect_right(self._species, at_s, key=itemgetter(0))
        return self._species[index - 1][1] if index else frozenset()

    def next_edge_s(self, after_s: float) -> float:
        index = bisect_right(self._species, after_s, key=itemgetter(0))
        change_s = self._species[index][0] if index < len(self._species) else inf
        return min(change_s, self.deafness.next_edge_s(after_s))
