"""Judge one front on a cable: is it a call, and how well is its source placed?"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitord.detect.fronts import CAP, FARTHEST_M, NOISE, Field, Track

_SHARED_M = 500.0
"""Traffic, surf and strumming shake about this much cable together."""
_COMPANY = 10
"""Neighbours to each side that may share a cell's noise."""
_APART_M = 120.0
"""Cells this far apart share no gauge length, so what they have in common came with the front."""


@dataclass(frozen=True)
class StackRules:
    lone_score: float
    """What one channel must score to be believed by itself."""
    sigmas: float = 11.0
    """A stack must stand this far above independent noise."""
    company_power: float = 0.75
    """The bar rises as this power of the cells that share their noise. Gaussian noise would need 0.5."""
    before_s: float = 4.0
    after_s: float = 4.6
    contrast: float = 4.0
    """Of the stack on the track, over that before and that after."""
    explained: float = 0.42
    """Of the energy that rises or travels with a front, the least that a template must account for."""
    limb_sigmas: float = 3.0
    near_m: float = 3000.0
    least_span_m: float = 200.0
    clear_curve: float | None = None
    """A curve that beats a line by so many times the least margin needs no limbs. A near call has few."""
    offset_doubt: float = 0.02
    """The share of an offset that is unsure however loud the call: sound speed, route and echoes bend it."""


@dataclass(frozen=True)
class Fit:
    track: Track
    along_m: np.ndarray
    sigmas: np.ndarray
    """Each cell's part of the stack's significance."""
    width_s: float
    power: float
    """The template's, in the cells that hear it best."""
    errors_m: tuple[float, float]
    """One standard deviation of position and of offset."""
    template: int
    set_aside: str | None


