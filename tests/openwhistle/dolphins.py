"""Simulated dolphins: recordings with labels, and datasets in the authors' schemas."""

import csv
import io
import json

import numpy as np
import pyarrow
import pyarrow.parquet
import soundfile

from benchmarks.pods import SHAPES, Noise, in_noise, plain_shape, whistle
from monitord.detect.voices import progress

RATE = 48_000
ONE = ("--representation", "contour")


def hiss(rng, seconds, rate=RATE):
    return rng.normal(0, 0.005, round(seconds * rate)).astype(np.float32)


def sung(shape, rng, rate=RATE, snr_db=15, margin_s=0.05):
    """A plain shape at a random pitch in white noise."""
    contour_hz, noise = plain_shape(shape, rng), Noise("", hiss(rng, 1.5, rate), rate)
    wave = whistle(contour_hz, rate, rng, fades=False)
    return in_noise(wave, contour_hz, noise, snr_db, rng, round(margin_s * rate))


def pod(rng, seconds, whistles):
    """A recording with a loud whistle at each (start_s, shape), and their (start_s, end_s, shape)."""
    samples, spans = hiss(rng, seconds), []
    for start_s, shape in whistles:
        contour_hz = rng.uniform(7500, 10_000) * (1 + 0.6 * SHAPES[shape](progress(rng.uniform(0.5, 0.8))))
        wave = 0.04 * whistle(contour_hz, RATE, rng, fades=False)
        samples[round(start_s * RATE) :][: len(wave)] += wave
        spans.append((start_s, start_s + len(wave) / RATE, shape))
    return samples, spans


def write_labels(path, rows):
    with path.open("w", newline="", encoding="utf-8") as out:
        csv.writer(out).writerows([("file", "start_s", "end_s", "label", "session"), *rows])
    return path


def survey(folder, shapes, sessions, repeats=1, seed=0):
    """An undated recording for each session, with a whistle every 2 s. Returns its labels."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, rows = np.random.default_rng(seed), []
    for session in range(sessions):
        whistles = [(0.3 + 2 * n, shape) for n, shape in enumerate(list(shapes) * repeats)]
        samples, spans = pod(rng, 2 * len(whistles), whistles)
        soundfile.write(folder / f"take{session}.wav", samples, RATE)
        rows += [(f"take{session}.wav", *span, f"day {session}") for span in spans]
    return write_labels(folder / "labels.csv", rows)


def audio(samples, rate=RATE, path=None):
    out = io.BytesIO()
    soundfile.write(out, samples, rate, format="FLAC")
    return {"bytes": out.getvalue(), "path": path}


def write_split(folder, split, rows, names=None):
    """As the Hub keeps it. `names` makes `label` a ClassLabel."""
    folder.mkdir(parents=True, exist_ok=True)
    features = {"label": {"names": list(names), "_type": "ClassLabel"}} if names else {}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pyarrow.Table.from_pylist(rows).replace_schema_metadata(metadata)
    pyarrow.parquet.write_table(table, folder / f"{split}-00000-of-00001.parquet", row_group_size=5)


def classification_set(folder, names=("rise", "fall", "hill")):
    rng = np.random.default_rng(0)
    for split, each in (("train", 4), ("validation", 1), ("test", 2)):
        rows = [
            {
                "audio": audio(sung(name, rng, 44_100), 44_100),
                "label": label,
                "name": f"Exp_{split}_channel_{copy}",
                **{"onset": 5.0, "offset": 6.0, "duration": 1.0, "recording_duration": 60.0},
                "f0_time": [0.005 * point for point in range(100)],
                "f0_hz": [5000.0 * (label + 1)] * 100,
                "f0_conf": [0.9] * 100,
                "f0_spectrogram": {"bytes": b"not read", "path": None},
            }
            for label, name in enumerate(names)
            for copy in range(each)
        ]
        write_split(folder / "balanced", split, rows, names)
    return folder
