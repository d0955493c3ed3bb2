"""Cuts a template out of a recording."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from monitord.errors import InputError, UsageError
from monitord.offline.evaluate.truth import tables_beside
from monitord.offline.labels import Label, by_recording, read_labels
from monitord.offline.train.corpus import choose
from monitord.sources.catalogue import read_whole

MARGIN_S = 5.0
"""This much on either side of a call lets the filter settle, and shows the noise."""

KEPT_ENERGY = 0.98


@dataclass(frozen=True)
class Template:
    samples: np.ndarray
    rate_hz: int
    start_s: float
    snr_db: float

    def write(self, path: Path) -> None:
        soundfile.write(path, self.samples * (0.9 / np.abs(self.samples).max()), self.rate_hz, "PCM_24")


def labelled_calls(
    path: Path,
    table: Path | None,
    names: Sequence[str],
    span_s: Sequence[float] | None,
    band_hz: Sequence[float] | None,
) -> list[Label]:
    """The call at `span_s`, or else the clip's calls in the table or in the tables beside it."""
    if span_s:
        calls = [Label(path.name, span_s[0], span_s[1], None, None, "", "", False, path)]
    else:
        labels = [
            label for found in ([table] if table else tables_beside([path])) for label in read_labels(found)
        ]
        own = by_recording(labels, [path])[path]
        choice = choose(own, None, names, [])
        calls = choice.truth(own).calls
        if not calls:
            kinds = ", ".join(map(repr, sorted(choice.others)[:20])) or "none"
            raise UsageError(
                f"choose a call of {path} with --span, or with --label; its timed labels: {kinds}"
            )
    return [replace(call, low_hz=band_hz[0], high_hz=band_hz[1]) if band_hz else call for call in calls]


def clearest(path: Path, labels: list[Label], channel: int) -> Template:
    """The labelled call that stands highest over the noise around it, filtered to its label's band."""
    capture = read_whole(path)
    if not 0 <= channel < capture.format.channels:
        raise InputError(f"{path} has no channel {channel}; it has {capture.format.channels}, from 0")
    samples, rate_hz = capture.samples[:, channel], float(capture.format.rate_hz)
    templates = [template for label in labels if (template := _cut(samples, rate_hz, label))]
    if not templates:
        raise InputError(
            f"no labelled call holds any sound within the {len(samples) / rate_hz:g} s "
            f"and {rate_hz / 2:g} Hz of {path}"
        )
    return max(templates, key=lambda template: template.snr_db)


def _cut(samples: np.ndarray, rate_hz: float, label: Label) -> Template | None:
    if label.start_s is None or label.end_s is None or (label.low_hz or 0) >= rate_hz / 2:
        return None
    first = max(0, round((label.start_s - MARGIN_S) * rate_hz))
    around = samples[first : round((label.end_s + MARGIN_S) * rate_hz)].astype(float)
    span = slice(max(0, round(label.start_s * rate_hz) - first), round(label.end_s * rate_hz) - first)
    if len(around[span]) < 8 or not np.isfinite(around).all() or np.ptp(around[span]) == 0:
        return None
    around = _in_band(around - around.mean(), rate_hz, label)
    call, noise_power = around[span], np.median(around**2) / 0.455
    # Labels are loose, and the noise that they take in would lower every later score.
    energy = np.cumsum(call**2)
    start, end = energy.searchsorted(energy[-1] * (0.5 + np.array([-0.5, 0.5]) * KEPT_ENERGY))
    call = call[start : end + 1] * signal.windows.tukey(end + 1 - start, 0.1)
    if len(call) < 8:
        return None
    snr_db = 10 * np.log10(np.mean(call**2) / max(noise_power, 1e-12 * np.mean(call**2)))
    return Template(call, round(rate_hz), (first + span.start + start) / rate_hz, float(snr_db))


def _in_band(samples: np.ndarray, rate_hz: float, label: Label) -> np.ndarray:
    for edge_hz, kind in ((label.low_hz, "highpass"), (label.high_hz, "lowpass")):
        if edge_hz and edge_hz < rate_hz / 2:
            sections = signal.butter(6, edge_hz, kind, fs=rate_hz, output="sos")
            samples = signal.sosfiltfilt(sections, samples, padtype=None)
    return samples
