"""`scan --detector whistle` against VGG16 in onnxruntime.

The scan reads the file, checks its health, takes the spectra, runs the network and groups the calls.
VGG16 is given its 224 x 224 images ready made, one for each 0.4 s. Its weights are random, which does
not change its speed.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from benchmarks.harness import Row, check, race
from monitord.detect.model import Model
from monitord.detect.presets import lookup
from monitord.detect.voices import VOICES
from monitord.offline.openwhistle.vgg.network import Vgg, to_onnx
from monitord.offline.scan import scan

RATE_HZ = 96_000
SECONDS = 200
WHISTLE_EVERY_S = 5
WINDOW_S = 0.4
FILES = {"16-bit WAV": ("wav", "PCM_16"), "24-bit WAV": ("wav", "PCM_24"), "16-bit FLAC": ("flac", "PCM_16")}


def sea(rng: np.random.Generator) -> np.ndarray:
    samples = 0.01 * rng.standard_normal(SECONDS * RATE_HZ, np.float32)
    for start in range(RATE_HZ, len(samples), WHISTLE_EVERY_S * RATE_HZ):
        whistle = VOICES["whistle"].call(RATE_HZ, rng)
        samples[start : start + len(whistle)] += 0.02 * whistle
    return samples


def heard(path: Path) -> int:
    found = (message for message in scan([path], [lookup("whistle")]) if message["type"] == "detection")
    return len({message["start_s"] // WHISTLE_EVERY_S for message in found})


def run() -> Iterator[Row | str]:
    rng = np.random.default_rng(0)
    image = rng.uniform(0, 255, (1, 1, 224 * 224)).astype(np.float32)
    entrants = {"VGG16": partial(Model(to_onnx(Vgg())).logits, image)}
    samples, whistles = sea(rng), SECONDS // WHISTLE_EVERY_S
    with TemporaryDirectory() as folder:
        for name, (suffix, subtype) in FILES.items():
            path = Path(folder) / f"{subtype}.{suffix}"
            soundfile.write(path, samples, RATE_HZ, subtype)
            entrants[name] = partial(heard, path)
        times = race(entrants, 3)
    for name in FILES:
        seconds, count = times[name]
        check(count >= 0.9 * whistles, f"the scan heard {count} of {whistles} whistles")
        case, note = f"0.4 s at 96 kHz, {name}", f"{count} of {whistles} simulated whistles"
        yield Row(case, seconds * WINDOW_S / SECONDS, "VGG16, onnxruntime", times["VGG16"].seconds, 250, note)
