"""Simulated whistles with a known F0: real DOLPHINFREE contours or plain shapes, sung into noise.

`python -m benchmarks.pods FOLDER` writes the labelled set on which the representations are compared.
"""

import csv
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.random import Generator
from scipy.signal import fftconvolve

from benchmarks.harness import DATA
from monitord.detect.voices import CONTOUR_STEP_S, VOICES, between, envelope, progress, sing
from monitord.offline.labels import read_labels
from monitord.offline.openwhistle.inputs import open_inputs

CONTOURS = DATA / "whistles" / "dolphinfree-contours"
SHAPES = {
    "rise": lambda x: x,
    "fall": lambda x: 1 - x,
    "hill": lambda x: np.sin(np.pi * x),
    "valley": lambda x: abs(2 * x - 1),
    "loops": lambda x: 0.5 + 0.5 * np.sin(5 * np.pi * x),
    "steps": lambda x: np.minimum(np.floor(3 * x), 2) / 2,
}
TUNING_SITES = ("CI", "FK", "MB")
"""The tracker and `contour` were tuned in the noise of these, and on types with under 10 contours."""


class Noise(NamedTuple):
    name: str
    samples: np.ndarray
    rate_hz: float


def plain_shape(name: str, rng: Generator) -> np.ndarray:
    low_hz = between(rng, 3500, 12000)
    return low_hz * (1 + rng.uniform(0.3, 0.7) * SHAPES[name](progress(rng.uniform(0.4, 1.0))))


def real_contours(step_s: float = CONTOUR_STEP_S) -> list[tuple[str, np.ndarray]]:
    """Each with its published type, or "" where it has none."""
    with np.load(CONTOURS / "contours.npz") as archive:
        edges, ids = archive["offsets"][1:-1], archive["whistle_id"]
        pairs = zip(np.split(archive["time_s"], edges), np.split(archive["f0_hz"], edges), strict=True)
    with (CONTOURS / "whistles.csv").open(encoding="utf-8") as table:
        types = {int(row["whistle_id"]): row["label"] for row in csv.DictReader(table)}
    names = (types[number] for number in ids)
    return [
        (name * name.startswith("WCT"), np.interp(np.arange(times[0], times[-1] + 1e-4, step_s), times, hz))
        for name, (times, hz) in zip(names, pairs, strict=True)
    ]


def typed_contours(least: int = 10, most: int = 10**6) -> list[tuple[str, np.ndarray]]:
    contours = real_contours()
    counts = Counter(name for name, _ in contours)
    return [(name, hz) for name, hz in contours if name and least <= counts[name] <= most]


def real_noises(tuning: bool = False) -> list[Noise]:
    """The SanctSound recordings in which no whistle was seen: shrimp, rain, ships, sonar and other whales."""
    folder = DATA / "whistles" / "sanctsound"
    quiet = {
        label.file for label in read_labels(folder / "labels_model.csv") if label.label == "no_whistle_seen"
    }
    clips = [
        clip for clip in open_inputs(folder).clips if clip.place[0].name in quiet and clip.duration_s > 4
    ]
    return [Noise(c.session, *c.read()) for c in clips if c.session.startswith(TUNING_SITES) == tuning]


def whistle(contour_hz: np.ndarray, rate_hz: float, rng: Generator, fades: bool = True) -> np.ndarray:
    """With up to four overtones, of which the first may be 5 dB above the fundamental."""
    amplitude = envelope(rng, len(contour_hz)) if fades else np.ones(len(contour_hz))
    return sing(contour_hz, amplitude, VOICES["whistle"].harmonics(rng), rate_hz)


def reverberant(wave: np.ndarray, rate_hz: float, rng: Generator) -> np.ndarray:
    """With a surface echo, and a diffuse tail 6 to 20 dB under the direct sound."""
    decay = between(rng, 0.005, 0.04) * rate_hz
    response = rng.standard_normal(round(4 * decay)) * np.exp(np.arange(round(4 * decay)) / -decay)
    response *= between(rng, 0.1, 0.5) / np.linalg.norm(response)
    response[0] += 1
    response[round(between(rng, 0.0003, 0.01) * rate_hz)] -= rng.uniform(0, 0.7)
    return fftconvolve(wave, response)[: len(wave)]


def in_noise(
    wave: np.ndarray, contour_hz: np.ndarray, noise: Noise, snr_db: float, rng: Generator, margin: int = 0
) -> np.ndarray:
    """The ratio is of the powers within the contour's own band, widened to 1 kHz at least."""
    frames = len(wave) + 2 * margin
    sea = noise.samples[rng.integers(len(noise.samples) - frames) :][:frames]
    wave, hz = np.pad(wave, margin), np.fft.rfftfreq(frames, 1 / noise.rate_hz)
    band = abs(hz - (contour_hz.max() + contour_hz.min()) / 2) <= max(np.ptp(contour_hz) / 2 + 50, 500)
    sung, heard = (np.linalg.norm(np.fft.rfft(each * np.kaiser(frames, 2))[band]) for each in (wave, sea))
    return (sea + wave * 10 ** (snr_db / 20) * heard / sung * np.sqrt(1 - 2 * margin / frames)).astype(
        np.float32
    )


def sessions(
    contours: list[tuple[str, np.ndarray]], noises: list[Noise], snr_db: tuple[float, float], rng: Generator
) -> Iterator[tuple[Noise, list[tuple[str, np.ndarray]]]]:
    """Each contour is sung once, into one noise recording, which is its session. Types are dealt evenly."""
    order = sorted(rng.permutation(len(contours)), key=lambda index: contours[index][0])
    for number, noise in enumerate(noises):
        clips = []
        for name, contour_hz in (contours[index] for index in order[number :: len(noises)]):
            wave = reverberant(whistle(contour_hz, noise.rate_hz, rng), noise.rate_hz, rng)
            margin = round(rng.uniform(0.02, 0.1) * noise.rate_hz)
            clips.append((name, in_noise(wave, contour_hz, noise, rng.uniform(*snr_db), rng, margin)))
        yield noise, clips


def write_set(folder: Path, made: Iterable[tuple[Noise, list[tuple[str, np.ndarray]]]]) -> Path:
    """A file for each whistle, and their labels."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "labels.csv").open("w", newline="") as out:
        table = csv.writer(out)
        table.writerow(["file", "start_s", "end_s", "label", "session"])
        for session, (noise, clips) in enumerate(made):
            for number, (name, samples) in enumerate(clips):
                file = f"s{session}w{number}.wav"
                soundfile.write(
                    folder / file, samples / max(1, abs(samples).max()), int(noise.rate_hz), "PCM_24"
                )
                table.writerow([file, 0, round(len(samples) / noise.rate_hz, 4), name, noise.name])
    return folder / "labels.csv"


if __name__ == "__main__":
    print(
        write_set(
            Path(sys.argv[1]), sessions(typed_contours(), real_noises(), (0, 20), np.random.default_rng(1))
        )
    )
