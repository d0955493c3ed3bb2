"""Calls of a known level, and where to put them in a stretch of noise."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from monitord.detect.base import Criterion

_CLEAR_S = 0.5
_ECHO_S = 0.25
_ECHO_CYCLES = 150
"""Echoes die away within about this time, or this many cycles, since the sea absorbs high sounds sooner."""


@dataclass(frozen=True)
class Wave:
    """A call at 0 dB. As is usual for a transient, its level is the RMS of its middle 90 % of energy."""

    samples: np.ndarray
    core: tuple[int, int]
    """The frames that hold that 90 %."""
    band_hz: tuple[float, float]
    """Likewise in frequency."""

    @classmethod
    def of(cls, samples: np.ndarray, rate_hz: float) -> "Wave":
        first, last = _middle(samples**2)
        length = fft.next_fast_len(len(samples), real=True)
        low, high = _middle(np.abs(fft.rfft(samples, length)) ** 2)
        rms = np.sqrt(np.mean(samples[first:last] ** 2))
        return cls(
            (samples / rms).astype(np.float32),
            (first, last),
            (low * rate_hz / length, high * rate_hz / length),
        )


Draw = Callable[[float, np.random.Generator], Wave]
"""Gives a call at a rate."""


def _middle(energy: np.ndarray) -> tuple[int, int]:
    total = np.cumsum(energy, dtype=float)
    first, last = total.searchsorted([0.05 * total[-1], 0.95 * total[-1]]).tolist()
    return first, last + 1


def example_wave(criterion: Criterion, rate_hz: float, rng: np.random.Generator) -> Wave:
    """A synthetic call of the kind that the detector listens for."""
    if criterion.kind == "template":
        from monitord.detect.banks import example_calls
    else:
        from monitord.detect.screeners import example_calls
    call = example_calls(criterion, rate_hz, rng)
    if not criterion.settings.get("bank"):
        # A model's own voice, or the very template, is easier to hear than any call that has crossed the sea.
        call = _smeared(call, min(_ECHO_CYCLES / criterion.settings["band_hz"][0], _ECHO_S) * rate_hz, rng)
    return Wave.of(call, rate_hz)


def _smeared(call: np.ndarray, most_decay_frames: float, rng: np.random.Generator) -> np.ndarray:
    """The call by its direct path and by many others, which bring from a half to ten times the energy."""
    decay = most_decay_frames * 10 ** rng.uniform(-0.6, 0)
    response = rng.standard_normal(round(4 * decay) + 1) * np.exp(-np.arange(round(4 * decay) + 1) / decay)
    response *= 10 ** rng.uniform(-0.15, 0.5) / np.linalg.norm(response)
    response[0] += 1
    frames = len(call) + len(response) - 1
    length = fft.next_fast_len(frames, real=True)
    return fft.irfft(fft.rfft(call, length) * fft.rfft(response, length), length)[:frames]


def place(
    draw: Callable[[], Wave],
    frames: int,
    rate_hz: float,
    busy: Sequence[tuple[float, float]],
    rng: np.random.Generator,
    spread_s: float = 0.0,
) -> Iterator[tuple[int, Wave]]:
    """Calls and their first frames, clear of the `busy` seconds and of each other.

    The pauses are uneven, so that the calls are not taken for machinery, and long enough to leave a noise
    estimate alone. `spread_s` is how much later than its first arrival a call may reach other channels.
    """
    taken = np.array(busy, float).reshape(-1, 2)
    start_s, wave = rng.uniform(1, 2), draw()
    while True:
        length_s = len(wave.samples) / rate_hz
        end_s = start_s + length_s + spread_s
        if end_s + _CLEAR_S > frames / rate_hz:
            return
        clashes = (taken[:, 0] < end_s + _CLEAR_S) & (taken[:, 1] + _CLEAR_S > start_s)
        if clashes.any():
            start_s = taken[clashes, 1].max() + _CLEAR_S * rng.uniform(1.01, 2)
            continue
        yield round(start_s * rate_hz), wave
        start_s, wave = end_s + rng.uniform(1, 2) * (1 + min(length_s, 4)), draw()
