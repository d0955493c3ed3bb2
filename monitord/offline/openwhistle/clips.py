"""A stretch of audio with its session: what every stage works on, wherever the samples lie."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from monitord.sources.runs import Run

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")

# Reading through a pause this short costs less than opening the file again.
_READ_THROUGH_S = 2.0


class Audio(Protocol):
    """Samples with no gap among them. Picklable, and holds no file open."""

    @property
    def duration_s(self) -> float: ...

    def run(self) -> Run: ...

    def place(self, time_s: float) -> tuple[Path, float]:
        """The file that holds a moment, and how far into it that lies."""


@dataclass(frozen=True)
class Files:
    """Consecutive recordings, or the segments of an archive."""

    joined: Run

    @property
    def duration_s(self) -> float:
        return self.joined.format.seconds(self.joined.frames)

    def run(self) -> Run:
        return self.joined

    def place(self, time_s: float) -> tuple[Path, float]:
        origin = self.joined.locate(self.joined.format.frames(time_s))
        return origin.path, self.joined.format.seconds(origin.frame)


@dataclass(frozen=True)
class Clip:
    audio: Audio
    session: str
    start_s: float = 0.0
    end_s: float = math.inf
    """Both count from the start of `audio`."""
    split: Split | None = None
    label: str = ""
    channel: int | None = None
    """None is the mean of all channels."""

    @property
    def duration_s(self) -> float:
        return (self.end_s if self.end_s < math.inf else self.audio.duration_s) - self.start_s

    @property
    def place(self) -> tuple[Path, float]:
        return self.audio.place(self.start_s)

    def part(self, start_s: float, end_s: float, **changes: Any) -> "Clip":
        """Seconds `start_s` to `end_s` of this clip."""
        end_s = min(self.start_s + end_s, self.end_s)
        return replace(self, start_s=self.start_s + start_s, end_s=end_s, **changes)

    def frames(self, run: Run) -> tuple[int, int]:
        stop = run.format.frames(self.end_s) if self.end_s < math.inf else run.frames
        return min(run.format.frames(self.start_s), run.frames), min(stop, run.frames)

    def read(self) -> tuple[np.ndarray, float]:
        """Mono float32 samples as fractions of full scale, and their rate. Non-finite ones become 0."""
        return next(read_all([self]))[1:]


def read_all(clips: Sequence[Clip]) -> Iterator[tuple[int, np.ndarray, float]]:
    """Each clip's index, samples and rate, in an order that decodes each file once."""
    by_audio: dict[Audio, list[int]] = defaultdict(list)
    for index, clip in enumerate(clips):
        by_audio[clip.audio].append(index)
    for audio, indices in by_audio.items():
        run = audio.run()
        spans = sorted((*clips[index].frames(run), index) for index in indices)
        for batch in _batches(run, spans):
            first = batch[0][0]
            captures = run.captures(first, max(stop for _, stop, _ in batch), seconds=10)
            held = np.empty((0, run.format.channels), run.format.dtype)
            for start, stop, index in batch:
                pieces = [held[start - first :]]
                reached = first + len(held)
                while reached < stop:
                    samples = next(captures).samples
                    pieces.append(samples[max(start - reached, 0) :])
                    reached += len(samples)
                held = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
                first = reached - len(held)
                mono = _mono(held[: stop - start], clips[index].channel, run.format.scale)
                yield index, mono, float(run.format.rate_hz)


def _batches(run: Run, spans: list[tuple[int, int, int]]) -> list[list[tuple[int, int, int]]]:
    """Spans that are best read in one pass. An MP3 can only be decoded from its start."""
    seeks = getattr(run.parts[0].recording.reader, "seeks", True)
    batches: list[list[tuple[int, int, int]]] = []
    reached = 0
    for span in spans:
        near = span[0] - reached < run.format.frames(_READ_THROUGH_S)
        if not batches or not (near or (not seeks and span[0] - reached <= run.locate(span[0]).frame)):
            batches.append([])
        batches[-1].append(span)
        reached = max(reached, span[1])
    return batches


def _mono(samples: np.ndarray, channel: int | None, scale: float) -> np.ndarray:
    if channel is not None or samples.shape[1] == 1:
        mono = samples[:, channel or 0].astype(np.float32)
    else:
        mono = samples.mean(axis=1, dtype=np.float32)
    mono[~np.isfinite(mono)] = 0
    mono *= np.float32(scale)
    return mono
