"""NMEA 0183 from UDP, TCP or a serial port."""

import asyncio
import contextlib
import math
import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import serial
from pynmeagps import NMEAMessageError, NMEAParseError, NMEAReader, NMEATypeError

from monitord.watch.navigation import Position
from monitord.watch.settings import NavigationSettings

RETRY_S = 2.0
MAX_SENTENCE_BYTES = 256

# Multiplexers put tag blocks and time stamps before a sentence, and some send no line ends.
_SENTENCE = re.compile(rb"\$[A-OQ-Z][A-Z](?:RMC|GGA|GLL|GNS|HDT|THS|VTG),[ -#%-)+-~]{0,200}\*[0-9A-Fa-f]{2}")
_FIX_QUALITIES = (1, 2, 3, 4, 5, 9)
_NO_FIX_MODES = "NVEMS"
"""No fix, not valid, dead reckoning, entered by hand, and simulated."""


class Reading(NamedTuple):
    position: Position
    heading_deg: float | None
    course_deg: float | None
    speed_kn: float | None


def _number(value: Any, most: float) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) <= most else None


class Decoder:
    """Turns bytes into positions, each with the heading, course and speed that are still fresh."""

    def __init__(self, stale_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.malformed = 0
        self._stale_s, self._clock = stale_s, clock
        self._tail = b""
        self._values: dict[str, tuple[float, float | None]] = {}
        self._stamps: dict[str, object] = {}

    def feed(self, data: bytes) -> list[Reading]:
        data, readings, end = self._tail + data, [], 0
        for match in _SENTENCE.finditer(data):
            end = match.end()
            try:
                position = self._take(NMEAReader.parse(match[0]))
            except (NMEAParseError, NMEAMessageError, NMEATypeError, ValueError):
                self.malformed += 1
                continue
            if position:
                readings.append(Reading(position, *map(self._fresh, ("heading", "course", "speed"))))
        self._tail = data[end:][-MAX_SENTENCE_BYTES:]
        return readings

    def _fresh(self, name: str) -> float | None:
        at_s, value = self._values.get(name, (-math.inf, None))
        return value if self._clock() - at_s <= self._stale_s else None

    def _set(self, name: str, value: Any) -> None:
        self._values[name] = self._clock(), _number(value, 360)

    def _take(self, sentence: Any) -> Position | None:
        fields, kind = vars(sentence), sentence.msgID
        mode = str(fields.get("posMode") or fields.get("mi") or "A")
        valid = fields.get("status", "A") == "A" and bool(mode.strip(_NO_FIX_MODES))
        if kind in ("HDT", "THS"):
            self._set("heading", fields.get("headingT", fields.get("headt")) if valid else None)
        elif kind in ("RMC", "VTG"):
            self._set("course", fields.get("cog", fields.get("cogt")) if valid else None)
            self._set("speed", fields.get("spd", fields.get("sogn")) if valid else None)
        latitude, longitude = _number(fields.get("lat"), 90), _number(fields.get("lon"), 180)
        if kind == "GGA":
            valid = fields.get("quality") in _FIX_QUALITIES
        signed = fields.get("NS") in ("N", "S") and fields.get("EW") in ("E", "W")
        if not valid or not signed or latitude is None or longitude is None:
            return None
        # A frozen multiplexer repeats its last sentence. A live receiver's time moves on.
        stamp = fields.get("time")
        repeated, self._stamps[kind] = stamp and self._stamps.get(kind) == stamp, stamp
        return None if repeated else (latitude, longitude)


class _Datagrams(asyncio.DatagramProtocol):
    def __init__(self, take: Callable[[bytes], None]) -> None:
        self._take = take

    def datagram_received(self, data: bytes, addr: Any) -> None:
        self._take(data)


class Receiver:
    """Reads until it is cancelled, and opens its input again whenever that fails."""

    def __init__(self, settings: NavigationSettings, take: Callable[[Reading], None]) -> None:
        self.failure: str | None = None
        self.decoder = Decoder(settings.stale_s)
        self._settings, self._take = settings, take

    def _feed(self, data: bytes) -> None:
        self.failure = None
        for reading in self.decoder.feed(data):
            self._take(reading)

    async def run(self) -> None:
        settings = self._settings
        url = urlsplit(settings.url or "")
        while True:
            try:
                if settings.serial:
                    await self._read_serial(settings.serial)
                else:
                    await (self._read_udp if url.scheme == "udp" else self._read_tcp)(url.hostname, url.port)
            except (OSError, ValueError) as error:
                self.failure = f"{settings.serial or settings.url}: {str(error) or 'it sends nothing'}"
            await asyncio.sleep(RETRY_S)

    async def _read_udp(self, host: Any, port: Any) -> None:
        loop = asyncio.get_running_loop()
        transport, _ = await loop.create_datagram_endpoint(lambda: _Datagrams(self._feed), (host, port))
        with contextlib.closing(transport):
            self.failure = None
            await loop.create_future()

    async def _read_tcp(self, host: Any, port: Any) -> None:
        timeout_s = self._settings.stale_s
        reader, writer = await asyncio.wait_for(asyncio.open_connection(host, port), timeout_s)
        with contextlib.closing(writer):
            while data := await asyncio.wait_for(reader.read(4096), timeout_s):
                self._feed(data)
        raise ConnectionError("the sender closed the connection")

    async def _read_serial(self, name: str) -> None:
        with serial.Serial(name, self._settings.baud, timeout=0) as port:
            while True:
                if data := port.read(4096):
                    self._feed(data)
                await asyncio.sleep(0.1)
