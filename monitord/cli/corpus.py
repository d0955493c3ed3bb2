"""`monitord openwhistle corpus`: screen for whistles, and write their sequences."""

import argparse
from pathlib import Path
from typing import Any

from monitord.cli.output import add_json_flag, print_json, print_table, report_problems
from monitord.cli.ranges import bounded
from monitord.cli.stages import (
    add_input_options,
    add_screener_options,
    chosen_inputs,
    screened,
)
from monitord.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument("--out", type=Path, default=Path("corpus"), metavar="DIR", help="default: corpus")
    add_screener_options(parser)
    seconds: dict[str, Any] = {"type": bounded(float, 0, 1800), "metavar": "S"}
    parser.add_argument("--join-s", **seconds, default=6.0, help="join segments less far apart (default 6)")
    parser.add_argument("--min-s", **seconds, default=0.0, help="drop shorter sequences (default 0)")
    parser.add_argument("--max-s", **seconds, default=300.0, help="join up to this length (default 300)")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from monitord.offline.openwhistle.corpus import STATISTICS, Corpus, Joining

    if args.min_s > args.max_s:
        raise UsageError("--min-s is above --max-s")
    if any(args.out.glob("data/*.parquet")) and (
        not (args.out / STATISTICS).exists() or Path(args.path).resolve().is_relative_to(args.out.resolve())
    ):
        raise UsageError(f"{args.out} holds a dataset that would be replaced; choose another --out")
    inputs, corpus = chosen_inputs(args), Corpus(args.out, Joining(args.join_s, args.min_s, args.max_s))
    statistics = corpus.write(screened(args, inputs))
    if args.json:
        for message in [*corpus.sequences, statistics]:
            print_json(message)
    else:
        print_table(["corpus", str(args.out)], [pair for pair in statistics.items() if pair[0] != "type"])
    return report_problems(inputs.problems)
