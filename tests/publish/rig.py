"""Records to publish, and plain subscribers that know nothing of monitord."""

import asyncio
import json
import time
from contextlib import asynccontextmanager, contextmanager
from itertools import count

import aiomqtt
import zmq
import zmq.asyncio

from monitord.publish.mqtt import MqttSettings, MqttSink
from monitord.publish.zeromq import ZmqSettings, ZmqSink
from monitord.record.ledger import LedgerWriter
from monitord.record.messages import Detection, Heartbeat, SourceHealth
from monitord.record.outbox import Outbox
from monitord.record.watch_messages import Status
from monitord.stream.times import to_iso
from tests.support import free_port

_numbers = count()


def call(**fields):
    span = {"source": "towed", "epoch": 0, "start_frame": 0, "end_frame": 200, "steady_end_s": 1.0}
    times = {"steady_s": 0.0, "start": to_iso(10**18), "end": to_iso(10**18 + 10**9)}
    sound = {"detector": "fin-20hz", "species": "fin whale", "low_hz": 15.0, "high_hz": 28.0}
    match = {"channel": 0, "frame": 0, "score": 0.61, "matches": 3, "assurance": "complete"}
    return Detection(**{"id": f"call-{next(_numbers)}", **span, **times, **sound, **match, **fields})


def calls(number):
    return [call() for _ in range(number)]


def in_s(seconds):
    return to_iso(time.time_ns() + round(seconds * 1e9))


def status(state, valid_s=600):
    key = f"status-{next(_numbers)}"
    return Status(id=key, steady_s=0.0, time=in_s(0), state=state, reason="test", valid_until=in_s(valid_s))


def health(**fields):
    well = {"channels": 2, "faulty": {}, "outage": None, "ended": False, "lag_s": 0.1, "searched": in_s(0)}
    counts = {"frames": 9, "malformed": 0, "counts": {"fin-20hz": {"windows": 9, "matched": 1}}}
    return SourceHealth(**{**well, **counts, **fields})


def heartbeat(seq, **fields):
    well = {"lag_s": 0.1, "sources": {"towed": health()}, "alarms": {}, "unstored": 0}
    disk = {"disk_free_bytes": 10**11, "disk_days": 30.0}
    return Heartbeat(**{"time": in_s(0), "seq": seq, "head": "0", **well, **disk, **fields}).message()


@asynccontextmanager
async def opened(folder, station="ship"):
    outbox = Outbox(LedgerWriter(folder, station))
    try:
        yield outbox
    finally:
        await outbox.close()


@contextmanager
def unwritable(outbox):
    outbox.ledger._writer.execute("PRAGMA query_only = ON")
    yield
    outbox.ledger._writer.execute("PRAGMA query_only = OFF")


async def until(condition, timeout_s=60):
    async with asyncio.timeout(timeout_s):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


@asynccontextmanager
async def running(job):
    task = asyncio.create_task(job)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()


def beating(outbox):
    async def beat():
        while True:
            outbox.announce(heartbeat(outbox.ledger.head()[0]))
            await asyncio.sleep(0.05)

    return running(beat())


class Heard(list):
    def of(self, kind):
        return [message for message in self if message["type"] == kind]

    def seqs(self):
        return [message["seq"] for message in self if "id" in message and message["seq"]]

    async def wait(self, kind, number=1):
        await until(lambda: len(self.of(kind)) >= number)
        return self.of(kind)

    async def wait_offline(self):
        return await until(lambda: [message for message in self if message.get("offline")])


@asynccontextmanager
async def collected(messages):
    heard = Heard()

    async def collect():
        async for message in messages:
            heard.append(message)

    async with running(collect()):
        yield heard


@asynccontextmanager
async def followed(subscriber):
    async with subscriber, collected(subscriber) as heard:
        yield heard


class ZmqLine:
    def __init__(self):
        self.address = f"tcp://127.0.0.1:{free_port()}"

    def sink(self, outbox, **keys):
        return ZmqSink(ZmqSettings(bind=self.address, **keys), outbox)

    @asynccontextmanager
    async def plain(self, prefix=""):
        async def messages():
            while True:
                topic, body = await socket.recv_multipart()
                yield {**json.loads(body), "topic": topic.decode()}

        with zmq.asyncio.Context.instance().socket(zmq.SUB) as socket:
            socket.linger, socket.reconnect_ivl = 0, 10
            socket.subscribe(prefix)
            socket.connect(self.address)
            async with collected(messages()) as heard:
                yield heard


class MqttLine:
    def __init__(self, broker):
        self.broker, self.address = broker, broker.address

    def sink(self, outbox, **keys):
        return MqttSink(MqttSettings(port=self.broker.port, **keys), outbox, outbox.ledger.path.parent)

    @asynccontextmanager
    async def plain(self):
        async def messages():
            async for item in client.messages:
                how = {"topic": item.topic.value, "qos": item.qos, "retained": item.retain}
                yield {**json.loads(item.payload), **how}

        async with aiomqtt.Client("127.0.0.1", self.broker.port, timeout=60) as client:
            await client.subscribe("monitord/#", qos=1)
            async with collected(messages()) as heard:
                yield heard

    async def retained(self):
        """What a newcomer is given. The broker sends that before anything published later."""
        async with aiomqtt.Client("127.0.0.1", self.broker.port, timeout=60) as client:
            await client.subscribe([("monitord/#", 1), ("end", 1)])
            await client.publish("end", qos=1)
            found = []
            while (item := await anext(client.messages)).topic.value != "end":
                found += [json.loads(item.payload)] * item.retain
            return found
