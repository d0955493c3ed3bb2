"""`monitord export`: a ledger in another format."""

import argparse
import sys
from pathlib import Path

from monitord.record.ledger import Ledger


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data_dir", type=Path, metavar="DIR", help="the data_dir of a watch")
    parser.add_argument("--format", required=True, choices=["jsonl"])


def run(args: argparse.Namespace) -> int:
    with Ledger(args.data_dir) as ledger:
        sys.stdout.writelines(f"{row.body}\n" for row in ledger.rows())
    sys.stdout.flush()
    return 0
