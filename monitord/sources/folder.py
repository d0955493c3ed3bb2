"""The `folder` source: follows a directory that a recorder or an interrogator writes to."""

import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from pydantic import Field

from monitord.errors import InputError
from monitord.settings import LocalPath
from monitord.sources.base import STALL_S, Source
from monitord.sources.playback import play
from monitord.sources.probe import Prober, file_key, walk
from monitord.sources.recording import Recording
from monitord.sources.runs import Part, parts_of
from monitord.sources.seams import covers, order, seam
from monitord.sources.timing import Timing
from monitord.stream.blocks import Break, Capture, Format, Resume

ABANDONED_S = 60.0
"""A file that was never closed, and has no successor, is read once it has not changed for this long."""

_POLL_S = 0.2
# Listing a very large folder may take this share of the time.
_LISTING_SHARE = 0.05


class FolderSettings(Timing):
    path: LocalPath
    pattern: str = "*"
    """Only files whose names match are read, such as "67416073.*" for one recorder of several."""
    settle_s: float = Field(2.0, ge=0)
    """A file is read only once it has not changed for this long."""


@dataclass
class _Watched:
    name: str
    state: tuple[int, int] = (-1, -1)
    """Its size and modification time."""
    changed_s: float = 0.0
    probed: list[Recording] | InputError | None = None
    handled: bool = False


class _Watcher:
    """Tells which files are finished. It goes by its own clock, as a file server's may be wrong."""

    def __init__(self, settings: FolderSettings, done: frozenset[str]) -> None:
        self._settings = settings
        self._done = done
        self._prober = Prober(settings)
        self._files: dict[Path, _Watched] = {}
        self.changed_s = time.monotonic()
        self.errors: list[OSError] = []

    def look(self) -> None:
        now_s, root, self.errors = time.monotonic(), self._settings.path, []
        files = {}
        for path in walk(root, self.errors.append):
            if fnmatch(path.name, self._settings.pattern):
                files[path] = file = self._files.get(path) or _Watched(path.relative_to(root).as_posix())
                try:
                    status = os.stat(path)
                except OSError:
                    continue
                if (state := (status.st_size, status.st_mtime_ns)) != file.state:
                    files[path], self.changed_s = _Watched(file.name, state, now_s), now_s
        # While a share is unmounted its files are out of sight, not gone.
        self._files = self._files | files if self.errors else files

    def finished(self, stop: threading.Event) -> Iterator[Recording | InputError]:
        """Each finished file once, and again if it changes. None overtakes an earlier one of its series."""
        now_s, held = time.monotonic(), set()
        waiting = [(path, file) for path, file in self._files.items() if not file.handled]
        latest = {_series(path): path for path, _ in waiting}
        for path, file in waiting:
            quiet_s = now_s - file.changed_s
            if stop.is_set() or _series(path) in held or quiet_s < self._settings.settle_s:
                held.add(_series(path))
                continue
            if file.probed is None:
                file.probed = self._probe(path, file.name)
            found = [file.probed] if isinstance(file.probed, InputError) else file.probed
            closed = all(isinstance(each, Recording) and each.finished for each in found)
            if closed or latest[_series(path)] != path or quiet_s >= ABANDONED_S:
                file.handled, file.probed = True, None
                yield from found
            elif isinstance(file.probed, InputError):
                # A writer's lock goes without any change to the file.
                file.probed = None

    def _probe(self, path: Path, name: str) -> list[Recording] | InputError:
        try:
            if self._done and file_key(path, name) in self._done:
                return []
            return [each for each in self._prober.probe(path, name) if each.key not in self._done]
        except OSError as error:
            return InputError(f"{path}: {error.strerror}")
        except InputError as error:
            return error


def _series(path: Path) -> str:
    return re.sub(r"\d+", "", str(path))


@dataclass
class _Progress:
    """What has been handed on so far."""

    resume: Resume | None
    last: Part | None = None
    front: dict[tuple[str, str], Part] = field(default_factory=dict)
    """The latest part of each recorder."""
    read_to: dict[str, int] = field(default_factory=dict)
    """By key, so that a file which grows after all is continued, not repeated."""
    broken: bool = False
    """A break has been reported, and no capture has followed it."""


