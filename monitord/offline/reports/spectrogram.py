"""Pictures of sound, for the console, the report and contact sheets."""

import io
from itertools import pairwise

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

Band = tuple[float, float]

_MIN_WINDOW_FRAMES = 16
_MAX_CONTRAST_DB = 40
_PAPER_TO_INK = [(255, 255, 255), (205, 222, 232), (84, 140, 178), (22, 62, 112), (6, 16, 38)]


def view_band(call_hz: Band, rate_hz: float) -> Band:
    """A band that shows a call with room around it."""
    high_hz = min(max(1.6 * call_hz[1], 50), rate_hz / 2)
    return min(0.4 * call_hz[0], high_hz / 4), high_hz


def window_seconds(shown_s: float, band_hz: Band) -> float:
    """The window that blurs a picture of this size about as much across as up."""
    return 1.3 * float(np.sqrt(shown_s / (band_hz[1] - band_hz[0])))


def to_unit_peak(samples: np.ndarray) -> tuple[np.ndarray, float]:
    """Finite float32 with no offset, and what it was divided by. Strain and counts then fit alike."""
    wide = np.nan_to_num(samples.astype(np.float64), copy=False, posinf=0, neginf=0)
    wide -= wide.mean(axis=0)
    peak = float(np.abs(wide).max()) or 1.0
    return (wide / peak).astype(np.float32), peak


def _decibels(power: np.ndarray, peak: float) -> np.ndarray:
    """NaN where there is no signal at all."""
    return (10 * np.log10(np.where(power > 0, power, np.nan)) + 20 * np.log10(peak)).astype(np.float32)


def band_levels(
    samples: np.ndarray, rate_hz: float, band_hz: Band, window_s: float, edges_s: np.ndarray, rows: int
) -> np.ndarray:
    """Decibels (rows, columns), highest frequency first. Column i lies between edges_s[i] and [i + 1]."""
    signal, peak = to_unit_peak(samples)
    if rate_hz > 5 * band_hz[1]:
        signal, rate_hz = soxr.resample(signal, rate_hz, 2.5 * band_hz[1], "MQ"), 2.5 * band_hz[1]
    length = max(round(window_s * rate_hz), _MIN_WINDOW_FRAMES)
    # Windows overlap within a wide column, so that no short sound falls between two of them.
    columns = len(edges_s) - 1
    each = int(np.ceil(1.5 * (edges_s[1] - edges_s[0]) * rate_hz / length))
    centres_s = np.linspace(edges_s[0], edges_s[-1], 2 * each * columns + 1)[1::2]
    starts = np.rint(centres_s * rate_hz).astype(int).clip(0, len(signal))
    windows = sliding_window_view(np.pad(signal, (length // 2, length)), length)[starts]
    row_hz = (band_hz[1] - band_hz[0]) / rows
    size = 1 << int(np.ceil(np.log2(max(length, rate_hz / row_hz))))
    spectra = np.fft.rfft(windows * np.hanning(length).astype(np.float32), size)
    power = (spectra.real**2 + spectra.imag**2).reshape(columns, each, -1).mean(axis=1)
    bins = np.rint(np.linspace(*band_hz, rows + 1) * size / rate_hz).astype(int).clip(0, size // 2)
    pooled = np.add.reduceat(power[:, : bins[-1] + 1], bins[:-1], axis=1) / np.diff(bins).clip(1)
    return _decibels(pooled.T[::-1], peak)


def cable_levels(
    samples: np.ndarray, rate_hz: float, band_hz: Band, window_s: float, edges_s: np.ndarray, rows: int
) -> np.ndarray:
    """As `band_levels`, but each row is the band's level on a stretch of cable, the farthest first."""
    signal, peak = to_unit_peak(samples)
    length = min(round(window_s * rate_hz), len(signal))
    phases = 2 * np.pi / rate_hz * np.outer(np.arange(*band_hz, 1 / window_s), np.arange(length))
    basis = (np.concatenate([np.cos(phases), np.sin(phases)]) * np.hanning(length)).astype(np.float32)
    starts = np.rint((edges_s[:-1] + edges_s[1:]) / 2 * rate_hz - length / 2).astype(int)
    power = [
        np.square(basis @ signal[at : at + length]).sum(0) for at in starts.clip(0, len(signal) - length)
    ]
    levels = _decibels(np.stack(power, axis=1), peak)
    # Averaged as decibels, so that one loud channel does not own its row.
    firsts, live = np.arange(rows) * len(levels) // rows, np.isfinite(levels)
    counts = np.add.reduceat(live, firsts, dtype=np.float32)
    return (np.add.reduceat(np.where(live, levels, 0), firsts) / np.where(counts, counts, np.nan))[::-1]


def shade(levels_db: np.ndarray, least_contrast_db: float = 20) -> np.ndarray:
    """0 at each row's usual level, 255 at the loudest sounds. A quiet picture is not turned up."""
    # NaN sorts last, so each row's median lies halfway through its finite levels.
    middles = np.isfinite(levels_db).sum(axis=1, keepdims=True) // 2
    excess_db = np.nan_to_num(levels_db - np.take_along_axis(np.sort(levels_db), middles, axis=1))
    contrast_db = np.clip(np.percentile(excess_db[:, ::2], 99.9), least_contrast_db, _MAX_CONTRAST_DB)
    return (np.clip(excess_db / contrast_db, 0, 1) * 255).astype(np.uint8)


def spectrogram(
    samples: np.ndarray, rate_hz: float, band_hz: Band, columns: int = 480, rows: int = 192
) -> np.ndarray:
    """One channel as uint8 (rows, columns), spanning exactly the samples and the band."""
    shown_s = len(samples) / rate_hz
    edges_s = np.linspace(0, shown_s, columns + 1)
    return shade(band_levels(samples, rate_hz, band_hz, window_seconds(shown_s, band_hz), edges_s, rows))


def png(image: np.ndarray) -> bytes:
    """Ink on white, in 16 shades: it prints well and stays small."""
    ramps = [np.linspace(*ends, 4, endpoint=False) for ends in pairwise(_PAPER_TO_INK)]
    picture = Image.fromarray(image >> 4)
    picture.putpalette(np.concatenate(ramps).astype(np.uint8).tobytes())
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()
