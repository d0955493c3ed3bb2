"""Bookkeeping for messages that come twice or out of order."""

import time
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable

from monitord.record.messages import Message
from monitord.stream.times import from_iso


class SeqSet:
    """A set of seqs, kept as runs, so that its size follows the number of holes."""

    def __init__(self, runs: Iterable[tuple[int, int]] = ()) -> None:
        self.runs = sorted(runs)
        """First and last seq of each. No two touch."""

    def __len__(self) -> int:
        return sum(last - first + 1 for first, last in self.runs)

    def __contains__(self, seq: int) -> bool:
        return self.reach(seq - 1) >= seq

    def _started_by(self, seq: int) -> int:
        return bisect_right(self.runs, seq, key=lambda run: run[0])

    def add(self, seq: int) -> None:
        if seq in self:
            return
        start = end = self._started_by(seq)
        first = last = seq
        if start and self.runs[start - 1][1] == seq - 1:
            start -= 1
            first = self.runs[start][0]
        if end < len(self.runs) and self.runs[end][0] == seq + 1:
            last = self.runs[end][1]
            end += 1
        self.runs[start:end] = [(first, last)]

    def reach(self, after: int) -> int:
        """The highest seq with no hole between `after` and itself."""
        index = self._started_by(after + 1)
        return max(after, self.runs[index - 1][1]) if index else after

    def hole(self, after: int, last: int) -> tuple[int, int] | None:
        """The first seqs missing in (after, last], as the two seqs on either side of them."""
        after = self.reach(after)
        if after >= last:
            return None
        index = self._started_by(after + 1)
        return after, min(self.runs[index][0], last + 1) if index < len(self.runs) else last + 1


class StatusOrder:
    """Decides which status of one ledger is the present one.

    Times cannot: a will is written in advance, and a host's clock may step back. So seq decides, and
    where there is none, the order of arrival.
    """

    def __init__(self) -> None:
        self.present: Message | None = None
        self._working: Message | None = None
        self._seq = 0
        self._replaced: deque[str] = deque(maxlen=1000)

    def offer(self, status: Message) -> bool:
        """Take a status if it is news, be it only a later `valid_until`."""
        if not status.get("offline"):
            if self._is_older(status):
                return False
            if self._working and self._working["id"] != status["id"]:
                self._replaced.append(self._working["id"])
            self._working = status
            self._seq = status["seq"] or self._seq
        self.present = status
        return True

    def _is_older(self, status: Message) -> bool:
        working = self._working
        if status.get("late") or (status["seq"] or self._seq) < self._seq:
            return True
        if working is None:
            return False
        # A second copy must not undo what came between: another status, or the will.
        overtaken = (
            self.present is not working if status["id"] == working["id"] else status["id"] in self._replaced
        )
        return overtaken and status["valid_until"] <= working["valid_until"]


def expired(status: Message) -> bool:
    return from_iso(status["valid_until"]) < time.time_ns()
