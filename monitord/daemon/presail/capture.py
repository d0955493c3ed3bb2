"""Takes a few seconds from a source."""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from monitord.sources.base import Source
from monitord.stream.blocks import Break, Capture, Format

PATIENCE_S = 15.0
"""How long a source may stay silent."""
_MAX_BYTES = 2**29


@dataclass(frozen=True)
class Sample:
    samples: np.ndarray
    format: Format
    clock_ahead_s: float | None
    """The stream's time less this computer's, for a live source."""
    breaks: list[str]


def take(source: Source, seconds_of: Callable[[Format], float]) -> Sample | str:
    """The longest unbroken stretch of the first seconds, or why there is none."""
    source.speed, stop = 0, threading.Event()
    stretches, breaks, ahead_s, heard_s = [list[Capture]()], list[str](), None, 0.0
    heard = _stop_when_silent(stop)
    with closing(source.events(stop)) as events:
        for event in events:
            if isinstance(event, Break):
                breaks += filter(None, [": ".join(filter(None, [event.cause, event.detail]))])
                stretches.append([])
                continue
            heard.set()
            fmt = event.format
            if stretches[-1] and stretches[-1][0].format != fmt:
                stretches.append([])
            stretches[-1].append(event)
            heard_s += fmt.seconds(len(event.samples))
            if source.live and event.time_ns is not None:
                ahead_s = (event.time_ns + fmt.nanoseconds(len(event.samples)) - time.time_ns()) / 1e9
            if heard_s >= min(seconds_of(fmt), fmt.seconds(_MAX_BYTES // fmt.frame_bytes)):
                break
    stop.set()
    longest = max(stretches, key=lambda captures: sum(len(capture.samples) for capture in captures))
    if not longest:
        return breaks[-1] if breaks else f"no samples came in {PATIENCE_S:g} s"
    samples = np.concatenate([capture.samples for capture in longest])
    return Sample(samples, longest[0].format, ahead_s, list(dict.fromkeys(breaks)))


def _stop_when_silent(stop: threading.Event) -> threading.Event:
    """Sets `stop` unless the event that comes back is set again and again."""
    heard = threading.Event()

    def wait() -> None:
        due_s = time.monotonic() + PATIENCE_S
        while not stop.wait(0.1) and time.monotonic() < due_s:
            if heard.is_set():
                heard.clear()
                due_s = time.monotonic() + PATIENCE_S
        stop.set()

    threading.Thread(target=wait, daemon=True).start()
    return heard
