"""Change a stream's rate, with a result that does not depend on how the stream is cut."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np

from monitord.jit import compiled
from monitord.stream.blocks import Block, Format

_STOP_DB = 80.0
_WIDE = 16
"""From this many channels up, vectors run across the channels and not along the taps."""
_STRIP = 512


class Resampler:
    """A zero-phase polyphase filter. Output frame k lies at native frame k * ratio, counted from frame 0.

    Each output is one sum in a fixed order, so it is the same to the bit for any blocks and, from
    `lead_in_frames` on, any start. The stream is mirrored at both ends. Outputs keep the native units, as
    float32 where that holds the native samples and float64 otherwise. One that a faulty sample reaches is
    zero and faulty.
    """

    def __init__(self, fmt: Format, rate_hz: Fraction | int, start_frame: int = 0, flat: float = 0.9) -> None:
        """The response is flat and free of aliases up to `flat` of the lower Nyquist frequency."""
        self.ratio = (fmt.rate_hz / Fraction(rate_hz)).limit_denominator(1 << 30)
        self.dtype = np.result_type(fmt.dtype, np.float32)
        self.end_frame = math.ceil(start_frame / self.ratio)
        """The next output frame."""
        self._taps = _taps(self.ratio, flat).astype(self.dtype)
        self._reach = self._taps.shape[1] // 2
        self.lead_in_frames = self._reach + 1
        self._held = np.empty((0, fmt.channels), self.dtype)
        self._held_faulty: np.ndarray | None = None
        self._held_frame = self._native_end = start_frame
        self._opened = False

    def native_frame(self, frame: int) -> int:
        """The first native frame at or after an output frame."""
        return -(-int(frame) * self.ratio.numerator // self.ratio.denominator)

    def push(self, block: Block) -> Block:
        """The outputs that are now complete, perhaps none. At equal rates they may be the block's own."""
        self._native_end += len(block.samples)
        if self.ratio == 1:
            return self._emit(block.samples.astype(self.dtype, copy=False), block.faulty)
        if block.faulty is not None or self._held_faulty is not None:
            pairs = ((self._held_faulty, self._held), (block.faulty, block.samples))
            masks = [np.zeros(samples.shape, bool) if mask is None else mask for mask, samples in pairs]
            self._held_faulty = np.concatenate(masks)
        self._held = np.concatenate([self._held, block.samples], dtype=self.dtype)
        if not self._opened and len(self._held) > self._reach:
            self._mirror(self._reach, 0)
        return self._filter(self._native_end - self._reach)

    def flush(self) -> Block:
        """End the stream, and return the outputs that lie before its last frame's end."""
        if not len(self._held):
            return self._emit(self._held, None)
        self._mirror(0 if self._opened else self._reach, self._reach)
        return self._filter(self._native_end)

    def _mirror(self, before: int, after: int) -> None:
        widths = ((before, after), (0, 0))
        self._held = np.pad(self._held, widths, "symmetric")
        if self._held_faulty is not None:
            self._held_faulty = np.pad(self._held_faulty, widths, "symmetric")
        self._held_frame -= before
        self._opened = True

    def _filter(self, native_end: int) -> Block:
        step, parts = self.ratio.numerator, self.ratio.denominator
        count = -(-native_end * parts // step) - self.end_frame
        if count <= 0 or not self._opened:
            return self._emit(self._held[:0], None)
        whole, part = divmod(self.end_frame * step, parts)
        carry, rest = np.divmod(part + np.arange(count + 1) * (step % parts), parts)
        firsts = whole - self._reach + 1 - self._held_frame + np.arange(count + 1) * (step // parts) + carry
        firsts, spent, phases = firsts[:-1], firsts[-1], rest[:-1] * len(self._taps) // parts
        out = np.empty((count, self._held.shape[1]), self.dtype)
        if out.shape[1] < _WIDE:
            _along_taps(np.ascontiguousarray(self._held.T), self._taps, firsts, phases, out)
        else:
            _across_channels(self._held, self._taps, firsts, phases, out)
        faulty = None
        if self._held_faulty is not None:
            faulty = _reached(self._held_faulty, firsts, self._taps.shape[1])
            kept = self._held_faulty[spent:]
            self._held_faulty = kept.copy() if kept.any() else None
        self._held, self._held_frame = self._held[spent:].copy(), self._held_frame + int(spent)
        return self._emit(out, faulty)

    def _emit(self, samples: np.ndarray, faulty: np.ndarray | None) -> Block:
        if faulty is None or not faulty.any():
            block = Block(samples, self.end_frame)
        else:
            block = Block(np.where(faulty, 0, samples), self.end_frame, faulty)
        self.end_frame = block.end_frame
        return block


@lru_cache(maxsize=8)
def _taps(ratio: Fraction, flat: float) -> np.ndarray:
    """A Kaiser-windowed sinc for each fraction of a native frame that an output may lie at."""
    stretch = max(float(ratio), 1.0)
    reach = 8 * math.ceil((_STOP_DB - 7.95) / (14.36 * (1 - flat)) * stretch / 16)
    phases = min(ratio.denominator, max(math.ceil(4096 / stretch), 8))
    offsets = np.arange(1 - reach, reach + 1) - np.arange(phases)[:, None] / phases
    window = np.i0(0.1102 * (_STOP_DB - 8.7) * np.sqrt(1 - (offsets / reach) ** 2))
    taps = np.sinc(offsets / stretch) * window
    return taps / taps.sum(axis=1, keepdims=True)


# Both kernels sum departures from the middle sample, so that rounding does not scale with a DC offset.


@compiled(fastmath={"reassoc", "contract"})
def _along_taps(
    channels: np.ndarray, taps: np.ndarray, firsts: np.ndarray, phases: np.ndarray, out: np.ndarray
) -> None:
    length = taps.shape[1]
    for channel in range(len(channels)):
        for frame in range(len(out)):
            samples, weights = channels[channel, firsts[frame] :], taps[phases[frame]]
            middle = samples[length // 2]
            total = middle - middle
            for i in range(length):
                total += weights[i] * (samples[i] - middle)
            out[frame, channel] = total + middle


@compiled(fastmath={"contract"})
def _across_channels(
    frames: np.ndarray, taps: np.ndarray, firsts: np.ndarray, phases: np.ndarray, out: np.ndarray
) -> None:
    length = taps.shape[1]
    total = np.empty(_STRIP, out.dtype)
    for low in range(0, out.shape[1], _STRIP):
        width = min(_STRIP, out.shape[1] - low)
        for frame in range(len(out)):
            first, weights = firsts[frame], taps[phases[frame]]
            middle, row = frames[first + length // 2, low:], out[frame, low:]
            total[:] = 0
            for i in range(0, length, 4):
                a, b = frames[first + i, low:], frames[first + i + 1, low:]
                c, d = frames[first + i + 2, low:], frames[first + i + 3, low:]
                wa, wb, wc, wd = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
                for j in range(width):
                    m = middle[j]
                    total[j] += wa * (a[j] - m) + wb * (b[j] - m) + wc * (c[j] - m) + wd * (d[j] - m)
            for j in range(width):
                row[j] = total[j] + middle[j]


@compiled()
def _reached(faulty: np.ndarray, firsts: np.ndarray, length: int) -> np.ndarray:
    """Whether any of the `length` frames from each of `firsts` is faulty."""
    out = np.empty((len(firsts), faulty.shape[1]), np.bool_)
    latest = np.full(faulty.shape[1], -1)
    seen = 0
    for frame in range(len(firsts)):
        while seen < firsts[frame] + length:
            for channel in range(len(latest)):
                latest[channel] = seen if faulty[seen, channel] else latest[channel]
            seen += 1
        for channel in range(len(latest)):
            out[frame, channel] = latest[channel] >= firsts[frame]
    return out
