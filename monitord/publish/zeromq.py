"""Publishing on ZeroMQ. One socket carries the live messages, and answers requests for missed ones."""

import asyncio
import re
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Self

import zmq
import zmq.asyncio
from pydantic import field_validator, model_validator
from zmq.auth.asyncio import AsyncioAuthenticator

from monitord.errors import MonitordError, UsageError
from monitord.publish import curve, wire
from monitord.record.ledger import encode
from monitord.record.messages import Message
from monitord.record.outbox import Outbox
from monitord.settings import LocalPath, Settings

JOIN_S = 0.5
"""The wait after binding. A subscriber that is already connecting tries every 0.1 to 0.2 s."""
LINGER_S = 5.0
HIGH_WATER = 50_000
"""Messages kept for a slow subscriber. It misses those that follow, sees the hole and fetches them."""

_ROOT = wire.ROOT.encode()
_REQUEST = re.compile((wire.FETCH_ROOT + wire.REQUEST).encode())


def checked_address(address: str) -> str:
    """ZeroMQ itself takes a port past 65535 and wraps it around."""
    tcp = re.fullmatch(r"tcp://[^\s/]+:([0-9]{1,5})", address)
    if not (0 < int(tcp[1]) < 2**16 if tcp else re.fullmatch(r"ipc://.+", address)):
        raise ValueError(f"{address!r} is not an address such as {wire.DEFAULT_ADDRESS}")
    return address


class ZmqSettings(Settings):
    bind: str = wire.DEFAULT_ADDRESS
    """Where subscribers connect."""
    secret_key: LocalPath | None = None
    """The station's .key_secret file. It turns on CURVE encryption."""
    client_keys: LocalPath | None = None
    """A folder of .key files. Only their owners may subscribe."""

    @field_validator("bind")
    @classmethod
    def _bindable(cls, bind: str) -> str:
        # ZeroMQ resolves no names when it binds.
        return checked_address(bind).replace("tcp://localhost:", "tcp://127.0.0.1:")

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if self.client_keys and not self.secret_key:
            raise ValueError("client_keys needs secret_key")
        return self

    def check(self) -> None:
        """Read the files that the settings name."""
        if self.secret_key:
            curve.key_pair(self.secret_key)
        if self.client_keys and not list(map(curve.public_key, self.client_keys.glob("*.key"))):
            raise UsageError(f"zmq.client_keys: {self.client_keys} holds no .key file")


async def _end(context: zmq.Context) -> None:
    """Wait for the last messages to leave. Now and then libzmq outwaits its linger, and never returns."""
    ending = threading.Thread(target=context.term, daemon=True)
    ending.start()
    await asyncio.to_thread(ending.join, LINGER_S + 1)


class ZmqSink:
    """Never waits for a subscriber. Lives on the event loop."""

    name = "zmq"
    undelivered = 0
    """Nothing is owed: a publisher cannot know who listens, so subscribers fetch what they miss."""

    def __init__(self, settings: ZmqSettings, outbox: Outbox) -> None:
        self.settings = settings
        self.connected = False
        self._outbox = outbox
        self._requests: asyncio.Queue[re.Match[bytes]] = asyncio.Queue(256)
        self._subscriptions = 0

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._bound())
            stack.callback(lambda: self._publish(wire.offline_status(self._outbox.ledger, "stopped")))
            stack.enter_context(self._outbox.listening(self._publish))
            stack.callback(asyncio.create_task(self._answer()).cancel)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def send_test(self) -> str:
        """Publish a `test` message. Outside a `with`, the address is bound for just that."""
        async with AsyncExitStack() as stack:
            if not self.connected:
                await stack.enter_async_context(self._bound())
            self._publish(wire.probe(self._outbox.ledger))
            return f"sent on {self.settings.bind}, which has {self._subscriptions} subscription(s)"

    @asynccontextmanager
    async def _bound(self) -> AsyncIterator[None]:
        self.settings.check()
        loop = asyncio.get_running_loop()
        async with AsyncExitStack() as stack:
            context = zmq.Context()
            stack.push_async_callback(_end, context)
            self._socket = context.socket(zmq.XPUB)
            stack.callback(self._socket.close, linger=round(1000 * LINGER_S))
            self._secure(context, stack)
            self._bind()
            loop.add_reader(self._socket.FD, self._take_subscriptions)
            stack.callback(loop.remove_reader, self._socket.FD)
            self.connected, self._subscriptions = True, 0
            stack.callback(setattr, self, "connected", False)
            self._take_subscriptions()
            await asyncio.sleep(JOIN_S)
            self._take_subscriptions()
            yield

    def _secure(self, context: zmq.Context, stack: AsyncExitStack) -> None:
        if self.settings.secret_key:
            self._socket.curve_publickey, self._socket.curve_secretkey = curve.key_pair(
                self.settings.secret_key
            )
            self._socket.curve_server = True
        if self.settings.client_keys:
            authenticator = AsyncioAuthenticator(zmq.asyncio.Context.shadow(context))
            authenticator.start()
            stack.callback(authenticator.stop)
            authenticator.configure_curve(location=self.settings.client_keys)

    def _bind(self) -> None:
        address = self.settings.bind
        self._socket.sndhwm = HIGH_WATER
        self._socket.maxmsgsize = 4096
        self._socket.ipv6 = "[" in address
        self._socket.xpub_manual = True
        # Frees the queue of a subscriber that vanished. ZeroMQ's own pings would also cut off a slow one.
        self._socket.tcp_keepalive, self._socket.tcp_keepalive_idle = 1, 60
        try:
            self._socket.bind(address)
        except zmq.ZMQError as error:
            if error.errno == zmq.EADDRINUSE:
                raise MonitordError(
                    f"zmq.bind: {address} is in use; stop what holds it, or choose another port"
                ) from error
            raise UsageError(f"zmq.bind: cannot bind {address}: {error.strerror}") from error

    def _publish(self, message: Message) -> None:
        self._send(wire.topic(message["station"], message["type"]).encode(), encode(message).encode())

    def _send(self, topic: bytes, body: bytes) -> None:
        self._socket.send_multipart([topic, body], zmq.NOBLOCK)
        # The socket's descriptor signals edges, and a send may have consumed one.
        self._take_subscriptions()

    def _take_subscriptions(self) -> None:
        for _ in range(100):
            if not self.connected or not int(self._socket.get(zmq.EVENTS)) & zmq.POLLIN:
                return
            self._take(self._socket.recv(zmq.NOBLOCK))
        asyncio.get_running_loop().call_soon(self._take_subscriptions)

    def _take(self, frame: bytes) -> None:
        """In manual mode an option applies to the peer of the last frame, so nothing may come between."""
        if frame[:1] not in (b"\0", b"\1"):
            return
        wanted, prefix = frame[0] == 1, frame[1:]
        apply = self._socket.subscribe if wanted else self._socket.unsubscribe
        if request := _REQUEST.fullmatch(prefix):
            apply(prefix)
            if wanted and not self._requests.full():
                self._requests.put_nowait(request)
        elif _ROOT.startswith(prefix) or prefix.startswith(_ROOT):
            self._subscriptions += 1 if wanted else -1
            # An empty subscription means every live message, and not the pages of other subscribers.
            # One that is withdrawn stays until its peer leaves, since another may overlap it.
            if wanted:
                apply(max(prefix, _ROOT, key=len))

    async def _answer(self) -> None:
        while True:
            request = await self._requests.get()
            span = int(request["after"]), int(request["before"])
            if page := await asyncio.to_thread(wire.read_page, self._outbox.ledger, *span):
                self._send(request[0], page)
