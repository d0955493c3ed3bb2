"""`monitord demo`: the real daemon on a simulated sea, with a real subscriber."""

import argparse
import asyncio
import contextlib
import logging
import math
import shutil
import socket
import sys
import tempfile
from functools import partial
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from monitord.cli.init import TEMPLATES
from monitord.cli.output import add_json_flag, print_json
from monitord.cli.run import stop_on_signals
from monitord.errors import UsageError

if TYPE_CHECKING:
    from monitord.daemon.config import Config
    from monitord.publish.client import Subscriber

_DRAIN_S = 10.0

say = partial(print, flush=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds", type=float, default=50, help="of simulated time (default 50); 0 is until Ctrl-C"
    )
    parser.add_argument("--speed", type=float, default=1, help="simulated seconds for each real one")
    parser.add_argument("--port", type=int, default=0, help="the console's (default: any free one)")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep the configuration and the watch in a new folder"
    )
    add_json_flag(parser)


def _configure(folder: Path, args: argparse.Namespace) -> "Config":
    from monitord.daemon.config import load

    with socket.create_server(("127.0.0.1", 0)) as free:
        values = {"speed": args.speed, "zmq_port": free.getsockname()[1], "http_port": args.port}
    values["duration"] = f"duration_s = {args.seconds}" if args.seconds else ""
    shutil.copy(TEMPLATES / "demo-profile.toml", folder)
    (folder / "demo.toml").write_text(Template((TEMPLATES / "demo.toml").read_text()).substitute(values))
    return load(folder / "demo.toml")


async def _show(subscriber: "Subscriber", as_json: bool) -> None:
    """Until the seal or last status with which the daemon leaves."""
    from monitord.publish.lines import BOOKKEEPING, describe

    async for message in subscriber:
        if message.get("offline"):
            return
        if as_json:
            print_json(message)
        elif message["type"] not in BOOKKEEPING:
            say(describe(message))


async def _watch(config: "Config", stop: asyncio.Event, as_json: bool) -> int:
    from monitord.daemon.run import keep_watch
    from monitord.publish.client import Subscriber

    note = partial(say, file=sys.stderr if as_json else sys.stdout)
    async with Subscriber(config.zmq.bind, after_seq=0, silence_s=math.inf) as subscriber:
        shown = asyncio.create_task(_show(subscriber, as_json))
        try:
            code = await keep_watch(
                config,
                stop,
                lambda url: note(f"\nConsole: {url}\nA subscriber on {config.zmq.bind} receives:\n"),
            )
            await asyncio.wait([shown], timeout=_DRAIN_S)
        finally:
            shown.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await shown
    return code


def run(args: argparse.Namespace) -> int:
    if not (0 < args.speed <= 100 and 0 <= args.seconds < math.inf):
        raise UsageError("--speed lies above 0 and up to 100, and --seconds is 0 or more")
    note = partial(say, file=sys.stderr if args.json else sys.stdout)
    note("This sea is SIMULATED: dolphins and a fin whale pass four hydrophones and 6 km of fibre.")
    note(
        "The daemon is the real one. Its waits are cut to seconds. A first start compiles for a minute or so."
    )
    logging.getLogger("monitord").setLevel(logging.WARNING)
    with contextlib.ExitStack() as stack:
        folder = args.keep or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="monitord-demo-")))
        if args.keep:
            folder.mkdir(parents=True)
        config = _configure(folder, args)

        async def watch() -> int:
            return await _watch(config, stop_on_signals(), args.json)

        code = asyncio.run(watch())
        from monitord.offline.verify import verify

        note("\nThe watch has ended. `monitord verify` now replays its archive:\n")
        verdict = verify(config.data_dir)
        note(*verdict.lines(), sep="\n")
    note("\nNext: `monitord scan FILE --detector whistle`, or `monitord init` for a watch of your own.")
    return code or int(not verdict.ok)
