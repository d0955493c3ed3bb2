"""Copies of noise recordings with calls mixed in at a stated level."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

import numpy as np
import soundfile
import soxr
from scipy import fft
from scipy.ndimage import uniform_filter

from monitord.detect.injection import Draw, Wave, place
from monitord.detect.spec import DetectorSettings
from monitord.errors import InputError, UsageError
from monitord.offline.evaluate.forecast import forecast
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
_NOTHING = 1e-80
_NO_FORECAST = "hearing could not be measured, as in silence, unbroken alerts or a model with no voice"

log = logging.getLogger(__name__)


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
        self.model_labelled = any(label.model_labelled for group in labels.values() for label in group)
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
    seconds = np.nan_to_num(near[: len(near) // second * second], posinf=0, neginf=0).reshape(-1, second)
    spectra = fft.rfft((seconds - seconds.mean(axis=1, keepdims=True)) * window.astype(np.float32))
    centre_hz = sum(band_hz) / 2
    low_hz, high_hz = min(band_hz[0], 0.885 * centre_hz), max(band_hz[1], 1.115 * centre_hz)
    band = spectra[:, round(low_hz * second / rate_hz) : round(high_hz * second / rate_hz) + 1]
    density = 2 * np.mean(np.abs(band) ** 2, axis=1) / (window**2).sum() / rate_hz
    return float(np.median(density)) * (high_hz - low_hz)


@dataclass(frozen=True)
class Mixing:
    draw: Draw
    seed: int = 0
    repeats: int = 1
    from_level: bool = False
    """Levels count from the hearing record's `level_db`, and not from the noise in each call's band."""


@dataclass
class MixedTruth(Truth):
    chances: list[float | None] = field(default_factory=list)
    """Of each call: how likely the daemon's hearing record says that it is to be heard."""


class Mixer:
    """Makes copies of one recording. A seed puts the calls in the same places at every level."""

    def __init__(self, path: Path, truth: Truth, spec: DetectorSettings, mixing: Mixing, number: int) -> None:
        self._path, self._truth, self._mixing = path, truth, mixing
        self._seed = [mixing.seed, number]
        seed = int(np.random.default_rng(self._seed).integers(2**31))
        self._forecast = forecast(*first_channel(path), spec, mixing.repeats, seed)
        if not self._forecast.promises and mixing.from_level:
            raise InputError(f"{path}: {_NO_FORECAST}, so there is no level_db to mix from")

    def copies(self, above_db: float, folder: Path) -> Iterator[tuple[Path, MixedTruth]]:
        """Each repeat's file under `folder`, and its labels. Calls that were there already are ignored."""
        noise, rate_hz = first_channel(self._path)
        for lap in range(self._mixing.repeats):
            out = folder / str(lap) / f"{self._path.stem}.w64"
            out.parent.mkdir(parents=True, exist_ok=True)
            samples, truth = self._mix(noise, rate_hz, above_db, lap, out)
            # Loud calls must not run into the rail, where they would count as clipped.
            if np.nanmax(np.abs(samples)) > max(np.nanmax(np.abs(noise)), 0.9):
                samples *= 0.9 / np.nanmax(np.abs(samples))
            soundfile.write(out, samples, round(rate_hz), "FLOAT")
            if lap:
                # The same noise again is no more evidence about false alerts.
                truth.ignored.append(Label(out.name, None, None, None, None, "repeat", "", False, out))
            elif None in truth.chances:
                log.warning("%s: %s, so no recall is predicted", self._path, _NO_FORECAST)
            yield out, truth

    def _mix(
        self, noise: np.ndarray, rate_hz: float, above_db: float, lap: int, out: Path
    ) -> tuple[np.ndarray, MixedTruth]:
        draw, rng = self._mixing.draw, np.random.default_rng(self._seed + [lap] * bool(lap))
        own = self._truth.calls + self._truth.ignored + self._truth.untimed
        by_model = self._truth.model_labelled or (isinstance(draw, RealCalls) and draw.model_labelled)
        samples, truth = noise.copy(), MixedTruth([], own, [], self._truth.session, by_model)
        busy = [*map(span, own), *self._forecast.alerts_s]
        for frame, wave in place(lambda: draw(rate_hz, rng), len(noise), rate_hz, busy, rng):
            promise = self._forecast.at(frame / rate_hz, lap)
            if promise and self._mixing.from_level:
                level_db = promise.level_db + above_db
            else:
                level_db = (
                    10 * np.log10(noise_power(noise, rate_hz, frame, wave.band_hz) or _NOTHING) + above_db
                )
            samples[frame : frame + len(wave.samples)] += 10 ** (level_db / 20) * wave.samples
            start_s, end_s = ((frame + edge) / rate_hz for edge in wave.core)
            call = Label(out.name, start_s, end_s, *wave.band_hz, "mixed in", truth.session, False, out)
            truth.calls.append(call)
            truth.chances.append(promise.chance(level_db) if promise else None)
            tail_s = (frame + len(wave.samples)) / rate_hz
            truth.ignored.append(replace(call, start_s=frame / rate_hz, end_s=tail_s))
        return samples, truth


def predicted_recall(truths: Iterable[MixedTruth]) -> float | None:
    """None unless every call has a prediction, since it stands beside the recall of them all."""
    chances = [chance for truth in truths for chance in truth.chances]
    known = [chance for chance in chances if chance is not None]
    return fmean(known) if known and len(known) == len(chances) else None
