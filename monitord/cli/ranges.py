"""Numbers on the command line that have limits."""

import argparse
from collections.abc import Callable
from contextlib import suppress


def bounded(kind: Callable[[str], float], least: float, most: float) -> Callable[[str], float]:
    """An argparse type for an int or a float from `least` to `most`."""

    def number(text: str) -> float:
        with suppress(ValueError):
            if least <= (value := kind(text)) <= most:
                return value
        wanted = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"{text!r} is not {wanted} from {least:,} to {most:,}")

    return number
