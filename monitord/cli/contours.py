"""`monitord openwhistle contours`: track each whistle's fundamental frequency."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from monitord.cli.output import add_json_flag, plain, print_json, progress_bar, report_problems
from monitord.cli.stages import (
    add_input_options,
    add_whistle_options,
    chosen_inputs,
    chosen_tracker,
    chosen_whistles,
)
from monitord.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("contours.parquet"),
        help="a .parquet file, or a folder for contours.parquet",
    )
    add_whistle_options(parser)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from monitord.detect.pitch import track
    from monitord.offline.openwhistle.contours import COLUMNS, tracked
    from monitord.offline.openwhistle.tables import write_rows

    out = args.out if args.out.suffix.lower() == ".parquet" else args.out / "contours.parquet"
    inputs, tracker = chosen_inputs(args), chosen_tracker(args) or track
    if out.resolve() in {table.resolve() for table in inputs.tables}:
        raise UsageError(f"{out} is the input; choose another --out")
    clips, doubtful = chosen_whistles(args, inputs), list[bool]()

    def rows() -> Iterator[dict[str, Any]]:
        with progress_bar() as bar:
            for whistle, samples, rate_hz in bar.track(
                tracked(clips, tracker), len(clips), description="Tracking"
            ):
                if args.json:
                    low = {"low_confidence": whistle.track.low_confidence}
                    print_json({"type": "contour", **whistle.message(), **low, **whistle.track_cells()})
                yield whistle.row(len(doubtful), samples, rate_hz)
                doubtful.append(whistle.track.low_confidence)

    write_rows(out, COLUMNS, rows())
    print(f"{plain(out)}: contours {len(clips):,}, with low confidence {sum(doubtful):,}", file=sys.stderr)
    return report_problems(inputs.problems)
