"""Labelled windows: the authors', or drawn from a recipe's recordings with half of them whistles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.ndimage import uniform_filter1d

from monitord.detect.picture import BINS, WINDOW_FRAMES, WINDOW_S, at_paper_rate, density, grey_levels
from monitord.detect.voices import between
from monitord.errors import InputError
from monitord.offline.evaluate.scoring import TOLERANCE_S
from monitord.offline.openwhistle.clips import Clip as Row
from monitord.offline.openwhistle.clips import read_all
from monitord.offline.train.corpus import Clip
from monitord.offline.train.sounds import Studio

STRIDE_S = 0.05
LABELLED_SHARE = 0.25
"""Of the whistles, where there are synthetic ones too."""

_LABELS = {"0": 0, "noise": 0, "1": 1, "whistle": 1}


@dataclass(frozen=True)
class Windows:
    levels: np.ndarray
    """Grey levels before they are enlarged, as uint8 (count, 213, 74)."""
    labels: np.ndarray
    """1 for a whistle and 0 for noise."""


class _Places:
    """Where windows of one kind start. A long recording has more to teach, but not in proportion."""

    def __init__(self, clips: list[Clip], calls: bool) -> None:
        self._starts = [(clip, starts) for clip in clips if len(starts := _starts_s(clip, calls))]
        self._shares = np.sqrt([len(starts) for _, starts in self._starts])

    def __bool__(self) -> bool:
        return bool(self._starts)

    def draw(self, rng: Generator) -> np.ndarray:
        clip, starts = self._starts[rng.choice(len(self._starts), p=self._shares / self._shares.sum())]
        return _cut(clip.samples, int(rng.choice(starts) * clip.rate_hz), clip.rate_hz)


def _starts_s(clip: Clip, calls: bool) -> np.ndarray:
    """Of the windows that hold the middle of a call or half a window of it, or else of those far from all."""
    length_s = float(WINDOW_S)
    starts = np.arange(0, clip.duration_s - length_s + 1e-9, STRIDE_S)
    inside = np.zeros(len(starts), bool)
    for start_s, end_s in clip.calls if calls else clip.calls + clip.ignored:
        margin_s = -min(length_s, end_s - start_s) / 2 if calls else TOLERANCE_S
        inside[slice(*starts.searchsorted([start_s - length_s - margin_s, end_s + margin_s]))] = True
    return starts[inside == calls]


def _cut(samples: np.ndarray, first: int, rate_hz: float) -> np.ndarray:
    return at_paper_rate(samples[first:][: int(rate_hz * WINDOW_S)])


def draw(clips: list[Clip], studio: Studio, count: int, rng: Generator) -> Windows:
    """Real noise, with the calls and confusers that the shipped screener learns from."""
    noise, labelled = _Places(clips, calls=False), _Places(clips, calls=True)
    if not noise or not (labelled or studio.sings):
        raise InputError(f"a split of the recordings has no 0.4 s {'with' if noise else 'without'} a call")
    labels, levels = np.arange(count) % 2, []
    for label in labels:
        if label and labelled and (not studio.sings or rng.random() < LABELLED_SHARE):
            window = labelled.draw(rng)
        else:
            window = noise.draw(rng)
            if rng.random() < (0.15 if label else 0.35):
                window = _mixed(window, *studio.wave(call=False), rng.triangular(8, 16, 45), rng)
            for _ in range(rng.choice([1, 1, 1, 2, 4]) if label else 0):
                window = _mixed(window, *studio.wave(call=True), rng.triangular(7, 12, 35), rng)
        levels.append(grey_levels(density(_recorded(window, rng))))
    return Windows(np.array(levels), labels)


def _mixed(window: np.ndarray, wave: np.ndarray, rate_hz: float, snr_db: float, rng: Generator) -> np.ndarray:
    """Add a loud part of a sound. Its strongest cells stand `snr_db` over the noise at their frequency."""
    frames = int(rate_hz * WINDOW_S)
    energy = wave.astype(float) ** 2 + 1e-30
    loud = rng.choice(len(wave), p=energy / energy.sum())
    sound = _cut(np.pad(wave, frames), loud + int(rng.uniform(0.2, 0.8) * frames), rate_hz)
    colour = uniform_filter1d(np.median(density(window)[BINS], axis=1) / np.log(2), 5)
    # A band that a codec emptied would make any sound in it seem loud.
    colour = np.maximum(colour, 0.01 * np.median(colour) + 1e-19)
    ratios = (density(sound)[BINS] / colour[:, None]).max(axis=0)
    ratio = max(np.quantile(ratios, 0.8), 0.1 * ratios.max(), 1e-9)
    return window + sound * np.float32((10 ** (snr_db / 10) / ratio) ** 0.5)


def _recorded(window: np.ndarray, rng: Generator) -> np.ndarray:
    """Vary the two things that set a picture's black: the gain, and whether the top octave is empty."""
    if rng.random() < 0.3:
        floor = np.sqrt(np.quantile(density(window)[BINS], 0.3) * 48_000) * between(rng, 0.05, 0.5)
        window = window + np.float32(floor) * rng.standard_normal(WINDOW_FRAMES, np.float32)
    return window * np.float32(between(rng, 0.1, 3))


def read(rows: Sequence[Row]) -> Windows:
    """The authors' `CNN` dataset, whose rows are windows. The pictures are made from their audio."""
    unknown = next((row for row in rows if row.label not in _LABELS), None)
    if unknown:
        raise InputError(f"{unknown.place[0]} has the label {unknown.label!r}, not 0 (noise) or 1 (whistle)")
    levels = np.empty((len(rows), *grey_levels(density(np.zeros(WINDOW_FRAMES))).shape), np.uint8)
    for index, samples, rate_hz in read_all([replace(row, channel=0) for row in rows]):
        if abs(len(samples) / rate_hz - WINDOW_S) > 0.01:
            raise InputError(f"{rows[index].place[0]} lasts {len(samples) / rate_hz:g} s; a window is 0.4 s")
        levels[index] = grey_levels(density(at_paper_rate(samples)))
    return Windows(levels, np.array([_LABELS[row.label] for row in rows]))
