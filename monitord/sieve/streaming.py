"""Search a stream at every lag."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from monitord.sieve.criterion import MATCH, Counts, as_frames, checked_threshold, unit_templates


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _scores(samples, templates, out):
    length = templates.shape[1]
    window = np.empty(length)
    for lag in range(len(out)):
        source = samples[lag : lag + length]
        total = energy = 0.0
        for i in range(length):
            window[i] = source[i] - source[0]
        for i in range(length):
            total += window[i]
        mean = total / length
        for i in range(length):
            energy += (window[i] - mean) ** 2
        for template in range(len(templates)):
            dot = 0.0
            for i in range(length):
                dot += window[i] * templates[template, i]
            out[lag, template] = min(dot / np.sqrt(energy), 1.0) if 0 < energy < np.inf else 0.0


class Sieve:
    """Finds every window of every channel whose correlation with a template reaches the threshold."""

    def __init__(self, templates: ArrayLike, threshold: float = 0.3) -> None:
        self.templates = unit_templates(templates)
        self.threshold = checked_threshold(threshold)
        self.decided = 0
        self.counts = Counts()
        self._held: np.ndarray | None = None

    def push(self, block: ArrayLike) -> np.ndarray:
        frames = as_frames(block).astype(np.float64)
        self._held = frames if self._held is None else np.concatenate([self._held, frames])
        return self.drain()

    def drain(self) -> np.ndarray:
        if self._held is None or (lags := len(self._held) - self.templates.shape[1] + 1) <= 0:
            return np.empty(0, MATCH)
        scores = np.empty((lags, len(self.templates)))
        found = []
        for channel, samples in enumerate(np.ascontiguousarray(self._held.T)):
            _scores(samples, self.templates, scores)
            lag, template = np.nonzero(scores >= self.threshold)
            matches = np.empty(len(lag), MATCH)
            matches["start"], matches["channel"] = self.decided + lag, channel
            matches["template"], matches["score"] = template, scores[lag, template]
            found.append(matches)
        matches = np.concatenate(found)
        windows = scores.size * len(found)
        self.counts += Counts(windows=windows, scored=windows, matched=len(matches))
        self.decided += lags
        self._held = self._held[lags:].copy()
        return matches[np.argsort(matches["start"], kind="stable")]

    def flush(self) -> np.ndarray:
        return self.drain()
