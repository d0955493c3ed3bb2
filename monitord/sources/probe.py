"""Finds the recordings among files, and tells each one's kind from its content."""

import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monitord.errors import InputError, MonitordError
from monitord.sources.audio import open_audio
from monitord.sources.recording import Recording, Stretch
from monitord.sources.timing import Timing
from monitord.stream.blocks import Format
from monitord.stream.segments import DESCRIPTION, Segment, read_format

_AUDIO = ".wav .wave .bwf .rf64 .w64 .flac .aif .aiff .aifc .caf .mp3 .ogg .opus .au"
_FIBRE = ".h5 .hdf5 .hdf .he5 .jld2 .tdms"
_NOT_READ = {
    ".npy": "a bare NumPy array, which gives no sample rate; save it as WAV or DAS HDF5",
    ".sud": "a compressed SoundTrap file; extract its WAV with SoundTrap Host",
    ".raw": "samples with no header to give their rate; convert it to WAV or DAS HDF5",
    **dict.fromkeys((".mseed", ".miniseed"), "miniSEED, which is not read; convert it to WAV or DAS HDF5"),
    **dict.fromkeys((".sgy", ".segy"), "SEG-Y, which is not read; convert it to WAV or DAS HDF5"),
    **dict.fromkeys(
        (".m4a", ".aac", ".wma", ".wv", ".wac", ".w4v", ".dsg", ".dtg"),
        "a kind of audio that is not read; convert it to WAV or FLAC",
    ),
}
_READ = {*_AUDIO.split(), *_FIBRE.split()}
# A station's clips repeat its archive, and its templates and index are no recordings.
_BESIDE_ARCHIVE = ("clips", "criteria", "index")
_HDF5 = b"\x89HDF\r\n\x1a\n"
# Past the header, which changes when a writer closes the file.
_FINGERPRINT = slice(4096, 12288)
_DATE_FOLDERS = re.compile(r"/(19|20)\d\d([-_/]?\d\d){0,3}(?=/|$)")


