"""Stack one template's response along a cable: is a sound there, where did it start, and is it a call?"""

from dataclasses import dataclass, replace

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view

_NOISE = 2.0
"""A cell's evidence is its squared score times the degrees of freedom: chi-squared with 2, in noise."""
_PROFILES_M = (400.0, 1200.0, 3000.0)
_SMOOTH_M = 250.0
_FARTHEST_M = 16_000.0
_OUTER_M = (900.0, 2200.0)
"""Far enough from an apex for a thick limb to have parted from its continuation."""


@dataclass(frozen=True)
class StackRules:
    sigmas: float = 11.0
    """A stack must stand this far above its noise."""
    cap: float = 16.0
    """On one cell's evidence, so that a few loud cells cannot pass for many."""
    before_s: float = 2.2
    after_s: float = 4.0
    contrast: float = 6.0
    """Of the template's response on the track, over that just before and just after."""
    explained: float = 0.25
    """The least share of a rise in energy that the template must account for."""
    rock_speed_m_s: float = 2800.0
    """A straight front that is faster than this came through the ground or the instrument."""
    near_m: float = 3000.0
    least_span_m: float = 200.0


@dataclass(frozen=True)
class Track:
    """A front that reaches `at_m` at `time_s`: a source's hyperbola or, with no offset, a straight line."""

    at_m: float
    time_s: float
    position_m: float
    offset_m: float | None
    slowness_s_m: float

    def times_s(self, along_m: np.ndarray) -> np.ndarray:
        if self.offset_m is None:
            return self.time_s + (along_m - self.at_m) * self.slowness_s_m
        range_m = np.hypot(along_m - self.position_m, self.offset_m)
        return (
            self.time_s + (range_m - np.hypot(self.at_m - self.position_m, self.offset_m)) * self.slowness_s_m
        )


@dataclass(frozen=True)
class Fit:
    track: Track
    along_m: np.ndarray
    sigmas: np.ndarray
    """Each cell's part of the stack's significance."""
    strength: float
    purity: float
    """The usual squared score of the cells that hear it best."""
    errors_m: tuple[float, float]
    """One standard deviation of position and of offset."""
    set_aside: str | None


@dataclass(frozen=True)
class Probe:
    """A template, with what the stack must know of it."""

    template: np.ndarray
    """Analytic, with real and imaginary parts of unit norm."""
    rate_hz: float
    freedom: float
    spread_hz: float
    """The RMS width of its spectrum, which sets how finely it times a call."""
    lone_score: float
    """What one channel must score to be believed by itself."""


