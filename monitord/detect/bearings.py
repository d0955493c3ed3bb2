"""The direction of a call, from its time differences across an array.

Picking each pair's highest correlation peak slips by whole cycles on a narrowband call. Instead every
direction is scored by all pairs at once. That score is a log-likelihood, so it gives the uncertainty
too, and where two directions fit alike the uncertainty covers both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import maximum_filter1d, uniform_filter

CONFIDENCE = 0.95

_MAX_ELEMENTS = 8
_NOISE_WINDOWS = 12
_COHERENT_WAVELENGTHS = 30
"""Over a longer baseline, curved wavefronts and survey errors spoil the phase: only the envelope counts."""
_SOUND_SPEED_ERROR = 0.007
_LEAST_ERROR_DEG = 0.5
_LEAST_MISFIT = 0.0005
"""No real array matches its model better than this, so a smaller lead never decides between cycles."""
_MAX_CELLS = 4000


@dataclass(frozen=True)
class Bearing:
    bearing_deg: float
    bearing_error_deg: float
    """The truth lies within this much of the bearing, with probability CONFIDENCE."""
    bearing_ambiguous: bool


@dataclass(frozen=True)
class _Pair:
    """Two elements' correlation, centred on no delay."""

    baseline: np.ndarray
    """From the second element to the first, in steps of `correlation`."""
    correlation: np.ndarray

    def at(self, directions: np.ndarray) -> np.ndarray:
        lags = np.arange(len(self.correlation)) - len(self.correlation) // 2
        return np.interp(-directions @ self.baseline, lags, self.correlation)

    def bound(self, directions: np.ndarray, radius_rad: float) -> np.ndarray:
        """The most that it reaches within that angle of each direction."""
        reach = int(np.linalg.norm(self.baseline) * radius_rad) + 2
        return _Pair(self.baseline, maximum_filter1d(self.correlation, 2 * reach + 1)).at(directions)


class BearingFinder:
    def __init__(
        self,
        elements_m: Sequence[Sequence[float]],
        sound_speed_m_s: float,
        band_hz: Sequence[float],
        rate_hz: float,
    ) -> None:
        self._elements_s = np.array(elements_m, float) / sound_speed_m_s
        self._rate_hz = rate_hz
        travel_s = float(np.linalg.norm(np.ptp(self._elements_s, axis=0)))
        self._window_s = max(20 / max(band_hz[0], 10), 2 * travel_s)
        self.before_frames = round(_NOISE_WINDOWS * self._window_s * rate_hz)
        """What `find` wants before a call, to learn the noise."""
        self.after_frames = round((self._window_s / 2 + travel_s) * rate_hz)

    def find(self, samples: np.ndarray, start: int, end: int, band_hz: tuple[float, float]) -> Bearing | None:
        """The bearing of the call in frames `start` to `end`, or None. Faulty samples are not finite."""
        valid = np.isfinite(samples)
        live = np.flatnonzero(valid[max(start, 0) : end].sum(axis=0) > 0.8 * (end - start))
        if len(live) < 2:
            return None
        valid = valid[:, live]
        samples = np.where(valid, samples[:, live], 0)
        samples = np.where(valid, samples - (samples.sum(axis=0, dtype=float) / valid.sum(axis=0)), 0)
        margin_hz = 2 / self._window_s + 0.05 * band_hz[1]
        band_hz = max(band_hz[0] - margin_hz, band_hz[0] / 2), band_hz[1] + margin_hz
        rate_hz = self._rate_hz
        if rate_hz > 4 * band_hz[1]:
            rate_hz = 2.5 * band_hz[1]
            samples = soxr.resample(samples, self._rate_hz, rate_hz)
        first = round(max(start - self.after_frames, 0) * rate_hz / self._rate_hz)
        sounds, energies = _isolate(samples.T, first, round(self._window_s * rate_hz / 2), band_hz, rate_hz)
        # An element that hears nothing of the call, such as an unplugged one, would only add noise.
        ranked = np.argsort(-energies, kind="stable")[:_MAX_ELEMENTS]
        used = ranked[energies[ranked] > max(0.02 * energies[ranked[1]], 4)]
        if len(used) < 2:
            return None
        elements_s = self._elements_s[live[used]]
        pairs = _correlate(sounds[used], elements_s, rate_hz, band_hz[1])
        expected = sum(np.sqrt(one * other) for one, other in combinations(energies[used], 2))
        return _most_likely(pairs, elements_s * band_hz[1], expected)


