"""The log that a SoundTrap's offloader leaves beside each recording."""

import logging
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

from monitord.errors import InputError
from monitord.sources.recording import Recording, Stretch
from monitord.sources.seams import DRIFT
from monitord.sources.timing import Stamp, believable
from monitord.stream.times import from_datetime, from_iso

MAX_LOG_BYTES = 16 << 20

_GAP = re.compile(r"Sampling Gap\D{1,3}(\d{1,15}) us at sample (\d{1,15})")
_REGIONAL = re.compile(r"(\d\d?)\D(\d\d?)\D(\d{4}) (\d\d?)\D(\d\d)\D(\d\d)(?:\s?([ap])\.? ?m\.?)?", re.I)
_FURTHEST_ZONE_NS = 15 * 3600 * 10**9
_MIN_GAP_US = 20_000

log = logging.getLogger(__name__)


def with_log(recording: Recording, named: Stamp | None) -> Recording | None:
    """The recording with its log's UTC start and sampling gaps, if it has a log that gives them."""
    paths = map(recording.path.with_suffix, (".log.xml", ".LOG.XML"))
    if not (path := next(filter(Path.is_file, paths), None)):
        return None
    try:
        with path.open("rb") as file:
            notes, logged_hz = _audio_notes(ElementTree.fromstring(file.read(MAX_LOG_BYTES)))
        start_ns = believable(_start_ns(dict(notes)["SamplingStartTimeUTC"], named))
    except (OSError, ElementTree.ParseError, ValueError, LookupError) as error:
        log.warning("%s gives no start time (%s); the name is used, which may be local time", path, error)
        return None
    if start_ns is None:
        return None
    stretches, lost_us = [Stretch(0, start_ns)], 0
    for frame, gap_us in _gaps(recording, notes, logged_hz):
        lost_us += gap_us
        stretches.append(Stretch(frame, start_ns + recording.format.nanoseconds(frame) + lost_us * 1000))
    return replace(recording, stretches=tuple(stretches))


def _start_ns(text: str, named: Stamp | None) -> int:
    """Early offloaders wrote dates as Windows's region had them. The name tells the day from the month."""
    if not (named and (match := _REGIONAL.fullmatch(text.strip()))):
        return from_iso(text.strip())
    first, second, year, hour, minute, seconds = map(int, match.groups()[:6])
    if match[7]:
        hour = hour % 12 + 12 * (match[7].lower() == "p")
    for month, day in ((first, second), (second, first)):
        with suppress(ValueError):
            time_ns = from_datetime(datetime(year, month, day, hour, minute, seconds))
            if abs(time_ns - from_datetime(named.moment)) < _FURTHEST_ZONE_NS:
                return time_ns
    raise ValueError(f"{text!r} is not the day in the name")


def _audio_notes(root: ElementTree.Element) -> tuple[list[tuple[str, str]], int]:
    """What the log says of the audio, and its rate. Click snippets have long gaps of their own."""
    kinds = {config.get("ID"): config for config in root.iter("CFG") if config.find("SUFFIX") is not None}
    audio = {key: config for key, config in kinds.items() if config.findtext("SUFFIX", "").strip() == "wav"}
    events = [event for event in root.iter("PROC_EVENT") if event.find("WavFileHandler") is not None]
    wanted = next(iter(audio), events[0].get("ID") if events else None)
    handlers = (
        note for event in events if event.get("ID") == wanted for note in event.iter("WavFileHandler")
    )
    logged_hz = int(audio[wanted].findtext("FS", "0")) if audio else 0
    return [item for handler in handlers for item in handler.items()], logged_hz


def _gaps(recording: Recording, notes: list[tuple[str, str]], logged_hz: int) -> list[tuple[int, int]]:
    """The frame that follows each gap, and the gap's microseconds."""
    fmt = recording.format
    listed = [match for _, text in notes if (match := _GAP.search(text))]
    if listed:
        # The recording may have been resampled since it was offloaded.
        ratio = fmt.rate_hz / logged_hz if logged_hz > 0 else 1
        gaps = sorted((int(int(match[2]) * ratio), int(match[1])) for match in listed)
        return [] if _zero_filled(recording, *gaps[0]) else gaps
    total = re.match(r"\d{1,15}", dict(notes).get("CumulativeSamplingGap", ""))
    # The cumulative gap of a healthy file is the drift between its two clocks: tens of milliseconds an hour.
    if total and int(total[0]) > _MIN_GAP_US + DRIFT * 1e6 * fmt.seconds(recording.frames):
        # The log does not say where. All that is certain is that the loss came before the last sample.
        return [(recording.frames - 1, int(total[0]))]
    return []


def _zero_filled(recording: Recording, frame: int, gap_us: int) -> bool:
    """The offloader can fill gaps with zeros. Time then runs on, and the zeros count as dead."""
    frames = min(recording.format.frames(gap_us / 1e6) // 2, 4096)
    start = frame + frames // 2
    if not frames or start + frames > recording.frames:
        return False
    try:
        return not any(piece.any() for piece in recording.reader.pieces(start, start + frames, frames))
    except InputError:
        return False
