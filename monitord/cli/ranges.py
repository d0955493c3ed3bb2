"""Numbers on the command line that have limits."""

import argparse
from collections.abc import Callable


def bounded(kind: Callable[[str], float], least: float, most: float) -> Callable[[str], float]:
    """An argparse type for an int or a float from `least` to `most`."""

    def number(text: str) -> float:
        if not least <= (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least:,} to {most:,}")
        return value

    return number
