"""The track, the calls and the operations as one GeoJSON collection (RFC 7946)."""

import json
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain
from typing import Any, TextIO

from monitord.offline.reports.calls import standing_calls
from monitord.offline.reports.period import Period
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.watch.duty import Duty

_MAX_STEP_S = 300
"""Between fixes that are further apart, where the ship went is not known."""
_CALL_FIELDS = (
    "id", "source", "detector", "start", "end", "score", "bearing_deg", "bearing_ambiguous",
    "true_bearing_deg", "position_m", "offset_m",
)  # fmt: skip


def legs(fixes: list[Message], operations: list[Message]) -> Iterator[tuple[str, list[Message]]]:
    """The track, cut where the activity changes, where fixes are missing, and at the antimeridian."""
    duty = Duty()
    for operation in operations:
        duty.add(operation)
    leg: list[Message] = []
    activity = ""
    for fix in fixes:
        joins = leg and (
            abs(fix["steady_s"] - leg[-1]["steady_s"]) <= _MAX_STEP_S
            and abs(fix["longitude"] - leg[-1]["longitude"]) < 180
        )
        present = duty.at(fix["steady_s"]).activity
        if joins:
            leg.append(fix)
        if not joins or present != activity:
            if leg:
                yield activity, leg
            leg, activity = [fix], present
    if leg:
        yield activity, leg


def _feature(places: list[Message], properties: dict[str, Any]) -> dict[str, Any]:
    points = [[place["longitude"], place["latitude"]] for place in places if place["latitude"] is not None]
    line = {"type": "LineString", "coordinates": points}
    geometry = line if len(points) > 1 else {"type": "Point", "coordinates": points[0]} if points else None
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _operations(
    fixes: list[Message], operations: list[Message], since: str | None
) -> Iterator[dict[str, Any]]:
    times_s = [fix["steady_s"] for fix in fixes]
    for each in operations:
        if not since or (each["time"] or "") >= since:
            at = bisect_left(times_s, each["steady_s"])
            near = [
                fix for fix in fixes[max(at - 1, 0) : at + 1] if abs(fix["steady_s"] - each["steady_s"]) <= 60
            ]
            near.sort(key=lambda fix: abs(fix["steady_s"] - each["steady_s"]))
            fields = {name: each[name] for name in ("id", "time", "operator", "action", "species", "note")}
            yield _feature(near[:1], {"kind": "operation", **fields})


def write_geojson(out: TextIO, ledger: Ledger, period: Period) -> None:
    fixes, operations = (
        list(period.select(ledger, "fix")),
        list(ledger.select("operation", until=period.until)),
    )
    track = (
        _feature(
            leg, {"kind": "track", "activity": activity, "start": leg[0]["time"], "end": leg[-1]["time"]}
        )
        for activity, leg in legs(fixes, operations)
    )
    calls = (
        _feature([call], {"kind": "call", **{name: call[name] for name in _CALL_FIELDS}, **vars(verdict)})
        for call, verdict in standing_calls(ledger, period)
    )
    out.write('{"type": "FeatureCollection", "features": [')
    for index, feature in enumerate(chain(track, _operations(fixes, operations, period.since), calls)):
        out.write(f"{',' * bool(index)}\n{json.dumps(feature, allow_nan=False)}")
    out.write("\n]}\n")
