"""One call, one alert, with a place: matches along a cable, joined by the call's moveout.

Matches nominate hyperbolas, and the stack of the whitened samples along each decides. A fit depends only
on the samples around it, and a call only on the fits around it, so no decision outlives the lead-in.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from monitord.detect.base import Call, Criterion
from monitord.detect.common import Canceller, CommonRules
from monitord.detect.fronts import CAP, Field, Probe, Track
from monitord.detect.layout import Layout
from monitord.detect.matching import Matcher, analytic
from monitord.detect.moveout import Fit, Front, StackRules
from monitord.detect.stretches import StretchRules, shaken_cells
from monitord.detect.votes import BINS, Ballot, Nominee, VoteRules
from monitord.sieve.jit import kernel
from monitord.stream.blocks import Block, Format
from monitord.stream.ring import Ring

COMPLETE_FOR = (
    "Every match on every channel is found. Every hyperbola with one of the listed offsets, and its apex "
    "on the cable, whose matches fill its quota of votes is stacked and judged, unless it is one limb of "
    "another or a better hyperbola takes its matches. A call with fewer matches is not searched for."
)
_CHAIN = 4
"""A call's votes stay spent in the next step, but for one step in so many, which bounds the lead-in."""
_OWN_M = 2500.0
"""A source farther along the cable than this from a nominee is left to a nominee of its own."""
_RETRIED = 5
"""The most templates that are tried beside a noisy stretch."""


@dataclass(frozen=True)
class JoinRules:
    same_place_m: float = 400.0
    same_time_s: float = 1.2
    echo_s: float = 3.0
    echo_share: float = 0.6
    """A later sound from the same place is an echo if it has less than this share of the power."""
    memory_s: float = 40.0
    """For how long a call's limbs, as they run along the cable, are known as its own."""


@dataclass(frozen=True)
class _Event:
    """A fit, with times in seconds from frame 0."""

    fit: Fit
    position_m: float
    time_s: float
    step: int
    removed_score: float | None = None
    """Of a sound that was taken out of the samples before they were searched."""

    @property
    def rank(self) -> tuple[bool, float, int, float]:
        return not self.fit.set_aside, float(self.fit.sigmas.sum()), -self.step, self.position_m


