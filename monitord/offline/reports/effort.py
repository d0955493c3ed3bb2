"""When each detector was listening. Only time under a certificate counts, less gaps and masking."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf
from typing import Any, NamedTuple

import numpy as np

from monitord.offline.reports.period import Period, iso, seconds
from monitord.record.archive import SPAN_S
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.stream.intervals import Interval, subtract, union

BRIEF_GAP_S = 5.0
"""Shorter gaps, such as clipped shots, are counted and not listed."""

_SEAM_S = 0.05
"""Certificates abut in frames, but a correction for drift can leave this much between their times."""
_LOOK_BACK_S = 3600.0
"""A span or a measurement that bears on a period began no longer before it than this."""


class Hole(NamedTuple):
    """A gap, on the period's scale. One that is still open ends at infinity."""

    start_s: float
    end_s: float
    source: str
    epoch: int | None
    cause: str
    channels: tuple[int, ...] | None
    detectors: list[str] | None
    detail: str


def gap_records(ledger: Ledger, period: Period) -> Iterator[Message]:
    """Every record of the gaps that reach into the period, however long before it they opened."""
    after_seq = _seq_before(ledger, iso(seconds(period.since) - 2 * SPAN_S)) if period.since else 0
    if after_seq:
        yield from ledger.open_gaps(after_seq + 1)
    yield from ledger.select("gap", until=period.until, after_seq=after_seq)


def _seq_before(ledger: Ledger, time: str) -> int:
    """A certificate's seq, before which no source had got that far. Files read flat out can be days apart."""
    later = next(ledger.rows("certificate", "epoch", since=time), None)
    before_seq = later.seq if later else ledger.head()[0] + 1
    earlier = next(ledger.rows("certificate", before_seq=before_seq, newest_first=True), None)
    return earlier.seq if earlier else 0


class Effort:
    TYPES = ("epoch", "certificate", "gap", "hearing")

    def __init__(self, ledger: Ledger, period: Period) -> None:
        self.period = period
        self.epochs: dict[tuple[str, int | None], Message] = {}
        self.spans: dict[tuple[str, str], list[Interval]] = defaultdict(list)
        """By source and detector."""
        self.holes: dict[str, Hole] = {}
        self.hearing: dict[tuple[str, str], list[tuple[float, Message]]] = defaultdict(list)
        self.undated_spans = 0
        self._since_s = seconds(period.since) if period.since else -inf
        wider = Period(period.since and iso(self._since_s - _LOOK_BACK_S), period.until)
        for records in (
            ledger.select("epoch"),
            wider.select(ledger, "certificate"),
            wider.select(ledger, "hearing"),
            gap_records(ledger, period),
        ):
            for message in records:
                self.add(message)

    def add(self, message: Message) -> None:
        kind, source, start_s = message["type"], message["source"], self.period.start_s(message)
        if kind == "epoch":
            self.epochs[source, message["epoch"]] = message
        elif start_s is None:
            self.undated_spans += kind == "certificate"
        elif kind == "hearing":
            self.hearing[source, message["detector"]].append((start_s, message))
        elif kind == "gap":
            self._add_gap(message, start_s)
        elif (end_s := self.period.end_s(message) or start_s) > self._since_s:
            for detector in message["criteria"]:
                self.spans[source, detector].append((start_s, end_s))

    def _add_gap(self, gap: Message, start_s: float) -> None:
        end_s = inf if gap["open"] else self.period.end_s(gap) or start_s
        channels = gap["channels"] and tuple(gap["channels"])
        rest = gap["source"], gap["epoch"], gap["cause"], channels, gap["detectors"], gap["detail"]
        if end_s > self._since_s:
            self.holes[gap["gap_id"]] = Hole(start_s, end_s, *rest)
        else:
            self.holes.pop(gap["gap_id"], None)

    def sources(self) -> list[str]:
        return sorted({source for source, _ in self.spans} | {hole.source for hole in self.holes.values()})

    def detectors(self, source: str) -> dict[str, dict[str, Any]]:
        """Each one's `species`, `band_hz` and `sha256`, as of the source's latest epoch that had it."""
        criteria = [epoch["criteria"] for (name, _), epoch in self.epochs.items() if name == source]
        latest = {name: about for each in criteria for name, about in each.items()}
        return {name: about for name, about in latest.items() if (source, name) in self.spans}

    def channels(self, hole: Hole) -> int | None:
        """How many channels the source had then."""
        epoch = self.epochs.get((hole.source, hole.epoch))
        return epoch["format"]["channels"] if epoch else None

    def is_whole(self, hole: Hole) -> bool:
        return not hole.channels or len(hole.channels) >= (self.channels(hole) or 0)

    def deaf(self, source: str, detector: str | None = None) -> list[Interval]:
        """When every channel lay in one gap or another. With no detector: for all of them at once."""
        whole, parts = [], defaultdict(list)
        for hole in self.holes.values():
            if hole.source == source and (hole.detectors is None or detector in hole.detectors):
                if self.is_whole(hole):
                    whole.append((hole.start_s, hole.end_s))
                else:
                    parts[self.channels(hole) or 0].append(hole)
        return union([*whole, *(span for pair in parts.items() for span in _together(*pair))])

    def masked(self, source: str, detector: str) -> list[Interval]:
        """From each measurement that found the call masked by noise, to the next."""
        trials = self.hearing.get((source, detector), [])
        ends = [*(time_s for time_s, _ in trials[1:]), inf]
        return union(
            (time_s, end) for (time_s, trial), end in zip(trials, ends, strict=False) if trial["masked"]
        )

    def certified(self, source: str | None = None, detector: str | None = None) -> list[Interval]:
        keys = [key for key in self.spans if source in (None, key[0]) and detector in (None, key[1])]
        return union({span for key in keys for span in self.spans[key]}, _SEAM_S)

    def searched(self, source: str, detector: str) -> list[Interval]:
        return subtract(self.certified(source, detector), self.deaf(source, detector))

    def heard(self, source: str, detector: str) -> list[Interval]:
        return subtract(self.searched(source, detector), self.masked(source, detector))


def _together(channels: int, holes: list[Hole]) -> Iterator[Interval]:
    """When gaps that each took some of the channels took all of them."""
    edges = [(hole.start_s, 1, hole.channels or ()) for hole in holes]
    edges += [(hole.end_s, -1, hole.channels or ()) for hole in holes]
    depth, since_s = np.zeros(channels, int), None
    for time_s, step, taken in sorted(edges):
        if since_s is not None:
            yield since_s, time_s
        depth[list(taken)] += step
        since_s = time_s if depth.all() else None
