"""Flatten the spectrum of each channel's background, and even out its level in time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view

from monitord.stream.blocks import Block

_QUANTILE = 0.4
_NEPERS_PER_DB = np.log(10) / 20
_YOUNG_DB = 15.0
"""How far a line may stand above its neighbours until it has lasted longer than any call."""
_YOUNG_BINS = 11
_MAX_BOOST_DB = 40.0
_STRIP = 64


@dataclass(frozen=True)
class Whitening:
    """Lengths are in frames."""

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


class Whitener:
    """A zero-phase filter for each channel, redesigned on the frame grid from the spectra just before.

    It works on first differences. They hold no offset, and setting those that touch a faulty sample to
    zero leaves no step at a gap's edge; the filter undoes the differencing with the rest of the colour.
    Each spectrum is divided by its own level and a low quantile is taken in each bin, so neither calls,
    strikes nor a step in level bend the estimate. The output keeps the input's level, and is zero in gaps.
    """

    def __init__(self, whitening: Whitening, rate_hz: float, channels: int, start_frame: int = 0) -> None:
        self._plan = plan = whitening
        self._reach = plan.segment // 2
        self.lead_in_frames = plan.memory + plan.update + 2 * plan.segment
        self.end_frame = self._start_frame = self._input_end = start_frame
        self._held = np.zeros((self._reach, channels), np.float32)
        self._blank: np.ndarray | None = None
        self._last: np.ndarray | None = None
        self._last_faulty: np.ndarray | None = None
        self._segment_end = -(-(start_frame + plan.segment) // plan.hop) * plan.hop
        self._analysis, self._synthesis, self._prior = _transforms(plan, rate_hz)
        self._shapes = np.full((plan.memory // plan.hop, len(self._prior), channels), np.inf, np.float32)
        self._taps: np.ndarray | None = None

    def push(self, block: Block) -> Iterator[np.ndarray]:
        """The next float32 frames, in pieces."""
        if not len(block.samples):
            return
        self._append(block)
        plan = self._plan
        while (end := self._segment_end) <= self._input_end:
            self._measure(end)
            self._segment_end += plan.hop
            if self._taps is None:
                if end - self._start_frame >= plan.warm:
                    self._design()
            elif end % plan.update == 0:
                yield from self._filter(end - self._reach)
                self._design()
        if self._taps is not None:
            yield from self._filter(self._input_end - self._reach)
            self._held = self._held[-plan.segment :]
            if self._blank is not None:
                self._blank = self._blank[-plan.segment :] if self._blank[-plan.segment :].any() else None

    def flush(self) -> Iterator[np.ndarray]:
        if self._taps is None:
            self._design()
        end = self._input_end
        self._input_end += self._reach
        self._held = np.pad(self._held, ((0, self._reach), (0, 0)))
        if self._blank is not None:
            self._blank = np.pad(self._blank, ((0, self._reach), (0, 0)))
        yield from self._filter(end)

    def _rows(self, start_frame: int, end_frame: int) -> slice:
        first = self._input_end - len(self._held)
        return slice(start_frame - first, end_frame - first)

    def _append(self, block: Block) -> None:
        samples, faulty, kept = block.samples, block.faulty, len(self._held)
        held = np.empty((kept + len(samples), samples.shape[1]), np.float32)
        held[:kept] = self._held
        _differences(samples[0] if self._last is None else self._last, samples, held[kept:])
        if any(mask is not None for mask in (faulty, self._last_faulty, self._blank)):
            blank = np.zeros(held.shape, bool)
            if self._blank is not None:
                blank[:kept] = self._blank
            if self._last_faulty is not None:
                blank[kept] = self._last_faulty
            if faulty is not None:
                blank[kept:] |= faulty
                blank[kept + 1 :] |= faulty[:-1]
            np.copyto(held, 0, where=blank)
            self._blank = blank
        self._held, self._input_end = held, self._input_end + len(samples)
        self._last, self._last_faulty = samples[-1].copy(), None if faulty is None else faulty[-1].copy()

    def _measure(self, end_frame: int) -> None:
        """Keep one segment's log spectrum less its mean; infinity where the segment says nothing."""
        rows = self._rows(end_frame - self._plan.segment, end_frame)
        shape = self._shapes[end_frame // self._plan.hop % len(self._shapes)]
        _magnitudes(self._analysis @ self._held[rows], shape)
        np.log(shape, out=shape)
        _centre(shape)
        if self._blank is not None:
            shape[:, self._blank[rows].sum(axis=0) > self._plan.segment // 4] = np.inf

    def _design(self) -> None:
        noise = np.empty(self._shapes.shape[1:], np.float32)
        counts = _low_quantile(self._shapes, _QUANTILE, noise)
        noise[:, counts == 0] = self._prior[:, None]
        if (young := counts * self._plan.hop < self._plan.young).any():
            noise[:, young] = _smoothed(noise[:, young])
        gains = np.exp(np.minimum(noise.mean(axis=0) - noise, np.float32(_MAX_BOOST_DB * _NEPERS_PER_DB)))
        self._taps = self._synthesis @ gains

    def _filter(self, end_frame: int) -> Iterator[np.ndarray]:
        if end_frame <= self.end_frame:
            return
        out = np.empty((end_frame - self.end_frame, self._held.shape[1]), np.float32)
        _convolve(
            self._held[self._rows(self.end_frame - self._reach, end_frame + self._reach)], self._taps, out
        )
        if self._blank is not None:
            np.copyto(out, 0, where=self._blank[self._rows(self.end_frame, end_frame)])
        self.end_frame = end_frame
        yield out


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
    return analysis.astype(np.float32), synthesis.astype(np.float32), np.log(np.sin(turns / 2))


def _smoothed(noise: np.ndarray) -> np.ndarray:
    padded = np.pad(noise, ((_YOUNG_BINS // 2,) * 2, (0, 0)), "edge")
    middle = np.sort(sliding_window_view(padded, _YOUNG_BINS, axis=0))[..., _YOUNG_BINS // 2]
    return np.maximum(middle, noise - np.float32(_YOUNG_DB * _NEPERS_PER_DB))


@njit(cache=True, nogil=True)
def _differences(before: np.ndarray, samples: np.ndarray, out: np.ndarray) -> None:
    for frame in range(len(samples)):
        row, earlier, target = samples[frame], samples[frame - 1] if frame else before, out[frame]
        for channel in range(len(row)):
            target[channel] = row[channel] - earlier[channel]


@njit(cache=True, nogil=True)
def _magnitudes(parts: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        real, imaginary, target = parts[row], parts[row + len(out)], out[row]
        for channel in range(len(target)):
            # Squares of strains and of counts both fit float64, and the floor keeps the logarithm finite.
            power = np.float64(real[channel]) ** 2 + np.float64(imaginary[channel]) ** 2
            target[channel] = np.sqrt(power) + 1e-36


@njit(cache=True, nogil=True)
def _centre(shape: np.ndarray) -> None:
    mean = np.zeros(shape.shape[1], np.float32)
    for row in shape:
        for channel in range(len(row)):
            mean[channel] += row[channel]
    for channel in range(len(mean)):
        mean[channel] /= len(shape)
        if not -80 < mean[channel] < 80:
            shape[:, channel], mean[channel] = np.inf, 0
    for row in shape:
        for channel in range(len(row)):
            row[channel] -= mean[channel]


@njit(cache=True, nogil=True)
def _low_quantile(shapes: np.ndarray, quantile: float, out: np.ndarray) -> np.ndarray:
    """The quantile of the finite values along the first axis, and how many each channel has."""
    segments, channels = len(shapes), shapes.shape[2]
    counts = np.zeros(channels, np.int64)
    for segment in range(segments):
        for channel in range(channels):
            counts[channel] += shapes[segment, 0, channel] < np.inf
    values, flat = shapes.reshape(segments, -1), out.reshape(-1)
    # An insertion sort of the lowest few, without branches, on a strip of bins and channels at once.
    lowest = np.empty((int(quantile * segments) + 1, 4 * _STRIP), np.float32)
    moving = np.empty(4 * _STRIP, np.float32)
    for low in range(0, len(flat), len(moving)):
        width = min(len(moving), len(flat) - low)
        lowest[:] = np.inf
        for segment in range(segments):
            source = values[segment, low:]
            for i in range(width):
                moving[i] = source[i]
            for rank in range(min(segment + 1, len(lowest))):
                row = lowest[rank]
                for i in range(width):
                    a, b = row[i], moving[i]
                    row[i], moving[i] = (a if a < b else b), (b if a < b else a)
        channel = low % channels
        for i in range(width):
            flat[low + i] = lowest[int(quantile * counts[channel]), i]
            channel = channel + 1 if channel + 1 < channels else 0
    return counts


@njit(cache=True, nogil=True, fastmath={"contract"})
def _convolve(frames: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """`taps` is the middle and one side of each channel's symmetric filter; a side is a multiple of 4."""
    reach, channels = len(taps) - 1, out.shape[1]
    for low in range(0, channels, _STRIP):
        width = min(_STRIP, channels - low)
        for frame in range(len(out)):
            at, total = frame + reach, out[frame, low:]
            x, w = frames[at, low:], taps[0, low:]
            for j in range(width):
                total[j] = w[j] * x[j]
            for k in range(1, reach, 2):
                wa, a, b = taps[k, low:], frames[at - k, low:], frames[at + k, low:]
                wb, c, d = taps[k + 1, low:], frames[at - k - 1, low:], frames[at + k + 1, low:]
                for j in range(width):
                    total[j] += wa[j] * (a[j] + b[j]) + wb[j] * (c[j] + d[j])


@njit(cache=True, nogil=True, fastmath={"contract"})
def level(frames: np.ndarray, reach: int) -> np.ndarray:
    """Whitened frames over their RMS within `reach`, so that a strike weighs no more than the sea around it.

    Zeros are gaps, and take no part. The result lacks `reach` frames at each end.
    """
    out = np.zeros((max(len(frames) - 2 * reach, 0), frames.shape[1]), np.float32)
    weights = np.cos(np.pi * np.arange(-reach, reach + 1) / (2 * reach + 2))
    for frame in range(len(out)):
        for channel in range(frames.shape[1]):
            power = weight = 0.0
            for i in range(len(weights)):
                value = np.float64(frames[frame + i, channel])
                power += weights[i] * value * value
                weight += weights[i] * (value != 0)
            if 0 < power < np.inf:
                out[frame, channel] = frames[frame + reach, channel] * np.sqrt(weight / power)
    return out
