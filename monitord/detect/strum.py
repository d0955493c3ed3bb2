"""Tell a downsweep from a mooring that strums in the swell.

Water that flows past a line sheds vortices, at a pitch that follows its speed. Each wave therefore draws an
arch, whose falling side is a fair downsweep. But strum rises as often as it falls, and song never does.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitord.detect.judge import Judge

_STEP_S = 0.05
_ALIGN_S = 0.4
"""One sound fits different templates best at lags up to this far apart."""
_APART_S = 0.5


@dataclass(frozen=True)
class StrumRules:
    before_s: float = 24.0
    rises: int = 2
    """So many rising sounds make strum. The echoes of a chorus may leave one by chance."""
    score: float = 0.42
    """How well each fits the bank played backwards."""
    over_falling: float = 1.15
    """How much better than it fits the bank, in power."""
    rival: float = 10.0
    """A call with this many times their power is heard above them."""


def is_strum(judge: Judge, rules: StrumRules, samples: np.ndarray, call_power: float, beat_s: float) -> bool:
    """Whether rising sounds as loud as a match surround it. `samples` is its whitened context.

    Far strikes rise too, through the seabed, but they come less than `beat_s` apart, and waves do not.
    """
    step = max(judge.frames(_STEP_S), 1)
    heard, levelled = (
        sliding_window_view(each, judge.length)[::step] for each in (samples, judge.levelled(samples))
    )
    backwards = judge.templates[:, ::-1]
    rising = _best_power(levelled, backwards)
    steps = np.flatnonzero(2 * rising >= rules.score**2 * judge.length)
    steps = steps[_best_power(heard[steps], backwards) * rules.rival >= call_power]
    if len(steps) < rules.rises:
        return False
    reach = round(_ALIGN_S / _STEP_S)
    falling = sliding_window_view(np.pad(_best_power(levelled, judge.templates), reach), 2 * reach + 1)
    steps = steps[rising[steps] >= rules.over_falling * falling[steps].max(axis=1)]
    rises_s = _STEP_S * steps[np.diff(steps, prepend=-np.inf) * _STEP_S > _APART_S]
    return len(rises_s) >= rules.rises and bool(np.median(np.diff(rises_s)) > beat_s)


def _best_power(windows: np.ndarray, templates: np.ndarray) -> np.ndarray:
    # Two real products cost half of one that makes the windows complex.
    windows = np.ascontiguousarray(windows)
    return ((windows @ templates.real.T) ** 2 + (windows @ templates.imag.T) ** 2).max(axis=1)
