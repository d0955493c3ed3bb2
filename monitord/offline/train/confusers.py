"""Synthetic sounds that must not fire a screener. Each function gives one waveform at `rate_hz`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from monitord.detect.voices import between, envelope, progress, sing, upcall_contour, wander

PURE = np.ones(1)


@dataclass(frozen=True)
class Stage:
    """The front end's reach. Sounds that trouble every screener are drawn to its scale."""

    rate_hz: float
    low_hz: float
    high_hz: float
    hop_s: float

    def pitch_hz(self, rng: Generator) -> float:
        return (between(rng, self.low_hz, self.high_hz) + rng.uniform(self.low_hz, self.high_hz)) / 2

    def seconds(self, rng: Generator, least_columns: float, most_columns: float) -> float:
        return between(rng, least_columns, most_columns) * self.hop_s


Confuser = Callable[[Stage, Generator], np.ndarray]


def _voiced(contour_hz: np.ndarray, harmonics: np.ndarray, stage: Stage, rng: Generator) -> np.ndarray:
    amplitude = envelope(rng, len(contour_hz)) if rng.random() < 0.6 else np.ones(len(contour_hz))
    return sing(contour_hz, amplitude, harmonics, stage.rate_hz)


def _distortion(rng: Generator) -> np.ndarray:
    return PURE if rng.random() < 0.6 else np.append(1, 10 ** rng.uniform(-2.5, -0.3, rng.integers(1, 5)))


def _formants(pitch_hz: float, stage: Stage, rng: Generator) -> np.ndarray:
    count = int(np.clip(stage.high_hz * rng.uniform(0.3, 1) / pitch_hz, 4, 24))
    slope_db = rng.uniform(0, 9) * np.log2(np.arange(1, count + 1))
    return 10 ** ((wander(rng, count, 5) * rng.uniform(2, 7) + rng.normal(0, 2.5, count) - slope_db) / 20)


def _ring(pitch_hz: float, decay_s: float, rate_hz: float) -> np.ndarray:
    t = np.arange(round(6 * decay_s * rate_hz) + 2, dtype=np.float32) / np.float32(rate_hz)
    return np.exp(-t / decay_s) * np.sin(2 * np.pi * pitch_hz * t)


def _summed(waves: list[np.ndarray], starts: list[int]) -> np.ndarray:
    total = np.zeros(max(start + len(wave) for wave, start in zip(waves, starts, strict=True)), np.float32)
    for wave, start in zip(waves, starts, strict=True):
        total[start : start + len(wave)] += wave
    return total


def ping(stage: Stage, rng: Generator) -> np.ndarray:
    """A pinger, an echosounder or a sonar's steady tone."""
    x = progress(stage.seconds(rng, 1, 250))
    return _voiced(np.full(len(x), stage.pitch_hz(rng)), _distortion(rng), stage, rng)


def ladder(stage: Stage, rng: Generator) -> np.ndarray:
    """Stepped tones: a modem, a deterrent or a sonar."""
    count, hold_s = rng.integers(2, 12), stage.seconds(rng, 4, 40)
    steps = np.arange(count) * rng.choice([-1, 1]) if hold_s > 10 * stage.hop_s else rng.permutation(count)
    pitches_hz = np.abs(stage.pitch_hz(rng) + steps * stage.high_hz * between(rng, 0.015, 0.08))
    if rng.random() < 0.4:
        pitches_hz = rng.permutation(pitches_hz)
    return _voiced(np.repeat(pitches_hz, len(progress(hold_s))), _distortion(rng), stage, rng)


def machine(stage: Stage, rng: Generator) -> np.ndarray:
    """Lines that last, and drift or waver a little."""
    x = progress(stage.seconds(rng, 250, 500))
    drift = between(rng, 0.0005, 0.008) * wander(rng, len(x), between(rng, 1, 12))
    drift += between(rng, 0.0003, 0.004) * np.sin(2 * np.pi * between(rng, 3, 60) * x)
    pitch_hz, harmonics = stage.pitch_hz(rng), _distortion(rng)
    if rng.random() < 0.4:
        pitch_hz /= rng.uniform(3, 10)
        harmonics = _formants(pitch_hz, stage, rng)[:10]
    return _voiced(pitch_hz * (1 + drift), harmonics, stage, rng)


