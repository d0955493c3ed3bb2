"""The `zmq` source: a JSON header and raw samples, for hardware that has no source of its own."""

import time
from functools import lru_cache
from typing import Literal

import numpy as np
from pydantic import Field

from monitord.errors import InputError
from monitord.settings import Settings
from monitord.sources.fibre import evenly, exact_rate, fibre_format
from monitord.sources.subscriber import MAX_HEADER_BYTES, Packet, Subscriber, samples_in
from monitord.sources.timing import FIRST_NS, LAST_NS
from monitord.stream.blocks import Capture, Format


class _Header(Settings):
    rate_hz: float = Field(gt=0)
    channels: int
    dtype: Literal["int16", "int32", "float32", "float64"]
    frame: int | None = Field(None, ge=0, lt=2**63)
    time_ns: int | None = Field(None, ge=FIRST_NS, lt=LAST_NS)
    bits: int | None = Field(None, ge=8, le=32)
    spacing_m: float | None = Field(None, gt=0, lt=1e6)
    start_m: float = Field(0.0, gt=-1e9, lt=1e9)


@lru_cache(maxsize=4)
def _format(header: _Header) -> Format:
    rate_hz, dtype = exact_rate(1 / header.rate_hz), np.dtype(header.dtype)
    if header.spacing_m:
        return fibre_format(
            rate_hz, header.channels, dtype, evenly(header.start_m, header.spacing_m, header.channels)
        )
    if dtype.kind == "f":
        return Format(rate_hz, header.channels, header.dtype)
    full_scale = 2 ** (min(header.bits or 32, 8 * dtype.itemsize) - 1)
    return Format(
        rate_hz, header.channels, header.dtype, 1 / full_scale, full_scale - max(full_scale >> 23, 1)
    )


class Frames(Subscriber):
    # Glue code usually reads the time from a computer's clock when a buffer arrives.
    jitter_s = 0.05

    def decode(self, parts: list[memoryview]) -> Packet:
        if len(parts) != 2:
            raise InputError(f"a message of {len(parts)} parts, not a header and samples")
        if len(parts[0]) > MAX_HEADER_BYTES:
            raise InputError(
                f"a header of {len(parts[0]):,} bytes; the limit is {MAX_HEADER_BYTES >> 20} MiB"
            )
        header = _Header.model_validate_json(bytes(parts[0]))
        fmt = _format(header.model_copy(update={"frame": None, "time_ns": None}))
        samples = samples_in(parts[1], fmt)
        if header.time_ns is not None:
            return Packet(Capture(samples, fmt, header.time_ns), header.frame)
        length_ns = fmt.nanoseconds(len(samples))
        return Packet(
            Capture(samples, fmt, time.time_ns() - length_ns, time.monotonic_ns() - length_ns), header.frame
        )
