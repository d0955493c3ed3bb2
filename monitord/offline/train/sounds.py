"""Synthetic calls and confusers as a hydrophone gets them, kept as spectra so that they mix cheaply."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.fft import next_fast_len

from monitord.detect.spectra import Contrast
from monitord.detect.voices import CONTOUR_STEP_S, VOICES, between, envelope, sing, wander
from monitord.offline.train.confusers import EVERYWHERE, LOOK_ALIKES, Stage
from monitord.offline.train.paths import dispersed, reverberated
from monitord.offline.train.recipe import Recipe


@dataclass(frozen=True)
class Sound:
    spectra: np.ndarray
    """Complex, as (columns, bins), with a peak of 1."""
    track: np.ndarray
    """For a call, the bin of each of its first harmonics, in each column until it ends."""
    held: np.ndarray
    """For a call, the power in each of those cells."""
    loudest: float = np.inf
    """The highest peak that it may be given, in the noise's amplitude."""


class Studio:
    """Makes each sound afresh."""

    def __init__(self, recipe: Recipe, contours: list[np.ndarray], rng: Generator) -> None:
        self._grid, self._contours, self._rng = recipe.front_end, contours, rng
        self.sings = recipe.sings
        self._voice = VOICES.get(recipe.sound.voice)
        self._low = recipe.sound.voice == "upcall"
        self._confusers = EVERYWHERE + LOOK_ALIKES[recipe.sound.voice]
        window_frames = next_fast_len(round(2.15 * self._grid.high_hz * self._grid.window_s), real=True)
        rate_hz = window_frames / self._grid.window_s
        self._stage = Stage(rate_hz, self._grid.low_hz, self._grid.high_hz, self._grid.hop_s)
        self._front_end = Contrast(self._grid, rate_hz)

    def confuser(self) -> Sound:
        make = self._confusers[self._rng.integers(len(self._confusers))]
        return Sound(self._received(make(self._stage, self._rng)), np.empty(0, int), np.empty(0))

    def call(self) -> Sound:
        grid, contour_hz = self._grid, self._contour()
        if self._rng.random() < 0.25:
            contour_hz = _roughened(contour_hz, self._rng)
        spectra = self._received(self._sung(contour_hz))
        if self._low:
            # A distant upcall fades as it rises.
            spectra *= np.logspace(0, -self._rng.random(), grid.bins, dtype=np.float32)
            spectra /= np.abs(spectra).max()
        pitch_hz = np.interp(
            np.arange(0, len(contour_hz) * CONTOUR_STEP_S, grid.hop_s)[: len(spectra)],
            np.arange(len(contour_hz)) * CONTOUR_STEP_S,
            contour_hz,
        )
        track = np.rint((pitch_hz * np.arange(1, 4)[:, None] - grid.low_hz) * grid.window_s).astype(int)
        inside = (track >= 0) & (track < grid.bins)
        near = np.clip(track + np.array([-1, 0, 1])[:, None, None], 0, grid.bins - 1)
        held = np.abs(spectra[np.arange(len(pitch_hz)), near]).max(axis=0) ** 2 * inside
        return Sound(spectra, np.clip(track, 0, grid.bins - 1), held)

    def _contour(self) -> np.ndarray:
        rng = self._rng
        if self._voice and not (self._contours and rng.random() < 0.5):
            return self._voice.contour(rng)
        # Long contours are drawn more often: many short ones are the fragments of a faint call.
        real = max((self._contours[i] for i in rng.integers(len(self._contours), size=2)), key=len)
        points = max(round(len(real) * between(rng, 0.7, 1.6)), round(12 * self._grid.hop_s / CONTOUR_STEP_S))
        real = np.interp(np.linspace(0, len(real) - 1, points), np.arange(len(real)), real)
        if not self._voice:
            return real * between(rng, 0.9, 1.1)
        # One species lends its shapes to the others.
        real = real[:: rng.choice([1, -1])] * between(rng, 0.6, 1.25)
        return real if real.min() > 2 * self._grid.low_hz else self._voice.contour(rng)

    def wave(self, call: bool) -> tuple[np.ndarray, float]:
        """A call or a confuser as samples, and their rate, for a network with another front end."""
        rng, stage = self._rng, self._stage
        if not call:
            make = self._confusers[rng.integers(len(self._confusers))]
            return self._echoed(make(stage, rng)), stage.rate_hz
        return self._echoed(self._sung(self._contour())), stage.rate_hz

    def _sung(self, contour_hz: np.ndarray) -> np.ndarray:
        harmonics = (self._voice or VOICES["whistle"]).harmonics(self._rng)
        return sing(contour_hz, envelope(self._rng, len(contour_hz)), harmonics, self._stage.rate_hz)

    def _echoed(self, wave: np.ndarray) -> np.ndarray:
        wave = wave.astype(np.float32)
        if self._low and self._rng.random() < 0.5:
            return dispersed(wave, self._stage.rate_hz, self._rng)
        return reverberated(wave, self._stage, self._rng) if self._rng.random() < 0.7 else wave

    def _received(self, wave: np.ndarray) -> np.ndarray:
        rng, stage, window = self._rng, self._stage, self._front_end.window_frames
        wave = self._echoed(wave)
        hop_frames = stage.hop_s * stage.rate_hz
        starts = np.arange(0, len(wave) + hop_frames, hop_frames).astype(int)
        spectra = self._front_end.spectra(np.pad(wave, (window // 2, 2 * window + int(hop_frames))), starts)
        # The sea's noise has a colour of its own, so a sound's lead over it changes with frequency.
        spectra *= np.logspace(0, rng.normal(0, 0.4), spectra.shape[1], dtype=np.float32)
        return spectra / max(np.abs(spectra).max(), np.float32(1e-3) * np.abs(wave).max(), np.float32(1e-20))


def _roughened(contour_hz: np.ndarray, rng: Generator) -> np.ndarray:
    """A real voice trembles, and may jump in pitch."""
    points = len(contour_hz)
    bend = between(rng, 0.002, 0.015) * wander(rng, points, points * between(rng, 0.05, 0.6))
    for _ in range(rng.choice([0, 0, 1, 2, 4])):
        bend[rng.integers(points) :] += rng.normal(0, 0.04)
    return contour_hz * np.exp(bend)
