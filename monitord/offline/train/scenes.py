"""Training scenes: real noise and labelled calls, with synthetic calls and confusers mixed in."""

from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from monitord.detect.spectra import DYNAMIC_RANGE, Contrast, fast_length
from monitord.detect.voices import between, wander
from monitord.errors import InputError
from monitord.offline.train.corpus import Clip
from monitord.offline.train.cuttings import cutting
from monitord.offline.train.recipe import Recipe
from monitord.offline.train.sounds import Sound, Studio

COLUMNS = 448
STEP_COLUMNS = 4
STEPS = COLUMNS // STEP_COLUMNS

VISIBLE = 3.0
"""A call is to be found where its cells hold this many times the noise's power."""

POOL = 1500
HARD = 400

# How many calls share a scene, and the least, likeliest and highest of their usual levels in dB.
CHORUS = [1, 1, 1, 2, 2, 3, 4, 7, 14], (5, 10, 32)
BOUT = [2, 2, 3, 3, 4, 5], (6, 11, 32)


@dataclass(frozen=True)
class Setting:
    """All of a scene that is not a synthetic call. One that fooled the network is staged again."""

    clip: Clip | None
    start_s: float
    confusers: list[Sound]

    @property
    def trusted(self) -> bool:
        """Where analysts logged calls they missed some, which must not be drilled in as noise."""
        return not (self.clip and self.clip.calls)


@dataclass
class Scene:
    setting: Setting
    bands: np.ndarray
    """Per step and band: 1 where a call lies, 0 where none does, NaN where it may go either way."""
    features: np.ndarray = field(init=False)
    weight: np.ndarray = field(default_factory=lambda: np.zeros(STEPS, np.float32))
    """Per step, how surely it holds a call."""
    unsure: np.ndarray = field(default_factory=lambda: np.zeros(STEPS, bool))
    """The steps that may hold one."""
    calls: list[tuple[int, int]] = field(default_factory=list)
    """Spans of steps, in each of which one step at least must match."""


