"""Synthetic calls, for a simulated sea."""

import numpy as np


def tonal(frequency_hz: np.ndarray, rate_hz: float) -> np.ndarray:
    """A unit sinusoid that follows one frequency a sample."""
    return np.sin(2 * np.pi * (np.cumsum(frequency_hz) - frequency_hz[0]) / rate_hz)


def sweep(start_hz: float, end_hz: float, duration_s: float, rate_hz: float) -> np.ndarray:
    """A Hann-tapered hyperbolic sweep: its period changes at a steady rate."""
    frames = round(duration_s * rate_hz)
    return np.hanning(frames) * tonal(1 / np.linspace(1 / start_hz, 1 / end_hz, frames), rate_hz)
