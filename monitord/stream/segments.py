"""The files of one archived epoch: their names and layout, and how to read them, finished or not."""

import io
import json
import re
import struct
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from monitord.errors import InputError
from monitord.stream.blocks import Format
from monitord.stream.times import from_datetime, to_datetime

ARCHIVE_VERSION = 1
DESCRIPTION = "stream.json"

_WAV_TAGS = {"int16": 1, "int32": 1, "float32": 3, "float64": 3}
_WAV_MAX_CHANNELS = 1024
_STAMP = "%Y%m%dT%H%M%S.%fZ"
_NAME = re.compile(r"(undated|\d{8}T\d{6}\.\d{6}Z)_f(\d+)\.(?:wav|npy)")


def segment_name(fmt: Format, start_frame: int, time_ns: int | None) -> str:
    stamp = "undated" if time_ns is None else to_datetime(time_ns).strftime(_STAMP)
    return f"{stamp}_f{start_frame:015d}.{'wav' if _fits_wav(fmt) else 'npy'}"


def _fits_wav(fmt: Format) -> bool:
    return fmt.channels <= _WAV_MAX_CHANNELS and fmt.dtype in _WAV_TAGS


def header(fmt: Format, frames: int) -> bytes:
    """What precedes a segment's samples. Its length is fixed, so it is rewritten as the file grows.

    It depends on nothing but the arguments, so an audit can check each bit of it.
    """
    if not _fits_wav(fmt):
        buffer = io.BytesIO()
        fields = {"descr": np.dtype(fmt.dtype).str, "fortran_order": False, "shape": (frames, fmt.channels)}
        np.lib.format.write_array_header_1_0(buffer, fields)
        return buffer.getvalue()
    size, rate, width = frames * fmt.frame_bytes, round(fmt.rate_hz), fmt.frame_bytes
    layout = (_WAV_TAGS[fmt.dtype], fmt.channels, rate, rate * width, width, 8 * width // fmt.channels)
    return struct.pack("<4sI8sIHHIIHH4sI", b"RIFF", 36 + size, b"WAVEfmt ", 16, *layout, b"data", size)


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
        time_ns = None if match[1] == "undated" else from_datetime(datetime.fromisoformat(match[1]))
        return cls(path, fmt, int(match[2]), time_ns)

    def frames(self) -> int:
        """The whole frames on disk, whatever an unfinished header says; 0 if the file is gone."""
        try:
            size = self.path.stat().st_size
        except FileNotFoundError:
            return 0
        return max(size - len(header(self.format, 0)), 0) // self.format.frame_bytes

    def read(self, start: int, stop: int) -> np.ndarray:
        """Frames `start` to `stop` of this file."""
        fmt, count = self.format, stop - start
        offset = len(header(fmt, 0)) + start * fmt.frame_bytes
        try:
            samples = np.fromfile(self.path, fmt.dtype, count * fmt.channels, offset=offset)
            return samples.reshape(count, fmt.channels)
        except (OSError, ValueError) as error:
            raise InputError(f"{self.path}: cannot read frames {start} to {stop} ({error})") from error


def list_segments(folder: Path, fmt: Format) -> list[Segment]:
    """The segments in an epoch's folder, in frame order."""
    named = (Segment.named(path, fmt) for path in folder.glob("*_f*"))
    return sorted(filter(None, named), key=lambda segment: segment.start_frame)
