"""How far the search of the slowest source has come, and whether it keeps up with the present."""

import time
from math import inf

from monitord.pipeline.station import SourceState, Station
from monitord.record.messages import record_id
from monitord.record.watch_messages import Lag
from monitord.watch.cover import Cover
from monitord.watch.mitigation import Present

SETTLING_S = 120.0
"""A detector holds no call back for this long, unless it is stuck."""
RUSH = 1.5
"""Files that are searched this much faster than their pace are a backlog, and say nothing of the present."""


class _Rush:
    """How many seconds of a backlog a source of files has just gone through."""

    def __init__(self) -> None:
        self._seconds, self._epoch, self._frame, self._at_s = 0.0, -1, 0, 0.0

    def seconds(self, state: SourceState, most_s: float) -> float:
        if state.live or not (progress := state.progress):
            return 0.0
        now_s, epoch = time.monotonic(), progress.epoch
        self._seconds = max(self._seconds - RUSH * state.speed * (now_s - self._at_s), 0)
        frames = progress.searched_frame - self._frame if epoch.number == self._epoch else 0
        self._seconds = min(self._seconds + epoch.format.seconds(frames), most_s)
        self._epoch, self._frame, self._at_s = epoch.number, progress.searched_frame, now_s
        return self._seconds


class Frontier:
    def __init__(self, station: Station, cover: Cover) -> None:
        self._station, self._cover = station, cover
        self._began_s = time.monotonic()
        self._ready = False
        self._rushes = {name: _Rush() for name in station.sources}

    @property
    def overdue(self) -> bool:
        return time.monotonic() - self._began_s > self._cover.rules.max_lag_s

    @property
    def ready(self) -> bool:
        """Whether the stream has a time. Before that, a state would rest on the last run alone."""
        if not self._ready:
            states = self._station.sources.values()
            begun = [
                state.progress or state.ended or (state.live and self._cover.is_out(state.name))
                for state in states
            ]
            timed = any(state.progress or state.live for state in states)
            paced = any(state.speed for state in states)
            self._ready = timed and (all(begun) or (paced and self.overdue))
        return self._ready

    def present(self) -> Present:
        now_s, now_ns = self._station.now()
        step_s = None if now_ns is None else round(now_ns / 1e9 - now_s, 3)
        searched_s = settled_s = inf
        for state in self._station.sources.values():
            if self._cover.required(state.name) or not self._cover.is_lagging(state.name):
                searched, settled = self._reach(state)
                searched_s = min(searched_s, inf if self._cover.is_lagging(state.name) else searched)
                settled_s = min(settled_s, settled)
        return Present(now_s, step_s, searched_s, settled_s)

    def _reach(self, state: SourceState) -> tuple[float, float]:
        """Up to when a source's gaps, and its calls, are all in the ledger."""
        cover, progress = self._cover, state.progress
        runs = cover.runs[state.name]
        index = cover.enter(state.name, progress.epoch.number) if progress else None
        out = state.ended or cover.is_out(state.name)
        if progress and index is not None and not runs[index].ended:
            searched_s = progress.epoch.end_at(progress.searched_frame).steady_ns / 1e9
            settled_s = progress.epoch.end_at(progress.settled_frame).steady_ns / 1e9
        elif run := next((run for run in runs[index or 0 :] if not run.ended), None):
            searched_s = settled_s = run.end_s
        else:
            searched_s = settled_s = inf if out or not runs else runs[-1].end_s
        if state.live and runs:
            # The present matters more than a backlog from before an outage.
            searched_s = inf if cover.is_out(state.name) else max(searched_s, runs[-1].start_s)
        return searched_s, settled_s

    def lags(self, present: Present) -> list[Lag]:
        """A record for each source that has fallen behind, or caught up, since the ledger last said."""
        records, now_s = [], present.steady_s
        for state in self._station.sources.values():
            was_behind = self._cover.is_lagging(state.name)
            searched_s, settled_s = self._reach(state)
            reached_s = min(searched_s, settled_s + SETTLING_S)
            most_s = self._cover.rules.max_lag_s * max(state.speed, 1)
            lag_s = now_s - reached_s if searched_s < inf else 0
            lag_s = max(lag_s, self._rushes[state.name].seconds(state, 1.5 * most_s))
            # Catching up takes a margin, or a search near the limit would restart the pre-watch each step.
            behind = bool(state.speed) and not state.ended and lag_s > most_s * (0.5 if was_behind else 1)
            if behind != was_behind:
                at_s = min(reached_s, now_s) if behind else now_s
                records.append(
                    Lag(
                        id=record_id("lag", state.name, behind, time.time_ns()),
                        steady_s=at_s,
                        time=present.iso(at_s),
                        source=state.name,
                        active=behind,
                    )
                )
        return records
