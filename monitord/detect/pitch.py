"""The default F0 tracker: the fundamental of the clearest whistle in a clip, every 5 ms."""

from typing import NamedTuple

import numpy as np

from monitord.detect.partials import BAND_HZ, PEAKS, Partials, find_partials
from monitord.detect.ridges import LEAST_SCORE, MAX_GAP_FRAMES, Ridge, find_ridges, untangle
from monitord.detect.voices import CONTOUR_STEP_S
from monitord.jit import compiled

VOICED = 0.05
"""The paper's rule: a frame counts above this confidence, and a track with under 5 % of such is doubtful."""

# Where the rest of the series lies if a ridge is a second, third or fourth harmonic.
_RATIOS = np.array([1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 3 / 2])
_NEAR_HZ, _CLEAR_DB, _FAINT_DB = 60.0, 5.5, 10.0
_IN_STEP = 0.2
# A ridge can pass from one harmonic to another, mostly at a leap. The costs are in frames of evidence.
_LEAP_HZ, _LEAP_COST, _CHANGE_COST = 700.0, 3.0, 14.0
# A further piece has this share of the best one's evidence, and is this near in level and pitch.
_LEAST_SHARE, _AMPLE_SCORE = 0.03, 3000.0
_FAINTER_DB, _LOWER = 14.0, 0.4
_DRONE_FRAMES = 400


class Track(NamedTuple):
    times_s: np.ndarray
    f0_hz: np.ndarray
    """Interpolated or held where nothing is heard, and 0 if nothing is heard at all."""
    confidence: np.ndarray

    @property
    def low_confidence(self) -> bool:
        return int(np.count_nonzero(self.confidence > VOICED)) < max(0.05 * len(self.confidence), 1)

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
    f0_hz, contrast_db, claimed_hz = np.zeros((3, len(partials.hz)))
    # Which harmonic each frame's claim rests on.
    claimed_by = np.zeros(len(f0_hz), np.int64)
    least_score = least_db = least_hz = 0.0
    for ridge in ridges:
        frames, best = ridge.frames, ridge is ridges[0]
        claims, holders = claimed_hz[frames], claimed_by[frames]
        free = holders == 0
        if best:
            least_score = max(LEAST_SCORE, _LEAST_SHARE * min(ridge.score, _AMPLE_SCORE))
            least_db = ridge.contrast_db.sum() / len(frames) - _FAINTER_DB
        elif ridge.gains @ (holders != 1) < LEAST_SCORE:
            continue
        harmonics = _harmonics(*partials, frames, ridge.hz, ridge.contrast_db)
        hz, shared = ridge.hz / harmonics, len(free) - np.count_nonzero(free)
        least_hz = least_hz or _LOWER * hz.min()
        agrees = abs(hz - claims) < 0.03 * claims
        if np.count_nonzero(agrees) > 0.3 * shared:
            # An overtone may stray where it leaves the band. The fundamental itself knows better.
            free |= (harmonics < holders) & ~agrees
        elif not best and (
            shared > max(0.3 * len(free), 3)
            or ridge.gains @ free < least_score
            or ridge.contrast_db[free].mean() < least_db
            or hz.max() < least_hz
            or _drones(ridge, f0_hz, partials)
        ):
            continue
        f0_hz[frames[free]], contrast_db[frames[free]] = hz[free], ridge.contrast_db[free]
        span = np.arange(frames[0], frames[-1] + 1)
        span = span[claimed_by[span] == 0]
        claimed_hz[span], claimed_by[span] = np.interp(span, frames, hz), harmonics[frames.searchsorted(span)]
        claimed_hz[frames[free]], claimed_by[frames[free]] = hz[free], harmonics[free]
    return f0_hz, contrast_db


def _drones(ridge: Ridge, f0_hz: np.ndarray, partials: Partials) -> bool:
    """Whether a ridge is part of a line that also sounds while the whistle's harmonics are elsewhere."""
    line_hz, first = ridge.hz.mean(), max(ridge.frames[0] - _DRONE_FRAMES, 0)
    frames = first + np.flatnonzero(f0_hz[first : ridge.frames[-1] + _DRONE_FRAMES])
    frames = frames[abs(line_hz - f0_hz[frames] * np.rint(line_hz / f0_hz[frames])) > 4 * _NEAR_HZ]
    lined = (abs(partials.hz[frames] - line_hz) < 1.5 * _NEAR_HZ) & (partials.contrast_db[frames] > _CLEAR_DB)
    return int(np.count_nonzero(lined)) > 0.25 * len(frames) + 2


@compiled()
def _harmonics(
    peaks_hz: np.ndarray, contrast_db: np.ndarray, frames: np.ndarray, hz: np.ndarray, own_db: np.ndarray
) -> np.ndarray:
    """Which harmonic, 1 to 4, each peak of a ridge is.

    An overtone is often the loudest. Then other peaks move in step with it, at simple fractions of it. A
    steady line lies as often under the ridge shifted in time, which counts against it.
    """
    count = len(frames)
    totals, seen = np.zeros((count + 1, 4)), np.zeros(len(_RATIOS))
    sources, harmonics = np.empty((count + 1, 4), np.int64), np.empty(count, np.int64)
    totals[0, 1] = totals[0, 2] = totals[0, 3] = -_LEAP_COST
    for point, frame in enumerate(frames):
        for index, ratio in enumerate(_RATIOS):
            own_hz, shifted_hz, seen[index] = ratio * hz[point], ratio * hz[(point + count // 2) % count], 0.0
            for peak in range(PEAKS):
                level, there_hz = contrast_db[frame, peak], peaks_hz[frame, peak]
                if level < _CLEAR_DB:
                    break
                # Beside a loud ridge, a barely visible peak is more often a machine's than the whistle's.
                weight = 0.4 if level < min(_FAINT_DB, own_db[point] - _FAINT_DB) else 1.0
                seen[index] += weight * (abs(there_hz - own_hz) < _NEAR_HZ + 0.005 * own_hz)
                seen[index] -= 0.5 * weight * (abs(there_hz - shifted_hz) < _NEAR_HZ + 0.005 * shifted_hz)
        quarter, third, half, two_thirds, three_quarters, three_halves = seen
        second = half + 0.7 * three_halves
        evidence = (_IN_STEP, second, third + two_thirds - 0.25, second + quarter + three_quarters - 0.4)
        leaps = point > 0 and abs(hz[point] - hz[point - 1]) > _LEAP_HZ
        cost = _LEAP_COST if leaps else _CHANGE_COST
        for now in range(4):
            source, total = now, totals[point, now]
            for then in range(4):
                if totals[point, then] - cost > total:
                    source, total = then, totals[point, then] - cost
            audible = hz[point] > (now + 1) * BAND_HZ[0]
            totals[point + 1, now], sources[point + 1, now] = total + evidence[now] * audible, source
    now = 0
    for other in range(4):
        now = other if totals[count, other] > totals[count, now] else now
    for point in range(count, 0, -1):
        harmonics[point - 1], now = now + 1, sources[point, now]
    return harmonics
