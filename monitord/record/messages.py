"""The messages of the search: what was heard, what was not, and the proof."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal

from monitord.stream.blocks import Cause

Message = dict[str, Any]
"""A message as JSON values: how it is stored, published and read back."""


def record_id(*parts: object) -> str:
    """An id that is the same whenever the same fact is recorded again."""
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="surrogateescape")).hexdigest()[:32]


def time_of(message: Message) -> str | None:
    """When it began, be it a span or a moment."""
    return message.get("start") or message.get("time")


@dataclass(kw_only=True)
class Envelope:
    type: str
    schema: int = 1
    station: str | None = None
    ledger_id: str | None = None

    def message(self) -> Message:
        return {"type": self.type, **vars(self)}


@dataclass(kw_only=True)
class Record(Envelope):
    """A message that the ledger keeps. The commit fills in station, ledger_id, seq and recorded."""

    id: str
    seq: int | None = None
    """Rises by one with each record. Null on a message that could not be stored yet."""
    recorded: str | None = None
    """The host's UTC at the commit."""
    steady_s: float
    """When it began on the steady clock: Unix time less every clock step; from 0 in an undated stream."""


@dataclass(kw_only=True)
class Span(Record):
    """A stretch of one source. Frames count within the epoch; the end is exclusive."""

    source: str
    epoch: int | None
    start_frame: int | None
    end_frame: int | None
    start: str | None
    end: str | None
    steady_end_s: float | None


@dataclass(kw_only=True)
class Heard(Span):
    detector: str
    species: str
    channel: int
    frame: int
    """Where its first match lies. The id derives from this."""
    low_hz: float
    high_hz: float
    score: float
    matches: int
    assurance: Literal["complete", "screened"]
    channels: list[int] | None = None
    """On a hydrophone array, every channel that heard it."""
    bearing_deg: float | None = None
    """Clockwise from the array's forward axis. Null means unknown."""
    bearing_error_deg: float | None = None
    """The truth lies within this much of the bearing, 95 times in 100."""
    bearing_ambiguous: bool | None = None
    """True for a line array, which cannot tell this bearing from its mirror image."""
    true_bearing_deg: float | None = None
    position_m: float | None = None
    """Along the cable."""
    position_error_m: float | None = None
    offset_m: float | None = None
    """From the cable, on either side."""
    offset_error_m: float | None = None
    latitude: float | None = None
    """Of the sensor; on a cable, of the point nearest to the animal."""
    longitude: float | None = None
    heading_deg: float | None = None
    whistle_type: str | None = None
    whistle_type_confidence: float | None = None


@dataclass(kw_only=True)
class Detection(Heard):
    """A call that is alerted."""

    type: Literal["detection"] = "detection"


@dataclass(kw_only=True)
class SetAside(Heard):
    """A call that is kept for review and not alerted."""

    type: Literal["set_aside"] = "set_aside"
    reason: str


@dataclass(kw_only=True)
class Gap(Span):
    """Time that was not searched. One that lasts is recorded when it opens, and again when it closes."""

    type: Literal["gap"] = "gap"
    gap_id: str
    """Shared by the two records of one gap."""
    open: bool
    channels: list[int] | None
    """Null only where the source has never said how many it has."""
    cause: Cause
    detectors: list[str] | None = None
    """Null where every detector was deaf."""
    detail: str = ""


@dataclass(kw_only=True)
class EpochStart(Record):
    """A source starts an unbroken run of frames."""

    type: Literal["epoch"] = "epoch"
    source: str
    epoch: int
    time: str | None
    format: dict[str, Any]
    live: bool
    previous_frames: int | None = None
    """The length of this source's previous epoch."""
    criteria: dict[str, dict[str, Any]]
    """By detector name: `sha256`, `species` and `band_hz`."""


@dataclass(kw_only=True)
class ClockStep(Record):
    """A frame is tied to UTC anew."""

    type: Literal["clock"] = "clock"
    source: str
    epoch: int
    frame: int
    time: str | None
    step_s: float
    reason: Literal["drift", "host clock"]


@dataclass(kw_only=True)
class Input(Record):
    """A source starts to read a file, whose frame `file_frame` is the epoch's `frame`."""

    type: Literal["input"] = "input"
    source: str
    epoch: int
    frame: int
    time: str | None
    file: str
    file_frame: int


