"""`monitord check`: check a configuration, and with --live the equipment."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from monitord.cli.output import add_json_flag, plain, print_json
from monitord.cli.ranges import bounded
from monitord.daemon.config import Config, load
from monitord.daemon.inputs import Input, prepare


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG")
    parser.add_argument("--live", action="store_true", help="the pre-sail test: try every source and sink")
    parser.add_argument(
        "--seconds", type=bounded(float, 1, 600), default=10, help="to listen for, at least (default 10)"
    )
    add_json_flag(parser)


def _static(config: Config, inputs: list[Input]) -> Iterator[tuple[str, str, str, str]]:
    for item in inputs:
        detectors = ", ".join(spec.name for spec in item.detectors)
        yield item.settings.name, "configuration", "ok", f"{item.settings.kind}, searched by {detectors}"
        for problem in item.source.problems():
            yield item.settings.name, "configuration", "failed", problem
    profile = f"profile {config.mitigation.load().name}" if config.mitigation else "no mitigation profile"
    yield config.station, "configuration", "ok", f"kept in {config.data_dir}, with {profile}"


def _findings(args: argparse.Namespace) -> Iterator[tuple[str, str, str, str]]:
    config = load(args.config)
    inputs = prepare(config)
    yield from _static(config, inputs)
    if args.live:
        from monitord.daemon.presail import presail
        from monitord.record.data_dir import locked

        # A running daemon holds the sound card and the ports, which would look like their failure.
        with locked(config.data_dir):
            print("Listening to each source...", file=sys.stderr)
            yield from presail(config, inputs, args.seconds)


def run(args: argparse.Namespace) -> int:
    results = Counter[str]()
    for subject, check, result, detail in _findings(args):
        results[result] += 1
        if args.json:
            finding = {"subject": subject, "check": check, "result": result, "detail": detail}
            print_json({"type": "check", "schema": 1, **finding})
        else:
            print(
                plain(f"{result if result == 'ok' else result.upper():<8} {subject}, {check}: {detail}"),
                flush=True,
            )
    print(f"{results['ok']} ok, {results['warning']} warnings, {results['failed']} failed", file=sys.stderr)
    return int(results["failed"] > 0)
