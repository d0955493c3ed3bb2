"""The plain search that audits the fast one. It shares no bound, kernel or buffer with it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from monitord.sieve.criterion import (
    MATCH,
    Counts,
    as_frames,
    checked_threshold,
    tie_margin,
    unit_rows,
    unit_templates,
)

_BATCH_SAMPLES = 1 << 17


class ExhaustiveSearch:
    """Normalises every window and multiplies it by every template, in float64. The interface is `Sieve`'s."""

    def __init__(self, templates: ArrayLike, threshold: float = 0.3) -> None:
        self.templates = unit_templates(templates)
        self.threshold = checked_threshold(threshold)
        self.decided = 0
        self.counts = Counts()
        self._held: np.ndarray | None = None
        self._ended = False

    def push(self, block: ArrayLike) -> np.ndarray:
        frames = as_frames(block).astype(np.float64)
        if self._ended:
            raise ValueError("the stream has ended; start a new search")
        if not len(frames):
            return np.empty(0, MATCH)
        if self._held is not None:
            if frames.shape[1] != self._held.shape[1]:
                raise ValueError(f"the stream has {self._held.shape[1]} channels, not {frames.shape[1]}")
            frames = np.concatenate([self._held, frames])
        lags = max(len(frames) - self.templates.shape[1] + 1, 0)
        matches = self._search(frames, lags)
        windows = lags * frames.shape[1] * len(self.templates)
        self.counts += Counts(windows=windows, scored=windows, matched=len(matches))
        self.decided += lags
        self._held = frames[lags:].copy()
        return matches

    def drain(self) -> np.ndarray:
        """Nothing is ever held back."""
        return np.empty(0, MATCH)

    def flush(self) -> np.ndarray:
        self._ended = True
        return self.drain()

    def _search(self, frames: np.ndarray, lags: int) -> np.ndarray:
        length = self.templates.shape[1]
        batch = max(_BATCH_SAMPLES // length, 16)
        found = [np.empty(0, MATCH)]
        for channel, samples in enumerate(np.ascontiguousarray(frames.T)):
            for first in range(0, lags, batch):
                windows = sliding_window_view(samples[first : first + batch + length - 1], length)
                scores = unit_rows(windows) @ self.templates.T
                lag, template = np.nonzero(scores >= self.threshold - tie_margin(length))
                matches = np.empty(len(lag), MATCH)
                matches["start"] = self.decided + first + lag
                matches["channel"] = channel
                matches["template"] = template
                matches["score"] = scores[lag, template].clip(self.threshold, 1.0)
                found.append(matches)
        matches = np.concatenate(found)
        return matches[np.argsort(matches["start"], kind="stable")]
