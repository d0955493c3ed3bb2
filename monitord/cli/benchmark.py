"""`monitord openwhistle benchmark`: score representations with linear probes."""

import argparse
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from monitord.cli.output import add_json_flag, plain, print_json, print_table, progress_bar, report_problems
from monitord.cli.stages import add_input_options, add_label_options, chosen_inputs
from monitord.errors import UsageError, require
from monitord.offline.openwhistle import published, tasks
from monitord.offline.openwhistle.labelling import label_inputs
from monitord.record.messages import Message

if TYPE_CHECKING:
    from monitord.offline.openwhistle.benchmark import Benchmark


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    add_label_options(parser)
    parser.add_argument(
        "--task",
        choices=("classification", "detection"),
        default="classification",
        help="default: classification",
    )
    parser.add_argument(
        "--representation",
        "--representations",
        action="append",
        metavar="NAME",
        help="spectral, mfcc, spectrogram and contour (the default four), aves-core, aves-bio, biolingual, "
        "openwhistle, a Transformers model, an .onnx file or a pretrain folder; repeat it, or use commas",
    )
    parser.add_argument(
        "--choose-by",
        choices=("macro_f1", "accuracy"),
        default="macro_f1",
        help="what picks C in classification: the authors' code (default), or their paper",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("confusion"),
        metavar="DIR",
        help="for the pictures (default: confusion)",
    )
    parser.add_argument(
        "--export", type=Path, metavar="FILE", help="save the probe on contour, for whistle_types"
    )
    parser.add_argument(
        "--cache", type=Path, metavar="DIR", help="for embeddings (default: your cache folder)"
    )
    parser.add_argument("--no-cache", action="store_true", help="neither read nor keep embeddings")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from monitord.offline.openwhistle.benchmark import Benchmark
    from monitord.offline.openwhistle.representations import Cache

    require("sklearn", "openwhistle")
    names = _names(args)
    inputs = chosen_inputs(args)
    task = getattr(tasks, args.task)(inputs, label_inputs(inputs, args.labels, args.label_column))
    folder = None if args.no_cache else args.cache or user_cache_path("monitord")
    results = []
    with closing(Cache(folder)) as cache:
        benchmark = Benchmark(task, cache, args.choose_by, args.out, args.export, inputs.clips)
        for name in names:
            with progress_bar() as bar:
                step = partial(bar.advance, bar.add_task("Embedding", total=len(task.clips)))
                results.append(benchmark.run(name, step))
            if args.json:
                print_json(results[-1])
    if not args.json:
        _print(benchmark, results)
    for result in results:
        name, notes = plain(result["representation"]), sys.stderr if args.json else sys.stdout
        if result["type"] == "not_run":
            print(f"{name}: not run: {plain(result['reason'])}", file=notes)
        elif result["heard_test_sessions"]:
            print(f"{name} was pretrained on test sessions, so its score is not held out", file=notes)
    return report_problems(inputs.problems) or int(all(result["type"] == "not_run" for result in results))


def _names(args: argparse.Namespace) -> list[str]:
    from monitord.offline.openwhistle.representations import DEFAULTS, KNOWN

    given = [[text] if Path(text).exists() else text.split(",") for text in args.representation or DEFAULTS]
    names = [name.strip() for group in given for name in group if name.strip()]
    names = list(dict.fromkeys(name.lower() if name.lower() in KNOWN else name for name in names))
    if args.export and (args.task != "classification" or "contour" not in names):
        raise UsageError("--export saves the classification probe on contour, so it needs both")
    if args.export and args.export.exists() and args.export.suffix.lower() != ".json":
        raise UsageError(f"--export would replace {args.export}; name a .json file")
    return names


def _print(benchmark: "Benchmark", results: list[Message]) -> None:
    task, titles, theirs = benchmark.task, benchmark.titles, published.figures(benchmark.task.name)
    sizes = (
        f"{split} {len(task.rows(split)):,} ({len(names)})" for split, names in benchmark.sessions().items()
    )
    print(f"{task.name} of {len(task.types)} types; clips (sessions): {', '.join(sizes)}\n")
    ours = {"chance": [*(f"{benchmark.chance[key]:.1f}" for key in titles), None]}
    for result in results:
        scores = [f"{result[key]:.1f} ± {result[f'{key}_std']:.1f}" for key in titles if key in result]
        ours[result["representation"]] = [*(scores or ["not run"] * len(titles)), result.get("c")]
    rows = [
        [
            name,
            *ours.get(name, [None] * (len(titles) + 1)),
            ", ".join(f"{score:g} {titles[key]}" for key, score in theirs.get(name, {}).items()) or None,
        ]
        for name in ours | theirs
    ]
    print_table(["representation", *(f"{title} %" for title in titles.values()), "C", "published*"], rows)
    print(f"\n* The authors' figures on their own recordings, not rerun here: {published.SOURCE}.")
    print(f"Confusion matrices are in {plain(benchmark.pictures)}.")
