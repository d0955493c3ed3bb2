"""An unbroken run of frames in one format, and the time of each."""

from bisect import bisect_right
from dataclasses import dataclass, field

from monitord.stream.blocks import Format


@dataclass(frozen=True)
class Anchor:
    """Ties a frame to time. Later frames follow at the nominal rate until the next anchor."""

    frame: int
    time_ns: int | None
    steady_ns: int
    """UTC less every clock step so far; from 0 in an undated stream. Timers run on this."""


@dataclass
class Epoch:
    """Frames count from 0 in each epoch. One thread appends anchors while others read."""

    source: str
    number: int
    format: Format
    anchors: list[Anchor] = field(default_factory=list)
    station: str = ""

    @property
    def name(self) -> str:
        """What ids derive from: the same for the same samples, and different for all others."""
        return f"{self.station}/{self.source}/{self.number}/{self.anchors[0].time_ns}"

    def at(self, frame: int) -> Anchor:
        return self._timed(frame, frame)

    def end_at(self, frame: int) -> Anchor:
        """The time of an exclusive end, which an anchor on that very frame does not move."""
        return self._timed(frame, frame - 1)

    def _timed(self, frame: int, by_frame: int) -> Anchor:
        index = bisect_right(self.anchors, by_frame, key=lambda anchor: anchor.frame)
        anchor = self.anchors[max(index - 1, 0)]
        elapsed_ns = self.format.nanoseconds(frame - anchor.frame)
        time_ns = None if anchor.time_ns is None else anchor.time_ns + elapsed_ns
        return Anchor(frame, time_ns, anchor.steady_ns + elapsed_ns)
