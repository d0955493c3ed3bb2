"""How faint a call a detector can hear: calls are injected into a copy of the noise, and searched for."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from monitord.detect.base import Call, Criterion
from monitord.detect.injection import Draw, Wave, example_wave, place
from monitord.detect.layout import Layout
from monitord.detect.presets import build
from monitord.stream.blocks import Block, Format
from monitord.stream.health import Health

HEARD_SHARE = 0.9
SNR_RANGE_DB = (-25.0, 35.0)
"""The levels that are tried, against the noise in the detector's whole band."""

CABLE_STRETCH_M = 4000.0
CABLE_OFFSET_M = 1000.0
"""On a cable, the injected animal is this far from the middle of the stretch."""

_SOUND_SPEED_M_S = 1500.0
_MAX_CHANNELS = 256
_STEP_SAMPLES = 500_000
_SLACK_S = 0.2
_GRID_DB = 0.5
_WIDTHS_DB = (0.7, 1, 1.4, 2, 3, 4.5)
_TOPS = {0.995: 1, 0.94: 0.4, 0.85: 0.05, 0.7: 0.05, 0.5: 0.02}
"""Where a curve may level off, and how likely each is beforehand."""

Trial = tuple[float, bool]
"""A call's level above the noise in decibels, and whether it was alerted."""