def clicks(stage: Stage, rng: Generator) -> np.ndarray:
    """A train whose interval drifts, from single clicks to a buzz, which shows as sloping bands."""
    frames, interval_s = round(stage.seconds(rng, 20, 200) * stage.rate_hz), stage.seconds(rng, 0.08, 30)
    rates = np.exp(between(rng, 0.01, 0.4) * wander(rng, 64, 3)) / (interval_s * stage.rate_hz)
    due = np.cumsum(np.interp(np.arange(frames), np.linspace(0, frames, 64), rates))
    train = np.diff(np.floor(due), prepend=-1)
    return np.convolve(train, _ring(stage.pitch_hz(rng), between(rng, 0.7, 6) / stage.rate_hz, stage.rate_hz))


def strike(stage: Stage, rng: Generator) -> np.ndarray:
    """A blow on metal: a crack, and modes that ring."""
    crack = _ring(0.25 * stage.rate_hz, stage.seconds(rng, 0.2, 8), stage.rate_hz)
    waves = [rng.standard_normal(len(crack)) * crack * between(rng, 0.3, 30)]
    waves += [
        _ring(stage.pitch_hz(rng), stage.seconds(rng, 0.5, 25), stage.rate_hz) * between(rng, 0.1, 1)
        for _ in range(rng.integers(0, 7))
    ]
    return _summed(waves, [0] * len(waves))


def hiss(stage: Stage, rng: Generator) -> np.ndarray:
    """A burst of noise in a band: bubbles, a squall, a fish."""
    frames = 256 * max(1, round(stage.seconds(rng, 3, 200) * stage.rate_hz / 256))
    offsets_hz = np.fft.rfftfreq(frames, 1 / stage.rate_hz) - stage.pitch_hz(rng)
    shape = 1 / (1 + (offsets_hz / (stage.high_hz * between(rng, 0.004, 0.3))) ** 2)
    noise = np.fft.irfft(shape * rng.standard_normal(2 * len(shape)).view(complex))
    return noise * np.interp(np.arange(frames), np.linspace(0, frames, 64), envelope(rng, 64))


def chirp(stage: Stage, rng: Generator) -> np.ndarray:
    """A profiler's or an echosounder's sweep, far quicker than a call."""
    x = progress(stage.seconds(rng, 1, 6))
    start_hz, end_hz = stage.pitch_hz(rng), stage.pitch_hz(rng)
    return _voiced(start_hz + (end_hz - start_hz) * x, PURE, stage, rng)


def sonar(stage: Stage, rng: Generator) -> np.ndarray:
    """Straight sweeps: wide ones below the whistles, narrow ones among the lowest."""
    if rng.random() < 0.7:
        low_hz = rng.uniform(1500, 4000)
        span_hz, harmonics = rng.uniform(0.1, 1) * (4800 - low_hz), _distortion(rng)
        x = progress(between(rng, 0.15, 4))
    else:
        low_hz, span_hz, harmonics = rng.uniform(4000, 8500), between(rng, 50, 600), PURE
        x = progress(max(span_hz / 500, between(rng, 0.3, 3)))
    return _voiced(low_hz + span_hz * (x if rng.random() < 0.7 else 1 - x), harmonics, stage, rng)


def cry(stage: Stage, rng: Generator) -> np.ndarray:
    """A humpback, an orca or a seal: a low voice whose harmonics reach up among the whistles."""
    x = progress(between(rng, 0.2, 2))
    pitch_hz = between(rng, 200, 2600)
    bend = between(rng, 0.02, 0.25) * wander(rng, len(x), between(rng, 1, 6))
    contour_hz = np.minimum(pitch_hz * np.exp(bend), 3300)
    harmonics = _formants(pitch_hz, stage, rng)
    if pitch_hz > 1300:
        harmonics = 10 ** (-np.arange(rng.integers(1, 5)) * rng.uniform(0.3, 1))
    return _voiced(contour_hz, harmonics, stage, rng)


def siren(stage: Stage, rng: Generator) -> np.ndarray:
    """A seal's wide, slow swings, or a winch, which keep returning to below any whistle."""
    duration_s = between(rng, 1, 4)
    x, low_hz = progress(duration_s), between(rng, 400, 2000)
    swing = 0.5 + 0.5 * np.sin(2 * np.pi * (duration_s * between(rng, 0.3, 3) * x + rng.random()))
    contour_hz = low_hz * (rng.uniform(2600, 4400) / low_hz) ** swing
    return _voiced(contour_hz, _distortion(rng), stage, rng)


