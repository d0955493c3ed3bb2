"""`monitord verify`: audit a watch."""

import argparse
from pathlib import Path

from monitord.cli.output import add_json_flag, plain, print_json, progress_bar
from monitord.cli.period import add_period_arguments, chosen_period
from monitord.cli.workers import add_worker_options
from monitord.offline.verify import verify
from monitord.record.certificates import read_public_key


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dir", type=Path, metavar="DIR", help="the data_dir of a watch")
    parser.add_argument("--key", help="the station's public key, as a station.pub file or in hex")
    parser.add_argument(
        "--head", metavar="HASH", help="a heartbeat's head, kept elsewhere, that must be in the chain"
    )
    parser.add_argument(
        "--no-replay", action="store_true", help="hash the samples, but do not search them again"
    )
    add_period_arguments(parser)
    add_worker_options(parser)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    since, until = chosen_period(args)
    key = args.key and read_public_key(args.key)
    with progress_bar() as bar:
        bar.add_task("Auditing", total=None)
        verdict = verify(
            args.dir,
            key,
            not args.no_replay,
            since,
            until,
            hash_samples=True,
            head=args.head,
            jobs=args.jobs,
            scheduler=args.scheduler,
        )
    if args.json:
        print_json(verdict.message())
    else:
        print(*map(plain, verdict.lines()), sep="\n")
    return 0 if verdict.ok else 1
