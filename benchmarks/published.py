"""The SIEVE article's two tables, rerun: `python -m benchmarks.published [DAS_FILE ...]`.

The article is Stickybit's "A detector that cannot tell you what it missed". Its record, from the OOI South
cable, is not used here. Each bound is written out in NumPy and checked against the full scan.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy import signal

from benchmarks import records
from benchmarks.harness import DATA, check, show
from benchmarks.sieve_index import normalised, windows_of
from monitord.errors import MonitordError
from monitord.sieve import SieveIndex

THRESHOLDS = (0.2, 0.3, 0.5)
HOP = 20
BAND_HZ = (14, 24)
BINS = slice(10, 17)
_CHANNELS_AT_ONCE = 64

PUBLISHED = {
    "band and outside energy": (95.26, 99.27, 99.94),
    "band distance alone (GEMINI)": (1.87, 6.47, 72.43),
    "PCA, 14 dimensions": (8.54, None, None),
    "16 pivots": (0.15, None, None),
}
"""Percent of windows discarded at each threshold."""


def in_band(units: np.ndarray) -> np.ndarray:
    return (np.fft.rfft(units)[..., BINS] * np.sqrt(2 / records.LENGTH)).view(np.float64)


def outside(units: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(1 - np.square(in_band(units)).sum(axis=-1), 0))


def bounds_for(query: np.ndarray, sample: np.ndarray) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    """Upper bounds on the scores of unit windows. A distance of at least d is a score of at most 1 - d²/2."""
    axes = np.linalg.eigh(np.cov(sample.T))[1][:, -14:]
    pivots = sample[np.random.default_rng(0).choice(len(sample), 16)]

    def to_pivots(units: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(2 - 2 * units @ pivots.T, 0))

    bounds = (
        lambda units: in_band(units) @ in_band(query) + outside(units) * outside(query),
        lambda units: 1 - np.square(in_band(units - query)).sum(axis=1) / 2,
        lambda units: 1 - np.square((units - query) @ axes).sum(axis=1) / 2,
        lambda units: 1 - np.abs(to_pivots(units) - to_pivots(query)).max(axis=1) ** 2 / 2,
    )
    return dict(zip(PUBLISHED, bounds, strict=True))


def measure(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """For every window that varies: its score, its score after a band-pass, and each bound."""
    query = normalised(records.sweep())
    sample = windows_of(samples[:, :: -(-samples.shape[1] // _CHANNELS_AT_ONCE)].astype(float), HOP)
    bounds = bounds_for(query, sample[sample.any(axis=1)])
    band_pass = signal.butter(4, BAND_HZ, "bandpass", fs=records.RATE_HZ, output="sos")
    columns = []
    for first in range(0, samples.shape[1], _CHANNELS_AT_ONCE):
        part = samples[:, first : first + _CHANNELS_AT_ONCE].astype(float)
        units, passed = windows_of(part, HOP), windows_of(signal.sosfiltfilt(band_pass, part, axis=0), HOP)
        units, passed = units[units.any(axis=1)], passed[units.any(axis=1)]
        columns.append([units @ query, passed @ query, *(bound(units) for bound in bounds.values())])
    scores, band_passed, *ceilings = np.concatenate(columns, axis=1)
    return scores, band_passed, dict(zip(bounds, ceilings, strict=True))


def line(label: str, cells: list[str]) -> str:
    return f"  {label:<34}" + "".join(f"{cell:>18}" for cell in cells)


def tables(name: str, samples: np.ndarray) -> Iterator[str]:
    check(bool(np.ptp(samples, axis=0).any()), f"{name} is constant, so it has no windows")
    scores, band_passed, ceilings = measure(samples)
    heads = [f"at {threshold}" for threshold in THRESHOLDS]
    length_s = len(samples) / records.RATE_HZ
    yield f"{name}: {samples.shape[1]:,} channels, {length_s:g} s, {len(scores):,} windows"
    yield line("Discarded, % (published)", heads)
    for bound, ceiling in ceilings.items():
        check(bool(np.all(ceiling >= scores - 1e-7)), f"{bound} lies below a score of the full scan")
        shares = [f"{100 * np.mean(ceiling < threshold):.2f}" for threshold in THRESHOLDS]
        cells = [f"{share} ({theirs or '-'})" for share, theirs in zip(shares, PUBLISHED[bound], strict=True)]
        yield line(bound, cells)
    index = SieveIndex.build(samples, records.LENGTH, HOP, rate_hz=records.RATE_HZ, band_hz=BAND_HZ)
    found = [len(index.search(records.sweep(), threshold)) for threshold in THRESHOLDS]
    check(found == [np.sum(scores >= threshold) for threshold in THRESHOLDS], "the index and the full scan")
    yield line("Matches", heads)
    yield line("declared criterion, SieveIndex", [f"{count:,}" for count in found])
    criteria = {
        "declared criterion, full scan": scores,
        "band-passed criterion": band_passed,
        "both": np.minimum(scores, band_passed),
    }
    for label, values in criteria.items():
        yield line(label, [f"{np.sum(values >= threshold):,}" for threshold in THRESHOLDS])


def run(paths: tuple[Path, ...] = ()) -> Iterator[str]:
    yield "The published figures are for the OOI South cable. That record was not used here."
    if not paths:
        simulated = records.high_passed(records.with_calls(records.white(), every_s=12, reach=150))
        yield from tables("Simulated noise and five calls", simulated)
        paths = tuple(DATA.glob("das/vendor-files/prodml_2.0.h5"))
    for path in paths:
        yield from tables(path.name, records.recorded(path))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.published", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, metavar="DAS_FILE", help="its first minute is used")
    try:
        show("The SIEVE article's tables", run(tuple(parser.parse_args().paths)))
    except MonitordError as error:
        raise SystemExit(str(error)) from error
