"""The `folder` source: follows a directory that a recorder or an interrogator writes to."""

import threading
import time
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import suppress

from pydantic import Field

from monitord.errors import InputError
from monitord.settings import LocalPath
from monitord.sources.base import STALL_S, Source
from monitord.sources.playback import play
from monitord.sources.probe import Prober
from monitord.sources.runs import Part, parts_of
from monitord.sources.seams import covers, numbered_on, order, seam
from monitord.sources.timing import Timing
from monitord.sources.watcher import ABANDONED_S, Unread, Watcher
from monitord.stream.blocks import Break, Capture, Format, Resume

_POLL_S = 0.2
# Listing a very large folder may take this share of the time.
_LISTING_SHARE = 0.05


class FolderSettings(Timing):
    path: LocalPath
    pattern: str = "*"
    """Only files whose names match are read, such as "67416073.*" for one recorder of several."""
    settle_s: float = Field(2.0, ge=0)
    """A file is read only once it has not changed for this long."""


class Folder(Source):
    live = False

    def __init__(self, settings: FolderSettings) -> None:
        self._settings = settings

    def formats(self) -> list[Format]:
        # The last file may be in the making.
        for path in reversed(self._watcher(frozenset()).paths()[-2:]):
            with suppress(InputError):
                return [recording.format for recording in Prober(self._settings).probe(path, path.name)]
        return []

    def events(
        self, stop: threading.Event, resume: Resume | None = None
    ) -> Generator[Capture | Break, None, None]:
        deaf = False
        for event in self._follow(stop, resume):
            # An outage is one break, and a file that cannot be read is always named.
            if isinstance(event, Capture) or event.failed or not deaf:
                yield event
            deaf = isinstance(event, Break) and (deaf or event.cause is not None)

    def _watcher(self, done: frozenset[str]) -> Watcher:
        settings = self._settings
        return Watcher(
            settings.path, settings.pattern, settings.settle_s, Prober(settings), done, self.data_dir
        )

    def _follow(self, stop: threading.Event, resume: Resume | None) -> Iterator[Capture | Break]:
        watcher, reading = (
            self._watcher(resume.done - {resume.key} if resume else frozenset()),
            _Reading(resume),
        )
        while not stop.is_set():
            began_s = time.monotonic()
            watcher.look()
            pause_s = max(_POLL_S, (time.monotonic() - began_s) / _LISTING_SHARE)
            if outage := self._outage(watcher, reading.last):
                yield outage
            if found := list(watcher.finished(stop)):
                yield from reading.read(found, stop)
            stop.wait(pause_s)

    def _outage(self, watcher: Watcher, last: Part | None) -> Break | None:
        if watcher.errors and watcher.errors[0].filename == str(self._settings.path):
            return Break("device absent", f"{self._settings.path}: {watcher.errors[0].strerror}")
        length_s = last.recording.format.seconds(last.recording.frames) if last else ABANDONED_S
        quiet_s = time.monotonic() - watcher.changed_s
        if quiet_s > 1.5 * length_s + self._settings.settle_s + STALL_S:
            return Break("stream stalled", f"nothing new in {self._settings.path} for {quiet_s:.0f} s")
        return None


class _Reading:
    """Joins files as they come, with no view of those still to come."""

    def __init__(self, resume: Resume | None) -> None:
        self.last: Part | None = None
        self._front: Part | None = None
        """Of the recorder that is being read, the part that reaches furthest."""
        self._resume = resume

    def read(self, found: list[Unread | InputError], stop: threading.Event) -> Iterator[Capture | Break]:
        unread = [each for each in found if isinstance(each, Unread)]
        damaged = None
        for part in self._in_turn(unread):
            if part.recording is not damaged and not stop.is_set():
                before, part = self._advance(part)
                if before:
                    yield before
                damaged = None if (yield from play(part, stop)) else part.recording
        problems = [str(each) for each in found if isinstance(each, InputError)]
        problems += [f"{recording.path}: {recording.damage}" for recording, _ in unread if recording.damage]
        yield from (Break(None, problem, failed=True) for problem in problems)

    def _in_turn(self, unread: list[Unread]) -> list[Part]:
        """Whatever continues the stream comes first; then each recorder's files, in time order."""
        streams = defaultdict(list)
        for recording, start in unread:
            parts = parts_of(recording)
            if self._resume and self._resume.key == recording.key:
                start, self._resume = self._resume.frame, None
                held = [part for part in parts if part.first < start] or parts[:1]
                if self.last is None:
                    self.last = self._front = Part(recording, held[-1].first, start, held[-1].clock_ns)
            for part in parts:
                if part.stop > start:
                    streams[_stream(part)].append(part.since(max(start, part.first)))
        parts = [part for stream in streams.values() for part in sorted(stream, key=order)]
        if last := self.last:
            path, stream, place = last.recording.path, _stream(last), order(last)
            parts.sort(key=lambda p: (p.recording.path != path, _stream(p) != stream or order(p) < place))
        return parts

    def _advance(self, part: Part) -> tuple[Break | None, Part]:
        """What lies between the last samples handed on and this part, and the part less repeated samples."""
        last, front, path = self.last, self._front, part.recording.path
        before: Break | None
        if last is None or front is None:
            before = Break("missing file", "the file that was being read is gone") if self._resume else None
        elif _stream(last) != _stream(part) and not numbered_on(last, part):
            before, front = Break(None, f"{path} is from another recorder"), None
        elif covers(front, part):
            joined = last is not front and not covers(last, part) and seam(last, part) == (None, part)
            before = None if joined else Break(None, f"{path} came late")
        else:
            before, part = seam(front, part)
            if last is not front:
                before = before or Break(None, f"{path} follows a file that came late")
        self.last = part
        if front is None or not covers(front, part):
            self._front = part
        return before, part


def _stream(part: Part) -> tuple[str, str]:
    """Undated files continue each other, whatever their names."""
    undated = part.time_ns is None and part.recording.archive_frame is None
    return ("", "") if undated else part.recording.stream
