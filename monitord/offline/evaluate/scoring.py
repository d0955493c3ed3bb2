"""Detections against labels: what was heard, missed and false, and how sure those figures are."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.special import betaincinv, gammaincinv

from monitord.offline.evaluate.places import Geometry, Placement, place_figures
from monitord.offline.evaluate.truth import Truth, span
from monitord.offline.labels import Label
from monitord.record.messages import Message

WINDOW_S = 0.4
TOLERANCE_S = 0.2
"""How far a label's edges may be off."""

_STRETCH_WINDOWS = 150
_RESAMPLES = 2000
_LEAST_GROUPS = 5
_COUNTS = (
    "seconds",
    "calls",
    "heard",
    "false",
    "extra",
    "detections",
    "call_windows",
    "heard_windows",
    "free_windows",
    "false_windows",
    "free_seconds",
    "untimed_files",
    "untimed_files_heard",
)
# Each share is its first count over the sum of the others.
_SHARES = {
    "recall": ("heard", "calls"),
    "precision": ("heard", "heard", "false"),
    "window_recall": ("heard_windows", "call_windows"),
    "window_false_share": ("false_windows", "free_windows"),
}


@dataclass(frozen=True)
class Outcome:
    """One recording, its labels, and what the detector made of it."""

    path: Path
    duration_s: float
    truth: Truth
    detections: list[Message]
    gaps: list[tuple[float, float]]
    """Time that was not searched. A call in it is a miss, but it proves nothing about false calls."""
    geometry: Geometry = field(default_factory=Geometry)

    def _matching(self, labels: Sequence[Label]) -> list[list[int]]:
        return [
            [index for index in hits if self.geometry.is_near(label, self.detections[index])]
            for label, hits in zip(labels, _overlapping(labels, self.detections), strict=True)
        ]

    @cached_property
    def _hits(self) -> list[list[int]]:
        return self._matching(self.truth.calls)

    @cached_property
    def _answers(self) -> list[int | None]:
        """Each call's own alert: as many calls as can have one, and then the best places."""
        misfits = [
            {index: self.geometry.misfit(call, self.detections[index]) for index in hits}
            for call, hits in zip(self.truth.calls, self._hits, strict=True)
        ]
        return _paired(misfits, len(self.detections))

    @cached_property
    def heard(self) -> list[bool]:
        """Of each call. An alert has one place, so a call with a place needs an alert of its own."""
        return [
            answer is not None if call.has_place else bool(hits)
            for call, hits, answer in zip(self.truth.calls, self._hits, self._answers, strict=True)
        ]

    @property
    def missed(self) -> list[Label]:
        return [call for call, heard in zip(self.truth.calls, self.heard, strict=True) if not heard]

    @property
    def placements(self) -> list[Placement]:
        return [
            Placement(call, None if answer is None else self.detections[answer], self.geometry)
            for call, answer in zip(self.truth.calls, self._answers, strict=True)
            if call.has_place
        ]

    @cached_property
    def _excused(self) -> set[int]:
        """One that starts below zero began in the previous file, and is judged there."""
        carried = {index for index, found in enumerate(self.detections) if found["start_s"] < 0}
        return carried.union(*self._matching(self.truth.ignored + self.truth.untimed))

    @cached_property
    def extra(self) -> list[Message]:
        """The alerts on calls that another alert has answered."""
        spare = {index for hits in self._hits for index in hits} - self._excused
        return [self.detections[index] for index in sorted(spare.difference(self._answers))]

    @cached_property
    def false(self) -> list[Message]:
        explained = self._excused.union(*self._hits)
        return [found for index, found in enumerate(self.detections) if index not in explained]

    def counts(self) -> np.ndarray:
        """A row of counts for each minute, which is the unit that the bootstrap draws."""
        truth = self.truth
        edges = np.append(np.arange(0, max(self.duration_s - 1e-6, 1e-6), WINDOW_S), self.duration_s)
        calls, alerts = [*map(span, truth.calls)], [(d["start_s"], d["end_s"]) for d in self.detections]
        labelled = [*map(span, truth.calls + truth.ignored + truth.untimed)]
        free = ~_touched(edges, labelled, TOLERANCE_S) & ~_touched(edges, self.gaps, -WINDOW_S / 2)
        # A window holds a call if the call covers its middle, or is short and centred in it.
        middles = [((start + end) / 2,) * 2 for start, end in calls]
        called = _touched(edges, calls, -WINDOW_S / 2) | _touched(edges, middles, 1e-9)
        alerted = _touched(edges, alerts, 0)

        def tally(starts_s: Sequence[float]) -> np.ndarray:
            windows = np.searchsorted(edges[1:-1], starts_s, side="right")
            return np.bincount(windows, minlength=len(edges) - 1)

        columns = {
            "seconds": np.diff(edges),
            "calls": tally([start for start, _ in calls]),
            "heard": tally([start for (start, _), heard in zip(calls, self.heard, strict=True) if heard]),
            "false": tally([found["start_s"] for found in self.false]),
            "extra": tally([found["start_s"] for found in self.extra]),
            "detections": tally([start for start, _ in alerts if start >= 0]),
            "call_windows": called,
            "heard_windows": called & alerted,
            "free_windows": free,
            "false_windows": free & alerted,
            "free_seconds": free * np.diff(edges),
            "untimed_files": tally([0] * bool(truth.untimed)),
            "untimed_files_heard": tally([0] * bool(truth.untimed and alerts)),
        }
        table = np.column_stack([columns[name] for name in _COUNTS])
        return np.add.reduceat(table, np.arange(0, len(table), _STRETCH_WINDOWS))


