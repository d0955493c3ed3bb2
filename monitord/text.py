"""Text for people to read."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """One line with no control characters, which could steer a terminal or break a table or a page."""
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


def storable(text: object) -> str:
    """A file's name need not be UTF-8, but ledgers and tables must be. Its stray bytes are spelt out."""
    return str(text).encode(errors="backslashreplace").decode()


def some(items: Sequence[object], most: int = 8) -> str:
    """A list that stays short, also for a cable's thousands of channels."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more