@dataclass(frozen=True)
class SegmentReader:
    segment: Segment

    def pieces(self, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
        for at in range(start, stop, step):
            yield self.segment.read(at, min(at + step, stop))


def walk(folder: Path, on_error: Callable[[OSError], None], data_dir: Path | None = None) -> Iterator[Path]:
    """The files under a folder that are meant as recordings, in the order of their names.

    What a station keeps in `data_dir` is left out.
    """
    visited, own = set(), data_dir and os.path.realpath(data_dir)
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        skipped: Sequence[str] = _BESIDE_ARCHIVE if _holds_archive(Path(parent)) else ()
        if real == own:
            skipped = ("archive", *_BESIDE_ARCHIVE, *(f for f in folders if f.startswith("damaged-")))
        folders[:] = sorted((f for f in folders if f[0] not in ".$" and f not in skipped), key=natural)
        split = [(name, *os.path.splitext(name)) for name in sorted(names, key=natural) if name[0] != "."]
        readable = {stem for _, stem, suffix in split if suffix.lower() in _READ}
        for name, stem, suffix in split:
            # A recording that cannot be read is reported, unless it has been converted already.
            if suffix.lower() in _READ or (suffix.lower() in _NOT_READ and stem not in readable):
                yield Path(parent, name)


def _holds_archive(folder: Path) -> bool:
    """Told by content, since users have folders named `archive` and `clips` too."""
    return any(folder.glob(f"archive/*/*/{DESCRIPTION}"))


def companions(paths: Sequence[Path]) -> set[Path]:
    """The logs and originals that a shell's `*` brings along with the recordings they belong to."""
    stems = {path.with_suffix("") for path in paths if path.suffix.lower() in _READ}
    others = (path for path in paths if path.suffix and path.suffix.lower() not in _READ)
    return {path for path in others if {stem := path.with_suffix(""), stem.with_suffix("")} & stems}


def natural(name: str) -> list[str | int]:
    """Sorts take2 before take10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name))]


def file_key(path: Path, name: str) -> str:
    """Stays the same when the file is moved or grows, and changes when another takes its name."""
    with path.open("rb") as file:
        fingerprint = zlib.crc32(file.read(_FINGERPRINT.stop)[_FINGERPRINT])
    return f"{os.fsencode(name).decode(errors='replace')}@{fingerprint:08x}"


class Prober:
    """Reads headers. Recordings in one format share one `Format`, which can list 100,000 positions."""

    def __init__(self, timing: Timing) -> None:
        self._timing = timing
        self._formats: dict[Format, Format] = {}
        self._archives: dict[Path, Format] = {}

    def probe(self, path: Path, name: str) -> list[Recording]:
        """The recordings in a file, which `name` stands for wherever its folder is."""
        try:
            # Readers get the whole path, since a cluster's workers start in other folders.
            recordings = [replace(each, path=path) for each in self._open(path.absolute())]
            key = file_key(path, name)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror or error}") from error
        except MonitordError as error:
            raise InputError(f"{path}: {str(error).removeprefix(f'{path.absolute()}: ')}") from error
        several = len(recordings) > 1
        return [self._named(each, f"{key}/{n}" if several else key) for n, each in enumerate(recordings)]

    def _open(self, path: Path) -> list[Recording]:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError("not a regular file")
        if (segment := self._segment(path)) is not None:
            return segment
        if not status.st_size:
            raise InputError("the file is empty (0 bytes)")
        recordings = self._by_content(path)
        if not any(recording.frames for recording in recordings):
            raise InputError(recordings[0].damage or "it has a header, but no samples")
        return [recording for recording in recordings if recording.frames]

    def _by_content(self, path: Path) -> list[Recording]:
        with path.open("rb") as file:
            head = file.read(2056)
        # HDF5 may follow a block of the writer's own.
        if any(head.startswith(_HDF5, offset) for offset in (0, 512, 1024, 2048)):
            from monitord.sources.hdf5 import open_hdf5

            return open_hdf5(path)
        if head.startswith(b"TDSm"):
            from monitord.sources.tdms import open_tdms

            return [open_tdms(path)]
        if reason := _NOT_READ.get(path.suffix.lower()):
            raise InputError(reason)
        if not any(head):
            raise InputError("its header is all zeros, as when a recorder loses power before writing it")
        return [open_audio(path, self._timing)]

    def _segment(self, path: Path) -> list[Recording] | None:
        folder = path.parent
        if folder not in self._archives:
            if "_f" not in path.name or not (folder / DESCRIPTION).exists():
                return None
            self._archives[folder] = read_format(folder)
        if not (segment := Segment.named(path, self._archives[folder])):
            return None
        if not (frames := segment.frames()):
            # A station that is killed just as it starts a segment leaves no more than a header.
            if path.stat().st_size > 256 + segment.format.frame_bytes:
                raise InputError("a damaged archive segment")
            return []
        source = folder.absolute().parent
        recording = Recording(path, segment.format, frames, SegmentReader(segment), tick_s=0.01)
        stretches, stream = (Stretch(0, segment.time_ns),), (str(source), source.name)
        return [replace(recording, stretches=stretches, archive_frame=segment.start_frame, stream=stream)]

    def _named(self, recording: Recording, key: str) -> Recording:
        """Adds what the file's name says: its recorder, and its time if the file itself gives none."""
        recording = replace(
            recording, key=key, format=self._formats.setdefault(recording.format, recording.format)
        )
        if recording.archive_frame is not None:
            return recording
        stamp, label = self._timing.read_name(recording.path.name)
        if stamp is None:
            timed = recording.stretches[0].clock_ns is not None
            label = re.sub(r"\d+", "*", label) if timed else recording.path.name
        elif recording.stretches[0].time_ns is None:
            shift_ns = self._timing.clock_ns(stamp) - (recording.stretches[0].clock_ns or 0)
            stretches = (Stretch(each.frame, (each.clock_ns or 0) + shift_ns) for each in recording.stretches)
            recording = replace(recording, stretches=tuple(stretches), tick_s=stamp.tick_s)
        folder = _DATE_FOLDERS.sub("", os.path.abspath(recording.path.parent))
        return replace(recording, stream=(folder, f"{label} {recording.instrument}".strip()))