class Stack:
    """Times are in seconds from the first of `samples`, which are (frames, cells), whitened."""

    def __init__(self, samples: np.ndarray, along_m: np.ndarray, probe: Probe, rules: StackRules) -> None:
        self._samples, self._along_m, self._probe, self._rules = samples, along_m, probe, rules
        length = len(probe.template)
        hop = int(np.clip(probe.rate_hz / (10 * probe.spread_hz), 1, length / 20))
        self._step_s, self._window_s = hop / probe.rate_hz, length / probe.rate_hz
        windows = sliding_window_view(samples, length, axis=0)[::hop].transpose(0, 2, 1)
        parts = np.array([probe.template.real, probe.template.imag], np.float32) @ windows
        self._power, self._energy = _responses(samples, parts, hop, length)
        self._evidence = np.full(self._power.shape, _NOISE, np.float32)
        np.divide(probe.freedom * self._power, self._energy, self._evidence, where=self._energy > 0)
        self._cell_m = float(np.diff(along_m).min())

    def fit(self, guess: Track) -> Fit | None:
        """The best front near the guess, or None where it is no more than noise."""
        if self._sigmas(guess).sum() < self._rules.sigmas / 2:
            return None
        track = self._locate(guess)
        if (sigmas := self._sigmas(track)).sum() < self._rules.sigmas or self._is_passing(track):
            return None
        on, weights = self._on(track), self._weights(track)
        excess = self._smoothed(on - _NOISE)
        core = (excess >= 0.3 * excess.max()) & (self._along(self._energy, track)[:, 0] > 0)
        if not core.any():
            return None
        reason, shown = self._doubt(track, weights, core)
        if reason not in ("knock", None):
            shown = track
        purity = float(np.median(on[core])) / self._probe.freedom
        errors_m = self._errors_m(track, excess)
        return Fit(shown, self._along_m, sigmas, float(weights @ on), purity, errors_m, reason)

    def _along(self, table: np.ndarray, track: Track, shifts_s: np.ndarray | float = 0.0) -> np.ndarray:
        steps = (track.times_s(self._along_m)[:, None] + shifts_s) / self._step_s
        steps = np.clip(steps, 0, table.shape[1] - 1.001)
        cells, whole = np.arange(len(table))[:, None], steps.astype(int)
        return table[cells, whole] + (table[cells, whole + 1] - table[cells, whole]) * (steps - whole)

    def _on(self, track: Track) -> np.ndarray:
        return self._along(self._evidence, track)[:, 0]

    def _smoothed(self, values: np.ndarray) -> np.ndarray:
        reach = max(round(_SMOOTH_M / self._cell_m), 2)
        window = np.hanning(2 * reach + 3)[1:-1]
        total, weight = (np.convolve(part, window)[reach:-reach] for part in (values, np.ones(len(values))))
        return total / weight

    def _weights(self, track: Track) -> np.ndarray:
        """With these, half the weighted sum of the evidence is the log-likelihood of a fading signal."""
        ratio = np.maximum(self._smoothed(self._on(track)) / _NOISE - 1, 0.05)
        return ratio / (1 + ratio)

    def _sigmas(self, track: Track) -> np.ndarray:
        excess = np.minimum(self._on(track), self._rules.cap) - _NOISE
        centre_m = np.clip(track.position_m, self._along_m[0], self._along_m[-1])
        profiles = 1 / (1 + ((self._along_m - centre_m) / np.array(_PROFILES_M)[:, None]) ** 2)
        profiles *= self._along(self._energy, track)[:, 0] > 0
        parts = profiles * excess / (_NOISE * np.linalg.norm(profiles, axis=1, keepdims=True) + 1e-9)
        return parts[parts.sum(axis=1).argmax()]

    def _best(
        self, track: Track, delays_s: np.ndarray, weights: np.ndarray, reach_s: float
    ) -> tuple[int, float]:
        """The row of delays, and the time near the track's, that stack highest."""
        reach = max(round(reach_s / self._step_s), 1)
        first = (track.time_s + delays_s) / self._step_s - reach
        sums = _stacks(self._evidence, first.astype(np.float32), weights.astype(np.float32), 2 * reach + 1)
        # A parabola through each row's peak finds the top between the steps.
        rows, peaks = np.arange(len(sums)), np.clip(sums.argmax(axis=1), 1, 2 * reach - 1)
        low, mid, high = (sums[rows, peaks + side].astype(np.float64) for side in (-1, 0, 1))
        shifts = np.clip((high - low) / np.maximum(2 * (2 * mid - low - high), 1e-9), -1, 1)
        row = int((mid + shifts * (high - low) / 2 - shifts**2 * (2 * mid - low - high) / 2).argmax())
        return row, track.time_s + (peaks[row] + shifts[row] - reach) * self._step_s

    def _search(
        self,
        track: Track,
        positions_m: np.ndarray,
        offsets_m: np.ndarray,
        weights: np.ndarray,
        reach_s: float,
    ) -> Track:
        positions_m, offsets_m = (grid.reshape(-1, 1) for grid in np.meshgrid(positions_m, offsets_m))
        across = np.square(np.append(self._along_m, track.at_m) - positions_m, dtype=np.float32)
        ranges_m = np.sqrt(across + np.square(offsets_m, dtype=np.float32))
        delays_s = (ranges_m[:, :-1] - ranges_m[:, -1:]) * track.slowness_s_m
        row, time_s = self._best(track, delays_s, weights, reach_s)
        return replace(track, time_s=time_s, position_m=positions_m[row, 0], offset_m=offsets_m[row, 0])

    def _locate(self, track: Track) -> Track:
        positions_m, offsets_m = track.at_m + np.linspace(-960, 960, 17), np.geomspace(60, _FARTHEST_M, 19)
        track = self._search(track, positions_m, offsets_m, self._weights(track), 0.4)
        grid = np.linspace(-1, 1, 7)
        for scale in (1.0, 0.4, 0.12):
            assert track.offset_m is not None
            positions_m = track.position_m + grid * scale * (120 + 0.05 * track.offset_m)
            offsets_m = np.minimum(track.offset_m * 1.45 ** (grid * scale), _FARTHEST_M)
            track = self._search(track, positions_m, offsets_m, self._weights(track), 0.15)
        return track

    def _is_passing(self, track: Track) -> bool:
        """Whether each limb that is heard also runs backwards through the apex, as another source's does."""
        across_m = self._along_m - track.position_m
        outer = (np.abs(across_m) >= _OUTER_M[0]) & (np.abs(across_m) <= _OUTER_M[1])
        sides = [side for side in (outer & (across_m < 0), outer & (across_m > 0)) if side.sum() >= 4]
        if len(sides) < 2:
            return False
        apex = Track(track.position_m, float(track.times_s(np.array(track.position_m))), 0, None, 0)
        on, shifts_s = self._on(track), np.linspace(-0.3, 0.3, 7)
        limbs = [np.median(on[side]) - _NOISE for side in sides]
        for limb, far_side, sign in zip(limbs, sides[::-1], (-1, 1), strict=True):
            line = replace(apex, slowness_s_m=0.9 * sign * track.slowness_s_m)
            trail = np.median(self._along(self._evidence, line, shifts_s)[far_side], axis=0).max() - _NOISE
            if limb >= 0.25 * max(limbs) and trail < max(0.25 * limb, 1.0):
                return False
        return bool(max(limbs) > 0)

    def _doubt(self, track: Track, weights: np.ndarray, core: np.ndarray) -> tuple[str | None, Track]:
        """The reason to set the sound aside, if any, and the front that describes it."""
        rules = self._rules
        slownesses = np.linspace(-1, 1, 41) ** 3 / rules.rock_speed_m_s
        row, time_s = self._best(track, np.outer(slownesses, self._along_m - track.at_m), weights, 0.6)
        line = replace(track, time_s=time_s, offset_m=None, slowness_s_m=slownesses[row])
        local = core.mean() < 0.4 and np.ptp(self._along_m[core]) < 2 * rules.near_m
        if self._lasts(track, core):
            return "noisy stretch" if local else "earthquake or lasting noise", line
        if core.sum() * self._cell_m < rules.least_span_m and local:
            return "noisy stretch", line
        if self._beats(track, line, weights, core):
            return "impulse" if self._is_burst(track, core) else None, track
        positions_m = track.at_m + np.linspace(-960, 960, 9)
        near = self._search(track, positions_m, np.array([rules.near_m]), weights, 0.4)
        if local or self._beats(line, near, weights, core):
            return "noisy stretch" if local else "knock", line
        # The cable is too short to show a curve. What it shares may be the instrument's, and counts as one.
        believed = self._beam_score(track, core) >= self._probe.lone_score and not self._is_burst(track, core)
        return None if believed else "knock", line

    def _beats(self, track: Track, other: Track, weights: np.ndarray, core: np.ndarray) -> bool:
        """Loud noise that is not a call scatters by more than the likelihood allows for."""
        on = self._on(track)
        gains = weights * (on - self._on(other)) / 2
        scatter = gains.std() * np.sqrt(len(gains)) if on[core].mean() > self._rules.cap else 0
        return bool(gains.sum() > 3 + 3.5 * scatter)

    def _sides_s(self) -> list[np.ndarray]:
        shifts_s = np.linspace(0.9 * self._window_s, max(self._rules.before_s, 1.5 * self._window_s), 12)
        return [-shifts_s, shifts_s]

    def _lasts(self, track: Track, core: np.ndarray) -> bool:
        energy = self._along(self._energy, track)[core]
        on = np.mean(self._on(track)[core]) - _NOISE
        for shifts_s in self._sides_s():
            beside = self._along(self._energy, track, shifts_s)[core]
            power = self._along(self._power, track, shifts_s)[core] * self._probe.freedom
            if (heard := beside > 0).any():
                off, usual = (np.median((part / energy)[heard]) for part in (power, beside))
                if (off / np.log(2) - _NOISE * min(usual, 1)) * self._rules.contrast > on:
                    return True
        return False

    def _is_burst(self, track: Track, core: np.ndarray) -> bool:
        before = np.median(self._along(self._energy, track, self._sides_s()[0])[core], axis=1)
        risen = np.where(before > 0, 1 - before / self._along(self._energy, track)[core, 0], 0)
        return bool(
            np.median(self._on(track)[core] / self._probe.freedom - self._rules.explained * risen) < 0
        )

    def _beam_score(self, track: Track, core: np.ndarray) -> float:
        """The score of the cells' sum, each turned to the phase of its neighbours' response."""
        template = self._probe.template
        starts = np.round(track.times_s(self._along_m[core]) * self._probe.rate_hz).astype(int)
        rows = np.clip(starts[:, None] + np.arange(len(template)), 0, len(self._samples) - 1)
        windows = self._samples[rows, np.flatnonzero(core)[:, None]].astype(np.float64)
        windows /= np.linalg.norm(windows, axis=1, keepdims=True) + 1e-300
        scores = np.abs(windows @ template)
        beam = windows.sum(axis=0)
        return float(max(np.median(scores), np.abs(beam @ template) / (np.linalg.norm(beam) + 1e-300)))

    def _errors_m(self, track: Track, excess: np.ndarray) -> tuple[float, float]:
        """From each cell's timing error, and from a sound speed and a route that are known to 2 %."""
        assert track.offset_m is not None
        excess = np.maximum(excess, 1e-3)
        variances = (1 + _NOISE / excess) / excess / (2 * np.pi * self._probe.spread_hz) ** 2 + 0.02**2
        across_m = self._along_m - track.position_m
        slopes = np.array([across_m, np.full(len(across_m), track.offset_m)]) / np.hypot(
            across_m, track.offset_m
        )
        slopes -= np.average(slopes, axis=1, weights=1 / variances)[:, None]
        information = (slopes / variances) @ slopes.T * track.slowness_s_m**2 + np.eye(2) / _FARTHEST_M**2
        spread = np.diag(np.linalg.inv(information)) + (0.02 * track.offset_m) ** 2 + self._cell_m**2 / 4
        return float(np.sqrt(spread[0])), float(np.sqrt(spread[1]))


