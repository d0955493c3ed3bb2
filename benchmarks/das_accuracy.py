"""The figures of docs/das.md: `python -m benchmarks.das_accuracy` writes simulated cables for `evaluate`."""

import argparse
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import cables
from benchmarks.evaluation import error_cells, evaluate, write_labels
from benchmarks.harness import DATA
from monitord.cli.output import print_table
from tests.das_files import START_S, write_prodml


@dataclass(frozen=True)
class Scene:
    score: float = 0.3
    at_once: int = 1
    disturb: Callable[[np.ndarray, np.random.Generator], None] | None = None
    real_noise: bool = False
    rough: bool = False
    stretch_at_each: bool = False

    def minute(
        self, rng: np.random.Generator, record: np.ndarray | None = None
    ) -> tuple[np.ndarray, list[cables.Whale]]:
        """The samples, as (channels, frames), and the calls in them."""
        samples = cables.made_noise(rng) if record is None else cables.real_noise(rng, record)
        bed = cables.rough_bed(samples, rng) if self.rough else cables.EVEN_BED
        whales = cables.whales(rng, self.at_once)
        for whale in whales:
            cables.add_call(samples, whale, self.score, rng, bed)
        if self.disturb:
            self.disturb(samples, rng)
        if self.stretch_at_each:
            cables.add_noisy_stretches(samples, rng, whales)
        return samples, whales


SCENES = {
    "one whale": Scene(),
    "one whale at 0.9": Scene(score=0.9),
    "one whale at 0.2": Scene(score=0.2),
    "two at once": Scene(at_once=2),
    "among knocks": Scene(disturb=cables.add_knocks),
    "among noisy stretches": Scene(disturb=cables.add_noisy_stretches),
    "a noisy stretch at each call": Scene(stretch_at_each=True),
    "under common noise": Scene(disturb=cables.add_common_noise),
    "on a rough bed": Scene(rough=True),
    "in real fibre noise": Scene(real_noise=True),
    "noise alone": Scene(at_once=0),
    "noisy stretches alone": Scene(at_once=0, disturb=cables.add_noisy_stretches),
    "real fibre noise alone": Scene(at_once=0, real_noise=True),
}


def record(folder: Path, name: str, minutes: int, seed: int) -> None:
    """A file for each minute, an hour after the last, and their labels."""
    scene, labels = SCENES[name], []
    records = cables.fibre_records() if scene.real_noise else [None]
    for minute in range(minutes):
        rng = np.random.default_rng([seed, minute, zlib.crc32(name.encode())])
        samples, whales = scene.minute(rng, records[minute % len(records)])
        path = folder / f"{minute}.h5"
        write_prodml(path, samples.T, cables.RATE_HZ, START_S + 3600 * minute, cables.SPACING_M)
        labels += [
            {"file": path.name, "start_s": whale.time_s, "end_s": whale.time_s + 1, "label": "fin"}
            | {"position_m": whale.position_m, "offset_m": whale.offset_m}
            for whale in whales
        ]
    write_labels(folder, labels)


def measure(name: str, minutes: int, seed: int) -> list[object]:
    with TemporaryDirectory() as folder:
        record(Path(folder), name, minutes, seed)
        total = evaluate(Path(folder), "fin-20hz")
    counts = f"{total['heard']}/{total['calls']}", total["false"], total["extra"]
    return [name, *counts, *error_cells(total.get("position"), 0), *error_cells(total.get("offset"), 0)]


def earthquake_alerts(path: Path, spacing_m: float) -> int:
    with TemporaryDirectory() as folder:
        write_prodml(Path(folder, "earthquake.h5"), np.load(path).T, 100, spacing=spacing_m)
        return evaluate(Path(folder), "fin-20hz")["false"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("minutes", type=int, nargs="?", default=10, help="of each scene, at 75 MB each")
    parser.add_argument("--seed", type=int, default=900)
    parser.add_argument("--scene", action="append", choices=SCENES, help="by default, all")
    args = parser.parse_args()
    names = args.scene or list(SCENES)
    if any(SCENES[name].real_noise for name in names) and not cables.fibre_records():
        print(f"There is no real fibre noise in {DATA}, so its scenes are left out.")
        names = [name for name in names if not SCENES[name].real_noise]
    heads = ["Scene", "Placed", "False", "Extra", "Along, m", "Within stated", "Offset, m", "Within stated"]
    print_table(heads, [measure(name, args.minutes, args.seed) for name in names])
    for path in DATA.glob("das/earthquake/*.npy"):
        for spacing_m in (2.0, 8.0, 10.0, 32.0):
            print(f"The earthquake at {spacing_m:g} m: {earthquake_alerts(path, spacing_m)} alerts")


if __name__ == "__main__":
    main()
