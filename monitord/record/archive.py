"""The archive: every sample received, lossless, in short segments under `archive/<source>/<epoch>/`."""

import contextlib
import hashlib
import os
import threading
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from monitord.errors import InputError
from monitord.record.durable import sync_folder, write_whole
from monitord.stream.blocks import Format
from monitord.stream.epoch import Epoch
from monitord.stream.segments import (
    DESCRIPTION,
    Segment,
    describe,
    header,
    list_segments,
    read_format,
    segment_name,
)

ARCHIVE, CLIPS = "archive", "clips"
INDEX = "index"
"""What `search` keeps in a data_dir. It can be made again, so it goes before any sample does."""
CRITERIA = "criteria"
SPAN_S = 60

_SEGMENT_BYTES = 256 * 2**20


def span_frames(fmt: Format) -> int:
    """The length of a certificate's span."""
    return fmt.frames(SPAN_S)


def epoch_folder(data_dir: Path, source: str, epoch: int, shelf: str = ARCHIVE) -> Path:
    return data_dir / shelf / source / f"{epoch:06d}"


def samples_sha256(samples: np.ndarray) -> str:
    return hashlib.sha256(samples.data).hexdigest()


class Shelf:
    """Reads one epoch's segments by frame, from any thread, while others add and remove them."""

    def __init__(self, folder: Path, fmt: Format) -> None:
        self.folder, self.format = folder, fmt
        self.segments = list_segments(folder, fmt)

    @property
    def end_frame(self) -> int:
        return self.segments[-1].start_frame + self.segments[-1].frames() if self.segments else 0

    def pieces(self, start_frame: int, end_frame: int) -> Iterator[tuple[Segment | None, int, int]]:
        """The frames, cut where segments change. Frames that no segment holds come with None."""
        segments, frame = self.segments, start_frame
        index = max(bisect_right(segments, frame, key=lambda segment: segment.start_frame) - 1, 0)
        while frame < end_frame and index < len(segments) and segments[index].start_frame < end_frame:
            segment, index = segments[index], index + 1
            if segment.start_frame > frame:
                yield None, frame, segment.start_frame
                frame = segment.start_frame
            if (end := min(segment.start_frame + segment.frames(), end_frame)) > frame:
                yield segment, frame, end
                frame = end
        if frame < end_frame:
            yield None, frame, end_frame

    def holds(self, start_frame: int, end_frame: int) -> bool:
        return all(segment for segment, _, _ in self.pieces(start_frame, end_frame))

    def read(self, start_frame: int, end_frame: int) -> np.ndarray | None:
        """Those frames, or None if any is missing."""
        parts = []
        for segment, start, end in self.pieces(start_frame, end_frame):
            if segment is None:
                return None
            try:
                parts.append(segment.read(start - segment.start_frame, end - segment.start_frame))
            except InputError:
                return None
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([np.empty((0, self.format.channels), self.format.dtype), *parts])


class Tape(Shelf):
    """Appends an epoch's samples. One thread writes.

    A segment is synced before the next begins, and none crosses a span's end. So the samples of a
    whole span are on the disk before its certificate can be.
    """

    def __init__(self, data_dir: Path, epoch: Epoch) -> None:
        super().__init__(epoch_folder(data_dir, epoch.source, epoch.number), epoch.format)
        self._epoch = epoch
        self._descriptor: int | None = None
        self._frames = 0
        self._lock = threading.Lock()
        if self.segments:
            with contextlib.suppress(OSError):
                self._finish(self.segments[-1])

    def _finish(self, segment: Segment) -> None:
        """Make the header and the length of a segment that was cut short agree again."""
        if not (frames := segment.frames()):
            segment.path.unlink(missing_ok=True)
            self.segments = self.segments[:-1]
            return
        start = header(self.format, frames)
        with segment.path.open("r+b") as file:
            file.truncate(len(start) + frames * self.format.frame_bytes)
            file.write(start)
            file.flush()
            os.fsync(file.fileno())

    def write(self, samples: np.ndarray, start_frame: int) -> None:
        """Raises OSError if the disk refuses. What was written before stays whole, and it may be retried."""
        span, most = span_frames(self.format), max(_SEGMENT_BYTES // self.format.frame_bytes, 1)
        with self._lock:
            try:
                while len(samples):
                    room = min(span - start_frame % span, most - self._frames)
                    self._append(samples[:room], start_frame)
                    if len(samples) >= room:
                        self._close()
                    samples, start_frame = samples[room:], start_frame + room
            except OSError:
                if self._descriptor is not None:
                    self._close()
                    self._finish(self.segments[-1])
                raise

    def _append(self, samples: np.ndarray, start_frame: int) -> None:
        if self._descriptor is None:
            if not (self.folder / DESCRIPTION).exists():
                write_whole(self.folder / DESCRIPTION, describe(self.format).encode())
            time_ns = self._epoch.at(start_frame).time_ns
            path = self.folder / segment_name(self.format, start_frame, time_ns)
            self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            self.segments.append(Segment(path, self.format, start_frame, time_ns))
        start = header(self.format, self._frames + len(samples))
        content, offset = samples.data.cast("B"), len(start) + self._frames * self.format.frame_bytes
        while content:
            written = os.pwrite(self._descriptor, content, offset)
            content, offset = content[written:], offset + written
        os.pwrite(self._descriptor, start, 0)
        self._frames += len(samples)

    def _close(self) -> None:
        descriptor, self._descriptor, self._frames = self._descriptor, None, 0
        if descriptor is not None:
            try:
                os.fsync(descriptor)
                sync_folder(self.folder)
            finally:
                os.close(descriptor)

    def close(self) -> None:
        """End the current segment, and sync it. A later write starts another."""
        with self._lock:
            self._close()


def write_clip(folder: Path, fmt: Format, start_frame: int, time_ns: int | None, samples: np.ndarray) -> Path:
    if not (folder / DESCRIPTION).exists():
        write_whole(folder / DESCRIPTION, describe(fmt).encode())
    path = folder / segment_name(fmt, start_frame, time_ns)
    write_whole(path, header(fmt, len(samples)) + samples.tobytes())
    return path


def kept_shelf(data_dir: Path, source: str, epoch: int) -> Shelf | None:
    """All that is kept of an epoch now: its segments, and the clips that retention cut from the others."""
    folder = epoch_folder(data_dir, source, epoch)
    if not (folder / DESCRIPTION).exists():
        return None
    shelf = Shelf(folder, read_format(folder))
    clips = list_segments(epoch_folder(data_dir, source, epoch, CLIPS), shelf.format)
    shelf.segments = sorted([*clips, *shelf.segments], key=lambda segment: segment.start_frame)
    return shelf
