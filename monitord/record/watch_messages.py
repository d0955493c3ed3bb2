"""The messages of the watch: its state, and what the operators did."""

from dataclasses import dataclass, field
from typing import Literal

from monitord.record.messages import Record


@dataclass(kw_only=True)
class Status(Record):
    """The mitigation state. It is stored at each change, and repeated with a later `valid_until`."""

    type: Literal["status"] = "status"
    time: str | None
    """Of the stream."""
    state: Literal["prewatch", "clear", "delay", "shutdown", "deaf"]
    reason: str
    valid_until: str
    """By the host's clock. After this, the state is unknown."""
    remaining_s: float | None = None
    profile: str | None = None
    activity: Literal["idle", "soft_start", "full_power"] = "idle"
    acoustic_only: bool = True
    on_watch: list[str] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)
    """The permit's species that nothing listens for."""
    prompts: list[str] = field(default_factory=list)
    """What the operator is asked to do now."""
    speed_advisory_until: str | None = None


@dataclass(kw_only=True)
class Encounter(Record):
    """The calls of one species, close in time."""

    type: Literal["encounter"] = "encounter"
    encounter_id: str
    time: str | None
    species: str
    phase: Literal["opened", "confirmed", "retracted", "closed"]
    first_call: str | None
    last_call: str | None
    calls: int
    detection: str
    """The id of its best call."""
    position_m: float | None = None
    bearing_deg: float | None = None
    latitude: float | None = None
    longitude: float | None = None


@dataclass(kw_only=True)
class Review(Record):
    """An operator's word on a call or an encounter. A later one on the same target corrects it."""

    type: Literal["review"] = "review"
    time: str | None
    operator: str
    target: str
    """A call's `id`, or an `encounter_id`."""
    verdict: Literal["confirm", "reject", "relabel", "range", "left_zone"]
    species: str | None = None
    range_m: float | None = None
    note: str = ""


@dataclass(kw_only=True)
class Operation(Record):
    """Something that an operator did or saw."""

    type: Literal["operation"] = "operation"
    time: str | None
    operator: str
    action: Literal[
        "sign_on",
        "sign_off",
        "gear_in",
        "gear_out",
        "soft_start",
        "full_power",
        "stop",
        "override",
        "heard",
        "sighted",
    ]
    species: str | None = None
    range_m: float | None = None
    note: str = ""


@dataclass(kw_only=True)
class Fix(Record):
    """A point of the ship's track."""

    type: Literal["fix"] = "fix"
    time: str | None
    latitude: float
    longitude: float
    heading_deg: float | None = None
    speed_kn: float | None = None
