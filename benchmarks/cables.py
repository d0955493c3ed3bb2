"""Simulated cables, with other calls, noise and confusers than those of the tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soxr
from scipy import fft, signal

from benchmarks.harness import DATA
from benchmarks.records import CHANNELS, FRAMES, RATE_HZ

SPACING_M = 32.0
SOUND_M_S = 1485.0
"""The detector assumes 1,500."""
ALONG_M = np.arange(CHANNELS) * SPACING_M
_ECHO_M = 850.0
"""Added in quadrature to the direct path: about that of a second bounce in 300 m of water."""
_HZ = fft.rfftfreq(FRAMES, 1 / RATE_HZ)


@dataclass(frozen=True)
class Whale:
    time_s: float
    position_m: float
    offset_m: float


@dataclass(frozen=True)
class Bed:
    """How the cable lies."""

    aside_m: np.ndarray | float = 0.0
    """Of each channel, from the straight line."""
    coupling: np.ndarray | float = 1.0
    echo: float = 0.0
    """The gain of a second path, by way of the surface."""


EVEN_BED = Bed()


def made_noise(rng: np.random.Generator) -> np.ndarray:
    """(channels, frames), with swell below 8 Hz, and a density of 1 in the calls' band."""
    colour = np.sqrt(1 + (8 / np.maximum(_HZ, 2)) ** 4).astype(np.float32)
    return fft.irfft(fft.rfft(rng.standard_normal((CHANNELS, FRAMES), np.float32)) * colour)


def fibre_records() -> list[np.ndarray]:
    """The long single-channel records of real fibres, at 200 Hz."""
    from pymseed import MS3TraceList

    paths = sorted(DATA.glob("das/vendor-files/*.mseed"))
    lists = [MS3TraceList.from_file(str(path), unpack_data=True) for path in paths]
    parts = [(part.np_datasamples, part.samprate) for traces in lists for trace in traces for part in trace]
    return [
        soxr.resample(np.float32(samples - samples.mean()), rate_hz, RATE_HZ) for samples, rate_hz in parts
    ]


def real_noise(rng: np.random.Generator, record: np.ndarray) -> np.ndarray:
    """Each channel is a minute drawn from the record, scaled to a density of 1 in the calls' band."""
    noise = np.array([record[at : at + FRAMES] for at in rng.integers(0, len(record) - FRAMES, CHANNELS)])
    band = fft.rfft(noise * np.hanning(FRAMES).astype(np.float32))[:, (_HZ > 15) & (_HZ < 26)]
    return noise / np.sqrt(np.mean(np.abs(band) ** 2, axis=1, keepdims=True) / (0.375 * FRAMES))


def rough_bed(noise: np.ndarray, rng: np.random.Generator) -> Bed:
    """A cable that wanders, and is coupled well and badly. Neighbours share noise, and a few have faded."""
    noise[1:] = 0.87 * noise[1:] + 0.5 * noise[:-1]
    noise[rng.random(CHANNELS) < 0.03] *= 30
    aside_m = 60 * np.sin(2 * np.pi * ALONG_M / rng.uniform(4000, 9000) + rng.uniform(0, 2 * np.pi))
    coupling_db = np.interp(ALONG_M, np.linspace(0, ALONG_M[-1], 150), rng.normal(0, 4, 150))
    return Bed(aside_m, 10 ** (coupling_db / 20), -0.5)


def whales(rng: np.random.Generator, at_once: int = 1) -> list[Whale]:
    """A call about every 11 s, or two at once that are 3 to 10 km apart."""
    found = []
    for time_s in np.arange(3, 55, 11) + rng.uniform(0, 3, 5):
        first_m, apart_m = (
            rng.uniform(1000, ALONG_M[-1] - 11_000 ** (at_once - 1) - 1000),
            rng.uniform(3e3, 1e4),
        )
        found += [Whale(time_s, first_m + n * apart_m, rng.uniform(400, 2500)) for n in range(at_once)]
    return found


