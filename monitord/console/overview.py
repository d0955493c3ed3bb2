"""The present state of a watch, which a page asks for a few times a second."""

from typing import Any, Protocol

from monitord.console.listening import is_shifted
from monitord.console.recent import Recent
from monitord.console.strips import views
from monitord.offline.reports.clips import cable_ends_m
from monitord.pipeline.station import Progress, SourceState, Station
from monitord.record.messages import Message
from monitord.stream.times import to_iso
from monitord.watch.operators import SPECIES
from monitord.watch.profile import Profile

_SHOWN_S = 100.0
"""No live picture reaches further back."""
_HEARING_FIELDS = ("detector", "species", "level_db", "reference", "masked", "faded", "lost_channels")
_NOISE_FIELDS = ("steady_s", "invalid", "spl_db", "peak_db", "strikes_24h", "sel_cum_at_least_db")


class Watch(Protocol):
    profile: Profile | None

    @property
    def status(self) -> Message | None: ...

    def plan(self) -> dict[str, Any]: ...


def overview(station: Station, watch: Watch, recent: Recent) -> dict[str, Any]:
    steady_s, time_ns = station.now()
    running = [state for state in station.sources.values() if not state.ended]
    return {
        "station": station.name,
        "steady_s": steady_s,
        "time": to_iso(time_ns),
        "speed": max((state.speed for state in running), default=0),
        "profile": watch.profile and watch.profile.name,
        "status": recent.fresh_status(),
        "on_watch": recent.shift.on_watch,
        "activity": recent.shift.activity,
        "alarms": station.outbox.alarms,
        "sources": [_source(state, recent) for state in station.sources.values()],
        "plan": watch.plan(),
        "version": recent.version,
        "species": SPECIES,
    }


def _source(state: SourceState, recent: Recent) -> dict[str, Any]:
    health = recent.heartbeat and recent.heartbeat["sources"][state.name]
    now_s, noise = state.now_steady_s(), recent.noise.get(state.name)
    return {
        "name": state.name,
        "steady_s": now_s,
        "outage": state.outage,
        "ended": state.ended,
        # A source that is read flat out always has samples waiting, and is behind nothing.
        "lag_s": health["lag_s"] if health and state.speed else 0,
        "faulty": _runs(state.faulty),
        "gaps": [
            {name: gap[name] for name in ("steady_s", "steady_end_s", "cause", "detectors")}
            | {"channels": gap["channels"] and _runs(dict.fromkeys(gap["channels"], gap["cause"]))}
            for gap in recent.gaps[state.name].values()
            if gap["open"] or gap["steady_end_s"] > (now_s or 0) - _SHOWN_S
        ],
        "hearing": [
            {name: trial[name] for name in _HEARING_FIELDS}
            for detector, trial in recent.hearing[state.name].items()
            if detector in state.detectors
        ],
        "noise": noise and {name: noise[name] for name in _NOISE_FIELDS},
        "stream": state.progress and _stream(state.progress),
    }


def _stream(progress: Progress) -> dict[str, Any]:
    fmt = progress.epoch.format
    return {
        "epoch": progress.epoch.number,
        "rate_hz": float(fmt.rate_hz),
        "channels": fmt.channels,
        "medium": fmt.medium,
        "ends_m": cable_ends_m(fmt),
        "views": [{**vars(view), "shifted": is_shifted(view.band_hz)} for view in views(progress)],
    }


def _runs(causes: dict[int, Any]) -> list[list[Any]]:
    """[first, last, cause] for each run of neighbouring channels."""
    runs: list[list[Any]] = []
    for channel, cause in sorted(causes.items()):
        if runs and runs[-1][1:] == [channel - 1, cause]:
            runs[-1][1] = channel
        else:
            runs.append([channel, channel, cause])
    return runs
