"""NOAA's Passive Acoustic Reporting System, template 1.0. Each source is one deployment.

Columns and codes are those that NOAA's loader checks (github.com/NEFSC/READ-PSB-PACM, r/R/pars-validate.R).
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from itertools import pairwise
from math import ceil, floor
from typing import Any, NamedTuple, TextIO

import numpy as np

from monitord.errors import InputError, UsageError
from monitord.offline.reports.calls import standing_calls
from monitord.offline.reports.intervals import Interval, intersect, total, union
from monitord.offline.reports.logbook import Logbook
from monitord.offline.reports.period import Period, iso
from monitord.offline.reports.sheets import write_table
from monitord.record.archive import SPAN_S
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.settings import nearest
from monitord.stream.blocks import Format
from monitord.watch.reviews import Reviews

Row = dict[str, Any]

COLUMNS = {
    "metadata": (
        "deployment_organization_code deployment_code project_name site_code monitoring_start_datetime "
        "monitoring_end_datetime deployment_latitude deployment_longitude deployment_platform_type_code "
        "deployment_platform_id deployment_water_depth_m deployment_url dynamic_management_platform "
        "recording_device_depth_m recording_device_code recording_device_type_code recording_duration_secs "
        "recording_interval_secs recording_sample_rate_khz recording_bit_depth recording_n_channels "
        "recording_timezone points_of_contact project_funding"
    ).split(),
    "detectiondata": (
        "deployment_code analysis_organization_code analysis_sound_source_codes analysis_start_datetime "
        "analysis_end_datetime analysis_sample_rate_khz analysis_min_frequency_khz analysis_max_frequency_khz "
        "analysis_processing_code analysis_protocol_reference analysis_citations analysis_detector_code "
        "analysis_detector_version detection_start_datetime detection_end_datetime detection_effort_secs "
        "detection_sound_source_code detection_call_type_code detection_n_validated detection_result_code "
        "localization_method_code localization_latitude localization_longitude localization_distance_m"
    ).split(),
    "gpsdata": ["deployment_code", "datetime", "latitude", "longitude"],
}
_OPTIONAL = (
    "deployment_platform_id", "deployment_url", "dynamic_management_platform", "analysis_citations",
    "detection_sound_source_code", "detection_call_type_code", "detection_n_validated", "localization_",
)  # fmt: skip
"""Columns that begin like this may be blank."""

CODES = {
    "right whale": ("RIWH", "RW_UPCALL"),
    "fin whale": ("FIWH", "FIWH_20HZ"),
    "blue whale": ("BLWH", "BLWH_SONG"),
    "sei whale": ("SEWH", "SEWH_DS80HZ"),
    "humpback whale": ("HUWH", "HUWH_MIX"),
    "minke whale": ("MIWH", "MIWH_PT"),
    "sperm whale": ("SPWH", "OD_CLICK"),
    "harbour porpoise": ("HAPO", "OD_CLICK_NBHF"),
    "dolphin": ("UNDO", "OD_WHIS"),
}
MOBILE_PLATFORMS = ("DRIFTING_BUOY", "ELECTRIC_GLIDER", "TOWED_ARRAY", "WAVE_GLIDER")

_ROW_S = 3600
"""NOAA files a row under the day that it starts on, so none may cross midnight."""
_MEASURED = ("monitoring_", "analysis_start", "analysis_end", "analysis_sound", "detection_")


class Heard(NamedTuple):
    time_s: float
    confirmed: bool


def _stamp(time_s: float) -> str:
    return f"{iso(time_s)[:19]}Z"


def _check(given: Mapping[str, str]) -> None:
    settable = [
        name
        for table in ("metadata", "detectiondata")
        for name in COLUMNS[table]
        if not name.startswith(_MEASURED)
    ]
    for name in given:
        if name not in settable:
            raise UsageError(
                f"{name!r} is no PARS column that can be set; the nearest is {nearest(name, settable)!r}"
            )


def _number(text: str) -> str | float:
    """So that a western longitude is not taken for a formula."""
    try:
        return float(text) if text.startswith("-") else text
    except ValueError:
        return text


class Pars:
    def __init__(self, ledger: Ledger, period: Period, source: str | None, given: Mapping[str, str]) -> None:
        """`given` fills the columns that only the user knows."""
        _check(given)
        if not period.dated:
            raise InputError("PARS needs dates, and the recordings of this watch have none")
        self._ledger, self._period = ledger, period
        self._given = {name: _number(text) for name, text in given.items()}
        logbook = Logbook(ledger, period)
        self._effort = logbook.effort
        start_s, end_s = logbook.extent() or (0, 0)
        self._extent = floor(start_s), ceil(end_s)
        running = {name for name, _ in self._effort.spans}
        self._sources = sorted(name for name in running if source in (None, name))
        if "deployment_code" in given and len(self._sources) > 1:
            raise UsageError("each source is a deployment of its own; choose one with --source")
        self._calls: dict[str, dict[str, list[Heard]]] = defaultdict(lambda: defaultdict(list))
        self._places: dict[str, Message] = {}
        self._gather(alone=len(running) == 1)
        self._fixes = list(period.select(ledger, "fix"))

    def _gather(self, alone: bool) -> None:
        for call, verdict in standing_calls(self._ledger, self._period):
            if (time_s := self._period.start_s(call)) is not None:
                self._calls[call["source"]][verdict.species].append(
                    Heard(time_s, verdict.review == "confirmed")
                )
            if call["latitude"] is not None:
                self._places.setdefault(call["source"], call)
        reviews = Reviews(self._ledger.select("review"))
        for each in self._period.select(self._ledger, "operation"):
            if each["action"] == "heard" and (time_s := self._period.start_s(each)) is not None:
                verdict = reviews.of(each)
                # An operator does not say on which source, so among several it is certain for none.
                for source in self._sources if verdict.review != "rejected" else ():
                    self._calls[source][verdict.species].append(Heard(time_s, alone))

    def tables(self) -> dict[str, Iterator[Row]]:
        tables = {
            "metadata": map(self._metadata, self._sources),
            "detectiondata": (row for source in self._sources for row in self._detections(source)),
        }
        if mobile := [
            row
            for row in map(self._metadata, self._sources)
            if row["deployment_platform_type_code"] in MOBILE_PLATFORMS
        ]:
            tables["gpsdata"] = (
                {**fix, "deployment_code": row["deployment_code"], "datetime": f"{fix['time'][:19]}Z"}
                for row in mobile
                for fix in self._fixes
                if fix["time"]
            )
        return tables

    def write(self, out: TextIO, table: str) -> list[str]:
        """Write one table, and return the required columns that are blank in any row."""
        required, blank = [name for name in COLUMNS[table] if not name.startswith(_OPTIONAL)], set()

        def checked(row: Row) -> Row:
            blank.update(name for name in required if row.get(name) in (None, ""))
            return row

        write_table(out, COLUMNS[table], map(checked, self.tables()[table]))
        return [name for name in required if name in blank]

    def _epoch(self, source: str) -> Message:
        """The source's latest in the period."""
        epochs = [
            epoch for (name, _), epoch in self._effort.epochs.items() if name == source and epoch["time"]
        ]
        return [epoch for epoch in epochs if epoch["time"] < iso(self._extent[1])][-1]

    def _code(self, source: str) -> str:
        return f"{self._epoch(source)['station']}_{source}"

    def _metadata(self, source: str) -> Row:
        fmt = Format.from_json(self._epoch(source)["format"])
        place = self._fixes[0] if self._fixes else self._places.get(source, {})
        return {
            "deployment_code": self._code(source),
            "monitoring_start_datetime": _stamp(self._extent[0]),
            "monitoring_end_datetime": _stamp(self._extent[1]),
            "deployment_latitude": place.get("latitude"),
            "deployment_longitude": place.get("longitude"),
            "deployment_platform_type_code": "TOWED_ARRAY" if self._fixes else None,
            "recording_duration_secs": SPAN_S,
            "recording_interval_secs": SPAN_S,
            "recording_sample_rate_khz": float(fmt.rate_hz) / 1000,
            # Wider samples hold a converter's bits and some padding; only the user knows how many.
            "recording_bit_depth": 16 if np.dtype(fmt.dtype).itemsize == 2 else None,
            "recording_n_channels": fmt.channels,
            "recording_timezone": "UTC",
            **self._given,
        }

    def _detections(self, source: str) -> Iterator[Row]:
        epoch, detectors = self._epoch(source), self._effort.detectors(source)
        rate_hz = float(Format.from_json(epoch["format"]).rate_hz)
        for species in sorted({*(about["species"] for about in detectors.values()), *self._calls[source]}):
            own = {name: about for name, about in detectors.items() if about["species"] == species}
            edges_hz = [edge for about in own.values() for edge in about["band_hz"]] or [0, rate_hz / 2]
            code, call_code = CODES.get(species, (None, None))
            analysis = {
                "deployment_code": self._code(source),
                "analysis_sound_source_codes": code,
                "analysis_start_datetime": _stamp(self._extent[0]),
                "analysis_end_datetime": _stamp(self._extent[1]),
                "analysis_sample_rate_khz": rate_hz / 1000,
                "analysis_min_frequency_khz": min(edges_hz) / 1000,
                "analysis_max_frequency_khz": max(edges_hz) / 1000,
                "analysis_processing_code": "REAL_TIME" if epoch["live"] else "POST_PROCESSED",
                "analysis_protocol_reference": f"monitord: {', '.join(own) or 'operator'} ({species})",
                "analysis_detector_code": "OTHER" if own else "MANUAL",
                "analysis_detector_version": f"monitord {version('monitord')}",
                **self._given,
            }
            heard = union(span for name in own for span in self._effort.heard(source, name))
            for row in results(heard, sorted(self._calls[source][species]), self._extent):
                if "detection_n_validated" in row:
                    row |= {"detection_sound_source_code": code, "detection_call_type_code": call_code}
                yield analysis | row


def results(heard: list[Interval], calls: list[Heard], extent: tuple[int, int]) -> Iterator[Row]:
    """Rows that tile the extent in whole seconds. A second that any gap touches is not available."""
    effort = union((ceil(start), floor(end)) for start, end in intersect(heard, [extent]))
    usable = union([*effort, *((floor(call.time_s), floor(call.time_s) + 1) for call in calls)])
    hours = range(ceil(extent[0] / _ROW_S) * _ROW_S, extent[1], _ROW_S)
    edges = sorted({*extent, *hours, *(edge for span in usable for edge in span)})
    for start_s, end_s in pairwise(edge for edge in edges if extent[0] <= edge <= extent[1]):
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
