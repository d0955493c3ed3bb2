"""`monitord train vgg16`: train OpenWhistle's screener, or convert its authors' checkpoint."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from monitord.cli.output import print_json
from monitord.cli.ranges import bounded
from monitord.errors import UsageError, require

if TYPE_CHECKING:
    from monitord.offline.openwhistle.vgg.build import Data

log = logging.getLogger(__name__)

OPTIONS = ("weights", "recipe", "windows", "epochs", "freeze", "learning_rate")
WINDOWS = 8000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for vgg16, whose --data may also be the authors' CNN dataset")
    group.add_argument("--weights", metavar="NAME", help="imagenet (default), openwhistle, or a file")
    group.add_argument("--recipe", metavar="FILE", help="the recordings and their split (default: whistle)")
    group.add_argument(
        "--windows", type=bounded(int, 8, 10**6), help=f"to draw from the recordings (default: {WINDOWS})"
    )
    group.add_argument("--epochs", type=bounded(int, 1, 10**4), help="at most (default: 50)")
    group.add_argument("--freeze", type=int, choices=range(6), help="blocks left as they are (default: 0)")
    group.add_argument("--learning-rate", type=bounded(float, 1e-9, 1), metavar="RATE", help="default: 1e-5")


def run(args: argparse.Namespace) -> None:
    chosen = {key: getattr(args, key) for key in ("epochs", "learning_rate", "freeze", "seed")}
    chosen = {key: value for key, value in chosen.items() if value is not None}
    if not (args.data or args.recipe) and (chosen or args.windows or not args.weights):
        raise UsageError("say with --data what to train on, or give only --weights to convert a checkpoint")
    for module in ("torch", "onnx"):
        require(module, "encoders")
    from monitord.offline.openwhistle.vgg.build import build
    from monitord.offline.openwhistle.vgg.fit import Schedule

    for message in build(args.weights or "imagenet", _data(args), Schedule(**chosen), args.out):
        if args.json:
            print_json(message)
        elif message["type"] == "epoch":
            log.info("epoch %(epoch)d, loss %(loss).3f, validation loss %(validation_loss).3f", message)
    if not args.json:
        print(args.out.with_suffix(".md").read_text(encoding="utf-8"), end="")


def _data(args: argparse.Namespace) -> "Data | None":
    from monitord.offline.openwhistle.datasets import HUB_NAME, tables_in
    from monitord.offline.openwhistle.inputs import open_inputs
    from monitord.offline.openwhistle.vgg.build import Dataset, Recordings
    from monitord.offline.train import recipe as recipes

    if not (args.data or args.recipe):
        return None
    tabled = not args.recipe and (HUB_NAME.fullmatch(args.data.as_posix()) or tables_in(args.data, None))
    if tabled and (inputs := open_inputs(args.data)).kind == "parquet":
        if args.windows:
            raise UsageError("--windows is for recordings; a dataset is trained on whole")
        return Dataset(args.data.name, inputs.clips)
    folder = args.data or Path(args.recipe).parent
    return Recordings(recipes.load(args.recipe or "whistle"), folder, args.windows or WINDOWS)