class Folder(Source):
    live = False

    def __init__(self, settings: FolderSettings) -> None:
        self._settings = settings

    def formats(self) -> list[Format]:
        return []

    def events(
        self, stop: threading.Event, resume: Resume | None = None
    ) -> Generator[Capture | Break, None, None]:
        watcher = _Watcher(self._settings, resume.done - {resume.key} if resume else frozenset())
        progress, deaf = _Progress(resume), False
        while not stop.is_set():
            began_s = time.monotonic()
            watcher.look()
            pause_s = max(_POLL_S, (time.monotonic() - began_s) / _LISTING_SHARE)
            for event in self._read(list(watcher.finished(stop)), progress, stop):
                progress.broken, deaf = isinstance(event, Break), deaf and isinstance(event, Break)
                yield event
                watcher.changed_s = time.monotonic()
            if not deaf and (outage := self._outage(watcher, progress.last)):
                progress.broken = deaf = True
                yield outage
            stop.wait(pause_s)

    def _outage(self, watcher: _Watcher, last: Part | None) -> Break | None:
        if watcher.errors and watcher.errors[0].filename == str(self._settings.path):
            return Break("device absent", f"{self._settings.path}: {watcher.errors[0].strerror}")
        length_s = last.recording.format.seconds(last.recording.frames) if last else ABANDONED_S
        quiet_s = time.monotonic() - watcher.changed_s
        if quiet_s > 1.5 * length_s + self._settings.settle_s + STALL_S:
            return Break("stream stalled", f"nothing new in {self._settings.path} for {quiet_s:.0f} s")
        return None

    def _read(
        self, found: list[Recording | InputError], progress: _Progress, stop: threading.Event
    ) -> Iterator[Capture | Break]:
        problems = [str(each) for each in found if isinstance(each, InputError)]
        recordings = [each for each in found if isinstance(each, Recording)]
        problems += [f"{each.path}: {each.damage}" for each in recordings if each.damage]
        damaged = None
        for part in _in_turn(recordings, progress):
            if part.recording is damaged or stop.is_set():
                continue
            before, part = _next(part, progress)
            if before and not (progress.broken and before.cause is None):
                yield before
            damaged = None if (yield from play(part, stop)) else part.recording
        yield from (Break(None, problem, failed=True) for problem in problems)


def _in_turn(recordings: list[Recording], progress: _Progress) -> list[Part]:
    """What is unread in these files: first whatever continues the stream, then in time order."""
    if resume := progress.resume:
        progress.read_to.setdefault(resume.key, resume.frame)
    streams = defaultdict(list)
    for recording in recordings:
        start = progress.read_to.get(recording.key, 0)
        for part in parts_of(recording):
            resumed = resume and recording.key == resume.key
            if part.stop > start or (resumed and part.stop == start):
                streams[_stream(part)].append(part.since(max(start, part.first)))
            if resumed and part.first <= start <= part.stop and progress.last is None:
                progress.last = progress.front[_stream(part)] = Part(
                    recording, part.first, start, part.time_ns
                )
    last = progress.last
    parts = [part for stream in streams.values() for part in sorted(stream, key=order)]
    if last is None:
        return parts
    key = last.recording.key
    return sorted(
        parts, key=lambda p: (p.recording.key != key, _stream(p) != _stream(last) or order(p) < order(last))
    )


def _stream(part: Part) -> tuple[str, str]:
    """Undated files continue each other, whatever their names."""
    undated = part.time_ns is None and part.recording.archive_frame is None
    return ("", "") if undated else part.recording.stream


def _next(part: Part, progress: _Progress) -> tuple[Break | None, Part]:
    """What lies between the last samples handed on and this part, and the part less any repeated ones."""
    last, front, path = progress.last, progress.front.get(_stream(part)), part.recording.path
    before, whole = None, part
    if last is None:
        before = Break("missing file", "the file that was being read is gone") if progress.resume else None
    elif last.recording.key == part.recording.key and last.stop == part.first and last.end_ns == part.time_ns:
        whole = Part(part.recording, last.first, part.stop, last.time_ns)
    elif _stream(last) != _stream(part):
        before = Break(None, f"{path} is from another recorder")
    elif front and covers(front, part) and covers(last, part):
        before = Break(None, f"{path} came late")
    elif front and last is not front and not covers(front, part):
        before = seam(front, part)[0] or Break(None, f"{path} follows a file that came late")
    else:
        before, part = seam(last, part)
    if front is None or not covers(front, whole) or (front is last and whole is not part):
        progress.front[_stream(part)] = whole
    progress.last, progress.resume = whole, None
    progress.read_to[part.recording.key] = part.stop
    return before, part
