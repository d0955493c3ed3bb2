"""`monitord report`: a printable account of a watch."""

import argparse
import sys
from pathlib import Path

from monitord.cli.output import plain, progress_bar
from monitord.cli.period import add_period_arguments, chosen_period
from monitord.offline.reports.period import Period
from monitord.offline.reports.report import Report
from monitord.offline.verify import verify
from monitord.record.certificates import read_public_key
from monitord.record.ledger import Ledger


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data_dir", type=Path, metavar="DIR", help="the data_dir of a watch")
    parser.add_argument(
        "-o",
        "--output",
        default=".",
        metavar="PATH",
        help="a file, a folder, or - for standard output (default: .)",
    )
    parser.add_argument("--replay", action="store_true", help="hash the samples and search them again; slow")
    parser.add_argument("--key", help="the station's public key, as a station.pub file or in hex")
    add_period_arguments(parser)


def _path(output: str, report: Report, period: Period) -> Path:
    if not output.endswith("/") and not Path(output).is_dir():
        return Path(output)
    start_s, end_s = report.extent
    if start_s % 86400 == 0 and end_s - start_s == 86400:
        when = period.label(start_s, "-%Y-%m-%d")
    else:
        when = "".join(period.label(time_s, "-%Y%m%dT%H%MZ") for time_s in report.extent)
    return Path(output, f"{report.station.replace('/', '_')}{when * period.dated}.html")


def run(args: argparse.Namespace) -> int:
    since, until = chosen_period(args)
    key = args.key and read_public_key(args.key)
    with Ledger(args.data_dir) as ledger, progress_bar() as bar:
        bar.add_task("Writing the report", total=None)
        period = Period.of(ledger, since, until)
        audit = verify(args.data_dir, key, args.replay, since, until)
        report = Report(args.data_dir, ledger, period)
        html = report.html(audit)
    if args.output == "-":
        sys.stdout.write(html)
    else:
        path = _path(args.output, report, period)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(html, encoding="utf-8")
        print(path)
    if not audit.ok:
        print(*map(plain, audit.lines()), sep="\n", file=sys.stderr)
    return 0 if audit.ok else 1
