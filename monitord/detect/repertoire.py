"""The calls that the built-in template banks listen for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from monitord.detect.pulses import PulseRules
from monitord.detect.strum import StrumRules
from monitord.detect.tones import ToneRules

SIGMAS = 6.4
"""A default threshold lies this far into the tail of steady noise's scores."""
_TONE_SIGMAS = 7.5
"""Distant ships leave faint lines that whitening is too coarse to remove."""
_FIN_PULSES = {(23, 18, 1): 0.4, (29, 16.5, 1): 0.3, (38, 15, 1.05): 0.2, (22, 16, 0.65): 0.1}
"""From and to Hz, seconds, and share: Atlantic, Pacific and Antarctic pulses, and short backbeats."""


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
    kinds, shares = list(_FIN_PULSES), list(_FIN_PULSES.values())
    *ends_hz, seconds = kinds[rng.choice(len(kinds), p=shares)]
    start_hz, end_hz = ends_hz + rng.uniform(-1, 1, 2)
    hz = _between(start_hz, end_hz, seconds * rng.uniform(0.85, 1.15), rate_hz)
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
    seconds: float
    contours: dict[float, list[float]]
    """For each fall in Hz a second, the frequencies at the templates' middles."""
    flat: float
    reach_s: float
    """Matches this near the best one belong to its call."""
    rules: PulseRules | ToneRules
    example: Callable[[float, np.random.Generator], np.ndarray]
    sigmas: float = SIGMAS
    cable_contours: dict[float, list[float]] | None = None
    """A coarser bank for cables, where matches only nominate and the stack along the cable decides."""
    cable_seconds: float | None = None
    strum: StrumRules | None = None

    def templates(self, rate_hz: float, cable: bool) -> np.ndarray:
        contours = [
            _hyperbola(middle_hz, fall_hz_s, (cable and self.cable_seconds) or self.seconds, rate_hz)
            for fall_hz_s, middles_hz in ((cable and self.cable_contours) or self.contours).items()
            for middle_hz in middles_hz
        ]
        return np.array([sweep(hz, rate_hz) * taper(len(hz), self.flat) for hz in contours])


def _steps(low: float, high: float, step: float) -> list[float]:
    return np.arange(low, high + step / 2, step).tolist()


BANKS = {
    "fin-20hz": Bank(
        species="fin whale",
        band_hz=(14, 35),
        least_rate_hz=80,
        rate_hz=200,
        seconds=0.9,
        flat=0.0,
        contours={2.5: _steps(18, 24, 1), 7: _steps(16, 28, 2), 13: _steps(17, 29, 3), 21: _steps(20, 28, 4)},
        cable_contours={6: [27.5], 7: [19.3], 10: [17.5, 20.7, 22.8]},
        cable_seconds=0.7,
        reach_s=0.9,
        rules=PulseRules(quick_s=0.9),
        strum=StrumRules(),
        example=_fin,
    ),
    "sei-downsweep": Bank(
        species="sei whale",
        band_hz=(30, 95),
        least_rate_hz=200,
        rate_hz=400,
        seconds=1.0,
        flat=0.4,
        contours={
            fall: [mid for mid in (42, 48, 58) if 0.0095 <= fall / mid**2 <= 0.02]
            for fall in _steps(20, 60, 4)
        },
        reach_s=1.0,
        rules=PulseRules(quick_s=None, least_end=0.008),
        example=_sei,
        sigmas=7.3,
    ),
    "blue-b": Bank(
        species="blue whale",
        band_hz=(38, 52),
        least_rate_hz=120,
        rate_hz=200,
        seconds=5.0,
        flat=0.4,
        contours={0.1: _steps(39, 51, 0.15), 0.4: _steps(41, 51, 0.4)},
        reach_s=18.0,
        rules=ToneRules(seconds=(7, 30), fall_hz=(0.2, 6)),
        example=_blue_b,
        sigmas=_TONE_SIGMAS,
    ),
    "blue-z": Bank(
        species="blue whale",
        band_hz=(17, 29),
        least_rate_hz=70,
        rate_hz=200,
        seconds=6.0,
        flat=0.4,
        contours={0.02: _steps(24.5, 28.3, 0.1)},
        reach_s=15.0,
        rules=ToneRules(seconds=(6, 15), fall_hz=(-0.2, 0.5), coda_hz=(17.5, 20)),
        example=_blue_z,
        sigmas=_TONE_SIGMAS,
    ),
}
