"""`monitord openwhistle pretrain`: teach a Wav2Vec2 the sounds of a corpus, without labels."""

import argparse
from dataclasses import replace
from pathlib import Path

from monitord.cli.output import add_json_flag, plain, print_json, report_problems
from monitord.cli.ranges import bounded
from monitord.cli.stages import add_input_options, add_label_options, chosen_inputs
from monitord.errors import UsageError, require
from monitord.offline.openwhistle.pretrain.holdout import held_out
from monitord.offline.openwhistle.pretrain.presets import PRESETS
from monitord.record.messages import Message

_CHANGES = ("steps", "learning_rate", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument(
        "--out", metavar="DIR", type=Path, required=True, help="the model's folder; a run there is resumed"
    )
    parser.add_argument("--preset", choices=PRESETS, default="small", help="default: small")
    parser.add_argument(
        "--steps", type=bounded(int, 0, 10**8), help="in place of the preset's; 0 gives the untrained model"
    )
    parser.add_argument(
        "--learning-rate", type=bounded(float, 1e-9, 1), metavar="RATE", help="in place of the preset's"
    )
    parser.add_argument("--seed", type=bounded(int, 0, 2**32), help="default: 42")
    add_label_options(parser)
    parser.add_argument("--labelled", metavar="PATH", help="the benchmark's PATH, where it is another")
    parser.add_argument("--all-sessions", action="store_true", help="hold no session out")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    changes = {key: value for key in _CHANGES if (value := getattr(args, key)) is not None}
    if args.all_sessions and (args.labels or args.labelled):
        raise UsageError("--all-sessions holds nothing out, so it takes no labels")
    if args.out.exists() and not args.out.is_dir():
        raise UsageError(f"--out {args.out} is not a folder")
    inputs = labelled = chosen_inputs(args)
    if args.labelled:
        labelled = chosen_inputs(argparse.Namespace(**vars(args) | {"path": args.labelled, "subset": None}))
    if args.all_sessions:
        clips = [replace(clip, split="train") for clip in inputs.clips]
    else:
        clips = held_out(inputs, labelled, args.labels, args.label_column)
    for module in ("torch", "accelerate", "transformers"):
        require(module, "encoders")
    from monitord.offline.openwhistle.pretrain.run import pretrain

    for message in pretrain(clips, replace(PRESETS[args.preset], **changes), args.out):
        if args.json:
            print_json(message)
        else:
            print(_line(message), flush=True)
    return report_problems(inputs.problems)


def _line(message: Message) -> str:
    line = f"{plain(message['model'])}: step {message['step']:,} of {message['steps']:,}"
    if message["loss"] is not None:
        line += f", loss {message['loss']:.3f}"
    if message["accuracy"] is not None:
        line += f", held-out accuracy {message['accuracy']:.1f} % (chance {message['chance']:.1f} %)"
    return line
