"""Templates from a user's audio clips."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from monitord.detect.matching import LOW_HZ, band_hz
from monitord.errors import UsageError

MAX_CLIPS = 256
MAX_CLIP_S = 30.0
_LEAST_CYCLES = 4


@dataclass(frozen=True)
class Clip:
    """The sound of a clip: its band alone, without the quiet before and after."""

    samples: np.ndarray
    rate_hz: float
    band_hz: tuple[float, float]

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate_hz


def read_clips(paths: Sequence[Path], band: tuple[float, float] | None) -> list[Clip]:
    if len(paths) > MAX_CLIPS:
        raise UsageError(f"{len(paths)} templates; the limit is {MAX_CLIPS}")
    return [_read(path, band) for path in paths]


def as_templates(clips: Sequence[Clip], rate_hz: float) -> np.ndarray:
    """Rows of one length, each with its clip in the middle."""
    sounds = [soxr.resample(clip.samples, clip.rate_hz, rate_hz) for clip in clips]
    rows = np.zeros((len(sounds), max(map(len, sounds))))
    for row, sound in zip(rows, sounds, strict=True):
        row[(len(row) - len(sound)) // 2 :][: len(sound)] = sound / np.linalg.norm(sound)
    return rows


def _read(path: Path, band: tuple[float, float] | None) -> Clip:
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            rate_hz = sound.samplerate
            if sound.frames > MAX_CLIP_S * rate_hz:
                raise UsageError(f"template {path} is over {MAX_CLIP_S:g} s long; cut it down to one call")
            channels = sound.read(always_2d=True)
    except (OSError, soundfile.SoundFileError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not an audio file"
        raise UsageError(f"cannot read template {path}: {cause}") from error
    if not (channels.size and np.isfinite(channels).all() and np.ptp(channels, axis=0).any()):
        raise UsageError(f"template {path} is empty or silent, or holds NaN or infinity")
    if band and not max(band[0], LOW_HZ) < band[1] <= rate_hz / 2:
        raise UsageError(f"band_hz must lie between {LOW_HZ:g} and {rate_hz / 2:g} Hz for template {path}")
    samples = channels[:, channels.std(axis=0).argmax()]
    if band is None:
        low_hz, high_hz = band_hz(band_passed(samples, rate_hz, (LOW_HZ, rate_hz / 2)), rate_hz, 0.9)
        band = max(0.85 * low_hz, LOW_HZ), min(1.15 * high_hz, rate_hz / 2)
    samples = band_passed(samples, rate_hz, band)
    energy = np.cumsum(samples**2)
    first, last = np.searchsorted(energy, energy[-1] * np.array([0.005, 0.995]))
    if (last - first) / rate_hz * band[1] < _LEAST_CYCLES:
        raise UsageError(f"the sound in template {path} is shorter than {_LEAST_CYCLES} of its own cycles")
    return Clip(samples[first : last + 1], rate_hz, (math.floor(band[0]), math.ceil(band[1])))


def band_passed(samples: np.ndarray, rate_hz: float, band: tuple[float, float]) -> np.ndarray:
    # Mirrored, so that swell leaves no step where the clip's ends meet.
    spectrum = np.fft.rfft(np.concatenate([samples, samples[::-1]]))
    hz = np.fft.rfftfreq(2 * len(samples), 1 / rate_hz)
    gain = np.interp(hz, [0.85 * band[0], band[0], band[1], 1.05 * band[1]], [0, 1, 1, 0])
    return np.fft.irfft(spectrum * gain)[: len(samples)]
