"""One reader for what every stage takes: a monitord archive, recordings, or a Parquet dataset."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Literal

from monitord.errors import InputError, UsageError
from monitord.offline.openwhistle import datasets
from monitord.offline.openwhistle.clips import Clip, Files
from monitord.record.archive import ARCHIVE, CLIPS
from monitord.record.ledger import LEDGER_FILE, Ledger
from monitord.sources.catalogue import Timing, catalogue
from monitord.sources.probe import walk
from monitord.sources.runs import Run
from monitord.stream.times import to_datetime
from monitord.text import storable

_DAY_NS = 86_400 * 10**9


@dataclass(frozen=True)
class Window:
    """Seconds `first_s` to `last_s` of a file or an epoch are those of `whole` from `at_s`."""

    first_s: float
    last_s: float
    whole: Clip
    at_s: float

    @property
    def clip(self) -> Clip:
        return replace(self.whole, start_s=self.at_s, end_s=self.at_s + self.last_s - self.first_s)


@dataclass
class Inputs:
    name: str
    kind: Literal["archive", "recordings", "parquet"]
    clips: list[Clip]
    """All the audio. None crosses a gap, or the end of a session."""
    problems: list[str] = field(default_factory=list)
    """The files that could not be read."""
    files: dict[Path, list[Window]] = field(default_factory=lambda: defaultdict(list))
    """Under each name that a label table may use. An archive also knows the files that its daemon read."""
    epochs: dict[tuple[str, int], list[Window]] = field(default_factory=lambda: defaultdict(list))
    """Of an archive, by source and number."""
    tables: list[Path] = field(default_factory=list)
    """Of a dataset."""

    def by_file(self) -> list[Clip]:
        """All the audio again, cut where files end."""
        windows = self.epochs if self.kind == "archive" else self.files
        return [window.clip for group in windows.values() for window in group]


def open_inputs(name: str | Path, subset: str | None = None, timing: Timing | None = None) -> Inputs:
    """`name` is a path, or a dataset on the Hub. Only headers are read."""
    path = Path(name).expanduser()
    if not path.exists():
        if not datasets.HUB_NAME.fullmatch(str(name)):
            raise InputError(f"{name}: no such file or folder")
        path, subset = datasets.download(str(name), subset), None
    if (path / LEDGER_FILE).is_file():
        inputs = _recordings(path, [path / shelf for shelf in (ARCHIVE, CLIPS) if (path / shelf).is_dir()])
        inputs.kind = "archive"
        _add_files_read(inputs, path)
    elif _is_dataset(path, tables := datasets.tables_in(path, subset)):
        inputs = Inputs(str(name), "parquet", datasets.read_rows(tables), tables=tables)
        for clip in inputs.clips:
            inputs.files[clip.place[0]].append(Window(0, math.inf, clip, 0))
    elif subset:
        raise UsageError(f"--subset chooses within a Parquet dataset, and {name} holds none")
    else:
        inputs = _recordings(path, [path], timing)
    if not inputs.clips:
        raise InputError("\n".join(inputs.problems) or f"{name} holds no audio")
    return inputs


def _is_dataset(path: Path, tables: list[Path]) -> bool:
    """What a stage wrote among the recordings does not hide them."""
    if not tables or tables == [path] or any(datasets.split_of(table) == "test" for table in tables):
        return bool(tables)
    return not any(walk(path, lambda error: None))


def _recordings(path: Path, folders: list[Path], timing: Timing | None = None) -> Inputs:
    found = catalogue(folders, timing or Timing())
    inputs = Inputs(str(path), "recordings", [], found.unreadable)
    for run in found.runs:
        if run.format.medium == "fibre":
            inputs.problems.append(f"{run.locate(0).path}: a fibre recording holds no whistles")
            continue
        days = list(_sessions(run, path if path.is_dir() else path.parent))
        inputs.clips += days
        seconds = run.format.seconds
        for frame, part in run.placed():
            recording, shift_s = part.recording, seconds(part.first - frame)
            for day in days:
                first_s, last_s = (
                    max(seconds(frame), day.start_s),
                    min(seconds(frame + part.frames), day.end_s),
                )
                if first_s < last_s:
                    window = Window(first_s + shift_s, last_s + shift_s, day, first_s)
                    inputs.files[recording.path].append(window)
                    if recording.archive_frame is not None and recording.path.parent.name.isdigit():
                        epoch, at_s = recording.path.absolute().parent, seconds(recording.archive_frame)
                        window = Window(window.first_s + at_s, window.last_s + at_s, day, first_s)
                        inputs.epochs[epoch.parent.name, int(epoch.name)].append(window)
    return inputs


def _sessions(run: Run, folder: Path) -> Iterator[Clip]:
    """A session is an unbroken run of one recorder, or an epoch of an archive, within one UTC day."""
    fmt, start_ns, audio = run.format, run.time_ns(0), Files(run)
    edges = [0, run.frames]
    if start_ns is not None:
        first_ns = -start_ns % _DAY_NS or _DAY_NS
        edges[1:1] = [fmt.frames(ns / 1e9) for ns in range(first_ns, fmt.nanoseconds(run.frames), _DAY_NS)]
    for first, last in pairwise(dict.fromkeys(edges)):
        origin, recording = run.locate(first), run.parts[0].recording
        day = "" if start_ns is None else f"_{to_datetime(start_ns + fmt.nanoseconds(first + 1)):%Y%m%d}"
        if recording.archive_frame is not None:
            session = "_".join(origin.path.absolute().parts[-3:-1]) + day
        else:
            session = Path(os.path.relpath(origin.path, folder)).with_suffix("").as_posix() + day * (
                first > 0
            )
        yield Clip(audio, storable(session), fmt.seconds(first), fmt.seconds(last))


def _add_files_read(inputs: Inputs, data_dir: Path) -> None:
    with Ledger(data_dir) as ledger:
        read = defaultdict(list)
        for record in ledger.select("input"):
            read[record["source"], record["epoch"]].append(record)
    for epoch, records in read.items():
        if not (windows := inputs.epochs.get(epoch)):
            continue
        seconds = windows[0].whole.audio.run().format.seconds
        ends_s = [*(seconds(record["frame"]) for record in records[1:]), math.inf]
        index = 0
        windows.sort(key=lambda window: window.first_s)
        for record, end_s in zip(records, ends_s, strict=True):
            # A file's key is its name and a fingerprint. It lay elsewhere, so only the name can match.
            name = data_dir / "read" / (record["file"].rpartition("@")[0] or record["file"])
            start_s, shift_s = seconds(record["frame"]), seconds(record["file_frame"] - record["frame"])
            while index < len(windows) and windows[index].first_s < end_s:
                kept = windows[index]
                first_s, last_s = max(kept.first_s, start_s), min(kept.last_s, end_s)
                if first_s < last_s:
                    at_s = kept.at_s + first_s - kept.first_s
                    inputs.files[name].append(Window(first_s + shift_s, last_s + shift_s, kept.whole, at_s))
                if kept.last_s > end_s:
                    break
                index += 1
