"""The options by which a command chooses detectors and reads times from file names."""

import argparse
from pathlib import Path

from pydantic import ValidationError

from monitord.detect.presets import BANKS, SCREENERS, lookup
from monitord.detect.spec import ArraySettings, DetectorSettings
from monitord.errors import UsageError
from monitord.settings import explain, nearest
from monitord.sources.catalogue import Timing


def add_detector_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--detector",
        action="append",
        required=True,
        metavar="NAME",
        help=f"{', '.join([*BANKS, *SCREENERS])}, or one from --config; repeat it for several",
    )
    parser.add_argument("--config", type=Path, help="a configuration with your own detectors or an array")
    parser.add_argument("--source", help="the source in --config whose array geometry applies")


def add_timing_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timezone", help="the zone of times in file names, such as Europe/Oslo (default UTC)"
    )
    parser.add_argument(
        "--name-pattern", help="how your file names give the time, such as %%Y%%m%%d-%%H%%M%%S"
    )


def chosen_timing(args: argparse.Namespace) -> Timing:
    given = {"timezone": args.timezone, "name_pattern": args.name_pattern}
    try:
        return Timing.model_validate({key: value for key, value in given.items() if value})
    except ValidationError as error:
        raise UsageError(explain(error)) from None


def chosen_detectors(args: argparse.Namespace) -> tuple[list[DetectorSettings], ArraySettings | None]:
    names = list(dict.fromkeys(args.detector))
    if not args.config:
        if args.source:
            raise UsageError("--source needs --config")
        return [lookup(name) for name in names], None
    from monitord.daemon.config import load_for_scan

    custom, arrays = load_for_scan(args.config)
    if args.source and args.source not in arrays:
        hint = f"; the nearest is {nearest(args.source, list(arrays))!r}" if arrays else ""
        raise UsageError(f"{args.config} has no source {args.source!r} with an array{hint}")
    if len(arrays) > 1 and not args.source:
        raise UsageError(f"{args.config} has several arrays; choose with --source: {', '.join(arrays)}")
    return [lookup(name, custom) for name in names], arrays.get(args.source or next(iter(arrays), ""))