class Curve:
    """Recall against level: the mean of all logistic curves, each weighted by how well it fits the trials.

    A curve may level off short of 100 %, as when loud calls are set aside or hidden by strikes.
    """

    snr_db = np.arange(SNR_RANGE_DB[0], SNR_RANGE_DB[1] + 0.1, _GRID_DB)

    def __init__(self, trials: Sequence[Trial] = ()) -> None:
        self.trials = len(trials)
        curves, prior = _candidates()
        fit = prior.copy()
        steps = Counter((self._step(snr_db), heard) for snr_db, heard in trials)
        for (step, heard), count in steps.items():
            # A false call may coincide with a trial at any level.
            chance = np.maximum(curves[step], 0.01)
            fit += count * np.log(chance if heard else 1 - chance)
        weights = np.exp(fit - fit.max())
        self.recall = curves @ weights / weights.sum()
        self.half_db = float(np.interp(0.5, self.recall, self.snr_db))
        """The level that is heard half of the time, or the loudest that is tried."""

    def _step(self, snr_db: float) -> int:
        return min(max(round((snr_db - SNR_RANGE_DB[0]) / _GRID_DB), 0), len(self.snr_db) - 1)

    def recall_at(self, snr_db: float) -> float:
        return float(np.interp(snr_db, self.snr_db, self.recall))

    def snr_at(self, recall: float) -> float | None:
        """The level that is heard this often, or None if no level that is tried is."""
        return float(np.interp(recall, self.recall, self.snr_db)) if self.recall[-1] >= recall else None

    def next_levels(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Levels that tell the most: from those seldom heard to those nearly always heard, if any are."""
        low, high = np.interp([0.1, HEARD_SHARE], self.recall, self.snr_db)
        return rng.permutation(np.linspace(low, min(high + 3, SNR_RANGE_DB[1]), count + 2)[1:-1].round(1))


@cache
def _candidates() -> tuple[np.ndarray, np.ndarray]:
    """Each curve as a column, and the log of how likely it is beforehand."""
    middles_db = np.arange(SNR_RANGE_DB[0], SNR_RANGE_DB[1] + 15, _GRID_DB)
    middles, widths, tops = (each.ravel() for each in np.meshgrid(middles_db, _WIDTHS_DB, [*_TOPS]))
    curves = tops / (1 + np.exp((middles - Curve.snr_db[:, None]) / widths))
    return curves, np.log([_TOPS[top] for top in tops.tolist()])


def copy_seconds(criterion: Criterion, rng: np.random.Generator) -> float:
    """Long enough for a dozen calls or so."""
    rate_hz = 2.5 * criterion.settings["band_hz"][1]
    return float(np.clip(12 * len(example_wave(criterion, rate_hz, rng).samples) / rate_hz, 60, 240))


def _positions_m(fmt: Format, criterion: Criterion) -> np.ndarray | None:
    """Where the detector takes a fibre's channels to be, if it joins them by their places."""
    layout = Layout.of(fmt, criterion.settings["fibre"]) if "fibre" in criterion.settings else None
    return layout.positions_m if layout else None


def stretch_around(channel: int, fmt: Format, criterion: Criterion) -> range:
    """The channels to copy: a hydrophone alone, or its stretch of a cable, thinned where it is dense."""
    along_m, half_m = _positions_m(fmt, criterion), CABLE_STRETCH_M / 2
    if along_m is None:
        return range(channel, channel + 1)
    middle_m = min(max(along_m[channel], along_m.min() + half_m), along_m.max() - half_m)
    near = np.flatnonzero(np.abs(along_m - middle_m) <= half_m)
    first, last = near.min(initial=channel), near.max(initial=channel)
    return range(first, last + 1, (last - first) // _MAX_CHANNELS + 1)


@dataclass(frozen=True)
class Copy:
    """Samples that calls may be added to, as a stream of their own: nothing found in it goes anywhere."""

    samples: np.ndarray
    """Float32 (frames, channels), as a fraction of full scale or in a fibre's units."""
    format: Format
    faulty: np.ndarray | None
    criterion: Criterion

    @classmethod
    def of(cls, native: np.ndarray, fmt: Format, channels: Sequence[int], criterion: Criterion) -> "Copy":
        """`native` holds those channels of a stream: one hydrophone, or a stretch of cable."""
        along_m = _positions_m(fmt, criterion)
        positions = None if along_m is None else tuple(along_m[list(channels)].tolist())
        fmt = replace(fmt, channels=len(channels), positions_m=positions)
        health = Health(fmt)
        faulty = Block.joined([health.push(native)[0], health.flush()[0]]).faulty
        healthy = native if faulty is None else np.where(faulty, 0, native)
        with np.errstate(over="ignore"):  # As in the search itself, a wild sample becomes infinite.
            samples = (healthy * fmt.scale).astype(np.float32)
        settings = {key: value for key, value in criterion.settings.items() if key != "hydrophones"}
        fmt = replace(fmt, dtype="float32", scale=1.0, clip_level=None)
        return cls(samples, fmt, faulty, replace(criterion, settings=settings))

    def gaps(self) -> list[tuple[float, float]]:
        """The seconds in which most channels are faulty. They are on record as gaps, not as poor hearing."""
        if self.faulty is None:
            return []
        edges = np.flatnonzero(np.diff(self.faulty.mean(axis=1) > 0.5, prepend=False, append=False))
        return [(self.format.seconds(a), self.format.seconds(b)) for a, b in edges.reshape(-1, 2).tolist()]

    def paths(self) -> tuple[np.ndarray, np.ndarray]:
        """A call's delay in frames on each channel, and its gain against the nearest one."""
        along_m = np.array(self.format.positions_m or [0.0] * self.format.channels)
        range_m = np.hypot(along_m - np.median(along_m), CABLE_OFFSET_M)
        delays = (range_m - range_m.min()) / _SOUND_SPEED_M_S * float(self.format.rate_hz)
        return delays, range_m.min() / range_m


def run_trials(
    copy: Copy,
    noise_db: float,
    levels: Callable[[int], np.ndarray],
    rng: np.random.Generator,
    busy: Sequence[tuple[float, float]] = (),
    stopped: Callable[[], bool] = bool,
    draw: Draw | None = None,
) -> list[Trial]:
    """Inject as many calls as fit, at `levels(count)` above `noise_db`, and search for them.

    `busy` holds the seconds of real calls, which would pass for injected ones.
    """
    fmt, samples, rate_hz = copy.format, copy.samples.copy(), float(copy.format.rate_hz)
    delays, gains = copy.paths()
    draw_one = partial(draw or partial(example_wave, copy.criterion), rate_hz, rng)
    placed = list(place(draw_one, len(samples), rate_hz, [*busy, *copy.gaps()], rng, delays.max() / rate_hz))
    if not placed:
        return []
    snrs_db = levels(len(placed)).tolist()
    for (frame, wave), snr_db in zip(placed, snrs_db, strict=True):
        arrivals = _arrivals(wave.samples, delays) * gains * 10 ** ((noise_db + snr_db) / 20)
        samples[frame : frame + len(arrivals)] += arrivals
    detector, calls = build(copy.criterion, fmt), []
    step = max(_STEP_SAMPLES // fmt.channels, 1)
    for at in range(0, len(samples), step):
        if stopped():
            return []
        faulty = None if copy.faulty is None else copy.faulty[at : at + step]
        calls += detector.push(Block(samples[at : at + step], at, faulty)).calls
    alerts = [call for call in calls + detector.flush().calls if not call.set_aside]
    return [
        (snr_db, any(_is_of(call, frame, wave, fmt.frames(_SLACK_S)) for call in alerts))
        for (frame, wave), snr_db in zip(placed, snrs_db, strict=True)
    ]


def _arrivals(wave: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """The wave on each channel, delayed by any fraction of a frame."""
    if not delays.any():
        return wave[:, None]
    length = len(wave) + int(delays.max()) + 1
    turns = np.outer(np.fft.rfftfreq(length), delays)
    return np.fft.irfft(np.fft.rfft(wave, length)[:, None] * np.exp(-2j * np.pi * turns), length, axis=0)


def _is_of(call: Call, frame: int, wave: Wave, slack: int) -> bool:
    return call.start_frame < frame + wave.core[1] + slack and call.end_frame > frame + wave.core[0] - slack
