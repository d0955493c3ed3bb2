"""Tell a short downsweep from strikes, shots, rumble and tones.

The search assumes that the background is the same everywhere. These sounds match because they break that
assumption, so a call must stand out from each of its neighbours: before, after, below and above.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitord.detect.judge import LEAST_HEARD, Context, Judge, Verdict, run_around
from monitord.detect.matching import band_hz
from monitord.detect.strum import StrumRules, is_strum

_STEP_S = 0.05


@dataclass(frozen=True)
class PulseRules:
    """Ratios are of the power that the template collects from the call, to that from something else."""

    quick_s: float | None
    """A call with quiet around it is decided this long after its window. None always waits `after_s`."""
    before_s: float = 8.0
    after_s: float = 5.0
    near_s: float = 3.0
    """How long a loud call's echoes last."""
    contrast: float = 21.0
    """Over each neighbour. A match at the default threshold has about this over a steady background."""
    below_contrast: float = 60.0
    """Over what a flank has gained on the background. A burst of noise beats its own flank by less."""
    above_contrast: float = 25.0
    both_contrast: float = 180.0
    """Over the geometric mean of both flanks' gains. A far airgun has a hump in the call's band."""
    least_end: float = 0.0
    """From each outer third of the template, as a share of the whole's. A full sweep gives about 0.08."""
    rival: float = 3.0
    """Sounds within this ratio count as alike."""
    over_bursts: float = 4.0
    """Over what the strikes around it usually leave in its band."""
    beat_s: float = 2.6
    """Hammers strike faster than this, and whales call more slowly."""
    upsweep: float = 1.5
    pure_score: float = 0.8
    """A downsweep that fits this well before levelling is a call, however many others surround it."""
    echo_score: float = 0.4


class PulseJudge(Judge):
    def __init__(
        self,
        templates: np.ndarray,
        rate_hz: float,
        level_reach: int,
        rules: PulseRules,
        strum: StrumRules | None = None,
    ) -> None:
        super().__init__(templates, rate_hz, level_reach)
        self.rules, self._strum = rules, strum
        self.bands_hz = [band_hz(template, rate_hz, 0.9) for template in templates]
        self.scene_before = self.frames(rules.before_s)
        self.before = max(self.scene_before, self.frames(strum.before_s) if strum else 0)
        self.afters = [
            self.length + self.frames(after_s) for after_s in (rules.quick_s, rules.after_s) if after_s
        ]

    def __call__(self, context: Context) -> Verdict | None:
        earlier = self.before - self.scene_before
        scene = _Scene(self, replace(context, samples=context.samples[earlier:]))
        reason = "gap edge" if self.at_gap(context) else scene.doubt()
        if not (
            context.last or reason in ("gap edge", "upsweep", "echo") or (not reason and scene.is_over())
        ):
            return None
        if self._strum and not reason and not scene.is_pure():
            strums = is_strum(self, self._strum, context.samples, scene.peak, self.rules.beat_s)
            reason = "strum" if strums else None
        start, end = scene.extent()
        return Verdict(earlier + start, earlier + end, reason)


