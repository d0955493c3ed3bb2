"""Take out what every channel of a long cable has in common: the interrogator's noise, and knocks on it.

No call reaches kilometres of cable in phase. The common waveform is a weighted mean of the channels, and is
taken off each at the gain that fits it there. This comes before whitening, which would otherwise bend each
channel's spectrum around a noise that is not its own. Windows lie on the frame grid and overlap by half. One
with nothing in common is left exactly as it was.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitord.detect.whitening import Whitening
from monitord.sieve.jit import kernel
from monitord.stream.blocks import Block

_LEAST_SPAN_M = 3000.0
"""A distant whale can reach all of a shorter cable at once."""
_LEAST_CHANNELS = 32
_PARTS = 4
_SAMPLED = 64
"""Channels that tell whether there is anything to take out."""
_LEAST_STEADY = 4
"""More windows than a knock fills."""
_FAINT = 0.005
"""Common power, over a channel's own, that those cannot tell from none."""
_RESOLVED = 1e-5
"""The least share of a channel's energy that a fit in float32 can be known to leave."""


@dataclass(frozen=True)
class CommonRules:
    """Lengths are in input frames."""

    hop: int
    lag: int
    """Gains are fitted to second differences over this many frames, which hold no drift and little swell."""
    agreement: float = 0.4
    """The least correlation of each quarter of the cable with the rest."""
    gain_spread: float = 0.5
    """How far a channel's gain is expected to lie from 1, where the samples say little."""
    burst: float = 4.0
    """The rise in common power, from one window to the next but one, that makes a knock."""
    memory: int = 16
    """Where half of so many windows agreed, the noise is still there under a loud call that hides it."""


def common_rules(positions_m: np.ndarray, whitening: Whitening, rate_hz: float) -> CommonRules | None:
    """None where the cable cannot tell a common noise from a call."""
    if np.ptp(positions_m) < _LEAST_SPAN_M or len(positions_m) < _LEAST_CHANNELS:
        return None
    return CommonRules(whitening.hop, max(round(rate_hz / (1.5 * whitening.band_hz[1])), 1))


@dataclass(frozen=True)
class Burst:
    """A sudden common sound that was taken out."""

    start_frame: int
    wave: np.ndarray
    """Its second differences, at every `stride`th frame."""


