"""Cuts a track into stretches on a fixed grid, and turns the samples of one into what is searched."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from monitord.detect.matching import FLAT
from monitord.detect.whitening import Whitener
from monitord.errors import InputError
from monitord.offline.search.query import Conditioning
from monitord.offline.search.tracks import Track
from monitord.pipeline.search import step_frames
from monitord.sources.runs import Run
from monitord.stream.blocks import Block
from monitord.stream.health import Fault, Faults, Health
from monitord.stream.resample import Resampler

STRETCH_S = 3600
STRETCH_SAMPLES = 1 << 27
LEAST_LEAD_INS = 6


@dataclass(frozen=True)
class Stretch:
    """The grid does not move as an archive grows or is trimmed, so the other stretches stay as they were."""

    run: Run
    """Only the files that are read. Its frame 0 is the native frame `origin`."""
    origin: int
    read: range
    owned: range
    """The native frames whose faults are this stretch's to report."""
    conditioning: Conditioning
    frames: range
    """At the working rate, with room for the last windows. Those beyond the track's ends are zeros."""
    end_start: int
    """Windows from this one on belong to the next stretch."""
    identity: list[object]
    """It changes with anything that could change the frames."""


def stretches(track: Track, conditioning: Conditioning) -> Iterator[Stretch]:
    fmt, whitening = track.run.format, conditioning.whitening
    resampler = Resampler(fmt, conditioning.rate_hz, 0, FLAT)
    native, overhang = resampler.native_frame, conditioning.longest // 4
    settling = resampler.lead_in_frames + Health(fmt).lead_in_frames
    lead_in = Whitener(whitening, float(conditioning.rate_hz), 1).lead_in_frames
    usual = min(int(STRETCH_S * conditioning.rate_hz), STRETCH_SAMPLES // fmt.channels // resampler.ratio)
    step = max(usual, LEAST_LEAD_INS * (lead_in + conditioning.longest))
    low, high = (math.ceil(frame / resampler.ratio) for frame in (track.origin, track.end_frame))
    starts = list(accumulate((part.frames for part in track.run.parts), initial=track.origin))
    for first in range(low // step * step, max(high, low + 1), step):
        end = first + step
        frames = range(
            low - overhang if first <= low else first, min(end + conditioning.longest, high + overhang)
        )
        read = range(
            max(native(first - lead_in) - settling, track.origin),
            min(native(frames.stop + whitening.warm) + settling, track.end_frame),
        )
        since, until = np.searchsorted(starts, [read.start + 1, read.stop]) - (1, 0)
        run = Run(track.run.stream, None, track.run.parts[since:until])
        owned = range(
            track.origin if first <= low else native(first), track.end_frame if end >= high else native(end)
        )
        identity = [run.identity(), starts[since], *map(repr, (read, owned, frames, conditioning))]
        yield Stretch(run, starts[since], read, owned, conditioning, frames, end, identity)


@dataclass
class Conditioner:
    """Iterate for the stretch's frames. Then `faults` and `problems` say what could not be heard or read."""

    stretch: Stretch
    faults: list[Fault] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[np.ndarray]:
        wanted, channels = self.stretch.frames, self.stretch.run.format.channels
        done = wanted.start
        for first, frames in self._whitened():
            if done < first < wanted.stop:
                yield np.zeros((first - done, channels), np.float32)
                done = first
            if len(frames := frames[done - first : max(wanted.stop - first, 0)]):
                done += len(frames)
                yield frames
        yield np.zeros((wanted.stop - done, channels), np.float32)

    def _whitened(self) -> Iterator[tuple[int, np.ndarray]]:
        """Pieces, each with its first frame."""
        fmt, conditioning = self.stretch.run.format, self.stretch.conditioning
        resampler = Resampler(fmt, conditioning.rate_hz, self.stretch.read.start, FLAT)
        whitener = Whitener(
            conditioning.whitening, float(conditioning.rate_hz), fmt.channels, resampler.end_frame
        )

        def pieces() -> Iterator[np.ndarray]:
            for block in self._checked():
                yield from whitener.push(resampler.push(block))
            yield from whitener.push(resampler.flush())
            yield from whitener.flush()

        for piece in pieces():
            yield whitener.end_frame - len(piece), piece

    def _checked(self) -> Iterator[Block]:
        owned = self.stretch.owned
        faults, changes = Faults(self.stretch.run.format.channels, owned.start), []
        for block, codes in self._native():
            changes += faults.push(block, codes)
            if len(block.samples):
                yield block
        for fault in [*changes, *faults.close(self.stretch.read.stop)]:
            if fault.end_frame is not None and fault.start_frame < owned.stop:
                # Here, samples are lost only where a file cannot be read.
                cause = "missing file" if fault.cause == "overload" else fault.cause
                self.faults.append(replace(fault, cause=cause, end_frame=min(fault.end_frame, owned.stop)))

    def _native(self) -> Iterator[tuple[Block, np.ndarray | None]]:
        run, read = self.stretch.run, self.stretch.read
        health, frame, step = Health(run.format, read.start), read.start, step_frames(run.format)
        part_end = self.stretch.origin
        for part in run.parts:
            shift = part.first - part_end
            part_end += part.frames
            end = min(part_end, read.stop)
            try:
                for capture in part.captures(frame + shift, end + shift, run.format.seconds(step)):
                    frame += len(capture.samples)
                    yield health.push(capture.samples)
            except InputError as error:
                self.problems.append(str(error))
            yield from (health.lose(min(step, end - lost)) for lost in range(frame, end, step))
            frame = end
        yield health.flush()
