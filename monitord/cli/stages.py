"""The options that the stages of `monitord openwhistle` share."""

import argparse
import sys
from pathlib import Path

from monitord.cli.detectors import add_timing_options, chosen_timing
from monitord.cli.output import plain
from monitord.offline.openwhistle.inputs import Inputs, open_inputs


def add_input_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        metavar="PATH",
        help="a watch's data_dir, recordings, a Parquet dataset, or dolphinteam/NAME[@REVISION] on the Hub",
    )
    parser.add_argument("--subset", help="of a dataset, such as unbalanced (default: balanced, or default)")
    add_timing_options(parser)


def add_label_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--labels",
        type=Path,
        metavar="FILE",
        help="a CSV of file,start_s,end_s,label,session, a Raven table, or a data_dir for its reviews",
    )
    parser.add_argument("--label-column", metavar="NAME", help="the column that holds the type")


def chosen_inputs(args: argparse.Namespace) -> Inputs:
    return open_inputs(args.path, args.subset, chosen_timing(args))


def report_problems(inputs: Inputs) -> int:
    """The exit code of a stage that has done what it could."""
    for problem in inputs.problems:
        print(f"monitord: {plain(problem)}", file=sys.stderr)
    return 1 if inputs.problems else 0
