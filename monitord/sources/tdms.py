"""Silixa's TDMS files, read in pieces. dascore loads them whole, and fails on some layouts."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from monitord.errors import InputError
from monitord.sources.fibre import TICK_S, evenly, exact_rate, fibre_format
from monitord.sources.recording import Recording, Stretch
from monitord.sources.timing import believable

_LEAD_IN = struct.Struct("<4sI4xQQ")
_HAS_METADATA, _NEW_OBJECTS, _HAS_SAMPLES, _INTERLEAVED, _BIG_ENDIAN, _DAQMX = 2, 4, 8, 32, 64, 128
_NO_SAMPLES, _SAME_INDEX, _UNKNOWN_LENGTH = 0xFFFFFFFF, 0, 2**64 - 1
_STRING, _TIMESTAMP = 0x20, 0x44
_NUMBERS = {**dict(enumerate("bhiqBHIQfd", start=1)), 0x19: "f", 0x1A: "d", 0x21: "?"}
_SECONDS_FROM_1904_TO_1970 = 2_082_844_800
_MAX_METADATA_BYTES = 32 << 20


@dataclass(frozen=True)
class _Segment:
    offset: int
    frames: int
    chunk_frames: int | None
    """A chunk holds this many samples of each channel in turn. None where frames are interleaved."""


@dataclass(frozen=True)
class TdmsReader:
    path: Path
    dtype: str
    wider_dtype: str
    channels: int
    segments: tuple[_Segment, ...]

    def pieces(self, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
        with self.path.open("rb", buffering=0) as file:
            for segment in self.segments:
                at, end = max(start, 0), min(stop, segment.frames)
                while at < end:
                    piece = self._read(file, segment, at, min(step, end - at))
                    yield np.ascontiguousarray(piece, self.wider_dtype)
                    at += len(piece)
                start, stop = start - segment.frames, stop - segment.frames

    def _read(self, file: BinaryIO, segment: _Segment, at: int, frames: int) -> np.ndarray:
        if segment.chunk_frames is None:
            return self._values(file, segment, at * self.channels, frames * self.channels).reshape(frames, -1)
        row = at % segment.chunk_frames
        length = min(segment.chunk_frames, segment.frames - (at - row))
        first, frames = (at - row) * self.channels, min(frames, length - row)
        if frames == length:
            return self._values(file, segment, first, length * self.channels).reshape(-1, length).T
        starts = range(first + row, first + length * self.channels, length)
        return np.array([self._values(file, segment, start, frames) for start in starts]).T

    def _values(self, file: Any, segment: _Segment, first: int, count: int) -> np.ndarray:
        values = np.empty(count, self.dtype)
        file.seek(segment.offset + first * values.itemsize)
        if file.readinto(values) != values.nbytes:
            raise InputError("it has shrunk since it was opened")
        return values


class _Metadata:
    """What the segments so far have said. Each segment states only what has changed."""

    def __init__(self) -> None:
        self.properties: dict[str, Any] = {}
        self._indexes: dict[bytes, tuple[int, int]] = {}
        self._active: dict[bytes, tuple[int, int]] = {}
        self._shape: tuple[str, int, int] | None = None

    def update(self, stream: BinaryIO, new_objects: bool) -> None:
        self._active, self._shape = {} if new_objects else self._active, None
        for _ in range(_unpack(stream, "I")):
            name, index = _string(stream), _unpack(stream, "I")
            if index == _NO_SAMPLES:
                self._active.pop(name, None)
            else:
                if index != _SAME_INDEX:
                    self._indexes[name] = struct.unpack("<I4xQ", stream.read(16))
                self._active[name] = self._indexes[name]
            for _ in range(_unpack(stream, "I")):
                key, value = _string(stream).decode(errors="replace"), _value(stream)
                if name == b"/":
                    self.properties.setdefault(key, value)

    def shape(self) -> tuple[str, int, int]:
        """The sample type, the channels, and the frames in a chunk."""
        if self._shape is None:
            if len(indexes := set(self._active.values())) != 1:
                raise InputError(
                    "a TDMS file whose channels differ in type or length, so not a DAS recording"
                )
            kind, frames = indexes.pop()
            self._shape = "<" + _NUMBERS[kind], len(self._active), max(frames, 1)
        return self._shape


def _unpack(stream: BinaryIO, code: str) -> Any:
    return struct.unpack("<" + code, stream.read(struct.calcsize("<" + code)))[0]


def _string(stream: BinaryIO) -> bytes:
    return stream.read(_unpack(stream, "I"))


def _value(stream: BinaryIO) -> Any:
    kind = _unpack(stream, "I")
    if kind == _STRING:
        return _string(stream).decode(errors="replace")
    if kind == _TIMESTAMP:
        fraction, seconds = struct.unpack("<Qq", stream.read(16))
        return ((seconds - _SECONDS_FROM_1904_TO_1970) * 10**6 + round(fraction * 1e6 / 2**64)) * 1000
    return _unpack(stream, _NUMBERS[kind]) if kind else None


def open_tdms(path: Path) -> Recording:
    try:
        with path.open("rb") as file:
            return _recording(path, file, path.stat().st_size)
    except (struct.error, KeyError, TypeError, ValueError, ArithmeticError) as error:
        raise InputError(f"a TDMS file with damaged metadata ({type(error).__name__}: {error})") from error


def _recording(path: Path, file: BinaryIO, size: int) -> Recording:
    metadata, segments, shapes, at, length = _Metadata(), [], set(), 0, 0
    while at + _LEAD_IN.size <= size:
        file.seek(at)
        tag, flags, length, metadata_bytes = _LEAD_IN.unpack(file.read(_LEAD_IN.size))
        offset, end = at + _LEAD_IN.size + metadata_bytes, at + _LEAD_IN.size + length
        if tag != b"TDSm" or offset > min(end, size) or metadata_bytes > _MAX_METADATA_BYTES:
            break
        if flags & (_BIG_ENDIAN | _DAQMX):
            raise InputError("a big-endian or DAQmx TDMS file, which no DAS interrogator writes")
        if flags & _HAS_METADATA:
            metadata.update(io.BytesIO(file.read(metadata_bytes)), bool(flags & _NEW_OBJECTS))
        if flags & _HAS_SAMPLES and offset < min(end, size):
            dtype, channels, chunk_frames = metadata.shape()
            shapes.add((dtype, channels))
            frames = (min(end, size) - offset) // (channels * np.dtype(dtype).itemsize)
            if flags & _INTERLEAVED:
                segments.append(_Segment(offset, frames, None))
            else:
                # A chunk that was cut off lacks its last channels altogether.
                segments.append(_Segment(offset, frames - frames % chunk_frames * (end > size), chunk_frames))
        at = end
    if len(shapes) != 1:
        raise InputError(
            "its channels change partway" if shapes else "a TDMS file with no whole header or no samples"
        )
    recording = _described(path, metadata.properties, *shapes.pop(), tuple(segments))
    # Exporting a part of a recording leaves the length of the whole in its header, so that is no damage.
    held_s = recording.format.seconds(recording.frames)
    return replace(
        recording, finished=at == size, damage=f"damaged after {held_s:.1f} s" if at < size else ""
    )


def _described(
    path: Path, properties: dict[str, Any], dtype: str, channels: int, segments: tuple[_Segment, ...]
) -> Recording:
    if "SamplingFrequency[Hz]" not in properties:
        raise InputError("a TDMS file with no SamplingFrequency[Hz], so not a Silixa DAS recording")
    positions_m = None
    if "SpatialResolution[m]" in properties:
        step_m = properties["SpatialResolution[m]"] * properties.get("Fibre Length Multiplier", 1.0)
        positions_m = evenly(properties.get("StartPosition[m]", 0.0), step_m, channels)
    fmt = fibre_format(
        exact_rate(1 / properties["SamplingFrequency[Hz]"]), channels, np.dtype(dtype), positions_m
    )
    clock_ns = believable(properties.get("GPSTimeStamp")) or properties.get("CPUTimeStamp")
    reader = TdmsReader(path, dtype, fmt.dtype, channels, segments)
    instrument = str(properties.get("SystemInfomation.Devices0.SerialNum", ""))
    frames = sum(segment.frames for segment in segments)
    return Recording(
        path, fmt, frames, reader, (Stretch(0, clock_ns and int(clock_ns)),), TICK_S, instrument=instrument
    )
