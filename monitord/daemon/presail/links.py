"""Tries everything that the watch talks to: its sinks, its console's port and the ship's navigation."""

import asyncio
import contextlib
import socket
import tempfile
from collections.abc import Awaitable
from pathlib import Path

from monitord.daemon.config import Config
from monitord.daemon.presail.finding import Finding
from monitord.errors import MonitordError
from monitord.publish.mqtt import MqttSink
from monitord.publish.zeromq import ZmqSink
from monitord.record.ledger import LedgerWriter
from monitord.record.outbox import Outbox
from monitord.watch.nmea import Reading, Receiver
from monitord.watch.settings import NavigationSettings


async def try_links(config: Config) -> list[Finding]:
    """The station's own ledger is not touched: a test message is no record."""
    with tempfile.TemporaryDirectory() as scratch:
        outbox = Outbox(LedgerWriter(Path(scratch), config.station))
        tries = {"ZeroMQ": ZmqSink(config.zmq, outbox).send_test(), "console": _console(config)}
        if config.mqtt:
            tries["MQTT"] = MqttSink(config.mqtt, outbox, Path(scratch)).send_test()
        if config.navigation:
            tries["navigation"] = _first_fix(config.navigation)
        try:
            return await asyncio.gather(*map(_outcome, tries, tries.values()))
        finally:
            await outbox.close()


async def _outcome(name: str, attempt: Awaitable[str]) -> Finding:
    try:
        return Finding("links", name, "ok", await attempt)
    except (MonitordError, OSError) as error:
        return Finding("links", name, "failed", str(error))


async def _console(config: Config) -> str:
    http = config.http
    with socket.create_server(
        (http.host, http.port), family=socket.getaddrinfo(http.host, 0)[0][0]
    ) as server:
        return f"port {server.getsockname()[1]} of {http.host} is free"


async def _first_fix(settings: NavigationSettings) -> str:
    readings = asyncio.Queue[Reading]()
    receiver = Receiver(settings, readings.put_nowait)
    receiving = asyncio.create_task(receiver.run())
    try:
        reading = await asyncio.wait_for(readings.get(), settings.stale_s)
        # The heading comes in a sentence of its own, which may follow the first position.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(settings.stale_s, 3)):
                while reading.heading_deg is None:
                    reading = await readings.get()
    except TimeoutError:
        raise MonitordError(receiver.failure or f"no position came in {settings.stale_s:g} s") from None
    finally:
        receiving.cancel()
    heading = "no heading" if reading.heading_deg is None else f"heading {reading.heading_deg:.0f}"
    return f"at {reading.position[0]:.5f} {reading.position[1]:.5f}, {heading}"
