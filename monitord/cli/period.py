"""The options that choose a stretch of a watch."""

import argparse
import re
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


def _last(text: str) -> tuple[str, str]:
    units = {"m": "minutes", "min": "minutes", "h": "hours", "d": "days"}
    if not (match := re.fullmatch(r"([1-9][0-9]{0,3}) ?(m|min|h|d)", text.strip().lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a length like 90m, 12h or 7d")
    now = datetime.now(UTC)
    start = now - timedelta(**{units[match[2]]: int(match[1])})
    return to_iso(from_datetime(start)), to_iso(from_datetime(now))


def add_period_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("period", "Times are UTC unless they give a zone. The default is all.")
    group.add_argument("--since", type=_moment, metavar="TIME", help="from this time")
    group.add_argument("--until", type=_moment, metavar="TIME", help="up to this time")
    group.add_argument("--day", type=_day, help="one UTC day: today, yesterday or a date")
    group.add_argument("--last", type=_last, metavar="LENGTH", help="up to now: 90m, 12h or 7d")


def chosen_period(args: argparse.Namespace) -> tuple[str | None, str | None]:
    if [bool(args.day), bool(args.last), bool(args.since or args.until)].count(True) > 1:
        raise UsageError("give one of --day, --last, or --since and --until")
    if args.since and args.until and args.since >= args.until:
        raise UsageError(f"--until {args.until} is not after --since {args.since}")
    return args.day or args.last or (args.since, args.until)
