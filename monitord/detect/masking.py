"""The noise floor in a detector's band, and whether it has risen to mask the calls, or faded away.

Calls, clicks and shots fill a part of the band or a part of the time. A ship or a squall fills both. So
the floor is the median across the band, in the quietest quarter of the last moments.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from monitord.stream.blocks import Block, Format

SNAPSHOT_S = 2.0
"""The noise is sampled once in this time."""
SNAPSHOTS = 12
RECOVERY_DB = 3.0
"""Masking ends this far below the rise at which it begins, so that it does not flicker."""
FADE_DB = 24.0
CONVERTER_DB = -75.0
"""A cut cable falls by FADE_DB at once, to under white noise of this level re full scale. No sea does."""
MEMORY_S = 7200.0
MAX_CHANNELS = 32

_MEMORY_SLOTS = 12
_READING_SNAPSHOTS = 4
_MOST_FAULTY = 0.25
_LARGEST = 1e30
"""A sample beyond this would overflow the sums, and counts as faulty."""
_GOLDEN = 0.6180339887


class Levels(NamedTuple):
    """The noise in the band, by channel, in dB re full scale or a fibre's unit. NaN is unknown."""

    frame: int
    floor_db: np.ndarray
    median_db: np.ndarray
    tones_db: np.ndarray
    """How far lasting tones and narrow bands, which the floor ignores, lift the band's power above it."""