class _Hop:
    """Half a window. A channel with a fault in it has no differences, and no power."""

    def __init__(self, block: Block, lag: int, stride: int, sampled: np.ndarray) -> None:
        self.block, self._lag, self._stride = block, lag, stride
        self.samples = np.ascontiguousarray(block.samples)
        self.cleaned: np.ndarray | None = None
        self.sampled = self._differ(sampled)

    @cached_property
    def whole(self) -> tuple[np.ndarray, np.ndarray]:
        return self._differ(slice(None))

    def _differ(self, channels: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """The channels' second differences, and the energy of each."""
        samples = np.ascontiguousarray(self.samples[:, channels])
        rows = len(range(2 * self._lag, len(samples), self._stride))
        differences, energies = np.empty((rows, samples.shape[1]), np.float32), np.zeros(samples.shape[1])
        _differ(samples, self._lag, self._stride, differences, energies)
        if self.block.faulty is not None:
            faulty = self.block.faulty[:, channels].any(axis=0)
            differences[:, faulty], energies[faulty] = 0, np.nan
        return differences, energies


class Canceller:
    def __init__(self, rules: CommonRules, positions_m: np.ndarray, stride: int) -> None:
        self._rules, self._stride = rules, stride
        self.lead_in_frames = (rules.memory + 3) * rules.hop
        self.bursts: list[Burst] = []
        """For the caller to take. Each is here before any of its frames is put out."""
        count = min(_SAMPLED, len(positions_m) // _PARTS * _PARTS)
        spread = np.linspace(0, len(positions_m) - 1, count).round().astype(int)
        self._sampled = np.argsort(positions_m, kind="stable")[spread]
        rising = np.sin(np.pi / 2 * (np.arange(rules.hop) + 0.5) / rules.hop) ** 2
        self._tapers = rising, 1 - rising
        self._pieces: list[Block] = []
        self._last: _Hop | None = None
        self._levels = deque([np.inf, np.inf], 2)
        self._agreed = deque[bool](maxlen=rules.memory)

    def push(self, block: Block) -> Iterator[Block]:
        """The frames that are now complete, a hop at a time."""
        hop, frame = self._rules.hop, block.start_frame
        while frame < block.end_frame:
            end = min((frame // hop + 1) * hop, block.end_frame)
            rows = slice(frame - block.start_frame, end - block.start_frame)
            # The block is the caller's, so whatever must wait for a later one is copied.
            keep = np.array if end + hop > block.end_frame else np.asarray
            faulty = None if block.faulty is None else keep(block.faulty[rows])
            self._pieces.append(Block(keep(block.samples[rows]), frame, faulty))
            frame = end
            if end % hop == 0:
                yield from self._advance()

    def flush(self) -> Iterator[Block]:
        while self._pieces or self._last:
            yield from self._advance()

    def _advance(self) -> Iterator[Block]:
        earlier, self._last = self._last, None
        if self._pieces:
            self._last = _Hop(Block.joined(self._pieces), self._rules.lag, self._stride, self._sampled)
            self._pieces = []
        window = {hop: taper for hop, taper in zip((earlier, self._last), self._tapers, strict=True) if hop}
        with np.errstate(all="ignore"):
            self._agreed.append(self._is_shared(list(window)))
            if self._agreed[-1] or sum(self._agreed) >= max(len(self._agreed) / 2, _LEAST_STEADY):
                self._cancel(window)
        if earlier:
            yield (
                earlier.block if earlier.cleaned is None else replace(earlier.block, samples=earlier.cleaned)
            )

    def _is_shared(self, hops: list[_Hop]) -> bool:
        """Whether the quarters of the cable agree. Notes the common power, and any burst of it."""
        differences = np.concatenate([hop.sampled[0] for hop in hops])
        weights, quiet = _weights(np.sum([hop.sampled[1] for hop in hops], axis=0))
        shares = weights.reshape(_PARTS, -1).sum(axis=1)
        if np.count_nonzero(shares) < _PARTS - 1:
            self._levels.append(np.inf)
            return False
        parts = (differences * weights).reshape(len(differences), _PARTS, -1).sum(axis=2)[:, shares > 0]
        products = parts.T @ parts
        own, with_all = products.diagonal(), products.sum(axis=0)
        crossed, rests = with_all - own, with_all.sum() - 2 * with_all + own
        shared = bool(np.all(crossed > self._rules.agreement * np.sqrt(own * rests)))
        level = max(crossed.sum() / (1 - shares @ shares), _FAINT * quiet) / len(differences)
        if shared and level >= self._rules.burst * self._levels[0]:
            self.bursts.append(Burst(hops[0].block.start_frame, parts.sum(axis=1)))
        self._levels.append(level)
        return shared

    def _cancel(self, window: dict[_Hop, np.ndarray]) -> None:
        """`window` gives each hop's taper."""
        energies = np.sum([hop.whole[1] for hop in window], axis=0)
        rests = energies
        # A loud call would leak into the mean, and so onto every channel. The second round leaves it out.
        for _ in range(2):
            weights = _weights(rests)[0].astype(np.float32)
            commons = {hop: (hop.whole[0] @ weights).astype(np.float64) for hop in window}
            common = np.concatenate(list(commons.values()))
            if not 0 < (energy := common @ common) < np.inf:
                return
            fitted = sum((part / energy).astype(np.float32) @ hop.whole[0] for hop, part in commons.items())
            rests = np.maximum(energies - energy * np.square(fitted, dtype=float), _RESOLVED * energies)
        doubts = rests / energy / len(common) / self._rules.gain_spread**2
        gains = np.where(weights > 0, 1 + (fitted - 1) / (1 + doubts), energies != 0).astype(np.float32)
        waves = {hop: hop.samples @ weights for hop in window}
        offset = np.concatenate(list(waves.values())).mean(dtype=np.float64)
        for hop, taper in window.items():
            wave = (waves[hop] - offset) * taper[hop.block.start_frame % len(taper) :][: len(hop.samples)]
            if hop.cleaned is None:
                hop.cleaned = hop.samples.copy()
            _subtract(wave.astype(np.float32), gains, hop.cleaned)


def _weights(energies: np.ndarray) -> tuple[np.ndarray, float]:
    """Each channel's part in the mean, and a quiet one's energy. A noisy channel counts for less."""
    live = (energies > 0) & (energies < np.inf)
    if not len(ordered := np.sort(energies[live])):
        return np.zeros(len(energies)), 0.0
    quiet = float(ordered[len(ordered) // 4])
    weights = np.where(live, quiet / np.maximum(energies, quiet), 0)
    return weights / weights.sum(), quiet


@kernel
def _differ(samples: np.ndarray, lag: int, stride: int, out: np.ndarray, energies: np.ndarray) -> None:
    for row in range(len(out)):
        at, target = row * stride, out[row]
        first, middle, last = samples[at], samples[at + lag], samples[at + 2 * lag]
        for channel in range(len(target)):
            target[channel] = (first[channel] - middle[channel]) + (last[channel] - middle[channel])
            energies[channel] += np.float64(target[channel]) ** 2


@kernel
def _subtract(wave: np.ndarray, gains: np.ndarray, samples: np.ndarray) -> None:
    for frame in range(len(samples)):
        row, value = samples[frame], wave[frame]
        for channel in range(len(row)):
            row[channel] -= value * gains[channel]
