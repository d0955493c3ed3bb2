"""The errors that a user can act on. Commands print them without a traceback."""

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
        raise MonitordError(
            f'{error.name} is not installed; in the monitord source folder, run: pip install ".[{extra}]"'
        ) from error
