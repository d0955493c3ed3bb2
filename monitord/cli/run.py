"""`monitord run`: keep watch."""

import argparse
import asyncio
import signal
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG")


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # Respect nohup.
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def _watch(path: Path) -> int:
    stop = stop_on_signals()  # Before the slow imports, so that an early stop is a clean one too.
    from monitord.daemon.config import load

    config = load(path)
    from monitord.daemon.run import keep_watch

    return await keep_watch(config, stop)


def run(args: argparse.Namespace) -> int:
    return asyncio.run(_watch(args.config))
