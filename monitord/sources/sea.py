"""A simulated sea, whose samples depend on nothing but their frame."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from monitord.settings import Settings
from monitord.stream.blocks import Format
from monitord.stream.sweeps import sweep, tonal

NOISE_RMS = 0.01
SOUND_M_S = 1500.0

_TILE_SAMPLES = 1 << 16
# Linear interpolation at this many points a cycle is good to 46 dB.
_POINTS_A_CYCLE = 32
_INAUDIBLE_DB = -20


def _whistle(rate_hz: float) -> np.ndarray:
    along = np.linspace(0, 1, round(0.8 * rate_hz))
    fade = np.minimum(1, 12 * np.minimum(along, 1 - along))
    return fade * tonal(7000 + 7000 * np.sin(0.7 * np.pi * along), rate_hz)


def _upcall(rate_hz: float) -> np.ndarray:
    along = np.linspace(0, 1, round(rate_hz))
    return np.sqrt(np.hanning(len(along))) * tonal(90 + 110 * along**2, rate_hz)


@dataclass(frozen=True)
class Voice:
    low_hz: float
    high_hz: float
    wave: Callable[[float], np.ndarray]


VOICES = {
    "fin": Voice(15, 26, lambda rate_hz: sweep(25, 16, 1.0, rate_hz)),
    "blue": Voice(41, 46, lambda rate_hz: sweep(44.5, 42.5, 12.0, rate_hz)),
    "sei": Voice(34, 82, lambda rate_hz: sweep(82, 34, 1.4, rate_hz)),
    "upcall": Voice(90, 200, _upcall),
    "whistle": Voice(7000, 14000, _whistle),
}


class SimulatedCall(Settings):
    kind: Literal["fin", "blue", "sei", "upcall", "whistle"]
    at_s: float = Field(5.0, ge=0)
    """When it starts on channel 0, or on a fibre at the point nearest the animal."""
    every_s: float | None = Field(None, ge=0.1)
    """By default it comes once."""
    until_s: float | None = Field(None, ge=0)
    """No call starts after this."""
    snr_db: float = Field(20.0, ge=-60, le=120)
    """Its mean power over that of the noise in its band, where it is loudest."""
    position_m: float | None = None
    """Along a fibre; by default the middle."""
    offset_m: float = Field(1000.0, ge=1, le=1e6)
    """The animal's distance from a fibre."""
    bearing_deg: float = 90.0
    """From the direction in which channel 0 leads a line of hydrophones."""


class _Caller:
    def __init__(self, call: SimulatedCall, fmt: Format, spacing_m: float) -> None:
        voice = VOICES[call.kind]
        self._call = call
        table_hz = _POINTS_A_CYCLE * voice.high_hz
        wave = voice.wave(table_hz)
        band_power = NOISE_RMS**2 * (voice.high_hz - voice.low_hz) / (float(fmt.rate_hz) / 2)
        self._wave = wave * math.sqrt(band_power * 10 ** (call.snr_db / 10) / np.mean(wave**2))
        self._wave_s = np.arange(len(wave)) / table_hz
        if fmt.positions_m:
            position_m = np.mean(fmt.positions_m) if call.position_m is None else call.position_m
            range_m = np.hypot(np.array(fmt.positions_m) - position_m, call.offset_m)
            path_m, gains = range_m - call.offset_m, call.offset_m / range_m
        else:
            path_m = spacing_m * np.arange(fmt.channels) * math.cos(math.radians(call.bearing_deg))
            gains = np.ones(fmt.channels)
        self._channels = np.flatnonzero(
            call.snr_db + 20 * np.log10(gains) >= min(_INAUDIBLE_DB, call.snr_db - 20)
        )
        self._delays_s, self._gains = path_m[self._channels] / SOUND_M_S, gains[self._channels]

    def add(self, samples: np.ndarray, times_s: np.ndarray) -> None:
        if not len(self._channels):
            return
        earliest_s, latest_s = times_s[0] - self._wave_s[-1], times_s[-1]
        for start_s in self._starts(earliest_s - self._delays_s.max(), latest_s - self._delays_s.min()):
            arrivals_s = start_s + self._delays_s
            heard = np.flatnonzero((earliest_s <= arrivals_s) & (arrivals_s <= latest_s))
            wave = np.interp(times_s[:, None] - arrivals_s[heard], self._wave_s, self._wave, 0, 0)
            samples[:, self._channels[heard]] += wave * self._gains[heard]

    def _starts(self, from_s: float, to_s: float) -> list[float]:
        call = self._call
        to_s = to_s if call.until_s is None else min(to_s, call.until_s)
        if call.every_s is None:
            return [call.at_s] if from_s <= call.at_s <= to_s else []
        first, last = math.ceil((from_s - call.at_s) / call.every_s), (to_s - call.at_s) // call.every_s
        return [call.at_s + count * call.every_s for count in range(max(first, 0), int(last) + 1)]


class Sea:
    """Made in tiles on the frame grid, each from its own seed."""

    def __init__(self, fmt: Format, spacing_m: float, seed: int, calls: Sequence[SimulatedCall]) -> None:
        self.format = fmt
        self._seed = seed
        self._callers = [_Caller(call, fmt, spacing_m) for call in calls]
        self._tile_frames = max(4, _TILE_SAMPLES // fmt.channels)
        self._latest: tuple[int, np.ndarray] = -1, np.empty(0)

    def samples(self, start_frame: int, end_frame: int) -> np.ndarray:
        size = self._tile_frames
        tiles = range(start_frame // size, (end_frame - 1) // size + 1)
        return np.concatenate(
            [self._tile(n)[max(start_frame - n * size, 0) : end_frame - n * size] for n in tiles]
        )

    def _tile(self, number: int) -> np.ndarray:
        if self._latest[0] != number:
            shape = self._tile_frames, self.format.channels
            samples = np.random.default_rng([self._seed, number]).standard_normal(shape, np.float32)
            samples *= NOISE_RMS
            times_s = (number * shape[0] + np.arange(shape[0])) / float(self.format.rate_hz)
            for caller in self._callers:
                caller.add(samples, times_s)
            self._latest = number, samples
        return self._latest[1]
