"""The options that the stages of `monitord openwhistle` share."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from monitord.cli.detectors import add_timing_options, chosen_timing
from monitord.cli.output import progress_bar
from monitord.detect.presets import lookup
from monitord.detect.spec import DetectorSettings
from monitord.errors import require
from monitord.offline.openwhistle.clips import Clip
from monitord.offline.openwhistle.inputs import Inputs, open_inputs
from monitord.offline.openwhistle.labelling import label_inputs

if TYPE_CHECKING:
    from monitord.offline.openwhistle.contours import Tracker
    from monitord.offline.openwhistle.screening import Screened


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


def add_screener_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--detector", default="whistle", metavar="NAME", help="whistle, or one from --config")
    parser.add_argument("--config", type=Path, help="a configuration with your own detectors")


def add_whistle_options(parser: argparse.ArgumentParser) -> None:
    """Where the whistles are, and how they are tracked."""
    add_screener_options(parser)
    add_label_options(parser)
    parser.add_argument("--whole", action="store_true", help="take each recording for one whistle")
    parser.add_argument("--crepe", type=Path, metavar="WEIGHTS", help="track with dolphin CREPE")


def chosen_inputs(args: argparse.Namespace) -> Inputs:
    return open_inputs(args.path, args.subset, chosen_timing(args))


def screened(args: argparse.Namespace, inputs: Inputs) -> Iterator["Screened"]:
    from monitord.offline.openwhistle.screening import screen

    custom: list[DetectorSettings] = []
    if args.config:
        from monitord.daemon.config import load_for_scan

        custom, _ = load_for_scan(args.config)
    detector = lookup(args.detector, custom)
    total_s = None if inputs.kind == "parquet" else sum(clip.duration_s for clip in inputs.clips)
    with progress_bar() as bar:
        yield from screen(inputs, detector, partial(bar.advance, bar.add_task("Screening", total=total_s)))


def chosen_whistles(args: argparse.Namespace, inputs: Inputs) -> list[Clip]:
    from monitord.offline.openwhistle.screening import whistle_rows

    if args.labels:
        labelling = label_inputs(inputs, args.labels, args.label_column)
        return labelling.typed + labelling.untyped
    if args.whole:
        return inputs.by_file()
    if (rows := whistle_rows(inputs)) is not None:
        return rows
    return [call for stretch in screened(args, inputs) for call in stretch.calls]


def chosen_tracker(args: argparse.Namespace) -> "Tracker | None":
    if not args.crepe:
        return None
    require("torch", "encoders")
    from monitord.offline.openwhistle.encoders.crepe import Crepe

    return Crepe(args.crepe).track
