"""`monitord verify`: audit a watch."""

import argparse
from pathlib import Path

from monitord.cli.output import add_json_flag, plain, print_json, progress_bar
from monitord.offline.verify import verify
from monitord.record.certificates import read_public_key
from monitord.stream.times import from_iso, to_iso


def utc_time(text: str) -> str:
    return to_iso(from_iso(text))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dir", type=Path, metavar="DIR", help="the data_dir of a watch")
    parser.add_argument("--key", help="the station's public key, as a station.pub file or in hex")
    parser.add_argument(
        "--head", metavar="HASH", help="a heartbeat's head, kept elsewhere, that must be in the chain"
    )
    parser.add_argument(
        "--since", type=utc_time, metavar="TIME", help="only spans that start from this UTC time"
    )
    parser.add_argument(
        "--until", type=utc_time, metavar="TIME", help="only spans that start before this UTC time"
    )
    parser.add_argument(
        "--no-replay", action="store_true", help="hash the samples, but do not search them again"
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    key = args.key and read_public_key(args.key)
    with progress_bar() as bar:
        bar.add_task("Auditing", total=None)
        verdict = verify(
            args.dir, key, not args.no_replay, args.since, args.until, hash_samples=True, head=args.head
        )
    if args.json:
        print_json(verdict.message())
    else:
        print(*map(plain, verdict.lines()), sep="\n")
    return 0 if verdict.ok else 1
