"""Keeps an epoch's frames tied to the reference clock, through drift, stalls and steps."""

from dataclasses import dataclass
from typing import Literal

from monitord.stream.blocks import Break, Capture
from monitord.stream.epoch import Anchor, Epoch

_MS = 10**6
DRIFT_NS = 10 * _MS
"""Frames are tied to the clock anew once they are this far off."""
DRIFT_WINDOW_NS = 10_000 * _MS
LATE_NS = 30 * _MS
"""A capture later than this is either jitter or loss. Only those that follow can tell which."""
DOUBT_NS = 500 * _MS
LOST_NS = 200 * _MS


@dataclass(frozen=True)
class Correction:
    anchor: Anchor
    step_ns: int
    reason: Literal["drift", "host clock"]


def _lateness_ns(capture: Capture, expected: Anchor, steady_offset_ns: int) -> int:
    assert capture.monotonic_ns is not None
    return capture.monotonic_ns + steady_offset_ns - expected.steady_ns


class Clock:
    """Compares each capture's own time with the time that the frame count gives it.

    A sound card's captures are stamped by the host, late by a varying delay and never early. So the
    least lateness over a while is the true error. The monotonic clock tells drift from a step of UTC.
    """

    def __init__(self) -> None:
        self._steady_offset_ns: int | None = None
        self._doubtful: list[Capture] = []
        self._window_start_ns = 0
        self._least_ns: int | None = None

    def first_anchor(self, capture: Capture, before: Anchor | None, waited_ns: int | None) -> Anchor:
        """Frame 0 of a new epoch. `before` is where the last ended, and `waited_ns` how long ago."""
        self._least_ns = None
        if capture.monotonic_ns is not None and self._steady_offset_ns is not None:
            steady_ns = capture.monotonic_ns + self._steady_offset_ns
        elif before is None:
            steady_ns = capture.time_ns or 0
        elif capture.time_ns is None or before.time_ns is None:
            steady_ns = before.steady_ns + (waited_ns or 0)
        else:
            pause_ns = capture.time_ns - before.time_ns
            # A pause far longer than the wait is a step of the sender's clock, which no timer may count.
            if waited_ns is not None and pause_ns > waited_ns + DRIFT_WINDOW_NS:
                pause_ns = waited_ns
            steady_ns = before.steady_ns + pause_ns
        steady_ns = max(steady_ns, before.steady_ns if before else 0)
        if capture.monotonic_ns is not None:
            self._steady_offset_ns = steady_ns - capture.monotonic_ns
        return Anchor(0, capture.time_ns, steady_ns)

    def admit(self, capture: Capture, epoch: Epoch, frame: int) -> list[Capture | Break]:
        """What may go on now: nothing while lateness is in doubt, and a Break first if frames were lost."""
        if capture.monotonic_ns is None or self._steady_offset_ns is None:
            return [capture]
        waiting = self._doubtful
        waiting.append(capture)
        lateness = []
        for item in waiting:
            lateness.append(_lateness_ns(item, epoch.at(frame), self._steady_offset_ns))
            frame += len(item.samples)
        if lateness[-1] <= LATE_NS:
            return list(self.release())
        # A backlog that is being worked off grows less late. After a loss the lateness stays.
        doubted_ns = capture.monotonic_ns - (waiting[0].monotonic_ns or 0)
        if doubted_ns < DOUBT_NS:
            return []
        if min(lateness) > LOST_NS:
            return [Break("stream stalled", "frames were lost"), *self.release()]
        self._least_ns, self._window_start_ns = min(lateness), -DRIFT_WINDOW_NS
        return list(self.release())

    def release(self) -> list[Capture]:
        """The captures that wait, as when the source breaks off."""
        waiting, self._doubtful = self._doubtful, []
        return waiting

    def correction(self, capture: Capture, expected: Anchor) -> Correction | None:
        """A new anchor for the first frame of this capture, if it needs one."""
        if capture.time_ns is None or expected.time_ns is None:
            return None
        error_ns = capture.time_ns - expected.time_ns
        if capture.monotonic_ns is None or self._steady_offset_ns is None:
            # A file's own time stands exactly, as it does in a scan.
            tolerance_ns = _MS // 10 if capture.origin else DRIFT_NS
            drift_ns, step_ns = error_ns if abs(error_ns) > tolerance_ns else 0, 0
        else:
            lateness_ns = _lateness_ns(capture, expected, self._steady_offset_ns)
            drift_ns, step_ns = self._drift_ns(lateness_ns, capture.monotonic_ns), error_ns - lateness_ns
            step_ns = step_ns if abs(step_ns) > DRIFT_NS else 0
        if not drift_ns and not step_ns:
            return None
        anchor = Anchor(expected.frame, expected.time_ns + drift_ns + step_ns, expected.steady_ns + drift_ns)
        return Correction(anchor, drift_ns + step_ns, "host clock" if step_ns else "drift")

    def _drift_ns(self, lateness_ns: int, monotonic_ns: int) -> int:
        if self._least_ns is None:
            self._least_ns, self._window_start_ns = lateness_ns, monotonic_ns
        least_ns = self._least_ns = min(self._least_ns, lateness_ns)
        if least_ns >= -DRIFT_NS and monotonic_ns - self._window_start_ns < DRIFT_WINDOW_NS:
            return 0
        self._least_ns = None
        return least_ns if abs(least_ns) > DRIFT_NS else 0
