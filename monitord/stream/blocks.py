"""What samples are, and what a source hands to the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

import numpy as np

from monitord.errors import InputError

MAX_CHANNELS = 100_000
MAX_RATE_HZ = 2_000_000
MAX_SAMPLES_PER_S = 200_000_000
SAMPLE_TYPES = ("int16", "int32", "int64", "float32", "float64")

Cause = Literal[
    "dead",
    "frozen",
    "non-finite",
    "clipped",
    "overflow",
    "device absent",
    "stream stalled",
    "missing file",
    "too short",
    "daemon down",
    "overload",
    "rate too low",
]


@dataclass(frozen=True)
class Format:
    """How to read a stream's native samples. Any change of it starts a new epoch."""

    rate_hz: Fraction
    channels: int
    dtype: str
    scale: float = 1.0
    """A native sample times this is a fraction of full scale (audio), or in the vendor's units (fibre)."""
    clip_level: float | None = None
    """The native magnitude at which the converter saturates, where it has one."""
    medium: Literal["water", "fibre"] = "water"
    positions_m: tuple[float, ...] | None = None
    """Each channel's distance along a cable, where the file or the stream gives it."""

    def __post_init__(self) -> None:
        if not 1 <= self.channels <= MAX_CHANNELS:
            raise InputError(f"{self.channels} channels; the limit is 1 to {MAX_CHANNELS:,}")
        if not 1 <= self.rate_hz <= MAX_RATE_HZ:
            raise InputError(f"a rate of {float(self.rate_hz):g} Hz; the limit is 1 to {MAX_RATE_HZ:,} Hz")
        if self.rate_hz * self.channels > MAX_SAMPLES_PER_S:
            raise InputError(
                f"{self.channels} channels at {float(self.rate_hz):g} Hz; "
                f"the limit is {MAX_SAMPLES_PER_S:,} samples a second"
            )
        if self.dtype not in SAMPLE_TYPES:
            raise InputError(f"samples of type {self.dtype}; the types read are {', '.join(SAMPLE_TYPES)}")

    @property
    def frame_bytes(self) -> int:
        return self.channels * np.dtype(self.dtype).itemsize

    def frames(self, seconds: float) -> int:
        return round(seconds * self.rate_hz)

    def seconds(self, frames: int) -> float:
        return frames * self.rate_hz.denominator / self.rate_hz.numerator

    def nanoseconds(self, frames: int) -> int:
        return int(frames) * 10**9 * self.rate_hz.denominator // self.rate_hz.numerator

    def to_json(self) -> dict[str, Any]:
        positions = self.positions_m and list(self.positions_m)
        return {**vars(self), "rate_hz": str(self.rate_hz), "positions_m": positions}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Format":
        positions = fields["positions_m"] and tuple(fields["positions_m"])
        return cls(**{**fields, "rate_hz": Fraction(fields["rate_hz"]), "positions_m": positions})


@dataclass(frozen=True)
class Origin:
    """The place in a file that a capture starts at. A capture never spans two files."""

    path: Path
    key: str
    """Names the file across restarts, wherever its folder is mounted."""
    frame: int


@dataclass(frozen=True)
class Capture:
    """Native samples, C-ordered (frames, channels), that continue the previous capture."""

    samples: np.ndarray
    format: Format
    time_ns: int | None
    """UTC of the first frame. None where the recording gives no time."""
    monotonic_ns: int | None = None
    """The host's monotonic clock at the first frame; set only where `time_ns` is the host's too."""
    origin: Origin | None = None


@dataclass(frozen=True)
class Break:
    """What follows does not continue what came before. A source says so as soon as it knows."""

    cause: Cause | None
    """Why samples are missing until the next capture. None where none are, as between unrelated files."""
    detail: str = ""
    failed: bool = False
    """An input could not be read, so the command ends with exit 1."""


@dataclass(frozen=True)
class Resume:
    """Where a source of files stopped: `frame` frames into the file `key`, after all those in `done`."""

    done: frozenset[str]
    key: str
    frame: int


@dataclass(frozen=True)
class Block:
    """Native samples on an epoch's frame grid, with their health decided."""

    samples: np.ndarray
    start_frame: int
    faulty: np.ndarray | None = None
    """True for each sample that lies in a gap. None where all are healthy."""

    @property
    def end_frame(self) -> int:
        return self.start_frame + len(self.samples)

    def healthy(self) -> np.ndarray:
        """A float32 copy of the samples, with NaN for each faulty one."""
        samples = self.samples.astype(np.float32)
        if self.faulty is not None:
            samples[self.faulty] = np.nan
        return samples

    @staticmethod
    def joined(blocks: Sequence["Block"]) -> "Block":
        """Consecutive blocks as one."""
        if len(blocks) == 1:
            return blocks[0]
        faulty = None
        if any(block.faulty is not None for block in blocks):
            faulty = np.concatenate(
                [np.zeros(b.samples.shape, bool) if b.faulty is None else b.faulty for b in blocks]
            )
        return Block(np.concatenate([block.samples for block in blocks]), blocks[0].start_frame, faulty)
