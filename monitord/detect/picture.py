"""The front end of OpenWhistle's screener: a grey picture of each 0.4 s, scaled by its own extremes."""

from fractions import Fraction
from typing import Literal

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from monitord.settings import Settings

RATE_HZ = 96_000
WINDOW_S = Fraction(2, 5)
WINDOW_FRAMES = int(WINDOW_S * RATE_HZ)
FFT_FRAMES = 1024
BINS = slice(22, 235)
SIZE = 224

_TAPER = np.blackman(FFT_FRAMES + 1)[:-1]
# An orthonormal transform of a frame under this taper gives the one-sided density, but for its two ends.
_TAPER = (_TAPER * np.sqrt(2 * FFT_FRAMES / (RATE_HZ * (_TAPER**2).sum()))).astype(np.float32)


def at_paper_rate(window: np.ndarray) -> np.ndarray:
    """0.4 s of native samples at any rate, as float32 fractions of full scale at 96 kHz."""
    scale = -1 / np.iinfo(window.dtype).min if window.dtype.kind == "i" else 1
    window = (window * scale).astype(np.float32)
    return window if len(window) == WINDOW_FRAMES else soxr.resample(window, len(window), WINDOW_FRAMES)


def density(window: np.ndarray) -> np.ndarray:
    """The power density of a window at 96 kHz, as (513 bins, 74 frames)."""
    frames = sliding_window_view(window, FFT_FRAMES)[:: FFT_FRAMES // 2]
    spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * _TAPER, norm="ortho")
    power = spectra.real**2 + spectra.imag**2
    power[:, [0, -1]] /= 2
    return power.T


def grey_levels(power: np.ndarray) -> np.ndarray:
    """From 22 kHz down to 2 kHz, as uint8 (213, 74). The authors' code scales first and crops after."""
    levels_db = 10 * np.log10(power + 1e-19)
    low, high = levels_db.min(), levels_db.max()
    return ((levels_db[BINS][::-1] - low) / (high - low + 1e-12) * 255).astype(np.uint8)


def enlarged(levels: np.ndarray) -> np.ndarray:
    """To 224 by 224, by OpenCV's nearest neighbour, over the last two axes."""
    rows, columns = (np.arange(SIZE) * length // SIZE for length in levels.shape[-2:])
    return levels.take(columns, axis=-1).take(rows, axis=-2)


class PictureSettings(Settings):
    name: Literal["openwhistle"] = "openwhistle"


class Picture:
    """A column is one window's whole picture, row after row, from 0 to 255. Windows do not overlap."""

    Settings = PictureSettings
    hop_s = WINDOW_S
    tile_columns = 1
    lead_in_columns = 0
    shape = (1, SIZE * SIZE)
    span_hz = (2000.0, 22_000.0)

    def __init__(self, settings: PictureSettings, rate_hz: float) -> None:
        self.window_frames = int(WINDOW_S * Fraction(rate_hz))

    def columns(
        self, samples: np.ndarray, starts: np.ndarray, heard: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        features, heard = np.zeros((1, len(starts), SIZE * SIZE), np.float32), heard.copy()
        for column in np.flatnonzero(heard):
            with np.errstate(all="ignore"):
                power = density(at_paper_rate(samples[starts[column] :][: self.window_frames]))
            heard[column] = np.isfinite(power).all()
            if heard[column]:
                features[0, column] = enlarged(grey_levels(power)).ravel()
        return features, heard
