"""The `monitord` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import io
import logging
import os
import sys
from importlib import import_module

from monitord.errors import MonitordError

COMMANDS = {
    "demo": "run a watch on a simulated sea",
    "init": "write a commented configuration",
    "check": "check a configuration, and with --live the equipment",
    "devices": "list the sound cards",
    "run": "keep watch",
    "listen": "print a station's alerts as they come",
    "log": "add an operator's record to a running watch",
    "scan": "search recordings for calls",
    "search": "find everything like a clip",
    "verify": "audit a watch: did it miss one?",
    "report": "write a printable report of a watch",
    "export": "write a ledger in another format",
    "evaluate": "score a detector against labels",
    "train": "train a screener, or make a template from a clip",
    "openwhistle": "run a stage of the OpenWhistle benchmark",
}


def parser_for(argv: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="monitord", description="Passive acoustic monitor.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        # Only the command that is asked for is imported, so that --help is instant.
        if argv[:1] == [name]:
            module = import_module(f"monitord.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(handler=module.run)
    return parser


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    args = parser_for(argv).parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name must not stop a command in an ASCII locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(levelname)s %(message)s")
    logging.getLogger("monitord").setLevel(logging.INFO)
    try:
        return args.handler(args)
    except MonitordError as error:
        print(f"monitord: {error}", file=sys.stderr)
        return error.exit_code
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        print(f"monitord: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        sys.stdout.flush()
        os._exit(130)  # A plain exit would wait for each worker to finish its task.
