"""The kernel that decides a batch of lags: stage each tile, screen it, and score what survives."""

from typing import NamedTuple

import numpy as np

from monitord.sieve.band import Band, screen_by_band
from monitord.sieve.fourier import Fourier, screen_by_fourier
from monitord.sieve.jit import inlined, kernel, routine
from monitord.sieve.scoring import Scorer, centre, score
from monitord.sieve.simd import LANES, item, lowest_bit, move_down
from monitord.sieve.tile import QUAD, Tile, set_limits, stage

GROUPS, DISCARDED, SCORED, MATCHED = range(4)
"""The places in a tally."""


class Batch(NamedTuple):
    channels: int
    lags: int
    lane_lags: int
    """Lags in each lane: fewer than `lags` where few channels are cut into slices of time."""
    by_band: bool


class Scratch(NamedTuple):
    sliced: np.ndarray
    """(rows, LANES): the raw samples of few channels, one slice of one channel to a lane."""
    streams: np.ndarray
    """(LANES, rows): raw samples in time order, copied only where a window survives."""
    copied: np.ndarray
    """(LANES,): the row at which each stream's copy ends."""


@routine
def _slice(frames: np.ndarray, batch: Batch, length: int, sliced: np.ndarray) -> None:
    """Lanes that run past the last frame repeat it."""
    last = batch.lags + length - 2
    rows = batch.lane_lags + length - 1
    for first in range(0, rows, 64):
        for lane in range(LANES // batch.channels * batch.channels):
            part, channel = divmod(lane, batch.channels)
            for row in range(first, min(first + 64, rows)):
                frame = min(part * batch.lane_lags + row, last)
                sliced[np.uintp(row), np.uintp(lane)] = item(frames, frame * batch.channels + channel)


@inlined
def _centre_lane(scorer: Scorer, raw: np.ndarray, scratch: Scratch, lane: int, lag: int) -> float:
    end = lag + scorer.length
    for row in range(max(lag, scratch.copied[lane]), end):
        scratch.streams[np.uintp(lane), np.uintp(row)] = item(raw, row * LANES + lane)
    scratch.copied[lane] = end
    return centre(scorer, scratch.streams, lane * scratch.streams.shape[1] + lag)


@routine
def _score_survivors(
    scorer: Scorer,
    tile: Tile,
    raw: np.ndarray,
    scratch: Scratch,
    batch: Batch,
    matches: np.ndarray,
    tally: np.ndarray,
) -> tuple[int, int]:
    """Return the windows scored, and the batch's matches so far, of which `matches` keeps what fits."""
    first_channel = tally[GROUPS] * LANES
    width = min(batch.channels - first_channel, LANES)
    scored, matched = 0, tally[MATCHED]
    scratch.copied[:] = 0
    for lag in range(len(tile.busy)):
        lanes = np.int64(tile.busy[lag])
        if not lanes:
            continue
        while lanes and lag < batch.lane_lags:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            part = np.int64(np.uint32(lane) // np.uint32(width))
            start = part * batch.lane_lags + lag
            if start >= batch.lags:
                break
            norm = _centre_lane(scorer, raw, scratch, lane, lag)
            for template in range(len(scorer.templates)):
                if tile.survivors[lag, template] >> lane & 1:
                    scored += 1
                    value = score(scorer, template, norm)
                    match = matches[min(matched, len(matches) - 1)]
                    match.start, match.channel = start, first_channel + lane - part * width
                    match.template, match.score = template, value
                    matched += value > 0
        tile.busy[lag] = 0
        tile.survivors[lag] = 0
    return scored, matched


@inlined
def _count_judged(tile: Tile, batch: Batch, width: int) -> int:
    """The windows that the screen decided, without the lanes and lags that only fill the tile."""
    whole_slices, rest = divmod(batch.lags, batch.lane_lags)
    judged = 0
    for quad in range(len(tile.judged)):
        lag = quad * QUAD
        lags = whole_slices * min(max(batch.lane_lags - lag, 0), QUAD) + min(max(rest - lag, 0), QUAD)
        judged += tile.judged[quad] * lags * width
        tile.judged[quad] = 0
    return judged


@kernel
def sweep(
    groups: np.ndarray,
    batch: Batch,
    band: Band,
    fourier: Fourier,
    scorer: Scorer,
    tile: Tile,
    scratch: Scratch,
    matches: np.ndarray,
    tally: np.ndarray,
) -> int:
    """Decide the groups from `tally[GROUPS]` on, and drop their decided rows.

    Return 0 when all are done. If a group's matches do not fit, return the room that they need instead.
    """
    width, length = groups.shape[2], scorer.length
    quads = -(-batch.lane_lags // QUAD)
    for group in range(tally[GROUPS], len(groups)):
        raw = groups[group]
        if width < LANES:
            _slice(raw, batch, length, scratch.sliced)
            raw = scratch.sliced
        stage(tile, raw, batch.lane_lags + length - 1)
        set_limits(tile, raw, batch.lane_lags, length, scorer.threshold)
        if batch.by_band:
            screen_by_band(band, tile, quads)
        else:
            screen_by_fourier(fourier, tile, quads)
        judged = _count_judged(tile, batch, min(batch.channels - group * LANES, LANES))
        scored, matched = _score_survivors(scorer, tile, raw, scratch, batch, matches, tally)
        if matched >= len(matches):
            return matched + 1
        tally[GROUPS] += 1
        tally[DISCARDED] += judged - scored
        tally[SCORED] += scored
        tally[MATCHED] = matched
        move_down(groups[group], batch.lags * width, (length - 1) * width)
    return 0


@kernel
def in_order(matches: np.ndarray, decided: int, places: np.ndarray, ordered: np.ndarray) -> None:
    """A stable counting sort by start; channels and templates are in order already. `places` is zeros."""
    for match in matches:
        places[match.start + 1] += 1
    for lag in range(1, len(places)):
        places[lag] += places[lag - 1]
    for match in matches:
        ordered[places[match.start]] = match
        ordered[places[match.start]].start += decided
        places[match.start] += 1
