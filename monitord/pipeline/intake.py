"""From a source's captures to epochs: frames numbered, timed and accounted for."""

import contextlib
import time
from bisect import insort
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from monitord.detect.base import Criterion
from monitord.pipeline.history import anchor_of, epoch_id, resume_point, stored_criteria, stored_epoch
from monitord.pipeline.outages import Outages
from monitord.pipeline.reel import Reel
from monitord.record.ledger import LedgerWriter
from monitord.record.messages import ClockStep, EpochStart, Input, Record, record_id
from monitord.stream.blocks import Break, Capture, Cause, Format, Resume
from monitord.stream.clock import DRIFT_NS, Clock
from monitord.stream.epoch import Anchor, Epoch
from monitord.stream.times import to_iso
from monitord.text import storable


@dataclass
class Arrival:
    """The records to commit before an event's samples may be written, and the reel that it opened."""

    records: list[Record] = field(default_factory=list)
    opened: Reel | None = None


def _as_stored(anchor: Anchor) -> Anchor:
    """Rounded as the ledger rounds it, so that times are the same after a restart."""
    return anchor_of(to_iso(anchor.time_ns), anchor.steady_ns / 1e9, anchor.frame)


class Intake:
    """One source's side of the ledger. It runs in that source's thread."""

    def __init__(
        self,
        ledger: LedgerWriter,
        source: str,
        live: bool,
        criteria_for: Callable[[Format], list[Criterion]],
    ) -> None:
        self.source, self.live = source, live
        self.cursor_name = f"{source}/intake"
        self.reel: Reel | None = None
        """The latest epoch, which may be closed."""
        self._ledger, self._data_dir = ledger, ledger.path.parent
        self._criteria_for = criteria_for
        self._clock = Clock()
        self._outages = Outages(ledger.station, source)
        self._file: str | None = None
        self._unread: list[str] = []
        """Files that could not be read, until the stream has a time to record them at."""
        self._reached: Anchor | None = None
        """All time before this lies in an epoch or in a closed gap."""
        self._reached_monotonic_ns: int | None = None

    @property
    def outage(self) -> Cause | None:
        return self._outages.open.cause if self._outages.open else None

    def cursor(self) -> dict[str, Any]:
        reel, gap = self.reel, self._outages.open
        return {
            "frames": reel.received_frame if reel and reel.closed else None,
            "reached": self._reached and vars(self._reached),
            "gap": gap and gap.message(),
        }

    def recover(self) -> tuple[list[Reel], Resume | None, list[Record]]:
        """The epochs whose search is unfinished, where the source's files resume, and the downtime."""
        cursors = self._ledger.cursors()
        own, searched = cursors.get(self.cursor_name, {}), cursors.get(self.source, {})
        self._outages = Outages(self._ledger.station, self.source, own.get("gap"))
        self._reached = Anchor(**own["reached"]) if own.get("reached") else None
        reels, frames = [], own.get("frames")
        for start in self._ledger.select("epoch", source=self.source, newest_first=True):
            finished = (start["epoch"], False) < (searched.get("epoch", 0), searched.get("last", False))
            if finished and self.reel:
                break
            criteria = [] if finished else stored_criteria(self._data_dir, start)
            reel = Reel(self._data_dir, stored_epoch(self._ledger, start), criteria)
            self._measure(reel, frames, searched if searched.get("epoch") == start["epoch"] else {})
            self.reel, frames = self.reel or reel, start["previous_frames"]
            reels += [] if finished else [reel]
        resume = self._pick_up(self.reel) if self.reel else None
        downtime = self.take(Break("daemon down")).records if self.live and self._reached else []
        return reels[::-1], resume, downtime

    def _measure(self, reel: Reel, frames: int | None, searched: dict[str, Any]) -> None:
        """How long the epoch is. A power cut may have left the archive shorter than the search had got."""
        if frames is not None:
            reel.received_frame, reel.closed = frames, True
        elif self.live or reel.received_frame < searched.get("certified_frame", 0):
            reel.received_frame = max(reel.received_frame, searched.get("fed_frame", 0))

    def _pick_up(self, reel: Reel) -> Resume | None:
        if not reel.closed:
            self._reached = reel.epoch.end_at(reel.received_frame)
            now = [criterion.sha256 for criterion in self._criteria_for(reel.epoch.format)]
            if self.live or now != [criterion.sha256 for criterion in reel.criteria]:
                reel.close()
        if self.live:
            return None
        resume = resume_point(self._ledger, self.source, reel.epoch.number, reel.received_frame)
        self._file = resume.key if resume and not reel.closed else None
        return resume

    def present(self) -> Anchor:
        """For a live source, now. For files, the end of what was read."""
        now_ns, reached = time.time_ns(), self._reached
        if reached is None:
            return Anchor(0, now_ns, now_ns) if self.live else Anchor(0, None, 0)
        if not self.live:
            return reached
        waited_ns = self._waited_ns()
        if waited_ns is None:
            waited_ns = max(now_ns - (reached.time_ns or now_ns), 0)
        return Anchor(0, reached.time_ns and reached.time_ns + waited_ns, reached.steady_ns + waited_ns)

    def _waited_ns(self) -> int | None:
        if not self.live or self._reached_monotonic_ns is None:
            return None
        return time.monotonic_ns() - self._reached_monotonic_ns

    def _reach(self, anchor: Anchor) -> Anchor:
        self._reached, self._reached_monotonic_ns = anchor, time.monotonic_ns()
        return anchor

    def admit(self, event: Capture | Break) -> list[Capture | Break]:
        """The events to `take` now."""
        reel = self.reel
        if isinstance(event, Break) or reel is None or not self._continues(reel, event):
            return [*self._clock.release(), event]
        return self._clock.admit(event, reel.epoch, reel.received_frame)

    def _continues(self, reel: Reel, capture: Capture) -> bool:
        same_dating = (capture.time_ns is None) == (reel.epoch.anchors[0].time_ns is None)
        return not reel.closed and same_dating and capture.format == reel.epoch.format

    def take(self, event: Capture | Break) -> Arrival:
        if isinstance(event, Break):
            self._close()
            detail = storable(event.detail)
            if event.cause:
                return Arrival(self._break(event.cause, detail))
            self._unread += [detail] if event.failed else []
            return Arrival(self._unread_gaps(self._reached) if self._reached else [])
        if self.reel and self._continues(self.reel, event):
            reel, arrival = self.reel, Arrival(self._retime(self.reel, event))
        else:
            self._close()
            reel, arrival = self._open(event)
        if event.origin and event.origin.key != self._file:
            self._file = event.origin.key
            arrival.records.append(self._input(reel, event.origin.key, event.origin.frame))
        self._reach(reel.epoch.end_at(reel.received_frame + len(event.samples)))
        return arrival

    def finish(self) -> list[Record]:
        """The source has ended, or the daemon stops."""
        self._close()
        ended = self._outages.end(self._reach(self.present())) if self.outage else []
        return [*ended, *self._unread_gaps(self.present())]

    def _unread_gaps(self, at: Anchor) -> list[Record]:
        details, self._unread = self._unread, []
        channels = self.reel.epoch.format.channels if self.reel else None
        return [self._outages.unread(detail, at, channels) for detail in details]

    def _close(self) -> None:
        self._file = None
        if self.reel and not self.reel.closed:
            self.reel.close()

    def _break(self, cause: Cause, detail: str) -> list[Record]:
        if cause == self.outage and self.live:
            return []
        if self._outages.open and (cause, detail) == (self.outage, self._outages.open.detail):
            return []
        # A first gap starts where the samples ended. One of another cause takes over from now.
        start = self._reached if self._reached and not self.outage else self._reach(self.present())
        number, channels = (
            (self.reel.epoch.number + 1, self.reel.epoch.format.channels) if self.reel else (0, None)
        )
        return [*self._outages.begin(cause, detail, start, number, channels)]

    def _open(self, capture: Capture) -> tuple[Reel, Arrival]:
        fmt, before = capture.format, self.reel
        anchor = _as_stored(self._clock.first_anchor(capture, self._reached, self._waited_ns()))
        records: list[Record] = []
        if self._reached and not self.outage and anchor.steady_ns - self._reached.steady_ns > DRIFT_NS:
            records += self._break("stream stalled" if self.live else "missing file", "")
        records += self._outages.end(anchor, fmt.channels)
        epoch = Epoch(
            self.source, before.epoch.number + 1 if before else 0, fmt, [anchor], self._ledger.station
        )
        reel = self.reel = Reel(self._data_dir, epoch, self._criteria_for(fmt))
        with contextlib.suppress(OSError):  # The first write tries again, and raises the alarm.
            reel.save_criteria()
        start = EpochStart(
            id=epoch_id(self._ledger.ledger_id, self.source, epoch.number),
            steady_s=anchor.steady_ns / 1e9,
            source=self.source,
            epoch=epoch.number,
            time=to_iso(anchor.time_ns),
            format=fmt.to_json(),
            live=self.live,
            previous_frames=before.received_frame if before else None,
            criteria={
                item.name: {
                    "sha256": item.sha256,
                    **{key: item.settings[key] for key in ("species", "band_hz")},
                }
                for item in reel.criteria
            },
        )
        return reel, Arrival([*records, *self._unread_gaps(anchor), start], reel)

    def _retime(self, reel: Reel, capture: Capture) -> list[Record]:
        correction = self._clock.correction(capture, reel.epoch.at(reel.received_frame))
        if correction is None:
            return []
        anchor = _as_stored(correction.anchor)
        insort(reel.epoch.anchors, anchor, key=lambda item: item.frame)
        return [
            ClockStep(**self._place(reel, "clock"), step_s=correction.step_ns / 1e9, reason=correction.reason)
        ]

    def _input(self, reel: Reel, key: str, file_frame: int) -> Input:
        return Input(**self._place(reel, key), file=key, file_frame=file_frame)

    def _place(self, reel: Reel, what: str) -> dict[str, Any]:
        anchor = reel.epoch.at(reel.received_frame)
        return {
            "id": record_id(reel.epoch.name, what, anchor.frame),
            "steady_s": anchor.steady_ns / 1e9,
            "source": self.source,
            "epoch": reel.epoch.number,
            "frame": anchor.frame,
            "time": to_iso(anchor.time_ns),
        }