class CableDetector(Matcher):
    unowned = "on no call's moveout"

    def __init__(
        self, criterion: Criterion, fmt: Format, start_frame: int, exhaustive: bool, layout: Layout
    ) -> None:
        super().__init__(criterion, fmt, start_frame, exhaustive)
        settings, self._layout = criterion.settings["moveout"], layout
        self._rules, self._stacking = JoinRules(**settings["join"]), StackRules(**settings["stack"])
        self._stretches = StretchRules(**settings["stretches"]) if "stretches" in settings else None
        self._slowness = 1 / criterion.settings["fibre"]["sound_speed_m_s"]
        self._sizes = np.bincount(layout.cells)
        self._along_m = layout.first_m + np.arange(len(self._sizes)) * layout.cell_m
        self._pooled = not np.array_equal(layout.cells, np.arange(fmt.channels))
        self._probes = [_probe(template, self.rate_hz, settings) for template in self.templates]
        self._bank = analytic(self.templates)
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
        self._canceller = None
        chain = _CHAIN * self._step_frames
        if "common" in settings:
            self._canceller = Canceller(CommonRules(**settings["common"]), layout.positions_m, self._stride)
            chain += self._canceller.lead_in_frames // self._stride
        self.set_lead_in(round(self._memory_s * self.rate_hz) + 2 * (self._before + self._ahead) + chain)
        capacity = self._before + self._ahead + self.length + 2 * self.tile
        self._history = Ring(capacity, len(self._sizes), "float32", self.first_frame)
        self._step = (self.first_frame - self.length) // self._step_frames
        self._events: list[_Event] = []

    def cleaned(self, block: Block, ended: bool) -> Iterable[Block]:
        if not self._canceller:
            yield block
            return
        yield from self._canceller.push(block)
        if ended:
            yield from self._canceller.flush()

    def remember(self, whitened: np.ndarray) -> None:
        if self._pooled:
            channels, whitened = whitened, np.zeros((len(whitened), len(self._sizes)), np.float32)
            _pool(channels, self._layout.cells, whitened)
        self._history.write(whitened)

    def decide(self, decided: int, ended: bool) -> int:
        last = decided + (self._delay + 1) * self._step_frames if ended else decided - self._ahead
        while self._step * self._step_frames <= last:
            self._find_events()
            self._find_knocks()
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
        heard = np.zeros((len(self._sizes), self._ballot.columns), np.float32)
        unmarked = np.zeros(self.format.channels, np.int64)
        _occupy(picks["channel"].copy(), columns, self._layout.cells, self._sizes, unmarked, heard)
        occupancy = self._ballot.open(heard)
        times_s = (first_bin + 0.5 + np.arange(self._ballot.columns)) * self.bin / self.rate_hz
        if self._step % _CHAIN:
            for event in self._events:
                if event.step == self._step - 1 and not event.fit.set_aside:
                    self._spend(occupancy, times_s, event.fit.along_m, event.fit.track, event.fit.width_s)
        self._ballot.count(occupancy)
        while nominee := self._ballot.nominee():
            frame = (first_bin + nominee.bin) * self.bin
            live = self.read(self._history, frame + self.length // 2, frame + self.length // 2 + 1)[0] != 0
            if self._ballot.is_lopsided(heard, nominee, live):
                continue
            template = self._favourite(nominee, picks, columns)
            if self._stacks(nominee, frame, template):
                cells = slice(max(nominee.cell - self._aperture, 0), nominee.cell + self._aperture + 1)
                for track, widths_s in self._examine(nominee, cells, frame, template):
                    self._spend(occupancy, times_s, self._along_m[cells], track, widths_s[:, None])
                self._ballot.close(nominee.cell, _OWN_M / 2)
                self._ballot.count(occupancy)

    def _find_knocks(self) -> None:
        """A knock that was taken out leaves no matches. It is set aside if it would have made some."""
        bursts = self._canceller.bursts if self._canceller else []
        while bursts and bursts[0].start_frame < (self._step + 1) * self._step_frames * self._stride:
            burst = bursts.pop(0)
            scores = np.abs([np.correlate(burst.wave, template, "full") for template in self._bank])
            template, lag = map(int, np.unravel_index(scores.argmax(), scores.shape))
            score = min(float(scores[template, lag] / np.linalg.norm(burst.wave)), 1)
            if score >= self.criterion.settings["threshold"]:
                time_s = (burst.start_frame / self._stride + max(lag - self.length + 1, 0)) / self.rate_hz
                along_m, middle_m = self._along_m, float(self._along_m.mean())
                track, errors_m = Track(middle_m, time_s, middle_m, None, 0), (float(along_m.std()), 0.0)
                sigmas = np.full(len(along_m), (1 + score) * self._stacking.sigmas / len(along_m))
                fit = Fit(track, along_m, sigmas, 0, 0, errors_m, template, "knock")
                self._events.append(_Event(fit, middle_m, time_s, self._step, score))

    def _spend(
        self,
        occupancy: np.ndarray,
        times_s: np.ndarray,
        along_m: np.ndarray,
        track: Track,
        widths_s: np.ndarray | float,
    ) -> None:
        """Take out the votes that a front explains."""
        cells = occupancy[np.searchsorted(self._along_m, along_m[0]) :][: len(along_m)]
        cells *= np.abs(times_s - track.times_s(along_m[:, None])) > widths_s + self.bin / self.rate_hz

    def _favourite(self, nominee: Nominee, picks: np.ndarray, columns: np.ndarray) -> int:
        """The template that scores most along the hyperbola."""
        places = self._layout.cells[picks["channel"]] - nominee.cells[0]
        near = (places >= 0) & (places < len(nominee.cells))
        near[near] = np.abs(columns[near] - nominee.bins[places[near]]) <= 3
        return int(np.bincount(picks["template"][near], picks["score"][near] ** 6, 1).argmax())

    def _stacks(self, nominee: Nominee, frame: int, template: int) -> bool:
        """A glance at the hyperbola alone, which spares most chance nominees the search around them."""
        cells = slice(nominee.cells[0], nominee.cells[-1] + 1)
        end = frame + (int(nominee.bins.max()) - nominee.bin) * self.bin + 2 * self.length
        field = Field(
            self.read(self._history, frame - self.length, end, cells),
            self._along_m[cells],
            self._probes[template],
        )
        guess = self._guess(nominee, self.length)
        excess = field.along(field.excess, guess, np.arange(-2, 3)[:, None] * field.step_s)
        return bool((np.minimum(excess, CAP) @ field.shares(guess)).max() >= 0.6 * self._stacking.sigmas)

    def _guess(self, nominee: Nominee, frames_before: int) -> Track:
        at_m, time_s = float(self._along_m[nominee.cell]), (frames_before + self.bin / 2) / self.rate_hz
        return Track(at_m, time_s, at_m, nominee.offset_m, self._slowness)

    def _examine(
        self, nominee: Nominee, cells: slice, frame: int, template: int
    ) -> Iterator[tuple[Track, np.ndarray]]:
        """The fronts whose votes are spent, and their widths."""
        samples = self.read(self._history, frame - self._before, frame + self._after, cells)
        field = Field(samples, self._along_m[cells], self._probes[template])
        guess, origin_s = self._guess(nominee, self._before), (frame - self._before) / self.rate_hz
        first = len(self._events)
        yield from self._judge(field, guess, origin_s)
        if self._stretches and (shaken := shaken_cells(field, self._stretches)) is not None:
            yield from self._look_again(field.deaf_at(shaken), shaken, guess, origin_s, first)

    def _look_again(
        self, calm: Field, shaken: np.ndarray, guess: Track, origin_s: float, first: int
    ) -> Iterator[tuple[Track, np.ndarray]]:
        """A noisy stretch can pass for a call, raise the bar for one, or pull its fit. Judge without it.

        The events from `first` on were found with it.
        """
        rules, count = self._stretches, len(self._events)
        assert rules
        pulled = []
        for index, event in enumerate(self._events[first:], first):
            fit, track = event.fit, replace(event.fit.track, time_s=event.fit.track.time_s - origin_s)
            if fit.set_aside:
                continue
            if calm.sigmas(track).sum() < rules.calm_sigmas:
                self._events[index] = replace(event, fit=replace(fit, set_aside="noisy stretch"))
            elif np.average(shaken, weights=track.profile(calm.along_m)) > rules.pull:
                pulled.append(event)
        verdicts = {event.fit.set_aside for event in self._events[first:]}
        if not pulled and (verdicts == {None} or "impulse" in verdicts):
            return
        # The stretch chose the template too. If that shows half a front, another may show a whole one.
        if calm.roughly(guess)[0] < self._stacking.sigmas / 2:
            return
        probes = self._probes[:: math.ceil(len(self._probes) / _RETRIED)]
        fields = (Field(calm.samples, calm.along_m, probe).deaf_at(shaken) for probe in probes)
        best = max(fields, key=lambda field: field.roughly(guess)[0])
        yield from self._judge(best, guess, origin_s, calls_only=True)
        refits = self._events[count:]
        stale = [event for event in pulled if any(self._is_refit(event, other) for other in refits)]
        self._events = [event for event in self._events if not any(event is other for other in stale)]

    def _is_refit(self, event: _Event, other: _Event) -> bool:
        near = abs(event.position_m - other.position_m) <= _OWN_M / 2
        return near and abs(event.time_s - other.time_s) <= self._rules.same_time_s

    def _judge(
        self, field: Field, guess: Track, origin_s: float, calls_only: bool = False
    ) -> Iterator[tuple[Track, np.ndarray]]:
        """The field's fronts and their widths. Those that start here and now become events."""
        step_s = self._step_frames / self.rate_hz
        for found, rest in field.fronts(guess, self._stacking.sigmas):
            track = replace(found, time_s=found.time_s + origin_s)
            position_m = float(np.clip(track.position_m, self._along_m[0], self._along_m[-1]))
            time_s = float(track.times_s(position_m))
            if abs(time_s / step_s - self._step - 0.5) <= 1:
                if abs(position_m - guess.at_m) > _OWN_M:
                    continue
                fit = Front(rest, found, self._bank, self._stacking, self._slowness).fit()
                if calls_only and fit.set_aside:
                    continue
                self._events.append(_Event(replace(fit, track=track), position_m, time_s, self._step))
            yield track, rest.widths_s(found)

    def _is_known(self, event: _Event) -> bool:
        """Whether it is an echo, a limb or a second fit of a sound that came earlier or fits better."""
        rules, fit = self._rules, event.fit
        times_s, unexplained = fit.track.times_s(fit.along_m), np.ones(len(fit.along_m), bool)
        for other in self._events:
            later_s = event.time_s - other.time_s
            decided = other.step < event.step - self._delay or later_s > rules.same_time_s
            if not decided and (other.rank <= event.rank or later_s < -rules.same_time_s):
                continue
            if (other.fit.set_aside and not fit.set_aside) or (
                event.removed_score and not other.fit.set_aside
            ):
                continue
            near_m = rules.same_place_m + np.hypot(fit.errors_m[0], other.fit.errors_m[0])
            near = abs(event.position_m - other.position_m) <= near_m
            if later_s <= rules.echo_s and (other.fit.set_aside or (near and self._echoes(event, other))):
                return True
            others_s = other.fit.track.times_s(fit.along_m)
            late_s, weights = times_s - others_s, np.maximum(fit.sigmas, 1e-6)
            # Far along a limb the other's track is out by a share of the way, but its slope still holds.
            doubt_s = 0.03 * abs(np.average(others_s, weights=weights) - other.time_s)
            late_s -= np.clip(np.average(late_s, weights=weights), -doubt_s, doubt_s)
            unexplained &= np.abs(late_s) > 0.5 * other.fit.width_s
        return bool(fit.sigmas[unexplained].sum() < max(0.6 * self._stacking.sigmas, 0.25 * fit.sigmas.sum()))

    def _echoes(self, event: _Event, other: _Event) -> bool:
        """A whale that calls again is as loud and as far off. A longer path is weaker, or seems farther."""
        later_s, rules = event.time_s - other.time_s, self._rules
        farther_m = (event.fit.track.offset_m or 0) - (other.fit.track.offset_m or 0)
        weaker = event.fit.power < rules.echo_share * other.fit.power
        return later_s <= rules.same_time_s or weaker or farther_m * self._slowness > 0.6 * later_s

    def _call(self, event: _Event) -> None:
        fit, positions_m = event.fit, self._layout.positions_m
        span = [self._first_open(event.step), event.step * self._step_frames + self._ahead - self.bin]
        first, last = np.searchsorted(self.picks["start"], span)
        picks = self.picks[first:last]
        late_s = picks["start"] / self.rate_hz - fit.track.times_s(positions_m[picks["channel"]])
        picks = self.claim(
            first + np.flatnonzero((np.abs(late_s) <= fit.width_s) & (not event.removed_score))
        )
        if len(picks):
            frame, score = picks["start"][0], float(picks["score"].max())
        elif event.removed_score:
            # Picks start on whole bins, so no other call has this frame.
            frame, score = event.time_s * self.rate_hz // self.bin * self.bin + 1, event.removed_score
        else:
            return
        details = self._layout.place(fit.track.position_m, fit.errors_m[0])
        if fit.track.offset_m is not None and not fit.set_aside:
            details |= {
                "offset_m": round(float(fit.track.offset_m), 1),
                "offset_error_m": round(fit.errors_m[1], 1),
            }
        start, (low_hz, high_hz) = event.time_s * self.rate_hz, self.bands_hz[fit.template]
        call = Call(
            frame=self.native(frame),
            channel=int(np.abs(positions_m - event.position_m).argmin()),
            start_frame=self.native(start),
            end_frame=self.native(start + self.length),
            low_hz=low_hz,
            high_hz=high_hz,
            score=score,
            matches=int(picks["matches"].sum()),
            set_aside=fit.set_aside,
            details=details,
        )
        self.report(call, picks)


def _probe(template: np.ndarray, rate_hz: float, settings: dict[str, Any]) -> Probe:
    power = np.abs(np.fft.rfft(template, 8 * len(template))) ** 2
    spread_hz = math.sqrt(np.cov(np.fft.rfftfreq(8 * len(template), 1 / rate_hz), aweights=power, ddof=0))
    return Probe(analytic(template), rate_hz, settings["freedom"], spread_hz)


@kernel
def _pool(whitened: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    for frame in range(len(whitened)):
        row, total = whitened[frame], out[frame]
        for channel in range(len(cells)):
            total[np.uintp(cells[channel])] += row[channel]


@kernel
def _occupy(
    channels: np.ndarray,
    columns: np.ndarray,
    cells: np.ndarray,
    sizes: np.ndarray,
    unmarked: np.ndarray,
    out: np.ndarray,
) -> None:
    """The share of each cell's channels that match within one column. `columns` never falls."""
    for i in range(len(channels)):
        channel = channels[i]
        for column in range(max(columns[i] - 1, unmarked[channel]), min(columns[i] + 2, out.shape[1])):
            out[cells[channel], column] += 1 / sizes[cells[channel]]
        unmarked[channel] = columns[i] + 2
