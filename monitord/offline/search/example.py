"""The sound to look for: cut from a recording or a detection, and freed of the noise around it."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitord.detect.banks import TOP
from monitord.detect.clips import MAX_CLIP_S, Clip, band_passed
from monitord.detect.matching import LOW_HZ
from monitord.errors import InputError, UsageError
from monitord.offline.search.tracks import Holdings
from monitord.record.ledger import Ledger
from monitord.sources.catalogue import Timing, catalogue
from monitord.sources.runs import Run

_AROUND_S = 5.0
_LOOSE_S = 3.0
"""A clip this long has enough spectra to tell a brief sound from the steady noise."""
_LEAST_FRAMES = 32
_STANDS_OUT = 12.0
"""Noise passes this multiple of its median power in one cell of 4,000."""
_LEAST_HEIGHT = 0.08
"""The band ends where the sound's amplitude over the noise falls below this share of its peak."""
_KEPT_SHARE = 0.6
"""Trimming keeps this share of the sound's energy, or is not done."""

Band = tuple[float, float]


@dataclass(frozen=True)
class Choice:
    """A part of a file, or with no file the id of a detection."""

    name: str
    start_s: float | None = None
    end_s: float | None = None
    channel: int | None = None
    band_hz: Band | None = None


def read_example(choice: Choice, held: Holdings, timing: Timing) -> Clip:
    if Path(choice.name).exists():
        return _from_file(choice, timing)
    for data_dir in held.data_dirs:
        with Ledger(data_dir) as ledger:
            call = ledger.get(choice.name)
        if call and call["type"] in ("detection", "set_aside"):
            if choice.start_s is not None or choice.end_s is not None:
                raise UsageError("--start and --end choose a part of a file, not of a detection")
            for track in held.tracks:
                place = (track.data_dir, track.epoch.source, track.epoch.number)
                frames = range(call["start_frame"] - track.origin, call["end_frame"] - track.origin)
                if (
                    place == (data_dir, call["source"], call["epoch"])
                    and 0 <= frames.start < track.run.frames
                ):
                    channel = call["channel"] if choice.channel is None else choice.channel
                    band_hz = choice.band_hz or (call["low_hz"], call["high_hz"])
                    return _cut(choice.name, track.run, frames, channel, band_hz)
            raise InputError(f"the samples of detection {choice.name} are no longer in {data_dir}")
    raise InputError(
        f"{choice.name}: no such file, and no detection with that id in a data_dir that was given"
    )


def _from_file(choice: Choice, timing: Timing) -> Clip:
    if Path(choice.name).is_dir():
        raise UsageError(f"{choice.name} is a folder; give the example first, then where to search")
    found = catalogue([Path(choice.name)], timing)
    if not found.runs:
        raise InputError("\n".join(found.unreadable) or f"{choice.name}: holds no samples")
    # Seconds count frames from the file's start, across its pauses, as `start_s` does in every result.
    run = Run(
        "", None, [part for run in found.runs if run.stream == found.runs[0].stream for part in run.parts]
    )
    length_s = run.format.seconds(run.frames)
    start_s, end_s = choice.start_s or 0, length_s if choice.end_s is None else choice.end_s
    if not 0 <= start_s < min(end_s, length_s):
        raise UsageError(f"--start must lie before --end, and within the {length_s:g} s of {choice.name}")
    frames = range(run.format.frames(start_s), run.format.frames(min(end_s, length_s)))
    return _cut(choice.name, run, frames, choice.channel, choice.band_hz)


def _cut(name: str, run: Run, frames: range, channel: int | None, band_hz: Band | None) -> Clip:
    fmt = run.format
    rate_hz, seconds = float(fmt.rate_hz), fmt.seconds(len(frames))
    if seconds > MAX_CLIP_S:
        raise UsageError(
            f"{name}: an example may last {MAX_CLIP_S:g} s, not {seconds:g}; use --start and --end"
        )
    if len(frames) < _LEAST_FRAMES:
        raise UsageError(f"{name}: an example needs {_LEAST_FRAMES} samples at least, not {len(frames)}")
    if channel is None and fmt.channels > 1:
        raise UsageError(f"{name} has {fmt.channels} channels; choose the example's with --channel, from 0")
    if not 0 <= (channel := channel or 0) < fmt.channels:
        raise UsageError(f"{name} has no channel {channel}; it has {fmt.channels}, from 0")
    low_hz, high_hz = band_hz or (0, math.inf)
    limits_hz = max(low_hz, LOW_HZ), min(high_hz, TOP * rate_hz)
    if not limits_hz[0] < limits_hz[1]:
        raise UsageError(f"{name}: the band must rise, and lie between {LOW_HZ:g} and {TOP * rate_hz:g} Hz")
    margin = max(fmt.frames(_AROUND_S), 2 * len(frames))
    first = max(frames.start - margin, 0)
    captures = run.captures(first, frames.stop + margin)
    around = np.concatenate([capture.samples[:, channel].astype(float) for capture in captures])
    span = slice(frames.start - first, min(frames.stop - first, len(around)))
    if not (np.isfinite(around[span]).all() and np.ptp(around[span])):
        raise InputError(f"{name}: the example is silent, or holds NaN or infinity")
    around = np.nan_to_num((around - around[span].mean()) / np.ptp(around[span]), nan=0, posinf=0, neginf=0)
    isolate = partial(_isolated, around, span, rate_hz, limits_hz, band_hz is None)
    clip = isolate(alone=False)
    if len(around) >= 3 * len(frames) or (seconds >= _LOOSE_S and 3 * len(clip.samples) <= len(around)):
        return clip
    # With little but the sound itself to go by, the median at each frequency is the sound, not the noise.
    tight = isolate(alone=True)
    return clip if 3 * len(tight.samples) <= len(around) else tight


