"""The samples behind a detector, for what is measured once a call is known."""

from collections import deque

import numpy as np

from monitord.stream.blocks import Block


class Trail:
    """Float32 samples with NaN for each faulty one, for as long as their owner needs them."""

    def __init__(self) -> None:
        self._blocks: deque[Block] = deque()

    @property
    def start_frame(self) -> int:
        return self._blocks[0].start_frame

    def add(self, block: Block) -> None:
        self._blocks.append(Block(block.healthy(), block.start_frame))

    def forget(self, before_frame: int) -> None:
        while self._blocks and self._blocks[0].end_frame <= before_frame:
            self._blocks.popleft()

    def read(self, start_frame: int, end_frame: int, channels: int | slice = slice(None)) -> np.ndarray:
        """As many of these frames as are held."""
        pieces = [
            block.samples[max(start_frame - block.start_frame, 0) : end_frame - block.start_frame, channels]
            for block in self._blocks
            if block.start_frame < end_frame
        ]
        return np.concatenate(pieces)
