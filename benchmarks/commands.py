"""Whole commands, start-up included, on simulated recordings; wall times."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import soundfile

from benchmarks.processes import cost
from monitord.offline.cluster import cores
from tests.watches import Watch, files, record, sea

BOTH = ("--detector", "fin-20hz", "--detector", "whistle")


def _long_file(folder: Path, minutes: int, rate_hz: int) -> Path:
    path = record(folder, np.zeros((1, 1)), rate=rate_hz)
    with soundfile.SoundFile(path, "w", rate_hz, 1, "PCM_16") as file:
        for minute in range(minutes):
            file.write(sea(60, [10, 30, 50], rate=rate_hz, seed=minute))
    return path


def _costs(folder: Path, minutes: int) -> dict[str, tuple[float, float]]:
    path = _long_file(folder, minutes, 48_000)
    watch = Watch(folder, files(path, detectors=["fin-20hz", "whistle"]))
    return {
        "scan --jobs 1": cost("scan", path, *BOTH, "--jobs", 1),
        f"scan on {cores()} cores": cost("scan", path, *BOTH),
        "run, speed = 0": cost("run", watch.config),
        "verify": cost("verify", watch.data_dir),
        "export --format csv": cost("export", watch.data_dir, "--format", "csv"),
    }


def run() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        clip = record(folder / "clip", sea(10, [5], rate=96_000), rate=96_000)
        for label, words in {
            "--help": ["--help"],
            "scan of 10 s at 96 kHz, fin-20hz": ["scan", clip, *BOTH[:2]],
            "scan of 10 s at 96 kHz, whistle": ["scan", clip, *BOTH[2:]],
        }.items():
            yield f"{label:<36}{median(cost(*words).wall_s for _ in range(5)):6.2f} s"
        short, long = _costs(folder / "short", 12), _costs(folder / "long", 120)
        yield f"{'48 kHz, fin-20hz and whistle':<36}{'12 minutes':>18}{'120 minutes':>20}"
        for label in short:
            yield f"{label:<36}" + "  ".join("{:8.1f} s {:4.0f} MB".format(*c[label]) for c in (short, long))
