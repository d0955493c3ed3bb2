"""Adds up each span of an epoch, and issues its certificate once nothing in it can change."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from monitord.detect.base import Criterion
from monitord.pipeline.records import span_fields
from monitord.record.archive import span_frames
from monitord.record.messages import Certificate, Message, record_id
from monitord.stream.epoch import Epoch

SEARCH_STAGES = ("windows", "discarded", "scored", "matched")


@dataclass
class _Span:
    digest: Any = field(default_factory=hashlib.sha256)
    whole: bool = True
    tallies: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    calls: dict[str, tuple[str, str | None]] = field(default_factory=dict)
    """Each call's detector, and its reason if it was set aside, by id."""

    def counts(self, detector: str) -> dict[str, Any]:
        tally = self.tallies[detector]
        reasons = Counter(reason for name, reason in self.calls.values() if name == detector)
        aside = {key.partition(":")[2]: int(count) for key, count in tally.items() if ":" in key and count}
        return {
            **{stage: int(tally[stage]) for stage in SEARCH_STAGES},
            "matches_in_calls": int(tally["in_calls"]),
            "matches_set_aside": aside,
            "calls": reasons.total(),
            "alerted": reasons[None],
            "set_aside": {reason: count for reason, count in reasons.items() if reason},
        }


def unclosed_sums(counts: dict[str, Any]) -> list[str]:
    """The stages of one detector's counts that do not add up."""
    sums = {
        "windows": counts["discarded"] + counts["scored"],
        "matched": counts["matches_in_calls"] + sum(counts["matches_set_aside"].values()),
        "calls": counts["alerted"] + sum(counts["set_aside"].values()),
    }
    return [stage for stage, total in sums.items() if counts[stage] != total]


class Certifier:
    """Spans end on a grid of about a minute, and where the search stops."""

    def __init__(self, epoch: Epoch, criteria: Sequence[Criterion], certified_frame: int = 0) -> None:
        self.certified_frame = certified_frame
        self._epoch = epoch
        self._criteria = {item.name: {"sha256": item.sha256, **item.manifest()} for item in criteria}
        self._length = span_frames(epoch.format)
        self._spans: defaultdict[int, _Span] = defaultdict(_Span)
        self.cut_frame = 0
        """A further end of a span. It may be set to any frame that `add_samples` has not passed."""

    def _end_after(self, frame: int) -> int:
        end = (frame // self._length + 1) * self._length
        return self.cut_frame if frame < self.cut_frame < end else end

    def _key(self, frame: int) -> int:
        start = frame // self._length * self._length
        return self.cut_frame if start < self.cut_frame <= frame else start

    def _span(self, frame: int) -> _Span:
        return self._spans[self._key(frame)]

    def add_samples(self, start_frame: int, end_frame: int, samples: np.ndarray | None) -> None:
        """In frame order. None stands for frames that are gone."""
        frame = max(start_frame, self.certified_frame)
        while frame < end_frame:
            span, end = self._span(frame), min(end_frame, self._end_after(frame))
            if samples is None:
                span.whole = False
            else:
                span.digest.update(samples[frame - start_frame : end - start_frame].data)
            frame = end

    def add_tallies(self, detector: str, tallies: Iterable[tuple[int, Counter[str]]]) -> None:
        for frame, counts in tallies:
            self._span(frame).tallies[detector].update(counts)

    def add_call(self, call: Message) -> None:
        self._span(call["frame"]).calls[call["id"]] = call["detector"], call.get("reason")

    def issue(self, settled_frame: int) -> list[Certificate]:
        """For each whole span that has more settled frames after it."""
        certificates = []
        while (end := self._end_after(self.certified_frame)) < settled_frame:
            certificates.append(self._certify(end, last=False))
        return certificates

    def finish(self, end_frame: int) -> list[Certificate]:
        """For all that is left where the epoch ends."""
        return [*self.issue(end_frame), self._certify(end_frame, last=True)]

    def _certify(self, end_frame: int, last: bool) -> Certificate:
        start_frame, self.certified_frame = self.certified_frame, end_frame
        span = self._spans.pop(self._key(start_frame), _Span())
        return Certificate(
            id=record_id(self._epoch.name, "certificate", start_frame),
            **span_fields(self._epoch, start_frame, end_frame),
            last=last,
            criteria=self._criteria,
            samples_sha256=span.digest.hexdigest() if span.whole else None,
            counts={name: span.counts(name) for name in self._criteria},
            records=sorted(span.calls),
        )
