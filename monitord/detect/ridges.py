"""Joins spectral peaks into smooth ridges, and keeps two whistles apart where they cross."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

from monitord.detect.partials import PEAKS, Partials
from monitord.jit import compiled

MAX_GAP_FRAMES = 10
LEAST_SCORE = 14.0
"""Noise alone seldom makes a ridge as good as this."""

# Costs and gains are about log likelihood ratios.
_GAP_COST = 0.7
_SKIP_COST = 2.2
_SPREAD_HZ = 50.0
_FIRST_SPREAD_HZ = 250.0
_FIRST_COST = math.log(1 + _FIRST_SPREAD_HZ / _SPREAD_HZ)
_MAX_STEP_HZ = 2500.0
# A path is chosen on no more of its past than this, or a strong ridge would seize every peak near it.
_MAX_CREDIT = 22.0
_MAX_DROP = 14.0

_TOUCH_HZ = 900.0
_JUNCTION_FRAMES = 40
_ARM_FRAMES = 10
_MAX_TANGLED = 12


@dataclass
class Ridge:
    frames: np.ndarray
    hz: np.ndarray
    contrast_db: np.ndarray
    gains: np.ndarray
    """The evidence that each peak adds."""

    def __getitem__(self, peaks: slice | np.ndarray) -> "Ridge":
        return Ridge(self.frames[peaks], self.hz[peaks], self.contrast_db[peaks], self.gains[peaks])

    def __add__(self, later: "Ridge") -> "Ridge":
        return Ridge(*map(np.concatenate, zip(vars(self).values(), vars(later).values(), strict=True)))

    @property
    def score(self) -> float:
        return float(self.gains.sum())

    def at(self, frames: np.ndarray) -> np.ndarray:
        return np.interp(frames, self.frames, self.hz)


def find_ridges(partials: Partials) -> list[Ridge]:
    """Best first. No two share a peak."""
    totals, before = _link(*partials)
    ends = np.flatnonzero(totals >= LEAST_SCORE)
    nodes, gains, edges = _trace(ends[np.argsort(-totals[ends], kind="stable")], totals, before)
    whole = Ridge(nodes // PEAKS, partials.hz.ravel()[nodes], partials.contrast_db.ravel()[nodes], gains)
    ridges = [whole[edges[index] : edges[index + 1]] for index in range(len(edges) - 1)]
    return sorted(ridges, key=lambda ridge: -ridge.score)


@compiled(error_model="numpy")
def _link(hz: np.ndarray, contrast_db: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best path to each peak. A path carries its slope, and how well that has predicted it so far."""
    size = hz.size
    totals, before = np.zeros(size), np.empty(size, np.int64)
    slopes, spreads, pauses = np.zeros(size), np.zeros(size), np.zeros(size)
    credits, summits = np.zeros(size), np.zeros(size)
    # The paths that could still go on: their last peaks, and what each offers in this frame.
    room = PEAKS * (MAX_GAP_FRAMES + 1)
    alive, count = np.empty(room, np.int64), 0
    offers, least, aims, widths = np.zeros(room), np.zeros(room), np.zeros(room), np.zeros(room)
    for frame in range(len(hz)):
        earlier = 0
        for index in range(count):
            node = alive[index]
            gap = frame - node // PEAKS
            width = (_SPREAD_HZ + spreads[node]) * (0.5 + 0.5 * gap)
            offer = credits[node] - pauses[node] * (gap - 1) - math.log(width / _SPREAD_HZ)
            alive[earlier], offers[earlier], widths[earlier] = node, offer, width
            least[earlier] = max(summits[node] - _MAX_DROP, 0.0)
            aims[earlier] = hz[node // PEAKS, node % PEAKS] + slopes[node] * gap
            earlier += (offer > least[earlier]) & (gap <= MAX_GAP_FRAMES)
        count = earlier
        for peak in range(PEAKS):
            here, level = hz[frame, peak], contrast_db[frame, peak]
            if level == 0:
                break
            best, source, miss = 0.0, -1, 0.0
            for index in range(earlier):
                total = offers[index] - abs(here - aims[index]) / widths[index]
                if total > max(best, least[index]):
                    other = alive[index]
                    if abs(here - hz[other // PEAKS, other % PEAKS]) < _MAX_STEP_HZ:
                        best, source, miss = total, other, here - aims[index]
            gain = math.exp(0.23 * level) - 3.4 if level < 7 else min(0.46 * level - 1.6, 0.25 * level + 1.6)
            node = frame * PEAKS + peak
            totals[node], before[node], pauses[node] = best + gain, source, _GAP_COST
            credits[node] = summits[node] = min(best + gain, _MAX_CREDIT)
            spreads[node] = _FIRST_SPREAD_HZ
            if source >= 0:
                if credits[node] == _MAX_CREDIT:
                    # To pass over a good peak costs more than to pass over silence.
                    pauses[source] = _SKIP_COST
                young, error = before[source] < 0, miss / (frame - source // PEAKS)
                slopes[node] = slopes[source] + (1.0 if young else 0.6) * error
                spreads[node] = 60.0 if young else 0.7 * spreads[source] + 0.2 * abs(error)
                summits[node] = max(summits[source], credits[node])
                totals[node] += totals[source] - credits[source]
            alive[count] = node
            count += credits[node] > (0.0 if source >= 0 else _FIRST_COST)
    return totals, before


@compiled()
def _trace(order: np.ndarray, totals: np.ndarray, before: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each path back from its end, as far as a better one, and from its lowest total on."""
    taken = np.zeros(len(totals), np.int64)
    nodes, gains, edges = (
        np.empty(len(totals), np.int64),
        np.zeros(len(totals)),
        np.zeros(len(totals), np.int64),
    )
    ridges = 0
    for end in order:
        node, length, kept, lowest = end, 0, 0, totals[end]
        while node >= 0 and not taken[node]:
            taken[node] = 1
            node, length = before[node], length + 1
            total = totals[node] if node >= 0 else 0.0
            if total < lowest:
                kept, lowest = length, total
        if totals[end] - lowest >= LEAST_SCORE and kept > 2:
            node = end
            for place in range(edges[ridges] + kept - 1, edges[ridges] - 1, -1):
                nodes[place] = node
                gains[place] = totals[node] - (totals[before[node]] if before[node] >= 0 else 0.0)
                node = before[node]
            ridges += 1
            edges[ridges] = edges[ridges - 1] + kept
    return nodes[: edges[ridges]], gains[: edges[ridges]], edges[: ridges + 1]


def untangle(ridges: list[Ridge]) -> list[Ridge]:
    """At a crossing the best path takes the two richest arms. Pair the four by smoothness instead."""
    if len(ridges) < 2:
        return ridges
    tangled, rest = ridges[:_MAX_TANGLED], ridges[_MAX_TANGLED:]
    for _ in range(_MAX_TANGLED):
        if not _join_one(tangled):
            break
    for one, other in combinations(range(len(tangled)), 2):
        for frame in _touches(tangled[one], tangled[other]):
            tangled[one], tangled[other] = _paired(tangled[one], tangled[other], frame)
    return sorted(tangled + rest, key=lambda ridge: -ridge.score)


def _join_one(ridges: list[Ridge]) -> bool:
    """Join a ridge that runs into another to the one that comes out of it."""
    spans = [(int(ridge.frames[0]), int(ridge.frames[-1])) for ridge in ridges]
    for comes, goes in permutations(range(len(ridges)), 2):
        first, last = spans[comes][1], spans[goes][0]
        if -3 <= last - first <= _JUNCTION_FRAMES and spans[comes][0] < last < spans[goes][1] - 3:
            for main, (start, end) in enumerate(spans):
                if main in (comes, goes) or start > first - 3 or end < last + 3:
                    continue
                apart = ridges[main].at(np.array([first, last])) - (ridges[comes].hz[-1], ridges[goes].hz[0])
                if abs(apart).max() < _TOUCH_HZ:
                    ridges[comes] += ridges[goes][ridges[goes].frames > first]
                    del ridges[goes]
                    return True
    return False


def _touches(one: Ridge, other: Ridge) -> Iterator[int]:
    """The frame of each close approach."""
    first, last = max(one.frames[0], other.frames[0]), min(one.frames[-1], other.frames[-1])
    if last - first > 6:
        frames = np.arange(first + 3, last - 2)
        apart = abs(one.at(frames) - other.at(frames))
        while apart[nearest := apart.argmin()] < _TOUCH_HZ:
            yield frames[nearest]
            far = np.flatnonzero(apart >= _TOUCH_HZ)
            apart[far[far < nearest].max(initial=0) : far[far > nearest].min(initial=len(apart))] = np.inf


def _paired(one: Ridge, other: Ridge, frame: int) -> tuple[Ridge, Ridge]:
    """The two as they are, or with their tails exchanged. Where they share one peak, it tells nothing."""
    cuts = [int(ridge.frames.searchsorted(frame)) for ridge in (one, other)]
    if min(*cuts, len(one.frames) - cuts[0], len(other.frames) - cuts[1]) < 3:
        return one, other
    first = min(one.frames[cuts[0] - 1], other.frames[cuts[1] - 1])
    last = max(one.frames[cuts[0]], other.frames[cuts[1]])
    heads, tails = [r[r.frames < first] for r in (one, other)], [r[r.frames > last] for r in (one, other)]
    if min(len(arm.frames) for arm in heads + tails) < 2:
        return one, other
    if sum(map(_kink, heads, tails[::-1])) >= 0.8 * sum(map(_kink, heads, tails)):
        return one, other
    return one[: cuts[0]] + other[cuts[1] :], other[: cuts[1]] + one[cuts[0] :]


def _kink(left: Ridge, right: Ridge) -> float:
    """How badly two arms fit one parabola of one loudness, in hertz."""
    left, right = left[-_ARM_FRAMES:], right[:_ARM_FRAMES]
    both = left + right
    powers = np.vander(both.frames - both.frames.mean(), 3)
    misses = powers @ np.linalg.lstsq(powers, both.hz)[0] - both.hz
    return float(np.sqrt(np.mean(misses**2)) + 5 * abs(left.contrast_db.mean() - right.contrast_db.mean()))
