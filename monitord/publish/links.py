"""The subscriber's end of each transport."""

import asyncio
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import aiomqtt
import zmq
import zmq.asyncio

from monitord.errors import UsageError
from monitord.publish import curve, wire
from monitord.publish.broker import Broker, MqttSettings
from monitord.publish.zeromq import HIGH_WATER


class Link(Protocol):
    async def receive(self, timeout_s: float) -> bytes | None:
        """The body of the next message."""

    async def request(self, station: str, after_seq: int, before_seq: int) -> None:
        """Ask for a page. The request may be lost."""

    async def close(self) -> None: ...


class ZmqLink:
    def __init__(self, address: str, server_key: Path | None, secret_key: Path | None) -> None:
        server = server_key and curve.public_key(server_key)
        keys = curve.key_pair(secret_key) if secret_key else zmq.curve_keypair()
        self._socket = zmq.asyncio.Context.instance().socket(zmq.SUB)
        self._token, self._request = secrets.token_hex(8), b""
        self._socket.linger, self._socket.rcvhwm = 0, HIGH_WATER
        self._socket.ipv6 = "[" in address
        # A station that lost power never closes its connection. The probes do, and ZeroMQ reconnects.
        self._socket.tcp_keepalive, self._socket.tcp_keepalive_idle = 1, 5
        self._socket.tcp_keepalive_intvl, self._socket.tcp_keepalive_cnt = 2, 5
        self._socket.tcp_maxrt, self._socket.connect_timeout = 15_000, 5_000
        if server:
            self._socket.curve_serverkey = server
            self._socket.curve_publickey, self._socket.curve_secretkey = keys
        self._socket.subscribe(wire.ROOT)
        try:
            self._socket.connect(address)
        except zmq.ZMQError as error:
            self._socket.close()
            raise UsageError(f"cannot connect to {address}: {error.strerror}") from error

    async def receive(self, timeout_s: float) -> bytes | None:
        if await self._socket.poll(round(1000 * timeout_s)):
            return (await self._socket.recv_multipart())[-1]
        return None

    async def request(self, station: str, after_seq: int, before_seq: int) -> None:
        if self._request:
            self._socket.unsubscribe(self._request)
        self._request = f"{wire.FETCH_ROOT}{self._token}/{after_seq}/{before_seq}/".encode()
        self._socket.subscribe(self._request)

    async def close(self) -> None:
        self._socket.close()


class MqttLink:
    def __init__(self, settings: MqttSettings, station: str | None) -> None:
        self._station = station or "+"
        self._token = secrets.token_hex(8)
        self._client: aiomqtt.Client | None = None
        self._bodies: asyncio.Queue[bytes] = asyncio.Queue(1000)
        self._keeper = asyncio.create_task(Broker(settings).keep(self._session, dict))

    async def _session(self, client: aiomqtt.Client) -> None:
        pages = f"{wire.FETCH_ROOT}{self._station}/{self._token}"
        await client.subscribe([(wire.topic(self._station, "+"), 1), (pages, 0)])
        self._client = client
        try:
            async for message in client.messages:
                await self._bodies.put(message.payload)
        finally:
            self._client = None

    async def receive(self, timeout_s: float) -> bytes | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                return await self._bodies.get()
        return None

    async def request(self, station: str, after_seq: int, before_seq: int) -> None:
        if self._client:
            with suppress(aiomqtt.MqttError, TimeoutError):
                async with asyncio.timeout(1):
                    request = f"{self._token}/{after_seq}/{before_seq}/"
                    await self._client.publish(f"{wire.FETCH_ROOT}{station}", request)

    async def close(self) -> None:
        self._keeper.cancel()
        await asyncio.wait([self._keeper])