class NoiseFloor:
    """Reads the floor of up to MAX_CHANNELS evenly spread channels, on the frame grid."""

    def __init__(self, fmt: Format, band_hz: Sequence[float]) -> None:
        self.channels = np.unique(np.linspace(0, fmt.channels - 1, MAX_CHANNELS).round().astype(int))
        self.converter_db = -np.inf
        """A floor under this may be the converter's own noise."""
        if fmt.medium == "water":
            self.converter_db = CONVERTER_DB + 10 * math.log10(
                2 * (band_hz[1] - band_hz[0]) / float(fmt.rate_hz)
            )
        self._format = fmt
        # A band under an octave is widened, or one long call could fill it.
        centre_hz, nyquist_hz = np.sqrt(band_hz[0] * band_hz[1]), float(fmt.rate_hz) / 2
        low_hz = min(band_hz[0], centre_hz / np.sqrt(2), nyquist_hz / 2)
        high_hz = min(max(band_hz[1], centre_hz * np.sqrt(2)), 0.9 * nyquist_hz)
        self._sum = max(int(nyquist_hz / (4 * high_hz)), 1)
        rate_hz = float(fmt.rate_hz) / self._sum
        length = fft.next_fast_len(max(round(rate_hz * min(100 / (high_hz - low_hz), 1)), 16), real=True)
        self._window, self._ones = np.hanning(length).astype(np.float32), np.ones(self._sum, np.float32)
        self._bins = slice(int(low_hz * length / rate_hz), int(high_hz * length / rate_hz) + 1)
        # From the median bin, which is ln 2 of the mean, to the power in the detector's band.
        self._gain = 2 * (band_hz[1] - band_hz[0]) / (rate_hz * np.log(2) * float((self._window**2).sum()))
        self._gain *= (fmt.scale / self._sum) ** 2
        self._frames = length * self._sum
        self._period = max(fmt.frames(SNAPSHOT_S), self._frames)
        self._number: int | None = None
        self._columns = np.arange(len(self.channels))
        self._chosen = slice(None) if len(self.channels) == fmt.channels else self.channels
        # Snapshots wait for their reading, since one transform of four costs little more than that of one.
        self._waiting = np.full((_READING_SNAPSHOTS, len(self.channels), self._frames), np.nan, np.float32)
        self._powers = np.full((SNAPSHOTS, 2, len(self.channels)), np.nan)

    def push(self, block: Block) -> list[Levels]:
        if self._number is None:
            self._number = -(-block.start_frame // self._period)
        readings, samples, end_frame = [], block.samples[:, self._chosen].T, block.end_frame
        if samples.dtype == np.float64:
            samples = samples.clip(-2 * _LARGEST, 2 * _LARGEST)
        while (first := self._start(self._number)) < end_frame:
            span = slice(max(first - block.start_frame, 0), first + self._frames - block.start_frame)
            piece, at = samples[:, span], max(block.start_frame - first, 0)
            room = self._waiting[self._number % _READING_SNAPSHOTS, :, at : at + piece.shape[1]]
            room[:] = piece
            if block.faulty is not None:
                room[block.faulty[span, self._chosen].T] = np.nan
            if first + self._frames > end_frame:
                break
            self._number += 1
            if self._number % _READING_SNAPSHOTS == 0:
                slot = (self._number - _READING_SNAPSHOTS) % SNAPSHOTS
                self._measure(self._powers[slot : slot + _READING_SNAPSHOTS])
                readings.append(self._reading(first + self._frames))
        return readings

    def _start(self, number: int) -> int:
        """Snapshots are unevenly spaced, so that they cannot keep time with shots or strikes."""
        return number * self._period + int(number * _GOLDEN % 1 * (self._period - self._frames))

    def _measure(self, out: np.ndarray) -> None:
        """The band's power in each waiting snapshot and channel, by its median bin and by all its bins."""
        samples = self._waiting
        if not np.abs(samples).max() < _LARGEST:
            faulty = ~(np.abs(samples) < _LARGEST)
            samples = np.where(faulty, np.nan, samples)
            # Noise that clips briefly each second touches every snapshot, and must still be read.
            counts = faulty.sum(axis=2, keepdims=True)
            means = np.nansum(samples, axis=2, keepdims=True) / np.maximum(self._frames - counts, 1)
            samples = np.where(faulty & (counts < _MOST_FAULTY * self._frames), means, samples)
        samples = samples - samples[..., :1]
        samples = samples.reshape(*samples.shape[:2], -1, self._sum) @ self._ones
        samples -= samples.sum(axis=2, keepdims=True) / samples.shape[2]
        power = np.square(np.abs(np.fft.rfft(samples * self._window)[..., self._bins]), dtype=float)
        power.sort()
        bins = power.shape[2]
        out[:, 0], out[:, 1] = power[..., bins // 2], power.sum(axis=2) * (math.log(2) / bins)
        if not out[:, 0].all():
            np.copyto(out, np.nan, where=out[:, :1] == 0)

    def _reading(self, frame: int) -> Levels:
        # NaN sorts last, so each channel's quantiles lie among its healthy snapshots.
        levels_db = 10 * np.log10(np.sort(self._powers, axis=0) * self._gain)
        (floor_db, whole_db), median_db = levels_db[SNAPSHOTS // 4], levels_db[SNAPSHOTS // 2, 0]
        if math.isnan(levels_db[-1, 0].max()):
            healthy = np.isfinite(levels_db[:, 0]).sum(axis=0)
            levels_db[..., healthy < SNAPSHOTS // 3] = np.nan
            floor_db, whole_db = levels_db[healthy // 4, :, self._columns].T
            median_db = levels_db[healthy // 2, 0, self._columns]
        return Levels(frame, floor_db, median_db, whole_db - floor_db)


class Masking:
    """Whether a channel is lost: its floor stands `rise_db` above its recent quiet, or has faded.

    A lost channel's memory of quiet is held, so masking never ends by habit. NaN is unknown.
    """

    def __init__(self, rise_db: float, converter_db: float) -> None:
        self.risen_db = math.nan
        self._rise_db, self._converter_db = rise_db, converter_db
        self._slot = 0
        self.restore(math.nan, False)

    @property
    def quiet_db(self) -> float:
        return least_db if (least_db := min(self._quiet_db)) < math.inf else math.nan

    def restore(self, quiet_db: float, lost: bool) -> None:
        """Go on from an earlier run, or with NaN start afresh."""
        self._quiet_db, self.lost = [math.inf if math.isnan(quiet_db) else quiet_db] * _MEMORY_SLOTS, lost

    def update(self, time_s: float, floor_db: float, median_db: float) -> None:
        slot, quiet_db = int(time_s * _MEMORY_SLOTS // MEMORY_S) % _MEMORY_SLOTS, self.quiet_db
        margin_db = RECOVERY_DB * self.lost
        self.risen_db = floor_db - quiet_db
        if not math.isnan(floor_db):
            faded = self.risen_db - margin_db <= -FADE_DB and floor_db - margin_db <= self._converter_db
            self.lost = faded or self.risen_db >= self._rise_db - margin_db
        if slot != self._slot:
            self._slot, self._quiet_db[slot] = slot, math.inf
        # The median, unlike the floor, is not dragged down by a moment's dropout.
        if (latest_db := quiet_db if self.lost else median_db) < self._quiet_db[slot]:
            self._quiet_db[slot] = latest_db
