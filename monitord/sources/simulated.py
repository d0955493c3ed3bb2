"""The `simulated` source: calls at known times in white noise."""

import math
import threading
import time
from collections.abc import Generator
from datetime import datetime
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from monitord.errors import InputError
from monitord.settings import Settings
from monitord.sources.base import Source
from monitord.sources.fibre import evenly, exact_rate, fibre_format
from monitord.sources.playback import Pacer, capture_s
from monitord.sources.runs import MAX_CAPTURE_BYTES
from monitord.sources.sea import VOICES, Sea, SimulatedCall
from monitord.stream.blocks import MAX_CHANNELS, MAX_RATE_HZ, Break, Capture, Format, Resume
from monitord.stream.times import from_datetime

_MAX_HYDROPHONES = 32


class SimulatedSettings(Settings):
    rate_hz: float | None = Field(None, ge=1, le=MAX_RATE_HZ)
    """By default 48,000 in water and 200 on a fibre."""
    channels: int = Field(1, ge=1, le=MAX_CHANNELS)
    medium: Literal["water", "fibre"] | None = None
    """By default a fibre if there are more than 32 channels or a call has a `position_m`."""
    spacing_m: float | None = Field(None, gt=0)
    """The channels lie on a line: by default 1 m apart in water, and 10 m on a fibre."""
    duration_s: float | None = Field(None, gt=0)
    """By default it never ends."""
    speed: float = Field(1.0, ge=0)
    start: datetime | None = None
    """The time of the first sample; by default, the present."""
    seed: int = Field(0, ge=0)
    calls: list[SimulatedCall] | None = None
    """By default a fin whale, and a dolphin where the rate can carry it."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
        try:
            rate_hz = float(self.format().rate_hz)
        except InputError as error:
            raise ValueError(str(error)) from error
        for call in self.calls or ():
            if (high_hz := VOICES[call.kind].high_hz) >= rate_hz / 2:
                raise ValueError(
                    f"a {call.kind} call reaches {high_hz:g} Hz, which {rate_hz:g} Hz cannot carry"
                )
        return self

    def format(self) -> Format:
        placed = any(call.position_m is not None for call in self.calls or ())
        if self.medium == "water" or not (self.medium or placed or self.channels > _MAX_HYDROPHONES):
            return Format(exact_rate(1 / (self.rate_hz or 48_000)), self.channels, "float32")
        positions_m = evenly(0, self.spacing_m or 10, self.channels)
        return fibre_format(
            exact_rate(1 / (self.rate_hz or 200)), self.channels, np.dtype("float32"), positions_m
        )

    def sea(self) -> Sea:
        fmt = self.format()
        usual = [
            SimulatedCall(kind="fin", at_s=5, every_s=15),
            SimulatedCall(kind="whistle", at_s=12, every_s=30),
        ]
        audible = [call for call in usual if VOICES[call.kind].high_hz < fmt.rate_hz / 2]
        return Sea(fmt, self.spacing_m or 1, self.seed, audible if self.calls is None else self.calls)


class Simulated(Source):
    live = can_wait = True

    def __init__(self, settings: SimulatedSettings) -> None:
        self._settings = settings
        self.speed = settings.speed

    def formats(self) -> list[Format]:
        return [self._settings.format()]

    def events(
        self, stop: threading.Event, resume: Resume | None = None
    ) -> Generator[Capture | Break, None, None]:
        settings, sea = self._settings, self._settings.sea()
        fmt = sea.format
        step = max(1, min(int(capture_s(self.speed) * fmt.rate_hz), MAX_CAPTURE_BYTES // fmt.frame_bytes))
        end = math.inf if settings.duration_s is None else fmt.frames(settings.duration_s)
        start_ns = time.time_ns() // 1000 * 1000 if settings.start is None else from_datetime(settings.start)
        pacer, frame = Pacer(self, stop), 0
        while frame < end:
            samples = sea.samples(frame, int(min(frame + step, end)))
            if not pacer.wait(fmt.seconds(len(samples))):
                return
            yield Capture(samples, fmt, start_ns + fmt.nanoseconds(frame))
            frame += len(samples)
