"""The samples around one call, to look at and to listen to."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import soundfile
import soxr

from monitord.offline.reports.spectrogram import (
    Band,
    cable_levels,
    shade,
    spectrogram,
    to_unit_peak,
    view_band,
)
from monitord.record.messages import Message
from monitord.stream.blocks import Format

AUDIO_RATE_HZ = 48_000
AUDIBLE_HZ = 150
"""Sound that stays below this is lost on a laptop's speakers and in a ship's rumble."""

CABLE_WINDOW_S = 1.0
CABLE_CONTRAST_DB = 10
MAX_CABLE_ROWS = 256

_MAX_SAMPLES = 40_000_000
_MAX_CABLE_CHANNELS = 1024

Reader = Callable[[int, int], np.ndarray | None]


def cable_step(channels: int) -> int:
    """A waterfall takes every so-many channels: more would cost time and show nothing new."""
    return -(-channels // _MAX_CABLE_CHANNELS)


def cable_ends_m(fmt: Format) -> tuple[float, float] | None:
    return (fmt.positions_m[0], fmt.positions_m[-1]) if fmt.positions_m else None


@dataclass(frozen=True)
class Clip:
    call: Message
    format: Format
    start_frame: int
    samples: np.ndarray

    @classmethod
    def around(cls, call: Message, fmt: Format, read: Reader, last_frame: int | None = None) -> "Clip | None":
        """The call with as much context as is kept. None where its own samples are gone."""
        most = _MAX_SAMPLES // fmt.channels
        start, end = call["start_frame"], min(call["end_frame"], call["start_frame"] + most // 2)
        # Low calls are slow, and need long stretches of noise to stand out from.
        wanted_s = max(fmt.seconds(end - start), 200 / call["high_hz"], 1.0)
        pad = min(fmt.frames(min(wanted_s, 30)), most // 4)
        for before, after in ((pad, pad), (pad, pad // 4), (pad // 4, pad // 4), (pad, 0), (0, pad), (0, 0)):
            first, last = max(start - before, 0), min(end + after, last_frame or end + after)
            if last > first and (samples := read(first, last)) is not None:
                return cls(call, fmt, first, samples)
        return None

    @property
    def rate_hz(self) -> float:
        return float(self.format.rate_hz)

    @property
    def duration_s(self) -> float:
        return self.format.seconds(len(self.samples))

    @property
    def call_s(self) -> tuple[float, float]:
        """Where the call lies in the clip."""
        start, end = (self.call[key] - self.start_frame for key in ("start_frame", "end_frame"))
        return self.format.seconds(start), self.format.seconds(end)

    @property
    def band_hz(self) -> Band:
        return view_band((self.call["low_hz"], self.call["high_hz"]), self.rate_hz)

    @property
    def speed(self) -> float:
        """How much faster the audio plays, to bring the call into hearing."""
        low_hz, high_hz = self.call["low_hz"], self.call["high_hz"]
        if high_hz < AUDIBLE_HZ:
            return float(min(round(600 / (low_hz + high_hz)), 16))
        return 1 / np.ceil(low_hz / 8000) if low_hz > 15_000 else 1.0

    def spectrogram(self, columns: int, rows: int) -> np.ndarray:
        return spectrogram(self.samples[:, self.call["channel"]], self.rate_hz, self.band_hz, columns, rows)

    def waterfall(self, columns: int) -> np.ndarray:
        """The call's band along the whole cable, which shows its moveout."""
        samples = self.samples[:, :: cable_step(self.format.channels)]
        band_hz = self.call["low_hz"], max(self.call["high_hz"], self.call["low_hz"] + 1)
        edges_s = np.linspace(0, self.duration_s, columns + 1)
        rows = min(samples.shape[1], MAX_CABLE_ROWS)
        levels = cable_levels(samples, self.rate_hz, band_hz, CABLE_WINDOW_S, edges_s, rows)
        return shade(levels, CABLE_CONTRAST_DB)

    def wav(self) -> bytes:
        """What the spectrogram shows and nothing else, at `speed` and at a comfortable level."""
        signal, _ = to_unit_peak(self.samples[:, self.call["channel"]])
        # The ends are faded, or the filter would turn them into clicks louder than the call.
        ramp = np.minimum(np.arange(len(signal)), np.arange(len(signal))[::-1]) / (0.03 * len(signal))
        size = 1 << len(signal).bit_length()
        frequencies_hz = np.fft.rfftfreq(size, 1 / self.rate_hz)
        low_hz, high_hz = self.band_hz
        gains = np.interp(frequencies_hz, [low_hz, 2 * low_hz + 1, high_hz, 1.2 * high_hz], [0, 1, 1, 0])
        filtered = np.fft.irfft(np.fft.rfft(signal * ramp.clip(0, 1), size) * gains)[: len(signal)]
        audio = soxr.resample(filtered, self.rate_hz * self.speed, AUDIO_RATE_HZ)
        file = io.BytesIO()
        peak = np.abs(audio).max(initial=0) or 1
        soundfile.write(file, 0.5 * audio / peak, AUDIO_RATE_HZ, "PCM_16", format="WAV")
        return file.getvalue()
