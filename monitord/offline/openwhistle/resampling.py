"""The resampler of the authors' benchmark, which is torchaudio's default."""

from fractions import Fraction
from functools import lru_cache

import numpy as np
from scipy.signal import resample_poly

ZERO_CROSSINGS = 6
ROLLOFF = 0.99


def resample(samples: np.ndarray, rate_hz: float, new_rate_hz: float) -> np.ndarray:
    """Float32 mono samples at another rate, by a Hann-windowed sinc with silence beyond the ends."""
    up, down = Fraction(new_rate_hz / rate_hz).limit_denominator(10_000).as_integer_ratio()
    if up == down or not len(samples):
        return samples
    return resample_poly(samples, up, down, window=_taps(up, down))


@lru_cache(maxsize=8)
def _taps(up: int, down: int) -> np.ndarray:
    step = ROLLOFF / max(up, down)
    reach = int(ZERO_CROSSINGS / step)
    at = np.arange(-reach, reach + 1) * step
    return (step * np.sinc(at) * np.cos(at * np.pi / (2 * ZERO_CROSSINGS)) ** 2).astype(np.float32)