def _isolated(
    around: np.ndarray, span: slice, rate_hz: float, band_hz: Band, find_band: bool, alone: bool
) -> Clip:
    """The example whitened, as the recordings will be, and cut to where it stands out in pitch and time."""
    length = span.stop - span.start
    window = min(max(length // 4, 16), round(0.3 * rate_hz) + 16)
    hz = np.fft.rfftfreq(window, 1 / rate_hz)
    # The recordings, too, are whitened from their differences, which turns each wave by a quarter.
    steps = np.diff(around, prepend=around[0])
    own = _powers(steps[span], window)
    noise = _background(_powers(steps, window), own, alone)
    if find_band:
        inside = (band_hz[0] <= hz) & (hz <= band_hz[1])
        heights = np.sqrt(np.maximum(own / noise - _STANDS_OUT, 0).sum(axis=0)) * inside
        if heights.any():
            low_hz, high_hz = hz[_richest(heights - _LEAST_HEIGHT * heights.max())][[0, -1]]
            band_hz = max(0.9 * low_hz - hz[1], band_hz[0]), min(1.1 * high_hz + hz[1], band_hz[1])
    gains = np.interp(np.fft.rfftfreq(2 * len(steps), 1 / rate_hz), hz, noise**-0.5)
    white = np.fft.irfft(np.fft.rfft(steps, 2 * len(steps)) * gains)[: len(steps)]
    sound = band_passed(white, rate_hz, band_hz)[span]
    noise_power = 2 * (band_hz[1] - band_hz[0]) / rate_hz / math.log(2)
    return Clip(_trimmed(sound, noise_power), rate_hz, (round(band_hz[0], 1), round(band_hz[1], 1)))


def _powers(samples: np.ndarray, window: int) -> np.ndarray:
    """A spectrogram in which unit white noise has a mean of 1."""
    taper = np.hanning(window + 2)[1:-1]
    segments = sliding_window_view(samples, window)[:: window // 2] * (taper / np.linalg.norm(taper))
    return np.abs(np.fft.rfft(segments)) ** 2


def _background(powers: np.ndarray, own: np.ndarray, alone: bool) -> np.ndarray:
    """The median power near each frequency. An example `alone` fills its own band, so its bands are wide."""
    bins = powers.shape[1]
    centres = np.unique(np.geomspace(1, bins, 64).astype(int)) - 1
    reaches = np.maximum(centres * 2 // 3, 6) if alone else np.maximum(centres // 10, 1)
    medians = [
        np.median(powers[:, max(at - by, 0) : at + by + 1]) for at, by in zip(centres, reaches, strict=True)
    ]
    # A clean clip has no background, and a filtered one none beyond its edges. Nothing is raised out of that.
    floor = own.max() * (1e-3 if alone and np.median(own) < 1e-6 * own.max() else 1e-6)
    return np.maximum(np.interp(np.arange(bins), centres, medians), max(floor, 1e-30))


def _richest(gains: np.ndarray) -> slice:
    """The run of neighbours whose sum is highest."""
    sums = np.concatenate([[0], np.cumsum(gains)])
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    return slice(int(sums[: end + 1].argmin()), end)


def _trimmed(sound: np.ndarray, noise_power: float) -> np.ndarray:
    """The part whose power exceeds twice the noise's, and a hundredth of its own mean."""
    part = _richest(sound**2 - max(2 * noise_power, 0.01 * np.mean(sound**2)))
    above = sound**2 - noise_power
    enough = len(sound[part]) >= _LEAST_FRAMES and above[part].sum() >= _KEPT_SHARE * above.sum() > 0
    return sound[part] if enough else sound
