"""The bearings of docs/towed-array.md: `python -m benchmarks.bearings` writes a simulated line of four."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from scipy.special import ndtr

from benchmarks.evaluation import error_cells, evaluate, write_labels
from monitord.cli.output import print_table
from monitord.sources.sea import SOUND_M_S, VOICES
from monitord.sources.simulated import SimulatedSettings

SNR_DB = 10
CASES = [
    # detector, call, rate_hz, seconds between calls, spacing_m, calls
    ("whistle", "whistle", 48000, 2, 0.5, 60),
    ("whistle", "whistle", 48000, 2, 5, 60),
    ("right-upcall", "upcall", 2000, 8, 10, 60),
    ("fin-20hz", "fin", 250, 15, 75, 300),
    ("fin-20hz", "fin", 250, 15, 25, 300),
]


def record(
    folder: Path,
    seed: int,
    detector: str,
    kind: str,
    rate_hz: int,
    every_s: int,
    spacing_m: float,
    count: int,
) -> None:
    """A recording, its labels and its configuration. The calls come from either side."""
    rng = np.random.default_rng(seed)
    bearings_deg = rng.uniform(20, 160, count) * rng.choice([-1, 1], count) % 360
    calls = [
        {"kind": kind, "at_s": every_s * number, "snr_db": SNR_DB, "bearing_deg": bearing_deg}
        for number, bearing_deg in enumerate(bearings_deg, 1)
    ]
    scene = SimulatedSettings(rate_hz=rate_hz, channels=4, spacing_m=spacing_m, calls=calls, seed=seed)
    soundfile.write(
        folder / "line.wav", scene.sea().samples(0, rate_hz * every_s * (count + 1)), rate_hz, "FLOAT"
    )
    seconds = len(VOICES[kind].wave(rate_hz)) / rate_hz
    labels = [
        {"file": "line.wav", "start_s": call["at_s"], "end_s": call["at_s"] + seconds, "label": kind}
        | {"bearing_deg": call["bearing_deg"]}
        for call in calls
    ]
    write_labels(folder, labels)
    elements_m = [[-spacing_m * index, 0, 0] for index in range(4)]
    source = f'[[source]]\nname = "line"\nkind = "files"\npaths = ["line.wav"]\ndetectors = ["{detector}"]\n'
    (folder / "array.toml").write_text(f"{source}array.elements_m = {elements_m}\n")


def best_share(kind: str, rate_hz: int, spacing_m: float) -> float:
    """The share within 3 degrees at the Cramer-Rao bound, for one who knows the call's waveform."""
    voice = VOICES[kind]
    wave = voice.wave(rate_hz)
    power, hz = np.abs(np.fft.rfft(wave)) ** 2, np.fft.rfftfreq(len(wave), 1 / rate_hz)
    energy = 10 ** (SNR_DB / 10) * 2 * (voice.high_hz - voice.low_hz) * len(wave) / rate_hz
    delays_s = spacing_m * (np.arange(4) - 1.5) / SOUND_M_S
    cosine_error = (energy * np.average((2 * np.pi * hz) ** 2, weights=power) * (delays_s @ delays_s)) ** -0.5
    early, true, late = (np.cos(np.radians(np.linspace(20, 160, 141) + side)) for side in (-3, 0, 3))
    return float(np.mean(ndtr((early - true) / cosine_error) - ndtr((late - true) / cosine_error)))


def measure(
    seed: int, detector: str, kind: str, rate_hz: int, every_s: int, spacing_m: float, count: int
) -> list[object]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        record(folder, seed, detector, kind, rate_hz, every_s, spacing_m, count)
        total = evaluate(folder, detector, "--config", str(folder / "array.toml"))
    bearing = total["bearing"]
    counts = (f"{bearing[key]}/{bearing['calls']}" for key in ("placed", "within"))
    bound = f"{best_share(kind, rate_hz, spacing_m):.1%}"
    return [detector, spacing_m, *counts, bound, total["false"] + total["extra"], *error_cells(bearing, 1)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(f"Calls at {SNR_DB} dB in band, from 20 to 160 degrees on either side")
    header = [
        "Detector",
        "Spacing, m",
        "Placed",
        "Within 3",
        "At best",
        "Other alerts",
        "Error",
        "Within stated",
    ]
    print_table(header, (measure(args.seed, *case) for case in CASES))
