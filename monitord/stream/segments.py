"""The files of one archived epoch: their names, and how to read them, finished or not."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import soundfile

from monitord.errors import InputError
from monitord.stream.blocks import Format
from monitord.stream.times import from_datetime, to_datetime

ARCHIVE_VERSION = 1
DESCRIPTION = "stream.json"
WAV_SUBTYPES = {"int16": "PCM_16", "int32": "PCM_32", "float32": "FLOAT", "float64": "DOUBLE"}

_WAV_MAX_CHANNELS = 1024
_STAMP = "%Y%m%dT%H%M%S.%fZ"
_NAME = re.compile(r"(undated|\d{8}T\d{6}\.\d{6}Z)_f(\d+)\.(?:wav|npy)")


def segment_name(fmt: Format, start_frame: int, time_ns: int | None) -> str:
    stamp = "undated" if time_ns is None else to_datetime(time_ns).strftime(_STAMP)
    suffix = "wav" if fmt.channels <= _WAV_MAX_CHANNELS and fmt.dtype in WAV_SUBTYPES else "npy"
    return f"{stamp}_f{start_frame:015d}.{suffix}"


def describe(fmt: Format) -> str:
    """The text of `stream.json`: what WAV cannot hold, such as an exact rate and cable positions."""
    return json.dumps({"archive_version": ARCHIVE_VERSION, "format": fmt.to_json()})


def read_format(folder: Path) -> Format:
    path = folder / DESCRIPTION
    try:
        description = json.loads(path.read_bytes())
        if description["archive_version"] > ARCHIVE_VERSION:
            raise InputError(f"{path}: written by a newer monitord; upgrade to read it")
        return Format.from_json(description["format"])
    except (OSError, ValueError, KeyError, TypeError, ArithmeticError) as error:
        raise InputError(f"{path}: not an archive description ({error})") from error


@dataclass(frozen=True)
class Segment:
    path: Path
    format: Format
    start_frame: int
    time_ns: int | None

    @classmethod
    def named(cls, path: Path, fmt: Format) -> "Segment | None":
        """The segment that this name stands for, if it is a segment's name."""
        if not (match := _NAME.fullmatch(path.name)):
            return None
        time_ns = None if match[1] == "undated" else from_datetime(datetime.strptime(match[1], _STAMP))
        return cls(path, fmt, int(match[2]), time_ns)

    def frames(self) -> int:
        """The whole frames on disk, whatever an unfinished header says; 0 if it cannot be opened."""
        try:
            if self.path.suffix == ".wav":
                return soundfile.info(self.path).frames
            return (self.path.stat().st_size - self._npy_offset()) // self.format.frame_bytes
        except (OSError, ValueError, soundfile.SoundFileError):
            return 0

    def read(self, start: int, stop: int) -> np.ndarray:
        """Frames `start` to `stop` of this file."""
        fmt, count = self.format, stop - start
        try:
            if self.path.suffix == ".wav":
                samples = soundfile.read(self.path, count, start, dtype=fmt.dtype, always_2d=True)[0]
            else:
                offset = self._npy_offset() + start * fmt.frame_bytes
                samples = np.fromfile(self.path, fmt.dtype, count * fmt.channels, offset=offset)
            return samples.reshape(count, fmt.channels)
        except (OSError, ValueError, soundfile.SoundFileError) as error:
            raise InputError(f"{self.path}: cannot read frames {start} to {stop} ({error})") from error

    def _npy_offset(self) -> int:
        with self.path.open("rb") as file:
            np.lib.format.read_magic(file)
            np.lib.format.read_array_header_1_0(file)
            return file.tell()


def list_segments(folder: Path, fmt: Format) -> list[Segment]:
    """The segments in an epoch's folder, in frame order."""
    named = (Segment.named(path, fmt) for path in folder.glob("*_f*"))
    return sorted(filter(None, named), key=lambda segment: segment.start_frame)
