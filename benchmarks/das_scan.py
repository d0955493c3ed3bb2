"""`scan --detector fin-20hz` on a DAS file, against SciPy's band-pass, correlation and peak picking."""

import contextlib
import io
import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
from scipy import signal

from benchmarks import cables
from benchmarks.harness import Row, check, race
from benchmarks.records import RATE_HZ, sweep
from monitord.cli import main
from tests.das_files import write_prodml


def scan(path: Path) -> list[dict]:
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()):
        main(["scan", str(path), "--detector", "fin-20hz", "--json", "--jobs", "1"])
    return [json.loads(line) for line in out.getvalue().splitlines()]


def scipy_peaks(path: Path, dtype: type) -> list[np.ndarray]:
    """Each channel's peaks. Nothing joins them into calls."""
    with h5py.File(path) as file:
        channels = np.ascontiguousarray(file["Acquisition/Raw[0]/RawData"][:].T, dtype)
    sections = signal.butter(4, (14, 30), "bandpass", fs=RATE_HZ, output="sos").astype(dtype)
    passed = signal.sosfiltfilt(sections, channels)
    scores = signal.fftconvolve(passed, sweep()[None, ::-1].astype(dtype), "valid", axes=1)
    return [signal.find_peaks(row, 4 * row.std(), distance=RATE_HZ)[0] for row in scores]


def run() -> Iterator[Row | str]:
    for at_once, case in ((1, "1,563 channels, 60 s, 5 calls"), (0, "1,563 channels, 60 s, no calls")):
        rng = np.random.default_rng(0)
        noise, whales = cables.made_noise(rng), cables.whales(rng, at_once)
        for whale in whales:
            cables.add_call(noise, whale, 0.3, rng)
        with TemporaryDirectory() as folder:
            path = write_prodml(Path(folder, "cable.h5"), noise.T, RATE_HZ, spacing=cables.SPACING_M)
            entrants = {
                "scan": lambda path=path: scan(path),
                "SciPy, float32": lambda path=path: scipy_peaks(path, np.float32),
                "SciPy, float64": lambda path=path: scipy_peaks(path, np.float64),
            }
            times = race(entrants, 3)
        ours = times.pop("scan")
        check(len(ours.result) == len(whales), f"{len(ours.result)} alerts for {len(whales)} calls")
        for whale, alert in zip(whales, ours.result, strict=True):
            check(abs(alert["position_m"] - whale.position_m) < 250, f"{whale} was placed wrongly")
        for peer, (seconds, peaks) in times.items():
            note = f"{len(whales)} alerts against {sum(map(len, peaks)):,} peaks"
            yield Row(case, ours.seconds, peer, seconds, 3, note)
