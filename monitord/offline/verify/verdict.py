"""What an audit found, and how it is put to a reader."""

from collections import defaultdict
from dataclasses import dataclass, field

from monitord.record.messages import Message

_MAX_FAILURES = 50


def name_span(span: Message) -> str:
    frames = f"epoch {span['epoch']}, frames {span['start_frame']} to {span['end_frame']}"
    when = f"{span['start']} to {span['end']} ({frames})" if span["start"] else frames
    return f"{span['source']}, {when}"


def _duration(seconds: float) -> str:
    if seconds < 600:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _by_cause(seconds: dict[str, float]) -> str:
    return ", ".join(f"{cause} {_duration(total)}" for cause, total in sorted(seconds.items()))


@dataclass
class Verdict:
    pinned: bool
    hashed: bool
    replayed: bool
    failures: list[str] = field(default_factory=list)
    failure_count: int = 0
    public_key: str | None = None
    records: int = 0
    certificates: int = 0
    unsigned_records: int = 0
    certified_s: float = 0.0
    uncertified_s: float = 0.0
    replayed_s: float = 0.0
    calls: int = 0
    borderline: int = 0
    screened: bool = False
    open_gaps: int = 0
    gaps_s: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    not_replayable_s: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def ok(self) -> bool:
        return not self.failure_count

    def fail(self, what: str, span: Message | None = None) -> None:
        self.failure_count += 1
        if len(self.failures) < _MAX_FAILURES:
            self.failures.append(f"{name_span(span)}: {what}" if span else what)

    def add_replay(self, part: "Verdict") -> None:
        self.failures += part.failures[: _MAX_FAILURES - len(self.failures)]
        self.failure_count += part.failure_count
        self.replayed_s += part.replayed_s
        self.calls += part.calls
        self.borderline += part.borderline
        self.screened |= part.screened
        for why, seconds in part.not_replayable_s.items():
            self.not_replayable_s[why] += seconds

    def _answer(self) -> str:
        if not self.ok:
            return "This watch cannot show that it did not: it FAILS the audit."
        if not self.replayed:
            return "The record is whole. The search was not replayed, so this audit does not say."
        if not self.replayed_s:
            return "The record is whole, but no samples could be replayed, so this audit does not say."
        outside = " outside the gaps" if self.gaps_s or self.open_gaps else ""
        length = _duration(self.replayed_s)
        return f"No. In the {length} replayed, each call{outside} that meets the criteria is on record."

    def lines(self) -> list[str]:
        lines = [f"Did it miss one? {self._answer()}", *(f"FAILED: {failure}" for failure in self.failures)]
        if more := self.failure_count - len(self.failures):
            lines.append(f"FAILED: and {more} more")
        return lines + self._details() if self.ok else lines

    def _details(self) -> list[str]:
        key = f", signed by {self.public_key}" if self.public_key else ""
        trust = "" if self.pinned or not key else " (not pinned: give --key)"
        gaps = [_by_cause(self.gaps_s), f"{self.open_gaps} still open" * bool(self.open_gaps)]
        lines = [
            f"Ledger: {self.records:,} records in one chain, {self.certificates:,} certificates{key}{trust}.",
            f"Coverage: {_duration(self.certified_s)} certified with no hole. "
            f"Gaps: {'; '.join(filter(None, gaps)) or 'none'}.",
        ]
        if not self.hashed:
            lines.append("Samples: not checked.")
        elif not self.replayed:
            lines.append("Samples: those in the archive have their certified hashes.")
        elif self.replayed_s:
            borderline = f", {self.borderline} of them borderline" * bool(self.borderline)
            screened = " A model's calls are screened: its recall is measured, not proved." * self.screened
            lines.append(
                f"Search: an exhaustive replay finds the same {self.calls:,} calls{borderline}.{screened}"
            )
        if self.not_replayable_s:
            lines.append(f"Not replayable: {_by_cause(self.not_replayable_s)}.")
        if self.uncertified_s or self.unsigned_records:
            lines.append(
                f"Not yet certified: {_duration(self.uncertified_s)} of samples, "
                f"and the last {self.unsigned_records} records."
            )
        return lines

    def message(self) -> Message:
        return {"type": "verdict", "schema": 1, "ok": self.ok, **vars(self), "summary": self.lines()}