class Front:
    def __init__(
        self, field: Field, track: Track, bank: np.ndarray, rules: StackRules, slowness_s_m: float
    ) -> None:
        """`bank` holds every template, analytic."""
        self._field, self._track, self._rules, self._slowness = field, track, rules, slowness_s_m
        self._on, self._energy = (field.along(table, track) for table in (field.excess, field.energy))
        self._weights, self._level = field.weights(track), field.smoothed(self._on)
        heard = self._energy > 0
        self._core = heard & (self._level >= 0.3 * max(self._level[heard].max(), 0) - 1e-9)
        self._core[np.where(heard, self._level, -np.inf).argmax()] = True
        spans_m = [np.ptp(field.along_m[cells]) + field.cell_m for cells in (self._core, heard)]
        self._local = self._core.sum() < 0.4 * heard.sum() and spans_m[0] < 0.6 * spans_m[1]
        reach_s = max(rules.before_s, 2 * field.window_s)
        self._shifts_s = np.linspace(1.2 * field.window_s, reach_s, 24)[:, None]
        self._cells = np.flatnonzero(self._core)[:: max(self._core.sum() // 48, 1)]
        self._template, self._windows = self._best_windows(bank)
        self._responses = self._windows @ bank[self._template]

    def fit(self) -> Fit:
        field, track, core = self._field, self._track, self._core
        reason = self._doubt()
        power = float(np.mean((np.maximum(self._on, 0) * self._energy)[core], dtype=np.float64))
        errors_m = self._errors_m() if track.offset_m else (float(field.along_m[core].std()), 0.0)
        width_s = float(np.median(field.widths_s(track)[core]))
        return Fit(
            track, field.along_m, field.sigmas(track), width_s, power, errors_m, self._template, reason
        )

    def _doubt(self) -> str | None:
        field, track, rules, weights = self._field, self._track, self._rules, self._weights
        others = np.sort(field.sigmas(track))[: -max(round(rules.least_span_m / field.cell_m), 1)]
        narrow = self._local and others.sum() < 0.6 * rules.sigmas
        if narrow or self._lasts():
            return "noisy stretch" if self._local else "earthquake or lasting noise"
        line = field.best_line(track, weights)
        if track.offset_m and track.offset_m < 0.8 * FARTHEST_M and self._beats(track, line):
            if self._local and self._is_gust(line):
                return "noisy stretch"
            return "impulse" if self._is_burst() else None
        if self._local:
            return "noisy stretch"
        positions_m, offsets_m = line.at_m + np.linspace(-1000, 1000, 9), np.array([rules.near_m])
        near = field.best_curve(replace(line, slowness_s_m=self._slowness), positions_m, offsets_m, weights)
        # On a cable too short to show a curve, what all cells share may be the instrument's: it counts once.
        short = np.ptp(field.along_m[self._energy > 0]) < 2 * rules.near_m and not self._beats(line, near)
        return None if short and self._beam_score() >= rules.lone_score and not self._is_burst() else "knock"

    def _beats(self, track: Track, other: Track, margins: float = 1) -> bool:
        """Loud noise that is not a call scatters by more than the likelihood allows for."""
        on, off = (self._field.along(self._field.excess, item) for item in (track, other))
        gain = self._weights @ (on - off) / 2
        return bool(gain > margins * (4 + 0.06 * (self._weights @ on) / 2))

    def _is_gust(self, line: Track) -> bool:
        """Of a local front that beats this line."""
        track, margins = self._track, self._rules.clear_curve
        if margins is not None:
            # Other sounds in the aperture can draw the line away, so one through the apex must lose too.
            apex = Track(track.position_m, float(track.times_s(track.position_m)), track.position_m, None, 0)
            through = self._field.best_line(apex, self._weights)
            if not self._beats(track, through):
                return True
            if self._beats(track, through, margins) and self._beats(track, line, margins):
                return False
        return not self._has_limbs(line)

    def _has_limbs(self, line: Track) -> bool:
        """Whether it is still heard where it has parted from the line. A gust ends with its stretch."""
        field = self._field
        parted = self._track.times_s(field.along_m) - line.times_s(field.along_m) > 0.25 * field.window_s
        shares = field.shares(self._track) * parted
        return bool(shares @ self._on >= self._rules.limb_sigmas * NOISE * np.linalg.norm(shares))

    def _lasts(self) -> bool:
        """Whether the same track, earlier or later, stacks nearly as high or scatters nearly as widely."""
        field, rules = self._field, self._rules
        shares = field.shares(self._track)
        on, sides = shares @ np.minimum(self._on, CAP), self._sides(field, shares)
        scatter = _scatter(np.concatenate(sides), max(round(_SHARED_M / field.cell_m), 1))
        # A sound that goes on is taken for several fronts, and blanking the others would hide that.
        sides = self._sides(field.whole, shares) if field.whole else sides
        usual = max((np.median(side.sum(axis=1)) for side in sides if len(side) >= 4), default=0)
        raised = max(scatter, 1) * max(scatter, self._company(shares) ** rules.company_power)
        return bool(on < max(rules.contrast * usual, rules.sigmas * raised))

    def _sides(self, field: Field, shares: np.ndarray) -> list[np.ndarray]:
        """Before and after, as (shifts, cells): each cell's part of the stack on the shifted track."""
        sides = []
        for shifts_s in (-self._shifts_s, self._shifts_s[:12]):
            energy, excess = (
                field.along(table, self._track, shifts_s) for table in (field.energy, field.excess)
            )
            # A loud call's echoes fit as well as it does, but are weaker.
            weaker = np.minimum(energy / np.where(self._energy > 0, self._energy, np.inf), 1)
            heard = (energy > 0) @ shares > shares.sum() / 2
            sides.append((np.minimum(excess * weaker, CAP) * shares)[heard])
        return sides

    def _company(self, shares: np.ndarray) -> float:
        """How many cells share one cell's noise, by their coherence beyond that of the whole stretch."""
        samples, template = self._field.samples, self._field.probe.template.astype(np.complex64)
        windows = samples[: len(samples) // len(template) * len(template)].reshape(
            -1, len(template), len(shares)
        )
        responses = template.real.copy() @ windows + 1j * (template.imag.copy() @ windows)
        phases, heard = (
            responses / (np.abs(responses) + np.float32(1e-36)),
            np.count_nonzero(responses, axis=0),
        )
        coherences = []
        for apart in [*range(1, min(_COMPANY, len(shares) // 2)), min(3 * _COMPANY, len(shares) // 2)]:
            counts = np.minimum(heard[apart:], heard[:-apart])
            agreement = np.abs((phases[:, apart:] * phases[:, :-apart].conj()).sum(axis=0)) ** 2 - counts
            weights = shares[apart:] * shares[:-apart]
            coherences.append(weights @ agreement / (weights @ (counts * (counts - 1)) + 1e-9))
        return float(1 + 2 * np.maximum(np.array(coherences[:-1]) - max(coherences[-1], 0) - 0.02, 0).sum())

    def _best_windows(self, bank: np.ndarray) -> tuple[int, np.ndarray]:
        """The template that fits the front best, and the cells' windows, lined up under it, at unit norm."""
        field, length = self._field, bank.shape[1]
        starts = self._track.times_s(field.along_m[self._cells]) * field.probe.rate_hz - length // 2
        rows = np.floor(starts).astype(int)[:, None] + np.arange(2 * length)
        inside = (rows >= 0) & (rows < len(field.samples))
        spans = np.where(inside, field.samples[rows * inside, self._cells[:, None]], 0).astype(np.float64)
        turns = np.outer(starts % 1, np.fft.rfftfreq(2 * length))
        spans = np.fft.irfft(np.fft.rfft(spans) * np.exp(2j * np.pi * turns))
        spans /= np.linalg.norm(spans, axis=1, keepdims=True) + 1e-300
        windows = np.ascontiguousarray(sliding_window_view(spans, length, axis=1)[:, :: max(length // 14, 1)])
        powers = np.square(windows @ bank.real.T) + np.square(windows @ bank.imag.T)
        lag, template = divmod(int(powers.sum(axis=0).argmax()), len(bank))
        return template, windows[:, lag] / (np.linalg.norm(windows[:, lag], axis=1, keepdims=True) + 1e-300)

    def _is_burst(self) -> bool:
        """Whether the template is only a part of some wider sound, such as a shot or a ship's noise."""
        field, cells, freedom = self._field, self._cells, self._field.probe.freedom
        before = np.sort(field.along(field.energy, self._track, -self._shifts_s[:12])[:, cells], axis=0)
        counts = np.count_nonzero(before, axis=0)
        usual = before[-np.maximum(counts // 2, 1), np.arange(len(cells))]
        ratios = np.where(counts, usual / self._energy[cells], 1)
        risen, fallen = 1 - np.minimum(ratios, 3).mean(), 1 - 2 / max(np.median(ratios), 1)
        partners = np.searchsorted(cells, cells + max(_APART_M / field.cell_m, 1))
        paired = partners < len(cells)
        shared = np.sum(self._windows[paired] * self._windows[partners[paired]]) / max(paired.sum(), 1)
        wider = max(risen - 3 / np.sqrt(freedom * len(cells)), fallen, shared)
        share = np.mean(np.abs(self._responses) ** 2) - NOISE / freedom
        return bool(share < self._rules.explained * wider)

    def _beam_score(self) -> float:
        """The score of the cells' sum or, where they share no phase, of the usual cell."""
        beam = abs(self._responses.sum()) / (np.linalg.norm(self._windows.sum(axis=0)) + 1e-300)
        return float(max(np.median(np.abs(self._responses)), beam))

    def _errors_m(self) -> tuple[float, float]:
        """From each cell's timing error, and from a sound speed and a route that are known to 2 %."""
        field, track, excess = self._field, self._track, np.maximum(self._level, 1e-3)
        assert track.offset_m is not None
        variances = (1 + NOISE / excess) / excess / (2 * np.pi * field.probe.spread_hz) ** 2 + 0.02**2
        across_m = field.along_m - track.position_m
        slopes = np.array([across_m, np.full(len(across_m), track.offset_m)])
        slopes /= np.hypot(across_m, track.offset_m)
        slopes -= np.average(slopes, axis=1, weights=1 / variances)[:, None]
        information = (slopes / variances) @ slopes.T * track.slowness_s_m**2 + np.eye(2) / FARTHEST_M**2
        doubts_m = np.array([0.02, self._rules.offset_doubt]) * track.offset_m
        spread = np.diag(np.linalg.inv(information)) + doubts_m**2 + field.cell_m**2 / 4
        return float(np.sqrt(spread[0])), float(np.sqrt(spread[1]))


def _scatter(parts: np.ndarray, group: int) -> float:
    """The deviation of the rows' sums, unmoved by another call in a few, or by a knock that lowers many.

    Rows are few, so the groups of cells, which are many, also vote: they show what neighbours share.
    """
    if len(parts) < 8:
        return 1.0
    groups = np.add.reduceat(parts, np.arange(0, parts.shape[1], group), axis=1)
    ordered = np.sort(np.column_stack([groups, groups.sum(axis=1)]), axis=0)
    deviations = ordered[-1 - len(parts) // 6] - ordered[len(parts) // 2]
    return float(max(np.linalg.norm(deviations[:-1]), 0.75 * deviations[-1]))
