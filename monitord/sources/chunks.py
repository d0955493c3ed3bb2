"""The chunks of a WAV, RF64, W64, AIFF or CAF file, which libsndfile reads but does not show."""

import os
import struct
from dataclasses import dataclass, field
from typing import BinaryIO

_WANTED = (b"bext", b"harp", b"guan", b"wamd", b"ds64")
_ID3_TAGS = (b"ID3\2", b"ID3\3", b"ID3\4")
_MAX_CHUNKS = 1000
_MAX_CHUNK_BYTES = 4 << 20
# Some writers round a finished file up to a disk block.
_PADDING_BYTES = 4096


@dataclass(frozen=True)
class _Dialect:
    first_chunk: int
    header: struct.Struct
    counted_bytes: int
    """How much of its own header a chunk's size includes."""
    alignment: int
    big_endian: bool = False


_WAV = _Dialect(12, struct.Struct("<4sI"), 0, 2)
_AIFF = _Dialect(12, struct.Struct(">4sI"), 0, 2, big_endian=True)
_DIALECTS = {
    b"RIFF": _WAV,
    b"RF64": _WAV,
    b"RIFX": _AIFF,
    b"FORM": _AIFF,
    b"riff": _Dialect(40, struct.Struct("<4s12xQ"), 24, 8),
    b"caff": _Dialect(8, struct.Struct(">4sQ"), 0, 1, big_endian=True),
}


@dataclass
class Chunks:
    metadata: dict[bytes, bytes] = field(default_factory=dict)
    big_endian: bool = False
    samples_at: int | None = None
    claimed_bytes: int = 0
    present_bytes: int = 0
    """From the first sample to the end of the file."""
    unsized: bool = False
    """The samples run to the end of the file, but the header does not say so."""


def read_chunks(file: BinaryIO) -> Chunks:
    """Nothing is found in a file of any other kind."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if not (dialect := _DIALECTS.get(magic := file.read(4))):
        return Chunks()
    chunks, at = Chunks(big_endian=dialect.big_endian), dialect.first_chunk
    for _ in range(_MAX_CHUNKS):
        if not (chunk := _chunk_at(file, at, size, dialect)):
            break
        name, length = chunk
        body = at + dialect.header.size
        if name in _WANTED:
            chunks.metadata[name] = file.read(min(length, _MAX_CHUNK_BYTES))
        elif name == b"COMM" and file.read(22)[18:] == b"sowt":
            chunks.big_endian = False
        elif name == b"desc" and magic == b"caff":
            chunks.big_endian = not int.from_bytes(file.read(16)[12:], "big") & 2
        elif name in (b"data", b"SSND") and chunks.samples_at is None:
            if len(sizes := chunks.metadata.get(b"ds64", b"")) >= 16:
                length = int.from_bytes(sizes[8:16], "little")
            lead = 8 + int.from_bytes(file.read(4), "big") if name == b"SSND" else 4 * (magic == b"caff")
            chunks.samples_at = body + lead
            chunks.claimed_bytes, chunks.present_bytes = max(length - lead, 0), size - body - lead
            chunks.unsized = _unsized(file, chunks, size, dialect)
            if chunks.unsized:
                break
        at = body + length + -length % dialect.alignment
    return chunks


def _chunk_at(file: BinaryIO, at: int, size: int, dialect: _Dialect) -> tuple[bytes, int] | None:
    if at + dialect.header.size > size:
        return None
    file.seek(at)
    name, length = dialect.header.unpack(file.read(dialect.header.size))
    return name, max(length - dialect.counted_bytes, 0)


def _unsized(file: BinaryIO, chunks: Chunks, size: int, dialect: _Dialect) -> bool:
    claimed, surplus = chunks.claimed_bytes, chunks.present_bytes - chunks.claimed_bytes
    if surplus < 0:
        # A writer that does not know the length yet puts nearly the largest number that fits.
        return any(0 <= 2**bits - claimed <= 2**24 + 64 for bits in (31, 32, 63, 64))
    if claimed and surplus <= _PADDING_BYTES:
        return False
    starts = {size - surplus + -claimed % dialect.alignment, size - surplus}
    return not any(_only_chunks(file, at, size, dialect) for at in starts)


def _only_chunks(file: BinaryIO, start: int, size: int, dialect: _Dialect) -> bool:
    """Loud samples can spell one chunk's header by chance, but not a row of them to the end of the file."""
    at = start
    for _ in range(_MAX_CHUNKS):
        name, length = _chunk_at(file, at, size, dialect) or (b"\0", 0)
        if name in _ID3_TAGS:
            return True
        if not all(32 <= letter < 127 for letter in name) or at + dialect.header.size + length > size:
            break
        at += dialect.header.size + length + -length % dialect.alignment
    return at > start and size - at <= _PADDING_BYTES
