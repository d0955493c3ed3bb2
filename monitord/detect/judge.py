"""What a judge is given and what it answers: where a matched sound lies, and whether it is a call."""

from dataclasses import dataclass

import numpy as np

from monitord.detect.matching import analytic
from monitord.detect.whitening import level

LEAST_HEARD = 0.6
"""A window with less of its template's energy outside gaps has too few samples for its score to count."""


@dataclass(frozen=True)
class Context:
    samples: np.ndarray
    """One channel, whitened, from the judge's `before` frames ahead of the best match. Zero is a gap."""
    template: int
    last: bool
    """No longer context will follow, so the judge must decide."""


@dataclass(frozen=True)
class Verdict:
    start: int
    end: int
    set_aside: str | None = None
    band_hz: tuple[float, float] | None = None


class Judge:
    """Knows nothing of the sound, as with a user's templates, so it doubts only a match at a gap's edge."""

    def __init__(self, templates: np.ndarray, rate_hz: float, level_reach: int) -> None:
        self.templates = analytic(templates)
        self.templates /= np.linalg.norm(self.templates, axis=1, keepdims=True)
        self.length = templates.shape[1]
        self.rate_hz = rate_hz
        self._level_reach = level_reach
        self.before = 0
        self.afters = [self.length]
        """The ends of ever longer contexts, in frames from the match's start."""

    def __call__(self, context: Context) -> Verdict | None:
        """None asks for the next longer context."""
        energy = np.cumsum(self.templates[context.template].real ** 2)
        start, end = self.before + np.searchsorted(energy, energy[-1] * np.array([0.002, 0.998]))
        return Verdict(int(start), int(end) + 1, "gap edge" if self.at_gap(context) else None)

    def at_gap(self, context: Context) -> bool:
        window = context.samples[self.before :][: self.length]
        return np.average(window != 0, weights=np.abs(self.templates[context.template]) ** 2) < LEAST_HEARD

    def frames(self, seconds: float) -> int:
        return round(seconds * self.rate_hz)

    def levelled(self, samples: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(samples) + 2 * self._level_reach, 1), np.float32)
        padded[self._level_reach :, 0][: len(samples)] = samples
        return level(padded, self._level_reach)[:, 0].astype(np.float64)


def run_around(inside: np.ndarray, first: int, last: int) -> tuple[int, int]:
    """The span first:last, grown to each side for as long as `inside` holds."""
    before, after = np.append(inside[:first][::-1], False), np.append(inside[last:], False)
    return first - int(before.argmin()), last + int(after.argmin())
