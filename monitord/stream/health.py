"""Which samples cannot be heard through, and why."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from monitord.stream.blocks import Block, Cause, Format
from monitord.stream.fault_kernels import CLIPPED, DEAD, FROZEN, NON_FINITE, mark_clusters, mark_stuck

STUCK_S = 0.25
"""Healthy recordings hold up to 86 ms of zeros."""
STUCK_FRAMES = 64
"""At a low rate, a quiet converter repeats a value a few times by chance."""
MAX_PERIOD_S = 2.0
CLIPPED_S = 0.015
"""Time at the rail, within `CLUSTER_S`, that hides sound. Clicks and snaps touch it for less."""
CLUSTER_S = 0.1

_LOST = 5
_CAUSES: dict[int, Cause] = {
    FROZEN: "frozen",
    DEAD: "dead",
    CLIPPED: "clipped",
    NON_FINITE: "non-finite",
    _LOST: "overload",
}
SAMPLE_CAUSES = frozenset(_CAUSES.values())
_CODES = {cause: code for code, cause in _CAUSES.items()}


def rail(fmt: Format) -> tuple[float, float] | None:
    """The native magnitudes that count as clipped. Some recorders saturate just short of full scale."""
    if fmt.clip_level is not None:
        return 0.999 * fmt.clip_level, np.inf
    # Float audio can pass full scale, but what a converter clipped sits exactly on it.
    return (0.999, 1.0) if fmt.medium == "water" and fmt.dtype.startswith("float") else None


class Health:
    """Decides each sample from its neighbours alone, holding back only those that are still in doubt."""

    def __init__(self, fmt: Format, start_frame: int = 0) -> None:
        self._stuck = max(fmt.frames(STUCK_S), min(STUCK_FRAMES, fmt.frames(1.5)), 8)
        self._max_lag = fmt.frames(MAX_PERIOD_S)
        self._cluster = max(fmt.frames(CLUSTER_S), 4)
        self._clipped = max(fmt.frames(CLIPPED_S), 3)
        self._rail = rail(fmt)
        self.lead_in_frames = self._max_lag + 2 * self._stuck
        self._buffer = np.empty((0, fmt.channels), fmt.dtype)
        self._base = self._end = self._decided = start_frame
        self._lost: list[tuple[int, int]] = []

    def push(self, samples: np.ndarray) -> tuple[Block, np.ndarray | None]:
        """The frames that are now decided, and each sample's fault code if any has one."""
        if self._end + len(samples) > self._base + len(self._buffer):
            # A new buffer, never a shift: blocks already handed out are views of the old one.
            kept = self._window()
            room = len(kept) + max(len(samples), 2 * self.lead_in_frames)
            self._buffer = np.empty((room, samples.shape[1]), self._buffer.dtype)
            self._buffer[: len(kept)] = kept
            self._base = self._end - len(kept)
        self._buffer[self._end - self._base :][: len(samples)] = samples
        self._end += len(samples)
        return self._decide(final=False)

    def lose(self, frames: int) -> tuple[Block, np.ndarray | None]:
        """Stand in for frames that were received and are gone."""
        self._lost.append((self._end, self._end + frames))
        return self.push(np.zeros((frames, self._buffer.shape[1]), self._buffer.dtype))

    def flush(self) -> tuple[Block, np.ndarray | None]:
        return self._decide(final=True)

    def _window(self) -> np.ndarray:
        return self._buffer[max(self._decided - self.lead_in_frames - self._base, 0) : self._end - self._base]

    def _decide(self, final: bool) -> tuple[Block, np.ndarray | None]:
        x, start_frame = self._window(), self._decided
        origin = self._end - len(x)
        first = start_frame - origin
        if first == len(x):
            return Block(x[first:], start_frame), None
        codes, touched = np.zeros(x.shape, np.uint8), np.zeros(x.shape[1], bool)
        hold = mark_stuck(x, codes, touched, first, self._stuck, self._max_lag)
        near = max(first - self._cluster, 0)
        hold = min(hold, near + self._mark_extremes(x[near:], codes[near:], touched))
        self._lost = [span for span in self._lost if span[1] > start_frame]
        for start, end in self._lost:
            codes[max(start - origin, 0) : end - origin] = _LOST
            touched[:] = True
        last = len(x) if final else max(hold, first)
        self._decided = origin + last
        if not touched.any() or not codes[first:last].any():
            return Block(x[first:last], start_frame), None
        return Block(x[first:last], start_frame, codes[first:last] != 0), codes[first:last]

    def _mark_extremes(self, x: np.ndarray, codes: np.ndarray, touched: np.ndarray) -> int:
        hold = len(x)
        peak = max(abs(float(x.max())), abs(float(x.min())))
        if self._rail and not peak < self._rail[0]:
            low, high = self._rail
            at_rail = ((x >= low) & (x <= high)) | ((x <= -low) & (x >= -high))
            hold = self._mark(at_rail, codes, touched, CLIPPED, self._clipped)
        if not np.isfinite(peak):
            bad = ~np.isfinite(x)
            hold = min(hold, self._mark(bad, codes, touched, NON_FINITE, 2))
            codes[bad] = NON_FINITE
        return hold

    def _mark(self, bad: np.ndarray, codes: np.ndarray, touched: np.ndarray, code: int, count: int) -> int:
        channels = np.flatnonzero(bad.any(axis=0))
        touched[channels] = True
        marks = np.asfortranarray(codes[:, channels])
        hold = mark_clusters(np.asfortranarray(bad[:, channels]), marks, code, count, self._cluster)
        codes[:, channels] = marks
        return hold


