"""`monitord init`: write a commented configuration."""

import argparse
import shlex
import sys
from pathlib import Path

from monitord.errors import MonitordError

TEMPLATES = Path(__file__).with_name("templates")
KINDS = ("towed", "piling", "cable")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "kind",
        nargs="?",
        choices=KINDS,
        default="towed",
        help="a towed array (default), a piling buoy or a cable",
    )
    parser.add_argument(
        "path", nargs="?", type=Path, default=Path("monitord.toml"), help="default monitord.toml; - prints it"
    )


def run(args: argparse.Namespace) -> int:
    text = "".join((TEMPLATES / f"{name}.toml").read_text() for name in (args.kind, "outputs"))
    if str(args.path) == "-":
        print(text, end="")
        return 0
    try:
        with args.path.open("x") as file:
            file.write(text)
    except FileExistsError:
        raise MonitordError(
            f"{args.path} is there already, and is left as it is; name another file"
        ) from None
    print(
        f"Wrote {args.path}. Edit it, then: monitord check {shlex.quote(str(args.path))} --live",
        file=sys.stderr,
    )
    return 0
