"""The options by which a command spreads its work."""

import argparse

from monitord.cli.ranges import bounded


def add_worker_options(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=bounded(int, 1, 1024), metavar="N", help="cores to use (default: all)")
    where.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on a Dask cluster, such as tcp://head:8786"
    )
