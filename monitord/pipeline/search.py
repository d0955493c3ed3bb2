"""An epoch's samples in; its calls, counts and faults out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from monitord.detect.base import Call, Criterion, Findings
from monitord.detect.presets import build
from monitord.stream.blocks import Block, Format
from monitord.stream.health import Fault, Faults, Health

_STEP_S = 10.0
_STEP_BYTES = 32 * 2**20


def step_frames(fmt: Format) -> int:
    """The most frames to search at once: enough to be quick, and few enough to bound memory."""
    return max(1, min(fmt.frames(_STEP_S), _STEP_BYTES // fmt.frame_bytes))


@dataclass(frozen=True)
class Step:
    block: Block
    faults: list[Fault]
    found: list[tuple[Criterion, Findings]]


class Search:
    """Reports what lies from `from_frame` to `until_frame`, exactly as a search of the whole epoch would.

    Feed it from `fed_frame`, which starts a lead-in earlier, until it is `done` or the epoch ends.
    """

    def __init__(
        self,
        fmt: Format,
        criteria: Sequence[Criterion],
        from_frame: int = 0,
        until_frame: int | None = None,
        *,
        exhaustive: bool = False,
    ) -> None:
        self.from_frame, self.until_frame = from_frame, until_frame
        self._health = Health(fmt)
        self._detectors = [build(criterion, fmt, 0, exhaustive) for criterion in criteria]
        self.lead_in_frames = self._health.lead_in_frames + max(
            (detector.lead_in_frames for detector in self._detectors), default=0
        )
        self.fed_frame = self.searched_frame = max(from_frame - self.lead_in_frames, 0)
        if self.fed_frame:
            self._health = Health(fmt, self.fed_frame)
            self._detectors = [build(criterion, fmt, self.fed_frame, exhaustive) for criterion in criteria]
        self.faults = Faults(fmt.channels, from_frame)
        self._channels = fmt.channels
        self._ended = False

    def resume_faults(self, frame: int, still_open: Iterable[Fault]) -> None:
        """Faults before this frame are on record already."""
        self.faults = Faults(self._channels, frame, still_open)

    @property
    def settled_frame(self) -> int:
        if self._ended:
            return self.fed_frame
        return min([self.searched_frame, *(detector.settled_frame for detector in self._detectors)])

    @property
    def done(self) -> bool:
        return self._ended or (self.until_frame is not None and self.settled_frame >= self.until_frame)

    def too_short(self) -> list[str]:
        """After the flush: the detectors for which the epoch held no whole window."""
        return [item.criterion.name for item in self._detectors if 0 < self.fed_frame < item.min_frames]

    def push(self, samples: np.ndarray) -> Step:
        self.fed_frame += len(samples)
        return self._step(*self._health.push(samples))

    def lose(self, frames: int) -> Step:
        """Pass over frames that are gone."""
        self.fed_frame += frames
        return self._step(*self._health.lose(frames))

    def flush(self) -> Step:
        self._ended = True
        return self._step(*self._health.flush())

    def _step(self, block: Block, codes: np.ndarray | None) -> Step:
        self.searched_frame = block.end_frame
        faults = self.faults.push(block, codes)
        found = []
        for detector in self._detectors:
            findings = detector.push(block) if len(block.samples) else Findings()
            if self._ended:
                findings.extend(detector.flush())
            found.append((detector.criterion, self._in_range(findings)))
        if self._ended:
            faults += self.faults.close(self.fed_frame)
        return Step(block, faults, found)

    def _in_range(self, findings: Findings) -> Findings:
        """A window may overhang an end of the epoch. It then counts under the nearest frame."""
        last = self.fed_frame - 1
        wanted = range(self.from_frame, self.fed_frame if self.until_frame is None else self.until_frame)
        calls = [replace(call, frame=min(max(int(call.frame), 0), last)) for call in findings.calls]
        tallies = [(min(max(int(frame), 0), last), counts) for frame, counts in findings.tallies]
        return Findings(
            [call for call in calls if call.frame in wanted], [item for item in tallies if item[0] in wanted]
        )


def warm_up(fmt: Format, criteria: Sequence[Criterion]) -> None:
    """Compile or load every kernel now, so that the first real call does not wait for it."""
    shape = (min(fmt.frames(3), step_frames(fmt)), fmt.channels)
    noise = np.random.default_rng(0).integers(-1000, 1000, shape, np.int16).astype(fmt.dtype)
    search = Search(fmt, criteria)
    search.push(noise)
    search.flush()


def find_calls(samples: np.ndarray, fmt: Format, criterion: Criterion) -> list[Call]:
    """Every call in a recording that is in memory, set aside or not."""
    search, size = Search(fmt, [criterion]), step_frames(fmt)
    samples = samples.reshape(len(samples), fmt.channels)
    found = [search.push(samples[at : at + size]).found for at in range(0, len(samples), size)]
    return [call for [(_, findings)] in [*found, search.flush().found] for call in findings.calls]
