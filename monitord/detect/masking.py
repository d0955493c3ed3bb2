"""The noise floor in a detector's band, and whether it has risen enough to mask the calls.

Calls, clicks and shots fill a part of the band or a part of the time. A ship or a squall fills both. So
the floor is the median across the band, in the quietest quarter of the last moments.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np
from scipy import fft

from monitord.stream.blocks import Block, Format

SNAPSHOT_S = 2.0
"""The noise is sampled once in this time."""
SNAPSHOTS = 12
RECOVERY_DB = 3.0
"""Masking ends this far below the rise at which it begins, so that it does not flicker."""
MEMORY_S = 7200.0
MAX_CHANNELS = 32

_MEMORY_SLOTS = 12
_READING_SNAPSHOTS = 2
_GOLDEN = 0.6180339887


class NoiseFloor:
    """Reads the floor of up to MAX_CHANNELS evenly spread channels, on the frame grid."""

    def __init__(self, fmt: Format, band_hz: Sequence[float]) -> None:
        self.channels = np.unique(np.linspace(0, fmt.channels - 1, MAX_CHANNELS).round().astype(int))
        self._format = fmt
        # A band under an octave is widened, or one long call could fill it.
        centre_hz, nyquist_hz = np.sqrt(band_hz[0] * band_hz[1]), float(fmt.rate_hz) / 2
        low_hz = min(band_hz[0], centre_hz / np.sqrt(2), nyquist_hz / 2)
        high_hz = min(max(band_hz[1], centre_hz * np.sqrt(2)), 0.9 * nyquist_hz)
        self._sum = max(int(nyquist_hz / (4 * high_hz)), 1)
        rate_hz = float(fmt.rate_hz) / self._sum
        length = fft.next_fast_len(max(round(rate_hz * min(100 / (high_hz - low_hz), 1)), 16), real=True)
        self._window = np.hanning(length)[:, None]
        self._bins = slice(int(low_hz * length / rate_hz), int(high_hz * length / rate_hz) + 1)
        # From the median bin, which is ln 2 of the mean, to the power in the detector's band.
        self._gain = 2 * (band_hz[1] - band_hz[0]) / (rate_hz * np.log(2) * (self._window**2).sum())
        self._frames = length * self._sum
        self._period = max(fmt.frames(SNAPSHOT_S), self._frames)
        self._number: int | None = None
        self._pieces: list[np.ndarray] = []
        self._levels_db: deque[np.ndarray] = deque(maxlen=SNAPSHOTS)

    def push(self, block: Block) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """Each new reading: its frame, and by channel the floor and the median in dB. NaN is unknown."""
        if self._number is None:
            self._number = -(-block.start_frame // self._period)
        readings = []
        while (first := self._start(self._number)) < block.end_frame:
            span = slice(max(first - block.start_frame, 0), first + self._frames - block.start_frame)
            piece = block.samples[span, self.channels].astype(float)
            if block.faulty is not None:
                piece[block.faulty[span, self.channels]] = np.nan
            self._pieces.append(piece)
            if first + self._frames > block.end_frame:
                break
            self._levels_db.append(self._level_db(np.concatenate(self._pieces)))
            self._pieces.clear()
            self._number += 1
            if self._number % _READING_SNAPSHOTS == 0 and len(self._levels_db) >= SNAPSHOTS // 2:
                readings.append((first + self._frames, *self._reading()))
        return readings

    def _start(self, number: int) -> int:
        """Snapshots are unevenly spaced, so that they cannot keep time with shots or strikes."""
        return number * self._period + int(number * _GOLDEN % 1 * (self._period - self._frames))

    def _level_db(self, samples: np.ndarray) -> np.ndarray:
        samples = samples.reshape(-1, self._sum, samples.shape[1]).sum(axis=1)
        samples = (samples - samples.mean(axis=0)) * self._window * (self._format.scale / self._sum)
        power = np.sort(np.abs(fft.rfft(samples, axis=0)[self._bins]), axis=0)
        middle = power[len(power) // 2] ** 2 * self._gain
        return 10 * np.log10(np.where(middle > 0, middle, np.nan))

    def _reading(self) -> tuple[np.ndarray, np.ndarray]:
        # NaN sorts last, so each channel's quantiles lie among its healthy snapshots.
        levels_db = np.sort(self._levels_db, axis=0)
        healthy, columns = np.isfinite(levels_db).sum(axis=0), np.arange(levels_db.shape[1])
        levels_db[:, healthy < SNAPSHOTS // 3] = np.nan
        return levels_db[healthy // 4, columns], levels_db[healthy // 2, columns]


class Masking:
    """Which channels' floors stand `rise_db` above the quietest that they have lately been.

    A channel's memory of quiet does not fade while it is masked, so masking never ends by habit.
    """

    def __init__(self, channels: int, rise_db: float) -> None:
        self.masked = np.zeros(channels, bool)
        self.rises_db = np.full(channels, np.nan)
        self._rise_db = rise_db
        self._quiet_db = np.full((_MEMORY_SLOTS, channels), np.nan)
        self._slot = 0

    @property
    def quiet_db(self) -> np.ndarray:
        return np.fmin.reduce(self._quiet_db)

    def restore(self, quiet_db: np.ndarray) -> None:
        """Go on with a masking that an earlier run began."""
        self._quiet_db[:] = quiet_db
        self.masked[:] = np.isfinite(quiet_db)

    def update(self, time_s: float, floor_db: np.ndarray, median_db: np.ndarray) -> None:
        slot, quiet_db = int(time_s * _MEMORY_SLOTS // MEMORY_S) % _MEMORY_SLOTS, self.quiet_db
        self.rises_db = floor_db - quiet_db
        limit_db = self._rise_db - RECOVERY_DB * self.masked
        self.masked = np.where(np.isnan(floor_db), self.masked, self.rises_db >= limit_db)
        if slot != self._slot:
            self._slot, self._quiet_db[slot] = slot, np.nan
        # The median, unlike the floor, is not dragged down by a moment's dropout.
        self._quiet_db[slot] = np.fmin(self._quiet_db[slot], np.where(self.masked, quiet_db, median_db))
