"""Tell the stretches of a cable that are shaken, by surf, traffic or strumming, from the calm ones."""

from dataclasses import dataclass

import numpy as np

from monitord.detect.fronts import Field

_APART_M = 120.0
_QUANTILES = np.array([0.15, 0.7])
"""A call, which fills a fifth of the time at most, moves neither."""


@dataclass(frozen=True)
class StretchRules:
    gusts: float = 2.2
    """The ratio of a cell's louder to its quieter windows. Steady noise gives about 1.4."""
    agreement: float = 0.25
    """Of the signs of two cells' samples, where they share no gauge length."""
    most_shaken: float = 0.5
    """With a larger share of the cells shaken, the sound is not a stretch's own."""
    calm_sigmas: float = 3.0
    """How far above noise a call must stand on the calm cells alone. A gust ends with its stretch."""
    pull: float = 0.1
    """With this share of its front on shaken cells, a call is fitted again without them."""


def shaken_cells(field: Field, rules: StretchRules) -> np.ndarray | None:
    """Whether each cell is shaken, or None where no stretch stands out."""
    energy = field.energy[:, :: max(round(field.window_s / field.step_s / 4), 1)]
    counts = np.count_nonzero(energy, axis=1)
    ranks = energy.shape[1] - 1 - (counts[:, None] * (1 - _QUANTILES)).astype(int)
    quiet, loud = np.take_along_axis(np.sort(energy), ranks, axis=1).T
    shaken = loud > rules.gusts * quiet
    apart, signs = max(round(_APART_M / field.cell_m), 1), np.sign(field.samples[::3])
    sharing = np.abs(np.einsum("fc,fc->c", signs[:, apart:], signs[:, :-apart])) > rules.agreement * len(
        signs
    )
    shaken[apart:] |= sharing
    shaken[:-apart] |= sharing
    # The weaker cells within a stretch go with it.
    shaken |= field.smoothed(shaken) > 0.4
    stands_out = 0 < shaken[counts > 0].sum() <= rules.most_shaken * np.count_nonzero(counts)
    return shaken if stands_out else None
