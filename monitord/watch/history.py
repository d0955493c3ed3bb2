"""The part of the ledger that the mitigation state depends on."""

import heapq
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from math import inf
from typing import Any

from monitord.record.ledger import Ledger, Row, encode
from monitord.record.messages import Message
from monitord.stream.times import DAY_S
from monitord.watch.calls import Calls
from monitord.watch.cover import Cover
from monitord.watch.duty import Duty
from monitord.watch.profile import Profile
from monitord.watch.reviews import is_call

MARGIN_S = 3600.0

_TYPES = {"epoch", "gap", "certificate", "hearing", "lag", "operation", "detection", "review"}
_HEARINGS_RECALLED = 100


class History:
    """Takes records in ledger order. `find` fetches a reviewed call that it does not hold."""

    def __init__(
        self,
        profile: Profile,
        sources: Iterable[str],
        towed: Collection[str],
        find: Callable[[str], Message | None],
    ) -> None:
        self.profile = profile
        self.group = lru_cache(256)(profile.group)
        self.cover = Cover(profile.hearing, sources, towed)
        self.calls = Calls()
        self.duty = Duty()
        self.cover_memory_s = max(DAY_S, 120 * profile.prewatch_min, profile.call_memory_s) + MARGIN_S
        self.call_memory_s = profile.call_memory_s + MARGIN_S
        self._find = find
        self._unstored: set[str] = set()
        self._changed_s = inf

    def add(self, message: Message) -> None:
        kind = message["type"]
        if kind not in _TYPES:
            return
        if is_call(message):
            self.calls.add(message)
        # While the disk is full a record comes without a seq, and later again with one.
        if message["seq"] is None:
            self._unstored.add(message["id"])
        elif message["id"] in self._unstored:
            self._unstored.remove(message["id"])
            return
        if kind == "review":
            self._review(message)
        elif kind == "operation":
            self.duty.add(message)
        if kind in ("detection", "review", "operation"):
            self._changed_s = min(self._changed_s, message["steady_s"])
        if kind not in ("detection", "review"):
            self.cover.add(message)

    def refresh(self) -> float:
        """Make the new records count, and return the earliest time whose state they may have changed."""
        changed_s, self._changed_s = self._changed_s, inf
        return min(changed_s, self.cover.refresh())

    def _review(self, review: Message) -> None:
        if not review.get("covers") and review["target"] not in self.calls:
            call = self._find(review["target"])
            if call and call["type"] == "set_aside":
                self.calls.add(call)
        self.calls.review(review)

    def forget(self, at_s: float) -> None:
        """Drop what cannot matter from this time on."""
        self.cover.forget(at_s - self.cover_memory_s)
        self.duty.forget(at_s - self.cover_memory_s)
        self.calls.forget(at_s - self.call_memory_s)

    def next_edge_s(self, after_s: float) -> float:
        return min(part.next_edge_s(after_s) for part in (self.cover, self.calls, self.duty))

    def load(self, ledger: Ledger) -> None:
        """Read the last day or so, and the few older records that still hold."""
        cover_seq = seq_before(ledger, self.cover.runs, self.cover_memory_s)
        call_seq = seq_before(ledger, self.cover.runs, self.call_memory_s)
        old_gaps = [Row.following("", gap, encode(gap)) for gap in ledger.open_gaps(cover_seq + 1)]
        for row in heapq.merge(
            old_gaps,
            ledger.rows("detection", "review", after_seq=call_seq),
            ledger.rows("epoch", "gap", "certificate", "hearing", after_seq=cover_seq),
            ledger.rows("lag", "operation"),
            *(sorted(_still_holding(ledger, source, cover_seq)) for source in self.cover.runs),
        ):
            self.add(json.loads(row.body))


def seq_before(ledger: Ledger, sources: Iterable[str], age_s: float) -> int:
    """A seq after which lies all that is within this age of where the sources' searches stopped."""
    latest = [last for source in sources if (last := ledger.latest("certificate", source=source))]
    # A source that was renamed has no certificate, and must not make a restart read the whole ledger.
    if not (latest := latest or list(islice(ledger.select("certificate", newest_first=True), 1))):
        return 0
    going = [last["steady_end_s"] for last in latest if not last["last"]]
    cutoff_s = min(going, default=max(last["steady_end_s"] for last in latest)) - age_s
    # Files read flat out can be hours apart, so each source is followed back by itself.
    waiting = {last["source"] for last in latest if last["steady_end_s"] > cutoff_s}
    for certificate in ledger.select("certificate", newest_first=True):
        if certificate["steady_end_s"] <= cutoff_s:
            waiting.discard(certificate["source"])
            if not waiting:
                return certificate["seq"]
        elif certificate["previous"] is None:
            waiting.discard(certificate["source"])
    return 0


def _still_holding(ledger: Ledger, source: str, seq: int) -> Iterator[Row]:
    """The epochs that a source was in at that seq, and its last certificate and measurements of hearing."""
    earlier: dict[str, Any] = {"source": source, "before_seq": seq + 1, "newest_first": True}
    certificate = next(ledger.rows("certificate", **earlier), None)
    number = json.loads(certificate.body)["epoch"] if certificate else -1
    for epoch in ledger.rows("epoch", **earlier):
        yield epoch
        if json.loads(epoch.body)["epoch"] <= number:
            break
    if certificate:
        yield certificate
    yield from islice(ledger.rows("hearing", **earlier), _HEARINGS_RECALLED)
