"""What one detector can hear on one source."""

import math
from collections import deque
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from monitord.detect.base import Criterion
from monitord.detect.hearing import HEARD_SHARE, Curve
from monitord.detect.masking import RECOVERY_DB, Levels, Masking, NoiseFloor
from monitord.pipeline.trials import Reading, Trials
from monitord.record.messages import Hearing, Message, record_id
from monitord.stream.blocks import Block
from monitord.stream.epoch import Epoch
from monitord.stream.times import to_iso

INTERVAL_S, MASKING_DB = 60.0, 18.0
"""The defaults of the `[hearing]` table."""
RESUME_S = 600.0
"""A masking, and the memory of quiet, outlast a stop of the daemon that is shorter than this."""
LOUD_DB, LEAST_LOUD_RECALL = 21.0, 0.35
"""A detector that hears less than this share of calls so far above the noise is masked, by whatever it is."""
DEPLOYING_S = 35.0
"""After gear goes in, the floor takes this long to forget the deck."""

_STEADY_DB, _STEADY_READINGS = 2.5, 10
_PUBLISHED_DB = np.arange(-15, 7, 3)


@dataclass(frozen=True)
class Limits:
    """One detector's share of the `[hearing]` table, and its source's calibration."""

    interval_s: float
    masking_db: float
    level_db: float | None = None
    full_scale_db: float | None = None


class _Loss(NamedTuple):
    masked: bool = False
    faded: bool = False
    lost_channels: tuple[int, ...] = ()


