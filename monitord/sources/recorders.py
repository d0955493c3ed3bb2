"""The start times that audio recorders write into their files."""

import re
import struct
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from monitord.errors import InputError
from monitord.sources.recording import Recording, Stretch
from monitord.sources.soundtrap import with_log
from monitord.sources.timing import Stamp, Timing
from monitord.stream.times import from_datetime

_AUDIOMOTH = re.compile(
    r"Recorded at (\d\d:\d\d:\d\d(?:\.\d+)?) (\d\d)/(\d\d)/(\d{4}) \(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)"
)
_MARS = re.compile(r"start (\d{8}T\d{6}) UTC")
_GUANO = re.compile(rb"^Timestamp: *(\S{10}[T ]\S+)", re.MULTILINE)
_SONG_METER = re.compile(rb"\x05\0.\0\0\0(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:Z|[+-]\d\d:\d\d)?)")
_HARP_HEADER = struct.Struct("<B10x4s21xH18x")
_HARP_BLOCK = struct.Struct("<6BH4xI16x")


def dated(
    recording: Recording, tags: dict[str, str], chunks: dict[bytes, bytes], timing: Timing
) -> Recording:
    """The recording with the times from its sidecar or its metadata, if it has any."""
    named = timing.read_name(recording.path.name)[0]
    if logged := with_log(recording, named) or _harp(recording, chunks.get(b"harp", b"")):
        return logged
    serial = re.search(r"AudioMoth [0-9A-F]{16}", f"{tags.get('artist')} {tags.get('comment')}")
    if serial and re.search(r"\d{6}T$", recording.path.stem):
        raise InputError(
            "a triggered AudioMoth recording, which leaves out its quiet stretches; "
            "expand it with the AudioMoth Configuration App"
        )
    bext = chunks.get(b"bext", b"")
    originator = bext[256:288].split(b"\0")[0].decode("latin-1")
    recording = replace(recording, instrument=serial[0] if serial else originator.strip())
    stamp = _tagged(tags, chunks) or _broadcast(bext, float(recording.format.rate_hz))
    if stamp is None:
        return recording
    stamp = _with_zone_of(named, stamp)
    return replace(recording, stretches=(Stretch(0, timing.clock_ns(stamp)),), tick_s=stamp.tick_s)


def _iso(text: str) -> Stamp | None:
    try:
        return Stamp(datetime.fromisoformat(text))
    except ValueError:
        return None


def _tagged(tags: dict[str, str], chunks: dict[bytes, bytes]) -> Stamp | None:
    if match := _AUDIOMOTH.search(tags.get("comment", "")):
        clock, day, month, year, sign, hours, minutes = match.groups("")
        return _iso(f"{year}-{month}-{day}T{clock}{sign or '+'}{hours:0>2}:{minutes:0>2}")
    if match := _MARS.search(tags.get("title", "")):
        return _iso(match[1] + "Z")
    if line := _GUANO.search(chunks.get(b"guan", b"")) or _SONG_METER.search(chunks.get(b"wamd", b"")):
        return _iso(line[1].decode("latin-1").rstrip("\0"))
    # Editors put the day of export in this tag; an icListen puts the start, with its zone.
    if "icListen" in tags.get("artist", "") and "T" in tags.get("date", ""):
        return _iso(tags["date"].strip())
    return None


def _broadcast(bext: bytes, rate_hz: float) -> Stamp | None:
    # The standard allows any separator.
    match = re.fullmatch(r"(\d{4}).(\d\d).(\d\d)(\d\d).(\d\d).(\d\d)", bext[320:338].decode("latin-1"))
    if not (stamp := match and _iso("{}-{}-{}T{}:{}:{}".format(*match.groups()))):
        return None
    # The count of samples since midnight is finer, but may be a timecode that is no time of day.
    counted_s = int.from_bytes(bext[338:346], "little") / rate_hz
    midnight = stamp.moment.replace(hour=0, minute=0, second=0)
    if counted_s and abs(counted_s - (stamp.moment - midnight).total_seconds()) <= 1:
        with suppress(OverflowError):
            return Stamp(midnight + timedelta(seconds=counted_s), 0.25)
    return stamp


def _with_zone_of(named: Stamp | None, stamp: Stamp) -> Stamp:
    """A name with a zone wins where the metadata gives the same moment in an unnamed one."""
    if stamp.moment.tzinfo or not (named and named.moment.tzinfo):
        return stamp
    apart_s = (stamp.moment.replace(tzinfo=UTC) - named.moment).total_seconds()
    return named if abs(apart_s) <= 14 * 3600 and (apart_s + 2) % 900 <= 4 else stamp


def _harp(recording: Recording, chunk: bytes) -> Recording | None:
    """An x.wav lists the blocks that it was put together from, each with its own start in UTC."""
    if len(chunk) < _HARP_HEADER.size + _HARP_BLOCK.size:
        return None
    version, instrument, count = _HARP_HEADER.unpack_from(chunk)
    # Some writers give the version as a digit. Version 2 adds a float for each channel to every part.
    extra = 4 * recording.format.channels * (version in b"\x022")
    block = struct.Struct(f"{_HARP_BLOCK.format}{extra}x")
    table = chunk[_HARP_HEADER.size + extra :][: count * block.size]
    if version not in b"\x00\x01\x02012" or not count or len(table) < count * block.size:
        return None
    stretches, frame = [], 0
    for year, month, day, hour, minute, second, milliseconds, length in block.iter_unpack(table):
        try:
            time_ns = from_datetime(datetime(2000 + year, month, day, hour, minute, second))
        except ValueError:
            return None
        stretches.append(Stretch(frame, time_ns + milliseconds * 10**6))
        frame += length // recording.format.frame_bytes
    name = instrument.decode("latin-1").strip("\0 ")
    return replace(recording, stretches=tuple(stretches), tick_s=0.01, pause="missing file", instrument=name)
