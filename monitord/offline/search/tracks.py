"""What there is to search: recordings, or the archives of watches, and the time that they lack."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from pathlib import Path

from monitord.offline.reports.recordings import last_frame
from monitord.offline.scan import epoch_of, gap_between, located
from monitord.pipeline.history import stored_epoch
from monitord.pipeline.records import whole_gap
from monitord.record.archive import ARCHIVE, CLIPS, epoch_folder
from monitord.record.ledger import LEDGER_FILE, Ledger
from monitord.record.messages import Message, Span
from monitord.sources.catalogue import Timing, catalogue
from monitord.sources.runs import Run
from monitord.stream.epoch import Epoch
from monitord.stream.health import SAMPLE_CAUSES

_NO_PLACE = {"file": None, "start_s": None, "end_s": None}


@dataclass(frozen=True)
class Track:
    """A run, whose frame 0 is the epoch's frame `origin`. Elsewhere in a search, frames are the epoch's."""

    run: Run
    epoch: Epoch
    origin: int = 0
    data_dir: Path | None = None

    @property
    def end_frame(self) -> int:
        return self.origin + self.run.frames

    def located(self, record: Span) -> Message:
        return located(record, self.run, (record.start_frame or 0) - self.origin)


@dataclass
class Holdings:
    tracks: list[Track] = field(default_factory=list)
    gaps: list[Message] = field(default_factory=list)
    """Time for which there are no samples."""
    problems: list[str] = field(default_factory=list)
    data_dirs: list[Path] = field(default_factory=list)


def gather(paths: Sequence[Path], timing: Timing) -> Holdings:
    watches = [path for path in paths if (path / LEDGER_FILE).is_file()]
    held = Holdings(data_dirs=list(dict.fromkeys(path.resolve() for path in watches)))
    for data_dir in held.data_dirs:
        _add_watch(held, data_dir, timing)
    found = catalogue([path for path in paths if path not in watches], timing)
    held.problems += found.unreadable
    for _, runs in groupby(found.runs, lambda run: run.stream):
        tracks = [Track(run, epoch_of(run, number)) for number, run in enumerate(runs)]
        held.tracks += tracks
        for old, new in pairwise(tracks):
            held.gaps += gap_between(old.run, old.epoch, old.end_frame, new.run.before, new.epoch)
    return held


def _add_watch(held: Holdings, data_dir: Path, timing: Timing) -> None:
    """Faults of the samples are found again by reading them, so only the ledger's other gaps are taken."""
    with Ledger(data_dir) as ledger:
        for start in ledger.select("epoch"):
            epoch, known_frames = stored_epoch(ledger, start), last_frame(ledger, start) or 0
            tracks = _stored(held, data_dir, epoch, timing)
            held.tracks += tracks
            held.gaps += _missing(epoch, tracks, known_frames)
        latest = {gap["gap_id"]: gap for gap in ledger.select("gap")}
        outages = (
            gap for gap in latest.values() if gap["cause"] not in SAMPLE_CAUSES and not gap["detectors"]
        )
        held.gaps += ({**gap, **_NO_PLACE} for gap in outages)


def _stored(held: Holdings, data_dir: Path, epoch: Epoch, timing: Timing) -> list[Track]:
    """The archive's runs, and the clips that retention kept of what it removed."""
    folders = (epoch_folder(data_dir, epoch.source, epoch.number, shelf) for shelf in (ARCHIVE, CLIPS))
    found = catalogue([folder for folder in folders if any(folder.glob("*_f*"))], timing)
    held.problems += found.unreadable
    tracks: list[Track] = []
    for run in found.runs:
        if (origin := run.parts[0].recording.archive_frame) is None:
            held.problems.append(f"{run.locate(0).path}: not a segment of this archive")
        else:
            tracks.append(Track(run, epoch, origin, data_dir))
    apart: list[Track] = []
    for track in sorted(tracks, key=lambda track: (track.origin, -track.end_frame)):
        # A clip is written just before its segment is removed, so for a moment both are there.
        if not apart or track.end_frame > apart[-1].end_frame:
            apart.append(track)
    return apart


def _missing(epoch: Epoch, tracks: list[Track], known_frames: int) -> Iterator[Message]:
    ends, starts = [0, *(track.end_frame for track in tracks)], [*(t.origin for t in tracks), known_frames]
    for frames in zip(ends, starts, strict=True):
        if frames[0] < frames[1]:
            gap = whole_gap(epoch, "missing file", frames, detail="the archive does not hold these samples")
            yield {**gap.message(), **_NO_PLACE}
