"""The interface of every source."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Generator
from pathlib import Path
from typing import ClassVar

from monitord.stream.blocks import Break, Capture, Format, Resume

STALL_S = 1.5
"""A live source that has sent nothing for this long past its due time reports a stalled stream."""


class Source(ABC):
    """Building one touches no hardware and no socket; `events` does."""

    live: ClassVar[bool]
    """True if samples that are not taken now are lost. False if they wait in files and can be resumed."""

    speed: float = 1.0
    """Seconds of stream for each second of wall time; 0 is as fast as possible."""

    data_dir: Path | None = None
    """The station's own. A source of files stays out of its archive, or it would hear each call again."""

    malformed: int = 0
    """Messages that could not be understood, and were skipped."""

    @property
    def can_wait(self) -> bool:
        """Whether a later start loses nothing."""
        return not self.live

    @abstractmethod
    def formats(self) -> list[Format]:
        """The formats known without waiting for samples, to refuse an unsuitable detector early."""

    def problems(self) -> list[str]:
        """What is known to be wrong before the start, such as a listed file that cannot be read."""
        return []

    @abstractmethod
    def events(
        self, stop: threading.Event, resume: Resume | None = None
    ) -> Generator[Capture | Break, None, None]:
        """Yield until the source ends, or within 0.2 s of `stop`. It blocks, so it gets its own thread.

        An outage is one `Break`, and the source retries by itself. A capture is 0.1 s of wall time or less
        where the source is paced and has the choice. After `resume`, the first capture continues the earlier
        run unless a `Break` comes first. The caller owns each capture's samples.
        """
