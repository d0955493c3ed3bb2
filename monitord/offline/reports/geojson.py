"""The track, the calls and the operations as one GeoJSON collection (RFC 7946)."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, TextIO

from monitord.offline.reports.calls import standing_calls
from monitord.offline.reports.period import Period, iso, seconds
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.watch.duty import Duty

_MAX_STEP_S = 300
"""Between fixes that are further apart, where the ship went is not known."""
_MAX_LEG_FIXES = 2880
_NEAR_S = 60
_FIX_FIELDS = ("steady_s", "time", "latitude", "longitude")
_OPERATION_FIELDS = ("id", "time", "operator", "action", "species", "note")
_CALL_FIELDS = (
    "id", "source", "detector", "start", "end", "score", "bearing_deg", "bearing_ambiguous",
    "true_bearing_deg", "position_m", "offset_m",
)  # fmt: skip


def legs(ledger: Ledger, period: Period) -> Iterator[tuple[str, list[Message]]]:
    """The track, cut where the activity changes, where fixes are missing, and at the antimeridian."""
    duty = Duty()
    for operation in ledger.select("operation", until=period.until):
        duty.add(operation)
    leg: list[Message] = []
    activity = ""
    for fix in ({name: each[name] for name in _FIX_FIELDS} for each in period.select(ledger, "fix")):
        joins = leg and (
            abs(fix["steady_s"] - leg[-1]["steady_s"]) <= _MAX_STEP_S
            and abs(fix["longitude"] - leg[-1]["longitude"]) < 180
        )
        present = duty.at(fix["steady_s"]).activity
        if joins:
            leg.append(fix)
        if not joins or present != activity or len(leg) > _MAX_LEG_FIXES:
            if leg:
                yield activity, leg
            leg, activity = [fix], present
    if leg:
        yield activity, leg


def _feature(places: Iterable[Message], properties: dict[str, Any]) -> dict[str, Any]:
    points = [[place["longitude"], place["latitude"]] for place in places if place["latitude"] is not None]
    point = {"type": "Point", "coordinates": points[0]} if points else None
    geometry = {"type": "LineString", "coordinates": points} if len(points) > 1 else point
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _operation(ledger: Ledger, operation: Message) -> dict[str, Any]:
    near: list[Message] = []
    if time_s := operation["time"] and seconds(operation["time"]):
        fixes = ledger.select("fix", since=iso(time_s - _NEAR_S), until=iso(time_s + _NEAR_S))
        near = sorted(fixes, key=lambda fix: abs(seconds(fix["time"]) - time_s))
    return _feature(near[:1], {"kind": "operation", **{name: operation[name] for name in _OPERATION_FIELDS}})


def write_geojson(out: TextIO, ledger: Ledger, period: Period) -> None:
    track = (
        _feature(
            leg, {"kind": "track", "activity": activity, "start": leg[0]["time"], "end": leg[-1]["time"]}
        )
        for activity, leg in legs(ledger, period)
    )
    operations = (_operation(ledger, each) for each in period.select(ledger, "operation"))
    calls = (
        _feature([call], {"kind": "call", **{name: call[name] for name in _CALL_FIELDS}, **vars(verdict)})
        for call, verdict in standing_calls(ledger, period)
    )
    out.write('{"type": "FeatureCollection", "features": [')
    for index, feature in enumerate(chain(track, operations, calls)):
        out.write(f"{',' * bool(index)}\n{json.dumps(feature, allow_nan=False)}")
    out.write("\n]}\n")
