"""The calls that the built-in template banks listen for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np


def sweep(hz: np.ndarray, rate_hz: float) -> np.ndarray:
    """A unit sinusoid that follows a contour of one frequency a frame."""
    return np.sin(2 * np.pi * np.cumsum(hz) / rate_hz)


def taper(length: int, flat: float = 0.0) -> np.ndarray:
    """A quarter sine up, the share `flat` of the length at 1, and a quarter sine down."""
    edge = 1 - np.abs((2 * np.arange(length) + 1) / length - 1)
    return np.sin(np.pi / 2 * np.minimum(edge / (1 - flat), 1))


def _hyperbola(middle_hz: float, fall_hz_s: float, seconds: float, rate_hz: float) -> np.ndarray:
    """The contour whose period grows steadily, as that of most baleen downsweeps does."""
    length = round(seconds * rate_hz)
    time_s = (np.arange(length) - (length - 1) / 2) / rate_hz
    return middle_hz / (1 + fall_hz_s * time_s / middle_hz)


def _between(start_hz: float, end_hz: float, seconds: float, rate_hz: float) -> np.ndarray:
    return 1 / np.linspace(1 / start_hz, 1 / end_hz, round(seconds * rate_hz))


def _fin(rate_hz: float, rng: np.random.Generator) -> np.ndarray:
    start_hz, end_hz = [(23, 18), (28, 17), (32, 17)][rng.integers(3)] + rng.uniform(-1, 1, 2)
    hz = _between(start_hz, end_hz, rng.uniform(0.8, 1.2), rate_hz)
    return sweep(hz, rate_hz) * taper(len(hz)) ** 2


def _sei(rate_hz: float, rng: np.random.Generator) -> np.ndarray:
    start_hz, end_hz = rng.uniform(76, 92), rng.uniform(31, 38)
    hz = np.geomspace(start_hz, end_hz, round(rng.uniform(1.2, 1.6) * rate_hz))
    return sweep(hz, rate_hz) * taper(len(hz), 0.5)


def _blue_b(rate_hz: float, rng: np.random.Generator) -> np.ndarray:
    time_s = np.arange(round(rng.uniform(11, 18) * rate_hz)) / rate_hz
    hz = rng.uniform(42, 46) + rng.uniform(1.5, 3) * np.exp(-time_s / 2) - rng.uniform(0.05, 0.12) * time_s
    harmonics = sweep(hz, rate_hz) + 0.4 * sweep(hz * 2 / 3, rate_hz) + 0.5 * sweep(hz / 3, rate_hz)
    return harmonics * taper(len(hz), 0.8)


def _blue_z(rate_hz: float, rng: np.random.Generator) -> np.ndarray:
    tone_hz, corners_s = rng.uniform(25.3, 27.5), np.cumsum([0, rng.uniform(7, 9), 2, rng.uniform(7, 9)])
    time_s = np.arange(round(corners_s[-1] * rate_hz)) / rate_hz
    hz = np.interp(time_s, corners_s, [tone_hz, tone_hz - 0.2, 19, 18.2])
    return sweep(hz, rate_hz) * np.interp(time_s, corners_s, [1, 1, 0.4, 0.3]) * taper(len(hz), 0.9)


@dataclass(frozen=True)
class Bank:
    species: str
    band_hz: tuple[float, float]
    least_rate_hz: float
    rate_hz: int
    """It searches at this rate, or at the source's where that is lower."""
    kind: Literal["pulse", "tone"]
    seconds: float
    contours: dict[float, list[float]]
    """For each fall in Hz a second, the frequencies at the templates' middles."""
    flat: float
    example: Callable[[float, np.random.Generator], np.ndarray]
    cable_contours: dict[float, list[float]] | None = None
    """A coarser bank for cables, where matches only nominate and the stack along the cable decides."""

    def templates(self, rate_hz: float, cable: bool) -> np.ndarray:
        contours = [
            _hyperbola(middle_hz, fall_hz_s, self.seconds, rate_hz)
            for fall_hz_s, middles_hz in ((cable and self.cable_contours) or self.contours).items()
            for middle_hz in middles_hz
        ]
        return np.array([sweep(hz, rate_hz) * taper(len(hz), self.flat) for hz in contours])


def _steps(low: float, high: float, step: float) -> list[float]:
    return np.arange(low, high + step / 2, step).tolist()


BANKS = {
    "fin-20hz": Bank(
        "fin whale",
        (14, 35),
        80,
        200,
        "pulse",
        0.9,
        {2.5: _steps(17, 24, 1), 7: _steps(16, 28, 2), 13: _steps(17, 29, 3), 21: _steps(20, 32, 4)},
        0.0,
        _fin,
        {4.5: [18.5, 20.5, 22.5], 11: [18, 22, 26], 18: [20, 25]},
    ),
    "sei-downsweep": Bank(
        "sei whale",
        (30, 100),
        200,
        400,
        "pulse",
        1.0,
        {fall: [46, 54, 62] for fall in _steps(22, 54, 4)},
        0.4,
        _sei,
    ),
    "blue-b": Bank(
        "blue whale",
        (38, 52),
        120,
        160,
        "tone",
        5.0,
        {0.1: _steps(39, 51, 0.15), 0.4: _steps(41, 51, 0.4)},
        0.4,
        _blue_b,
    ),
    "blue-z": Bank(
        "blue whale", (17, 29), 70, 125, "tone", 6.0, {0.02: _steps(24.5, 28.3, 0.1)}, 0.4, _blue_z
    ),
}
