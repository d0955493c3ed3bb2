"""`Sieve` in 1 s blocks on 1,563 channels of white noise, 60 s at 200 Hz, with templates of 0.7 s."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import signal

from benchmarks import fft_peer, records
from benchmarks.harness import Row, check, race
from monitord.sieve import Sieve

BORDER = 1e-4
"""A float32 peer may disagree about a score this close to the threshold."""


def stream(
    samples: np.ndarray, templates: np.ndarray, threshold: float, block: int, drain: bool = False
) -> list:
    """Construction is part of the time."""
    sieve, found = Sieve(templates, threshold), []
    for first in range(0, len(samples), block):
        found.append(sieve.push(samples[first : first + block]))
        if drain:
            found.append(sieve.drain())
    return [*found, sieve.flush()]


def check_counts(
    samples: np.ndarray, templates: np.ndarray, threshold: float, counts: dict[str, int]
) -> None:
    scores = np.concatenate(
        [found["score"] for found in stream(samples, templates, threshold - BORDER, len(samples))]
    )
    least = np.count_nonzero(scores >= threshold + BORDER)
    for name, count in counts.items():
        check(least <= count <= len(scores), f"{name} counts {count} matches, not {least} to {len(scores)}")


def against_fft(
    case: str,
    samples: np.ndarray,
    templates: np.ndarray,
    threshold: float = 0.3,
    block: int = records.RATE_HZ,
    drain: bool = False,
    goal: float | None = 1,
    rounds: int = 3,
) -> list[Row]:
    """A row for each FFT library."""
    record = np.ascontiguousarray(samples.T)
    peers = {
        f"tuned FFT, {name}": fft_peer.tuned(name, record, templates, threshold) for name in ("SciPy", "FFTW")
    }
    times = race({"Sieve": partial(stream, samples, templates, threshold, block, drain), **peers}, rounds)
    ours = times.pop("Sieve")
    matches = sum(map(len, ours.result))
    counts = {name: timed.result for name, timed in times.items()}
    check_counts(samples, templates, threshold, {"Sieve": matches, **counts})
    return [
        Row(case, ours.seconds, name, peer.seconds, goal, f"{matches:,} matches")
        for name, peer in times.items()
    ]


def correlate(record: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Every score of a (channels, frames) record, as SciPy's users would get them."""
    length, centred = len(template), (template - template.mean()).astype(np.float32)
    dots = signal.oaconvolve(record, centred[None, ::-1] / np.linalg.norm(centred), "valid", axes=1)
    padded = np.pad(record, ((0, 0), (1, 0)))
    sums, squares = (np.cumsum(terms, axis=1, dtype=np.float64) for terms in (padded, padded**2))
    energies = (
        squares[:, length:] - squares[:, :-length] - (sums[:, length:] - sums[:, :-length]) ** 2 / length
    )
    return dots / np.sqrt(energies)


def by_oaconvolve(record: np.ndarray, template: np.ndarray, threshold: float) -> int:
    return np.count_nonzero(correlate(record, template) >= threshold)


def by_mass(record: np.ndarray, template: np.ndarray, threshold: float) -> int:
    import stumpy

    radius = np.sqrt(2 * len(template) * (1 - threshold))
    return sum(np.count_nonzero(stumpy.mass(template, row.astype(np.float64)) <= radius) for row in record)


def run() -> Iterator[Row | str]:
    samples = records.white()
    for count, threshold, goal in ((1, 0.3, 4), (1, 0.2, 2), (16, 0.3, 8)):
        case = f"{count} template{'s' * (count > 1)} at {threshold}"
        yield from against_fft(case, samples, records.bank(count), threshold, goal=goal, rounds=7)
    samples = samples[:, :320].copy()
    record, templates = np.ascontiguousarray(samples.T), records.bank(1)
    peers = {"scipy.signal.oaconvolve": by_oaconvolve, "stumpy.mass": by_mass}
    ours = race({"Sieve": partial(stream, samples, templates, 0.3, records.RATE_HZ)})["Sieve"]
    times = race({name: partial(peer, record, templates[0], 0.3) for name, peer in peers.items()}, 1)
    check_counts(samples, templates, 0.3, {name: timed.result for name, timed in times.items()})
    case = f"1 template at 0.3, {len(record)} channels"
    yield from (Row(case, ours.seconds, name, timed.seconds) for name, timed in times.items())
