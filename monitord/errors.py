"""The errors that a user can act on. Commands print them without a traceback."""

import re
import shlex
import sys
from importlib import import_module
from types import ModuleType


class MonitordError(Exception):
    """A failed check, or any other fault whose message names its cause."""

    exit_code = 1


class InputError(MonitordError):
    """A recording, table, ledger or stream that cannot be read."""


class UsageError(MonitordError):
    """Bad arguments or configuration."""

    exit_code = 2


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that adds it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        command = shlex.join([sys.executable, "-m", "pip", "install", *_requirements(extra)])
        raise MonitordError(f"{error.name} is not installed; add the [{extra}] extra: {command}") from error


def _requirements(extra: str) -> list[str]:
    """Named one by one, since monitord is on no package index and its source folder may be far away."""
    from importlib.metadata import requires

    found = []
    for requirement, _, marker in (line.partition(";") for line in requires("monitord") or ()):
        if re.search(rf"extra == .{extra}.$", marker):
            if others := re.fullmatch(r"monitord\[(.+)\]", requirement):
                found += [each for other in others[1].split(",") for each in _requirements(other)]
            else:
                found.append(requirement)
    return found
