"""What is known of one recording before its samples are read."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from monitord.sources.timing import believable
from monitord.stream.blocks import Cause, Format

MAX_STRETCHES = 100_000


class Reader(Protocol):
    """Picklable, and holds no file open between calls."""

    def pieces(self, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
        """Frames `start` to `stop`, at most `step` at a time. At damage it ends early or raises."""


@dataclass(frozen=True)
class Stretch:
    """From `frame` to the next stretch, samples follow each other without a pause."""

    frame: int
    clock_ns: int | None
    """What the recorder's clock read. One that was never set still shows what follows what."""

    @property
    def time_ns(self) -> int | None:
        return believable(self.clock_ns)


@dataclass(frozen=True)
class Recording:
    """The samples of one file, or of one zone of a fibre where a file holds several."""

    path: Path
    format: Format
    frames: int
    reader: Reader
    stretches: tuple[Stretch, ...] = (Stretch(0, None),)
    tick_s: float = 1.0
    """How finely the start time is known."""
    pause: Cause = "overflow"
    """Why samples are missing between stretches."""
    instrument: str = ""
    archive_frame: int | None = None
    """For a segment of a monitord archive, where it starts in its epoch."""
    finished: bool = True
    """False where the header shows that the writer has not closed the file."""
    damage: str = ""
    """What is wrong with a file of which `frames` can still be read."""
    key: str = ""
    stream: tuple[str, str] = ("", "")
    """The folder and the name that this recorder's files share."""
