"""The recent calls, filed so that a chorus of thousands costs no more to judge than one call."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import inf
from operator import attrgetter
from typing import NamedTuple

from monitord.record.messages import Message
from monitord.watch.reviews import Verdict, covered, end_steady_s

_START = attrgetter("start_s")


class Call(NamedTuple):
    start_s: float
    end_s: float
    id: str


@dataclass(eq=False)
class Pile:
    """Calls that are alike in everything but time. Only the latest of them can matter."""

    type: str
    sighted: bool
    verdicts: list[tuple[float, Verdict]]
    """Each with the time from which it holds."""
    calls: list[Call] = field(default_factory=list)
    longest_s: float = 0.0

    def latest_end_s(self, at_s: float) -> float:
        """Of the calls that had begun by then."""
        end_s = -inf
        for index in reversed(range(bisect_right(self.calls, at_s, key=_START))):
            if self.calls[index].start_s + self.longest_s <= end_s:
                break
            end_s = max(end_s, self.calls[index].end_s)
        return end_s


class Presence(NamedTuple):
    """An animal that counts as real."""

    verdict: Verdict
    sighted: bool
    end_s: float


class Calls:
    def __init__(self) -> None:
        self._piles: list[Pile] = []
        self._unreviewed: dict[str, Pile] = {}
        self._seqs: dict[str, int | None] = {}

    def __contains__(self, call_id: str) -> bool:
        return call_id in self._seqs

    def add(self, call: Message) -> None:
        """A call that comes again, as it does once a full disk has stored it, only brings its seq."""
        known = call["id"] in self._seqs
        self._seqs[call["id"]] = call["seq"]
        if known:
            return
        pile = self._unreviewed.get(call["species"]) if call["type"] == "detection" else None
        if pile is None:
            pile = Pile(call["type"], call.get("action") == "sighted", [(-inf, Verdict.unaided(call))])
            self._piles.append(pile)
            if call["type"] == "detection":
                self._unreviewed[call["species"]] = pile
        pile.longest_s = max(pile.longest_s, end_steady_s(call) - call["steady_s"])
        insort(pile.calls, Call(call["steady_s"], end_steady_s(call), call["id"]), key=_START)

    def review(self, review: Message) -> None:
        covers = review.get("covers")
        for pile in tuple(self._piles):
            if not covers:
                chosen = [call for call in pile.calls if call.id == review["target"]]
            elif (pile.type, pile.verdicts[0][1].species) == (covers["type"], covers["species"]):
                chosen = [call for call in pile.calls if covered(covers, self._seqs[call.id])]
            else:
                continue
            if chosen:
                verdict = (review["steady_s"], pile.verdicts[-1][1].after(review))
                self._piles.append(replace(pile, verdicts=[*pile.verdicts, verdict], calls=chosen))
                moved = set(chosen)
                pile.calls = [call for call in pile.calls if call not in moved]

    def forget(self, before_s: float) -> None:
        for pile in self._piles:
            count = bisect_left(pile.calls, before_s - pile.longest_s, key=_START)
            for call in pile.calls[:count]:
                del self._seqs[call.id]
            del pile.calls[:count]
        self._piles = [pile for pile in self._piles if pile.calls]
        self._unreviewed = {species: pile for species, pile in self._unreviewed.items() if pile.calls}

    def present(self, at_s: float) -> Iterator[Presence]:
        """The latest call of each pile, with the verdict that it had at that time."""
        for pile in self._piles:
            verdict = next(verdict for from_s, verdict in reversed(pile.verdicts) if from_s <= at_s)
            if verdict.review == "rejected" or (pile.type == "set_aside" and verdict.review != "confirmed"):
                continue
            if (end_s := pile.latest_end_s(at_s)) > -inf:
                yield Presence(verdict, pile.sighted, end_s)

    def next_edge_s(self, after_s: float) -> float:
        edge_s = inf
        for pile in self._piles:
            if pile.calls and pile.calls[-1].start_s > after_s:
                edge_s = min(edge_s, pile.calls[bisect_right(pile.calls, after_s, key=_START)].start_s)
            if pile.verdicts[-1][0] > after_s:
                edge_s = min(edge_s, *(from_s for from_s, _ in pile.verdicts if from_s > after_s))
        return edge_s
