"""The fronts that cross a stretch of cable: one template's response, stacked along each that could."""

from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from monitord.sieve.jit import kernel
from monitord.sieve.simd import RUN, fma, item, load_run, minimum, store

NOISE = 2.0
"""A cell's evidence is its squared score times the degrees of freedom: chi-squared with 2, in noise."""
CAP = 14.0
"""On one cell's excess evidence, so that a few loud cells cannot pass for many."""
FARTHEST_M = 16_000.0
ROCK_M_S = 2800.0
"""A straight front that is faster than this came through the ground or the instrument."""

_BESIDE_M = np.array([3500, 4200, 5200, 6500, 9000])
_POSITIONS_M = np.concatenate([-_BESIDE_M, np.arange(-3000, 3001, 200), _BESIDE_M])
_OFFSETS_M = np.array([150, 400, 700, 1100, 1700, 2600, 4000, 7000, 12000])
_SLOWNESSES_S_M = np.linspace(-1, 1, 21) ** 3 / ROCK_M_S
_SPAN_S = (-1.3, 2.5)
"""When, beside the guess, a front may cross its place."""
_SMOOTH_M = 250.0
_MOST_FRONTS = 4
_LAGS = 2 * RUN


@dataclass(frozen=True)
class Track:
    """A front that reaches `at_m` at `time_s`: a source's hyperbola or, with no offset, a straight line."""

    at_m: float
    time_s: float
    position_m: float
    offset_m: float | None
    slowness_s_m: float

    def times_s(self, along_m: np.ndarray | float) -> np.ndarray:
        if self.offset_m is None:
            return self.time_s + np.subtract(along_m, self.at_m) * self.slowness_s_m
        range_m = np.hypot(along_m - self.position_m, self.offset_m)
        path_m = range_m - np.hypot(self.at_m - self.position_m, self.offset_m)
        return self.time_s + path_m * self.slowness_s_m

    def profile(self, along_m: np.ndarray) -> np.ndarray:
        """How its evidence should fade along the cable: between spherical and cylindrical spreading."""
        return 1 / (1 + ((along_m - self.position_m) / (200 + 1.4 * (self.offset_m or FARTHEST_M))) ** 2)


@dataclass(frozen=True)
class Probe:
    """A template, with what the stack must know of it."""

    template: np.ndarray
    """Analytic, with real and imaginary parts of unit norm."""
    rate_hz: float
    freedom: float
    spread_hz: float
    """The RMS width of its spectrum, which sets how finely it times a call."""


