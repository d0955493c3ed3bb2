"""A watch as a submission to NOAA's Passive Acoustic Reporting System. Each source is one deployment."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from itertools import chain, islice, pairwise
from math import ceil, floor
from operator import itemgetter
from typing import Any, NamedTuple, TextIO

import numpy as np

from monitord.errors import InputError, UsageError
from monitord.offline.reports.calls import judged, standing_calls
from monitord.offline.reports.effort import Effort
from monitord.offline.reports.pars_codes import COLUMNS, MOBILE_PLATFORMS, OPTIONAL, call_type, sound_source
from monitord.offline.reports.period import Period, iso, seconds
from monitord.offline.reports.sheets import write_table
from monitord.record.archive import SPAN_S
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.settings import nearest
from monitord.stream.blocks import Format
from monitord.stream.intervals import Interval, intersect, total, union

Row = dict[str, Any]

_ROW_S = 3600
_DAY_S = 86400
"""NOAA files a row under the day that it starts on, so none may cross midnight."""
_MEASURED = ("monitoring_", "analysis_start", "analysis_end", "analysis_sound", "detection_", "localization_")
_SETTABLE = [
    name for name in (*COLUMNS["metadata"], *COLUMNS["detectiondata"]) if not name.startswith(_MEASURED)
]


class Heard(NamedTuple):
    time_s: float
    confirmed: bool


def _stamp(time_s: float) -> str:
    return f"{iso(time_s)[:19]}Z"


def _number(text: str) -> str | float:
    """So that a western longitude is not taken for a formula."""
    try:
        return float(text) if text.startswith("-") else text
    except ValueError:
        return text


def _cuts(extent: Interval, step_s: int) -> set[int]:
    start_s, end_s = map(int, extent)
    return {start_s, end_s, *range(ceil(start_s / step_s) * step_s, end_s, step_s)}


def _extent(ledger: Ledger, period: Period, epochs: list[Message]) -> tuple[int, int]:
    """A source's whole seconds. Its records stand in for a bound that is missing or yet to come."""
    start_s = floor(seconds(period.since or min(epoch["time"] for epoch in epochs)))
    if period.until and seconds(period.until) <= time.time():
        return start_s, ceil(seconds(period.until))
    own: dict[str, Any] = {"source": epochs[0]["source"], "until": period.until}
    rows = ledger.rows("certificate", "detection", since=iso(start_s), **own)
    latest_s = seconds(max((row.time or "" for row in rows), default=iso(start_s - 1)))
    spans = ledger.select("certificate", since=iso(latest_s - 2 * SPAN_S), **own)
    end_s = max([floor(latest_s) + 1, *(ceil(seconds(span["end"])) for span in spans)])
    return start_s, min(end_s, ceil(seconds(period.until))) if period.until else end_s


