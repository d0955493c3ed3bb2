"""The `soundcard` source."""

import os
import subprocess
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from multiprocessing.connection import Connection
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from monitord.errors import InputError
from monitord.settings import Settings
from monitord.sources import portaudio
from monitord.sources.base import STALL_S, Source
from monitord.sources.sandbox import python_child
from monitord.stream.blocks import Break, Capture, Format, Resume

_POLL_S = 0.1
_RESTART_S = 0.5
# Starting Python and listing the devices takes seconds on a small, busy computer.
_OPENING_S = 10.0
_HUNG_S = 3.0


class SoundcardSettings(Settings):
    device: str | int | None = None
    """Words from a name that `monitord devices` lists, or its number. By default, the system's input."""
    rate_hz: int = 48_000
    channels: int = Field(1, le=1024)

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        try:
            self.format()
        except InputError as error:
            raise ValueError(str(error)) from error
        return self

    def format(self) -> Format:
        # PortAudio does not tell the converter's depth, so the clip level is that of 16 bits.
        return Format(Fraction(self.rate_hz), self.channels, portaudio.DTYPE, 2.0**-31, 2**31 - 2**16)


class Soundcard(Source):
    live = True

    def __init__(self, settings: SoundcardSettings) -> None:
        self._settings = settings
        self._format = settings.format()
        self._name = (
            "the default sound card" if settings.device is None else f"sound card {settings.device!r}"
        )

    def formats(self) -> list[Format]:
        return [self._format]

    def events(
        self, stop: threading.Event, resume: Resume | None = None
    ) -> Generator[Capture | Break, None, None]:
        deaf = False
        while not stop.is_set():
            with closing(self._attempt(stop)) as events:
                for event in events:
                    if not (deaf and isinstance(event, Break)):
                        yield event
                    deaf = isinstance(event, Break)
            stop.wait(_RESTART_S)

    def _attempt(self, stop: threading.Event) -> Generator[Capture | Break, None, None]:
        """The events of one process, until it ends or hangs."""
        card = self._settings.model_dump_json(include=set(SoundcardSettings.model_fields))
        reading, writing = os.pipe()
        with Connection(reading, writable=False) as pipe:
            with open(writing, "wb") as output:
                # What ALSA prints at each retry would fill the log; the error itself comes as a message.
                process = python_child(portaudio.__name__, card, stdout=output, stderr=subprocess.DEVNULL)
            try:
                yield from self._listen(pipe, stop)
            finally:
                process.kill()
                # A process that is stuck in a driver cannot be killed, and must not hold up the others.
                threading.Thread(target=process.wait, daemon=True).start()

    def _listen(self, pipe: Connection, stop: threading.Event) -> Iterator[Capture | Break]:
        heard_s, flowing = time.monotonic(), False
        while not stop.is_set():
            if pipe.poll(_POLL_S):
                try:
                    event = self._event(pipe.recv_bytes())
                except (EOFError, OSError):
                    yield Break("device absent", f"{self._name}: its driver failed")
                    return
                heard_s, flowing = time.monotonic(), isinstance(event, Capture)
                yield event
            elif (late_s := time.monotonic() - heard_s - (STALL_S if flowing else _OPENING_S)) > 0:
                yield Break("stream stalled", f"{self._name} sends no samples")
                if late_s > _HUNG_S:
                    return

    def _event(self, message: bytes) -> Capture | Break:
        if message.startswith(portaudio.SAMPLES):
            time_ns, monotonic_ns = portaudio.STAMP.unpack_from(message, 1)
            samples = np.frombuffer(message, portaudio.DTYPE, offset=1 + portaudio.STAMP.size)
            return Capture(
                samples.reshape(-1, self._format.channels).copy(), self._format, time_ns, monotonic_ns
            )
        detail = f"{self._name}: {message[1:].decode()}"
        return Break("overflow" if message.startswith(portaudio.OVERFLOW) else "device absent", detail)
