"""A watch as one printable HTML file that needs nothing else."""

import time
from collections import Counter, defaultdict
from functools import cache, partial
from importlib.metadata import version
from math import inf
from pathlib import Path
from typing import Any

from monitord.errors import InputError
from monitord.offline.reports import charts
from monitord.offline.reports.clips import Clip
from monitord.offline.reports.effort import BRIEF_GAP_S
from monitord.offline.reports.geojson import legs
from monitord.offline.reports.logbook import Logbook
from monitord.offline.reports.noise import noise_levels
from monitord.offline.reports.pages import render
from monitord.offline.reports.period import Period
from monitord.offline.reports.sheets import status_before
from monitord.offline.reports.spectrogram import png
from monitord.offline.reports.timeline import Timeline
from monitord.offline.verify import Verdict
from monitord.record.archive import kept_shelf
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.stream.intervals import Interval, intersect, subtract, total, union
from monitord.watch.encounters import encounters

MAX_PICTURES = 90
MAX_LISTED = 500
"""Of gaps, states and reviews. The totals count them all, and the exports list them all."""

Row = dict[str, Any]


class Report:
    def __init__(self, data_dir: Path, ledger: Ledger, period: Period) -> None:
        self._ledger, self._period = ledger, period
        self._shelf = cache(partial(kept_shelf, data_dir))
        self._logbook = Logbook(ledger, period)
        self._effort = self._logbook.effort
        if not (extent := self._logbook.extent()) or not (first := next(ledger.select(), None)):
            raise InputError(f"{data_dir} has nothing on record in that period; a certificate takes a minute")
        self.extent, self.station = extent, first["station"]

    def _within(self, intervals: list[Interval]) -> list[Interval]:
        return intersect(intervals, [self.extent])

    def _timed(self, kind: str) -> list[Row]:
        """The period's records of one type, each with its `time_s`."""
        rows = (
            {**each, "time_s": self._period.start_s(each)} for each in self._period.select(self._ledger, kind)
        )
        return [row for row in rows if row["time_s"] is not None]

    def html(self, audit: Verdict) -> str:
        met = self._encounters()
        statuses = [status for _, status in self._logbook.statuses.values()]
        return render(
            "report.html",
            station=self.station,
            ledger_id=self._ledger.ledger_id,
            head=self._ledger.head(),
            version=version("monitord"),
            written=Period().label(time.time()),
            period=self._period,
            extent=self.extent,
            length_s=self.extent[1] - self.extent[0],
            most=MAX_LISTED,
            brief_s=BRIEF_GAP_S,
            undated=self._effort.undated_spans,
            profiles=sorted({status["profile"] for status in statuses if status["profile"]}),
            not_covered=list(dict.fromkeys(name for status in statuses for name in status["not_covered"])),
            timeline=Timeline(self._logbook, self.extent).html(),
            listening=self._listening(),
            gaps=self._gaps(),
            duty=self._duty(),
            operations=self._operations(),
            stretches=[run for run in self._logbook.stretches() if run.end_s > self.extent[0]],
            encounters=met,
            calls=Counter(verdict.review for _, verdict in self._logbook.verdicts()),
            set_aside=Counter(
                (call["detector"], call["reason"]) for call in self._period.select(self._ledger, "set_aside")
            ),
            reviews=self._reviews(),
            hearing=self._hearing(),
            noise=noise_levels(self._ledger, self._period, self.extent),
            track=self._track(met),
            alarms=list(self._period.select(self._ledger, "alarm")),
            audit=audit,
        )

    def _listening(self) -> list[Row]:
        effort = self._effort
        return [
            {
                **about,
                "source": source,
                "detector": detector,
                "searched_s": total(self._within(effort.searched(source, detector))),
                "heard_s": total(self._within(effort.heard(source, detector))),
            }
            for source in effort.sources()
            for detector, about in effort.detectors(source).items()
        ]

    def _gaps(self) -> Row:
        causes: dict[tuple[str, str, bool], list[Interval]] = defaultdict(list)
        lasting = []
        for hole in sorted(self._effort.holes.values(), key=lambda hole: hole.start_s):
            whole = self._effort.is_whole(hole)
            causes[hole.source, hole.cause, whole].append((hole.start_s, hole.end_s))
            if hole.end_s - hole.start_s >= BRIEF_GAP_S:
                lasting.append({**hole._asdict(), "whole": whole, "open": hole.end_s == inf})
        explained = union([*self._effort.certified(), *(span for spans in causes.values() for span in spans)])
        return {
            "causes": [
                (*key, len(spans), total(self._within(union(spans)))) for key, spans in causes.items()
            ],
            "lasting": lasting,
            "unrecorded_s": total(subtract([self.extent], explained)),
        }

    def _duty(self) -> Row:
        watches, states = self._logbook.watches(), self._logbook.states()
        activities = {name: self._within(spans) for name, spans in self._logbook.activities().items()}
        active = union(span for spans in activities.values() for span in spans)
        return {
            "watches": sorted(
                (*span, name) for name, spans in watches.items() for span in self._within(spans)
            ),
            "watched_s": total(self._within(union(span for spans in watches.values() for span in spans))),
            "activities_s": {name: total(spans) for name, spans in activities.items()},
            "states": {
                state: (total(self._within(spans)), total(intersect(spans, active)))
                for state, spans in states.items()
            },
        }

    def _operations(self) -> list[Row]:
        rows, stretches = self._timed("operation"), self._logbook.stretches()
        for row in rows:
            status = row["status"] = status_before(self._ledger, row)
            state = status and status["state"]
            row["against"] = row["action"] in ("soft_start", "full_power") and state not in (None, "clear")
            began = (
                run.start_s for run in stretches if run.state == "shutdown" and run.start_s <= row["time_s"]
            )
            stopped = (row["action"], state) == ("stop", "shutdown")
            row["response_s"] = row["time_s"] - max(began, default=row["time_s"]) if stopped else None
        return rows

    def _encounters(self) -> list[Row]:
        found = encounters(self._ledger, self._period.since, self._period.until)
        rows = sorted(map(dict, found), key=lambda row: row["first_call"] or "")
        # If not all can have a picture, those that matter most get them.
        ranked = sorted(rows, key=lambda row: ("confirmed", "unreviewed", "rejected").index(row["review"]))
        pictured = {row["encounter_id"] for row in ranked[:MAX_PICTURES]}
        for row in rows:
            call = row["call"] = self._ledger.get(row["detection"])
            row["wanted"] = row["encounter_id"] in pictured
            clip = self._clip(call) if row["wanted"] and call and call["type"] != "operation" else None
            row["picture"] = clip and {
                "png": png(clip.spectrogram(320, 128)),
                "band_hz": clip.band_hz,
                "duration_s": clip.duration_s,
                "call_s": clip.call_s,
            }
        return rows

    def _reviews(self) -> list[Row]:
        """Those that say more than the counts do."""
        said = ("species", "range_m", "note")
        rows = self._timed("review")
        rows = [row for row in rows if row["verdict"] != "confirm" or any(map(row.get, said))]
        for row in rows[:MAX_LISTED]:
            row["about"] = "a record that is missing"
            if target := self._ledger.get(row["target"]):
                time_s, what = self._period.start_s(target), "encounter from" if row["covers"] else "at"
                when = "an unknown time" if time_s is None else self._period.label(time_s, "%H:%M:%S")
                row["about"] = f"{target['species']} {what} {when}"
        return rows

    def _clip(self, call: Message) -> Clip | None:
        """A damaged archive costs the report its pictures, and nothing else."""
        try:
            shelf = self._shelf(call["source"], call["epoch"])
        except InputError:
            return None
        return Clip.around(call, shelf.format, shelf.read) if shelf else None

    def _hearing(self) -> Row:
        rows, series = [], defaultdict(list)
        for (source, detector), trials in sorted(self._effort.hearing.items()):
            # Before the first injections there is no level, and no failure to hear either.
            trials = [pair for pair in trials if pair[1]["levels_db"] or pair[1]["level_db"] is not None]
            if not (trials := [pair for pair in trials if self.extent[0] <= pair[0] <= self.extent[1]]):
                continue
            reference = trials[-1][1]["reference"]
            trials = [pair for pair in trials if pair[1]["reference"] == reference]
            levels_db = [trial["level_db"] for _, trial in trials]
            # A trial in which even the loudest call was missed ranks worst.
            ranked = sorted(levels_db, key=lambda level: inf if level is None else level)
            about = {"source": source, "detector": detector, "reference": reference, "trials": len(trials)}
            rows.append({**about, "levels_db": (ranked[0], ranked[len(ranked) // 2], ranked[-1])})
            series[reference].append((f"{source}: {detector}", [time_s for time_s, _ in trials], levels_db))
        plots = [
            charts.levels(lines, f"dB re {unit}", self.extent, self._period.dated)
            for unit, lines in series.items()
        ]
        return {"rows": rows, "plots": plots}

    def _track(self, met: list[Row]) -> bytes | None:
        sailed = list(legs(self._ledger, self._period))
        places = [row for row in met if row["latitude"] is not None and row["review"] != "rejected"]
        return charts.track(sailed, places) if sailed or places else None
