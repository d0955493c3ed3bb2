"""A source that subscribes to somebody else's ZeroMQ publisher."""

import logging
import re
import threading
import time
from abc import abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import field_validator

from monitord.errors import InputError, UsageError
from monitord.settings import Settings
from monitord.sources.base import STALL_S, Source
from monitord.sources.seams import DRIFT
from monitord.stream.blocks import Break, Capture, Format, Resume

MAX_MESSAGE_BYTES = 128 << 20
MAX_HEADER_BYTES = 4 << 20
RECONNECT_S = 4.0

# Beyond these the publisher queues, and then drops, which shows as a jump.
_QUEUED_MESSAGES = 32
_POLL_MS = 100

log = logging.getLogger(__name__)


class SubscriberSettings(Settings):
    address: str
    """Where the publisher is bound, such as "tcp://192.0.2.7:3333"."""

    @field_validator("address")
    @classmethod
    def _endpoint(cls, address: str) -> str:
        match = re.fullmatch(r"tcp://(?:\w[\w.-]*|\[[\da-fA-F:.]+\]):(\d{1,5})|ipc://.+", address)
        if not match or not 0 < int(match[1] or 1) < 65536:
            raise ValueError(f"{address!r} is not an address like tcp://HOST:PORT or ipc://PATH")
        return address


@dataclass(frozen=True)
class Packet:
    capture: Capture
    frame: int | None = None
    """The sender's count of the frames before this one, if it keeps one."""


def samples_in(payload: bytes | memoryview, fmt: Format) -> np.ndarray:
    """Little-endian frames, copied out of the message."""
    if not len(payload) or len(payload) % fmt.frame_bytes:
        raise InputError(f"{len(payload)} bytes are no whole number of frames of {fmt.frame_bytes} bytes")
    return (
        np.frombuffer(payload, np.dtype(fmt.dtype).newbyteorder("<"))
        .astype(fmt.dtype)
        .reshape(-1, fmt.channels)
    )


class Subscriber(Source):
    live = True
    jitter_s = 0.0
    """How far a good timestamp may be off, if that is more than half a message."""

    def __init__(self, settings: SubscriberSettings) -> None:
        self._address = settings.address
        self._complaint = ""

    @abstractmethod
    def decode(self, parts: list[memoryview]) -> Packet | None:
        """The samples in a message, if it holds any. Raises `InputError` or `ValueError` at a bad one."""

    def formats(self) -> list[Format]:
        return []

    def events(
        self, stop: threading.Event, resume: Resume | None = None
    ) -> Generator[Capture | Break, None, None]:
        previous, deaf, due_s = None, False, time.monotonic()
        for packet in self._packets(stop):
            if packet:
                if previous and not deaf and (jump := self._jump(previous, packet)):
                    yield jump
                capture = packet.capture
                previous, deaf = packet, False
                due_s = time.monotonic() + capture.format.seconds(len(capture.samples))
                yield capture
            elif not deaf and time.monotonic() > due_s + STALL_S:
                deaf = True
                detail = f"no samples from {self._address}{self._complaint and '; '}{self._complaint}"
                yield Break("stream stalled" if previous else "device absent", detail)

    def _packets(self, stop: threading.Event) -> Iterator[Packet | None]:
        """None each time that there is nothing to use.

        A silent connection is made anew: ZeroMQ gives one up for good after an oversized message, does
        not notice a peer that lost power, and an OptoDAS greets only new subscribers with its header.
        """
        import zmq

        with zmq.Context() as context:
            while not stop.is_set():
                with context.socket(zmq.SUB) as socket:
                    socket.linger, socket.rcvhwm, socket.ipv6 = 0, _QUEUED_MESSAGES, "[" in self._address
                    socket.maxmsgsize = 2 * MAX_MESSAGE_BYTES
                    socket.subscribe(b"")
                    try:
                        socket.connect(self._address)
                    except zmq.ZMQError as error:
                        raise UsageError(f"cannot connect to {self._address}: {error}") from error
                    yield from self._listen(socket, stop)

    def _listen(self, socket: Any, stop: threading.Event) -> Iterator[Packet | None]:
        give_up_s = time.monotonic() + RECONNECT_S
        while not stop.is_set():
            packet = None
            if socket.poll(_POLL_MS):
                parts = [part.buffer for part in socket.recv_multipart(copy=False)]
                packet = self._understood(parts)
            if packet:
                length_s = packet.capture.format.seconds(len(packet.capture.samples))
                give_up_s = time.monotonic() + length_s + RECONNECT_S
            elif time.monotonic() > give_up_s:
                return
            yield packet

    def _understood(self, parts: list[memoryview]) -> Packet | None:
        try:
            if (size := sum(map(len, parts))) > MAX_MESSAGE_BYTES:
                raise InputError(f"{size:,} bytes; the limit is {MAX_MESSAGE_BYTES >> 20} MiB")
            packet = self.decode(parts)
        except (InputError, ValueError) as error:
            self.malformed += 1
            self._complaint = f"the last malformed message: {' '.join(str(error).split())[:300]!r}"
            # The first, the second, the fourth and so on, so that a flood cannot fill the log.
            if self.malformed.bit_count() == 1:
                log.warning("%s: skipped %d so far; %s", self._address, self.malformed, self._complaint)
            return None
        self._complaint = "" if packet else self._complaint
        return packet

    def _jump(self, previous: Packet, packet: Packet) -> Break | None:
        old, new = previous.capture, packet.capture
        fmt, frames = old.format, len(old.samples)
        if previous.frame is not None and packet.frame is not None and new.format == fmt:
            if packet.frame != previous.frame + frames:
                lost = packet.frame - previous.frame - frames
                return (
                    Break("overflow", f"{lost} frames were lost")
                    if lost > 0
                    else Break(None, "the count restarts")
                )
            # The count vouches for the samples, so only a step of the sender's clock is left to find.
            slack_s = 1.0
        else:
            slack_s = max(fmt.seconds(frames) * (0.5 + DRIFT), self.jitter_s)
        if old.time_ns is None or new.time_ns is None or new.monotonic_ns is not None:
            return None
        late_s = (new.time_ns - old.time_ns) / 1e9 - fmt.seconds(frames)
        if late_s > slack_s:
            return Break("overflow", f"the times jump by {late_s:.3f} s")
        return Break(None, f"the times go back by {-late_s:.3f} s") if late_s < -slack_s else None
