"""Importing this compiles or loads the kernels that most tests need."""

from fractions import Fraction

from monitord.detect.presets import lookup, resolve
from monitord.pipeline.search import find_calls
from monitord.stream.blocks import Format
from tests.watches import RATE, sea

for dtype in ("int16", "int32", "float32"):
    for name, rate, channels, medium in [
        ("fin-20hz", RATE, 1, "water"),
        ("fin-20hz", 200, 40, "fibre"),
        ("whistle", 48_000, 1, "water"),
    ]:
        positions_m = tuple(32.0 * channel for channel in range(channels)) if medium == "fibre" else None
        fmt = Format(Fraction(rate), channels, dtype, medium=medium, positions_m=positions_m)
        find_calls((3000 * sea(8, [4], channels, rate)).astype(dtype), fmt, resolve(lookup(name), fmt))