@dataclass(kw_only=True)
class Certificate(Span):
    """A signed account of a span: what was searched, for what, and what came of it."""

    type: Literal["certificate"] = "certificate"
    last: bool
    """The epoch ends here."""
    criteria: dict[str, dict[str, Any]]
    """By detector name: `sha256`, `kind`, `settings`, and the hashes of its `assets`."""
    samples_sha256: str | None
    """Of the native samples, little-endian, frame by frame. Null where they were lost before hashing."""
    counts: dict[str, dict[str, Any]]
    """By detector name: the count at each stage."""
    records: list[str]
    """The ids of the calls whose frame lies in the span."""
    previous: str | None = None
    """The hash of this source's previous certificate."""
    head: str = ""
    """The hash of the ledger row before this one, which covers every earlier record."""
    public_key: str = ""
    signature: str = ""


@dataclass(kw_only=True)
class Seal(Record):
    """Signs the records that follow the last certificate, when the daemon exits."""

    type: Literal["seal"] = "seal"
    time: str
    head: str = ""
    public_key: str = ""
    signature: str = ""


@dataclass(kw_only=True)
class Removal(Span):
    """Archived samples are gone, so the span cannot be replayed."""

    type: Literal["removal"] = "removal"
    reason: Literal["age", "free space", "power cut", "not stored"]
    file: str | None = None
    """The segment or clip that retention removed, relative to the data_dir."""
    clips: list[dict[str, Any]] = field(default_factory=list)
    """The stretches around detections that are kept: `file`, `start_frame`, `end_frame` and `sha256`."""


@dataclass(kw_only=True)
class Hearing(Record):
    """What a detector can hear in the noise of the last minutes, from calls injected into a copy."""

    type: Literal["hearing"] = "hearing"
    source: str
    detector: str
    species: str
    time: str | None
    level_db: float | None
    """The call level heard 90 % of the time. Null where no level was, or before the first trials."""
    reference: Literal["1 uPa", "full scale", "native unit"]
    masked: bool
    """The detector cannot hear on this source."""
    faded: bool = False
    """The cause is not noise: the sea's sound has gone, as when a hydrophone is cut off."""
    lost_channels: list[int] = field(default_factory=list)
    """The hydrophones that are masked or have faded, while others still hear."""
    levels_db: list[float]
    recall: list[float]
    """The share of calls heard at each of `levels_db`, by a curve fitted to the trials."""
    trials: int = 0
    noise_db: float | None = None
    """In the detector's band."""
    quiet_db: list[float | None] | None = None
    """The recent quiet of each channel that is watched, always re full scale or the native unit."""


@dataclass(kw_only=True)
class Alarm(Record):
    """A fault that needs a person starts or ends."""

    type: Literal["alarm"] = "alarm"
    time: str | None
    name: str
    active: bool
    detail: str


@dataclass(kw_only=True)
class SourceHealth:
    channels: int | None
    faulty: dict[str, int]
    """How many channels are in an open gap, by cause."""
    outage: Cause | None
    """Why nothing arrives, if nothing does."""
    ended: bool
    lag_s: float
    """Seconds of samples received and not yet searched."""
    searched: str | None
    """The time that the search has reached."""
    frames: int
    malformed: int
    counts: dict[str, dict[str, int]]
    """By detector name, since the daemon started: windows, discarded, scored and matched."""


@dataclass(kw_only=True)
class Heartbeat(Envelope):
    """Sent each second, and not kept in the ledger."""

    type: Literal["heartbeat"] = "heartbeat"
    time: str
    seq: int
    """The latest in the ledger."""
    head: str
    """The hash of that row. A copy kept elsewhere shows whether the ledger's tail was cut off."""
    lag_s: float
    sources: dict[str, SourceHealth]
    alarms: dict[str, str]
    unstored: int
    """Records that wait for room on the disk."""
    disk_free_bytes: int
    disk_days: float | None
    """Until retention starts to remove samples."""

    def message(self) -> Message:
        return {**super().message(), "sources": {name: vars(item) for name, item in self.sources.items()}}
