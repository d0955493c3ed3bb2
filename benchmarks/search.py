"""`monitord search` on simulated seas, beside a SciPy script that resamples, filters and correlates.

The script neither whitens nor checks the samples' health. Files are read from the page cache.
"""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import soundfile
from scipy import signal

from benchmarks import records
from benchmarks.harness import Row, check, race
from benchmarks.sieve import correlate
from monitord.sources.catalogue import read_whole
from monitord.stream.sweeps import sweep
from tests.das_files import write_optodas
from tests.support import monitord
from tests.watches import record, sea

THRESHOLD = 0.6


def by_scipy(folder: Path) -> int:
    high_pass, found = signal.butter(4, 9, "highpass", fs=records.RATE_HZ, output="sos"), 0
    template = sweep(23, 18, 1.0, records.RATE_HZ)
    for path in folder.iterdir():
        capture = read_whole(path)
        rows = signal.resample_poly(
            capture.samples.T.astype("f"), records.RATE_HZ, int(capture.format.rate_hz), 1
        )
        for scores in correlate(signal.sosfiltfilt(high_pass, rows).astype("f"), template):
            found += len(signal.find_peaks(scores, THRESHOLD, distance=len(template))[0])
    return found


def by_monitord(clip: Path, folder: Path, *options: object) -> int:
    outcome = monitord("search", clip, folder, "--threshold", THRESHOLD, "--jobs", 1, "--json", *options)
    return len(outcome.messages("match"))


def compare(case: str, clip: Path, folder: Path, calls: int) -> Iterator[Row]:
    index = folder.with_suffix(".index")

    def first_search() -> int:
        shutil.rmtree(index, ignore_errors=True)
        return by_monitord(clip, folder, "--index", index)

    entrants = {
        "no index": partial(by_monitord, clip, folder),
        "storing the index": first_search,
        "from the index": partial(by_monitord, clip, folder, "--index", index),
        "SciPy": partial(by_scipy, folder),
    }
    times = race(entrants, 1)
    for name, timed in times.items():
        check(timed.result == calls, f"{case}, {name}: {timed.result} calls, not {calls}")
    peer = times.pop("SciPy")
    yield from (Row(f"{case}, {name}", ours.seconds, "SciPy", peer.seconds) for name, ours in times.items())


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        root, clip = Path(name), Path(name, "clip.wav")
        soundfile.write(clip, 0.5 * sweep(23, 18, 1.0, 2000), 2000)
        for hour in range(4):
            samples = sea(3600, range(100, 3600, 200), rate=2000, seed=hour)
            record(root / "hydrophone", samples, 3600 * hour, 2000)
        yield from compare("4 h at 2 kHz", clip, root / "hydrophone", 4 * 18)
        (root / "fibre").mkdir()
        samples = records.white()
        samples[6000:6200, 700:740] += 5 * sweep(23, 18, 1.0, records.RATE_HZ)[:, None]
        write_optodas(root / "fibre" / "cable.hdf5", samples)
        yield from compare("1,563 channels, 60 s", clip, root / "fibre", 40)
