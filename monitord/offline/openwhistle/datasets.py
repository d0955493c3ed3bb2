"""The authors' Parquet datasets, from the Hugging Face Hub or a local path, and ours of the same schema."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import soundfile

from monitord.errors import InputError, UsageError, require
from monitord.offline.openwhistle.clips import Clip, Split
from monitord.sources.recording import Recording
from monitord.sources.runs import Run, parts_of
from monitord.stream.blocks import Format

HUB_NAME = re.compile(r"(dolphinteam/[\w.-]+)(?:@([\w./-]+))?")
REVISIONS = {
    "dolphinteam/OpenWhistle-Classification-Finetuning": "1026daf811f1f134d98a977e0cdd1e1129692497",
    "dolphinteam/OpenWhistle-Detection-Finetuning": "c2e89807b51142e106b76d486f4cf620ec63c1fb",
}
DETECTION_TYPES = ("SW_Neo", "SW_Luna", "SW_Nikita", "SW_Nana", "SW_Yosefa", "SW_Dana", "NSW_1")
MAX_ROW_SAMPLES = 1 << 28

_SPLIT_WORDS: dict[str, Split] = {"train": "train", "test": "test"}
_SPLIT_WORDS |= dict.fromkeys(("validation", "valid", "val", "dev"), "validation")
_IMAGES = ("spectrogram", "f0_spectrogram")


@dataclass(frozen=True)
class _Decoded:
    samples: np.ndarray

    def pieces(self, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
        return (self.samples[at : min(at + step, stop)] for at in range(start, stop, step))


@dataclass(frozen=True)
class Row:
    """One row of a Parquet file. Its audio is read when asked for, fastest in the order of the file."""

    table: Path
    group: int
    index: int
    written_ns: int
    name: str = field(compare=False)
    """Unique in its dataset. Label tables call the row by this."""
    cells: dict[str, Any] = field(compare=False, repr=False)
    """Every column but the audio and the images."""

    @property
    def duration_s(self) -> float:
        # Only for sequences is `duration` known to be that of the audio.
        if "start_time" in self.cells and self.cells.get("duration"):
            return float(self.cells["duration"])
        with self._open() as file:
            return file.frames / file.samplerate

    def content(self) -> bytes:
        content = _audio_bytes(self.table, self.group, self.written_ns)[self.index].as_py()
        if not content:
            raise InputError(f"{self.table}: {self.name} embeds no audio")
        return content

    def run(self) -> Run:
        with self._open() as file:
            if not 0 < file.frames * file.channels <= MAX_ROW_SAMPLES:
                raise InputError(f"{self.table}: {self.name} must hold 1 to {MAX_ROW_SAMPLES:,} samples")
            samples = file.read(dtype="float32", always_2d=True)
            fmt = Format(Fraction(file.samplerate), file.channels, "float32")
        recording = Recording(Path(self.name), fmt, len(samples), _Decoded(samples))
        return Run(self.name, None, parts_of(recording))

    def place(self, time_s: float) -> tuple[Path, float]:
        return Path(self.name), time_s

    @contextmanager
    def _open(self) -> Iterator[soundfile.SoundFile]:
        try:
            with soundfile.SoundFile(io.BytesIO(self.content())) as file:
                yield file
        except soundfile.LibsndfileError as error:
            raise InputError(f"{self.table}: {self.name} is not audio: {error.error_string}") from error


@contextmanager
def _parquet(path: Path) -> Iterator[Any]:
    arrow, parquet = require("pyarrow", "openwhistle"), require("pyarrow.parquet", "openwhistle")
    try:
        with parquet.ParquetFile(path) as file:
            yield file
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a Parquet file that can be read: {error}") from error


@lru_cache(maxsize=1)
def _audio_bytes(table: Path, group: int, written_ns: int) -> Any:
    with _parquet(table) as file:
        return file.read_row_group(group, ["audio.bytes"]).flatten().column(0)


def download(name: str, subset: str | None) -> Path:
    """The folder of a dataset on the Hub, given as `owner/name` or `owner/name@revision`."""
    repository, _, revision = name.partition("@")
    if not (revision := revision or REVISIONS.get(repository, "")):
        raise UsageError(f"no revision of {repository} is pinned; name one, as in {repository}@COMMIT")
    hub = require("huggingface_hub", "openwhistle")
    folder = _folder_name(subset or ("balanced" if "Classification" in repository else "default"))
    try:
        snapshot = hub.snapshot_download(
            repository, repo_type="dataset", revision=revision, allow_patterns=f"{folder}/*.parquet"
        )
    except Exception as error:  # The Hub's errors and its HTTP client's share no other base.
        cause = " ".join(str(error).split())
        raise InputError(f"{repository} at {revision} cannot be fetched: {cause}") from error
    return Path(snapshot) / folder


def _folder_name(subset: str) -> str:
    return "data" if subset == "default" else subset


def tables_in(path: Path, subset: str | None) -> list[Path]:
    """The Parquet files of one subset: a file, those in a folder, or those in one of its folders."""
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".parquet" else []
    here = sorted(path.glob("[!.]*.parquet"))
    below = sorted(path.glob("[!.]*/[!.]*.parquet"))
    folders = sorted({table.parent.name for table in below})
    if (here and not subset) or not below:
        return here
    if set(folders) <= set(_SPLIT_WORDS) or (len(folders) == 1 and not subset):
        return below
    for name in [_folder_name(subset)] if subset else ["balanced", "data"]:
        if name in folders:
            return [table for table in below if table.parent.name == name]
    raise UsageError(f"{path} holds the subsets {', '.join(folders)}; choose one with --subset")


def split_of(table: Path) -> Split | None:
    words = [*re.split(r"[\W_]+", table.stem.casefold()), table.parent.name]
    return next((_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS), None)


def read_rows(tables: list[Path]) -> list[Clip]:
    """A clip for each row, with the split that its file is named for. No audio is read."""
    clips: list[Clip] = []
    names: set[str] = set()
    for table in tables:
        with _parquet(table) as file:
            if "audio.bytes" not in (leaves := [column.path for column in file.schema]):
                raise InputError(f"{table}: it has no `audio` column of embedded files")
            columns = [name for name in file.schema_arrow.names if name not in ("audio", *_IMAGES)]
            columns += ["audio.path"] * ("audio.path" in leaves)
            classes, split = _class_names(file.schema_arrow.metadata or {}, table), split_of(table)
            number, written_ns = 0, table.stat().st_mtime_ns
            for group in range(file.num_row_groups):
                for index, cells in enumerate(file.read_row_group(group, columns).to_pylist()):
                    stored = PurePosixPath((cells.pop("audio", None) or {}).get("path") or "")
                    fresh = stored.suffix and stored.name.casefold() not in names
                    name = stored.name if fresh else f"{table.stem}-{number}{stored.suffix or '.wav'}"
                    names.add(name.casefold())
                    row, number = Row(table, group, index, written_ns, name, cells), number + 1
                    label = _label(cells.get("label"), classes)
                    clips.append(Clip(row, _session(cells, stored) or name, split=split, label=label))
    return clips


def _class_names(metadata: dict[bytes, bytes], table: Path) -> list[str]:
    try:
        features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
        label = features.get("label")
        return list(label.get("names", [])) if isinstance(label, dict) else []
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(f"{table}: its `huggingface` metadata is damaged: {error}") from error


def _label(value: object, classes: list[str]) -> str:
    """A list is the flags of a detection window, and -1 is how the Hub hides a label."""
    if value is None or value == -1 or isinstance(value, list):
        return ""
    return str(classes[value] if isinstance(value, int) and 0 <= value < len(classes) else value)


def _session(cells: dict[str, Any], stored: PurePosixPath) -> str:
    """Sequences have no column for it, so ours carry it as the folder of the audio's path."""
    if named := cells.get("session") or cells.get("recording") or cells.get("name"):
        return re.sub(r"_channel_\d+(?=(\.\w+)?$)", "", str(named))
    return "/".join(stored.parts[:-1]) if "start_time" in cells else ""
