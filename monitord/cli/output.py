"""What commands share in printing. Results go to standard output, progress to standard error."""

import argparse
import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from monitord.offline.reports.text import printable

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


def progress_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
