"""Where the alerts put a call, against where its label does: along a cable, or as a bearing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from monitord.errors import InputError
from monitord.offline.labels import Label
from monitord.record.messages import Message

# Each measure's field in a label and an alert, its stated error, and what makes a 95 % bound of that.
_MEASURES = {
    "position": ("position_m", "position_error_m", 1.96),
    "offset": ("offset_m", "offset_error_m", 1.96),
    "bearing": ("bearing_deg", "bearing_error_deg", 1.0),
}


@dataclass(frozen=True)
class Tolerance:
    within_m: float = 250.0
    within_deg: float = 3.0

    def of(self, field: str) -> float:
        return self.within_deg if field == "bearing_deg" else self.within_m


USUAL_TOLERANCE = Tolerance()


@dataclass(frozen=True)
class Geometry:
    """What the scoring must know of one recording's array."""

    tolerance: Tolerance = USUAL_TOLERANCE
    axis_deg: float | None = None
    """The direction of a line of hydrophones, which is the mirror of an ambiguous bearing."""
    positions_m: np.ndarray | None = None
    """Of a cable's channels."""

    def require(self, call: Label, recording: Path) -> None:
        """A label off the cable could only be a miss, and is more likely counted from another origin."""
        if call.position_m is not None and self.positions_m is not None:
            first_m, last_m = self.positions_m.min(), self.positions_m.max()
            if not first_m - self.tolerance.within_m <= call.position_m <= last_m + self.tolerance.within_m:
                raise InputError(
                    f"{call.table}: a call lies at {call.position_m:g} m, "
                    f"but the channels of {recording.name} run from {first_m:g} to {last_m:g} m"
                )

    def error(self, label: Label, alert: Message, field: str) -> float | None:
        """How far out the alert is, or None unless both give this field."""
        true, found = getattr(label, field), alert.get(field)
        if true is None or found is None:
            return None
        if field != "bearing_deg":
            return abs(found - true)
        images = [found, 2 * (self.axis_deg or 0) - found] if alert.get("bearing_ambiguous") else [found]
        return min(abs((image - true + 180) % 360 - 180) for image in images)

    def is_near(self, label: Label, alert: Message) -> bool:
        """Along a cable, an alert elsewhere is of another sound. One with a wrong bearing is not."""
        return (self.error(label, alert, "position_m") or 0) <= self.tolerance.within_m

    def misfit(self, label: Label, alert: Message) -> float:
        """From 0, for the very place, to 1, where the label or the alert gives none."""
        for field in ("position_m", "bearing_deg"):
            if (error := self.error(label, alert, field)) is not None:
                return error / (error + self.tolerance.of(field))
        return 1.0

    def channel_at(self, position_m: float | None) -> int:
        if position_m is None or self.positions_m is None:
            return 0
        return int(np.abs(self.positions_m - position_m).argmin())


@dataclass(frozen=True)
class Placement:
    """A call whose label gives its place, and the alert that answered it."""

    call: Label
    alert: Message | None
    geometry: Geometry

    def error(self, field: str) -> float | None:
        error = self.geometry.error(self.call, self.alert or {}, field)
        return None if error is None else round(error, 6)


def place_figures(placements: Sequence[Placement]) -> dict[str, Any]:
    """The errors in each measure that any label gives, in metres or degrees."""
    result = {}
    for name, (field, stated, to_bound) in _MEASURES.items():
        calls = [item for item in placements if getattr(item.call, field) is not None]
        if not calls:
            continue
        tolerance = calls[0].geometry.tolerance.of(field)
        pairs = [
            (error, item.alert[stated])
            for item in calls
            if item.alert and (error := item.error(field)) is not None
        ]
        errors, bounds = np.reshape(pairs, (-1, 2)).T
        within = int(np.sum(errors <= tolerance))
        result[name] = {
            "calls": len(calls),
            "placed": len(errors),
            "tolerance": tolerance,
            "within": within,
            "within_share": within / len(calls),
            "median_error": float(np.median(errors)) if pairs else None,
            "worst_error": float(errors.max()) if pairs else None,
            "within_stated_share": float(np.mean(errors <= to_bound * bounds)) if pairs else None,
        }
    return result
