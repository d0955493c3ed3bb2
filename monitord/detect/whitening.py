"""Flatten the spectrum of each channel's background, and even out its level in time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitord.detect.whitening_kernels import ROWS, convolve, divide_by_level, magnitudes, select
from monitord.sieve.simd import LANES, aligned
from monitord.stream.blocks import Block

_QUANTILE = 0.4
_NEPERS_PER_DB = np.log(10) / 20
_YOUNG_DB = 15.0
"""How far a line may stand above its neighbours until it has lasted longer than any call."""
_YOUNG_BINS = 11
_MAX_BOOST_DB = 40.0
_PIECE_SAMPLES = 1 << 18
"""Taken at once, so that they are filtered while still in the cache."""


@dataclass(frozen=True)
class Whitening:
    """Lengths are in input frames."""

    band_hz: tuple[float, float]
    segment: int
    """Of one spectrum. The filter reaches half of this to each side."""
    hop: int
    update: int
    """From one filter to the next; a multiple of `hop`."""
    memory: int
    warm: int
    """The first filter waits for this much."""
    young: int
    """With fewer healthy frames than this in memory, the estimate is also smoothed across frequency."""
    stride: int = 1
    """Only every so many frames are put out. The band must fit below the Nyquist frequency that is left."""


class Whitener:
    """A zero-phase filter for each channel, redesigned on the frame grid from the spectra just before.

    It works on first differences. They hold no offset, and setting those that touch a faulty sample to
    zero leaves no step at a gap's edge; the filter undoes their tilt with the rest of the colour. Their
    quarter turn of phase stays, and only moves a call's best lag by a quarter of a cycle.
    Each spectrum is divided by its own level and a low quantile is taken in each bin, so neither calls,
    strikes nor a step in level bend the estimate. The output keeps the input's level, and is zero in gaps.
    """

    def __init__(self, whitening: Whitening, rate_hz: float, channels: int, start_frame: int = 0) -> None:
        self._plan = plan = whitening
        self._channels, self._reach = channels, plan.segment // 2
        self.lead_in_frames = plan.memory + plan.update + 2 * plan.segment
        self.end_frame = -(-start_frame // plan.stride)
        """The next output frame. Output frame k lies at input frame k * stride."""
        self._start_frame = self._input_end = start_frame
        self._held_frame = start_frame - self._reach
        self._capacity = plan.warm + plan.hop + 2 * plan.segment
        # An odd number of vectors in a row keeps the rows from competing for the same cache sets.
        pitch = (-(-channels // LANES) | 1) * LANES
        self._held = aligned((self._capacity + ROWS * plan.stride, pitch), np.float32)
        self._blank = np.zeros((self._capacity, channels), bool)
        self._blank_end = self._held_frame
        self._last: Block | None = None
        self._segment_end = -(-(start_frame + plan.segment) // plan.hop) * plan.hop
        self._analysis, self._synthesis, self._prior = _transforms(plan, rate_hz)
        columns = -(-len(self._prior) * channels // LANES) * LANES
        self._shapes = np.full((plan.memory // plan.hop, columns), np.inf, np.float32)
        self._taps = aligned((pitch // LANES, self._reach + 1, LANES), np.float32)
        self._designed = False

    def push(self, block: Block) -> Iterator[np.ndarray]:
        """The next float32 frames, in pieces."""
        plan, first = self._plan, 0
        while first < len(block.samples):
            rows = slice(first, first + min(self._room(), max(_PIECE_SAMPLES // self._channels, plan.hop)))
            self._append(block.samples[rows], None if block.faulty is None else block.faulty[rows])
            first = rows.stop
            while (end := self._segment_end) <= self._input_end:
                self._measure(end)
                self._segment_end += plan.hop
                if not self._designed:
                    if end - self._start_frame >= plan.warm:
                        self._design()
                elif end % plan.update == 0:
                    yield from self._filter(end - self._reach)
                    self._design()
            if self._designed:
                yield from self._filter(self._input_end - self._reach)

    def flush(self) -> Iterator[np.ndarray]:
        if not self._designed:
            self._design()
        self._room()
        self._held[self._input_end - self._held_frame :][: self._reach] = 0
        yield from self._filter(self._input_end)

    def _rows(self, start_frame: int, end_frame: int, step: int = 1) -> slice:
        return slice(start_frame - self._held_frame, end_frame - self._held_frame, step)

    def _room(self) -> int:
        """The frames that can be appended. Once the buffer is full, all but the last segment is dropped."""
        segment = self._plan.segment
        if self._designed and self._input_end - self._held_frame + segment >= self._capacity:
            kept = self._rows(self._input_end - segment, self._input_end)
            self._held[:segment] = self._held[kept]
            if self._blank_end > self._held_frame:
                self._blank[:segment] = self._blank[kept]
                self._blank[segment:] = False
            self._held_frame = self._input_end - segment
        return self._capacity - (self._input_end - self._held_frame)

    def _append(self, samples: np.ndarray, faulty: np.ndarray | None) -> None:
        rows, last = self._rows(self._input_end, self._input_end + len(samples)), self._last
        held, blank = self._held[rows, : self._channels], self._blank[rows]
        with np.errstate(over="ignore", invalid="ignore"):
            np.subtract(samples[:1], last.samples if last else samples[:1], out=held[:1])
            np.subtract(samples[1:], samples[:-1], out=held[1:])
        self._input_end += len(samples)
        if last and last.faulty is not None:
            blank[:1], self._blank_end = last.faulty, self._input_end
        if faulty is not None:
            blank |= faulty
            blank[1:] |= faulty[:-1]
            self._blank_end = self._input_end
        if self._blank_end == self._input_end:
            np.copyto(held, 0, where=blank)
        self._last = Block(samples[-1:].copy(), 0, None if faulty is None else faulty[-1:].copy())

    def _measure(self, end_frame: int) -> None:
        """Keep one segment's log spectrum less its mean; infinity where the segment says nothing."""
        plan, channels = self._plan, self._channels
        rows = self._rows(end_frame - plan.segment, end_frame)
        shape = self._shapes[end_frame // plan.hop % len(self._shapes), : len(self._prior) * channels]
        shape = shape.reshape(-1, channels)
        with np.errstate(over="ignore", invalid="ignore"):
            magnitudes(self._analysis @ self._held[rows, :channels], shape)
            mean = np.log(shape, out=shape).sum(axis=0) / len(shape)
            shape -= mean
        silent = ~(np.abs(mean) < 80)
        if self._blank_end > end_frame - plan.segment:
            silent |= self._blank[rows].sum(axis=0, dtype=np.int16) > plan.segment // 4
        if silent.any():
            shape[:, silent] = np.inf

    def _design(self) -> None:
        noise = np.empty((len(self._prior), self._channels), np.float32)
        counts = np.count_nonzero(self._shapes[:, : self._channels] < np.inf, axis=0)
        ranks = np.tile((_QUANTILE * counts).astype(np.int32), len(noise))
        select(self._shapes, ranks, aligned((int(ranks.max()) + 2, 256), np.float32), noise.ravel())
        noise[:, counts == 0] = self._prior[:, None]
        if (young := counts * self._plan.hop < self._plan.young).any():
            noise[:, young] = _smoothed(noise[:, young])
        gains = np.exp(np.minimum(noise.mean(axis=0) - noise, np.float32(_MAX_BOOST_DB * _NEPERS_PER_DB)))
        gains = np.pad(gains, ((0, 0), (0, self._held.shape[1] - self._channels)))
        self._taps[:] = (self._synthesis @ gains).reshape(self._reach + 1, -1, LANES).swapaxes(0, 1)
        self._designed = True

    def _filter(self, input_end: int) -> Iterator[np.ndarray]:
        stride, first = self._plan.stride, self.end_frame * self._plan.stride
        if (count := -(-input_end // stride) - self.end_frame) <= 0:
            return
        size = -(-count // ROWS) * ROWS * self._channels
        out = np.empty(size + LANES, np.float32)[:size].reshape(-1, self._channels)
        tile = aligned(((len(out) - 1) * stride + self._plan.segment + 1, LANES), np.float32)
        convolve(self._held, first - self._reach - self._held_frame, stride, self._taps, tile, out)
        if self._blank_end > first:
            np.copyto(out[:count], 0, where=self._blank[self._rows(first, input_end, stride)])
        self.end_frame += count
        yield out[:count]


def level(frames: np.ndarray, reach: int) -> np.ndarray:
    """Whitened frames over their RMS within `reach`, so that a strike weighs no more than the sea around it.

    Zeros are gaps, and take no part. The result lacks `reach` frames at each end.
    """
    out = np.zeros((max(len(frames) - 2 * reach, 0), frames.shape[1]), np.float32)
    divide_by_level(frames, np.cos(np.pi * np.arange(-reach, reach + 1) / (2 * reach + 2)), out)
    return out


def _transforms(plan: Whitening, rate_hz: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the bins of the band: samples to spectrum, gains to half a filter, and white noise's log shape."""
    length, reach = plan.segment, plan.segment // 2
    hz = np.fft.rfftfreq(length, 1 / rate_hz)
    turns = 2 * np.pi * hz[(hz >= plan.band_hz[0]) & (hz <= plan.band_hz[1])] / rate_hz
    angles = np.outer(turns, np.arange(length))
    hann = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2
    analysis = np.concatenate([np.cos(angles), np.sin(angles)]) * hann
    lags = np.arange(reach + 1)
    window = np.cos(np.pi * lags / (length + 2)) ** 2
    synthesis = 2 / length * window[:, None] * np.cos(np.outer(lags, turns))
    # No gain at 0 Hz, so that swell and drift far above the band's level leak nothing into it.
    sides = np.where(lags, 2, 1)
    synthesis -= np.outer(window, sides @ synthesis) / (sides @ window)
    synthesis[0] /= 2  # The middle tap, too, meets a sample from each side.
    return analysis.astype(np.float32), synthesis.astype(np.float32), np.log(np.sin(turns / 2))


def _smoothed(noise: np.ndarray) -> np.ndarray:
    padded = np.pad(noise, ((_YOUNG_BINS // 2,) * 2, (0, 0)), "edge")
    middle = np.sort(sliding_window_view(padded, _YOUNG_BINS, axis=0))[..., _YOUNG_BINS // 2]
    return np.maximum(middle, noise - np.float32(_YOUNG_DB * _NEPERS_PER_DB))
