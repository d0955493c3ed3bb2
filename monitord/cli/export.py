"""`monitord export`: a ledger in another format. Each is imported when asked for, so jsonl starts at once."""

import argparse
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from monitord.cli.period import add_period_arguments, chosen_period
from monitord.errors import UsageError
from monitord.offline.reports.period import Period
from monitord.record.ledger import Ledger

log = logging.getLogger(__name__)

_TABLES = ("detections", "set-aside", "encounters", "gaps", "operations", "reviews")
_FORMATS_OF = {
    "table": ("csv",),
    "source": ("raven", "audacity", "pars"),
    "folder": ("raven", "audacity", "pars"),
    "set": ("pars",),
}


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not COLUMN=VALUE")
    return name.strip(), value.strip()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data_dir", type=Path, metavar="DIR", help="the data_dir of a watch")
    parser.add_argument("--format", required=True, choices=list(_EXPORTS))
    where = parser.add_mutually_exclusive_group()
    where.add_argument("-o", "--output", type=Path, metavar="FILE", help="in place of standard output")
    where.add_argument(
        "--folder", type=Path, help="raven, audacity: a table for each recording; pars: all tables"
    )
    parser.add_argument("--table", choices=_TABLES, help="csv: what to list (default: detections)")
    parser.add_argument("--source", help="raven, audacity, pars: this source alone")
    parser.add_argument(
        "--set", type=_assignment, action="append", metavar="COLUMN=VALUE", help="pars: fill in a column"
    )
    add_period_arguments(parser)


def run(args: argparse.Namespace) -> int:
    for option, formats in _FORMATS_OF.items():
        if getattr(args, option) and args.format not in formats:
            raise UsageError(f"--{option} goes with --format {' or '.join(formats)}")
    bounds = chosen_period(args)
    with Ledger(args.data_dir) as ledger:
        if args.output and args.output.resolve() == ledger.path.resolve():
            raise UsageError(f"{args.output} is the ledger itself; give another file")
        if args.source and args.source not in (names := {row.source for row in ledger.rows("epoch")}):
            raise UsageError(f"this watch has no source {args.source!r}; it has {sorted(map(str, names))}")
        _EXPORTS[args.format](args, ledger, Period.of(ledger, *bounds))
    return 0


@contextmanager
def _opened(path: Path | None, encoding: str = "utf-8") -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        sys.stdout.flush()
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding=encoding, newline="") as file:
            yield file


def _jsonl(args: argparse.Namespace, ledger: Ledger, period: Period) -> None:
    with _opened(args.output) as out:
        out.writelines(f"{row.body}\n" for row in ledger.rows(since=period.since, until=period.until))


def _csv(args: argparse.Namespace, ledger: Ledger, period: Period) -> None:
    from monitord.offline.reports.sheets import write_csv

    # Without the byte order mark, Excel garbles accented names.
    with _opened(args.output, "utf-8-sig") as out:
        write_csv(out, ledger, period, args.table or "detections")


def _selections(args: argparse.Namespace, ledger: Ledger, period: Period) -> None:
    from monitord.offline.reports.selections import LAYOUTS, Selections

    selections, layout = Selections(args.data_dir, ledger, period, args.source), LAYOUTS[args.format]
    if args.folder:
        args.folder.mkdir(parents=True, exist_ok=True)
        log.info("tables written to %s: %s", args.folder, selections.write_each(args.folder, layout))
    else:
        with _opened(args.output) as out:
            selections.write_sequence(out, layout)


def _pars(args: argparse.Namespace, ledger: Ledger, period: Period) -> None:
    from monitord.offline.reports.pars import Pars

    pars, blank = Pars(ledger, period, args.source, dict(args.set or ())), []
    for table in pars.tables() if args.folder else ["detectiondata"]:
        with _opened(args.folder / f"{table}.csv" if args.folder else args.output) as out:
            blank += pars.write(out, table)
    if not args.folder:
        log.info("this is detectiondata.csv; --folder writes metadata.csv and gpsdata.csv too")
    if blank:
        log.warning("NOAA needs these blank columns; give them with --set: %s", ", ".join(blank))


def _geojson(args: argparse.Namespace, ledger: Ledger, period: Period) -> None:
    from monitord.offline.reports.geojson import write_geojson

    with _opened(args.output) as out:
        write_geojson(out, ledger, period)


_EXPORTS = {
    "jsonl": _jsonl,
    "csv": _csv,
    "raven": _selections,
    "audacity": _selections,
    "pars": _pars,
    "geojson": _geojson,
}
