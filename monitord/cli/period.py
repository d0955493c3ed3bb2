"""The options that choose a stretch of a watch."""

import argparse
from datetime import UTC, date, datetime, time, timedelta

from monitord.errors import UsageError
from monitord.stream.times import from_datetime, from_iso, to_iso


def _moment(text: str) -> str:
    try:
        return to_iso(from_iso(text.strip().upper().removesuffix("UTC").strip()))
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a time like 2026-05-01 or 2026-05-01T18:00"
        ) from None


def _day(text: str) -> tuple[str, str]:
    today = datetime.now(UTC).date()
    try:
        day = {"today": today, "yesterday": today - timedelta(1)}.get(text.lower()) or date.fromisoformat(
            text
        )
        start = datetime.combine(day, time())
        return to_iso(from_datetime(start)), to_iso(from_datetime(start + timedelta(1)))
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not today, yesterday or a date like 2026-05-01"
        ) from None


def add_period_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("period", "Times are UTC unless they give a zone. The default is all.")
    group.add_argument("--since", type=_moment, metavar="TIME", help="from this time")
    group.add_argument("--until", type=_moment, metavar="TIME", help="up to this time")
    group.add_argument("--day", type=_day, help="one UTC day: today, yesterday or a date")


def chosen_period(args: argparse.Namespace) -> tuple[str | None, str | None]:
    if args.day and (args.since or args.until):
        raise UsageError("give either --day, or --since and --until")
    if args.since and args.until and args.since >= args.until:
        raise UsageError(f"--until {args.until} is not after --since {args.since}")
    return args.day or (args.since, args.until)
