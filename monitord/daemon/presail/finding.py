"""One line of a pre-sail test."""

from collections.abc import Sequence
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    subject: str
    check: str
    result: Literal["ok", "warning", "failed"]
    detail: str


def some(items: Sequence[object], most: int = 8) -> str:
    """A list that stays short for a cable's thousands of channels."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more
