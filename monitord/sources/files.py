"""The `files` source: recordings played as if they were live."""

import threading
from collections.abc import Generator, Iterator
from functools import cached_property

from pydantic import Field

from monitord.errors import InputError
from monitord.settings import LocalPath
from monitord.sources.base import Source
from monitord.sources.catalogue import Catalogue, catalogue
from monitord.sources.playback import Pacer, play
from monitord.sources.runs import Part
from monitord.sources.timing import Timing
from monitord.stream.blocks import Break, Capture, Format, Resume


class FilesSettings(Timing):
    paths: list[LocalPath] = Field(min_length=1)
    """Files and folders."""
    speed: float = Field(1.0, ge=0)
    """Seconds of recording for each second of wall time; 0 is as fast as possible."""


class Files(Source):
    live = False

    def __init__(self, settings: FilesSettings) -> None:
        self._settings = settings
        self.speed = settings.speed

    @cached_property
    def _catalogue(self) -> Catalogue:
        return catalogue(self._settings.paths, self._settings, playlist=True, data_dir=self.data_dir)

    def formats(self) -> list[Format]:
        if not self._catalogue.runs and self._catalogue.unreadable:
            raise InputError("; ".join(self._catalogue.unreadable[:5]))
        return list(dict.fromkeys(run.format for run in self._catalogue.runs))

    def problems(self) -> list[str]:
        return self._catalogue.unreadable

    def events(
        self, stop: threading.Event, resume: Resume | None = None
    ) -> Generator[Capture | Break, None, None]:
        failures = [Break(None, message, failed=True) for message in self._catalogue.unreadable]
        # After a restart these come last, since a break would cut the stream that is being continued.
        yield from () if resume else failures
        pacer, damaged = Pacer(self, stop) if self.speed else None, None
        for before, part in self._remaining(resume):
            if stop.is_set():
                return
            if part.recording is damaged:
                continue
            if before and not damaged:
                yield before
            damaged = None if (yield from play(part, stop, pacer)) else part.recording
        yield from failures if resume else ()

    def _remaining(self, resume: Resume | None) -> Iterator[tuple[Break | None, Part]]:
        """The parts to play, each with what lies before it."""
        plan = [
            (None if index else run.before or Break(None, f"{run.stream} starts"), part)
            for run in self._catalogue.runs
            for index, part in enumerate(run.parts)
        ]
        if resume is None:
            yield from ((before if index else None, part) for index, (before, part) in enumerate(plan))
            return
        held = [index for index, (_, part) in enumerate(plan) if part.recording.key == resume.key]
        last = next(
            (index for index in held if resume.frame <= plan[index][1].stop), held[-1] if held else None
        )
        if last is not None:
            part = plan[last][1]
            yield None, part.since(min(max(resume.frame, part.first), part.stop))
        # Files that were added before the place where it stopped are played after the others.
        first = 0 if last is None else last + 1
        for index in (*range(first, len(plan)), *range(first - 1)):
            before, part = plan[index]
            key = part.recording.key
            if index < first if key == resume.key else key in resume.done:
                continue
            if last is None:
                before = Break("missing file", "the file that was being read is gone")
            elif index != last + 1:
                before = Break(None, f"{part.recording.path} was added out of order")
            last = index
            yield before, part
