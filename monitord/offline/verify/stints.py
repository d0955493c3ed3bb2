"""Cuts a replay into stints that workers can audit apart."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from monitord.detect.base import Criterion
from monitord.offline.splitting import frames_after, stretch_count
from monitord.offline.verify.chain import Account
from monitord.offline.verify.replay import Replay
from monitord.offline.verify.verdict import Verdict
from monitord.pipeline.search import Search
from monitord.record.archive import Shelf, span_frames
from monitord.record.ledger import Ledger
from monitord.record.messages import Message


@dataclass(frozen=True)
class Stint:
    """Consecutive spans whose samples are intact, with no more of their epoch than their replay needs."""

    data_dir: Path
    account: Account
    shelf: Shelf
    criteria: list[Criterion]
    spans: list[Message]

    def split(self, workers: int) -> Iterator["Stint"]:
        fmt = self.shelf.format
        lead_in = Search(fmt, self.criteria).lead_in_frames
        frames = self.spans[-1]["end_frame"] - self.spans[0]["start_frame"]
        count = min(stretch_count(fmt, frames, lead_in, frames * fmt.channels // workers), len(self.spans))
        for first, stop in pairwise(len(self.spans) * number // count for number in range(count + 1)):
            spans = self.spans[first:stop]
            # No segment is longer than a span.
            start = spans[0]["start_frame"] - lead_in - span_frames(fmt)
            end = spans[-1]["end_frame"] + frames_after(fmt, lead_in)
            shelf = copy(self.shelf)
            shelf.segments = [segment for segment in shelf.segments if start <= segment.start_frame <= end]
            gaps = {
                key: gap
                for key, gap in self.account.gaps.items()
                if gap["start_frame"] <= end and start <= (gap["end_frame"] or end)
            }
            account = replace(self.account, spans=self.account.spans[-1:], gaps=gaps)
            yield replace(self, account=account, shelf=shelf, spans=spans)

    def replay(self) -> Verdict:
        verdict = Verdict(pinned=False, hashed=False, replayed=True)
        with Ledger(self.data_dir) as ledger:
            Replay(ledger, verdict, self.account, self.shelf, self.criteria).run(self.spans)
        return verdict
