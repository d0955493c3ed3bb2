"""Audio files, read by libsndfile in their own sample type."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from monitord.errors import InputError
from monitord.sources.chunks import Chunks, read_chunks
from monitord.sources.recorders import dated
from monitord.sources.recording import Recording
from monitord.sources.timing import Timing
from monitord.stream.blocks import Format

# libsndfile puts narrower samples in the high bits. Converters have 24 bits at most, even in a 32-bit file.
_INTEGERS = {
    "PCM_S8": ("int16", 127 << 8),
    "PCM_U8": ("int16", 127 << 8),
    "PCM_16": ("int16", 2**15 - 1),
    "PCM_24": ("int32", 2**31 - 256),
    "PCM_32": ("int32", 2**31 - 256),
}
_SAMPLE_BYTES = {"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
_SAMPLE_BYTES |= dict.fromkeys(("PCM_S8", "PCM_U8", "ULAW", "ALAW"), 1)
# What libsndfile means, where its own words mislead.
_CAUSES = {
    "Too many channels": "its header gives more channels than the limit for audio files, which is 1,024",
    "SF_INFO struct incomplete": "its header gives no valid sample rate or sample size",
    "does not exist": "it holds no MP3 frames",
}
_UNKNOWN_FRAMES = 2**63 - 1
_MAX_FLAC_FRAMES_A_BYTE = 8192
_BIT_RATE_RANGE = 40
_MP3_TAG_BYTES = 1 << 16
_SKIP_FRAMES = 1 << 16
_SALVAGE_FRAMES = 64


class _Forward(soundfile.SoundFile):
    """soundfile seeks after every read, which slows FLAC, alters MP3 and fails in an unfinished file."""

    def seekable(self) -> bool:
        return False


class _Tail(io.FileIO):
    """A file without its first bytes."""

    def __init__(self, path: Path, offset: int) -> None:
        super().__init__(path)
        self._offset = offset
        self.seek(0)

    def seek(self, position: int, whence: int = os.SEEK_SET, /) -> int:
        return super().seek(position + self._offset * (whence == os.SEEK_SET), whence) - self._offset

    def tell(self) -> int:
        return super().tell() - self._offset


class _Overstated(io.FileIO):
    """Claims to be far longer than it is.

    libsndfile stops an MP3 at the length that it guesses from the file's size and its first bit rate.
    """

    _measuring = False

    def seek(self, position: int, whence: int = os.SEEK_SET, /) -> int:
        self._measuring = (position, whence) == (0, os.SEEK_END)
        return super().seek(position, whence)

    def tell(self) -> int:
        return super().tell() * (_BIT_RATE_RANGE if self._measuring else 1)


@dataclass(frozen=True)
class AudioReader:
    path: Path
    dtype: str
    seeks: bool = True
    """False where only decoding from the start gives the right samples."""
    headerless: tuple[int, dict[str, Any]] | None = None
    """Where the samples start and how they are coded, for a file whose header has the wrong sizes."""

    overstated: bool = False

    def pieces(self, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
        try:
            for piece in self._decode(start, stop, step):
                start += len(piece)
                yield piece
        except soundfile.LibsndfileError as error:
            # The failed read took good frames with it.
            good: list[np.ndarray] = []
            with suppress(soundfile.LibsndfileError):
                for piece in self._decode(start, min(start + step, stop), _SALVAGE_FRAMES):
                    good.append(piece)
            if good:
                yield np.concatenate(good)
            raise InputError(error.error_string) from error

    def count(self) -> int:
        frames = 0
        with suppress(InputError):
            for piece in self.pieces(0, _UNKNOWN_FRAMES, _SKIP_FRAMES):
                frames += len(piece)
        return frames

    def _decode(self, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
        with self._open() as file:
            at = file.seek(start) if start and self.seeks else 0
            while at < stop:
                count = min(start - at, _SKIP_FRAMES) if at < start else min(stop - at, step)
                if not len(piece := file.read(count, self.dtype, always_2d=True)):
                    return
                if at >= start:
                    yield piece
                at += len(piece)

    @contextmanager
    def _open(self) -> Iterator[soundfile.SoundFile]:
        with ExitStack() as stack:
            if self.headerless:
                offset, coding = self.headerless
                yield stack.enter_context(_Forward(stack.enter_context(_Tail(self.path, offset)), **coding))
            elif self.overstated:
                yield stack.enter_context(_Forward(stack.enter_context(_Overstated(self.path))))
            else:
                # Opened here, since libsndfile calls a file that has gone a "System error".
                file = stack.enter_context(self.path.open("rb", buffering=0))
                yield stack.enter_context(_Forward(file.fileno(), closefd=False))


def open_audio(path: Path, timing: Timing) -> Recording:
    with path.open("rb") as stream:
        chunks = read_chunks(stream)
    try:
        with _Forward(os.fsencode(path)) as file:
            recording = _describe(path, file, chunks)
            tags = file.copy_metadata()
    except soundfile.LibsndfileError as error:
        said = error.error_string
        cause = next((cause for words, cause in _CAUSES.items() if words in said), said)
        raise InputError(f"not a recording that can be read: {cause}") from error
    return dated(recording, tags, chunks.metadata, timing)


def _describe(path: Path, file: soundfile.SoundFile, chunks: Chunks) -> Recording:
    # By its extension alone, libsndfile would take any bytes for 8 kHz telephone speech.
    if file.format == "RAW":
        raise InputError("it has no audio header")
    fmt = _format(file)
    reader = AudioReader(path, fmt.dtype, seeks=file.subtype in _SAMPLE_BYTES)
    recording = Recording(path, fmt, file.frames, reader)
    if file.format == "MP3":
        return _mp3(recording, reader)
    if file.frames == _UNKNOWN_FRAMES:
        reader = replace(reader, seeks=False)
        return replace(recording, reader=reader, frames=reader.count(), finished=False)
    if file.format == "FLAC" and file.frames > _MAX_FLAC_FRAMES_A_BYTE * path.stat().st_size:
        raise InputError(f"its header claims {file.frames:,} frames, more than a file of its size can hold")
    if chunks.samples_at is None:
        return recording
    if file.subtype not in _SAMPLE_BYTES:
        if chunks.unsized:
            raise InputError(f"its header lacks the sizes, without which {file.subtype} cannot be read")
        return recording
    frame_bytes = _SAMPLE_BYTES[file.subtype] * fmt.channels
    present, claimed = max(chunks.present_bytes, 0) // frame_bytes, chunks.claimed_bytes // frame_bytes
    if chunks.unsized:
        coding = {"samplerate": file.samplerate, "channels": file.channels, "subtype": file.subtype}
        coding |= {"format": "RAW", "endian": "BIG" if chunks.big_endian else "LITTLE"}
        reader = replace(reader, headerless=(chunks.samples_at, coding))
        return replace(recording, reader=reader, frames=present, finished=False)
    if claimed > present:
        claimed_s, present_s = fmt.seconds(claimed), fmt.seconds(present)
        damage = f"cut short: its header claims {claimed_s:,.1f} s, but it holds {present_s:,.1f} s"
        return replace(recording, frames=min(present, file.frames), finished=False, damage=damage)
    # libsndfile takes any chunk after a W64's samples for more samples.
    return replace(recording, frames=min(claimed, file.frames))


def _mp3(recording: Recording, reader: AudioReader) -> Recording:
    """Only decoding tells an MP3's length."""
    size = recording.path.stat().st_size
    frames, used = _decode_mp3(io.FileIO(recording.path))
    if size - used > 128:
        reader = replace(reader, overstated=True)
        frames, used = _decode_mp3(_Overstated(recording.path))
    damage = f"only its first {recording.format.seconds(frames):,.1f} s can be decoded"
    return replace(recording, reader=reader, frames=frames, damage=damage * (size - used > _MP3_TAG_BYTES))


def _decode_mp3(stream: io.FileIO) -> tuple[int, int]:
    """How many frames there are, and in how many bytes."""
    with stream, _Forward(stream) as file:
        frames = 0
        with suppress(soundfile.LibsndfileError):
            while count := len(file.read(_SKIP_FRAMES, "float32")):
                frames += count
        return frames, stream.tell()


def _format(file: soundfile.SoundFile) -> Format:
    rate_hz = Fraction(file.samplerate)
    if file.subtype not in _INTEGERS:
        return Format(rate_hz, file.channels, "float64" if file.subtype == "DOUBLE" else "float32")
    dtype, clip_level = _INTEGERS[file.subtype]
    return Format(rate_hz, file.channels, dtype, -1 / np.iinfo(dtype).min, clip_level)
