"""Judges a source's channels, and passes a call through each of its detectors."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import signal

from monitord.daemon.presail.capture import Sample
from monitord.daemon.presail.finding import Finding
from monitord.detect.base import Criterion
from monitord.detect.hearing import Copy, run_trials, stretch_around
from monitord.detect.injection import example_wave
from monitord.pipeline.search import Search, warm_up
from monitord.stream import wiring
from monitord.stream.blocks import Format
from monitord.text import some

INJECTED_DB = 20.0
"""Above the noise in the detector's band."""
_QUIET_DBFS = -100.0
_ODD_DB = 20.0
_BLOCK_S = 0.1


def seconds_needed(fmt: Format, criteria: Sequence[Criterion], least_s: float) -> float:
    """Long enough to hold the longest call, with noise around it."""
    rng = np.random.default_rng(0)
    calls = [example_wave(criterion, float(fmt.rate_hz), rng) for criterion in criteria]
    return max([least_s, *(2 * fmt.seconds(len(call.samples)) + 6 for call in calls)])


def faults_by_cause(sample: Sample) -> dict[str, list[int]]:
    search, channels = Search(sample.format, []), defaultdict[str, set[int]](set)
    for fault in [*search.push(sample.samples).faults, *search.flush().faults]:
        channels[fault.cause].update(fault.channels)
    return {cause: sorted(numbers) for cause, numbers in channels.items()}


def judge(name: str, sample: Sample, criteria: Sequence[Criterion]) -> Iterator[Finding]:
    fmt, faults = sample.format, faults_by_cause(sample)
    faulty = {channel for cause in faults if cause != "clipped" for channel in faults[cause]}
    sound = np.array([channel for channel in range(fmt.channels) if channel not in faulty], int)
    for cause, channels in faults.items():
        # Every long cable has some bad channels.
        minor = cause == "clipped" or (fmt.medium == "fibre" and len(faulty) < fmt.channels / 10)
        yield Finding(name, "channels", "warning" if minor else "failed", f"{cause}: {some(channels)}")
    if not len(sound):
        return
    samples = np.multiply(sample.samples[:, sound], fmt.scale, dtype=np.float32)
    levels = wiring.levels_db(samples)
    if pairs := [f"{sound[a]} and {sound[b]}" for a, b in wiring.twins(samples)]:
        yield Finding(name, "channels", "failed", f"duplicated, one signal on both: {some(pairs)}")
    elif not faults:
        yield Finding(name, "channels", "ok", "none is dead, clipped or duplicated")
    yield _levels(name, fmt, sound, levels)
    hums = [
        f"{hz} Hz by {db:.0f} dB on {sound[at]}" for at, hz, db in wiring.hum(samples, float(fmt.rate_hz))
    ]
    yield Finding(name, "mains hum", "warning" if hums else "ok", some(hums) or "none stands out")
    typical = int(sound[np.argsort(levels)[len(levels) // 2]])
    yield from (_inject(name, sample, criterion, typical) for criterion in criteria)


def _levels(name: str, fmt: Format, channels: np.ndarray, levels_db: np.ndarray) -> Finding:
    if fmt.medium == "fibre":
        low, middle, high = np.percentile(levels_db, [5, 50, 95])
        detail = (
            f"median {middle:.0f} dB re 1 of the interrogator's units; 90 % lie from {low:.0f} to {high:.0f}"
        )
        return Finding(name, "levels", "ok", detail)
    detail = some([f"{channel}: {level:.0f}" for channel, level in zip(channels, levels_db, strict=True)], 16)
    odd = channels[(levels_db < _QUIET_DBFS) | (levels_db < np.median(levels_db) - _ODD_DB)].tolist()
    doubt = f"; is the preamplifier of {some(odd)} powered?" if odd else ""
    return Finding(name, "levels", "warning" if odd else "ok", f"RMS in dBFS, {detail}{doubt}")


def _inject(name: str, sample: Sample, criterion: Criterion, channel: int) -> Finding:
    channels = stretch_around(channel, sample.format, criterion)
    copy = Copy.of(sample.samples[:, channels], sample.format, channels, criterion)
    rate_hz, (low_hz, high_hz) = float(copy.format.rate_hz), criterion.settings["band_hz"]
    hz, power = signal.welch(copy.samples, rate_hz, nperseg=min(round(rate_hz), len(copy.samples)), axis=0)
    band = power[np.searchsorted(hz, low_hz) : np.searchsorted(hz, high_hz) + 1]
    noise_db = 10 * np.log10(np.median(band.mean(axis=0)) * (high_hz - low_hz) + 1e-300)
    trials = run_trials(copy, noise_db, lambda count: np.full(count, INJECTED_DB), np.random.default_rng(0))
    heard = sum(alerted for _, alerted in trials)
    if not trials:
        return Finding(name, criterion.name, "failed", "too few unbroken samples to hold an injected call")
    detail = f"heard {heard} of {len(trials)} calls injected {INJECTED_DB:g} dB above the noise in their band"
    return Finding(name, criterion.name, "ok" if heard else "failed", detail)


def cores_needed(sample: Sample, criteria: Sequence[Criterion]) -> float:
    """The search's CPU time for each second of this stream."""
    fmt = sample.format
    warm_up(fmt, criteria)
    search, step = Search(fmt, criteria), max(fmt.frames(_BLOCK_S), 1)
    began_s = time.thread_time()
    for at in range(0, len(sample.samples), step):
        search.push(sample.samples[at : at + step])
    search.flush()
    return (time.thread_time() - began_s) / fmt.seconds(len(sample.samples))