def add_call(
    noise: np.ndarray, whale: Whale, score: float, rng: np.random.Generator, bed: Bed = EVEN_BED
) -> None:
    """At the nearest channel, a 0.7 s window of it would score `score` in white noise of that density."""
    seconds, ends_hz = rng.uniform(0.7, 1.1), rng.uniform((22, 14), (27, 18))
    method, flat = rng.choice(["linear", "logarithmic"]), rng.uniform(0, 0.4)
    time_s = np.arange(0, seconds, 1 / 2000)
    wave = signal.chirp(time_s, ends_hz[0], seconds, ends_hz[1], method, rng.uniform(0, 360))
    wave *= signal.windows.tukey(len(wave), 1 - flat)
    wave *= np.sqrt(140 * score**2 / (1 - score**2) / (wave @ wave * RATE_HZ / 2000))
    direct_m = np.hypot(ALONG_M - whale.position_m, whale.offset_m + bed.aside_m)
    for gain, range_m in [(1.0, direct_m)] + [(bed.echo, np.hypot(direct_m, _ECHO_M))] * bool(bed.echo):
        arrivals_s = whale.time_s + (range_m - whale.offset_m) / SOUND_M_S
        frames = (arrivals_s * RATE_HZ).astype(int)[:, None] + np.arange(round(1.2 * RATE_HZ))
        heard = np.interp(frames / RATE_HZ - arrivals_s[:, None], time_s, wave, 0, 0)
        heard *= (gain * bed.coupling * whale.offset_m / range_m * rng.uniform(0.7, 1.3, CHANNELS))[:, None]
        rows = np.flatnonzero(frames[:, -1] < FRAMES)
        noise[rows[:, None], frames[rows]] += heard[rows]


def add_knocks(noise: np.ndarray, rng: np.random.Generator) -> None:
    """Five damped rings on every channel at once, from faint to loud. Some fall on a call."""
    time_s = np.arange(RATE_HZ) / RATE_HZ
    for at_s in rng.uniform(1, 58, 5):
        ring = np.sin(2 * np.pi * rng.uniform(12, 40) * time_s) * np.exp(-time_s / rng.uniform(0.03, 0.3))
        gains = 10 ** rng.uniform(0, 2) * rng.uniform(0.5, 1.5, (CHANNELS, 1))
        noise[:, round(at_s * RATE_HZ) :][:, :RATE_HZ] += gains * ring


def add_common_noise(noise: np.ndarray, rng: np.random.Generator) -> None:
    """An interrogator's own: hiss, rumble and two fans, 0 to 20 dB above a channel's noise in the band."""
    colour = 1 + (rng.uniform(5, 20) / np.maximum(_HZ, 0.5)) ** 2
    for line_hz in rng.uniform(12, 50, 2):
        colour += 5 / (1 + ((_HZ - line_hz) / 0.3) ** 2)
    colour /= np.sqrt(np.mean(colour[(_HZ > 15) & (_HZ < 26)] ** 2))
    common = fft.irfft(fft.rfft(rng.normal(size=FRAMES)) * colour) * 10 ** rng.uniform(0, 1)
    gains = 1 + rng.choice([0, 0.5]) * rng.uniform(-1, 1, CHANNELS)
    noise += np.outer(gains.astype(np.float32), common.astype(np.float32))


def add_noisy_stretches(noise: np.ndarray, rng: np.random.Generator, near: Sequence[Whale] = ()) -> None:
    """Stretches of 100 m to 2 km with gusts in the calls' band, shared by their channels or not.

    Four lie anywhere, or else the middle of one lies within 1.5 km of each whale.
    """
    counts, firsts = rng.integers(3, 64, len(near) or 4), rng.integers(0, CHANNELS - 64, 4)
    if near:
        middles_m = [whale.position_m + rng.uniform(-1500, 1500) for whale in near]
        firsts = np.clip(np.divide(middles_m, SPACING_M) - counts / 2, 0, CHANNELS - 64).astype(int)
    sections = signal.butter(2, (14, 30), "bandpass", fs=RATE_HZ, output="sos")
    for first, count in zip(firsts, counts, strict=True):
        gusts = np.interp(np.arange(FRAMES), np.linspace(0, FRAMES, 90), rng.exponential(1, 90) ** 2)
        strum = signal.sosfilt(sections, rng.normal(size=(rng.choice([1, count]), FRAMES)))
        noise[first : first + count] += 10 ** rng.uniform(0, 1.3) * gusts * strum
