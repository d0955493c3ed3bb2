"""The frames whose windows are not all decided, laid out for the kernels."""

import numpy as np

from monitord.sieve.jit import kernel
from monitord.sieve.simd import LANES, aligned, item, load, store

_ROWS_AT_ONCE = 8
"""Reading a few rows side by side keeps both the reads and the writes sequential."""


class Backlog:
    """`groups` is (groups, rows, LANES) for many channels, and (1, rows, channels) for few.

    Few channels fill the lanes by being cut into `slices` of time.
    """

    def __init__(self, channels: int, dtype: np.dtype, rows: int) -> None:
        self.channels = channels
        self.slices = slices(channels)
        self.rows = 0
        width = channels if self.slices > 1 else LANES
        self.groups = aligned((-(-channels // width), rows, width), dtype)

    def reshape(self, dtype: np.dtype, rows: int) -> None:
        held = self.groups[:, : self.rows]
        self.groups = aligned((len(held), rows, held.shape[2]), dtype)
        self.groups[:, : self.rows] = held

    def append(self, frames: np.ndarray) -> None:
        """The caller has made room."""
        end = self.rows + len(frames)
        if self.slices > 1:
            self.groups[0, self.rows : end] = frames
        else:
            _deal(np.ascontiguousarray(frames, self.groups.dtype), self.groups, self.rows)
        self.rows = end


def slices(channels: int) -> int:
    return max(LANES // channels, 1)


@kernel
def _deal(frames: np.ndarray, groups: np.ndarray, to: int) -> None:
    count, channels = frames.shape
    whole = channels // LANES
    for first in range(0, count, _ROWS_AT_ONCE):
        end = min(first + _ROWS_AT_ONCE, count)
        for group in range(whole):
            for row in range(first, end):
                lanes = load(frames, row * channels + group * LANES)
                store(groups, (group * groups.shape[1] + to + row) * LANES, lanes)
        for row in range(first, end):
            for lane in range(channels - whole * LANES):
                groups[whole, to + row, lane] = item(frames, row * channels + whole * LANES + lane)
