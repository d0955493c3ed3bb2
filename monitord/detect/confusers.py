"""Where a matched sound starts and ends, and whether it is a call or something that resembles one."""

from dataclasses import dataclass

import numpy as np

from monitord.detect.base import Criterion
from monitord.detect.matching import analytic


@dataclass(frozen=True)
class Context:
    samples: np.ndarray
    """One channel, whitened, from `before` frames ahead of the best match. Zero is a gap."""
    template: int
    score: float
    last: bool
    """No longer context will follow, so the judge must decide."""


@dataclass(frozen=True)
class Verdict:
    start: int
    end: int
    set_aside: str | None = None
    band_hz: tuple[float, float] | None = None


class PulseJudge:
    def __init__(self, templates: np.ndarray, rate_hz: float) -> None:
        self._templates = analytic(templates)
        self._length = templates.shape[1]
        self.before = round(8 * rate_hz)
        self.afters = [self._length + round(0.8 * rate_hz)]

    def __call__(self, context: Context) -> Verdict | None:
        window = context.samples[self.before :][: self._length]
        heard = np.average(window != 0, weights=np.abs(self._templates[context.template]) ** 2)
        return Verdict(self.before, self.before + self._length, "gap edge" if heard < 0.6 else None)


def judge_for(criterion: Criterion, templates: np.ndarray, rate_hz: float) -> PulseJudge:
    return PulseJudge(templates, rate_hz)
