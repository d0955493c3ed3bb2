"""Labelled calls lifted out of their noise, so that they can be staged in other noise and fainter."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter, uniform_filter1d

from monitord.detect.spectra import Contrast, fast_length
from monitord.detect.voices import between
from monitord.offline.train.corpus import Clip
from monitord.offline.train.recipe import Recipe
from monitord.offline.train.sounds import Sound

CLEAR = 8.0
"""A call whose peak has less than this many times the noise's amplitude would bring its noise along."""
LONGEST_COLUMNS = 96
"""A longer label is a bout, with pauses."""


def cutting(recipe: Recipe, clip: Clip, span: tuple[float, float], rng: Generator) -> Sound | None:
    """The call at another pitch and pace, or None if it does not come away clean."""
    grid = recipe.front_end
    if span[1] - span[0] > LONGEST_COLUMNS * grid.hop_s:
        return None
    rate_hz = max(clip.rate_hz * between(rng, 0.82, 1.22), recipe.sound.least_rate_hz)
    front_end = Contrast(grid, fast_length(round(rate_hz * grid.window_s)) / grid.window_s)
    window, hop_frames = front_end.window_frames, grid.hop_s * clip.rate_hz * between(rng, 0.75, 1.3)
    first, last = span[0] * clip.rate_hz - window / 2, len(clip.samples) - window
    starts = (first + np.arange(0, (span[1] - span[0]) * clip.rate_hz + 1, hop_frames)).clip(0, last)
    around = np.unique((first + np.arange(-40, 40) * window).clip(0, last).astype(int))
    # The median of a Rayleigh amplitude is its RMS over 1.2.
    noise = 1.2 * np.median(np.abs(front_end.spectra(clip.samples, around)), axis=0)
    spectra = front_end.spectra(clip.samples, starts.astype(int)) / (uniform_filter1d(noise, 3) + 1e-18)
    frequencies_hz = grid.low_hz + np.arange(grid.bins) / grid.window_s
    low_hz, high_hz = recipe.sound.band_hz
    spectra *= (frequencies_hz > low_hz) & (frequencies_hz < high_hz)
    spectra *= 1 - 2 / np.maximum(gaussian_filter(np.abs(spectra) ** 2, (1.5, 1)), 2)
    if (peak := float(np.abs(spectra).max())) < CLEAR:
        return None
    spectra *= np.logspace(0, rng.normal(0, 0.5), grid.bins, dtype=np.float32)
    spectra /= np.abs(spectra).max()
    sounding = np.flatnonzero(np.abs(spectra).max(axis=1) > 0.14)
    spectra = spectra[sounding[0] : sounding[-1] + 1]
    power = np.abs(spectra) ** 2
    # Any louder than it was, and what is left of its noise would be taught as a call.
    return Sound(spectra, power.argmax(axis=1)[None], power.max(axis=1)[None], loudest=peak)
