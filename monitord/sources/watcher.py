"""Tells which files in a folder are finished. It goes by its own clock, as a file server's may be wrong."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from monitord.errors import InputError
from monitord.sources.probe import Prober, file_key, walk
from monitord.sources.recording import Recording
from monitord.sources.runs import Part

ABANDONED_S = 60.0
"""A file that was never closed, and has no successor, is read once it has not changed for this long."""

_TAIL_FRAMES = 256


class Unread(NamedTuple):
    recording: Recording
    start_frame: int


class _State(NamedTuple):
    inode: int
    size: int
    modified_ns: int


@dataclass
class _File:
    state: _State
    changed_s: float
    handed: dict[int, tuple[int, bytes]] = field(default_factory=dict)
    """For each recording in it, the frames handed on, and a digest that tells growth from replacement."""
    skipped: frozenset[str] = frozenset()
    probed: list[Recording] | None = None
    waiting: bool = True


class Watcher:
    def __init__(
        self,
        root: Path,
        pattern: str,
        settle_s: float,
        prober: Prober,
        done: frozenset[str],
        data_dir: Path | None = None,
    ) -> None:
        self._root, self._pattern, self._settle_s = root, pattern, settle_s
        self._prober = prober
        self._done, self._data_dir = done, data_dir
        self._files: dict[Path, _File] = {}
        self.changed_s = time.monotonic()
        self.errors: list[OSError] = []

    def paths(self) -> list[Path]:
        self.errors = []
        found = walk(self._root, self.errors.append, self._data_dir)
        return [path for path in found if fnmatch(path.name, self._pattern)]

    def look(self) -> None:
        states = {}
        for path in self.paths():
            with suppress(OSError):
                status = path.stat()
                states[path] = _State(status.st_ino, status.st_size, status.st_mtime_ns)
        now_s, files = time.monotonic(), {}
        renamed = {file.state: file for path, file in self._files.items() if path not in states}
        for path, state in states.items():
            file = self._files.get(path) or renamed.get(state)
            if file is None:
                file, self.changed_s = _File(state, now_s, skipped=self._done), now_s
            elif file.state != state:
                file, self.changed_s = _File(state, now_s, file.handed, file.skipped), now_s
            files[path] = file
        # While a share is unmounted its files are out of sight, not gone.
        self._files = self._files | files if self.errors or not files else files

    def finished(self, stop: threading.Event) -> Iterator[Unread | InputError]:
        """Each finished file once, and again if it changes. None overtakes an earlier one of its series."""
        now_s, held = time.monotonic(), set()
        waiting = [(path, _series(path), file) for path, file in self._files.items() if file.waiting]
        latest = {series: path for path, series, _ in waiting}
        for path, series, file in waiting:
            quiet_s = now_s - file.changed_s
            if stop.is_set() or series in held or quiet_s < self._settle_s:
                held.add(series)
                continue
            left = latest[series] != path or quiet_s >= ABANDONED_S
            try:
                # An error is not kept, since a writer's lock goes without any change to the file.
                file.probed = file.probed or self._probe(path, file.skipped)
            except InputError as error:
                if left:
                    file.waiting = False
                    yield error
                continue
            if left or all(each.finished and _tail(each, each.frames) for each in file.probed):
                recordings, file.probed, file.waiting, file.skipped = file.probed, None, False, frozenset()
                yield from (_unread(file, index, recording) for index, recording in enumerate(recordings))

    def _probe(self, path: Path, skipped: frozenset[str]) -> list[Recording]:
        name = path.relative_to(self._root).as_posix()
        with suppress(OSError):
            if skipped and file_key(path, name) in skipped:
                return []
        return [recording for recording in self._prober.probe(path, name) if recording.key not in skipped]


def _series(path: Path) -> str:
    return re.sub(r"\d+", "", str(path))


def _unread(file: _File, index: int, recording: Recording) -> Unread:
    frames, digest = file.handed.get(index, (0, b""))
    grown = 0 < frames <= recording.frames and _tail(recording, frames) == digest
    file.handed[index] = recording.frames, _tail(recording, recording.frames)
    return Unread(recording, frames if grown else 0)


def _tail(recording: Recording, frames: int) -> bytes:
    """Empty if the frames cannot be read, as in a FLAC file that is only partly copied."""
    try:
        digest = Part(recording, 0, frames, None).digest(max(frames - _TAIL_FRAMES, 0), frames)
    except InputError:
        return b""
    return digest + str(recording.stretches[0].time_ns).encode()
