"""The stretch of a watch that a report or an export covers, and the scale that its times lie on."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from monitord.errors import UsageError
from monitord.record.ledger import Ledger
from monitord.record.messages import Message, time_of
from monitord.stream.times import to_iso


def seconds(iso: str) -> float:
    return datetime.fromisoformat(iso).timestamp()


def iso(time_s: float) -> str:
    return to_iso(round(time_s * 1e6) * 1000)


def duration(length_s: float) -> str:
    if 0 < length_s < 9.95:
        return f"{length_s:.1f} s"
    minutes, whole_s = divmod(round(length_s), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours:,} h {minutes:02} min"
        if hours
        else f"{minutes} min {whole_s:02} s"
        if minutes
        else f"{whole_s} s"
    )


@dataclass(frozen=True)
class Period:
    """`since <= time < until`, both from `to_iso`. None is no bound."""

    since: str | None = None
    until: str | None = None
    dated: bool = True
    """Times are Unix seconds. If not, no recording had a date, and they are seconds into the stream."""

    @classmethod
    def of(cls, ledger: Ledger, since: str | None = None, until: str | None = None) -> "Period":
        undated = ledger.latest("epoch") and not any(row.time for row in ledger.rows("epoch"))
        if undated and (since or until):
            raise UsageError("the recordings of this watch have no dates, so a period cannot be chosen")
        return cls(since, until, not undated)

    def select(self, ledger: Ledger, *kinds: str) -> Iterator[Message]:
        return ledger.select(*kinds, since=self.since, until=self.until)

    def reviews(self, ledger: Ledger) -> Iterator[Message]:
        """Those that may be of a call in the period, however much later they were made."""
        calls = ledger.rows("detection", "set_aside", "operation", since=self.since, until=self.until)
        first = next(calls, None)
        return ledger.select("review", after_seq=first.seq) if first else iter(())

    def start_s(self, message: Message) -> float | None:
        """None for an undated record among dated ones: it has no place on their scale."""
        if not self.dated:
            return message["steady_s"]
        text = time_of(message)
        return None if text is None else seconds(text)

    def end_s(self, span: Message) -> float | None:
        return (span["end"] and seconds(span["end"])) if self.dated else span["steady_end_s"]

    def label(self, time_s: float, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
        if self.dated:
            return datetime.fromtimestamp(time_s, UTC).strftime(pattern)
        return f"+{int(time_s // 3600)}:{int(time_s // 60 % 60):02}:{int(time_s % 60):02}"
