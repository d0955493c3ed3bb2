"""The frames whose windows are not all decided, laid out for the kernels."""

import numpy as np

from monitord.sieve.jit import kernel
from monitord.sieve.simd import LANES, RUN, aligned, item, load, prefetch, store

_ROWS = 8
"""Rows dealt together: few enough to read as streams, and enough to write several cache lines in a run."""
_AHEAD = 64
"""Samples between a prefetch and their use."""


class Backlog:
    """`groups` is (groups, rows, LANES) for many channels, and (1, rows, channels) for few.

    Few channels fill the lanes by being cut into `slices` of time.
    """

    def __init__(self, channels: int, dtype: np.dtype, rows: int) -> None:
        self.channels = channels
        self.slices = slices(channels)
        self.rows = 0
        width = channels if self.slices > 1 else LANES
        self.groups = np.empty((-(-channels // width), 0, width), dtype)
        self.reshape(dtype, rows)

    def reshape(self, dtype: np.dtype, rows: int) -> None:
        """Make room for `rows` in all, and for a kernel to read on to the end of a run."""
        held = self.groups[:, : self.rows]
        self.capacity = rows
        # An odd number of rows keeps the groups from competing for the same cache sets.
        self.groups = aligned((len(held), rows + RUN | 1, held.shape[2]), dtype)
        self.groups[:, : self.rows] = held
        self.plain = self.groups[0] if self.slices > 1 else None
        """Few channels are kept as they came."""

    def append(self, frames: np.ndarray) -> None:
        """The caller has made room."""
        end = self.rows + len(frames)
        if self.plain is not None:
            self.plain[self.rows : end] = frames
        else:
            _deal(np.ascontiguousarray(frames, self.groups.dtype), self.groups, self.rows)
        self.rows = end


def slices(channels: int) -> int:
    return max(LANES // channels, 1)


@kernel
def _deal(frames: np.ndarray, groups: np.ndarray, to: int) -> None:
    count, channels = frames.shape
    whole = channels // LANES
    for first in range(0, count, _ROWS):
        rows = range(first, min(first + _ROWS, count))
        for group in range(whole):
            for row in rows:
                at = row * channels + group * LANES
                for line in range(0, LANES, 16):
                    prefetch(frames, at + line + _AHEAD)
                store(groups, (group * groups.shape[1] + to + row) * LANES, load(frames, at))
        for row in rows:
            for lane in range(channels - whole * LANES):
                groups[whole, to + row, lane] = item(frames, row * channels + whole * LANES + lane)
