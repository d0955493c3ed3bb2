"""The paper's three baselines: means over time of what librosa computes by default at 44.1 kHz."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct, rfft

RATE_HZ = 44_100
FFT, HOP, MELS, MFCCS = 2048, 512, 128, 13

_HZ = np.fft.rfftfreq(FFT, 1 / RATE_HZ)
_WINDOW = np.hanning(FFT + 1)[:-1].astype(np.float32)
_BATCH_FRAMES = 256


def spectral(samples: np.ndarray) -> np.ndarray:
    """Centroid, bandwidth, the contrast in seven octaves, and roll-off."""
    centroid, bandwidth, rolloff, peaks, valleys = map(
        np.concatenate, zip(*map(_shape, _spectra(samples)), strict=True)
    )
    contrast = (_decibels(peaks) - _decibels(valleys)).mean(axis=0)
    return np.array([centroid.mean(), bandwidth.mean(), *contrast, rolloff.mean()], np.float32)


def mfcc(samples: np.ndarray) -> np.ndarray:
    return dct(_mel_decibels(samples).mean(axis=0), norm="ortho")[:MFCCS].astype(np.float32)


def spectrogram(samples: np.ndarray) -> np.ndarray:
    levels = _mel_decibels(samples)
    return (levels.mean(axis=0) - levels.max()).astype(np.float32)


def _spectra(samples: np.ndarray) -> Iterator[np.ndarray]:
    """Magnitudes as (frames, bins), a batch at a time."""
    frames = sliding_window_view(np.pad(samples, FFT // 2), FFT)[::HOP]
    for first in range(0, len(frames), _BATCH_FRAMES):
        yield np.abs(rfft(frames[first : first + _BATCH_FRAMES] * _WINDOW))


def _shape(magnitudes: np.ndarray) -> tuple[np.ndarray, ...]:
    running = magnitudes.cumsum(axis=1)
    shares = magnitudes / np.maximum(magnitudes.sum(axis=1, keepdims=True, dtype=float), 1e-38)
    centroid = shares @ _HZ
    bandwidth = np.sqrt(np.maximum(shares @ _HZ**2 - centroid**2, 0))
    rolloff = _HZ[(running >= 0.85 * running[:, -1:]).argmax(axis=1)]
    ranked = [(np.sort(magnitudes[:, band]), count) for band, count in _octaves()]
    peaks = np.stack([band[:, -count:].mean(axis=1) for band, count in ranked], axis=1)
    valleys = np.stack([band[:, :count].mean(axis=1) for band, count in ranked], axis=1)
    return centroid, bandwidth, rolloff, peaks, valleys


@lru_cache(maxsize=1)
def _octaves() -> list[tuple[slice, int]]:
    """The bins of each band, and how many of them make its peak and its valley: 2 %, with its upper edge."""
    edges = [0, *(_HZ.searchsorted(200 * 2 ** np.arange(6)) - 1).tolist(), len(_HZ)]
    bands = [slice(low, high) for low, high in pairwise(edges)]
    return [(band, max(1, round(0.02 * len(_HZ[band.start : band.stop + 1])))) for band in bands]


def _decibels(power: np.ndarray) -> np.ndarray:
    levels = 10 * np.log10(np.maximum(power, 1e-10))
    return np.maximum(levels, levels.max() - 80)


def _mel_decibels(samples: np.ndarray) -> np.ndarray:
    return _decibels(np.concatenate([magnitudes**2 @ _mel_filters() for magnitudes in _spectra(samples)]))


@lru_cache(maxsize=1)
def _mel_filters() -> np.ndarray:
    """Slaney's triangles of equal area: 15 mels evenly up to 1 kHz, then 27 for each factor of 6.4."""
    mels = np.linspace(0, 15 + 27 * np.log(RATE_HZ / 2000) / np.log(6.4), MELS + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    triangles = [
        np.interp(_HZ, three, [0, 2 / np.ptp(three), 0]) for three in sliding_window_view(corners, 3)
    ]
    return np.array(triangles, np.float32).T.copy()
