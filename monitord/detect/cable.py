"""One call, one alert, with a place: matches along a cable, joined by the call's moveout.

Matches nominate hyperbolas, and the stack of the whitened samples along each decides. A fit depends only
on the samples around it, and a call only on the fits around it, so no decision outlives the lead-in.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import njit

from monitord.detect.base import Call, Criterion
from monitord.detect.layout import Layout
from monitord.detect.matching import TILE, Matcher, analytic
from monitord.detect.moveout import Fit, Probe, Stack, StackRules, Track
from monitord.detect.votes import BINS, Ballot, Nominee, VoteRules
from monitord.stream.blocks import Format
from monitord.stream.ring import Ring

COMPLETE_FOR = (
    "Every match on every channel is found. Every hyperbola with one of the listed offsets, and its apex "
    "on the cable, whose matches fill its quota of votes is stacked and judged, unless it is one limb of "
    "another or a better hyperbola takes its matches. A call with fewer matches is not searched for."
)


@dataclass(frozen=True)
class JoinRules:
    same_place_m: float = 400.0
    same_time_s: float = 1.2
    echo_s: float = 3.0
    echo_share: float = 0.3
    """A direct arrival is at least this strong beside its echo."""
    memory_s: float = 40.0
    """For how long a call's limbs, as they run along the cable, are known as its own."""


@dataclass(frozen=True)
class _Event:
    """A fit, with times in seconds from frame 0."""

    fit: Fit
    position_m: float
    time_s: float
    template: int
    step: int

    @property
    def rank(self) -> tuple[bool, float, int, float]:
        return not self.fit.set_aside, self.fit.strength, -self.step, self.position_m


