"""Sound levels of pressure in micropascals: broadband, in decidecade bands, and strike by strike."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

LOWEST_BAND_HZ = 10.0
BIN_S = 0.01
STRIKE_RISE_DB = 10.0
ECHO_DB = 15.0
"""A peak this far under a neighbour is its echo, or the hammer's rebound."""
CONTEXT_S = 4.0
"""Whether a sample belongs to a strike depends on no more than this on either side."""

# In bins. Hammers strike at most about 100 times a minute.
_SMOOTH, _APART, _NEIGHBOURS, _ONSET, _BEFORE, _LONGEST = 10, 50, 150, 20, 20, 200


def decibels(power: float) -> float:
    return round(10 * math.log10(max(power, 1e-12)), 2)


class Levels(NamedTuple):
    spl_db: float
    peak_db: float
    sel_db: float


def broadband(pressure: np.ndarray, rate_hz: float) -> Levels:
    energy = float(np.einsum("i,i", pressure, pressure))
    peak = max(float(pressure.max()), -float(pressure.min()))
    return Levels(decibels(energy / len(pressure)), decibels(peak**2), decibels(energy / rate_hz))


def spl90_db(pressure: np.ndarray) -> float:
    """The level over the time that holds the middle 90 % of a pulse's energy."""
    energy = np.cumsum(np.square(pressure))
    first, last = np.interp([0.05 * energy[-1], 0.95 * energy[-1]], energy, np.arange(len(energy)))
    return decibels(0.9 * energy[-1] / max(last - first, 1))


def decidecades(pressure: np.ndarray, rate_hz: float) -> tuple[list[float], list[float]]:
    """The centre and level of each whole band from 10 Hz to Nyquist.

    One unwindowed transform weighs all samples alike, so a strike counts the same wherever it falls.
    """
    numbers = np.arange(
        round(10 * math.log10(LOWEST_BAND_HZ / 1000)), math.floor(10 * math.log10(rate_hz / 2000) - 0.5) + 1
    )
    if not len(numbers):
        return [], []
    spectrum = np.fft.rfft(pressure)
    power = np.concatenate([[0], np.cumsum(spectrum.real**2 + spectrum.imag**2)]) * 2 / len(pressure) ** 2
    edges_hz = 1000 * 10 ** (np.append(numbers - 0.5, numbers[-1] + 0.5) / 10)
    # A bin that straddles an edge is shared between the two bands.
    below = np.interp(edges_hz * len(pressure) / rate_hz + 0.5, np.arange(len(power)), power)
    return [round(1000 * 10 ** (n / 10), 1) for n in numbers.tolist()], list(
        map(decibels, np.diff(below).tolist())
    )


def bin_frames(rate_hz: float) -> int:
    return max(round(BIN_S * rate_hz), 1)


def find_strikes(pressure: np.ndarray, rate_hz: float) -> list[tuple[int, int, int]]:
    """Each impulse as its first frame, its loudest, and its end: the next one's start, or 2 s on."""
    size = bin_frames(rate_hz)
    bins = pressure[: len(pressure) // size * size].reshape(-1, size)
    if len(bins) < _SMOOTH:
        return []
    power = np.einsum("ij,ij->i", bins, bins)
    level = np.convolve(power, np.full(_SMOOTH, 1 / _SMOOTH), "same")
    highest = sliding_window_view(np.pad(level, _APART), 2 * _APART + 1).max(axis=1)
    peaks: list[int] = []
    for peak in np.flatnonzero((level == highest) & (level > 0)).tolist():
        # At the very start of a stream there is no "before", and the quietest of what follows stands in.
        before = power[max(peak - _ONSET - _BEFORE, 0) : max(peak - _ONSET, 0)]
        floor = before.mean() if len(before) else np.percentile(level[:_NEIGHBOURS], 20)
        neighbour = level[max(peak - _NEIGHBOURS, 0) : peak + _NEIGHBOURS].max()
        distinct = level[peak] >= max(floor * 10 ** (STRIKE_RISE_DB / 10), neighbour * 10 ** (-ECHO_DB / 10))
        if distinct and not (peaks and peak - peaks[-1] <= _APART):
            peaks.append(peak)
    starts = [max(peak - _ONSET, 0) for peak in peaks]
    ends = [min(start + _LONGEST, end) for start, end in zip(starts, [*starts[1:], len(bins)], strict=False)]
    return [
        (start * size, peak * size, end * size) for start, peak, end in zip(starts, peaks, ends, strict=True)
    ]