class Scenes:
    def __init__(self, recipe: Recipe, clips: list[Clip], contours: list[np.ndarray], rng: Generator) -> None:
        self._recipe, self._grid, self._rng = recipe, recipe.front_end, rng
        self._studio = Studio(recipe, contours, rng)
        self.excuses_faint = recipe.training.faint_unlogged
        self._band_bins = 2 * recipe.training.bin_stride
        # At the highest speed, a clip must still hold a few windows.
        clips = self._clips = [
            clip
            for clip in clips
            if clip.duration_s > 4 * self._grid.window_s * max(*recipe.training.speeds, 1.2)
        ]
        if not clips:
            raise InputError("every training recording is too short for the front end's window")
        # A long recording has more to teach than a short one, but not in proportion.
        shares = np.sqrt([clip.duration_s for clip in clips])
        self._shares = shares / shares.sum()
        self._labelled = [(clip, span) for clip in clips for span in clip.calls]
        self._labelled_share = max(recipe.training.labelled_share, 0 if recipe.sings else 0.5)
        self._calls: deque[Sound] = deque(maxlen=POOL)
        self._confusers: deque[Sound] = deque(maxlen=POOL)
        self._hard: deque[Setting] = deque(maxlen=HARD)
        self._white = rng.standard_normal(1 << 22, np.float32)

    def was_hard(self, scene: Scene) -> None:
        if scene.setting.trusted:
            self._hard.append(scene.setting)

    def draw(self) -> Scene:
        rng, bins = self._rng, self._grid.bins
        setting = self._setting()
        scene = Scene(setting, np.zeros((STEPS, bins // self._band_bins), np.float32))
        spectra, heard = self._background(scene)
        # The noise's amplitude in each bin. A mean of logs lies 0.29 under the log of the RMS.
        colour = np.log(np.abs(spectra[heard][::4]) + np.float32(1e-18)).mean(axis=0)
        colour = np.exp(uniform_filter1d(colour, 5) + np.float32(0.29))
        added = np.zeros_like(spectra)
        for sound in setting.confusers:
            self._repeat(sound, added)
        kept = self._coded() if self._grid.high_hz > 8000 and rng.random() < 0.12 else np.float32(1)
        if self._studio.sings and rng.random() < (0.25 if scene.calls else 0.65):
            audible = colour**2 > 10 * DYNAMIC_RANGE * np.mean(colour**2)
            self._sing(scene, added, heard[:, None] & audible & (kept > 0.5))
        spectra += added * colour
        spectra *= kept
        if rng.random() < 0.15:
            spectra *= 10 ** (rng.uniform(0, 0.4) * wander(rng, COLUMNS, 30)[:, None]).astype(np.float32)
        front_end = Contrast(self._grid, self._recipe.sound.least_rate_hz)
        scene.features, _ = front_end.features(spectra, heard)
        return scene

    def _coded(self) -> np.ndarray:
        """Each cell's gain after a lossy codec or a slower recorder: a cut-off, with holes below it."""
        rng, bins = self._rng, self._grid.bins
        cutoff = rng.uniform(0.35, 0.95) * bins
        slope = np.clip((cutoff - np.arange(bins)) / between(rng, 1, 12), -6, 0)
        gains = np.tile(10**slope, (COLUMNS, 1)).astype(np.float32)
        if rng.random() < 0.5:
            columns, width = rng.integers(2, 8), rng.integers(2, 24)
            onset = cutoff * rng.uniform(0.5, 0.95)
            chance = rng.uniform(0.1, 0.9) * (np.arange(0, bins, width) > onset)
            holes = rng.random((COLUMNS // columns + 1, len(chance))) < chance
            gains[holes.repeat(columns, 0).repeat(width, 1)[:COLUMNS, :bins]] *= between(rng, 0.001, 0.1)
        return gains

    def _pooled(self, pool: deque[Sound], fresh: bool) -> Sound:
        if fresh or len(pool) < 20:
            pool.append(self._studio.call() if pool is self._calls else self._studio.confuser())
        return pool[self._rng.integers(len(pool))]

    def _cutting(self) -> Sound | None:
        rng, share = self._rng, self._recipe.training.lifted_share
        if share and self._labelled and rng.random() < share:
            return cutting(self._recipe, *self._labelled[rng.integers(len(self._labelled))], rng)
        return None

    def _setting(self) -> Setting:
        rng, kind = self._rng, self._rng.random()
        if kind < 0.2 and len(self._hard) > 20:
            return self._hard[rng.integers(len(self._hard))]
        count = rng.choice([0, 0, 1, 1, 2, 2, 3, 4]) * self._recipe.training.confusers
        confusers = [self._pooled(self._confusers, rng.random() < 0.15) for _ in range(count)]
        scene_s = COLUMNS * self._grid.hop_s
        if self._labelled and kind > 1 - self._labelled_share:
            clip, span = self._labelled[rng.integers(len(self._labelled))]
            return Setting(clip, rng.uniform(*span) - rng.uniform(0.1, 0.9) * scene_s, [])
        if rng.random() < 0.12:
            return Setting(None, 0, confusers)
        return Setting(*self._somewhere(), confusers)

    def _somewhere(self) -> tuple[Clip, float]:
        clip = self._clips[self._rng.choice(len(self._clips), p=self._shares)]
        return clip, self._rng.uniform(0, clip.duration_s) - COLUMNS * self._grid.hop_s / 2

    def _background(self, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        rng, clip = self._rng, scene.setting.clip
        if clip is None:
            spectra, heard = self._white_noise(), np.ones(COLUMNS, bool)
        else:
            spectra, heard = self._played(clip, scene.setting.start_s, scene)
            if rng.random() < np.clip(3 * self._labelled_share * bool(scene.calls), 0.25, 0.6):
                # Fresh noise, under the recording's own, keeps a short clip from being learnt by heart.
                level = uniform_filter1d(np.median(np.abs(spectra[heard][::16]), axis=0), 9)
                spectra += self._white_noise() * (level * between(rng, 0.4, 1.2))
        if rng.random() < 0.05 and heard.all():
            first = rng.integers(COLUMNS)
            heard[first : first + round(between(rng, 2, 100))] = False
            scene.unsure |= ~heard[::STEP_COLUMNS] & scene.unsure.any()
        return spectra, heard

    def _white_noise(self) -> np.ndarray:
        front_end = Contrast(self._grid, 2.1 * self._grid.high_hz)
        starts = (np.arange(COLUMNS) * self._grid.hop_s * 2.1 * self._grid.high_hz).astype(int)
        starts = (starts + self._rng.integers(len(self._white))) % (
            len(self._white) - front_end.window_frames
        )
        return front_end.spectra(self._white, starts) * np.float32((8 / 3) ** 0.5)

    def _played(self, clip: Clip, start_s: float, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        """A stretch of a recording at a changed speed, with its labels marked on the scene."""
        rng, grid = self._rng, self._grid
        speed = between(rng, *self._recipe.training.speeds)
        if clip.calls or rng.random() < 0.4:
            speed = between(rng, 0.88, 1.14)
        rate_hz = max(speed * clip.rate_hz, self._recipe.sound.least_rate_hz)
        rate_hz = fast_length(round(rate_hz * grid.window_s)) / grid.window_s
        front_end = Contrast(grid, rate_hz)
        hop_frames, last = grid.hop_s * rate_hz, len(clip.samples) - front_end.window_frames
        first = np.clip(start_s * clip.rate_hz, 0, max(0, last - COLUMNS * hop_frames))
        first += rng.random() * min(STEP_COLUMNS * hop_frames, last / 2)
        starts = (first + np.arange(COLUMNS) * hop_frames).astype(int)
        if not (clip.calls or clip.ignored) and rng.random() < 0.7:
            starts %= last + 1
        heard = starts <= last
        spectra = np.zeros((COLUMNS, grid.bins), np.complex64)
        spectra[heard] = front_end.spectra(clip.samples, starts[heard])

        def steps(span: tuple[float, float]) -> tuple[float, float]:
            centre, step = first + front_end.window_frames / 2, hop_frames * STEP_COLUMNS
            return (span[0] * clip.rate_hz - centre) / step, (span[1] * clip.rate_hz - centre) / step

        since_s, until_s = (starts[[0, -1]] + np.array([-32, 32]) * hop_frames) / clip.rate_hz
        for span in clip.ignored:
            _doubt(scene, *steps(span))
        for span in (call for call in clip.calls if call[1] > since_s and call[0] < until_s):
            _mark_labelled(scene, *steps(span), int(heard.sum()) // STEP_COLUMNS)
        return spectra, heard

    def _repeat(self, sound: Sound, added: np.ndarray) -> None:
        """Add a confuser once, or at a steady beat."""
        rng, length = self._rng, len(sound.spectra)
        gain = 10 ** (rng.triangular(6, 14, 60) / 20)
        if rng.random() < 0.5:
            first = int(rng.integers(-(length // 3), COLUMNS - min(length, COLUMNS) // 2))
            _add(added, sound, first, gain)
            return
        beat = max(between(rng, 15, 250), length / 2)
        for column in np.arange(rng.uniform(-beat, beat), COLUMNS, beat):
            _add(added, sound, int(column), gain * between(rng, 0.7, 1.4))

    def _sing(self, scene: Scene, added: np.ndarray, audible: np.ndarray) -> None:
        rng = self._rng
        noise = 1 + added.real**2 + added.imag**2 if scene.setting.confusers else np.ones(added.shape, "f4")
        crowd, usual_db = CHORUS if self._recipe.sound.voice == "whistle" else BOUT
        level_db, repeats = rng.triangular(*usual_db) if rng.random() < 0.8 else rng.uniform(25, 70), None
        for _ in range(rng.choice(crowd)):
            sound = repeats or self._cutting() or self._pooled(self._calls, rng.random() < 0.2)
            repeats = sound if rng.random() < 0.25 else None
            length = sound.track.shape[1]
            gain = min(10 ** ((level_db + rng.normal(0, 3)) / 20), sound.loudest)
            first = rng.integers(-(length // 3), COLUMNS - min(length, COLUMNS) // 2)
            _add(added, sound, first, gain)
            own = np.arange(max(0, -first), min(length, COLUMNS - first))
            columns, track = own + first, sound.track[:, own]
            ratio = gain**2 * sound.held[:, own] * audible[columns, track] / noise[columns, track]
            _mark_synthetic(scene, columns, track // self._band_bins, ratio)


def _add(added: np.ndarray, sound: Sound, column: int, gain: float) -> None:
    part = sound.spectra[max(0, -column) : max(0, COLUMNS - column)]
    added[max(0, column) :][: len(part)] += part * np.float32(gain)


def _doubt(scene: Scene, first: float, last: float) -> None:
    steps = slice(max(0, int(first) - 3), max(0, int(last) + 4))
    scene.unsure[steps] = True
    scene.bands[steps] = np.nan


def _mark_labelled(scene: Scene, first: float, last: float, heard_steps: int) -> None:
    """A label's edges are loose, and a long one may hold pauses."""
    _doubt(scene, first, last)
    trim = min(0.25 * (last - first), 5)
    start, end = max(0, round(first + trim)), min(heard_steps, round(last - trim) + 1)
    if end - start >= min(8, last - first - 2 * trim) and end > start:
        scene.weight[start:end] = np.maximum(scene.weight[start:end], 0.3)
        edges = np.linspace(start, end, 2 + (end - start) // 30).astype(int).tolist()
        scene.calls += pairwise(edges)


def _mark_synthetic(scene: Scene, columns: np.ndarray, bands: np.ndarray, ratio: np.ndarray) -> None:
    """`bands` and `ratio`, its power over the noise, are given for each harmonic in each column."""
    steps = columns // STEP_COLUMNS
    first, last = steps[0], steps[-1]
    scene.unsure[first : last + 2] = True
    near = np.zeros(scene.bands.shape, bool)
    near[steps, bands] = True
    near = maximum_filter1d(maximum_filter1d(near, 3, axis=1), 5, axis=0)
    scene.bands[near & (scene.bands == 0)] = np.nan
    seen = ratio[0] > VISIBLE
    scene.bands[steps[seen], bands[0, seen]] = 1
    strongest = np.minimum(ratio.max(axis=0), 3 * VISIBLE)
    visible = np.flatnonzero(np.bincount(steps, strongest) > VISIBLE * STEP_COLUMNS)
    if len(visible) >= 3:
        # A fade within the call belongs to it.
        scene.weight[visible[0] : visible[-1] + 1] = np.maximum(
            scene.weight[visible[0] : visible[-1] + 1], 0.3
        )
        scene.weight[visible] = 1
        scene.calls.append((visible[0], visible[-1] + 1))
