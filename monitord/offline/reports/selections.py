"""Calls as Raven selection tables and Audacity label tracks, timed by the audio files that hold them."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, TextIO

from monitord.offline.reports.calls import standing_calls
from monitord.offline.reports.period import Period
from monitord.offline.reports.recordings import Recordings, named
from monitord.offline.reports.sheets import cell
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.watch.reviews import Verdict

log = logging.getLogger(__name__)

RAVEN_PLACE = (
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
)
_RAVEN_COLUMNS = (*RAVEN_PLACE, "Annotation", "Review", "Detector", "Score", "UTC", "Record")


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


def raven_text(text: str) -> str:
    """Raven and Audacity know no quoting, and other readers would take a quotation mark for it."""
    return cell(text.replace('"', "'"))


def raven_place(
    number: int, channel: int, times_s: Sequence[float], band_hz: Sequence[float], path: Path, offset_s: float
) -> list[str]:
    """The cells under RAVEN_PLACE."""
    return [
        *(str(number), "Spectrogram 1", str(channel + 1)),
        *(f"{time_s:.6f}" for time_s in times_s),
        *(str(float(hz)) for hz in band_hz),
        *(raven_text(path.name), raven_text(str(path)), f"{offset_s:.6f}"),
    ]


def _raven(number: int, each: Selection) -> str:
    call, band_hz = each.call, (each.call["low_hz"], each.call["high_hz"])
    cells = [
        *raven_place(number, call["channel"], each.times_s, band_hz, named(each.path), each.offset_s),
        *(raven_text(each.verdict.species), each.verdict.review, call["detector"], f"{call['score']:.4f}"),
        *(call["start"] or "", call["id"]),
    ]
    return "\t".join(map(str, cells)) + "\n"


def _audacity(_: int, each: Selection) -> str:
    start_s, end_s = each.times_s
    label = f"{start_s:.6f}\t{end_s:.6f}\t{raven_text(each.verdict.species)}\n"
    return f"{label}\\\t{each.call['low_hz']:.6f}\t{each.call['high_hz']:.6f}\n"


class Layout(NamedTuple):
    header: str
    lines: Callable[[int, Selection], str]
    """Of a selection, given its number."""
    suffix: str


LAYOUTS = {
    "raven": Layout("\t".join(_RAVEN_COLUMNS) + "\n", _raven, ".Table.1.selections.txt"),
    "audacity": Layout("", _audacity, ".labels.txt"),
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

    def write_sequence(self, out: TextIO, layout: Layout) -> None:
        """One table for all the files, opened end to end."""
        lengths_s = self._recordings.lengths_s
        starts_s = dict(zip(lengths_s, accumulate(lengths_s.values(), initial=0.0), strict=False))
        if len(paths := list(lengths_s)) > 1:
            log.info(
                "times run through %s files end to end, from %s to %s; --folder writes a table for each",
                *(len(paths), named(paths[0]), named(paths[-1])),
            )
        out.write(layout.header)
        for number, each in enumerate(self._placed(), 1):
            out.write(layout.lines(number, replace(each, file_start_s=starts_s[each.path])))

    def write_each(self, folder: Path, layout: Layout) -> int:
        """One table for each file that holds a call, and how many that makes."""
        tables: dict[Path, Path] = {}
        stems, numbers = Counter[str](), Counter[Path]()
        for path, selections in groupby(self._placed(), attrgetter("path")):
            if path not in tables:
                stems[stem := named(path).stem] += 1
                stem += f".{stems[stem]}" * (stems[stem] > 1)
                tables[path] = folder / f"{stem}{layout.suffix}"
                tables[path].write_text(layout.header, encoding="utf-8", newline="")
            with tables[path].open("a", encoding="utf-8", newline="") as out:
                for each in selections:
                    numbers[path] += 1
                    out.write(layout.lines(numbers[path], each))
        return len(tables)
