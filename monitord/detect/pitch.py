"""The default F0 tracker: the fundamental of the clearest whistle in a clip, every 5 ms."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

from monitord.detect.partials import BAND_HZ, PEAKS, Partials, find_partials
from monitord.detect.ridges import LEAST_SCORE, MAX_GAP_FRAMES, Ridge, find_ridges, untangle
from monitord.detect.voices import CONTOUR_STEP_S

VOICED = 0.05
"""The paper's rule: a frame counts above this confidence, and a track with under 5 % of such is doubtful."""

# Where the rest of the series lies if a ridge is a second, third or fourth harmonic.
_RATIOS = np.array([1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 3 / 2])
_IN_STEP = 0.18
_LEAP_HZ, _PIECE_PEAKS = 700.0, 25
# A further piece of the whistle has this share of the best one's evidence, and lies this near in level.
_LEAST_SHARE = 0.03
_FAINTER_DB = 14.0


class Track(NamedTuple):
    times_s: np.ndarray
    f0_hz: np.ndarray
    """Interpolated or held where nothing is heard, and 0 if nothing is heard at all."""
    confidence: np.ndarray

    @property
    def low_confidence(self) -> bool:
        return np.count_nonzero(self.confidence > VOICED) < max(0.05 * len(self.confidence), 1)

    def voiced(self) -> "Track":
        """Only the frames in which the whistle is heard."""
        heard = (self.confidence > VOICED) & (self.f0_hz > 0)
        return Track(self.times_s[heard], self.f0_hz[heard], self.confidence[heard])


def track(samples: np.ndarray, rate_hz: float) -> Track:
    """`samples` are one channel, finite, and at any scale."""
    partials = find_partials(samples.astype(np.float32, copy=False), rate_hz)
    frames = np.arange(len(partials.hz))
    heard_hz, contrast_db = _one_voice(untangle(find_ridges(partials)), partials)
    heard = np.flatnonzero(heard_hz)
    if not len(heard):
        return Track(frames * CONTOUR_STEP_S, heard_hz, heard_hz)
    confidence = np.interp(frames, heard, 1 - 10 ** ((3 - contrast_db[heard]) / 20), left=0, right=0)
    for gap in np.flatnonzero(heard[1:] - heard[:-1] > MAX_GAP_FRAMES):
        confidence[heard[gap] + 1 : heard[gap + 1]] = 0
    return Track(frames * CONTOUR_STEP_S, np.interp(frames, heard, heard_hz[heard]), confidence)


def _one_voice(ridges: list[Ridge], partials: Partials) -> tuple[np.ndarray, np.ndarray]:
    """The best ridge, continued by others where it is silent. One that runs beside it is another animal."""
    f0_hz, contrast_db = np.zeros((2, len(partials.hz)))
    claimed_hz = np.zeros(len(f0_hz))
    least_score = least_db = 0.0
    for ridge in ridges:
        span = slice(ridge.frames[0], ridge.frames[-1] + 1)
        claims = claimed_hz[ridge.frames]
        free = claims == 0
        if not least_score:
            least_score = max(LEAST_SCORE, _LEAST_SHARE * min(ridge.score, 3000))
            least_db = ridge.contrast_db.mean() - _FAINTER_DB
        elif ridge.gains @ free < LEAST_SCORE:
            continue
        ridge = _fundamental(ridge, partials)
        shared = len(free) - np.count_nonzero(free)
        same = 2 * np.count_nonzero(abs(ridge.hz - claims) < 0.03 * claims) > shared
        if not same and (
            shared > max(0.3 * len(free), 3)
            or ridge.gains @ free < least_score
            or ridge.contrast_db[free].mean() < least_db
            or (ridge.frames is not ridges[0].frames and _drones(ridge, ridges[0], partials))
        ):
            continue
        f0_hz[ridge.frames[free]], contrast_db[ridge.frames[free]] = ridge.hz[free], ridge.contrast_db[free]
        claimed_hz[span] = np.where(
            claimed_hz[span], claimed_hz[span], ridge.at(np.arange(span.start, span.stop))
        )
    return f0_hz, contrast_db


def _fundamental(ridge: Ridge, partials: Partials) -> Ridge:
    """At a leap a ridge may land on another harmonic, so each long piece is judged alone."""
    edges = [0]
    for leap in np.flatnonzero(abs(ridge.hz[1:] - ridge.hz[:-1]) > _LEAP_HZ).tolist():
        if edges[-1] + _PIECE_PEAKS <= leap < len(ridge.hz) - _PIECE_PEAKS:
            edges.append(leap + 1)
    pieces = [ridge[first:last] for first, last in pairwise([*edges, len(ridge.hz)])]
    return replace(ridge, hz=np.concatenate([piece.hz / _harmonic(piece, partials) for piece in pieces]))


def _harmonic(ridge: Ridge, partials: Partials) -> int:
    """An overtone is often the loudest. Then other peaks move in step with it, at simple fractions of it."""
    # A steady line lies as often under a ridge that is shifted in time as under the ridge itself.
    middle = len(ridge.hz) // 2
    shifted_hz = np.concatenate([ridge.hz[middle:], ridge.hz[:middle]])
    counts = _count(*partials, ridge.frames, ridge.hz, _RATIOS)
    counts -= 0.5 * _count(*partials, ridge.frames, shifted_hz, _RATIOS)
    quarter, third, half, two_thirds, three_quarters, three_halves = (counts - 3) / len(ridge.frames)
    if min(quarter, max(half, three_quarters)) > _IN_STEP:
        divisor = 4
    elif third + two_thirds > max(half + three_halves, 1.5 * _IN_STEP):
        divisor = 3
    else:
        divisor = 2 if max(half, three_halves) > _IN_STEP else 1
    return divisor if ridge.hz[middle] > divisor * BAND_HZ[0] else 1


def _drones(ridge: Ridge, main: Ridge, partials: Partials) -> bool:
    """Whether a ridge is a piece of a line that also sounds while the whistle does."""
    line_hz = np.full_like(main.hz, ridge.hz.mean())
    return _count(*partials, main.frames, line_hz, np.ones(1))[0] > 0.25 * len(main.frames) + 2


@njit(cache=True, nogil=True)
def _count(
    peaks_hz: np.ndarray, contrast_db: np.ndarray, frames: np.ndarray, hz: np.ndarray, ratios: np.ndarray
) -> np.ndarray:
    """For each ratio, in how many of the frames a peak lies at that multiple of `hz`."""
    counts = np.zeros(len(ratios))
    for point, frame in enumerate(frames):
        for peak in range(PEAKS):
            if contrast_db[frame, peak] < 5.5:
                break
            for index in range(len(ratios)):
                wanted_hz = ratios[index] * hz[point]
                counts[index] += abs(peaks_hz[frame, peak] - wanted_hz) < 60 + 0.005 * wanted_hz
    return counts
