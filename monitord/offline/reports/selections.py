"""Calls as Raven selection tables and Audacity label tracks, timed by the audio files that hold them."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import TextIO

from monitord.offline.reports.calls import standing_calls
from monitord.offline.reports.period import Period
from monitord.offline.reports.recordings import Recordings
from monitord.offline.reports.sheets import cell, write_table
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.watch.reviews import Verdict

log = logging.getLogger(__name__)

_RAVEN_COLUMNS = (
    "Selection",
    "View",
    "Channel",
    "Begin Time (s)",
    "End Time (s)",
    "Low Freq (Hz)",
    "High Freq (Hz)",
    "Begin File",
    "Begin Path",
    "File Offset (s)",
    "Annotation",
    "Review",
    "Detector",
    "Score",
    "UTC",
    "Record",
)


@dataclass(frozen=True)
class Selection:
    call: Message
    verdict: Verdict
    path: Path
    offset_s: float
    """Into `path`."""
    length_s: float
    file_start_s: float = 0.0
    """Where `path` begins among the files that are opened with it."""

    @property
    def times_s(self) -> tuple[float, float]:
        start_s = self.file_start_s + self.offset_s
        return start_s, start_s + self.length_s


def write_raven(out: TextIO, selections: Iterable[Selection]) -> None:
    def row(number: int, each: Selection) -> dict[str, object]:
        call = each.call
        times = (f"{time_s:.6f}" for time_s in each.times_s)
        place = each.path.name, str(each.path), f"{each.offset_s:.6f}"
        about = each.verdict.species, each.verdict.review, call["detector"], round(call["score"], 4)
        band = float(call["low_hz"]), float(call["high_hz"])
        cells = (
            number,
            "Spectrogram 1",
            call["channel"] + 1,
            *times,
            *band,
            *place,
            *about,
            call["start"],
            call["id"],
        )
        return dict(zip(_RAVEN_COLUMNS, cells, strict=True))

    write_table(out, _RAVEN_COLUMNS, (row(*pair) for pair in enumerate(selections, 1)), "\t")


def write_audacity(out: TextIO, selections: Iterable[Selection]) -> None:
    for each in selections:
        start_s, end_s = each.times_s
        out.write(f"{start_s:.6f}\t{end_s:.6f}\t{cell(each.verdict.species)}\n")
        out.write(f"\\\t{each.call['low_hz']:.6f}\t{each.call['high_hz']:.6f}\n")


WRITERS: dict[str, tuple[Callable[[TextIO, Iterable[Selection]], None], str]] = {
    "raven": (write_raven, ".Table.1.selections.txt"),
    "audacity": (write_audacity, ".labels.txt"),
}


class Selections:
    def __init__(self, data_dir: Path, ledger: Ledger, period: Period, source: str | None) -> None:
        self._recordings = Recordings(data_dir, ledger, period, source)
        self._calls = (pair for pair in standing_calls(ledger, period) if source in (None, pair[0]["source"]))

    def _placed(self) -> Iterator[Selection]:
        lost = 0
        for call, verdict in self._calls:
            if piece := self._recordings.holding(call):
                length_s = piece.format.seconds(call["end_frame"] - call["start_frame"])
                yield Selection(call, verdict, piece.path, piece.offset_s(call["start_frame"]), length_s)
            else:
                lost += 1
        if lost:
            log.warning("calls left out because their samples are no longer kept: %s; csv lists them", lost)

    def write_sequence(self, out: TextIO, name: str) -> None:
        """One table for all the files, opened end to end."""
        lengths_s = self._recordings.lengths_s
        starts_s = dict(zip(lengths_s, accumulate(lengths_s.values(), initial=0.0), strict=False))
        if len(paths := list(lengths_s)) > 1:
            log.info(
                "times run through %s files end to end, from %s to %s; --folder writes a table for each",
                *(len(paths), paths[0], paths[-1]),
            )
        WRITERS[name][0](out, (replace(each, file_start_s=starts_s[each.path]) for each in self._placed()))

    def write_each(self, folder: Path, name: str) -> int:
        """One table for each file that holds a call, and how many that makes."""
        (write, suffix), by_file = WRITERS[name], defaultdict(list)
        for each in self._placed():
            by_file[each.path].append(each)
        stems: Counter[str] = Counter()
        for path, selections in by_file.items():
            stems[path.stem] += 1
            stem = path.stem if stems[path.stem] == 1 else f"{path.stem}.{stems[path.stem]}"
            with (folder / f"{stem}{suffix}").open("w", encoding="utf-8", newline="") as out:
                write(out, selections)
        return len(by_file)