class CableDetector(Matcher):
    unowned = "on no call's moveout"

    def __init__(
        self, criterion: Criterion, fmt: Format, start_frame: int, exhaustive: bool, layout: Layout
    ) -> None:
        super().__init__(criterion, fmt, start_frame, exhaustive)
        settings, self._layout = criterion.settings["moveout"], layout
        self._rules, self._stacking = JoinRules(**settings["join"]), StackRules(**settings["stack"])
        self._slowness = 1 / criterion.settings["fibre"]["sound_speed_m_s"]
        self._sizes = np.bincount(layout.cells)
        self._along_m = layout.first_m + np.arange(len(self._sizes)) * layout.cell_m
        self._pooled = not np.array_equal(layout.cells, np.arange(fmt.channels))
        self._probes = [_probe(template, self.rate_hz, settings) for template in self.templates]
        votes, bin_m = VoteRules(**settings["votes"]), self.bin / self.rate_hz / self._slowness
        self._ballot = Ballot(votes, self._sizes > 0, layout.cell_m, bin_m, settings["noise_occupancy"])
        self._aperture = max(int(max(votes.apertures_m) / layout.cell_m), 4)
        self._step_frames = BINS * self.bin
        self._before = round(self._stacking.before_s * self.rate_hz) + self.length
        self._after = round(self._stacking.after_s * self.rate_hz) + self.length
        self._ahead = max(self._step_frames + self._after, (self._ballot.columns + 1) * self.bin)
        self._delay = math.ceil(self._rules.same_time_s * self.rate_hz / self._step_frames)
        self._memory_s = (
            min(self._rules.memory_s, np.ptp(self._along_m) * self._slowness) + self._rules.echo_s
        )
        self.set_lead_in(round(self._memory_s * self.rate_hz) + 2 * (self._before + self._ahead))
        capacity = self._before + self._ahead + self.length + 2 * TILE
        self._history = Ring(capacity, len(self._sizes), "float32", self.first_frame)
        self._step = (self.first_frame - self.length) // self._step_frames
        self._events: list[_Event] = []

    def remember(self, whitened: np.ndarray) -> None:
        self._history.write(
            _pool(whitened, self._layout.cells, len(self._sizes)) if self._pooled else whitened
        )

    def decide(self, decided: int, ended: bool) -> int:
        last = decided + (self._delay + 1) * self._step_frames if ended else decided - self._ahead
        while self._step * self._step_frames <= last:
            self._find_events()
            for event in self._events:
                if event.step == self._step - self._delay and not self._is_known(event):
                    self._call(event)
            self._step += 1
            oldest_s = (self._step - self._delay) * self._step_frames / self.rate_hz - self._memory_s
            self._events = [event for event in self._events if event.time_s >= oldest_s]
        return self._first_open(self._step - self._delay) if not ended else decided + self.length

    def _first_open(self, step: int) -> int:
        return step * self._step_frames - max(self._before, (self._ballot.lead + 1) * self.bin)

    def _find_events(self) -> None:
        first_bin = self._step * BINS - self._ballot.lead
        edges = np.array([first_bin - 1, first_bin + self._ballot.columns + 1]) * self.bin
        picks = self.picks[slice(*np.searchsorted(self.picks["start"], edges))]
        columns = picks["start"] // self.bin - first_bin
        occupancy = _occupancy(
            picks["channel"], columns, self._layout.cells, self._sizes, self._ballot.columns
        )
        heard, occupancy = occupancy, self._ballot.fresh(occupancy)
        while nominees := self._ballot.nominees(occupancy):
            for nominee in nominees:
                frame = (first_bin + nominee.bin) * self.bin
                middle = frame + self.length // 2
                if not self._ballot.is_lopsided(
                    heard, nominee, self.read(self._history, middle, middle + 1)[0] != 0
                ):
                    template = self._favourite(nominee, picks, columns)
                    if event := self._examine(nominee, frame, template):
                        self._events.append(event)
                        self._clear(occupancy, first_bin, event)
                for shift in (-1, 0, 1):
                    occupancy[nominee.cells, np.minimum(nominee.bins + shift, occupancy.shape[1] - 1)] = 0

    def _favourite(self, nominee: Nominee, picks: np.ndarray, columns: np.ndarray) -> int:
        """The template that scores most along the hyperbola."""
        places = self._layout.cells[picks["channel"]] - nominee.cells[0]
        near = (places >= 0) & (places < len(nominee.cells))
        near[near] = np.abs(columns[near] - nominee.bins[places[near]]) <= 3
        return int(np.bincount(picks["template"][near], picks["score"][near] ** 6, 1).argmax())

    def _examine(self, nominee: Nominee, frame: int, template: int) -> _Event | None:
        cells = slice(max(nominee.cell - self._aperture, 0), nominee.cell + self._aperture + 1)
        samples = self.read(self._history, frame - self._before, frame + self._after, cells)
        at_m, time_s = float(self._along_m[nominee.cell]), (self._before + self.bin / 2) / self.rate_hz
        stack = Stack(samples, self._along_m[cells], self._probes[template], self._stacking)
        if not (fit := stack.fit(Track(at_m, time_s, at_m, nominee.offset_m, self._slowness))):
            return None
        track = replace(fit.track, time_s=fit.track.time_s + (frame - self._before) / self.rate_hz)
        position_m = np.clip(track.position_m, self._along_m[0], self._along_m[-1])
        return _Event(
            replace(fit, track=track), position_m, float(track.times_s(position_m)), template, self._step
        )

    def _width_s(self, event: _Event) -> float:
        """How far from its track a sound still matches: the louder, the farther."""
        return (0.35 + 0.65 * min(event.fit.purity / 0.7, 1)) * self.length / self.rate_hz

    def _clear(self, occupancy: np.ndarray, first_bin: int, event: _Event) -> None:
        cells = np.searchsorted(self._along_m, event.fit.along_m)
        times_s = (first_bin + 0.5 + np.arange(occupancy.shape[1])) * self.bin / self.rate_hz
        occupancy[cells] *= np.abs(
            times_s - event.fit.track.times_s(event.fit.along_m)[:, None]
        ) > self._width_s(event)

    def _is_known(self, event: _Event) -> bool:
        """Whether it is an echo, a limb or a second fit of a sound that came earlier or fits better."""
        rules, along_m = self._rules, event.fit.along_m
        times_s, unexplained = event.fit.track.times_s(along_m), np.ones(len(along_m), bool)
        for other in self._events:
            later_s, apart_m = event.time_s - other.time_s, abs(event.position_m - other.position_m)
            if later_s <= rules.same_time_s and (other.rank <= event.rank or later_s < -rules.same_time_s):
                continue
            if other.fit.set_aside and not event.fit.set_aside:
                continue
            near_m = (
                np.inf
                if other.fit.set_aside
                else rules.same_place_m + np.hypot(*(e.fit.errors_m[0] for e in (event, other)))
            )
            alike = other.fit.strength >= rules.echo_share * event.fit.strength or event.fit.set_aside
            if alike and later_s <= rules.echo_s and apart_m <= near_m:
                return True
            others_s = other.fit.track.times_s(along_m)
            unexplained &= np.abs(times_s - others_s) > self._width_s(other) + 0.03 * (
                others_s - other.time_s
            )
        return bool(event.fit.sigmas[unexplained].sum() < 0.7 * self._stacking.sigmas)

    def _call(self, event: _Event) -> None:
        fit, positions_m = event.fit, self._layout.positions_m
        span = [self._first_open(event.step), event.step * self._step_frames + self._ahead - self.bin]
        first, last = np.searchsorted(self.picks["start"], span)
        picks = self.picks[first:last]
        late_s = picks["start"] / self.rate_hz - fit.track.times_s(positions_m[picks["channel"]])
        picks = self.claim(first + np.flatnonzero(np.abs(late_s) <= self._width_s(event)))
        if not len(picks):
            return
        details = self._layout.place(fit.track.position_m, fit.errors_m[0])
        if fit.track.offset_m is not None and not fit.set_aside:
            details |= {
                "offset_m": round(float(fit.track.offset_m), 1),
                "offset_error_m": round(fit.errors_m[1], 1),
            }
        start, (low_hz, high_hz) = event.time_s * self.rate_hz, self.bands_hz[event.template]
        call = Call(
            frame=self.native(picks["start"][0]),
            channel=int(np.abs(positions_m - event.position_m).argmin()),
            start_frame=self.native(start),
            end_frame=self.native(start + self.length),
            low_hz=low_hz,
            high_hz=high_hz,
            score=float(picks["score"].max()),
            matches=int(picks["matches"].sum()),
            set_aside=fit.set_aside,
            details=details,
        )
        self.report(call, picks)


