"""The interface of every detector."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from monitord.errors import UsageError
from monitord.stream.blocks import Block, Format

BORDERLINE = 1e-4
"""Across machines, a score this near a threshold may fall on either side."""


@dataclass(frozen=True)
class Criterion:
    """All that decides which calls a detector finds. With a format, it rebuilds the detector."""

    name: str
    kind: Literal["template", "screener"]
    settings: dict[str, Any]
    """JSON values. Always `version`, `species`, `threshold` and `band_hz` (the calls' low and high)."""
    assets: dict[str, bytes] = field(default_factory=dict)
    """Templates as .npy and models as .onnx, by file name."""

    def manifest(self) -> dict[str, Any]:
        assets = {name: hashlib.sha256(content).hexdigest() for name, content in self.assets.items()}
        return {"name": self.name, "kind": self.kind, "settings": self.settings, "assets": assets}

    @cached_property
    def sha256(self) -> str:
        text = json.dumps(self.manifest(), sort_keys=True, separators=(",", ":"), allow_nan=False)
        return hashlib.sha256(text.encode()).hexdigest()


@dataclass(frozen=True)
class Call:
    """One sound. All frames are native frames of the epoch."""

    frame: int
    """Where its first match lies. With the channel it identifies the call, so no two calls share both."""
    channel: int
    start_frame: int
    end_frame: int
    low_hz: float
    high_hz: float
    score: float
    matches: int
    set_aside: str | None = None
    """Why it is kept for review and not alerted."""
    details: dict[str, Any] = field(default_factory=dict)
    """Optional fields of the detection message, such as `position_m` and `bearing_deg`."""


@dataclass
class Findings:
    """What a detector decided. Each call and each count is reported once."""

    calls: list[Call] = field(default_factory=list)
    tallies: list[tuple[int, Counter[str]]] = field(default_factory=list)
    """Counts, under the first native frame of the tile that the windows start in.

    Keys are `windows`, `discarded`, `scored`, `matched`, `in_calls` and `set_aside:<reason>`. Once a
    tile is settled, its windows = discarded + scored, and its matched = in_calls + all set aside.
    """

    def extend(self, other: "Findings") -> None:
        self.calls += other.calls
        self.tallies += other.tallies


class Detector(ABC):
    """A pure function of an epoch's samples, computed as they come, in bounded memory.

    The calls do not depend on how the samples are cut into blocks. Nor do they depend on where the
    detector started: from `lead_in_frames` after any `start_frame`, calls and matches are those of a
    detector started at 0. Faulty samples, which may be NaN, cause no call and spoil no estimate.
    """

    lead_in_frames: int

    min_frames: int
    """An epoch shorter than this holds no whole window."""

    settled_frame: int
    """Every call and tally before this frame has been reported. It trails the input by a bounded lag."""

    def __init__(
        self, criterion: Criterion, fmt: Format, start_frame: int = 0, exhaustive: bool = False
    ) -> None:
        """`exhaustive` searches by the plain float64 scan, for an audit of the fast kernel."""
        self.criterion = criterion
        self.format = fmt
        self.settled_frame = start_frame

    @abstractmethod
    def push(self, block: Block) -> Findings:
        """Take the next block, of any length. Its samples are not changed."""

    @abstractmethod
    def flush(self) -> Findings:
        """End the epoch, and report all that was held back."""


def require_rate(name: str, band_hz: tuple[float, float], least_rate_hz: float, fmt: Format) -> None:
    if fmt.rate_hz < least_rate_hz:
        raise UsageError(
            f"detector {name!r} listens from {band_hz[0]:g} to {band_hz[1]:g} Hz, which a rate of "
            f"{float(fmt.rate_hz):g} Hz cannot carry; it needs {least_rate_hz:g} Hz or more"
        )
