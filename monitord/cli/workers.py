"""The options by which a command spreads its work."""

import argparse


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 1024:
        raise argparse.ArgumentTypeError(f"give a whole number from 1 to 1024, not {text!r}")
    return int(text)


def add_worker_options(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=_count, metavar="N", help="cores to use (default: all)")
    where.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on a Dask cluster, such as tcp://head:8786"
    )
