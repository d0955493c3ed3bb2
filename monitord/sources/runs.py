"""Unbroken runs of samples, however many files they lie in."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from monitord.errors import InputError
from monitord.sources.recording import Recording
from monitord.sources.timing import believable
from monitord.stream.blocks import Break, Capture, Format, Origin

CAPTURE_S = 60.0
MAX_CAPTURE_BYTES = 16 << 20


@dataclass(frozen=True)
class Part:
    """Frames `first` to `stop` of a recording, with no pause among them."""

    recording: Recording
    first: int
    stop: int
    clock_ns: int | None

    @property
    def time_ns(self) -> int | None:
        return believable(self.clock_ns)

    @property
    def frames(self) -> int:
        return self.stop - self.first

    @property
    def end_ns(self) -> int | None:
        return self.time_at(self.stop)

    def time_at(self, frame: int) -> int | None:
        return None if self.time_ns is None else self.clock_at(frame)

    def clock_at(self, frame: int) -> int | None:
        if self.clock_ns is None:
            return None
        return self.clock_ns + self.recording.format.nanoseconds(frame - self.first)

    def since(self, frame: int) -> "Part":
        return Part(self.recording, frame, self.stop, self.clock_at(frame))

    def captures(self, start: int, stop: int, seconds: float = CAPTURE_S) -> Iterator[Capture]:
        """Frames `start` to `stop`, counted within the file."""
        recording, fmt = self.recording, self.recording.format
        step = max(1, min(fmt.frames(seconds), MAX_CAPTURE_BYTES // fmt.frame_bytes))
        cause = "it ends before its header says"
        try:
            for samples in recording.reader.pieces(start, stop, step) if start < stop else ():
                origin = Origin(recording.path, recording.key, start)
                yield Capture(samples, fmt, self.time_at(start), origin=origin)
                start += len(samples)
        except (InputError, OSError) as error:
            cause = getattr(error, "strerror", None) or str(error)
        if start < stop:
            raise InputError(f"{recording.path}: unreadable from {fmt.seconds(start):.1f} s on: {cause}")

    def digest(self, start: int, stop: int) -> bytes:
        digest = hashlib.sha256()
        for capture in self.captures(start, stop):
            digest.update(capture.samples.data)
        return digest.digest()


def parts_of(recording: Recording) -> list[Part]:
    stops = [min(stretch.frame, recording.frames) for stretch in recording.stretches[1:]]
    spans = zip(recording.stretches, [*stops, recording.frames], strict=True)
    return [Part(recording, start.frame, stop, start.clock_ns) for start, stop in spans if start.frame < stop]


def _version(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:  # Reading it will name the cause.
        return ()
    return status.st_size, status.st_mtime_ns


class Run:
    """Consecutive files of one recorder. Frames count from 0 across them. It holds no open file."""

    def __init__(self, stream: str, before: Break | None, parts: Sequence[Part]) -> None:
        self.stream = stream
        self.before = before
        """What lies between the previous run of this stream and this one; None for the first."""
        self.parts = tuple(parts)
        self.format: Format = parts[0].recording.format
        *self._starts, self.frames = accumulate((part.frames for part in parts), initial=0)

    def placed(self) -> Iterator[tuple[int, Part]]:
        """Each part, with the frame of the run at which it begins."""
        return zip(self._starts, self.parts, strict=True)

    def time_ns(self, frame: int) -> int | None:
        index, within = self._find(frame)
        return self.parts[index].time_at(within)

    def locate(self, frame: int) -> Origin:
        index, within = self._find(frame)
        recording = self.parts[index].recording
        return Origin(recording.path, recording.key, within)

    def captures(
        self, start_frame: int = 0, end_frame: int | None = None, seconds: float = CAPTURE_S
    ) -> Iterator[Capture]:
        """Pieces of at most `seconds` and 16 MiB. At damage, all that was good and then an `InputError`."""
        end_frame = self.frames if end_frame is None else min(end_frame, self.frames)
        for index in range(self._find(start_frame)[0], self._find(end_frame)[0] + 1):
            part = self.parts[index]
            shift = part.first - self._starts[index]
            yield from part.captures(
                max(start_frame + shift, part.first), min(end_frame + shift, part.stop), seconds
            )

    def near(self, start_frame: int, end_frame: int) -> "Run":
        """The same run, knowing only the files that hold these frames: little to send to a worker."""
        kept = slice(self._find(start_frame)[0], self._find(end_frame)[0] + 1)
        run = copy(self)
        run.parts, run._starts = self.parts[kept], self._starts[kept]
        return run

    def identity(self) -> list[tuple[object, ...]]:
        """It changes when a file does, so a result that is stored under it cannot go stale."""
        return [
            (
                part.recording.path.absolute(),
                part.recording.key,
                *_version(part.recording.path),
                part.first,
                at,
            )
            for at, part in self.placed()
        ]

    def next_entry(self, frame: int, within_frames: int) -> int:
        """The first frame from this one on that is reached by decoding at most so many, as an MP3 needs."""
        index, within = self._find(frame)
        part = self.parts[index]
        if within <= within_frames or getattr(part.recording.reader, "seeks", True):
            return frame
        return frame + part.stop - within

    def after(self, frame: int) -> "Run | None":
        """The files that follow the one in which reading failed at `frame`, as a run of their own."""
        index, _ = self._find(frame)
        damaged = self.parts[index].recording
        rest = [part for part in self.parts[index:] if part.recording is not damaged]
        return Run(self.stream, Break("missing file", f"{damaged.path} is damaged"), rest) if rest else None

    def _find(self, frame: int) -> tuple[int, int]:
        """The part that holds a frame, and the frame's number in its file."""
        index = max(bisect_right(self._starts, frame) - 1, 0)
        return index, self.parts[index].first + frame - self._starts[index]
