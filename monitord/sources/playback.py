"""Hands recorded samples on at a chosen speed."""

import threading
import time
from collections.abc import Generator
from dataclasses import replace

from monitord.errors import InputError
from monitord.sources.base import Source
from monitord.sources.runs import CAPTURE_S, Part
from monitord.stream.blocks import Break, Capture, Origin

_PACED_S, _LONGEST_S = 0.1, 10.0


def capture_s(speed: float) -> float:
    """A tenth of a second of wall time: shorter captures would make a fast replay fall behind its pace."""
    return min(_PACED_S * max(speed, 1), _LONGEST_S) if speed else _LONGEST_S


class Pacer:
    """Releases samples when the last of them would have been heard, and never drifts."""

    def __init__(self, source: Source, stop: threading.Event) -> None:
        self.capture_s = capture_s(source.speed)
        self._source = source
        self._stop = stop
        self._due_s = time.monotonic()

    def wait(self, stream_s: float) -> bool:
        """False if the source was stopped."""
        if not (speed := self._source.speed):
            return not self._stop.is_set()
        self._due_s += stream_s / speed
        return not self._stop.wait(max(self._due_s - time.monotonic(), 0))


def play(
    part: Part, stop: threading.Event, pacer: Pacer | None = None
) -> Generator[Capture | Break, None, bool]:
    """Returns False if the file turned out to be damaged, which it has then reported."""
    recording, fmt = part.recording, part.recording.format
    step = max(1, int(pacer.capture_s * fmt.rate_hz)) if pacer else part.frames
    frame = part.first
    try:
        for read in part.captures(part.first, part.stop, fmt.seconds(20 * step) if pacer else CAPTURE_S):
            for at in range(0, len(read.samples), step):
                samples = read.samples[at : at + step]
                if stop.is_set() or (pacer and not pacer.wait(fmt.seconds(len(samples)))):
                    return True
                origin = Origin(recording.path, recording.key, frame)
                yield replace(read, samples=samples, time_ns=part.time_at(frame), origin=origin)
                frame += len(samples)
    except InputError as error:
        yield Break("missing file", str(error), failed=True)
        return False
    return True
