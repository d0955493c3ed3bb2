"""What a running watch shares with the services around it."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from monitord.detect.base import Criterion
from monitord.record.messages import Record
from monitord.record.outbox import Outbox
from monitord.stream.blocks import Block, Cause
from monitord.stream.epoch import Epoch


@dataclass(frozen=True)
class Progress:
    """How far an epoch has come. It is replaced whole, so any thread sees one consistent moment."""

    epoch: Epoch
    criteria: list[Criterion]
    received_frame: int
    searched_frame: int
    """The detectors have read up to here, and every gap that opens before it is in the ledger."""
    settled_frame: int
    """Every call before here is in the ledger too."""
    read: Callable[[int, int], np.ndarray | None]
    """Native samples between two frames, from the ring or the archive; None if they are gone. It blocks."""


@dataclass
class SourceState:
    name: str
    detectors: list[str]
    live: bool
    speed: float
    progress: Progress | None = None
    """None until the first samples are searched."""
    outage: Cause | None = None
    faulty: dict[int, Cause] = field(default_factory=dict)
    """The channels that are in an open gap."""
    ended: bool = False
    heard_steady_s: float | None = None
    """The steady time of the latest sample received, which came at `heard_monotonic_s`."""
    heard_monotonic_s: float = field(default_factory=time.monotonic)
    step_s: float | None = 0.0
    """UTC less the steady time, now. None in an undated stream."""

    @property
    def searched_steady_s(self) -> float | None:
        progress = self.progress
        return progress.epoch.end_at(progress.searched_frame).steady_ns / 1e9 if progress else None

    def now_steady_s(self) -> float | None:
        """The present. Paced, it runs on while the source is silent; flat out, it is the search's place."""
        if not self.speed or self.heard_steady_s is None:
            return self.searched_steady_s
        waited_s = 0.0 if self.ended else time.monotonic() - self.heard_monotonic_s
        return self.heard_steady_s + waited_s * self.speed


@dataclass
class Station:
    name: str
    data_dir: Path
    outbox: Outbox
    sources: dict[str, SourceState]
    taps: list[Callable[[Epoch, Block], list[Record]]] = field(default_factory=list)
    """Each sees every block in its source's search thread, and adds records to that step's commit.

    After a restart the last minutes come again, from any frame, so ids must derive from frames.
    """
    annotators: list[Callable[[Record], None]] = field(default_factory=list)
    """Each may fill in fields of a source's record before its commit, in the search thread."""
    after_step: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    """Each is awaited on the loop after a source's commit, before that source goes on."""

    def now(self) -> tuple[float, int | None]:
        """The watch's present, on the steady clock and in UTC nanoseconds (None if undated).

        Paced sources set it by the one that is furthest on; sources read flat out, by the slowest.
        """
        known = [(now, state) for state in self.sources.values() if (now := state.now_steady_s()) is not None]
        if not known:
            # Recordings may be of any age, so what is logged before the first counts from its start.
            live = any(state.live for state in self.sources.values())
            return time.time() if live else 0.0, time.time_ns()
        running = [pair for pair in known if not pair[1].ended]
        pick = min if running and not any(state.speed for _, state in running) else max
        steady_s, state = pick(running or known, key=lambda pair: pair[0])
        return steady_s, None if state.step_s is None else round((steady_s + state.step_s) * 1e6) * 1000
