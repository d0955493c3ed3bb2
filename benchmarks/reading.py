"""Reading recordings in pieces, beside dascore and soundfile reading them whole.

Every file is noise, written here, and read from the page cache.
"""

import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import dascore
import numpy as np
import soundfile

from benchmarks.harness import Row, check, race
from monitord.sources.catalogue import catalogue, read_whole
from tests.das_files import write_optodas, write_prodml, write_tdms


def read(path: Path) -> int:
    return sum(len(capture.samples) for run in catalogue([path]).runs for capture in run.captures())


def read_by_dascore(path: Path, file_format: str) -> np.ndarray:
    patch = dascore.read(path, *dascore.get_format(path, file_format=file_format))[0]
    return np.ascontiguousarray(patch.transpose("time", "distance").data)


def fibre(folder: Path) -> Iterator[Row]:
    samples = np.random.default_rng(0).standard_normal((12_000, 1563), np.float32)
    for name, write in [
        ("TDMS", write_tdms),
        ("OptoDAS", write_optodas),
        ("PRODML", write_prodml),
        ("PRODML, transposed", partial(write_prodml, time_first=False)),
    ]:
        path = write(folder / "fibre.h5", samples)
        peer = partial(read_by_dascore, path, name.partition(",")[0])
        ours, theirs = race({"ours": partial(read, path), "dascore": peer}).values()
        check(np.array_equal(read_whole(path).samples, theirs.result), name)
        yield Row(f"{name}, 1,563 channels, 60 s", ours.seconds, "dascore", theirs.seconds, 2)


def audio(folder: Path) -> Iterator[Row]:
    samples = np.random.default_rng(0).integers(-999, 999, (96_000 * 60, 4), np.int16)
    for name in ("WAV", "FLAC"):
        soundfile.write(path := folder / f"a.{name}", samples, 96_000)
        peer = partial(soundfile.read, path, dtype="int16")
        ours, theirs = race({"ours": partial(read, path), "soundfile": peer}, 3).values()
        check(np.array_equal(read_whole(path).samples, theirs.result[0]), name)
        note = "both are libsndfile"
        yield Row(f"{name}, 4 channels at 96 kHz, 60 s", ours.seconds, "soundfile", theirs.seconds, note=note)


def headers(folder: Path, count: int) -> Row:
    (folder := folder / str(count)).mkdir()
    paths = [
        folder / f"{datetime(2024, 1, 1) + timedelta(seconds=n):%Y%m%d_%H%M%S}.wav" for n in range(count)
    ]
    soundfile.write(paths[0], np.zeros(1000), 1000)
    for path in paths[1:]:
        path.write_bytes(paths[0].read_bytes())

    def frames_by_soundfile() -> int:
        return sum(soundfile.info(path).frames for path in paths)

    ours, theirs = race({"ours": partial(catalogue, [folder]), "soundfile": frames_by_soundfile}, 1).values()
    check([run.frames for run in ours.result.runs] == [theirs.result], "frames in the folder")
    case, note = f"Dating and joining {count:,} WAV files", "the peer only opens them"
    return Row(case, ours.seconds, "soundfile.info", theirs.seconds, note=note)


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        yield from fibre(Path(name))
        yield from audio(Path(name))
        yield from (headers(Path(name), count) for count in (1000, 10_000))