class Pars:
    def __init__(self, ledger: Ledger, period: Period, source: str | None, given: Mapping[str, str]) -> None:
        """`given` fills the columns that only the user knows."""
        for name in given.keys() - _SETTABLE:
            raise UsageError(
                f"{name!r} is no PARS column to set; the nearest is {nearest(name, _SETTABLE)!r}"
            )
        self._ledger, self._period = ledger, period
        self._given = {name: _number(text) for name, text in given.items()}
        dated: dict[str, list[Message]] = defaultdict(list)
        for epoch in filter(itemgetter("time"), ledger.select("epoch")):
            dated[epoch["source"]].append(epoch)
        if not dated:
            raise InputError("PARS needs dates, and this watch has no recording with one")
        self._version = f"monitord {version('monitord')}"
        self._alone = len(dated) == 1
        self._extents = {
            name: _extent(ledger, period, dated[name]) for name in dated if source in (None, name)
        }
        self._epochs: dict[str, list[Message]] = {}
        """By source: those that reach into the period."""
        for name, (start_s, end_s) in sorted(self._extents.items()):
            earlier = [epoch for epoch in dated[name] if seconds(epoch["time"]) <= start_s]
            within = [epoch for epoch in dated[name] if start_s < seconds(epoch["time"]) < end_s]
            if start_s < end_s and (earlier or within):
                self._epochs[name] = [*earlier[-1:], *within]
        if not self._epochs:
            raise InputError("this watch has nothing on record in that period")
        if "deployment_code" in given and len(self._epochs) > 1:
            raise UsageError("each source is a deployment of its own; choose one with --source")

    def tables(self) -> dict[str, Iterator[Row]]:
        tables = {
            "metadata": map(self._metadata, self._epochs),
            "detectiondata": chain.from_iterable(map(self._detections, self._epochs)),
        }
        platform = self._given.get("deployment_platform_type_code")
        if platform in MOBILE_PLATFORMS or (not platform and any(self._fixes())):
            tables["gpsdata"] = (
                {**fix, "deployment_code": self._code(source), "datetime": f"{fix['time'][:19]}Z"}
                for source in self._epochs
                for fix in self._fixes()
            )
        return tables

    def write(self, out: TextIO, table: str) -> list[str]:
        """Write one table, and return the required columns that are blank in any row."""
        required, blank = [name for name in COLUMNS[table] if not name.startswith(OPTIONAL)], set[str]()

        def checked(row: Row) -> Row:
            blank.update(name for name in required if row.get(name) in (None, ""))
            return row

        write_table(out, COLUMNS[table], map(checked, self.tables()[table]))
        return [name for name in required if name in blank]

    def _fixes(self) -> Iterator[Message]:
        return (fix for fix in self._period.select(self._ledger, "fix") if fix["time"])

    def _code(self, source: str) -> Any:
        return self._given.get("deployment_code") or f"{self._epochs[source][-1]['station']}_{source}"

    def _metadata(self, source: str) -> Row:
        fmt = Format.from_json(self._epochs[source][-1]["format"])
        calls = self._ledger.select("detection", source=source, since=self._period.since)
        placed = (each for each in chain(islice(calls, 10), self._fixes()) if each["latitude"] is not None)
        place = next(placed, {})
        return {
            "deployment_code": self._code(source),
            "monitoring_start_datetime": _stamp(self._extents[source][0]),
            "monitoring_end_datetime": _stamp(self._extents[source][1]),
            "deployment_latitude": place.get("latitude"),
            "deployment_longitude": place.get("longitude"),
            "recording_duration_secs": SPAN_S,
            "recording_interval_secs": SPAN_S,
            "recording_sample_rate_khz": float(fmt.rate_hz) / 1000,
            # Wider samples hold a converter's bits and some padding; only the user knows how many.
            "recording_bit_depth": 16 if np.dtype(fmt.dtype).itemsize == 2 else None,
            "recording_n_channels": fmt.channels,
            "recording_timezone": "UTC",
            **self._given,
        }

    def _calls(self, source: str, day: Period) -> dict[str, list[Heard]]:
        """By the code of the species."""
        calls = defaultdict(list)
        for call, verdict in standing_calls(self._ledger, day):
            if call["source"] == source:
                heard = Heard(seconds(call["start"]), verdict.review == "confirmed")
                calls[sound_source(verdict.species)].append(heard)
        for each, verdict in judged(self._ledger, day, "operation"):
            if each["action"] == "heard" and verdict.review != "rejected":
                # An operator does not say on which source, so among several it is certain for none.
                calls[sound_source(verdict.species)].append(Heard(seconds(each["time"]), self._alone))
        return calls

    def _detections(self, source: str) -> Iterator[Row]:
        """A day at a time, so that memory does not grow with the watch."""
        by_code: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, about in chain.from_iterable(epoch["criteria"].items() for epoch in self._epochs[source]):
            by_code[sound_source(about["species"])][name] = about
        for extent in pairwise(sorted(_cuts(self._extents[source], _DAY_S))):
            day = Period(iso(extent[0]), iso(extent[1]))
            effort, calls = Effort(self._ledger, day), self._calls(source, day)
            for code in sorted({*by_code, *calls}):
                analysis = self._analysis(source, code, own := by_code[code])
                what = {"detection_sound_source_code": code, "detection_call_type_code": call_type(code, own)}
                heard = union(span for name in own for span in effort.heard(source, name))
                for row in _results(heard, sorted(calls[code]), extent):
                    yield analysis | row | (what if "detection_n_validated" in row else {})

    def _analysis(self, source: str, code: str, detectors: dict[str, Any]) -> Row:
        epoch = self._epochs[source][-1]
        rate_hz = float(Format.from_json(epoch["format"]).rate_hz)
        edges_hz = [edge for about in detectors.values() for edge in about["band_hz"]] or [0, rate_hz / 2]
        return {
            "deployment_code": self._code(source),
            "analysis_sound_source_codes": code,
            "analysis_start_datetime": _stamp(self._extents[source][0]),
            "analysis_end_datetime": _stamp(self._extents[source][1]),
            "analysis_sample_rate_khz": rate_hz / 1000,
            "analysis_min_frequency_khz": min(edges_hz) / 1000,
            "analysis_max_frequency_khz": min(max(edges_hz), rate_hz / 2) / 1000,
            "analysis_processing_code": "REAL_TIME" if epoch["live"] else "POST_PROCESSED",
            "analysis_protocol_reference": f"monitord: {', '.join(detectors) or 'named by the operator'}",
            "analysis_detector_code": "OTHER" if detectors else "MANUAL",
            "analysis_detector_version": self._version,
            **self._given,
        }


def _results(heard: list[Interval], calls: list[Heard], extent: tuple[int, int]) -> Iterator[Row]:
    """Rows that tile the extent in whole seconds. A second that any gap touches is not available."""
    effort = union((ceil(start), floor(end)) for start, end in intersect(heard, [extent]))
    usable = union([*effort, *((floor(call.time_s), floor(call.time_s) + 1) for call in calls)])
    edges = sorted({*extent, *(edge for span in usable for edge in _cuts(span, _ROW_S))})
    for start_s, end_s in pairwise(edges):
        first, last = (bisect_left(calls, (edge,)) for edge in (start_s, end_s))
        near = effort[max(bisect_left(effort, (start_s,)) - 1, 0) : bisect_left(effort, (end_s,))]
        effort_s = round(total(intersect(near, [(start_s, end_s)])))
        row: Row = {
            "detection_start_datetime": _stamp(start_s),
            "detection_end_datetime": _stamp(end_s),
            "detection_effort_secs": effort_s,
            "detection_result_code": "NOT_DETECTED" if effort_s else "NOT_AVAILABLE",
        }
        if last > first:
            validated = sum(call.confirmed for call in calls[first:last])
            result = "DETECTED" if validated else "POSSIBLY_DETECTED"
            row |= {"detection_n_validated": validated, "detection_result_code": result}
        yield row
