"""The `optodas` source: the live stream of an ASN OptoDAS interrogator."""

from contextlib import suppress
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from monitord.errors import InputError
from monitord.sources.fibre import evenly, exact_rate, fibre_format, metres
from monitord.sources.subscriber import (
    MAX_HEADER_BYTES,
    MAX_MESSAGE_BYTES,
    Packet,
    Subscriber,
    SubscriberSettings,
    samples_in,
)
from monitord.sources.timing import LAST_NS, believable
from monitord.stream.blocks import Capture, Format

_TYPES = {"short": "int16", "int": "int32", "long": "int64", "float": "float32", "double": "float64"}
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
_TIME_BYTES = 8


class _Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False, defer_build=True)


class _Region(_Message):
    roi_start: int = Field(ge=0, lt=2**31)
    roi_end: int = Field(ge=0, lt=2**31)
    roi_dec: int = Field(ge=1, lt=2**31)

    @property
    def channels(self) -> int:
        return max((self.roi_end - self.roi_start) // self.roi_dec + 1, 0)


class _Header(_Message):
    bytes_per_package: int
    n_packages_per_message: int = Field(ge=1)
    n_channels: int
    data_type: Literal["short", "int", "long", "float", "double"]
    dt: float
    dt_unit: Literal["s", "ms", "us"] = "s"
    dx: float = Field(gt=0, lt=1e6)
    dx_unit: str = "m"
    roi_table: list[_Region] = Field(min_length=1, max_length=100)

    def format(self) -> Format:
        if sum(region.channels for region in self.roi_table) != self.n_channels:
            raise InputError(f"the regions do not add up to {self.n_channels} channels")
        indexes = np.concatenate([evenly(r.roi_start, r.roi_dec, r.channels) for r in self.roi_table])
        rate_hz, dtype = exact_rate(self.dt * _SECONDS[self.dt_unit]), np.dtype(_TYPES[self.data_type])
        fmt = fibre_format(rate_hz, self.n_channels, dtype, indexes * self.dx * metres(self.dx_unit))
        if fmt.frame_bytes != self.bytes_per_package:
            raise InputError(f"{self.n_channels} of {self.data_type} are not {self.bytes_per_package} bytes")
        return fmt


class OptoDas(Subscriber):
    def __init__(self, settings: SubscriberSettings) -> None:
        super().__init__(settings)
        self._format: Format | None = None
        self._data_bytes = 0

    def decode(self, parts: list[memoryview]) -> Packet | None:
        if len(parts) != 1:
            raise InputError(f"a message of {len(parts)} parts, where an OptoDAS sends one")
        (message,) = parts
        time_ns = int.from_bytes(message[:_TIME_BYTES], "little")
        braced = len(message) <= MAX_HEADER_BYTES and bytes(message[:64]).lstrip()[:1] == b"{"
        if self._format and len(message) == self._data_bytes:
            # A header can be as long as data by chance, and a time can start with a brace.
            with suppress(ValueError):
                if braced:
                    self._adopt(message)
                    return None
            if time_ns >= LAST_NS:
                raise InputError("data whose first 8 bytes are not a time")
            samples = samples_in(message[_TIME_BYTES:], self._format)
            return Packet(Capture(samples, self._format, believable(time_ns)))
        if braced:
            self._adopt(message)
        # Data may come ahead of the header that a new subscriber is sent.
        elif self._format or not believable(time_ns):
            raise InputError(f"{len(message)} bytes that are neither a header nor the data that it announced")
        return None

    def _adopt(self, message: memoryview) -> None:
        header = _Header.model_validate_json(bytes(message))
        size = _TIME_BYTES + header.bytes_per_package * header.n_packages_per_message
        if size > MAX_MESSAGE_BYTES:
            raise InputError(
                f"it announces messages of {size:,} bytes; the limit is {MAX_MESSAGE_BYTES >> 20} MiB"
            )
        self._format, self._data_bytes = header.format(), size
