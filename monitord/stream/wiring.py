"""What a few seconds of samples show about the gear: levels, channels wired twice, and mains hum."""

import numpy as np
from scipy import signal

HUM_DB = 10.0
"""A mains line that stands this far above its neighbourhood is hum."""
_TWIN_CORRELATION = 0.9999
_HARMONICS = (1, 2, 3)
_HUM_SEGMENT_S = 2


def levels_db(samples: np.ndarray) -> np.ndarray:
    """Each channel's RMS about its mean, in dB re 1."""
    return 20 * np.log10(np.maximum(samples.std(axis=0, dtype=float), 1e-30))


def twins(samples: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of channels that carry one signal, whatever its gain and sign.

    Differences are compared, since swell and hum alone make close hydrophones look alike.
    """
    steps = np.diff(samples[:65_536].astype(float), axis=0)
    norms = np.linalg.norm(steps, axis=0)
    alive = np.flatnonzero(norms)
    steps = steps[:, alive] / norms[alive]
    # Twins have all but the same projection on any direction, so only neighbours in that order are compared.
    place = np.abs(np.random.default_rng(0).standard_normal(len(steps)) @ steps)
    order, first_of = np.argsort(place), dict[int, int]()
    for reach in range(1, min(len(order), 32)):
        a, b = order[:-reach], order[reach:]
        same = np.abs(np.einsum("ij,ij->j", steps[:, a], steps[:, b])) > _TWIN_CORRELATION
        for low, high in np.sort([alive[a[same]], alive[b[same]]], axis=0).T.tolist():
            first_of[high] = min(low, first_of.get(high, low))
    return sorted((low, high) for high, low in first_of.items())


def hum(samples: np.ndarray, rate_hz: float) -> list[tuple[int, int, float]]:
    """Each channel that hums, with its strongest mains line in Hz and how far that stands out in dB."""
    length = round(_HUM_SEGMENT_S * rate_hz)
    lines = [mains * n for mains in (50, 60) for n in _HARMONICS if mains * n + 8 < rate_hz / 2]
    if not lines or len(samples) < 2 * length:
        return []
    hz, power = signal.welch(samples, rate_hz, nperseg=length, axis=0)
    rises = []
    for line_hz in lines:
        away = np.abs(hz - line_hz)
        around = np.median(power[(away > 2) & (away < 8)], axis=0)
        rises.append(power[away <= 0.5].max(axis=0) / np.maximum(around, np.finfo(power.dtype).tiny))
    rises_db = 10 * np.log10(np.maximum(rises, 1))
    return [
        (int(channel), lines[rises_db[:, channel].argmax()], float(rises_db[:, channel].max()))
        for channel in np.flatnonzero(rises_db.max(axis=0) >= HUM_DB)
    ]
