"""What one detector can hear on one source."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from monitord.detect.base import Criterion
from monitord.detect.hearing import HEARD_SHARE, Copy, Curve, Trial, copy_seconds, run_trials, stretch_around
from monitord.detect.masking import RECOVERY_DB, Masking, NoiseFloor
from monitord.errors import UsageError
from monitord.pipeline.search import step_frames
from monitord.pipeline.station import Progress
from monitord.record.messages import Hearing, Message, record_id
from monitord.stream.blocks import Block
from monitord.stream.epoch import Epoch
from monitord.stream.times import to_iso

LEAST_TRIALS = 24
MOST_TRIALS = 100
TRIAL_AGE_S = 1200.0
RESUME_S = 600.0
"""A masking outlasts a stop of the daemon that is shorter than this."""

_LEAST_COPY_S = 15.0
_MAX_COPY_SAMPLES = 16_000_000
_MAX_PASSES = 10
_PUBLISHED_DB = np.arange(-15, 7, 3)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Reading:
    """Replaced whole by the search thread, so that other threads see one consistent moment."""

    epoch: Epoch
    criterion: Criterion
    frame: int
    channel: int
    """The healthy channel of median noise."""
    noise_db: float
    quiet_db: list[float | None]
    masked: bool


class Ear:
    """The search thread calls `listen`; another thread calls `measure`; neither waits for the other."""

    def __init__(self, masking_db: float, limit_db: float | None, full_scale_db: float | None) -> None:
        self.complaint: str | None = None
        """Why some channel is masked, if one is."""
        self.real_calls: deque[tuple[int, int, int]] = deque(maxlen=1000)
        """The epoch and frames of the latest alerts."""
        self.turn = 0.0
        self._masking_db, self._limit_db, self._full_scale_db = masking_db, limit_db, full_scale_db
        self._epoch: Epoch | None = None
        self._reading: _Reading | None = None
        self._standing: Message | None = None
        self._masked = False
        self._curve: Curve | None = None
        self._trials: deque[tuple[float, Trial]] = deque(maxlen=MOST_TRIALS)
        self._measured_s = -math.inf

    def resume(self, masked: Message) -> None:
        self._standing, self._masked = masked, True

    def listen(self, epoch: Epoch, criterion: Criterion, block: Block) -> list[Hearing]:
        """A record for each moment in the block at which masking starts or ends."""
        if self._epoch is not epoch:
            self._floor = NoiseFloor(epoch.format, criterion.settings["band_hz"])
            if self._epoch is None or self._epoch.format != epoch.format:
                self._masking = Masking(len(self._floor.channels), self._masking_db)
            self._epoch = epoch
        records = []
        for frame, floor_db, median_db in self._floor.push(block):
            steady_s = epoch.at(frame).steady_ns / 1e9
            if np.isnan(floor_db).all() or not self._take_over(steady_s):
                continue
            offset_db = self._full_scale_db or 0.0
            self._masking.update(steady_s, floor_db + offset_db, median_db + offset_db)
            reading = self._judge(epoch, criterion, frame, median_db + offset_db)
            self._reading = reading
            if reading.masked != self._masked:
                self._masked = reading.masked
                records.append(self.record("masking"))
        return records

    def _take_over(self, steady_s: float) -> bool:
        """After a restart the last minutes come again. What the ledger says of them stands."""
        if standing := self._standing:
            if steady_s <= standing["steady_s"] + 1e-3:
                return False
            quiet_db = np.array(standing["quiet_db"], float)
            if steady_s < standing["steady_s"] + RESUME_S and len(quiet_db) == len(self._floor.channels):
                self._masking.restore(quiet_db)
            self._standing = None
        return True

    def _judge(self, epoch: Epoch, criterion: Criterion, frame: int, noise_db: np.ndarray) -> _Reading:
        masking, healthy = self._masking, np.flatnonzero(np.isfinite(noise_db))
        middle = healthy[np.argsort(noise_db[healthy])[len(healthy) // 2]]
        risen = healthy[masking.masked[healthy]]
        # One hydrophone is enough to hear a call. A cable needs many channels, and always has noisy ones.
        on_cable = epoch.format.medium == "fibre"
        masked = len(risen) > len(healthy) / 2 if on_cable else len(risen) == len(healthy)
        complaint = None
        if masked or (len(risen) and not on_cable):
            channels = "" if masked else f" on channel {', '.join(map(str, self._floor.channels[risen]))}"
            complaint = f"noise{channels} is {masking.rises_db[risen].min():.0f} dB above the recent quiet"
        if self._limit_db is not None and self._curve:
            snr_db = self._curve.snr_at(HEARD_SHARE)
            if snr_db is None or noise_db[middle] + snr_db > self._limit_db - RECOVERY_DB * self._masked:
                masked, complaint = (
                    True,
                    complaint or f"calls of {self._limit_db:g} dB are not heard reliably",
                )
        self.complaint = complaint
        quiet_db = [None if math.isnan(level) else round(level, 1) for level in masking.quiet_db.tolist()]
        channel = int(self._floor.channels[middle])
        return _Reading(epoch, criterion, frame, channel, float(noise_db[middle]), quiet_db, masked)

    def record(self, occasion: Literal["masking", "injection"]) -> Hearing:
        """The latest curve, in the latest noise."""
        reading, curve = self._reading, self._curve
        assert reading
        epoch, criterion, moment = reading.epoch, reading.criterion, reading.epoch.at(reading.frame)
        snr_db = curve.snr_at(HEARD_SHARE) if curve else None
        snrs_db = _PUBLISHED_DB + (Curve.snr_db[-1] - _PUBLISHED_DB[-1] if snr_db is None else snr_db)
        uncalibrated: Literal["full scale", "native unit"]
        uncalibrated = "full scale" if epoch.format.medium == "water" else "native unit"
        return Hearing(
            id=record_id(epoch.name, "hearing", criterion.name, reading.frame, occasion),
            steady_s=moment.steady_ns / 1e9,
            time=to_iso(moment.time_ns),
            source=epoch.source,
            detector=criterion.name,
            species=criterion.settings["species"],
            level_db=None if snr_db is None else round(reading.noise_db + snr_db, 1),
            reference=uncalibrated if self._full_scale_db is None else "1 uPa",
            masked=reading.masked,
            levels_db=(reading.noise_db + snrs_db).round(1).tolist() if curve else [],
            recall=np.interp(snrs_db, curve.snr_db, curve.recall).round(3).tolist() if curve else [],
            trials=curve.trials if curve else 0,
            noise_db=round(reading.noise_db, 1),
            quiet_db=reading.quiet_db if reading.masked else None,
        )

    def is_due(self, progress: Progress, interval_s: float) -> bool:
        reading, epoch = self._reading, progress.epoch
        return (
            reading is not None
            and reading.epoch is epoch
            and epoch.format.seconds(progress.settled_frame) >= _LEAST_COPY_S
            and epoch.at(reading.frame).steady_ns / 1e9 >= self._measured_s + interval_s
        )

    def measure(self, progress: Progress, stopped: Callable[[], bool]) -> bool:
        """Inject calls into a copy of the latest samples. True if there is a new curve to publish."""
        reading = self._reading
        if reading is None or reading.epoch is not progress.epoch:
            return False
        now_s = self._measured_s = reading.epoch.at(reading.frame).steady_ns / 1e9
        self.turn = time.monotonic()
        rng = np.random.default_rng([reading.epoch.number, progress.settled_frame])
        try:
            length_s = copy_seconds(reading.criterion, rng)
        except UsageError as error:
            log.warning("hearing is not measured: %s", error)
            self._measured_s = math.inf
            return False
        if not (copied := self._copy(progress, reading, length_s, stopped)):
            return False
        while self._trials and self._trials[0][0] < now_s - TRIAL_AGE_S:
            self._trials.popleft()
        copy, busy = copied
        curve, noise_db = self._curve or Curve(), reading.noise_db - (self._full_scale_db or 0.0)
        for _ in range(_MAX_PASSES):
            trials = run_trials(copy, noise_db, partial(curve.next_levels, rng=rng), rng, busy, stopped)
            if not trials:
                break
            self._trials.extend((now_s, trial) for trial in trials)
            curve = Curve([trial for _, trial in self._trials])
            if curve.trials >= LEAST_TRIALS + len(trials) // 2:
                self._curve = curve
                return True
        return False

    def _copy(
        self, progress: Progress, reading: _Reading, length_s: float, stopped: Callable[[], bool]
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
