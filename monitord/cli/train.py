"""`monitord train`: train a screener from a recipe, or make a template from a labelled clip."""

import argparse
import logging
import os
from pathlib import Path

from monitord.cli import vgg16
from monitord.cli.output import add_json_flag, plain, print_json, progress_bar
from monitord.cli.ranges import bounded
from monitord.errors import UsageError, require

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", metavar="RECIPE", help="whistle, right-upcall, a file, vgg16 or template")
    parser.add_argument("clip", metavar="CLIP", type=Path, nargs="?", help="after 'template': a recording")
    parser.add_argument("--out", type=Path, required=True, help="the .onnx model or .wav template to write")
    add_json_flag(parser)
    model = parser.add_argument_group("for a model")
    model.add_argument("--data", metavar="DIR", type=Path, help="the data folder (default: the recipe's)")
    model.add_argument("--steps", type=int, help="in place of the recipe's")
    model.add_argument("--seed", type=bounded(int, 0, 2**32), help="in place of the recipe's")
    template = parser.add_argument_group("for a template")
    template.add_argument("--labels", metavar="TABLE", type=Path, help="default: those beside the clip")
    template.add_argument("--label", metavar="NAME", action="append", default=[], help="the calls' label")
    template.add_argument("--span", metavar="S", type=float, nargs=2, help="a call's start and end")
    template.add_argument("--band", metavar="HZ", type=float, nargs=2, help="its low and high")
    template.add_argument("--channel", type=int, help="default: 0")
    vgg16.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    template = args.what == "template"
    suffix, kind = (".wav", "a template") if template else (".onnx", "a model")
    for option in ("data", "steps", "seed") if template else ("clip", "labels", "span", "band", "channel"):
        if getattr(args, option) is not None:
            raise UsageError(f"{'CLIP' if option == 'clip' else '--' + option} is not for {kind}")
    for option in ("steps",) if args.what == "vgg16" else vgg16.OPTIONS:
        if getattr(args, option) is not None:
            raise UsageError(f"--{option.replace('_', '-')} is not for {args.what}")
    if args.out.suffix.lower() != suffix or args.out.is_dir() or not os.access(args.out.parent, os.W_OK):
        raise UsageError(f"--out {args.out}: name a {suffix} file in a folder that exists and can be written")
    {"template": _template, "vgg16": vgg16.run}.get(args.what, _model)(args)
    return 0


def _model(args: argparse.Namespace) -> None:
    from monitord.offline.train import recipe as recipes

    changes = {key: getattr(args, key) for key in ("steps", "seed") if getattr(args, key) is not None}
    recipe = recipes.load(args.what, **changes)
    if args.data is None and not Path(args.what).is_file():
        raise UsageError(f"say with --data where the recordings for {args.what} are")
    for module in ("torch", "onnx"):
        require(module, "train")
    from monitord.offline.train.build import build

    steps, losses = recipe.training.steps * recipe.training.members, []
    with progress_bar() as bar:
        task = bar.add_task("Training", total=steps)

        def on_step(loss: float) -> None:
            bar.advance(task)
            losses.append(loss)
            if bar.disable and len(losses) % 1000 == 0:
                log.info("step %d of %d, loss %.3f", len(losses), steps, sum(losses[-1000:]) / 1000)

        figures = build(recipe, args.data or Path(args.what).parent, args.out, on_step)
    if args.json:
        for result in figures:
            print_json(result | {"model": str(args.out)})
    else:
        print(args.out.with_suffix(".md").read_text(encoding="utf-8"), end="")


def _template(args: argparse.Namespace) -> None:
    from monitord.offline.train.template import clearest, labelled_calls

    if args.clip is None:
        raise UsageError("name the clip: monitord train template CLIP --out TEMPLATE.wav")
    if args.out.resolve() == args.clip.resolve():
        raise UsageError("--out would overwrite the clip")
    for option in ("span", "band"):
        if (pair := getattr(args, option)) and not 0 <= pair[0] < pair[1] < 1e9:
            raise UsageError(f"--{option} is two numbers from 0 up, the lower first")
    calls = labelled_calls(args.clip, args.labels, args.label, args.span, args.band)
    made = clearest(args.clip, calls, args.channel or 0)
    made.write(args.out)
    duration_s = len(made.samples) / made.rate_hz
    if args.json:
        span = {"start_s": made.start_s, "end_s": made.start_s + duration_s}
        print_json({"type": "template", "schema": 1, "file": str(args.out), **span, "snr_db": made.snr_db})
    else:
        print(
            f"{plain(args.out)}: {duration_s:.2f} s from {made.start_s:.2f} s, {made.snr_db:.0f} dB above "
            f"the noise; the clearest of {len(calls)}"
        )
