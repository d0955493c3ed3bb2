"""Labels for simulated recordings, and their figures from `monitord evaluate`."""

import contextlib
import csv
import io
import json
from pathlib import Path
from typing import Any

from monitord.cli import main


def write_labels(folder: Path, rows: list[dict[str, Any]]) -> None:
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]) if rows else ["file", "start_s", "end_s"])
        table.writeheader()
        table.writerows(rows)


def evaluate(folder: Path, detector: str, *options: str) -> dict[str, Any]:
    """The figures of all the folder's recordings."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        code = main(["evaluate", str(folder), "--detector", detector, "--json", *options])
    if code:
        raise SystemExit(err.getvalue())
    return json.loads(out.getvalue().splitlines()[-1])


def error_cells(place: dict[str, Any] | None, digits: int) -> list[str | None]:
    """The median and worst error, and the share within the stated one."""
    if not place or not place["placed"]:
        return [None, None]
    errors = f"{place['median_error']:.{digits}f} / {place['worst_error']:.{digits}f}"
    return [errors, f"{place['within_stated_share']:.0%}"]
