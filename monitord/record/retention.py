"""Makes room on the disk: the oldest samples go first, and the clips around calls last."""

import heapq
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat

from monitord.errors import InputError
from monitord.record.archive import ARCHIVE, CLIPS, Shelf, epoch_folder, samples_sha256, write_clip
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.settings import Settings
from monitord.stream.blocks import Format
from monitord.stream.intervals import intersect, union
from monitord.stream.segments import DESCRIPTION, Segment, read_format
from monitord.stream.times import DAY_S


class RetentionSettings(Settings):
    """The `[retention]` table."""

    min_free_gb: NonNegativeFloat | None = None
    """Samples are removed to keep this much free. By default 2 GB, or a twentieth of a smaller disk."""
    max_days: PositiveFloat | None = None
    """Samples archived longer ago are removed, except for the clips. By default age removes nothing."""
    clip_margin_s: NonNegativeFloat = 5.0
    warn_days: NonNegativeFloat = 3.0

    def spare_bytes(self, data_dir: Path) -> int:
        """What may still be written before samples are removed. Negative if some must go now."""
        disk = shutil.disk_usage(data_dir)
        reserve = min(2e9, disk.total / 20) if self.min_free_gb is None else self.min_free_gb * 1e9
        return disk.free - int(reserve)


def days_until_full(spare_bytes: int, streams: Iterable[tuple[Format, float]]) -> float | None:
    """Each stream is a format and its speed. None where nothing is written at a known pace."""
    bytes_per_day = DAY_S * sum(float(fmt.frame_bytes * fmt.rate_hz) * speed for fmt, speed in streams)
    return round(max(spare_bytes, 0) / bytes_per_day, 2) if bytes_per_day else None


@dataclass(frozen=True)
class Stored:
    """A segment or a clip, and when it was written."""

    source: str
    epoch: int
    segment: Segment
    written_s: float

    @property
    def frames(self) -> tuple[int, int]:
        return self.segment.start_frame, self.segment.start_frame + self.segment.frames()


def _of_source(folder: Path, cursor: dict[str, Any] | None) -> Iterator[Stored]:
    for described in sorted(folder.glob(f"*/{DESCRIPTION}")):
        try:
            epoch, shelf = int(described.parent.name), Shelf(described.parent, read_format(described.parent))
        except (ValueError, InputError):
            continue  # Not ours to remove.
        for segment in shelf.segments:
            stored = Stored(folder.name, epoch, segment, segment.path.stat().st_mtime)
            if cursor is not None and not _replayed_past(stored, cursor):
                return
            yield stored


def _replayed_past(stored: Stored, cursor: dict[str, Any]) -> bool:
    if not cursor or stored.epoch != cursor["epoch"]:
        return bool(cursor) and stored.epoch < cursor["epoch"]
    return cursor["last"] or stored.frames[1] <= cursor["replay_frame"]


def removable(ledger: Ledger, shelf: str) -> Iterator[Stored]:
    """Oldest first. Samples that a restart would still need are never offered."""
    cursors, root = ledger.cursors(), ledger.path.parent / shelf
    sources = [
        _of_source(path, cursors.get(path.name, {}) if shelf == ARCHIVE else None) for path in root.glob("*")
    ]
    return heapq.merge(*sources, key=lambda stored: stored.written_s)


def keep_clips(data_dir: Path, stored: Stored, calls: list[Message], margin_s: float) -> list[dict[str, Any]]:
    """Copy out the stretches of a segment that lie around these calls, and describe them."""
    segment, (first, last) = stored.segment, stored.frames
    fmt, margin = segment.format, segment.format.frames(margin_s)
    around = union((call["start_frame"] - margin, call["end_frame"] + margin) for call in calls)
    stretches = [(int(start), int(end)) for start, end in intersect(around, [(first, last)])]
    clips, folder = [], epoch_folder(data_dir, stored.source, stored.epoch, CLIPS)
    for start, end in stretches:
        samples = segment.read(start - first, end - first)
        time_ns = segment.time_ns and segment.time_ns + fmt.nanoseconds(start - first)
        file = write_clip(folder, fmt, start, time_ns, samples).relative_to(data_dir).as_posix()
        clips.append(
            {"file": file, "start_frame": start, "end_frame": end, "sha256": samples_sha256(samples)}
        )
    return clips
