"""What every encoder does around its network."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from monitord.errors import InputError
from monitord.offline.openwhistle.resampling import resample

RATE_HZ = 44_100
"""The least that carries a whistle. A speech model is given such samples as though they were its own."""

LONGEST_S = 20.0
"""Attention's memory grows with the square of the length, so a longer clip is embedded in pieces."""

# Raise it when the same weights give another embedding, so that cached ones are not used.
_VERSION = 1


class Encoder(ABC):
    """A frozen network. Clips go through it one at a time, so none depends on another."""

    sessions: frozenset[str] = frozenset()
    """Those that `openwhistle pretrain` taught it from. A score on them is no held-out score."""

    def __init__(
        self, files: Iterable[Path], rate_hz: int, least_frames: int = 1, longest_s: float = LONGEST_S
    ) -> None:
        self.rate_hz = rate_hz
        self._least_frames, self._most_frames = least_frames, round(longest_s * rate_hz)
        digest = hashlib.sha256(f"{_VERSION} {type(self).__name__} {rate_hz}".encode())
        for path in files:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        self.fingerprint = digest.hexdigest()
        """Changes with the weights, their configuration and the rate, and not with where they lie."""
        self.size = len(self._clip(np.random.default_rng(0).normal(0, 0.1, rate_hz // 10), rate_hz))

    def embed(self, clips: Sequence[np.ndarray], rate_hz: float) -> np.ndarray:
        """Float32 as (clips, size), from mono clips in fractions of full scale."""
        rows = [self._clip(clip, rate_hz) for clip in clips]
        return np.array(rows, np.float32).reshape(len(clips), self.size)

    @abstractmethod
    def _embed(self, samples: np.ndarray) -> np.ndarray:
        """One vector for float32 samples at `rate_hz`."""

    def _clip(self, clip: np.ndarray, rate_hz: float) -> np.ndarray:
        samples = np.nan_to_num(np.asarray(clip, np.float32), posinf=0, neginf=0)
        samples = resample(samples, rate_hz, self.rate_hz)
        samples = np.pad(samples, (0, max(0, self._least_frames - len(samples))))
        pieces = np.array_split(samples, math.ceil(len(samples) / self._most_frames))
        vector = np.mean([self._embed(piece) for piece in pieces], axis=0)
        if not np.isfinite(vector).all():
            raise InputError("the encoder gives values that are not finite")
        return vector


def receptive_frames(kernels: Sequence[int], strides: Sequence[int]) -> int:
    """The samples from which a stack of convolutions makes one output."""
    return 1 + sum((kernel - 1) * math.prod(strides[:layer]) for layer, kernel in enumerate(kernels))
