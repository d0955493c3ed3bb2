"""One detector's trials on one source: calls injected into copies of its latest samples."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from monitord.detect.base import Criterion
from monitord.detect.hearing import Copy, Curve, Trial, copy_seconds, run_trials, stretch_around
from monitord.errors import UsageError
from monitord.pipeline.search import step_frames
from monitord.pipeline.station import Progress
from monitord.stream.epoch import Epoch

LEAST_TRIALS = 24
MOST_TRIALS = 200
TRIAL_AGE_S = 3600.0
TONES_DB, TONES_S = 9.0, 55.0
"""Tones that have come or gone by this much, for this long, void the trials so far."""

_LEAST_COPY_S = 15.0
_MAX_COPY_SAMPLES = 16_000_000
_MAX_PASSES = 12

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    """The noise that a detector is in. It is replaced whole, so any thread sees one consistent moment."""

    epoch: Epoch
    criterion: Criterion
    frame: int
    steady_s: float
    channel: int
    """Of those that hear, the one of median noise."""
    floor_db: float
    noise_db: float
    tones_db: float


class Trials:
    """The search thread calls `follow`; another thread calls `measure`; neither waits for the other."""

    def __init__(self, interval_s: float) -> None:
        self.curve: Curve | None = None
        self.real_calls: deque[tuple[int, int, int]] = deque(maxlen=1000)
        """The epoch and frames of the latest alerts."""
        self.turn = 0.0
        self._interval_s = interval_s
        self._reading: Reading | None = None
        self._trials: deque[tuple[float, Trial]] = deque(maxlen=MOST_TRIALS)
        self._measured_s, self._measured_tones_db = -math.inf, math.nan
        self._familiar_s = -math.inf
        """When the tones were last as they had been during the trials."""

    def follow(self, reading: Reading) -> None:
        if abs(reading.tones_db - self._measured_tones_db) < TONES_DB:
            self._familiar_s = reading.steady_s
        self._reading = reading

    @property
    def void(self) -> bool:
        """No trial has been made yet in noise of this kind."""
        return self._reading is not None and self._reading.steady_s >= self._familiar_s + TONES_S

    def is_due(self, progress: Progress) -> bool:
        reading, epoch = self._reading, progress.epoch
        return (
            reading is not None
            and reading.epoch is epoch
            and epoch.format.seconds(progress.settled_frame) >= _LEAST_COPY_S
            and reading.steady_s
            >= self._measured_s + min(self._interval_s, _LEAST_COPY_S if self.void else math.inf)
        )

    def measure(self, progress: Progress, stopped: Callable[[], bool]) -> None:
        """Inject calls into a copy of the latest samples, and fit the curve anew."""
        reading = self._reading
        if reading is None or reading.epoch is not progress.epoch:
            return
        if void := self.void:
            self._trials.clear()
            self._measured_tones_db, self._familiar_s = reading.tones_db, reading.steady_s
        now_s = self._measured_s = reading.steady_s
        self.turn = time.monotonic()
        rng = np.random.default_rng([reading.epoch.number, progress.settled_frame])
        try:
            length_s = copy_seconds(reading.criterion, rng)
        except UsageError as error:
            log.warning("hearing is not measured: %s", error)
            self._measured_s = math.inf
            return
        if not self.curve and reading.epoch.format.seconds(progress.settled_frame) < length_s / 4:
            return  # Too few calls would fit.
        if not (copied := self._copy(progress, reading, length_s, stopped)):
            return
        while self._trials and self._trials[0][0] < now_s - TRIAL_AGE_S:
            self._trials.popleft()
        copy, busy = copied
        curve = self.curve if self.curve and not void else Curve()
        # A verdict that may turn the watch deaf deserves more trials.
        least = LEAST_TRIALS * (2 if void and self.curve else 1)
        for _ in range(_MAX_PASSES):
            trials = run_trials(
                copy, reading.noise_db, partial(curve.next_levels, rng=rng), rng, busy, stopped
            )
            if not trials:
                break
            self._trials.extend((now_s, trial) for trial in trials)
            curve = Curve([trial for _, trial in self._trials])
            if curve.trials >= least + len(trials) // 2:
                self.curve = curve
                return

    def _copy(
        self, progress: Progress, reading: Reading, length_s: float, stopped: Callable[[], bool]
    ) -> tuple[Copy, list[tuple[float, float]]] | None:
        """The latest samples whose real calls are known, and the seconds that those calls take."""
        fmt, end = reading.epoch.format, progress.settled_frame
        channels = stretch_around(reading.channel, fmt, reading.criterion)
        start = max(end - min(fmt.frames(length_s), _MAX_COPY_SAMPLES // len(channels)), 0)
        pieces = []
        for at in range(start, end, step_frames(fmt)):
            if stopped() or (samples := progress.read(at, min(at + step_frames(fmt), end))) is None:
                return None
            pieces.append(np.ascontiguousarray(samples[:, channels.start : channels.stop : channels.step]))
        busy = [
            (fmt.seconds(first - start), fmt.seconds(last - start))
            for number, first, last in self.real_calls.copy()
            if number == reading.epoch.number
        ]
        return Copy.of(np.concatenate(pieces), fmt, channels, reading.criterion), busy
