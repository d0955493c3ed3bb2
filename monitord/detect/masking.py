"""The noise floor in a detector's band, and whether it has risen to mask the calls, or faded away.

Calls, clicks and shots fill a part of the band or a part of the time. A ship or a squall fills both. So
the floor is the median across the band, in the quietest quarter of the last moments.
"""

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
            self.converter_db = CONVERTER_DB + 10 * np.log10(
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
        self._window = np.hanning(length).astype(np.float32)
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
        self._levels_db = np.full((SNAPSHOTS, 2, len(self.channels)), np.nan)

    def push(self, block: Block) -> list[Levels]:
        if self._number is None:
            self._number = -(-block.start_frame // self._period)
        readings = []
        while (first := self._start(self._number)) < block.end_frame:
            span = slice(max(first - block.start_frame, 0), first + self._frames - block.start_frame)
            piece, at = block.samples[span, self._chosen].T, max(block.start_frame - first, 0)
            room = self._waiting[self._number % _READING_SNAPSHOTS, :, at : at + piece.shape[1]]
            room[:] = piece
            if block.faulty is not None:
                room[block.faulty[span, self._chosen].T] = np.nan
            if first + self._frames > block.end_frame:
                break
            self._number += 1
            if self._number % _READING_SNAPSHOTS == 0:
                slot = (self._number - _READING_SNAPSHOTS) % SNAPSHOTS
                self._levels_db[slot : slot + _READING_SNAPSHOTS] = self._waiting_db()
                readings.append(self._reading(first + self._frames))
        return readings

    def _start(self, number: int) -> int:
        """Snapshots are unevenly spaced, so that they cannot keep time with shots or strikes."""
        return number * self._period + int(number * _GOLDEN % 1 * (self._period - self._frames))

    def _waiting_db(self) -> np.ndarray:
        """The band's power in each snapshot and channel, by its median bin and by all its bins."""
        samples = self._waiting
        if (faulty := np.isnan(samples)).any():
            # Noise that clips briefly each second touches every snapshot, and must still be read.
            counts = faulty.sum(axis=2, keepdims=True)
            means = np.nansum(samples, axis=2, keepdims=True) / np.maximum(self._frames - counts, 1)
            samples = np.where(faulty & (counts < _MOST_FAULTY * self._frames), means, samples)
        samples = samples - samples[..., :1]
        samples = samples.reshape(*samples.shape[:2], -1, self._sum) @ np.ones(self._sum, np.float32)
        samples -= samples.sum(axis=2, keepdims=True) / samples.shape[2]
        power = np.abs(np.fft.rfft(samples * self._window)[..., self._bins]).astype(float) ** 2
        power.sort()
        bins = power.shape[2]
        both = np.stack([power[..., bins // 2], power.sum(axis=2) * (np.log(2) / bins)], axis=1)
        return 10 * np.log10(np.where(both[:, :1] > 0, both * self._gain, np.nan))

    def _reading(self, frame: int) -> Levels:
        # NaN sorts last, so each channel's quantiles lie among its healthy snapshots.
        levels_db = np.sort(self._levels_db, axis=0)
        healthy = np.isfinite(levels_db[:, 0]).sum(axis=0)
        levels_db[..., healthy < SNAPSHOTS // 3] = np.nan
        floor_db, whole_db = levels_db[healthy // 4, :, self._columns].T
        return Levels(frame, floor_db, levels_db[healthy // 2, 0, self._columns], whole_db - floor_db)


class Masking:
    """Which channels are lost: their floors stand `rise_db` above their recent quiet, or have faded.

    A lost channel's memory of quiet is held, so masking never ends by habit.
    """

    def __init__(self, channels: int, rise_db: float, converter_db: float) -> None:
        self.lost = np.zeros(channels, bool)
        self.rises_db = np.full(channels, np.nan)
        self._rise_db, self._converter_db = rise_db, converter_db
        self._quiet_db = np.full((_MEMORY_SLOTS, channels), np.nan)
        self._slot = 0

    @property
    def quiet_db(self) -> np.ndarray:
        return np.fmin.reduce(self._quiet_db)

    def restore(self, quiet_db: np.ndarray | float, lost: np.ndarray | bool) -> None:
        """Go on from an earlier run, or with NaN start afresh."""
        self._quiet_db[:], self.lost[:] = quiet_db, lost

    def update(self, time_s: float, floor_db: np.ndarray, median_db: np.ndarray) -> None:
        slot, quiet_db = int(time_s * _MEMORY_SLOTS // MEMORY_S) % _MEMORY_SLOTS, self.quiet_db
        margin_db = RECOVERY_DB * self.lost
        self.rises_db = floor_db - quiet_db
        risen = self.rises_db >= self._rise_db - margin_db
        faded = floor_db - margin_db <= np.minimum(quiet_db - FADE_DB, self._converter_db)
        self.lost = np.where(np.isnan(floor_db), self.lost, risen | faded)
        if slot != self._slot:
            self._slot, self._quiet_db[slot] = slot, np.nan
        # The median, unlike the floor, is not dragged down by a moment's dropout.
        self._quiet_db[slot] = np.fmin(self._quiet_db[slot], np.where(self.lost, quiet_db, median_db))
