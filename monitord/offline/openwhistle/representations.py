"""Turns clips into vectors by name, and remembers those that it has computed."""

import hashlib
import logging
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from monitord.detect import partials, pitch, ridges, shapes
from monitord.errors import MonitordError
from monitord.offline.openwhistle import baselines, resampling
from monitord.offline.openwhistle.clips import Clip, read_all
from monitord.offline.openwhistle.encoders import NAMES, Encoder, load_encoder
from monitord.settings import nearest

log = logging.getLogger(__name__)

DEFAULTS = ("spectral", "mfcc", "spectrogram", "contour")
KNOWN = (*DEFAULTS, *NAMES)
BATCH = 16


class NotRunError(MonitordError):
    """A representation cannot be loaded, or gives no vectors. The others still run."""


@dataclass(frozen=True)
class BuiltIn:
    fingerprint: str
    one: Callable[[np.ndarray, float], np.ndarray]

    def embed(self, clips: Sequence[np.ndarray], rate_hz: float) -> np.ndarray:
        return np.array([self.one(samples, rate_hz) for samples in clips])


def contour(samples: np.ndarray, rate_hz: float) -> np.ndarray:
    return shapes.describe(pitch.track(samples, rate_hz))


def load(name: str) -> BuiltIn | Encoder:
    if name not in DEFAULTS:
        if name.isalpha() and not Path(name).exists() and (meant := nearest(name, list(KNOWN))) != name:
            raise NotRunError(f"there is no such representation; the nearest is {meant!r}")
        try:
            return load_encoder(name)
        except MonitordError as error:
            raise NotRunError(str(error)) from error

    def baseline(samples: np.ndarray, rate_hz: float) -> np.ndarray:
        return getattr(baselines, name)(resampling.resample(samples, rate_hz, baselines.RATE_HZ))

    # The cache must not outlive a change to the code.
    modules = (partials, ridges, pitch, shapes) if name == "contour" else (baselines, resampling)
    code = hashlib.sha256(b"".join(Path(str(module.__file__)).read_bytes() for module in modules))
    return BuiltIn(f"{name}-{code.hexdigest()}", contour if name == "contour" else baseline)


class Cache:
    """Vectors by the content of the model and of the clip, so nothing stale is found. Faults only slow it."""

    def __init__(self, folder: Path | None) -> None:
        self._db: sqlite3.Connection | None = None
        if folder:
            self._path = folder / "embeddings.sqlite"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                self._db = sqlite3.connect(self._path, timeout=30)
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.execute("PRAGMA synchronous = NORMAL")
                self._db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            except (OSError, sqlite3.Error) as error:
                self._give_up(error)

    def get(self, key: bytes) -> np.ndarray | None:
        try:
            row = self._db and self._db.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone()
        except sqlite3.Error as error:
            self._give_up(error)
            return None
        return np.frombuffer(row[0], np.float32) if row else None

    def put(self, keys: list[bytes], vectors: np.ndarray) -> None:
        if self._db:
            try:
                with self._db:
                    rows = zip(keys, map(np.ndarray.tobytes, vectors), strict=True)
                    self._db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
            except sqlite3.Error as error:
                self._give_up(error)

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _give_up(self, error: Exception) -> None:
        log.warning("%s cannot be used, so embeddings are not cached: %s", self._path, error)
        self.close()


def embed(
    encoder: BuiltIn | Encoder,
    clips: Sequence[Clip],
    cache: Cache,
    on_clip: Callable[[], None] = lambda: None,
) -> tuple[np.ndarray, int]:
    """A row for each clip, and how many of them were in the cache."""
    vectors: dict[int, np.ndarray] = {}

    def key(samples: np.ndarray, rate_hz: float) -> bytes:
        digest = hashlib.sha256(f"{encoder.fingerprint} {rate_hz}\0".encode())
        digest.update(samples.data)
        return digest.digest()

    cached = 0
    for rate_hz, group in groupby(read_all(clips), key=lambda read: read[2]):
        while batch := list(islice(group, BATCH)):
            new = []
            for index, samples, _ in batch:
                samples = samples if len(samples) else np.zeros(1, np.float32)
                if (vector := cache.get(name := key(samples, rate_hz))) is None:
                    new.append((index, samples, name))
                else:
                    vectors[index], cached = vector, cached + 1
                on_clip()
            if new:
                indices, waves, names = map(list, zip(*new, strict=True))
                rows = _computed(encoder, waves, rate_hz)
                cache.put(names, rows)
                vectors.update(zip(indices, rows, strict=True))
    return np.array([vectors[index] for index in range(len(clips))]), cached


def _computed(encoder: BuiltIn | Encoder, clips: list[np.ndarray], rate_hz: float) -> np.ndarray:
    try:
        rows = np.asarray(encoder.embed(clips, rate_hz), np.float32)
    except MonitordError as error:
        raise NotRunError(str(error)) from error
    if not np.isfinite(rows).all():
        raise NotRunError("it gives values that are not finite")
    return rows
