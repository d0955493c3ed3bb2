"""The messages of the watch: its state, and what the operators did."""

from dataclasses import dataclass, field
from typing import Any, Literal

from monitord.record.messages import Record, Span

State = Literal["prewatch", "clear", "delay", "shutdown", "deaf"]
Activity = Literal["idle", "soft_start", "full_power"]
ReviewState = Literal["unreviewed", "confirmed", "rejected"]


@dataclass(kw_only=True)
class Status(Record):
    """The mitigation state. It is stored at each change, and repeated with a later `valid_until`."""

    type: Literal["status"] = "status"
    time: str | None
    """Of the stream."""
    state: State
    reason: str
    valid_until: str
    """By the host's clock. After this, the state is unknown."""
    remaining_s: float | None = None
    profile: str | None = None
    activity: Activity = "idle"
    acoustic_only: bool = True
    on_watch: list[str] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)
    """The permit's species that nothing listens for."""
    prompts: list[str] = field(default_factory=list)
    """What the operator is asked to do now."""
    speed_advisory_until: str | None = None
    override: str | None = None
    """The operator's reason for acting against the state. It never changes the state."""
    settled_steady_s: float | None = None
    """Every call before this was known. Timers had run this far, and no further."""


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
    review: ReviewState = "unreviewed"
    """Confirmed once any of its calls is; rejected once all are."""
    first_id: str | None = None
    last_id: str | None = None
    """Its calls are the records from `first_id` to here that have the first one's type and species."""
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
    covers: dict[str, Any] | None = None
    """On an encounter, its calls so far: those of this `type` and `species`, `first_seq` to `last_seq`."""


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


@dataclass(kw_only=True)
class Lag(Record):
    """The search of a source falls too far behind to warn in time, or catches up."""

    type: Literal["lag"] = "lag"
    time: str | None
    source: str
    active: bool


@dataclass(kw_only=True)
class Noise(Span):
    """The sound levels of one calibrated channel: dB re 1 uPa, and for exposure re 1 uPa^2 s."""

    type: Literal["noise"] = "noise"
    channel: int
    invalid: Literal["clipped", "gap"] | None = None
    """Why the span has no levels."""
    spl_db: float | None = None
    peak_db: float | None = None
    sel_db: float | None = None
    bands_hz: list[float] = field(default_factory=list)
    """The centres of the decidecade bands."""
    bands_db: list[float] = field(default_factory=list)
    strikes: list[dict[str, float | None]] = field(default_factory=list)
    """Each has `offset_s` into the span, and `sel_db`, `peak_db` and `spl90_db`, null if it was clipped."""
    strikes_24h: int = 0
    sel_cum_db: float | None = None
    """Of the strikes of the last 24 hours. Null if there were none, or if any was clipped or in a gap."""
    sel_cum_at_least_db: float | None = None
    """Of those that were measured."""