class _Scene:
    """What surrounds one match, as windows at steps of `_STEP_S`. Powers are those of unit templates."""

    def __init__(self, judge: PulseJudge, context: Context) -> None:
        self._judge, self._rules, self._samples = judge, judge.rules, context.samples
        self._template = judge.templates[context.template]
        self._low_hz, self._high_hz = judge.bands_hz[context.template]
        step = max(judge.frames(_STEP_S), 1)
        self._windows, self._levelled = (
            sliding_window_view(samples, judge.length)[judge.scene_before % step :: step]
            for samples in (context.samples, judge.levelled(context.samples))
        )
        self._time_s = (np.arange(len(self._windows)) - judge.scene_before // step) * step / judge.rate_hz
        self._window_s = judge.length / judge.rate_hz
        self._heard = (self._windows != 0) @ np.abs(self._template) ** 2 >= LEAST_HEARD
        self._power, self._levelled_power = (
            np.abs(windows @ self._template) ** 2 for windows in (self._windows, self._levelled)
        )
        self._own = np.abs(self._time_s) <= 3.5 * _STEP_S
        self.peak = self._power[self._own].max()
        self._apart = self._heard & (np.abs(self._time_s) >= 0.85 * self._window_s)

    def doubt(self) -> str | None:
        """The reason to set the sound aside, if there is one."""
        if self._fall < 1 / self._rules.upsweep:
            return "upsweep"
        if self._is_echo():
            return "echo"
        if self._rules.least_end and self._is_partial():
            return "too brief"
        if self.is_pure():
            return None
        if self._is_one_of_a_beat():
            return "strike"
        spans_s = [(-self._rules.before_s, 0), (-self._rules.near_s, 0), (0, self._rules.after_s)]
        if not all(self._stands_out(*span_s) for span_s in spans_s):
            return "lasting noise or tone"
        if self._spreads_to(self._below, self._rules.below_contrast):
            return "rumble"
        return "impulse" if self._spreads_to(self._above, self._rules.above_contrast) else None

    def is_over(self) -> bool:
        """Whether what follows can be left unheard: the band is quiet again, and nothing struck."""
        tail = self._power[self._time_s >= self._time_s[-1] - 3.5 * _STEP_S].mean()
        struck = self._during(self._above) > self._rules.rival * self._background
        return self.is_pure() or bool(self.peak >= self._rules.contrast * tail and not struck)

    def extent(self) -> tuple[int, int]:
        """Where the band's power is within 15 dB of its peak and clear of the background."""
        judge, margin = self._judge, self._judge.frames(self._rules.quick_s or 0.8)
        first = judge.scene_before - margin
        samples = self._samples[first : judge.scene_before + judge.length + margin]
        hz = np.fft.fftfreq(len(samples), 1 / judge.rate_hz)
        band = (hz > 0.85 * self._low_hz) & (hz < 1.3 * self._high_hz)
        smooth = np.hanning(judge.frames(0.25) | 1)
        power = np.convolve(
            np.abs(np.fft.ifft(np.fft.fft(samples) * band)) ** 2, smooth / smooth.sum(), "same"
        )
        floor = max(0.03 * power[margin:-margin].max(), 3 * self._background * band.mean())
        start, end = run_around(power > floor, margin + judge.length // 4, margin + 3 * judge.length // 4)
        return first + start, first + end

    @cached_property
    def _fall(self) -> float:
        """The best fit of the bank over that of the bank played backwards."""
        near, templates = self._levelled[np.abs(self._time_s) <= 0.4], self._judge.templates
        return float((np.abs(near @ templates.T).max() / np.abs(near @ templates[:, ::-1].T).max()) ** 2)

    def is_pure(self) -> bool:
        scores = np.sqrt(2 * self._power[self._own] / np.square(self._windows[self._own]).sum(axis=1))
        return bool(scores.max() >= self._rules.pure_score and self._fall >= self._rules.upsweep**0.5)

    def _is_echo(self) -> bool:
        earlier = self._apart & (self._time_s < 0) & (self._time_s >= -self._rules.near_s)
        louder = self._power > self._rules.rival * self.peak
        alike = 2 * self._levelled_power >= self._rules.echo_score**2 * self._judge.length
        return bool((earlier & louder & alike).any())

    def _is_one_of_a_beat(self) -> bool:
        """Whether two rivals keep time with it, on either side or both, with quiet between them."""
        rivals_s = self._time_s[self._apart & (self._power * self._rules.rival >= self.peak)]
        beats_s = rivals_s[np.abs(rivals_s) <= self._rules.beat_s]
        expected_s = np.concatenate([-beats_s, 2 * beats_s])
        steady = np.abs(np.subtract.outer(expected_s, rivals_s)) <= _STEP_S
        return bool(
            steady.any() and np.quantile(self._power[self._heard], 0.3) * self._rules.contrast < self.peak
        )

    def _stands_out(self, start_s: float, end_s: float) -> bool:
        """As heard or as levelled, since a strike nearby is loud in one and a step in level in the other."""
        span = self._apart & (self._time_s >= start_s) & (self._time_s <= end_s)
        if span.sum() * _STEP_S < 0.5:
            return True
        return any(
            power[self._own].max() >= self._rules.contrast * np.median(power[span]) / np.log(2)
            for power in (self._power, self._levelled_power)
        )

    def _is_partial(self) -> bool:
        """Whether it lacks the start or the end of every template's sweep that fits it well."""
        near, templates = self._windows[np.abs(self._time_s) <= 0.4], self._judge.templates
        thirds = [
            near[:, part] @ templates[:, part].T for part in np.array_split(np.arange(near.shape[1]), 3)
        ]
        whole, ends = np.abs(sum(thirds)) ** 2, np.minimum(np.abs(thirds[0]), np.abs(thirds[2])) ** 2
        return bool(ends[whole >= 0.7 * whole.max()].max() < self._rules.least_end * whole.max())

    def _gained(self, flank: np.ndarray) -> float:
        return max(self._during(flank) - 2 * self._background, 0)

    def _spreads_to(self, flank: np.ndarray, contrast: float) -> bool:
        level, gained, rules = self._during(flank), self._gained(flank), self._rules
        both = np.sqrt(self._gained(self._below) * self._gained(self._above)) * (flank is self._above)
        least = rules.contrast * (level - gained) / 1.5 + contrast * gained
        if self.peak >= max(least, rules.both_contrast * both):
            return False
        # Other bursts as strong show what one leaves in the call's band. Much more than that is a call.
        bursts = self._apart & (np.abs(self._time_s) > 1.2) & (flank * rules.rival >= level)
        if not gained or not bursts.any() or np.ptp(self._time_s[bursts]) < 2.5:
            return True
        if flank is self._below and self._time_s[bursts].min() > 0:  # An earthquake's onset.
            return True
        reach = round(self._window_s / _STEP_S / 2)
        left = sliding_window_view(np.pad(self._power * self._apart, reach), 2 * reach + 1).max(axis=1)
        return bool(self.peak < rules.over_bursts * np.quantile(left[bursts], 0.7))

    def _during(self, flank: np.ndarray) -> float:
        """A sweep that began higher up passed through the upper flank a moment earlier."""
        lead_s = 0.7 * self._window_s if flank is self._above else 0
        return float(flank[(self._time_s >= -lead_s) & (self._time_s <= 0)].max())

    @cached_property
    def _density(self) -> np.ndarray:
        return np.abs(np.fft.rfft(self._windows * np.abs(self._template))) ** 2

    def _flank(self, low_hz: float, high_hz: float) -> np.ndarray:
        hz = np.fft.rfftfreq(self._judge.length, 1 / self._judge.rate_hz)
        return self._density[:, (hz >= min(low_hz, 0.42 * self._judge.rate_hz)) & (hz <= high_hz)].mean(
            axis=1
        )

    @cached_property
    def _below(self) -> np.ndarray:
        return self._flank(max(0.58 * self._low_hz, 8.5), max(0.77 * self._low_hz, 11.5))

    @cached_property
    def _above(self) -> np.ndarray:
        low_hz = max(1.35 * self._high_hz, 36)
        return self._flank(low_hz, min(1.6 * low_hz, 0.46 * self._judge.rate_hz))

    @cached_property
    def _background(self) -> float:
        """The spectral density, which whitening has made the same at every frequency."""
        whole = self._flank(10, 0.45 * self._judge.rate_hz)
        return float(np.quantile(whole[self._heard | self._own], 0.4))