def _isolate(
    channels: np.ndarray, first: int, hop: int, band_hz: tuple[float, float], rate_hz: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each channel from `first` on, in units of its noise and with only the call kept; and the call's energy.

    The weights are real, and alike on all channels, so they move no arrival.
    """
    window = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop))
    padded = np.pad(channels, ((0, 0), (hop, hop + -channels.shape[1] % hop)))
    spectra = fft.rfft(sliding_window_view(padded, 2 * hop, axis=1)[:, ::hop] * window)
    band = slice(*np.searchsorted(fft.rfftfreq(2 * hop, 1 / rate_hz), band_hz))
    power = np.abs(spectra[..., band]) ** 2
    if not power.any():
        return channels, np.zeros(len(channels))
    # A low quantile, scaled to the mean of exponential noise, is not raised by a long call.
    noise = uniform_filter(np.quantile(power, 0.35, axis=1, keepdims=True), (1, 1, 3)) / -np.log(0.65)
    noise = np.maximum(noise, 1e-7 * power.max(axis=(1, 2), keepdims=True) + 1e-14 * power.max())
    spectra, power = spectra[:, first // hop :], power[:, first // hop :] / noise
    excess = len(channels) * np.maximum(uniform_filter(power.mean(axis=0), 3, mode="constant") - 2, 0)
    weights = excess / (1 + excess)
    kept = np.zeros_like(spectra)
    kept[..., band] = spectra[..., band] * np.sqrt(weights * hop / noise)
    pieces = fft.irfft(kept) * window
    sounds = np.zeros((len(channels), pieces.shape[1] + 1, hop))
    sounds[:, :-1] += pieces[..., :hop]
    sounds[:, 1:] += pieces[..., hop:]
    sounds = sounds.reshape(len(channels), -1)
    return sounds, (sounds**2).sum(axis=1) - weights.sum()


def _correlate(sounds: np.ndarray, elements_s: np.ndarray, rate_hz: float, high_hz: float) -> list[_Pair]:
    guard = 64
    longest = int(np.linalg.norm(np.ptp(elements_s, axis=0)) * rate_hz) + guard
    length = fft.next_fast_len(sounds.shape[1] + 2 * longest)
    spectra = fft.rfft(sounds, length)
    pairs = []
    for one, other in combinations(range(len(sounds)), 2):
        baseline_s = elements_s[one] - elements_s[other]
        reach = int(np.linalg.norm(baseline_s) * rate_hz) + guard
        analytic = 2 * fft.ifft(spectra[one] * spectra[other].conj(), length)[np.arange(-reach, reach)]
        coherent = np.linalg.norm(baseline_s) * high_hz <= _COHERENT_WAVELENGTHS
        steps = 32 if coherent else 8
        fine = soxr.resample(np.column_stack([analytic.real, analytic.imag]), 1, steps)
        pairs.append(_Pair(baseline_s * rate_hz * steps, fine[:, 0] if coherent else np.hypot(*fine.T)))
    return pairs


def _directions(cells: np.ndarray) -> np.ndarray:
    azimuth, dip = cells.T
    return np.column_stack([np.cos(dip) * np.cos(azimuth), np.cos(dip) * np.sin(azimuth), np.sin(dip)])


def _spread(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points' extent along each principal axis, longest first, and those axes."""
    axes = np.linalg.svd(points - points.mean(axis=0))[2]
    return np.ptp(points @ axes.T, axis=0), axes


def axis_rad(elements: np.ndarray) -> float:
    """The direction in which the elements spread most, seen from above, within a quarter turn of forward."""
    forward, starboard = _spread(elements[:, :2])[1][0]
    return (np.arctan2(starboard, forward) + np.pi / 2 + 1e-6) % np.pi - np.pi / 2


def _most_likely(pairs: list[_Pair], elements: np.ndarray, expected: float) -> Bearing | None:
    """`elements` are in wavelengths. `expected` is the score if the call were a perfect plane wave."""
    length, width = _spread(elements[:, :2])[0]
    extents = _spread(elements)[0]
    if length <= 0.05 * extents[0]:
        return None
    thin = max(0.01 * length, min(0.05, 0.1 * length))
    ambiguous = bool(width < thin)
    axis = axis_rad(elements)
    step = np.radians(4)
    azimuths = axis + np.arange(step / 2, np.pi if ambiguous else 2 * np.pi, step)
    # A line hears only the angle to its own axis, so the call is taken to be level with it.
    dips = [0] if extents[1] < thin else np.arange((step - np.pi) / 2, np.pi / 2, step)
    cells, scores, step = _search(pairs, azimuths, np.asarray(dips), step, extents[0], expected)
    misfit = 1 - scores.max() / expected
    if misfit > 0.7:
        return None
    doubt = len(elements) + expected * (_LEAST_MISFIT + 0.2 * max(misfit - 0.05, 0))
    chances = np.exp((scores - scores.max()) / doubt) * np.cos(cells[:, 1])
    azimuth = cells[scores.argmax(), 0]
    off = np.abs((cells[:, 0] - azimuth + np.pi) % (2 * np.pi) - np.pi)
    error = np.hypot(np.quantile(off, CONFIDENCE, weights=chances, method="inverted_cdf"), step)
    if ambiguous:
        cosine = abs(np.cos(azimuth - axis))
        error = np.hypot(error, np.arccos(cosine * (1 - _SOUND_SPEED_ERROR)) - np.arccos(cosine))
    error_deg = np.hypot(np.degrees(error), _LEAST_ERROR_DEG)
    return Bearing(round(float(np.degrees(azimuth)), 1) % 360, round(float(error_deg), 1), ambiguous)


def _search(
    pairs: list[_Pair],
    azimuths: np.ndarray,
    dips: np.ndarray,
    step: float,
    wavelengths: float,
    expected: float,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Halves the cells that could hold a likely direction. Returns the last cells, their scores and size."""
    cells = np.stack(np.meshgrid(azimuths, dips), axis=-1).reshape(-1, 2)
    corners = np.array([(-1, 0), (1, 0)] if len(dips) == 1 else [(-1, -1), (-1, 1), (1, -1), (1, 1)])
    finest = min(np.radians(0.25), 0.01 / min(wavelengths, _COHERENT_WAVELENGTHS))
    while True:
        directions = _directions(cells)
        scores = np.sum([pair.at(directions) for pair in pairs], axis=0)
        if step <= finest:
            return cells, scores, step
        bounds = np.sum([pair.bound(directions, 0.71 * step) for pair in pairs], axis=0)
        misfit = max(1 - scores.max() / expected, 0.02)
        likely = np.flatnonzero(bounds >= scores.max() - misfit * expected - 8 * _MAX_ELEMENTS)
        if len(likely) > _MAX_CELLS and step * wavelengths < 0.1:
            return cells, scores, step
        likely = likely[np.argsort(-bounds[likely], kind="stable")[: 4 * _MAX_CELLS]]
        step /= 2
        cells = (cells[likely, None] + corners * step / 2).reshape(-1, 2)
