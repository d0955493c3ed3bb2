"""What commands share in printing. Results go to standard output, progress to standard error."""

import argparse
import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from monitord.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON Lines")


def print_json(message: dict[str, Any]) -> None:
    print(json.dumps(message, allow_nan=False), flush=True)


def plain(value: object) -> str:
    """Other people's text must not steer a terminal."""
    return printable(str(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never cut or wrapped, so they survive a pipe."""
    lines = [["-" if cell is None else plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def to_the_ms(time: str | None) -> str | None:
    return time and f"{time[:23]}Z"


def channel_list(channels: Sequence[int] | None) -> str | None:
    if not channels:
        return None
    return ",".join(map(str, channels)) if len(channels) <= 4 else f"{len(channels)} channels"


def report_problems(problems: Sequence[str]) -> int:
    """The exit code of a command that has done what it could."""
    for problem in problems:
        print(f"monitord: {plain(problem)}", file=sys.stderr)
    return 1 if problems else 0


def progress_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
