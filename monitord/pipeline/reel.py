"""One epoch's samples between intake and search: the newest in the ring, all in the archive."""

import time
from pathlib import Path

import numpy as np

from monitord.detect.base import Criterion
from monitord.pipeline.criteria import save_criterion
from monitord.record.archive import Tape
from monitord.stream.epoch import Epoch
from monitord.stream.ring import Ring

_RING_S = 30
_RING_BYTES = 256 * 2**20
_RETRY_S = 1.0


class Reel:
    """The intake's thread writes, and any thread reads."""

    def __init__(self, data_dir: Path, epoch: Epoch, criteria: list[Criterion]) -> None:
        self.epoch, self.criteria = epoch, criteria
        self.tape = Tape(data_dir, epoch)
        self.received_frame = self.tape.end_frame
        self.closed = False
        self.capacity = max(min(epoch.format.frames(_RING_S), _RING_BYTES // epoch.format.frame_bytes), 4)
        self.failure: str | None = None
        """Why the archive is not being written."""
        self._data_dir = data_dir
        self._ring: Ring | None = None
        self._criteria_saved = self._all_archived = False
        self._retry_s = 0.0

    def save_criteria(self) -> None:
        if not self._criteria_saved:
            for criterion in self.criteria:
                save_criterion(self._data_dir, criterion)
            self._criteria_saved = self._all_archived = True

    def write(self, samples: np.ndarray) -> None:
        """The archive first, so that whatever a detector has read can be replayed."""
        fmt = self.epoch.format
        if self._ring is None:
            self._ring = Ring(self.capacity, fmt.channels, fmt.dtype, self.received_frame)
        if time.monotonic() >= self._retry_s:
            try:
                self.save_criteria()
                self.tape.write(samples, self.received_frame)
                self.failure = None
            except OSError as error:
                self._fail(error)
        self._all_archived &= self.failure is None
        self._ring.write(samples)
        self.received_frame += len(samples)

    def _fail(self, error: OSError) -> None:
        self.failure = f"samples are not being archived: {error.strerror or error}"
        self._retry_s = time.monotonic() + _RETRY_S

    def sync(self) -> None:
        try:
            self.tape.close()
        except OSError as error:
            self._fail(error)

    def close(self) -> None:
        self.sync()
        self.closed = True
        if self._all_archived and self.failure is None:
            self._ring = None

    def read(self, start_frame: int, end_frame: int) -> np.ndarray | None:
        ring = self._ring
        samples = ring.read(start_frame, end_frame) if ring else None
        return self.tape.read(start_frame, end_frame) if samples is None else samples

    def next_piece(self, start_frame: int, end_frame: int) -> tuple[np.ndarray | None, int]:
        """The first of these frames, and where they end. None stands for frames that are gone."""
        if (samples := self.read(start_frame, end_frame)) is not None:
            return samples, end_frame
        segment, _, end_frame = next(self.tape.pieces(start_frame, end_frame))
        ring = self._ring
        if segment is None and ring and start_frame < ring.start_frame:
            end_frame = min(end_frame, ring.start_frame)
        return self.read(start_frame, end_frame), end_frame
