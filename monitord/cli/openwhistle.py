"""`monitord openwhistle`: the stages from recordings to a scored representation."""

import argparse
from importlib import import_module

STAGES = {
    "corpus": "screen for whistles, and write their sequences as Parquet",
    "contours": "track each whistle's fundamental frequency",
    "categorize": "sort whistles into categories with ARTwarp",
    "pretrain": "teach a Wav2Vec2 the sounds of a corpus, without labels",
    "benchmark": "score representations of whistles with linear probes",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    stages = parser.add_subparsers(dest="stage", metavar="STAGE", required=True)
    for name, summary in STAGES.items():
        import_module(f"monitord.cli.{name}").add_arguments(
            stages.add_parser(name, help=summary, description=summary)
        )


def run(args: argparse.Namespace) -> int:
    return import_module(f"monitord.cli.{args.stage}").run(args)
