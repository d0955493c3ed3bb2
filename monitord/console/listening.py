"""A live channel as sound for headphones."""

import numpy as np
import soxr

from monitord.offline.reports.clips import AUDIBLE_HZ, AUDIO_RATE_HZ
from monitord.offline.reports.spectrogram import Band
from monitord.pipeline.station import Progress

CARRIER_HZ = 400
"""Live sound cannot be sped up, so a band below hearing is moved up to lie around this."""
PIECE_S = 0.2

_MAX_BEHIND_PIECES = 10
_FILTER_SAMPLES = 32
_LEVEL = 0.08
_LEVEL_MEMORY_S = 3.0


def is_shifted(band_hz: Band) -> bool:
    return band_hz[1] <= 1.6 * AUDIBLE_HZ


class Ear:
    """Turns one epoch's new frames into 16-bit audio that joins without clicks.

    Each stretch is resampled with a margin and then trimmed: at a whale's rates, a streaming
    resampler would hold back several seconds.
    """

    def __init__(self, progress: Progress, channel: int, band_hz: Band) -> None:
        self.epoch = progress.epoch
        fmt = self.epoch.format
        self._narrow_hz = min(float(fmt.rate_hz), 2.2 * band_hz[1])
        self._piece = max(fmt.frames(PIECE_S), 1)
        self._margin = fmt.frames(max(_FILTER_SAMPLES / self._narrow_hz, 0.01)) + 1
        self._channel = channel
        self._shifted = is_shifted(band_hz)
        self._frame = max(progress.received_frame - self._margin - self._piece, self._margin + 1)
        self._played = 0
        self._rms = 0.0

    def hear(self, progress: Progress) -> bytes:
        """What has come since the last call. One that falls behind skips to the present."""
        pieces = (progress.received_frame - self._margin - self._frame) // self._piece
        if pieces <= 0:
            return b""
        self._frame = end = self._frame + pieces * self._piece
        start = end - min(pieces, _MAX_BEHIND_PIECES) * self._piece
        if (samples := progress.read(start - self._margin - 1, end + self._margin)) is None:
            return b""
        audio = self._resampled(samples[:, self._channel], end - start)
        if self._shifted:
            audio *= np.sin(2 * np.pi * CARRIER_HZ / AUDIO_RATE_HZ * (self._played + np.arange(len(audio))))
        self._played += len(audio)
        return (16_000 * np.tanh(audio * self._gain(audio))).astype("<i2").tobytes()

    def _resampled(self, samples: np.ndarray, frames: int) -> np.ndarray:
        # The difference removes the offset, and levels the sea's noise, which falls with frequency.
        audio = np.diff(np.nan_to_num(samples.astype(np.float64), posinf=0, neginf=0))
        rate_hz, peak = float(self.epoch.format.rate_hz), np.abs(audio).max() or 1
        narrow = soxr.resample(audio / peak, rate_hz, self._narrow_hz, "LQ")
        first, count = (round(length * AUDIO_RATE_HZ / rate_hz) for length in (self._margin, frames))
        return peak * soxr.resample(narrow, self._narrow_hz, AUDIO_RATE_HZ, "LQ")[first : first + count]

    def _gain(self, audio: np.ndarray) -> np.ndarray:
        """It follows the background slowly, and the limiter after it spares the ears a shot."""
        rms = float(np.median(np.abs(audio))) / 0.6745
        before = self._rms or rms
        self._rms = before + (rms - before) * min(len(audio) / AUDIO_RATE_HZ / _LEVEL_MEMORY_S, 1)
        return _LEVEL / np.linspace(before or 1, self._rms or 1, len(audio))
