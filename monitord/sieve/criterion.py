"""What a match is, and the checks on what callers pass in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

MATCH = np.dtype([("start", np.int64), ("channel", np.int32), ("template", np.int32), ("score", np.float64)])

MAX_LENGTH = 1 << 18
"""The longest template, in samples: 21 minutes at 200 Hz, or 2.7 s at 96 kHz."""

FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True)
class Counts:
    """A window is one template at one lag of one channel. Each is either discarded or scored."""

    windows: int = 0
    discarded: int = 0
    scored: int = 0
    matched: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.windows + other.windows,
            self.discarded + other.discarded,
            self.scored + other.scored,
            self.matched + other.matched,
        )


def join(parts: list[np.ndarray]) -> np.ndarray:
    """Concatenate matches as plain words, since NumPy joins structured arrays a field at a time."""
    return np.concatenate([np.empty(0, np.int64), *(part.view(np.int64) for part in parts)]).view(MATCH)


def tie_margin(length: int) -> float:
    """More than rounding can move a float64 score. A score this close to the threshold reaches it."""
    return (length + 64) * 2.0**-49


def checked_threshold(threshold: float) -> float:
    if not 0 < threshold <= 1:
        raise ValueError(f"the threshold must be above 0 and at most 1, not {threshold}")
    return float(threshold)


def checked_length(length: int) -> int:
    if not 2 <= length <= MAX_LENGTH:
        raise ValueError(f"a template must be 2 to {MAX_LENGTH:,} samples long, not {length:,}")
    return length


def unit_templates(templates: ArrayLike) -> np.ndarray:
    """The templates as float64 rows of zero mean and unit norm."""
    try:
        rows = np.atleast_2d(templates)
    except ValueError as error:
        raise ValueError("templates must all have the same length") from error
    if rows.ndim != 2 or not len(rows) or rows.dtype.kind not in "iuf":
        raise ValueError(f"templates must be real, of shape (count, length), not {rows.dtype} {rows.shape}")
    checked_length(rows.shape[1])
    rows = np.array(rows, np.float64, order="C")
    for number in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
        raise ValueError(f"template {number} holds NaN or infinity")
    for number in np.flatnonzero(rows.min(axis=1) == rows.max(axis=1)):
        raise ValueError(f"template {number} is constant, so nothing can match it")
    return unit_rows(rows)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Each float64 row less its mean, at unit norm; NaN where it is constant or not finite."""
    with np.errstate(all="ignore"):
        # Scaling by a power of two is exact, and keeps the squares from overflowing or vanishing.
        rows = np.ldexp(rows, -np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1])
        # The first sample goes first, so that the mean's rounding scales with the signal, not its offset.
        rows -= rows[:, :1].copy()
        rows -= rows.mean(axis=1, keepdims=True)
        rows /= np.sqrt(np.square(rows).sum(axis=1, keepdims=True))
    return rows


def as_frames(samples: ArrayLike) -> np.ndarray:
    """Samples as (frames, channels): float32 where that holds them exactly, otherwise float64."""
    frames = np.asarray(samples)
    if frames.dtype is FLOAT32 and frames.ndim == 2 and frames.size:
        return frames
    if frames.ndim not in (1, 2) or frames.dtype.kind not in "iuf" or frames.shape[1:] == (0,):
        raise ValueError(
            f"samples must be real, of shape (frames, channels), not {frames.dtype} {frames.shape}"
        )
    if frames.ndim == 1:
        frames = frames[:, None]
    return frames.astype(np.float32 if np.can_cast(frames.dtype, np.float32) else np.float64, copy=False)
