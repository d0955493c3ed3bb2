"""Copies of noise recordings with calls mixed in at a stated level."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import fft
from scipy.ndimage import uniform_filter

from monitord.detect.injection import Draw, Wave, place
from monitord.errors import InputError, UsageError
from monitord.offline.evaluate.truth import Truth, span
from monitord.offline.labels import Label
from monitord.sources.catalogue import read_whole

LEAST_SNR_DB = 10.0
"""A fainter real call cannot be told from its own noise, which would be mixed in with it."""

_NOISE_S = 15.0
_MARGIN_S = 0.25
_WIDE_BINS = 50
_LEAST_CALL_S = 0.1
"""If most of a label's energy comes within this time, a ping or a knock has drowned the call."""


def first_channel(path: Path) -> tuple[np.ndarray, float]:
    """A recording's first channel as a fraction of full scale, and its rate."""
    capture = read_whole(path)
    if capture.format.medium != "water":
        raise UsageError(f"{path}: calls can be mixed only from and into audio")
    return capture.samples[:, 0] * np.float32(capture.format.scale), float(capture.format.rate_hz)


class RealCalls:
    """Labelled calls, lifted out of the noise that they were recorded in."""

    def __init__(self, labels: dict[Path, list[Label]], band_hz: Sequence[float], longest_s: float) -> None:
        self.calls: list[tuple[np.ndarray, float]] = []
        for path, group in labels.items():
            if group:
                samples, rate_hz = first_channel(path)
                lifted = (_lift(samples, rate_hz, label, band_hz, longest_s) for label in group)
                self.calls += [call for call in lifted if call]
        if not self.calls:
            raise InputError(f"no labelled call stands {LEAST_SNR_DB:g} dB above its noise, to be mixed in")

    def __call__(self, rate_hz: float, rng: np.random.Generator) -> Wave:
        samples, own_rate_hz = self.calls[rng.integers(len(self.calls))]
        return Wave.of(soxr.resample(samples, own_rate_hz, rate_hz), rate_hz)


def _lift(
    samples: np.ndarray, rate_hz: float, label: Label, band_hz: Sequence[float], longest_s: float
) -> tuple[np.ndarray, float] | None:
    """The call alone, and its rate. Of a long label, such as a chorus, the loudest `longest_s` is taken."""
    from scipy.signal import ShortTimeFFT  # Slow to import, and only real calls need it.

    low_hz, high_hz = 0.8 * (label.low_hz or band_hz[0]), 1.2 * (label.high_hz or band_hz[1])
    start_s, end_s = span(label)[0] - _MARGIN_S, span(label)[1] + _MARGIN_S
    first = max(round((start_s - _NOISE_S) * rate_hz), 0)
    piece = samples[first : round((end_s + _NOISE_S) * rate_hz)]
    start_s, end_s = start_s - first / rate_hz, end_s - first / rate_hz
    if rate_hz > 3 * high_hz:
        piece, rate_hz = soxr.resample(piece, rate_hz, 3 * high_hz), 3 * high_hz
    length = 4 * max(round(rate_hz / np.sqrt(high_hz - low_hz) / 2), 2)
    if len(piece) < length:
        return None
    transform = ShortTimeFFT.from_window("hann", rate_hz, length, 3 * length // 4)
    cells, times_s = transform.stft(piece), transform.t(len(piece))
    power = np.abs(cells) ** 2
    noise = np.median(power, axis=1, keepdims=True) / np.log(2) + 1e-30
    in_band = (low_hz <= transform.f) & (transform.f <= high_hz)
    if in_band.sum() >= _WIDE_BINS:
        # In a band this wide, what fills all of it at once is a click or a snap, and no part of the call.
        noise = noise * np.maximum(np.median((power / noise)[in_band], axis=0) / np.log(2), 1)
    box = np.outer(in_band, (start_s <= times_s) & (times_s <= end_s))
    gains = box * np.clip(1 - 3 / np.maximum(uniform_filter(power / noise, 3), 1), 0, 1)
    if (gains * power).sum() <= 10 ** (LEAST_SNR_DB / 10) * (gains * noise).sum():
        return None
    call = transform.istft(cells * np.sqrt(gains), k1=len(piece))
    call = call[max(round(start_s * rate_hz), 0) : round(end_s * rate_hz)]
    keep, energy = min(round(longest_s * rate_hz), len(call)), np.append(0, np.cumsum(call**2))
    at = int(np.argmax(energy[keep:] - energy[:-keep]))
    fade = np.minimum(1, 20 * np.minimum(*(np.linspace(0, 1, keep)[::way] for way in (1, -1))))
    wave = Wave.of(call[at : at + keep] * fade, rate_hz)
    return (wave.samples, rate_hz) if _holds_a_call(wave, rate_hz) else None


def _holds_a_call(wave: Wave, rate_hz: float) -> bool:
    energy = np.cumsum(wave.samples**2)
    span = min(round(_LEAST_CALL_S * rate_hz), len(energy) - 1)
    return bool((energy[span:] - energy[:-span]).max() < 0.7 * energy[-1])


def noise_power(samples: np.ndarray, rate_hz: float, frame: int, band_hz: tuple[float, float]) -> float:
    """The power in a band in the median second around a frame. A band is at least a third of an octave."""
    second = min(round(rate_hz), len(samples))
    near = samples[max(frame - round(_NOISE_S * rate_hz), 0) : frame + round(_NOISE_S * rate_hz)]
    window = (
        np.sin(np.pi * np.minimum(np.minimum(np.arange(second), np.arange(second)[::-1]) / second * 2, 0.5))
        ** 2
    )
    seconds = near[: len(near) // second * second].reshape(-1, second)
    spectra = fft.rfft((seconds - seconds.mean(axis=1, keepdims=True)) * window.astype(np.float32))
    centre_hz = sum(band_hz) / 2
    low_hz, high_hz = min(band_hz[0], 0.885 * centre_hz), max(band_hz[1], 1.115 * centre_hz)
    band = spectra[:, round(low_hz * second / rate_hz) : round(high_hz * second / rate_hz) + 1]
    density = 2 * np.mean(np.abs(band) ** 2, axis=1) / (window**2).sum() / rate_hz
    return float(np.median(density)) * (high_hz - low_hz)


def mix(path: Path, truth: Truth, draw: Draw, snr_db: float, rng: np.random.Generator, out: Path) -> Truth:
    """Write the mixture to `out`, and return its labels. Calls that were there already are ignored."""
    noise, rate_hz = first_channel(path)
    samples, calls, tails = noise.copy(), [], []
    own = truth.calls + truth.ignored + truth.untimed
    for frame, wave in place(lambda: draw(rate_hz, rng), len(noise), rate_hz, [*map(span, own)], rng):
        power = noise_power(noise, rate_hz, frame, wave.band_hz) * 10 ** (snr_db / 10)
        samples[frame : frame + len(wave.samples)] += np.sqrt(power) * wave.samples
        start_s, end_s = ((frame + edge) / rate_hz for edge in wave.core)
        calls.append(Label(out.name, start_s, end_s, *wave.band_hz, "mixed in", truth.session, False, out))
        tails.append(replace(calls[-1], start_s=frame / rate_hz, end_s=(frame + len(wave.samples)) / rate_hz))
    # Loud calls must not run into the rail, where they would count as clipped.
    if np.nanmax(np.abs(samples)) > max(np.nanmax(np.abs(noise)), 0.9):
        samples *= 0.9 / np.nanmax(np.abs(samples))
    soundfile.write(out, samples, round(rate_hz), "FLOAT")
    return replace(truth, calls=calls, ignored=own + tails, untimed=[])
