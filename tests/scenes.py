"""Simulated calls and their confusers, written apart from the templates that must find them."""

from collections import Counter
from fractions import Fraction
from itertools import pairwise

import numpy as np

from monitord.detect import banks
from monitord.detect.base import Findings
from monitord.detect.presets import lookup
from monitord.detect.spec import ArraySettings
from monitord.stream.blocks import Block, Format


def chirp(start_hz, end_hz, seconds, rate_hz):
    """A Hann-tapered hyperbolic sweep with a peak of 1."""
    hz = 1 / np.linspace(1 / start_hz, 1 / end_hz, round(seconds * rate_hz))
    return np.hanning(len(hz)) * np.cos(2 * np.pi * np.cumsum(hz) / rate_hz)


def coloured(rng, frames, rate_hz, gain):
    """Noise of unit variance whose amplitude spectrum follows gain(hz)."""
    spectrum = np.fft.rfft(rng.normal(size=frames)) * gain(np.fft.rfftfreq(frames, 1 / rate_hz) + 1e-3)
    noise = np.fft.irfft(spectrum, frames)
    return noise / noise.std()


def strike(rng, rate_hz):
    """A pile strike some kilometres off: a crack, a dispersed sweep from 100 to 25 Hz, and reverberation."""
    time_s = np.arange(round(1.3 * rate_hz)) / rate_hz
    crack = coloured(rng, len(time_s), rate_hz, lambda hz: 1 / (1 + (60 / hz) ** 2)) * np.exp(-time_s / 0.12)
    hz = 24 + 76 * np.exp(-time_s / 0.15)
    return crack + 0.5 * np.sin(2 * np.pi * np.cumsum(hz) / rate_hz) * np.exp(-time_s / 0.25)


def airgun(rng, rate_hz):
    """A shot and its bubble's pulses, through a reverberant channel."""
    time_s = np.arange(round(4 * rate_hz)) / rate_hz
    period_s = rng.uniform(0.08, 0.13)
    shot = sum(0.5**n * np.exp(-(((time_s - 0.05 - n * period_s) / 0.005) ** 2)) for n in range(6))
    channel = rng.normal(size=len(time_s)) * np.exp(-time_s / rng.uniform(0.1, 0.8))
    heard = np.fft.irfft(np.fft.rfft(shot) * np.fft.rfft(channel), len(time_s))
    return heard / np.abs(heard).max()


def earthquake(rng, rate_hz):
    time_s = np.arange(round(30 * rate_hz)) / rate_hz
    corner_hz, rise_s = rng.uniform(10, 25), rng.choice([0.1, 1, 4])
    rumble = coloured(rng, len(time_s), rate_hz, lambda hz: 1 / (1 + (hz / corner_hz) ** 4))
    return rumble * -np.expm1(-time_s / rise_s) * np.exp(-time_s / rng.uniform(3, 8))


def add(samples, sound, at_s, rate_hz):
    part = samples[round(at_s * rate_hz) :][: len(sound)]
    part += sound[: len(part)]


def detect(samples, rate_hz, spec="fin-20hz", *, cuts=(), start=0, faulty=None, **options):
    """The findings, checked against the contract that every detector keeps."""
    samples = samples.reshape(len(samples), -1)
    array, exhaustive = options.pop("array", ArraySettings()), options.pop("exhaustive", False)
    fmt = Format(Fraction(rate_hz), samples.shape[1], samples.dtype.name, **options)
    criterion = banks.criterion_for(lookup(spec) if isinstance(spec, str) else spec, fmt, array)
    detector = banks.detector_for(criterion, fmt, start, exhaustive)
    findings = Findings()
    for first, last in [*pairwise([start, *cuts, len(samples)]), (None, None)]:
        settled = detector.settled_frame
        if first is None:
            new = detector.flush()
        else:
            new = detector.push(
                Block(samples[first:last], first, None if faulty is None else faulty[first:last])
            )
        assert all(
            frame >= settled for frame in [*(c.frame for c in new.calls), *(f for f, _ in new.tallies)]
        )
        assert detector.settled_frame >= settled
        findings.extend(new)
    total = sum((counts for _, counts in findings.tallies), Counter())
    assert total["in_calls"] == sum(call.matches for call in findings.calls)
    for tile in tiles(findings).values():
        aside = sum(count for key, count in tile.items() if key.startswith("set_aside:"))
        assert tile["windows"] == tile["discarded"] + tile["scored"]
        assert tile["matched"] == tile["in_calls"] + aside
    assert len({(call.frame, call.channel) for call in findings.calls}) == len(findings.calls)
    findings.calls.sort(key=lambda call: (call.frame, call.channel))
    return findings


def tiles(findings):
    merged = {}
    for frame, counts in findings.tallies:
        merged.setdefault(frame, Counter()).update(counts)
    return merged


def alerts(findings):
    return [call for call in findings.calls if not call.set_aside]


def along_cable(samples, sound, at_s, rate_hz, positions_m, position_m, offset_m, gain=None):
    """Add a source's sound, which reaches the cable at `at_s` and spreads spherically at 1,500 m/s."""
    range_m = np.hypot(np.asarray(positions_m) - position_m, offset_m)
    starts = (at_s + (range_m - offset_m) / 1500) * rate_hz
    turns = np.outer(starts % 1, np.fft.rfftfreq(len(sound) + 8))
    delayed = np.fft.irfft(np.fft.rfft(sound, len(sound) + 8) * np.exp(-2j * np.pi * turns), len(sound) + 8)
    delayed *= (offset_m / range_m if gain is None else gain(offset_m / range_m))[:, None]
    for channel, start in enumerate(starts.astype(int)):
        add(samples[:, channel], delayed[channel], start / rate_hz, rate_hz)


def at_score(sound, score):
    """The sound at the level where it scores this against itself, in white noise of unit variance."""
    return sound * np.sqrt(len(sound) * score**2 / (1 - score**2)) / np.linalg.norm(sound)
