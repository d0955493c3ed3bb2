"""The gaps between a source's epochs, when no samples come at all."""

from dataclasses import replace

from monitord.record.messages import Gap, Message, record_id
from monitord.stream.blocks import Cause
from monitord.stream.epoch import Anchor
from monitord.stream.times import to_iso


class Outages:
    """At most one is open. Each is recorded when it opens, and again when it closes."""

    def __init__(self, station: str, source: str, still_open: Message | None = None) -> None:
        self._station, self._source = station, source
        self.open = Gap(**still_open) if still_open else None

    def begin(self, cause: Cause, detail: str, at: Anchor, epoch: int, channels: int | None) -> list[Gap]:
        """`epoch` is the number of the one that will follow."""
        ended = self.end(at)
        gap_id = record_id(self._station, self._source, epoch, cause, detail, at.time_ns, at.steady_ns)
        self.open = Gap(
            id=record_id(gap_id, True),
            gap_id=gap_id,
            open=True,
            source=self._source,
            epoch=None,
            start_frame=None,
            end_frame=None,
            start=to_iso(at.time_ns),
            end=None,
            steady_s=at.steady_ns / 1e9,
            steady_end_s=None,
            channels=None if channels is None else list(range(channels)),
            cause=cause,
            detail=detail,
        )
        return [*ended, self.open]

    def unread(self, detail: str, at: Anchor, channels: int | None) -> Gap:
        """A file whose place and length are unknown: a gap of no length, the same one in every run."""
        apart = Outages(self._station, self._source)
        apart.begin("missing file", detail, at, 0, channels)
        gap_id = record_id(self._station, self._source, "unread", detail)
        return replace(apart.end(at)[0], id=record_id(gap_id, False), gap_id=gap_id)

    def end(self, at: Anchor, channels: int | None = None) -> list[Gap]:
        gap, self.open = self.open, None
        if gap is None:
            return []
        return [
            replace(
                gap,
                id=record_id(gap.gap_id, False),
                open=False,
                end=to_iso(at.time_ns),
                steady_end_s=max(at.steady_ns / 1e9, gap.steady_s),
                channels=gap.channels or (None if channels is None else list(range(channels))),
            )
        ]
