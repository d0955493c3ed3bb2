"""The kernel that decides a batch of lags: stage each tile, screen it, and score what survives."""

from typing import NamedTuple

import numpy as np

from monitord.sieve.band import Band, reduce_block, screen_by_band
from monitord.sieve.fourier import Fourier, screen_by_fourier
from monitord.sieve.jit import inlined, kernel, routine
from monitord.sieve.scoring import Scorer, score
from monitord.sieve.simd import (
    LANES,
    SQUARE,
    aligned,
    fill,
    item,
    load,
    load_run,
    lowest_bit,
    move_down,
    nonzero,
    not_below,
    store,
    transpose,
)
from monitord.sieve.tile import QUAD, Tile, fill_rows, offset_and_scale, set_limits

GROUPS, DISCARDED, SCORED, MATCHED = range(4)
"""The places in a tally."""

_SURVIVOR = np.dtype([("start", np.int64), ("at", np.int64), ("channel", np.int32), ("template", np.int32)])
_QUEUE = 64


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
    busy_lags: np.ndarray
    queue: np.ndarray
    """Survivors that wait for their score."""


def make_scratch(rows: int, templates: int, dtype: np.dtype) -> Scratch:
    return Scratch(
        aligned((rows + 1, LANES), dtype),
        # An odd number of cache lines to a stream keeps the lanes from competing for the same cache sets.
        aligned((LANES, rows // 32 * 32 + 48), dtype),
        np.zeros(LANES, np.int64),
        np.empty(rows, np.int64),
        np.empty(_QUEUE + LANES * templates, _SURVIVOR),
    )


@routine
def _slice(frames: np.ndarray, batch: Batch, length: int, sliced: np.ndarray) -> None:
    """Lanes that run past the last frame repeat it."""
    channels, frames_held = batch.channels, batch.lags + length - 1
    rows, slices = batch.lane_lags + length - 1, LANES // channels
    done = 0
    if channels == 1:
        done = max(frames_held - (slices - 1) * batch.lane_lags, 0) // SQUARE * SQUARE
        for row in range(0, done, SQUARE):
            for lane in range(0, LANES, SQUARE):
                transpose(
                    frames, lane * batch.lane_lags + row, batch.lane_lags, sliced, row * LANES + lane, LANES
                )
    for row in range(done, rows):
        for part in range(slices):
            frame = min(part * batch.lane_lags + row, frames_held - 1)
            # What a run holds past the frame is overwritten by the next, or lands in a lane that is not used.
            store(sliced, row * LANES + part * channels, load_run(frames, frame * channels))


@routine
def _stage(tile: Tile, band: Band, by_band: bool, raw: np.ndarray, rows: int) -> None:
    """The band screen needs only each block's four numbers, so its blocks pass through the same few rows."""
    quads, blocks = len(tile.sums), len(band.numbers) // 4
    step = len(band.block_basis) // QUAD if by_band else quads
    # A sample of the rows nearly always gives a good scale. All of them give one that puts lanes in [-1, 1].
    for stride in (rows // 32 | 1, 1):
        frame, energy = offset_and_scale(raw, rows, stride), fill(0.0)
        for block in range(-(-quads // step)):
            end = min((block + 1) * step, quads)
            energy = energy + fill_rows(tile, raw, rows, range(block * step, end), frame, stride == 1)
            if block < blocks:
                reduce_block(band, tile, block)
        if stride == 1 or not not_below(energy, 4.0 * QUAD * quads):
            return


@inlined
def _list_busy_lags(tile: Tile, busy_lags: np.ndarray) -> int:
    count = 0
    for first in range(0, len(tile.busy), LANES):
        bits = nonzero(load(tile.busy, first))
        while bits:
            busy_lags[np.uintp(count)] = first + lowest_bit(bits)
            count, bits = count + 1, bits & bits - 1
    return count


@inlined
def _start_streams(raw: np.ndarray, scratch: Scratch, rows: int, wanted: int) -> None:
    """Where survivors want many samples, turning the whole tile costs less than gathering each window."""
    turn, pitch = wanted > 16 * rows, scratch.streams.shape[1]
    scratch.copied[:] = rows if turn else 0
    for row in range(0, rows if turn else 0, SQUARE):
        for lane in range(0, LANES, SQUARE):
            transpose(raw, row * LANES + lane, LANES, scratch.streams, lane * pitch + row, pitch)


@inlined
def _queue_survivors(
    tile: Tile,
    raw: np.ndarray,
    scratch: Scratch,
    batch: Batch,
    length: int,
    width: int,
    lag: int,
    queued: int,
) -> int:
    """Queue a lag's survivors, with their windows copied to the streams. Return the queue's new length."""
    lanes, templates = np.int64(item(tile.busy, lag)), tile.survivors.shape[1]
    while lanes and lag < batch.lane_lags:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        part = np.int64(np.uint32(lane) // np.uint32(width))
        start = part * batch.lane_lags + lag
        if start >= batch.lags:
            break
        copied = item(scratch.copied, lane)
        for row in range(max(lag, copied), lag + length):
            scratch.streams[np.uintp(lane), np.uintp(row)] = item(raw, row * LANES + lane)
        scratch.copied[np.uintp(lane)] = max(copied, lag + length)
        first = queued
        for template in range(templates):
            scratch.queue[np.uintp(queued)].template = template
            queued += item(tile.survivors, lag * templates + template) >> lane & 1
        for index in range(first, queued):
            survivor = scratch.queue[np.uintp(index)]
            survivor.start, survivor.channel = start, lane - part * width
            survivor.at = lane * scratch.streams.shape[1] + lag
    tile.busy[np.uintp(lag)] = 0
    for template in range(templates):
        tile.survivors[np.uintp(lag), np.uintp(template)] = 0
    return queued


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
    number, busy = 0, _list_busy_lags(tile, scratch.busy_lags)
    _start_streams(raw, scratch, batch.lane_lags + scorer.length - 1, busy * scorer.length)
    while number < busy:
        # Finding survivors is all branches and scoring them has none, so each goes faster in its own loop.
        queued = 0
        while number < busy and queued < _QUEUE:
            lag = item(scratch.busy_lags, number)
            queued = _queue_survivors(tile, raw, scratch, batch, scorer.length, width, lag, queued)
            number += 1
        for survivor in scratch.queue[:queued]:
            value = score(scorer, survivor.template, scratch.streams, survivor.at)
            match = matches[np.uintp(min(matched, len(matches) - 1))]
            match.start, match.channel = survivor.start, first_channel + survivor.channel
            match.template, match.score = survivor.template, value
            matched += value > 0
        scored += queued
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
        _stage(tile, band, batch.by_band, raw, batch.lane_lags + length - 1)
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
        places[np.uintp(match.start + 1)] += 1
    before = 0
    for lag in range(len(places)):
        places[lag] = before = before + places[lag]
    for match in matches:
        start = np.uintp(match.start)
        place = ordered[np.uintp(places[start])]
        place.start, place.channel = match.start + decided, match.channel
        place.template, place.score = match.template, match.score
        places[start] += 1
