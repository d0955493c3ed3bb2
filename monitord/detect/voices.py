"""Synthetic whistles and upcalls, for training and for measuring hearing."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

CONTOUR_STEP_S = 0.005
"""A contour is a call's fundamental frequency, one value every this many seconds."""


def between(rng: Generator, low: float, high: float) -> float:
    """Uniform on a log scale."""
    return low * (high / low) ** rng.random()


def progress(duration_s: float) -> np.ndarray:
    """From 0 to 1, at the points of a contour."""
    return np.linspace(0, 1, max(2, round(duration_s / CONTOUR_STEP_S)))


def wander(rng: Generator, points: int, turns: float) -> np.ndarray:
    """A smooth random curve of about unit spread, with up to about `turns` turning points."""
    cycles = rng.uniform(0.1, 0.5, (4, 1)) * turns
    return np.sin(2 * np.pi * (cycles * np.linspace(0, 1, points) + rng.random((4, 1)))).sum(axis=0) * 0.7


def whistle_contour(rng: Generator) -> np.ndarray:
    """The shapes of delphinid whistles: sweeps, arches, loops and trills, from 3 to 21 kHz."""
    duration_s = between(rng, 0.2, 1.8)
    x, kind = progress(duration_s), rng.random()
    if kind < 0.15:
        shape = x
    elif kind < 0.3:
        shape = x ** between(rng, 0.35, 3)
    elif kind < 0.45:
        shape = (x - rng.uniform(0.2, 0.8)) ** 2
    elif kind < 0.65:
        cycles = duration_s * between(rng, 0.8, 8)
        shape = np.sin(2 * np.pi * (cycles * x + rng.random())) + rng.normal(0, 1.5) * x
    else:
        shape = wander(rng, len(x), 2 + duration_s * between(rng, 1, 8))
    shape = (shape - shape.min()) / np.ptp(shape)
    low_hz = rng.triangular(3000, 6500, 15000)
    span_hz = min(max(between(rng, 1200, 13000), 5200 - low_hz), 21000 - low_hz)
    if kind < 0.45 and rng.random() < 0.3:
        # The larger species whistle low and almost flat.
        low_hz = between(rng, 4200, 11000)
        span_hz = low_hz * between(rng, 0.06, 0.2)
    return low_hz + span_hz * (shape if rng.random() < 0.5 else 1 - shape)


def upcall_contour(rng: Generator) -> np.ndarray:
    """About a second from near 100 Hz to near 200 Hz, often slow or dipping at first."""
    return (_hooked_rise, _any_rise, _levelling_rise)[rng.choice(3, p=[0.5, 0.3, 0.2])](rng)


def _hooked_rise(rng: Generator) -> np.ndarray:
    """The usual upcall holds its pitch for a moment, and then climbs by about an octave."""
    x = progress(rng.triangular(0.55, 0.95, 1.6))
    start_hz, rise_hz = rng.triangular(75, 98, 145), rng.triangular(55, 115, 200)
    knee, rounding = rng.uniform(0, 0.45), rng.uniform(0.03, 0.15)
    shape = np.logaddexp(0, (x - knee) / rounding) ** rng.uniform(0.85, 1.7)
    shape = (shape - shape[0]) / np.ptp(shape)
    if rng.random() < 0.5:
        shape += between(rng, 0.02, 0.2) * (1 - x) ** rng.uniform(4, 9)
    return start_hz + rise_hz * (shape + rng.uniform(0, 0.02) * wander(rng, len(x), 6))


def _levelling_rise(rng: Generator) -> np.ndarray:
    """Some climb less far, and flatten at the top."""
    x = progress(rng.triangular(0.5, 0.85, 1.6))
    start_hz, rise_hz = rng.triangular(55, 100, 135), rng.triangular(35, 60, 130)
    shape = 1 - (1 - x ** rng.uniform(1, 2)) ** rng.uniform(1.2, 2.4)
    return start_hz + rise_hz * (shape + rng.uniform(0, 0.03) * wander(rng, len(x), 6))


def _any_rise(rng: Generator) -> np.ndarray:
    x = progress(rng.triangular(0.45, 1.0, 2.0))
    start_hz, rise_hz = rng.triangular(55, 95, 145), rng.triangular(35, 75, 190)
    shape = x if rng.random() < 0.15 else x ** rng.uniform(0.9, 3.2)
    if rng.random() < 0.6:
        scoop = between(rng, 0.03, 0.4) * (1 - x) ** rng.uniform(3, 7)
        shape = shape + scoop + rng.uniform(0, 0.025) * wander(rng, len(x), 6)
    return start_hz + rise_hz * shape


def envelope(rng: Generator, points: int) -> np.ndarray:
    """A call's amplitude: anything from flat with hard edges to a bell, and mostly fading."""
    x = np.linspace(0, 1, points)
    rise, fall = between(rng, 0.02, 0.5), between(rng, 0.02, 0.5)
    shape = np.sin(np.pi / 2 * np.minimum(1, np.minimum(x / rise, (1 - x) / fall))) ** 2
    if rng.random() < 0.75:
        shape = shape * 10 ** (rng.uniform(0, 6) * wander(rng, points, between(rng, 2, 16)) / 20)
    return shape / max(shape.max(), 1e-9)


def sing(contour_hz: np.ndarray, amplitude: np.ndarray, harmonics: np.ndarray, rate_hz: float) -> np.ndarray:
    """The waveform. `harmonics` holds the amplitude of each, the fundamental first; none is aliased."""
    at = np.arange(round((len(contour_hz) - 1) * CONTOUR_STEP_S * rate_hz)) / (CONTOUR_STEP_S * rate_hz)
    points = np.arange(len(contour_hz))
    cycles = np.interp(at, points, contour_hz / rate_hz)
    turns = np.cumsum(cycles)
    phase = (2 * np.pi * (turns - np.floor(turns))).astype(np.float32)
    cycles, wave = cycles.astype(np.float32), np.zeros(len(at), np.float32)
    for number, level in enumerate(harmonics.tolist(), 1):
        if number * contour_hz.min() < rate_hz / 2:
            below_nyquist = np.clip((0.5 - number * cycles) * 50, 0, 1)
            wave += level * below_nyquist * np.sin(number * phase + number * number)
    return wave * np.interp(at, points, amplitude).astype(np.float32)


@dataclass(frozen=True)
class Voice:
    contour: Callable[[Generator], np.ndarray]
    overtone_db: tuple[float, float]
    """The range of the second harmonic's level against the fundamental."""

    def harmonics(self, rng: Generator) -> np.ndarray:
        count = rng.choice([0, 0, 1, 2, 3, 4])
        levels_db = rng.uniform(*self.overtone_db) - np.arange(count) * rng.uniform(2, 10)
        return 10 ** (np.append(0, levels_db + rng.normal(0, 2, count)) / 20)

    def call(self, rate_hz: float, rng: Generator) -> np.ndarray:
        contour_hz = self.contour(rng)
        return sing(contour_hz, envelope(rng, len(contour_hz)), self.harmonics(rng), rate_hz)


VOICES = {"whistle": Voice(whistle_contour, (-25, 5)), "upcall": Voice(upcall_contour, (-25, -2))}
