"""UTC as messages write it."""

from datetime import UTC, datetime, timedelta
from typing import overload

DAY_S = 86_400

_UNIX = datetime(1970, 1, 1, tzinfo=UTC)


def to_datetime(time_ns: int) -> datetime:
    return _UNIX + timedelta(microseconds=int(time_ns) // 1000)


def from_datetime(moment: datetime) -> int:
    """Unix nanoseconds. A time with no zone is UTC, never the host's."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _UNIX) // timedelta(microseconds=1) * 1000


@overload
def to_iso(time_ns: int) -> str: ...
@overload
def to_iso(time_ns: None) -> None: ...
def to_iso(time_ns: int | None) -> str | None:
    """ISO 8601 at a fixed width, so that text order is time order."""
    if time_ns is None:
        return None
    return to_datetime(time_ns).isoformat(timespec="microseconds").replace("+00:00", "Z")


@overload
def from_iso(text: str) -> int: ...
@overload
def from_iso(text: None) -> None: ...
def from_iso(text: str | None) -> int | None:
    return None if text is None else from_datetime(datetime.fromisoformat(text))