@njit(cache=True, nogil=True)
def _responses(
    samples: np.ndarray, parts: np.ndarray, hop: int, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """As (cells, lags): the template's power, and the window's energy made up for gaps, or 0 in one."""
    lags, cells, hops = len(parts), samples.shape[1], length // hop
    squares, heard = np.zeros((lags + hops, cells), np.float32), np.zeros((lags + hops, cells), np.float32)
    for frame in range((lags + hops - 1) * hop):
        row, square, count = samples[frame], squares[frame // hop], heard[frame // hop]
        for cell in range(cells):
            square[cell] += row[cell] * row[cell]
            count[cell] += np.float32(row[cell] != 0)
    power, energy = np.empty((cells, lags), np.float32), np.empty((cells, lags), np.float32)
    total, size = np.empty(cells, np.float32), np.empty(cells, np.float32)
    for lag in range(lags):
        total[:], size[:] = 0, 0
        for block in range(lag, lag + hops):
            square, count = squares[block], heard[block]
            for cell in range(cells):
                total[cell] += square[cell]
                size[cell] += count[cell]
        for cell in range(cells):
            power[cell, lag] = parts[lag, 0, cell] ** 2 + parts[lag, 1, cell] ** 2
            energy[cell, lag] = total[cell] * length / size[cell] if 2 * size[cell] > length else 0
    return power, energy


@njit(cache=True, nogil=True, fastmath={"contract"})
def _stacks(evidence: np.ndarray, firsts: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """For each row of fractional `firsts`, the weighted sums over the cells at `count` steps from there."""
    sums = np.zeros((len(firsts), count), np.float32)
    for row in range(len(firsts)):
        total = sums[row]
        for cell in range(len(weights)):
            first = min(max(firsts[row, cell], np.float32(0)), np.float32(evidence.shape[1] - count - 1))
            values = evidence[cell, int(first) :]
            late = weights[cell] * (first - np.floor(first))
            early = weights[cell] - late
            for i in range(count):
                total[i] += early * values[i] + late * values[i + 1]
    return sums
