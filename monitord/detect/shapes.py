"""The `contour` representation: a whistle's shape as a fixed list of numbers that a linear probe can use.

Each point of the contour is described in a few views, such as where it is and how steep. The mean over the
points of a cosine of a view is a Fourier coefficient of how the contour is spread in that view. So the
dot product of two whistles is near the mean Gaussian similarity of all pairs of their points, which forgives
a warp as dynamic time warping does. Three views ignore pitch and one keeps it; the probe weighs them.
"""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from monitord.detect.pitch import Track
from monitord.detect.voices import CONTOUR_STEP_S

VERSION = 1
"""Changes with the meaning of the numbers, which makes exported probes stale."""
POINTS = 64

_TIME, _PITCH, _OFFSET, _HEIGHT, _SLOPE, _SWEEP, _BEND = range(7)
# How many coefficients each view has, and the inverse of its tolerance along each axis.
_VIEWS = (
    (150, {_PITCH: 14.0, _SWEEP: 1.0}),
    (150, {_TIME: 3.0, _HEIGHT: 0.8, _SLOPE: 0.8, _BEND: 0.5}),
    (100, {_TIME: 4.0, _OFFSET: 8.0, _SWEEP: 0.6}),
    (80, {_SWEEP: 1.0, _BEND: 0.6, _HEIGHT: 0.8}),
)
_CYCLES = 12
# The logs of duration, spread and distance travelled, each as its nearness to evenly spaced marks.
_MARKS = np.array([np.linspace(-2, 1, 10), np.linspace(-4, -1, 10), np.linspace(0.5, 4, 10)])
SIZE = sum(count for count, _ in _VIEWS) + 2 * _CYCLES + _MARKS.size + 5

# A contour that moves by less than this share of its pitch is flat, and its wobble is not magnified.
_FLAT = 0.02
_FINE = np.linspace(0, 1, 4 * POINTS)
_SURE_S = 0.02


def describe(track: Track) -> np.ndarray:
    """`SIZE` float32 values. They fade to zero with the evidence that there is a whistle at all."""
    times_s, f0_hz, confidence = track.voiced()
    if len(times_s) < 3:
        return np.zeros(SIZE, np.float32)
    smooth, slope_of, bend_of, cycles_of, waves, phases = _tables()
    duration_s = times_s[-1] - times_s[0]
    axes = np.empty((7, POINTS))
    axes[_TIME] = _FINE[2::4]
    pitch = axes[_PITCH] = smooth @ np.interp(times_s[0] + duration_s * _FINE, times_s, np.log(f0_hz / 1e4))
    offset = axes[_OFFSET] = pitch - (middle := pitch.sum() / POINTS)
    spread = (offset @ offset / POINTS + _FLAT**2) ** 0.5
    height = axes[_HEIGHT] = offset / spread
    slope = slope_of @ height
    axes[_SLOPE] = np.arcsinh(slope / 3)
    axes[_SWEEP] = np.arcsinh(slope * (2 * spread / duration_s))
    axes[_BEND] = np.arcsinh(bend_of @ axes[_SLOPE] / 8)
    spreads = np.cos(axes.T.astype(np.float32) @ waves + phases).sum(axis=0) / POINTS
    cycles = abs(cycles_of @ height)
    sizes = np.log([[duration_s], [spread], [abs(slope).sum() / POINTS + 0.1]]).clip(
        _MARKS[:, :1], _MARKS[:, -1:]
    )
    nearness = np.exp(-0.5 * ((sizes - _MARKS) / (1.3 * (_MARKS[:, 1:2] - _MARKS[:, :1]))) ** 2)
    plain = [pitch.min(), pitch.max(), middle, confidence.sum() / len(confidence), 1]
    presence = -np.expm1(-(confidence @ confidence) * CONTOUR_STEP_S / _SURE_S)
    values = [spreads, np.sqrt(cycles), np.log1p(cycles / 0.02), nearness.ravel(), plain]
    return (presence * np.concatenate(values)).astype(np.float32)


@lru_cache(maxsize=1)
def _tables() -> tuple[np.ndarray, ...]:
    at = np.arange(POINTS)
    slope_of, bend_of = (np.gradient(_blur(at, POINTS, width), axis=0) * POINTS for width in (1, 1.5))
    cycles_of = np.fft.rfft(np.diag(np.hanning(POINTS) ** 0.5), axis=0)[1 : _CYCLES + 1] / POINTS
    waves, phases = [], []
    for count, scales in _VIEWS:
        *uniform, turns = _evenly(count, len(scales) + 1)
        wave = np.zeros((7, count), np.float32)
        for (axis, scale), shares in zip(scales.items(), uniform, strict=True):
            wave[axis] = [scale * NormalDist().inv_cdf(share) for share in shares]
        waves.append(wave)
        phases.append(2 * np.pi * turns)
    smooth = _blur(4 * at + 1.5, len(_FINE), 3)
    return smooth, slope_of, bend_of, cycles_of, np.hstack(waves), np.concatenate(phases).astype(np.float32)


def _blur(centres: np.ndarray, points: int, width: float) -> np.ndarray:
    weights = np.exp(-0.5 * ((centres[:, None] - np.arange(points)) / width) ** 2)
    weights[weights < 1e-9] = 0
    return weights / weights.sum(axis=1, keepdims=True)


def _evenly(count: int, dimensions: int) -> np.ndarray:
    """Points that fill a unit cube better than random ones, and are the same in every release of NumPy."""
    return (0.5 + np.sqrt([2, 3, 5, 7, 11])[:dimensions, None] * np.arange(1, count + 1)) % 1
