"""Start times from file names, and the zone of times that name none."""

import logging
import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo

from pydantic import field_validator

from monitord.settings import Settings
from monitord.stream.times import from_datetime

# A recorder whose clock was never set counts from 1970, or from 1904.
FIRST_NS = from_datetime(datetime(1980, 1, 1))
LAST_NS = from_datetime(datetime(2200, 1, 1))

_DIRECTIVES = {
    "Y": r"\d{4}",
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "b": "[A-Za-z]{3}",
    "z": r"(?:Z|[+-]\d\d:?\d\d)",
    **dict.fromkeys("ymdHMS", r"\d\d"),
}
_DATE = r"(?P<year>(?:19|2[01])\d\d)(?P<a>[-_.]?)(?P<month>\d\d)(?P=a)(?P<day>\d\d)"
_SHORT_DATE = r"(?P<year>\d\d)(?P<month>\d\d)(?P<day>\d\d)"
_CLOCK = r"(?P<hour>\d\d)(?P<b>[-_.:]?)(?P<minute>\d\d)(?P=b)(?P<second>\d\d)"
_ENDING = (
    r"(?:(?P<point>[._])(?P<fraction>\d{3}|(?<=\.)\d{6})(?!\d))?"
    r"(?P<zone>Z(?![a-z])|[_ ]?UTC(?![+-])"
    r"|\+(?:0\d|1[0-4])[03][05]|-(?:0[1-9]|1[0-2])[03]0(?<=T.{11}))?(?!\d)"
)
_STAMPS = [
    re.compile(rf"(?<!\d){_DATE}[-_T .$]?{_CLOCK}{_ENDING}"),
    re.compile(rf"(?<!\d){_SHORT_DATE}[-_T]{_CLOCK}{_ENDING}"),
    # Twelve digits in a row could be anything, so they count only after a SoundTrap's serial number.
    re.compile(rf"(?<=\d\.){_SHORT_DATE}{_CLOCK}{_ENDING}"),
]
# Early AudioMoths name a file by its Unix second: these are the years 2016 to 2029.
_HEXADECIMAL = re.compile(r"(5[7-9A-F]|6[0-9A-F])(?=.*[A-F])[0-9A-F]{6}|(5[A-F]|6[A-F])[0-9]{6}")

log = logging.getLogger(__name__)


def believable(time_ns: int | None) -> int | None:
    """The time, unless it comes from a clock that was never set."""
    return time_ns if time_ns is not None and FIRST_NS <= time_ns < LAST_NS else None


@dataclass(frozen=True)
class Stamp:
    """A time as a file gives it, with or without a zone."""

    moment: datetime
    tick_s: float = 1.0


class Timing(Settings):
    """How to read the times in files and their names."""

    timezone: str = "UTC"
    """The zone of times that name none: "Europe/Oslo", or an offset such as "-05:00"."""
    name_pattern: str | None = None
    """Where names hold their start time, in strftime's notation, such as "%d.%m.%Y %Hh%Mm%Ss"."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            _zone(name)
        except (ValueError, KeyError, OSError):
            raise ValueError(
                f"{name!r} is neither a zone like 'Europe/Oslo' nor an offset like '-05:00'"
            ) from None
        return name

    @field_validator("name_pattern")
    @classmethod
    def _whole_time(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            _search_for(pattern)
        return pattern

    def clock_ns(self, stamp: Stamp) -> int:
        moment = stamp.moment.replace(tzinfo=stamp.moment.tzinfo or _zone(self.timezone))
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            log.warning(
                "clocks change at %s in %s, so that time may be an hour out; "
                "if the recorder kept one offset, give that as the timezone",
                stamp.moment,
                self.timezone,
            )
        return from_datetime(moment)

    def read_name(self, name: str) -> tuple[Stamp | None, str]:
        """The time in a file's name, and what is left of the name without it and the extension."""
        stem = name.rpartition(".")[0] or name
        if self.name_pattern and (found := _by_pattern(self.name_pattern, name, stem)):
            return found
        if _HEXADECIMAL.fullmatch(stem):
            return Stamp(datetime.fromtimestamp(int(stem, 16), UTC)), "*"
        for pattern in _STAMPS:
            for start in re.finditer(r"(?<!\d)\d", stem):
                if (match := pattern.match(stem, start.start())) and (stamp := _stamp(match)):
                    # A second time in a name is the file's end.
                    return stamp, f"{stem[: match.start()]}*{pattern.sub('*', stem[match.end() :])}"
        return None, stem


@cache
def _zone(name: str) -> tzinfo:
    if name.upper() in ("UTC", "Z"):
        return UTC
    if offset := re.fullmatch(r"(?:UTC)?([+-])(\d\d?)(?::?(\d\d))?", name):
        return datetime.strptime(f"{offset[1]}{offset[2]:0>2}{offset[3] or '00'}", "%z").tzinfo or UTC
    return ZoneInfo(name)


@cache
def _search_for(pattern: str) -> re.Pattern[str]:
    letters = re.findall("%(.?)", pattern)
    if unknown := [letter for letter in letters if letter not in _DIRECTIVES]:
        raise ValueError(f"%{unknown[0]} is not one of {' '.join('%' + letter for letter in _DIRECTIVES)}")
    if len(set(letters)) < len(letters) or not all(
        {*letters} & {*any_of} for any_of in ("Yy", "mbj", "dj", "H")
    ):
        raise ValueError("a name pattern needs the year, the day and the hour, each once")
    pieces = re.split("(%.)", pattern)
    return re.compile("".join(_DIRECTIVES[p[1]] if p[:1] == "%" else re.escape(p) for p in pieces))


def _by_pattern(pattern: str, name: str, stem: str) -> tuple[Stamp, str] | None:
    for start in range(len(name)):
        inside_number = start > 0 and name[start - 1 : start + 1].isdigit()
        if not inside_number and (match := _search_for(pattern).match(name, start)):
            try:
                stamp = Stamp(datetime.strptime(match[0], pattern), 0.05 if "%f" in pattern else 1.0)
            except ValueError:
                continue
            return stamp, f"{stem[:start]}*{stem[match.end() :]}"
    return None


def _stamp(match: re.Match[str]) -> Stamp | None:
    year, *rest = (int(match[field]) for field in ("year", "month", "day", "hour", "minute", "second"))
    if year < 100:
        year += 1900 if year >= 69 else 2000
    zone = match["zone"] and _zone(match["zone"] if match["zone"][0] in "+-" else "UTC")
    microseconds = int((match["fraction"] or "").ljust(6, "0"))
    try:
        moment = datetime(year, rest[0], rest[1], rest[2], rest[3], rest[4], microseconds, zone or None)
    except ValueError:
        return None
    # Milliseconds in a name come from a computer's clock, which is read when a buffer happens to arrive.
    return Stamp(moment, 0.25 if match["fraction"] else 1.0)