def _overlapping(labels: Sequence[Label], detections: Sequence[Message]) -> list[list[int]]:
    """For each label, the detections that share some of its time, and of its band where it has one."""
    fields = ("start_s", "end_s", "low_hz", "high_hz")
    starts, ends, lows, highs = np.array([[d[key] for key in fields] for d in detections]).reshape(-1, 4).T
    order = np.argsort(starts)
    ordered_starts, latest_ends = starts[order], np.maximum.accumulate(ends[order])
    found = []
    for label in labels:
        start_s, end_s = span(label)[0] - TOLERANCE_S, span(label)[1] + TOLERANCE_S
        near = order[latest_ends.searchsorted(start_s) : ordered_starts.searchsorted(end_s)]
        in_band = (highs[near] >= (label.low_hz or 0)) & (lows[near] <= (label.high_hz or np.inf))
        found.append(near[(ends[near] > start_s) & in_band].tolist())
    return found


def _paired(misfits: Sequence[dict[int, float]], alerts: int) -> list[int | None]:
    """One alert or none for each call, from those that it lists, with misfits between 0 and 1."""
    if not misfits:
        return []
    # Each call may also go unanswered, in a column of its own that costs more than all misfits together.
    rows = [{**row, alerts + call: len(misfits) + 1} for call, row in enumerate(misfits)]
    costs = [1.0 + misfit for row in rows for misfit in row.values()]
    columns, starts = [column for row in rows for column in row], np.cumsum([0, *map(len, rows)])
    chosen = min_weight_full_bipartite_matching(csr_matrix((costs, columns, starts)))[1]
    return [column if column < alerts else None for column in chosen.tolist()]


def _touched(edges: np.ndarray, spans: Sequence[Sequence[float]], margin_s: float) -> np.ndarray:
    """Which windows the spans reach, once each is widened at both ends."""
    touched = np.zeros(len(edges) - 1, bool)
    for start_s, end_s in spans:
        if end_s - start_s >= -2 * margin_s:
            first = edges[1:].searchsorted(start_s - margin_s, side="right")
            touched[first : edges[:-1].searchsorted(end_s + margin_s)] = True
    return touched


def figures(groups: Sequence[Sequence[Outcome]], seed: int | None = 0) -> dict[str, Any]:
    """The figures of these groups together, with 95 % intervals unless `seed` is None.

    Given enough groups the bootstrap draws whole groups, so its intervals speak for a new site or day.
    """
    minutes = [np.concatenate([outcome.counts() for outcome in group]) for group in groups]
    by_group = len(groups) >= _LEAST_GROUPS
    units = np.array([rows.sum(axis=0) for rows in minutes]) if by_group else np.concatenate(minutes)
    total = dict(zip(_COUNTS, units.sum(axis=0).tolist(), strict=True))
    free_hours = total["free_seconds"] / 3600
    result: dict[str, Any] = {
        "files": sum(map(len, groups)),
        "hours": total["seconds"] / 3600,
        "call_free_hours": free_hours,
        "model_labelled": any(outcome.truth.model_labelled for group in groups for outcome in group),
        **{name: round(count) for name, count in total.items() if "seconds" not in name},
        "false_per_hour": total["false"] / free_hours if free_hours else None,
        "false_per_hour_upper": None,
        **place_figures([item for group in groups for outcome in group for item in outcome.placements]),
    }
    for name, (part, *whole) in _SHARES.items():
        count = sum(total[key] for key in whole)
        result[name] = total[part] / count if count else None
    if seed is None:
        return result
    rng, chances = np.random.default_rng(seed), np.full(len(units), 1 / len(units))
    resamples = np.array([rng.multinomial(len(units), chances) @ units for _ in range(_RESAMPLES)])
    drawn = dict(zip(_COUNTS, resamples.T, strict=True))
    # A bootstrap of no failures, or of one minute, has no width. The exact bounds are a floor for it.
    for name, (part, *whole) in _SHARES.items():
        result[f"{name}_interval"] = None
        if count := sum(total[key] for key in whole):
            low, high = _quantiles(drawn[part], sum(drawn[key] for key in whole), [0.025, 0.975])
            exact = _clopper_pearson(total[part], count)
            result[f"{name}_interval"] = [min(low, exact[0]), max(high, exact[1])]
    if free_hours:
        [high] = _quantiles(drawn["false"], drawn["free_seconds"] / 3600, [0.95])
        result["false_per_hour_upper"] = max(high, float(gammaincinv(total["false"] + 1, 0.95)) / free_hours)
    return result | {"resampled": "groups" if by_group else "minutes"}


def _quantiles(parts: np.ndarray, wholes: Any, quantiles: list[float]) -> list[float]:
    return np.quantile(parts[wholes > 0] / wholes[wholes > 0], quantiles).tolist()


def _clopper_pearson(hits: float, trials: float) -> tuple[float, float]:
    low = float(betaincinv(hits, trials - hits + 1, 0.025)) if hits else 0.0
    return low, float(betaincinv(hits + 1, trials - hits, 0.975)) if hits < trials else 1.0