@dataclass(frozen=True)
class Fault:
    """Channels that failed together. It is reported with no end when it opens, and again when it closes."""

    cause: Cause
    channels: tuple[int, ...]
    start_frame: int
    end_frame: int | None = None


def _codes_of(faults: Iterable[Fault], channels: int) -> np.ndarray:
    codes = np.zeros(channels, np.uint8)
    for fault in faults:
        codes[list(fault.channels)] = _CODES[fault.cause]
    return codes


class Faults:
    """Turns fault codes into stretches. When some of a fault's channels recover, the rest start anew."""

    def __init__(self, channels: int, start_frame: int = 0, still_open: Iterable[Fault] = ()) -> None:
        self.open = list(still_open)
        self._from_frame = start_frame
        self._codes = _codes_of(self.open, channels)

    def push(self, block: Block, codes: np.ndarray | None) -> list[Fault]:
        skip = max(self._from_frame - block.start_frame, 0)
        if skip >= len(block.samples):
            return []
        if codes is None:
            return self.close(block.start_frame + skip)
        rows = np.concatenate([self._codes[None], codes[skip:]])
        changes = np.unique(np.flatnonzero(rows[1:] != rows[:-1]) // rows.shape[1]).tolist()
        return [fault for i in changes for fault in self._change(block.start_frame + skip + i, rows[i + 1])]

    def follow(self, frame: int, still_open: Iterable[Fault]) -> list[Fault]:
        """Take the state of the channels at this frame from another search of the same samples."""
        return self._change(frame, _codes_of(still_open, len(self._codes)))

    def close(self, frame: int) -> list[Fault]:
        return self.follow(frame, []) if self.open else []

    def _change(self, frame: int, codes: np.ndarray) -> list[Fault]:
        fresh = codes != self._codes
        changed = set(np.flatnonzero(fresh).tolist())
        ended = [fault for fault in self.open if not changed.isdisjoint(fault.channels)]
        for fault in ended:
            fresh[list(fault.channels)] = True
        begun = [
            Fault(_CAUSES[code], tuple(np.flatnonzero(fresh & (codes == code)).tolist()), frame)
            for code in np.unique(codes[fresh]).tolist()
            if code
        ]
        self.open = [fault for fault in self.open if changed.isdisjoint(fault.channels)] + begun
        self._codes = codes.copy()
        return [replace(fault, end_frame=frame) for fault in ended] + begun