def _probe(template: np.ndarray, rate_hz: float, settings: dict[str, Any]) -> Probe:
    power = np.abs(np.fft.rfft(template, 8 * len(template))) ** 2
    spread_hz = math.sqrt(np.cov(np.fft.rfftfreq(8 * len(template), 1 / rate_hz), aweights=power, ddof=0))
    return Probe(analytic(template), rate_hz, settings["freedom"], spread_hz, settings["lone_score"])


@njit(cache=True, nogil=True)
def _pool(whitened: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    out = np.zeros((len(whitened), count), np.float32)
    for frame in range(len(whitened)):
        row, total = whitened[frame], out[frame]
        for channel in range(len(cells)):
            total[cells[channel]] += row[channel]
    return out


@njit(cache=True, nogil=True)
def _occupancy(
    channels: np.ndarray, columns: np.ndarray, cells: np.ndarray, sizes: np.ndarray, width: int
) -> np.ndarray:
    """The share of each cell's channels that match within one column. `columns` never falls."""
    out = np.zeros((len(sizes), width), np.float32)
    unmarked = np.zeros(len(cells), np.int64)
    for i in range(len(channels)):
        channel = channels[i]
        for column in range(max(columns[i] - 1, unmarked[channel]), min(columns[i] + 2, width)):
            out[cells[channel], column] += 1 / sizes[cells[channel]]
        unmarked[channel] = columns[i] + 2
    return out
