"""The stored index: a `SieveIndex` of each stretch's conditioned samples.

It only saves time. An entry is used only while its files are unchanged, and may be removed at any moment.
"""

import contextlib
import hashlib
import json
import os
import shutil
import time
import uuid
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from monitord.offline.search.query import Query
from monitord.offline.search.stretch import Stretch
from monitord.sieve import SieveIndex
from monitord.stream.health import Fault

FREE_SHARE = 0.1
"""Nothing is stored that would leave less of the disk free: twice what retention keeps by default."""

_ABOUT = "about.json"
_UNUSED_S = 90 * 86_400
_DRAFT_S = 86_400
_APPEND_SAMPLES = 1 << 22
_MOST_CYCLES = 60
"""Summaries pay only for a template whose bandwidth times its length is below this."""


class _About(BaseModel):
    identity: str
    files: list[str]
    faults: list[Fault]


@cache
def _version() -> str:
    return version("monitord")


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps([_version(), *values], default=str).encode()).hexdigest()[:32]


def _entry(folder: Path, stretch: Stretch) -> Path:
    """A stretch that has grown or changed keeps its name, and so replaces what it was."""
    recording = stretch.run.parts[0].recording
    name = _digest(
        recording.path.absolute(), stretch.run.stream, stretch.end_start, repr(stretch.conditioning)
    )
    return folder / f"{name}.sieve"


def open_entry(folder: Path, stretch: Stretch) -> tuple[SieveIndex, list[Fault]] | None:
    entry = _entry(folder, stretch)
    try:
        about = _About.model_validate(json.loads((entry / _ABOUT).read_bytes()))
        index = SieveIndex.open(entry)
    except (OSError, ValueError):
        return None
    if about.identity != _digest(stretch.identity) or index.frames != len(stretch.frames):
        return None
    with contextlib.suppress(OSError):
        os.utime(entry)
    return index, about.faults


class Draft:
    """Takes a stretch's frames as they are searched. If the disk fails or fills, it gives up in silence."""

    def __init__(self, folder: Path, stretch: Stretch, query: Query) -> None:
        self._stretch, self._query, self._entry = stretch, query, _entry(folder, stretch)
        self._path = folder / f"{uuid.uuid4().hex}.sieve-draft"
        self._waiting: list[np.ndarray] = []
        self._waiting_samples = 0
        self._index: SieveIndex | None = None
        self._given_up = False

    def add(self, frames: np.ndarray) -> None:
        if not self._given_up:
            self._waiting.append(frames)
            self._waiting_samples += frames.size
            if self._waiting_samples >= _APPEND_SAMPLES:
                self._write()

    def keep(self, faults: list[Fault]) -> bool:
        """Returns whether the entry is stored."""
        self._write()
        if self._given_up:
            return False
        files = [str(part.recording.path.absolute()) for part in self._stretch.run.parts]
        about = _About(identity=_digest(self._stretch.identity), files=[], faults=faults)
        try:
            (self._path / _ABOUT).write_text(json.dumps({**about.model_dump(), "files": files}))
            shutil.rmtree(self._entry, ignore_errors=True)
            self._path.rename(self._entry)
        except OSError:
            return False
        return True

    def close(self) -> None:
        self._given_up = True
        shutil.rmtree(self._path, ignore_errors=True)

    def _write(self) -> None:
        waiting, self._waiting, self._waiting_samples = self._waiting, [], 0
        try:
            if waiting and self._has_room():
                self._index = self._index or self._begin()
                self._index.append(np.concatenate(waiting))
            elif waiting:
                self.close()
        except (OSError, ValueError):
            self.close()

    def _has_room(self) -> bool:
        """For all the rest of the stretch, summaries included."""
        self._path.parent.mkdir(exist_ok=True)
        frames = len(self._stretch.frames) - (self._index.frames if self._index else 0)
        disk = shutil.disk_usage(self._path.parent)
        return disk.free - 8 * frames * self._stretch.run.format.channels > FREE_SHARE * disk.total

    def _begin(self) -> SieveIndex:
        rate_hz, length = float(self._query.conditioning.rate_hz), len(self._query.template)
        band_hz = 0.8 * self._query.band_hz[0], min(1.1 * self._query.band_hz[1], rate_hz / 2)
        if (band_hz[1] - band_hz[0]) * length / rate_hz > _MOST_CYCLES:
            length, band_hz = 2, (0, rate_hz / 100)
        nothing = np.empty((0, self._stretch.run.format.channels), np.float32)
        return SieveIndex.build(nothing, length, rate_hz=rate_hz, band_hz=band_hz, path=self._path)


def prune(folder: Path) -> None:
    """Remove the entries of files that are gone, those long unused, and what an interrupted search left."""
    for entry in [*folder.glob("*.sieve"), *folder.glob("*.sieve-draft")]:
        with contextlib.suppress(OSError):
            if _is_spent(entry):
                shutil.rmtree(entry)


def _is_spent(entry: Path) -> bool:
    age_s = time.time() - entry.stat().st_mtime
    if entry.suffix != ".sieve":
        return age_s > _DRAFT_S
    try:
        return age_s > _UNUSED_S or not all(
            map(os.path.exists, json.loads((entry / _ABOUT).read_bytes())["files"])
        )
    except (ValueError, KeyError, TypeError):
        return True