def plunge(stage: Stage, rng: Generator) -> np.ndarray:
    """A seal's chirp or trill, or cracking ice: a fall that flattens out far below the whistles."""
    quick = rng.random() < 0.5
    x = progress(between(rng, 0.06, 0.35) if quick else between(rng, 1, 5))
    top_hz, bottom_hz = between(rng, 3000, 14000 if quick else 6000), between(rng, 300, 1800)
    contour_hz = top_hz * (bottom_hz / top_hz) ** (x ** rng.uniform(0.5, 1))
    if not quick:
        contour_hz *= 1 + between(rng, 0.001, 0.05) * np.sin(np.arange(len(x)) * between(rng, 0.1, 1))
    return _voiced(contour_hz, _distortion(rng), stage, rng)


def moan(stage: Stage, rng: Generator) -> np.ndarray:
    """A unit of humpback song that is flat, falls, arches or wavers."""
    x = progress(between(rng, 0.4, 4))
    bend = between(rng, 0.02, 0.25) * wander(rng, len(x), between(rng, 1, 7))
    if bend[-len(x) // 3 :].max() - bend[: len(x) // 2].min() > 0.2 and len(x) < 450:
        bend = -np.sort(-bend)
    pitch_hz = between(rng, 35, 450)
    harmonics = _formants(pitch_hz, stage, rng) if rng.random() < 0.65 else _distortion(rng)
    return _voiced(pitch_hz * np.exp(bend), harmonics, stage, rng)


def whoop(stage: Stage, rng: Generator) -> np.ndarray:
    """A humpback's rise: too quick, slow, high, low or far for an upcall."""
    contour_hz, harmonics, kind = upcall_contour(rng), _distortion(rng), rng.integers(5)
    x = progress([between(rng, 0.08, 0.25), between(rng, 3.5, 8), *[between(rng, 0.3, 1.6)] * 3][kind])
    contour_hz = np.interp(x, np.linspace(0, 1, len(contour_hz)), contour_hz)
    if kind == 1:
        contour_hz = contour_hz[0] + np.ptp(contour_hz) * x ** rng.uniform(0.7, 1.3)
    elif kind == 2:
        contour_hz *= rng.uniform(195, 400) / contour_hz.min()
    elif kind == 3:
        contour_hz *= rng.uniform(35, 80) / contour_hz.max()
        harmonics = _formants(contour_hz.mean(), stage, rng)
    elif kind == 4:
        contour_hz = contour_hz[0] + x ** rng.uniform(1.5, 4) * rng.uniform(380, 800)
    return _voiced(contour_hz, harmonics, stage, rng)


def downsweep(stage: Stage, rng: Generator) -> np.ndarray:
    """A sei or blue whale, or a distant strike or shot that shallow water has drawn out."""
    x = progress(between(rng, 0.2, 2.5))
    modes = []
    for _ in range(rng.integers(1, 4)):
        top_hz = between(rng, 50, 450)
        contour_hz = 1 / (1 / top_hz + x ** rng.uniform(0.5, 1.3) * rng.uniform(0.4, 4) / top_hz)
        modes.append(_voiced(contour_hz, _distortion(rng), stage, rng) * between(rng, 0.3, 1))
    return _summed(modes, [0] * len(modes))


def boom(stage: Stage, rng: Generator) -> np.ndarray:
    """An airgun or a pile far off: a low rumble that swells and dies, rippled by bubble and echo."""
    frames = 256 * round(between(rng, 0.3, 5) * stage.rate_hz / 256 + 1)
    frequencies_hz = np.fft.rfftfreq(frames, 1 / stage.rate_hz) + 1
    shape = np.exp(-((np.log(frequencies_hz / between(rng, 40, 300)) / rng.uniform(0.4, 1.3)) ** 2))
    shape *= 1 + rng.random() * np.cos(2 * np.pi * frequencies_hz * between(rng, 0.01, 0.15))
    noise = np.fft.irfft(shape * rng.standard_normal(2 * len(shape)).view(complex))
    x, peak = np.linspace(0, 1, frames), between(rng, 0.02, 0.8)
    return noise * np.exp(-5 * np.maximum(1 - x / peak, (x - peak) / (1 - peak)))


EVERYWHERE: list[Confuser] = [ping, ping, ladder, machine, clicks, strike, hiss, chirp]

LOOK_ALIKES: dict[str, list[Confuser]] = {
    "whistle": [sonar, sonar, cry, cry, cry, siren, plunge, plunge],
    "upcall": [moan, moan, moan, whoop, whoop, whoop, downsweep, downsweep, boom, boom, strike],
    "none": [],
}
