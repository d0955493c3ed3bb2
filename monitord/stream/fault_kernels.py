"""Kernels that mark faulty samples. `x` is (frames, channels); `codes` has the same shape.

Each marks what it is sure of from frame `first` on, and returns the first frame that later samples
could still turn faulty. A mark depends on the samples alone, never on `first` or on where `x` ends.
"""

import numpy as np

from monitord.jit import compiled

FROZEN, DEAD, CLIPPED, NON_FINITE = 1, 2, 3, 4
"""Where two apply, the higher code stands."""

PROBE = 4
"""Frames compared at once when looking for a repeat."""

_REPEAT = 5
_ROW = 512


@compiled()
def _mark(codes: np.ndarray, channel: int, start: int, end: int, code: int) -> None:
    for frame in range(start, end):
        codes[frame, channel] = code


@compiled()
def _mark_constants(x: np.ndarray, codes: np.ndarray, touched: np.ndarray, least: int) -> int:
    """A run of `least` equal samples holds one of the probed frames, and so does the last run."""
    frames, hold = len(x), len(x) - 1
    for probe in range(least - 2, frames + least - 2, least - 1):
        at = min(probe, frames - 1)
        for channel in range(x.shape[1]):
            value = x[at, channel]
            alone = x[max(at - 1, 0), channel] != value and (at == frames - 1 or x[at + 1, channel] != value)
            if alone or codes[at, channel]:
                continue
            start, end = at, at + 1
            while start > 0 and x[start - 1, channel] == value:
                start -= 1
            while end < frames and x[end, channel] == value:
                end += 1
            if end - start >= least:
                _mark(codes, channel, start, end, DEAD if value == 0 else FROZEN)
                touched[channel] = True
            elif end == frames:
                hold = min(hold, start)
    return hold


@compiled()
def _repeats(x: np.ndarray, codes: np.ndarray, channel: int, frame: int, lag: int) -> bool:
    """Whether this sample copies an earlier one, neither lying in a marked constant stretch."""
    return (
        x[frame, channel] == x[frame - lag, channel]
        and codes[frame, channel] % _REPEAT == 0
        and codes[frame - lag, channel] % _REPEAT == 0
    )


@compiled()
def _any_equal(flat: np.ndarray, wanted: np.ndarray, start: int, count: int, stride: int) -> bool:
    """Whether any of `count` samples ends a copy of its probe. Branch-free, so that it is vectorised."""
    a, b = flat[start : start + count], flat[start - stride : start - stride + count]
    c, d = flat[start - 2 * stride :], flat[start - 3 * stride :]
    hits = False
    for i in range(count):
        hits |= (a[i] == wanted[0, i]) & (b[i] == wanted[1, i])
    if not hits:
        return False
    hits = False
    for i in range(count):
        hits |= (
            (a[i] == wanted[0, i]) & (b[i] == wanted[1, i]) & (c[i] == wanted[2, i]) & (d[i] == wanted[3, i])
        )
    return hits


@compiled()
def _probe_repeats(
    x: np.ndarray, codes: np.ndarray, touched: np.ndarray, at: int, least: int, max_lag: int
) -> int:
    """Mark each channel's repeat that covers the `PROBE` frames up to `at`, at the shortest lag."""
    (frames, channels), hold = x.shape, len(x)
    rows = max(1, _ROW // channels)
    wanted = np.empty((PROBE, rows * channels), x.dtype)
    for back in range(PROBE):
        for row in range(rows):
            for channel in range(channels):  # Assigning a slice would take seconds to compile.
                wanted[back, row * channels + channel] = x[at - back, channel]
    # Within a constant run every short lag matches, and none of them leads out of it.
    min_lag = np.full(channels, 2)
    for channel in range(channels):
        if codes[at, channel]:
            wanted[0, channel::channels] = 113  # Any value that a stuck channel is unlikely to hold.
            continue
        while min_lag[channel] <= at and x[at - min_lag[channel] + 1, channel] == x[at, channel]:
            min_lag[channel] += 1
        min_lag[channel] = max(2, min_lag[channel] - 1)
    flat, oldest = x.reshape(-1), max(PROBE - 1, at - max_lag)
    for top in range(at - 1, oldest, -rows):
        bottom = max(top - rows, oldest)
        if not _any_equal(flat, wanted, bottom * channels, (top - bottom) * channels, channels):
            continue
        for channel in range(channels):
            for lag in range(max(at - top + 1, min_lag[channel]), at - bottom + 1):
                if codes[at, channel]:
                    break
                start, end = at + 1, at + 1
                while start > lag and _repeats(x, codes, channel, start - 1, lag):
                    start -= 1
                if end - start < PROBE:
                    continue
                while end < frames and _repeats(x, codes, channel, end, lag):
                    end += 1
                if end - start >= least:
                    _mark(codes, channel, start, end, _REPEAT)
                    touched[channel] = True
                elif end == frames:
                    hold = min(hold, start)
    return hold


@compiled()
def mark_stuck(
    x: np.ndarray, codes: np.ndarray, touched: np.ndarray, first: int, least: int, max_lag: int
) -> int:
    """Mark `least` frames or more that hold one value, or that copy the frames up to `max_lag` before."""
    frames = len(x)
    hold = min(_mark_constants(x, codes, touched, least), frames - PROBE + 1)
    stride = least - PROBE + 1
    for probe in range(first, frames + stride - 1, stride):
        at = min(probe, frames - 1)
        if at > PROBE:
            hold = min(hold, _probe_repeats(x, codes, touched, at, least, max_lag))
    for channel in range(len(touched)):
        for frame in range(first if touched[channel] else frames, frames):
            if codes[frame, channel] == _REPEAT:
                codes[frame, channel] = FROZEN
    return hold


@compiled()
def mark_clusters(bad: np.ndarray, codes: np.ndarray, code: int, count: int, within: int) -> int:
    """Mark from first to last of any `count` bad frames that lie within `within` frames of one channel."""
    frames, hold = len(bad), len(bad)
    for channel in range(bad.shape[1]):
        at, marked = np.flatnonzero(bad[:, channel]), 0
        for i in range(len(at) - count + 1):
            if at[i + count - 1] - at[i] < within:
                _mark(codes, channel, max(at[i], marked), at[i + count - 1] + 1, code)
                marked = at[i + count - 1] + 1
        recent = np.searchsorted(at, frames - within + 1)
        if recent < len(at):
            hold = min(hold, max(at[recent], marked))
    return hold
