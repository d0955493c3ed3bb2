"""The front end of the shipped screeners: how far each spectrogram cell stands above its surroundings."""

from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from monitord.jit import compiled
from monitord.settings import Settings

TILE_COLUMNS = 8

# Cells this far under their column's mean power are flattened, so a codec's empty bands hold no contrast.
DYNAMIC_RANGE = 1e-7

# Spectra are taken in batches of about this many samples, which stay in cache.
BATCH_SAMPLES = 100_000


class ContrastSettings(Settings):
    """A grid in seconds and hertz, so that one model serves every sample rate."""

    name: Literal["contrast"] = "contrast"
    window_s: Annotated[float, Field(ge=0.001, le=10)]
    """Of the Hann window. Bins are its reciprocal apart."""
    hop_s: Annotated[float, Field(ge=0.001, le=10)]
    low_hz: Annotated[float, Field(gt=0)]
    bins: Annotated[int, Field(ge=16, le=2048)]
    floor_tiles: Annotated[int, Field(ge=1, le=128)]
    """Each bin's noise floor is taken over this many of the latest tiles."""
    nearby_bins: Annotated[int, Field(ge=1)]
    """A cell is compared with the mean of this many bins on either side, which removes clicks."""
    planes: Literal[1, 2] = 1
    """The second plane is that mean over the floor, which shows the clicks again."""

    @property
    def high_hz(self) -> float:
        return self.low_hz + self.bins / self.window_s


@lru_cache(maxsize=4096)
def fast_length(frames: int) -> int:
    """The nearest length with no prime factor above 7."""
    lengths = [1]
    for prime in (2, 3, 5, 7):
        for length in lengths:  # The list grows as it is read.
            if length * prime < 2 * frames:
                lengths.append(length * prime)
    return min(sorted(lengths), key=lambda length: abs(length - frames))