class Ear:
    """Lives in the search thread, so its records reach the ledger in the order of their times."""

    def __init__(self, limits: Limits) -> None:
        self.trials = Trials(limits.interval_s)
        self.complaint: str | None = None
        """Why some channel cannot hear, if one cannot."""
        self.deployed_s = -math.inf
        """When the gear last went into the water, where what was quiet before says nothing."""
        self._limits = limits
        self._epoch: Epoch | None = None
        self._last: Message | None = None
        self._loss = _Loss()
        self._noises_db: deque[float] = deque(maxlen=_STEADY_READINGS)
        self._publish_s, self._has_curve = math.inf, False

    def resume(self, last: Message) -> None:
        self._last = last
        self._loss = _Loss(last["masked"], last["faded"], tuple(last["lost_channels"]))

    def listen(self, epoch: Epoch, criterion: Criterion, block: Block) -> list[Hearing]:
        """A record at each interval, and whenever a channel is lost or comes back."""
        if self._epoch is not epoch:
            floor = self._floor = NoiseFloor(epoch.format, criterion.settings["band_hz"])
            if self._epoch is None or self._epoch.format != epoch.format:
                self._masking = [Masking(self._limits.masking_db, floor.converter_db) for _ in floor.channels]
                # The level heard half of the time is followed as the floor is, and may rise as far.
                self._needed = Masking(self._limits.masking_db, -math.inf)
            self._epoch = epoch
        records = []
        for levels in self._floor.push(block):
            steady_s = epoch.at(levels.frame).steady_ns / 1e9
            # There are few channels, for which plain numbers cost a fraction of what arrays do.
            floors_db, medians_db = levels.floor_db.tolist(), levels.median_db.tolist()
            healthy = [index for index, db in enumerate(floors_db) if not math.isnan(db)]
            if not healthy or not self._take_over(steady_s):
                continue
            if 0 <= steady_s - self.deployed_s < DEPLOYING_S:
                for masking in (*self._masking, self._needed):
                    masking.restore(math.nan, False)
            for masking, floor_db, median_db in zip(self._masking, floors_db, medians_db, strict=True):
                masking.update(steady_s, floor_db, median_db)
            reading, curve = self._read(epoch, criterion, steady_s, levels, healthy), self.trials.curve
            self.trials.follow(reading)
            loss, self.complaint = self._judge(reading, healthy, curve)
            self._publish_s = min(self._publish_s, steady_s + self._limits.interval_s)
            if (loss, bool(curve)) != (self._loss, self._has_curve) or steady_s >= self._publish_s:
                self._loss, self._has_curve = loss, bool(curve)
                self._publish_s = steady_s + self._limits.interval_s
                # With the sea gone, trials in the converter's own noise would promise keen hearing.
                records.append(self._record(reading, None if loss.masked and loss.faded else curve))
        return records

    def _take_over(self, steady_s: float) -> bool:
        """After a restart the last minutes come again. What the ledger says of them stands."""
        if (last := self._last) and abs(steady_s - last["steady_s"]) < RESUME_S:
            if steady_s <= last["steady_s"] + 1e-3:
                return False
            if len(last["quiet_db"] or ()) == len(channels := self._floor.channels):
                for masking, channel, quiet_db in zip(self._masking, channels, last["quiet_db"], strict=True):
                    lost = last["masked"] or channel in last["lost_channels"]
                    masking.restore(math.nan if quiet_db is None else quiet_db, lost)
        self._last = None
        return True

    def _read(
        self, epoch: Epoch, criterion: Criterion, steady_s: float, levels: Levels, healthy: list[int]
    ) -> Reading:
        among = [index for index in healthy if not self._masking[index].lost] or healthy
        middle = sorted(among, key=levels.median_db.item)[len(among) // 2]
        floor_db, median_db, tones_db = (
            float(each[middle]) for each in (levels.floor_db, levels.median_db, levels.tones_db)
        )
        # One reading is a decibel out, which is ten points of recall. So like ones are averaged.
        self._noises_db.append(median_db)
        noise_db = fmean([db for db in self._noises_db if abs(db - median_db) <= _STEADY_DB])
        channel = int(self._floor.channels[middle])
        return Reading(epoch, criterion, levels.frame, steady_s, channel, floor_db, noise_db, tones_db)

    def _judge(self, reading: Reading, healthy: list[int], curve: Curve | None) -> tuple[_Loss, str | None]:
        lost, fmt = [index for index in healthy if self._masking[index].lost], reading.epoch.format
        # The profile says how many hydrophones must hear. A cable needs many, and always has noisy ones.
        each_counts = fmt.medium == "water" and len(self._floor.channels) == fmt.channels
        masked = len(lost) == len(healthy) if each_counts else len(lost) > len(healthy) / 2
        if not masked and (complaint := self._unheard(reading, curve)):
            return _Loss(masked=True), complaint
        if not masked and not (each_counts and lost):
            return _Loss(), None
        rise_db = sorted(self._masking[index].risen_db for index in lost)[len(lost) // 2]
        channels = () if masked else tuple(lost)
        where = f" on channel {', '.join(map(str, channels))}" if channels else ""
        change = f"{rise_db:.0f} dB above" if rise_db > 0 else f"{-rise_db:.0f} dB under"
        advice = "" if rise_db > 0 else "; check the hydrophone, its cable and its power"
        complaint = f"noise{where} is {change} the recent quiet{advice}"
        return _Loss(masked, rise_db < 0, channels), complaint

    def _unheard(self, reading: Reading, curve: Curve | None) -> str | None:
        """What the trials show that the floor does not, such as a tone on the calls' own pitch."""
        if curve is None:
            return None
        if curve.recall_at(LOUD_DB) < LEAST_LOUD_RECALL:
            return f"injected calls are not heard, even {LOUD_DB:g} dB above the noise"
        half_db = curve.half_db
        self._needed.update(reading.steady_s, reading.floor_db + half_db, reading.noise_db + half_db)
        if self._needed.lost:
            return f"calls must be {self._needed.risen_db:.0f} dB louder than before to be heard"
        if (limit_db := self._limits.level_db) is None:
            return None
        snr_db, margin_db = curve.snr_at(HEARD_SHARE), RECOVERY_DB * self._loss.masked
        if snr_db is None or self._noise_db(reading) + snr_db > limit_db - margin_db:
            return f"calls of {limit_db:g} dB are not heard reliably"
        return None

    def _noise_db(self, reading: Reading) -> float:
        return reading.noise_db + (self._limits.full_scale_db or 0.0) * (self._reference(reading) == "1 uPa")

    def _reference(self, reading: Reading) -> Literal["1 uPa", "full scale", "native unit"]:
        """Strain is not pressure, whatever calibration a fibre is given."""
        if reading.epoch.format.medium != "water":
            return "native unit"
        return "full scale" if self._limits.full_scale_db is None else "1 uPa"

    def _record(self, reading: Reading, curve: Curve | None) -> Hearing:
        """The latest curve, in the latest noise."""
        epoch, criterion, noise_db = reading.epoch, reading.criterion, self._noise_db(reading)
        snr_db = curve.snr_at(HEARD_SHARE) if curve else None
        snrs_db = _PUBLISHED_DB + (Curve.snr_db[-1] - _PUBLISHED_DB[-1] if snr_db is None else snr_db)
        return Hearing(
            id=record_id(epoch.name, "hearing", criterion.name, reading.frame),
            steady_s=reading.steady_s,
            time=to_iso(epoch.at(reading.frame).time_ns),
            source=epoch.source,
            detector=criterion.name,
            species=criterion.settings["species"],
            level_db=None if snr_db is None else round(noise_db + snr_db, 1),
            reference=self._reference(reading),
            masked=self._loss.masked,
            faded=self._loss.faded,
            lost_channels=list(self._loss.lost_channels),
            levels_db=(noise_db + snrs_db).round(1).tolist() if curve else [],
            recall=np.interp(snrs_db, curve.snr_db, curve.recall).round(3).tolist() if curve else [],
            trials=curve.trials if curve else 0,
            noise_db=round(noise_db, 1),
            quiet_db=[None if math.isnan(one.quiet_db) else round(one.quiet_db, 1) for one in self._masking],
        )
