"""The latest frames of a stream, addressed by frame count."""

import threading

import numpy as np


class Ring:
    """One thread writes, any read. Writing overwrites the oldest frames and never waits for a reader."""

    def __init__(self, capacity: int, channels: int, dtype: str, start_frame: int = 0) -> None:
        self.capacity = capacity
        self.end_frame = start_frame
        self._first_frame = start_frame
        self._samples = np.empty((capacity, channels), dtype)
        self._lock = threading.Lock()

    @property
    def start_frame(self) -> int:
        return max(self._first_frame, self.end_frame - self.capacity)

    def write(self, samples: np.ndarray) -> None:
        kept = samples[-self.capacity :]
        with self._lock:
            self.end_frame += len(samples)
            at = (self.end_frame - len(kept)) % self.capacity
            before_wrap = min(len(kept), self.capacity - at)
            self._samples[at : at + before_wrap] = kept[:before_wrap]
            self._samples[: len(kept) - before_wrap] = kept[before_wrap:]

    def read(self, start_frame: int, end_frame: int, channels: slice = slice(None)) -> np.ndarray | None:
        """A copy of those frames, or None if any is overwritten or yet to come."""
        with self._lock:
            if not self.start_frame <= start_frame <= end_frame <= self.end_frame:
                return None
            at, count = start_frame % self.capacity, end_frame - start_frame
            head = self._samples[at : at + count, channels]
            return np.concatenate([head, self._samples[: count - len(head), channels]])