class Contrast:
    """One channel's features. It is given whole tiles in order, and remembers only the noise floor."""

    Settings = ContrastSettings
    tile_columns = TILE_COLUMNS

    def __init__(self, settings: ContrastSettings, rate_hz: float) -> None:
        self.settings = settings
        self.hop_s = Fraction(str(settings.hop_s))
        self.window_frames = fast_length(round(settings.window_s * rate_hz))
        self.lead_in_columns = settings.floor_tiles * TILE_COLUMNS
        self.shape = (settings.planes, settings.bins)
        self.span_hz = (settings.low_hz, settings.high_hz)
        frequencies_hz = settings.low_hz + np.arange(settings.bins) / settings.window_s
        nearest = np.rint(frequencies_hz * self.window_frames / rate_hz)
        self._bins = np.minimum(nearest, self.window_frames // 2).astype(np.uint32)
        self._window = np.hanning(self.window_frames + 1)[:-1].astype(np.float32)
        # A row a tile: the shape of its log spectrum, then its level. Infinity where it was not heard.
        self._history = np.full((settings.floor_tiles, settings.bins + 1), np.inf, np.float32)
        self._tiles = 0

    def columns(
        self, samples: np.ndarray, starts: np.ndarray, heard: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Features as (planes, columns, bins), and which columns were heard. The others are zero."""
        return self.features(self.spectra(samples, starts), heard)

    def spectra(self, samples: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The complex spectrum of the window at each start, as (columns, bins)."""
        spectra = np.empty((len(starts), len(self._bins)), np.complex64)
        batch = TILE_COLUMNS * max(1, BATCH_SAMPLES // (TILE_COLUMNS * self.window_frames))
        for first in range(0, len(starts), batch):
            windows = _windows(samples, starts[first : first + batch], self._window)
            # Unless it is given a norm, NumPy takes a slower path through float64.
            with np.errstate(all="ignore"):
                whole = np.fft.rfft(windows, norm="ortho")
            _pick(whole, self._bins, spectra[first : first + batch])
        return spectra

    def features(self, spectra: np.ndarray, heard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        power, heard = _power(spectra, heard)
        features = np.zeros((self.settings.planes, *power.shape), np.float32)
        levels = np.log(power, out=power)
        _contrast(levels, heard, self._history, self._tiles, self.settings.nearby_bins, features)
        self._tiles += len(levels) // TILE_COLUMNS
        return features, heard


@compiled()
def _windows(samples: np.ndarray, starts: np.ndarray, window: np.ndarray) -> np.ndarray:
    windows = np.empty((len(starts), len(window)), np.float32)
    for column, start in enumerate(starts):
        piece, out = samples[start : start + len(window)], windows[column]
        for i in range(len(window)):
            out[i] = np.float32(piece[i]) * window[i]
    return windows


@compiled()
def _pick(whole: np.ndarray, bins: np.ndarray, picked: np.ndarray) -> None:
    for column in range(len(whole)):
        row, out = whole[column], picked[column]
        for i in range(len(bins)):
            out[i] = row[bins[i]]


@compiled(fastmath={"reassoc"})
def _mean(row: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(len(row)):
        total += row[i]
    return total / np.float32(len(row))


@compiled()
def _power(spectra: np.ndarray, heard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    power = np.empty(spectra.shape, np.float32)
    heard = heard.copy()
    for column in range(len(spectra)):
        row, out = spectra[column], power[column]
        for i in range(len(row)):
            out[i] = row[i].real * row[i].real + row[i].imag * row[i].imag
        least = _mean(out) * np.float32(DYNAMIC_RANGE) + np.float32(1e-37)
        heard[column] &= np.isfinite(least)
        for i in range(len(row)):
            out[i] += least
    return power, heard


@compiled()
def _remember(levels: np.ndarray, heard: np.ndarray, row: np.ndarray) -> None:
    count = heard.sum()
    row[:] = 0 if count else np.inf
    if count:
        shape, share = row[:-1], np.float32(1 / count)
        for column in range(len(levels)):
            if heard[column]:
                level = levels[column]
                for i in range(len(shape)):
                    shape[i] += level[i] * share
        row[-1] = mean = _mean(shape)
        for i in range(len(shape)):
            shape[i] -= mean


@compiled()
def _floor(history: np.ndarray, lowest: np.ndarray, carried: np.ndarray) -> np.ndarray:
    """Each bin's 40th percentile over the tiles heard, by an insertion sort of all bins at once."""
    rank = (np.isfinite(history[:, -1]).sum() - 1) * 2 // 5
    lowest[: rank + 1] = np.inf
    for tile in range(len(history)):
        row = history[tile]
        for i in range(len(row)):
            carried[i] = row[i]
        for place in range(min(tile, rank) + 1):
            kept = lowest[place]
            for i in range(len(kept)):
                old, new = kept[i], carried[i]
                kept[i] = new if new < old else old
                carried[i] = old if new < old else new
    return lowest[rank]


@compiled(error_model="numpy")
def _contrast(
    levels: np.ndarray, heard: np.ndarray, history: np.ndarray, tiles: int, nearby: int, features: np.ndarray
) -> None:
    bins = levels.shape[1]
    lowest, carried = np.empty_like(history), np.empty(bins + 1, np.float32)
    index = np.arange(bins)
    share = (1 / (np.minimum(index + nearby + 1, bins) - np.maximum(index - nearby, 0))).astype(np.float32)
    # Running sums, flat for `nearby` places beyond either end.
    sums = np.zeros(bins + 2 * nearby + 1, np.float32)
    inside, above = sums[nearby + 1 :], sums[2 * nearby + 1 :]
    for first in range(0, len(levels), TILE_COLUMNS):
        last = first + TILE_COLUMNS
        _remember(
            levels[first:last], heard[first:last], history[(tiles + first // TILE_COLUMNS) % len(history)]
        )
        if not heard[first:last].any():
            continue
        floor = _floor(history, lowest, carried)
        for column in range(first, last):
            if not heard[column]:
                continue
            level, out, total = levels[column], features[0, column], np.float32(0)
            for i in range(bins):
                level[i] -= floor[i] + floor[bins]
            for i in range(bins):
                total += level[i]
                inside[i] = total
            inside[bins:] = total
            for i in range(bins):
                carried[i] = (above[i] - sums[i]) * share[i]
                # Convex near the noise, as power is, where faint calls add up; flat for the loudest.
                rise = max(level[i] - carried[i] + np.float32(1), np.float32(0))
                out[i] = np.float32(8) * rise * rise / (rise * rise + np.float32(24)) - np.float32(0.6)
            if len(features) == 2:
                out = features[1, column]
                for i in range(bins):
                    out[i] = np.float32(4) * carried[i] / (abs(carried[i]) + np.float32(4))
