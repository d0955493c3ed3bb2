"""`SieveIndex.search` on 928,422 windows of 0.7 s: 1,563 channels of high-passed noise, 60 s, hop 20."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks import records
from benchmarks.harness import Row, check, race
from benchmarks.sieve import BORDER, stream
from monitord.sieve import SieveIndex


def normalised(rows: np.ndarray) -> np.ndarray:
    """Each row less its mean, at unit norm; zeros where it is constant."""
    centred = rows - rows.mean(axis=-1, keepdims=True)
    norms = np.linalg.norm(centred, axis=-1, keepdims=True)
    return centred / np.where(norms > 0, norms, 1)


def windows_of(samples: np.ndarray, hop: int) -> np.ndarray:
    """In order of start, then channel."""
    windows = sliding_window_view(samples, records.LENGTH, axis=0)[::hop]
    return np.array([normalised(at_start) for at_start in windows]).reshape(-1, records.LENGTH)


def run() -> Iterator[Row | str]:
    import faiss

    samples, template = records.high_passed(records.white()), records.sweep()
    build = partial(SieveIndex.build, samples, records.LENGTH, rate_hz=records.RATE_HZ, band_hz=(14, 24))
    index, windows, unit = build(20), windows_of(samples, 20), normalised(template).astype(np.float32)
    flat = faiss.IndexFlatIP(records.LENGTH)
    flat.add(windows)
    for threshold, goal in ((0.2, 4), (0.3, None), (0.5, 10)):
        # One after the other, as a session of queries runs: the scan would push the index out of the cache.
        ours = race({"index": partial(index.search, template, threshold)}, 9)["index"]
        peers = {
            "BLAS scan": lambda threshold=threshold: np.flatnonzero(windows @ unit >= threshold),
            "FAISS IndexFlatIP": lambda threshold=threshold: flat.range_search(unit[None], threshold)[2],
        }
        found = ours.result["start"] // 20 * records.CHANNELS + ours.result["channel"]
        for name, peer in race(peers).items():
            disputed = windows[np.setxor1d(found, peer.result)] @ unit
            check(np.all(np.abs(disputed - threshold) < BORDER), f"{name} at {threshold}")
            aim = goal if name == "BLAS scan" else None
            yield Row(f"at {threshold}", ours.seconds, name, peer.seconds, aim, f"{len(found):,} matches")
    every_lag = build(1)
    searches = {
        "index": partial(every_lag.search, template, 0.3),
        "Sieve": partial(stream, samples, template, 0.3, len(samples)),
    }
    ours, peer = race(searches).values()
    check(ours.result.tobytes() == np.concatenate(peer.result).tobytes(), "the index and Sieve at every lag")
    yield Row(f"at 0.3 and every lag ({every_lag.windows:,} windows)", ours.seconds, "Sieve", peer.seconds)