class Field:
    """`excess` evidence and `energy` are (cells, lags), and zero where nothing is heard.

    Times are in seconds from the first of `samples`, which are (frames, cells), whitened.
    """

    def __init__(self, samples: np.ndarray, along_m: np.ndarray, probe: Probe) -> None:
        self.samples, self.along_m, self.probe = samples, along_m, probe
        self.whole: Field | None = None
        """Where other fronts have been blanked, the field with them."""
        self._deaf: np.ndarray | None = None
        length, cells = len(probe.template), len(along_m)
        hop = int(np.clip(probe.rate_hz / (8 * probe.spread_hz), 1, length / 16))
        self.step_s, self.window_s = hop / probe.rate_hz, length / probe.rate_hz
        self.cell_m = float(along_m[1] - along_m[0])
        padded = np.zeros((len(samples), -(-cells // RUN) * RUN), np.float32)
        padded[:, :cells] = samples
        sums = np.empty((3, (len(samples) - length) // hop + 1, padded.shape[1]), np.float32)
        _respond(padded, np.array([probe.template.real, probe.template.imag], np.float32), hop, sums)
        # Margins of silence let a stack run off either end.
        self.excess, self.energy = np.zeros((2, cells, sums.shape[1] + 2 * _LAGS), np.float32)
        _weigh(sums, length, probe.freedom, self.excess, self.energy)

    def along(self, table: np.ndarray, track: Track, shifts_s: np.ndarray | float = 0.0) -> np.ndarray:
        """The table on the track: (cells,), or (shifts, cells) for a column of shifts."""
        lags = self._lags(track.times_s(self.along_m) + shifts_s)
        lags = np.minimum(np.maximum(lags, 0), table.shape[1] - 1)
        return table.take(lags + np.arange(0, table.size, table.shape[1]))

    def smoothed(self, values: np.ndarray) -> np.ndarray:
        reach = max(round(_SMOOTH_M / self.cell_m), 2)
        window = np.hanning(2 * reach + 3)[1:-1]
        total, weight = (np.convolve(part, window)[reach:-reach] for part in (values, np.ones(len(values))))
        return total / weight

    def weights(self, track: Track) -> np.ndarray:
        """With these, half the weighted sum of the evidence is the log-likelihood of a fading signal."""
        ratio = np.maximum(self.smoothed(self.along(self.excess, track)) / NOISE, 0.05)
        return ratio / (1 + ratio)

    def shares(self, track: Track) -> np.ndarray:
        """Weights, fixed before the samples are seen, that sum excess evidence to standard deviations."""
        profile = track.profile(self.along_m) * (self.along(self.energy, track) > 0)
        return profile / (NOISE * np.linalg.norm(profile) + 1e-9)

    def sigmas(self, track: Track) -> np.ndarray:
        """Each cell's part of the stack's significance."""
        return self.shares(track) * np.minimum(self.along(self.excess, track), CAP)

    def widths_s(self, track: Track) -> np.ndarray:
        """How far from the track each cell still responds to its sound: the louder, the farther."""
        loudness = self.smoothed(self.along(self.excess, track)) / self.probe.freedom
        return self.window_s * (0.35 + np.clip(2 * loudness, 0, 1))

    def fronts(self, guess: Track, least_sigmas: float) -> list[tuple[Track, "Field"]]:
        """The significant fronts near a guess, each with the field as it would be without the others.

        The strongest is found and blanked, and so on. Then each is sought again with the others blanked,
        since two sounds at once pull each other's fit.
        """
        tracks: list[Track] = []
        masks: list[np.ndarray] = []
        while len(tracks) < _MOST_FRONTS:
            rest = self._without(masks)
            if not (track := rest._strongest(guess, least_sigmas)):
                break
            tracks.append(track)
            masks.append(rest._mask(track))
        if len(tracks) < 2:
            return [(track, self) for track in tracks]
        found = []
        for index in range(len(tracks)):
            rest = self._without(masks[:index] + masks[index + 1 :])
            track = rest._strongest(guess, least_sigmas)
            masks[index] = rest._mask(track) if track else np.zeros_like(masks[index])
            found += [(track, rest)] if track else []
        return found

    def deaf_at(self, cells: np.ndarray) -> "Field":
        """The field as it would be if those cells were dead."""
        rest = copy(self)
        rest._deaf, rest.samples = cells, np.where(cells, np.float32(0), self.samples)
        rest.excess, rest.energy = (table * ~cells[:, None] for table in (self.excess, self.energy))
        return rest

    def best_line(self, track: Track, weights: np.ndarray) -> Track:
        """The fast straight front that is most like the track."""
        at_m = float(np.average(self.along_m, weights=weights))
        time_s = float(np.average(track.times_s(self.along_m), weights=weights))
        row, time_s = self._best(time_s, np.outer(_SLOWNESSES_S_M, self.along_m - at_m), weights)
        return Track(at_m, time_s, at_m, None, _SLOWNESSES_S_M[row])

    def best_curve(
        self, track: Track, positions_m: np.ndarray, offsets_m: np.ndarray, weights: np.ndarray
    ) -> Track:
        across = np.square(np.append(self.along_m, track.at_m) - positions_m[:, None], dtype=np.float32)
        ranges_m = np.sqrt(across + np.square(offsets_m, dtype=np.float32)[:, None, None])
        delays_s = (ranges_m[..., :-1] - ranges_m[..., -1:]) * track.slowness_s_m
        row, time_s = self._best(track.time_s, delays_s.reshape(-1, len(weights)), weights)
        offset, position = divmod(row, len(positions_m))
        return replace(track, time_s=time_s, position_m=positions_m[position], offset_m=offsets_m[offset])

    def _lags(self, times_s: np.ndarray) -> np.ndarray:
        return (times_s * (1 / self.step_s) + (_LAGS + 0.5)).astype(np.int32)

    def _best(self, time_s: float, delays_s: np.ndarray, weights: np.ndarray) -> tuple[int, float]:
        """The row of delays, and the time near `time_s`, that stack highest."""
        time_s -= _LAGS // 2 * self.step_s
        sums = np.empty((len(delays_s), _LAGS), np.float32)
        _stack(self.excess, self._lags(delays_s + time_s), 0, weights[None].astype(np.float32), sums)
        row, lag = divmod(int(sums.argmax()), _LAGS)
        return row, time_s + lag * self.step_s

    def roughly(self, guess: Track) -> tuple[float, Track]:
        """The highest stack on a coarse grid of fronts, in standard deviations, and its front."""
        ends_m = (round(self.along_m[end] - guess.at_m, 3) for end in (0, -1))
        tracks, delays, shares = _grid(*ends_m, len(self.along_m), guess.slowness_s_m, self.step_s)
        if self._deaf is not None:
            shares = shares * ~self._deaf
            shares /= np.linalg.norm(NOISE * shares, axis=1, keepdims=True)
        first, last = (round((guess.time_s + side_s) / self.step_s) for side_s in _SPAN_S)
        sums = np.empty((-(-(last - first) // _LAGS), len(tracks), _LAGS), np.float32)
        for index, part in enumerate(sums):
            _stack(self.excess, delays, first + (index + 1) * _LAGS, shares, part)
        index, row, lag = map(int, np.unravel_index(sums.argmax(), sums.shape))
        track, time_s = tracks[row], (first + index * _LAGS + lag) * self.step_s
        track = replace(track, at_m=guess.at_m, time_s=time_s, position_m=guess.at_m + track.position_m)
        return sums[index, row, lag], track

    def _strongest(self, guess: Track, least_sigmas: float) -> Track | None:
        sigmas, track = self.roughly(guess)
        if sigmas < 0.8 * least_sigmas:
            return None
        track = self._refined(track) if track.offset_m else track
        return track if self.sigmas(track).sum() >= least_sigmas else None

    def _refined(self, track: Track) -> Track:
        grid = np.linspace(-1, 1, 7)
        for scale in (1.5, 0.8, 0.3):
            assert track.offset_m is not None
            positions_m = track.position_m + grid * scale * (120 + 0.05 * track.offset_m)
            offsets_m = np.minimum(track.offset_m * 1.35 ** (grid * scale), FARTHEST_M)
            weights = self.weights(track) * track.profile(self.along_m) ** 0.5
            track = self.best_curve(track, positions_m, offsets_m, weights)
        return track

    def _mask(self, track: Track) -> np.ndarray:
        times_s, widths_s = track.times_s(self.along_m), self.widths_s(track)
        lags = np.arange(self.excess.shape[1], dtype=np.int32)
        first, last = (self._lags(times_s + side * widths_s)[:, None] for side in (-1, 1))
        return (first <= lags) & (lags <= last)

    def _without(self, masks: list[np.ndarray]) -> "Field":
        rest = copy(self)
        if masks:
            kept = ~np.any(masks, axis=0)
            rest.excess, rest.energy, rest.whole = self.excess * kept, self.energy * kept, self
        return rest


@lru_cache(maxsize=64)
def _grid(
    first_m: float, last_m: float, cells: int, slowness_s_m: float, step_s: float
) -> tuple[list[Track], np.ndarray, np.ndarray]:
    """The fronts through place 0 at time 0 that are tried first, their delays in lags, and shares."""
    along_m = np.linspace(first_m, last_m, cells)
    tracks = [Track(0, 0, 0, None, slowness) for slowness in _SLOWNESSES_S_M]
    tracks += [Track(0, 0, at, off, slowness_s_m) for at in _POSITIONS_M for off in _OFFSETS_M]
    delays = np.round(np.array([track.times_s(along_m) for track in tracks]) / step_s)
    profiles = np.array([track.profile(along_m) for track in tracks], np.float32)
    return tracks, delays.astype(np.int32), profiles / np.linalg.norm(NOISE * profiles, axis=1, keepdims=True)


@kernel
def _respond(samples: np.ndarray, parts: np.ndarray, hop: int, sums: np.ndarray) -> None:
    """As (lags, cells): the template's power, the window's energy, and its samples that lie in no gap."""
    (_, lags, pitch), length = sums.shape, parts.shape[1]
    for first in range(0, pitch, RUN):
        for lag in range(lags):
            at = lag * hop * pitch + first
            real = imaginary = energy = heard = load_run(samples, at) * 0.0
            for i in range(length):
                run = load_run(samples, at + i * pitch)
                real, imaginary = fma(run, item(parts, i), real), fma(run, item(parts, length + i), imaginary)
                square = run * run
                energy, heard = energy + square, heard + minimum(square * 1e38, 1.0)
            store(sums, lag * pitch + first, fma(real, real, imaginary * imaginary))
            store(sums, (lags + lag) * pitch + first, energy)
            store(sums, (2 * lags + lag) * pitch + first, heard)


@kernel
def _weigh(sums: np.ndarray, length: int, freedom: float, excess: np.ndarray, energy: np.ndarray) -> None:
    """A cell whose evidence is high all the time, as under a tone, is judged against its own."""
    for cell in range(len(excess)):
        total, count = 0.0, 0
        for lag in range(sums.shape[1]):
            if 2 * sums[2, lag, cell] > length and sums[1, lag, cell] < np.inf:
                energy[cell, _LAGS + lag] = sums[1, lag, cell] * length / sums[2, lag, cell]
                excess[cell, _LAGS + lag] = freedom * sums[0, lag, cell] / energy[cell, _LAGS + lag]
                total, count = total + min(excess[cell, _LAGS + lag], 4 * NOISE), count + 1
        scale = np.float32(min(1.3 * NOISE * count / (total + 1e-9), 1.0))
        for lag in range(excess.shape[1]):
            excess[cell, lag] = excess[cell, lag] * scale - np.float32(NOISE) * (energy[cell, lag] > 0)


@kernel
def _stack(table: np.ndarray, lags: np.ndarray, shift: int, weights: np.ndarray, sums: np.ndarray) -> None:
    """For each row of `lags`, the weighted sums over the cells at `_LAGS` steps from there plus `shift`."""
    cells, pitch = table.shape
    for row in range(len(lags)):
        early = late = load_run(table, 0) * 0.0
        first_weight = row % len(weights) * cells
        for cell in range(cells):
            at = cell * pitch + min(max(item(lags, row * cells + cell) + shift, 0), pitch - _LAGS)
            weight = item(weights, first_weight + cell)
            early, late = (
                fma(load_run(table, at), weight, early),
                fma(load_run(table, at + RUN), weight, late),
            )
        store(sums, row * _LAGS, early)
        store(sums, row * _LAGS + RUN, late)
