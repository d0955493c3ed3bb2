"""Imported once by the fork server, so that each daemon that is to be killed starts at once."""

import sys
from fractions import Fraction

import monitord.daemon.run  # noqa: F401
from monitord.cli import main
from monitord.detect.presets import lookup, resolve
from monitord.pipeline.search import find_calls
from monitord.stream.blocks import Format
from tests.watches import RATE, sea

for dtype in ("int16", "float32"):
    fmt = Format(Fraction(RATE), 1, dtype)
    find_calls((3000 * sea(20, [9])).astype(dtype), fmt, resolve(lookup("fin-20hz"), fmt))


def run(config):
    sys.exit(main(["run", str(config)]))
