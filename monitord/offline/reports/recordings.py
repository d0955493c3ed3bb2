"""Which file a user would open to hear a frame: the file that was read, or else the archive's."""

import re
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from math import inf
from pathlib import Path

from monitord.offline.reports.period import Period, seconds
from monitord.record.archive import ARCHIVE, CLIPS, epoch_folder
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.stream.blocks import Format
from monitord.stream.segments import list_segments


@dataclass(frozen=True)
class Piece:
    """The epoch's frames from `frame` to `end_frame` are those of `path` from `file_frame`."""

    path: Path
    """Of a file that was read, as its record gives it: with a fingerprint that `named` takes off."""
    format: Format
    frame: int
    end_frame: int
    file_frame: int
    time_s: float | None

    def offset_s(self, frame: int) -> float:
        return self.format.seconds(self.file_frame + frame - self.frame)


def named(path: Path) -> Path:
    return Path(re.sub(r"@[0-9a-f]{8}$", "", str(path)))


class Recordings:
    def __init__(self, data_dir: Path, ledger: Ledger, period: Period, source: str | None = None) -> None:
        inputs: dict[tuple[str, int], list[Message]] = defaultdict(list)
        for each in ledger.select("input", source=source):
            inputs[each["source"], each["epoch"]].append(each)
        self._pieces: dict[tuple[str, int], list[Piece]] = {}
        for epoch in sorted(ledger.select("epoch", source=source), key=lambda epoch: epoch["source"]):
            key, fmt = (epoch["source"], epoch["epoch"]), Format.from_json(epoch["format"])
            pieces = (
                _read(inputs[key], fmt, last_frame(ledger, epoch))
                if key in inputs
                else _kept(data_dir, key, fmt)
            )
            self._pieces[key] = pieces
        self.lengths_s = self._lengths(period)
        """The files that reach into the period, in order."""

    def _lengths(self, period: Period) -> dict[Path, float]:
        since_s, until_s = (
            seconds(period.since) if period.since else -inf,
            seconds(period.until) if period.until else inf,
        )
        lengths_s: dict[Path, float] = defaultdict(float)
        wanted = set()
        for piece in (piece for pieces in self._pieces.values() for piece in pieces):
            lengths_s[piece.path] = max(lengths_s[piece.path], piece.offset_s(piece.end_frame))
            covers_s = piece.format.seconds(piece.end_frame - piece.frame)
            if (not period.since and not period.until) or (
                piece.time_s is not None and since_s - covers_s < piece.time_s < until_s
            ):
                wanted.add(piece.path)
        return {path: length_s for path, length_s in lengths_s.items() if path in wanted}

    def holding(self, call: Message) -> Piece | None:
        pieces = self._pieces.get((call["source"], call["epoch"]), [])
        index = bisect_right(pieces, call["start_frame"], key=lambda piece: piece.frame) - 1
        if index < 0 or call["start_frame"] >= pieces[index].end_frame:
            return None
        return pieces[index] if pieces[index].path in self.lengths_s else None


def last_frame(ledger: Ledger, epoch: Message) -> int:
    """How far the epoch got."""
    later = {"source": epoch["source"], "after_seq": epoch["seq"]}
    if following := next(ledger.select("epoch", **later), None):
        return following["previous_frames"]
    lasts = [
        next(ledger.select(kind, newest_first=True, **later), None) for kind in ("certificate", "detection")
    ]
    return max((last["end_frame"] for last in lasts if last), default=0)


def _read(inputs: list[Message], fmt: Format, end_frame: int) -> list[Piece]:
    ends = [*(each["frame"] for each in inputs[1:]), max(end_frame, inputs[-1]["frame"])]
    return [
        Piece(
            Path(each["file"]),
            fmt,
            each["frame"],
            end,
            each["file_frame"],
            each["time"] and seconds(each["time"]),
        )
        for each, end in zip(inputs, ends, strict=True)
    ]


def _kept(data_dir: Path, key: tuple[str, int], fmt: Format) -> list[Piece]:
    folders = [epoch_folder(data_dir.resolve(), *key, shelf) for shelf in (ARCHIVE, CLIPS)]
    segments = sorted(
        (one for folder in folders for one in list_segments(folder, fmt)), key=lambda one: one.start_frame
    )
    return [
        Piece(
            one.path,
            fmt,
            one.start_frame,
            one.start_frame + one.frames(),
            0,
            one.time_ns and one.time_ns / 1e9,
        )
        for one in segments
    ]
