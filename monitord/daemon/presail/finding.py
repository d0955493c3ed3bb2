"""One line of a pre-sail test."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    subject: str
    check: str
    result: Literal["ok", "warning", "failed"]
    detail: str
