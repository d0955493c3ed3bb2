"""Search a stream at every lag."""

import numpy as np
from numpy.typing import ArrayLike

from monitord.sieve.backlog import Backlog, slices
from monitord.sieve.criterion import (
    FLOAT32,
    MATCH,
    Counts,
    as_frames,
    checked_threshold,
    join,
    unit_templates,
)
from monitord.sieve.planning import Planner
from monitord.sieve.scoring import make_scorer
from monitord.sieve.sweep import DISCARDED, MATCHED, Batch, in_order, sweep

_NO_MATCHES = np.empty(0, MATCH)
_FIRST_ROOM_FRAMES = 256


class Sieve:
    """Finds every window of every channel whose correlation with a template reaches the threshold.

    `push`, `drain` and `flush` return `MATCH` arrays in order of start, channel and template. Joined, they
    are the same to the bit however the stream is cut. One thread at a time may use an instance.
    """

    def __init__(self, templates: ArrayLike, threshold: float = 0.3) -> None:
        self.templates = unit_templates(templates)
        self.threshold = checked_threshold(threshold)
        self.decided = 0
        """The first start frame that is not yet decided."""
        self.counts = Counts()
        self._history = self.templates.shape[1] - 1
        self._scorer = make_scorer(self.templates, self.threshold)
        self._planner = Planner(self.templates, self.threshold)
        self._backlog: Backlog | None = None
        self._batch_rows = 0
        self._found = np.empty(1024, MATCH)
        self._ended = False

    def push(self, block: ArrayLike) -> np.ndarray:
        """Take (frames, channels) samples. Windows are decided in batches, so some may be held back."""
        backlog = self._backlog
        # Small blocks come by the million, so those that fit as they are skip every further call.
        if backlog is not None and type(block) is np.ndarray and block.dtype is FLOAT32:
            shape, rows = block.shape, backlog.rows
            if (
                len(shape) == 2
                and shape[1] == backlog.channels
                and (end := rows + shape[0]) < backlog.capacity
            ):
                if backlog.plain is None:
                    backlog.append(block)
                else:
                    backlog.plain[rows:end], backlog.rows = block, end
                return _NO_MATCHES
        frames = as_frames(block)
        if self._ended:
            raise ValueError("the stream has ended; start a new search")
        if not len(frames):
            return _NO_MATCHES
        backlog = self._backlog_for(frames)
        found = []
        while len(frames) >= (room := self._batch_rows - backlog.rows):
            backlog.append(frames[:room])
            found.append(self.drain())
            frames = frames[room:]
        backlog.append(frames)
        return join(found) if len(found) > 1 else found[0] if found else _NO_MATCHES

    def drain(self) -> np.ndarray:
        """Decide every complete window now. The stream goes on."""
        backlog = self._backlog
        if backlog is None or (lags := backlog.rows - self._history) <= 0:
            return _NO_MATCHES
        counts = self._sweep(backlog, lags)
        matches = _NO_MATCHES
        if counts.matched:
            matches = np.empty(counts.matched, MATCH)
            in_order(self._found[: counts.matched], self.decided, np.zeros(lags + 1, np.int64), matches)
        backlog.rows -= lags
        self.decided += lags
        self.counts += counts
        return matches

    def flush(self) -> np.ndarray:
        """Decide what is held back, and end the stream."""
        matches = self.drain()
        self._ended, self._backlog = True, None
        return matches

    def _backlog_for(self, frames: np.ndarray) -> Backlog:
        """The backlog, with a type that holds these frames exactly, and room for them or a whole batch."""
        count, channels = frames.shape
        backlog = self._backlog
        if backlog is None:
            self._batch_rows = self._history + self._planner.batch_lags(channels) * slices(channels)
            # A caller who drains every block never needs the memory of a whole batch.
            rows = min(self._history + max(count, _FIRST_ROOM_FRAMES), self._batch_rows)
            backlog = self._backlog = Backlog(channels, frames.dtype, rows)
        if channels != backlog.channels:
            raise ValueError(f"the stream has {backlog.channels} channels, not {channels}")
        groups = backlog.groups
        if backlog.rows + count > backlog.capacity < self._batch_rows or frames.itemsize > groups.itemsize:
            backlog.reshape(np.promote_types(frames.dtype, groups.dtype), self._batch_rows)
        return backlog

    def _sweep(self, backlog: Backlog, lags: int) -> Counts:
        lane_lags = -(-lags // backlog.slices)
        plan = self._planner.plan(lane_lags, len(backlog.groups), backlog.groups.dtype)
        batch = Batch(backlog.channels, lags, lane_lags, plan.by_band)
        arguments = backlog.groups, batch, plan.band, plan.fourier, self._scorer, plan.tile, plan.scratch
        tally = np.zeros(4, np.int64)
        while needed := sweep(*arguments, self._found, tally):
            kept = self._found[: tally[MATCHED]]
            self._found = np.empty(4 * needed, MATCH)
            self._found[: len(kept)] = kept
        windows = lags * backlog.channels * len(self.templates)
        counts = Counts(windows, *tally.tolist()[DISCARDED:])
        self._planner.learn(plan, counts, len(backlog.groups))
        return counts
