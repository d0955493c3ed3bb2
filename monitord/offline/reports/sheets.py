"""Tables for spreadsheets."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TextIO

from monitord.offline.reports.calls import judged
from monitord.offline.reports.effort import gap_records
from monitord.offline.reports.period import Period
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.text import printable
from monitord.watch.encounters import encounters

_FORMULA_SIGNS = tuple("=+-@＝＋－＠")


def cell(value: str | list[Any]) -> str:
    """Text on one line, that no spreadsheet takes for a formula."""
    if isinstance(value, list):
        value = " ".join(map(str, value))
    value = printable(value)
    return f"'{value}" if value.lstrip(' "').startswith(_FORMULA_SIGNS) else value


def write_table(out: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    # Where the list separator is a semicolon, a spreadsheet would cut unquoted text there into a new cell.
    plain = csv.writer(out, lineterminator="\n")
    quoted = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    plain.writerow(columns)
    for row in rows:
        cells = [cell(each) if isinstance(each, str | list) else each for each in map(row.get, columns)]
        (quoted if any(";" in each for each in cells if type(each) is str) else plain).writerow(cells)


def _calls(kind: str) -> Callable[[Ledger, Period], Iterator[Message]]:
    def rows(ledger: Ledger, period: Period) -> Iterator[Message]:
        notes = {each["target"]: each["note"] for each in period.reviews(ledger) if each["note"]}
        for call, verdict in judged(ledger, period, kind):
            yield {**call, **vars(verdict), "detected_as": call["species"], "note": notes.get(call["id"])}

    return rows


def _gaps(ledger: Ledger, period: Period) -> Iterator[Message]:
    """Each as it closes, and last those that are still open."""
    still_open = {}
    for gap in gap_records(ledger, period):
        still_open[gap["gap_id"]] = gap
        if not gap["open"]:
            del still_open[gap["gap_id"]]
            if not period.since or (gap["end"] or "") > period.since:
                yield {**gap, "duration_s": round(gap["steady_end_s"] - gap["steady_s"], 6)}
    yield from still_open.values()


def _operations(ledger: Ledger, period: Period) -> Iterator[Message]:
    for operation in period.select(ledger, "operation"):
        status = status_before(ledger, operation) or {}
        yield {**operation, "state": status.get("state"), "state_reason": status.get("reason")}


def status_before(ledger: Ledger, record: Message) -> Message | None:
    """What the operator was being shown when this was recorded."""
    return next(ledger.select("status", before_seq=record["seq"], newest_first=True), None)


_CALL_COLUMNS = (
    "start end species review source detector channel low_hz high_hz score assurance bearing_deg "
    "bearing_error_deg bearing_ambiguous true_bearing_deg position_m offset_m latitude longitude range_m "
    "whistle_type detected_as operator note epoch start_frame end_frame steady_s id seq"
)
TABLES: dict[str, tuple[str, Callable[[Ledger, Period], Iterable[Message]]]] = {
    "detections": (_CALL_COLUMNS, _calls("detection")),
    "set-aside": (f"reason {_CALL_COLUMNS}", _calls("set_aside")),
    "encounters": (
        "first_call last_call species review calls bearing_deg position_m latitude longitude encounter_id",
        lambda ledger, period: encounters(ledger, period.since, period.until),
    ),
    "gaps": ("start end duration_s source cause channels detectors detail steady_s gap_id", _gaps),
    "operations": (
        "time operator action state state_reason species range_m note steady_s id seq",
        _operations,
    ),
    "reviews": (
        "time operator verdict species range_m note target id seq",
        lambda ledger, period: period.select(ledger, "review"),
    ),
}


def write_csv(out: TextIO, ledger: Ledger, period: Period, table: str) -> None:
    columns, rows = TABLES[table]
    write_table(out, columns.split(), rows(ledger, period))
