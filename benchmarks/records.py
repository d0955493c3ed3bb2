"""The templates and the simulated records that the search benchmarks use."""

from pathlib import Path

import numpy as np
from scipy import signal

from monitord.errors import InputError
from monitord.sources.catalogue import catalogue

RATE_HZ = 200
CHANNELS = 1563
FRAMES = 60 * RATE_HZ
LENGTH = 140


def sweep(length: int = LENGTH, high_hz: float = 24, low_hz: float = 14) -> np.ndarray:
    """By default the published template: a Hann-tapered hyperbolic sweep of 0.7 s."""
    time_s = np.arange(length) / RATE_HZ
    return np.hanning(length) * signal.chirp(time_s, high_hz, length / RATE_HZ, low_hz, method="hyperbolic")


def bank(count: int, length: int = LENGTH) -> np.ndarray:
    """The published sweep, and others that start from 22 to 28 Hz and end from 13 to 18 Hz."""
    ends_hz = np.random.default_rng(1).uniform((22, 13), (28, 18), (count - 1, 2))
    return np.array([sweep(length), *(sweep(length, *ends) for ends in ends_hz)])


def white(frames: int = FRAMES, channels: int = CHANNELS) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((frames, channels), np.float32)


def high_passed(samples: np.ndarray) -> np.ndarray:
    """At 5 Hz, as the published record was."""
    sections = signal.butter(4, 5, "highpass", fs=RATE_HZ, output="sos")
    return np.ascontiguousarray(signal.sosfiltfilt(sections, samples, axis=0), np.float32)


def coloured(samples: np.ndarray, slope: float) -> np.ndarray:
    """Power falls as frequency to the power `slope`: 1 is pink, 2 is brown."""
    gains = np.maximum(np.fft.rfftfreq(len(samples), 1 / RATE_HZ), 0.1)[:, None] ** (-slope / 2)
    return np.fft.irfft(np.fft.rfft(samples, axis=0) * gains, len(samples), axis=0).astype(np.float32)


def with_calls(samples: np.ndarray, every_s: float, reach: int) -> np.ndarray:
    """A call every so often, as strong as the noise at one channel and fading over `reach` channels."""
    rng, call = np.random.default_rng(2), sweep() / sweep().std() * samples.std()
    samples = samples.copy()
    for start in range(RATE_HZ, len(samples) - LENGTH, round(every_s * RATE_HZ)):
        distances = np.abs(np.arange(samples.shape[1]) - rng.integers(samples.shape[1]))
        for channel in np.flatnonzero(distances < reach):
            span = samples[start + distances[channel] :, channel][:LENGTH]
            span += (1 - distances[channel] / reach) * call[: len(span)]
    return samples


def recorded(path: Path, seconds: float = 60) -> np.ndarray:
    """The start of any recording that monitord reads, at 200 Hz and high-passed."""
    found = catalogue([path])
    if not found.runs:
        raise InputError("; ".join(found.unreadable) or f"{path}: holds no recording")
    run = found.runs[0]
    samples = np.concatenate([capture.samples for capture in run.captures(0, run.format.frames(seconds))])
    ratio = (RATE_HZ / run.format.rate_hz).limit_denominator(1000)
    if len(samples) * ratio < LENGTH:
        raise InputError(f"{path}: shorter than the template's {LENGTH / RATE_HZ} s")
    samples = np.nan_to_num(samples.astype(np.float32), nan=0, posinf=0, neginf=0)
    return high_passed(signal.resample_poly(samples, ratio.numerator, ratio.denominator, padtype="mean"))
