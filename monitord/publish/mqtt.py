"""Publishing to an MQTT broker at QoS 1, with the ledger as the store of what it still lacks."""

import asyncio
import logging
import re
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, Self

import aiomqtt

from monitord.errors import MonitordError
from monitord.publish import wire
from monitord.publish.broker import CONNECT_S, Broker, MqttSettings, explain
from monitord.publish.deliveries import Deliveries, Parcel
from monitord.record.ledger import encode
from monitord.record.messages import Message
from monitord.record.outbox import Outbox

__all__ = ["MqttSettings", "MqttSink"]

DELIVERED_FILE = "mqtt-delivered.json"
START_S = 2.0
"""How long the watch waits for its first connection, so that its first records are not late."""
ACK_S = 30.0
DRAIN_S = 20.0
STALL_S = 3.0
"""At exit, a broker that acknowledges nothing for this long is given up."""
CURRENT_WINDOW, LATE_WINDOW = 16, 8
"""Messages on their way at once. A current alert has at most the late window ahead of it."""

log = logging.getLogger(__name__)


class MqttSink:
    """Never waits for the broker, except briefly at start and exit. Lives on the event loop."""

    name = "mqtt"

    def __init__(self, settings: MqttSettings, outbox: Outbox, data_dir: Path) -> None:
        self.connected = False
        self._broker = Broker(settings)
        self._outbox = outbox
        self._path = data_dir / DELIVERED_FILE
        self._deliveries: Deliveries | None = None
        self._changed = asyncio.Event()
        self._leaving = asyncio.Event()
        self._progress_s = 0.0

    @property
    def undelivered(self) -> int:
        return self._deliveries.undelivered if self._deliveries else 0

    async def __aenter__(self) -> Self:
        deliveries = self._deliveries = Deliveries(self._outbox, self._path)
        async with AsyncExitStack() as stack:
            stack.enter_context(self._outbox.listening(self._add))
            saver = asyncio.create_task(self._keep_saved(deliveries))
            keeper = asyncio.create_task(self._broker.keep(self._session, self._identity))
            stack.push_async_callback(self._leave, deliveries, keeper, saver)
            deadline_s = time.monotonic() + START_S
            while not (self.connected or self._broker.failures) and time.monotonic() < deadline_s:
                await asyncio.sleep(0.01)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def send_test(self) -> str:
        """Publish a `test` message on a connection of its own, with no will, and see it come back.

        An acknowledgement alone shows little: MQTT 3.1.1 also gives one for what access rules refuse.
        """
        topic, body = self._topic("test"), encode(wire.probe(self._outbox.ledger)).encode()
        accepted = False
        try:
            async with self._broker.connection() as client, asyncio.timeout(CONNECT_S):
                await client.subscribe(topic, qos=1)
                await client.publish(topic, body, qos=1)
                accepted = True
                while (await anext(client.messages)).payload != body:
                    pass
        except (aiomqtt.MqttError, OSError) as error:
            cause = f"its access rules do not pass {topic} both ways" if accepted else explain(error)
            raise MonitordError(f"MQTT broker {self._broker.address}: {cause}") from error
        return f"sent through {self._broker.address} on {topic}"

    def _topic(self, kind: str) -> str:
        return wire.topic(self._outbox.station, kind)

    def _identity(self) -> dict[str, Any]:
        """With the same identifier, the broker ends a dead connection, will and all, before the next."""
        ledger = self._outbox.ledger
        will = encode(wire.offline_status(ledger, "the broker lost the station"))
        return {
            "identifier": f"monitord{ledger.ledger_id[:15]}",
            "will": aiomqtt.Will(self._topic("status"), will, qos=1, retain=True),
        }

    def _add(self, message: Message) -> None:
        assert self._deliveries
        self._deliveries.add(message)
        self._changed.set()

    async def _session(self, client: aiomqtt.Client) -> None:
        deliveries = self._deliveries
        assert deliveries
        deliveries.connect()
        self.connected, self._progress_s = True, time.monotonic()
        try:
            async with asyncio.TaskGroup() as group:
                lanes = [deliveries.next_current] * CURRENT_WINDOW + [deliveries.next_late] * LATE_WINDOW
                jobs = [self._carry(client, deliveries, lane) for lane in lanes]
                tasks = [
                    group.create_task(job) for job in (*jobs, self._read(deliveries), self._answer(client))
                ]
                await self._leaving.wait()
                while not deliveries.finished:
                    await asyncio.sleep(0.01)
                for task in tasks:
                    task.cancel()
        finally:
            self.connected = False
            deliveries.disconnect()

    async def _idle(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _carry(
        self, client: aiomqtt.Client, deliveries: Deliveries, lane: Callable[[], Parcel | None]
    ) -> None:
        """Nothing is awaited between taking a parcel and handing it to paho, so a lane keeps its order."""
        while True:
            if parcel := lane():
                message = parcel.message
                async with asyncio.timeout(ACK_S):
                    await client.publish(
                        self._topic(message["type"]), encode(message), parcel.qos, parcel.retain
                    )
                deliveries.acknowledge(parcel)
                self._progress_s = time.monotonic()
            else:
                await self._idle()

    async def _read(self, deliveries: Deliveries) -> None:
        """Feed the backlog from the ledger. A ledger that cannot be read must not stop current alerts."""
        while True:
            pause_s = 0.005 if deliveries.behind else 0.2
            if span := deliveries.to_read():
                try:
                    records = await asyncio.to_thread(wire.read_records, self._outbox.ledger, *span)
                    deliveries.refill(span, records)
                    self._changed.set()
                except MonitordError as error:
                    log.warning("cannot read the MQTT backlog: %s", error)
                    pause_s = ACK_S
            await asyncio.sleep(pause_s)

    async def _answer(self, client: aiomqtt.Client) -> None:
        """Serve requests for missed records. Waiting for them is also how a lost connection shows."""
        root = f"{wire.FETCH_ROOT}{self._outbox.station}"
        await client.subscribe(root)
        async for message in client.messages:
            if request := re.fullmatch(wire.REQUEST.encode(), message.payload):
                span = int(request["after"]), int(request["before"])
                if page := await asyncio.to_thread(wire.read_page, self._outbox.ledger, *span):
                    await client.publish(f"{root}/{request['token'].decode()}", page)

    async def _keep_saved(self, deliveries: Deliveries) -> None:
        while not self._leaving.is_set():
            await asyncio.to_thread(deliveries.save, deliveries.state())
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._leaving.wait()

    async def _leave(
        self, deliveries: Deliveries, keeper: asyncio.Task[None], saver: asyncio.Task[None]
    ) -> None:
        self._add(wire.offline_status(self._outbox.ledger, "stopped"))
        self._leaving.set()
        self._broker.hurry()
        began_s = self._progress_s = time.monotonic()
        failures = self._broker.failures
        try:
            # One failure may be of an attempt that began before the broker was back.
            while not keeper.done() and self._broker.failures < failures + 2:
                if time.monotonic() > min(began_s + DRAIN_S, self._progress_s + STALL_S):
                    break
                self._broker.hurry()
                await asyncio.wait([keeper], timeout=0.02)
        finally:
            keeper.cancel()
            await asyncio.wait([keeper, saver])
            await asyncio.to_thread(deliveries.save, deliveries.state())
        if self.undelivered:
            log.warning(
                "%d records have not reached the MQTT broker; the next run sends them", self.undelivered
            )
