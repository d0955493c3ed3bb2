"""A run's audio at 44.1 kHz in one file, so that a crop costs the same from any source and at any size."""

import math
import shutil
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.random import Generator

from monitord.errors import InputError
from monitord.offline.openwhistle.clips import Clip, read_all
from monitord.offline.openwhistle.pretrain.presets import RATE_HZ, Preset
from monitord.offline.openwhistle.resampling import resample

PIECE_S = 120.0
"""Longer audio is cut into equal pieces. No crop spans two."""


def write(clips: Sequence[Clip], least_s: float, path: Path) -> None:
    """Samples as int16, each piece at full scale. The pieces' lengths go beside them, and last."""
    pieces = [
        clip.part(*span)
        for clip in clips
        if (duration_s := clip.duration_s) >= least_s
        for span in pairwise(np.linspace(0, duration_s, math.ceil(duration_s / PIECE_S) + 1).tolist())
    ]
    needed = 2 * RATE_HZ * sum(piece.duration_s for piece in pieces)
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise InputError(
            f"the audio needs {needed / 1e9:.1f} GB in {path.parent}; {free / 1e9:.1f} GB are free"
        )
    lengths = []
    with path.open("wb") as file:
        for _, samples, rate_hz in read_all(pieces):
            if len(samples) >= int(least_s * rate_hz) and samples.min() < samples.max():
                samples = resample(samples - samples.mean(), rate_hz, RATE_HZ)
                file.write(np.rint(samples / np.abs(samples).max() * 32767).astype(np.int16).tobytes())
                lengths.append(len(samples))
    if not lengths:
        raise InputError(f"the {path.stem} sessions hold no unbroken sound of {least_s:g} s or more")
    np.save(path.with_suffix(".npy"), lengths)


class Store:
    def __init__(self, path: Path, preset: Preset) -> None:
        self._samples, self._preset = np.memmap(path, np.int16, "r"), preset
        lengths = np.load(path.with_suffix(".npy"))
        longest_first = np.argsort(-lengths, kind="stable")
        self._starts, self._lengths = (np.cumsum(lengths) - lengths)[longest_first], lengths[longest_first]
        self._ends = np.cumsum(self._lengths)
        self.duration_s = len(self._samples) / RATE_HZ

    def batch(self, rng: Generator) -> np.ndarray:
        """Crops of one length, so that none is padded, each with a mean of 0 and a variance of 1."""
        first = self._pieces(rng, len(self._lengths), 1)[0]
        frames = min(self._lengths[first], round(self._preset.crop_s[1] * RATE_HZ))
        others = round(self._preset.batch_s * RATE_HZ) // frames - 1
        pieces = np.append(first, self._pieces(rng, int(np.sum(self._lengths >= frames)), others))
        starts = self._starts[pieces] + rng.integers(self._lengths[pieces] - frames + 1)
        crops = np.array([self._samples[start : start + frames] for start in starts]) / np.float32(32767)
        crops -= crops.mean(axis=1, keepdims=True)
        return crops / np.maximum(crops.std(axis=1, keepdims=True), 1e-6)

    def _pieces(self, rng: Generator, among: int, count: int) -> np.ndarray:
        """Some of the longest pieces, each in proportion to its length."""
        return self._ends.searchsorted(rng.integers(self._ends[among - 1], size=count), side="right")
