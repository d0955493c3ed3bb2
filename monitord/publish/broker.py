"""A connection to an MQTT broker that comes back by itself and leaves nothing open."""

import asyncio
import logging
import math
import os
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

import aiomqtt
from pydantic import Field, field_validator, model_validator

from monitord.errors import UsageError
from monitord.settings import LocalPath, Settings

CONNECT_S = 10.0
KEEPALIVE_S = 10
"""A broker sends the will after one and a half times this."""
RETRY_S = 0.1, 2.0
"""The first and the longest pause between attempts."""

log = logging.getLogger(__name__)

# aiomqtt warns of every window of more than ten messages. Faults are logged here, once each.
_library_log = logging.getLogger(f"{__name__}.aiomqtt")
_library_log.disabled = True


class MqttSettings(Settings):
    host: str = "127.0.0.1"
    port: int | None = Field(default=None, ge=1, le=65535)
    """1883, or 8883 with TLS."""
    tls: bool = False
    """Also turned on by ca_file or cert_file."""
    ca_file: LocalPath | None = None
    """The authority that signed the broker's certificate, if the system does not know it."""
    cert_file: LocalPath | None = None
    """This client's certificate, if the broker asks for one."""
    key_file: LocalPath | None = None
    username: str | None = None
    password_file: LocalPath | None = None
    password_env: str | None = None
    """The name of an environment variable that holds the password."""

    @field_validator("host")
    @classmethod
    def _bare_host(cls, host: str) -> str:
        if not host.encode("idna") or "/" in host or " " in host or host.count(":") == 1:
            raise ValueError(f"{host!r} is not a host name or IP address; the port has its own key")
        return host

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if self.password_file and self.password_env:
            raise ValueError("give password_file or password_env, not both")
        if (self.password_file or self.password_env) and not self.username:
            raise ValueError("a password needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self

    @property
    def encrypted(self) -> bool:
        return bool(self.tls or self.ca_file or self.cert_file)

    @property
    def tcp_port(self) -> int:
        return self.port or (8883 if self.encrypted else 1883)

    def check(self) -> None:
        """Read the files and the variable that the settings name."""
        Broker(self)


def _password(settings: MqttSettings) -> str | None:
    if settings.password_env:
        if settings.password_env not in os.environ:
            raise UsageError(f"the MQTT password's variable {settings.password_env} is not set")
        return os.environ[settings.password_env]
    if not settings.password_file:
        return None
    try:
        return settings.password_file.read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot read the MQTT password in {settings.password_file}: {error}") from error


def _tls_context(settings: MqttSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            # With no password given, OpenSSL would prompt for that of an encrypted key.
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        files = ", ".join(map(str, filter(None, [settings.ca_file, settings.cert_file, settings.key_file])))
        raise UsageError(f"cannot load the TLS files {files}: {error}") from error
    return context


class _Client(aiomqtt.Client):
    """Mends three things in aiomqtt 2, through its private hooks.

    It keeps the socket of an attempt that timed out or was cancelled; it waits on for the answer to a
    connect or subscribe when the broker has hung up; and it may register a closed socket for writing.
    """

    _dropped = False

    def drop(self) -> None:
        """Hang up with no goodbye, so that the broker sends the will. paho sees the end and cleans up."""
        self._dropped = True
        self._client.on_disconnect = None
        if not self._disconnected.cancel() and not self._disconnected.cancelled():
            self._disconnected.exception()
        if isinstance(sock := self._client.socket(), socket.socket):
            with suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def _client_connect(self) -> None:
        super()._client_connect()
        if self._dropped:
            self._loop.call_soon_threadsafe(self.drop)

    def _on_disconnect(self, *args: Any, **kwargs: Any) -> None:
        if not self._connected.done():
            self._connected.set_exception(aiomqtt.MqttError("it hung up; does it expect TLS?"))
        elif not self._connected.cancelled():
            super()._on_disconnect(*args, **kwargs)
        for answer in self._pending_subscribes.values():
            if not answer.done():
                answer.set_exception(aiomqtt.MqttError("connection lost"))

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        def write() -> None:
            try:
                client.loop_write()
            except OSError:
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

        def register() -> None:
            if sock.fileno() >= 0:
                self._loop.add_writer(sock.fileno(), write)

        self._loop.call_soon_threadsafe(register)


class Broker:
    def __init__(self, settings: MqttSettings) -> None:
        self.address = f"{settings.host}:{settings.tcp_port}"
        self.failures = 0
        self._hurry = asyncio.Event()
        self._options: dict[str, Any] = {
            "hostname": settings.host,
            "port": settings.tcp_port,
            "username": settings.username,
            "password": _password(settings),
            "tls_context": _tls_context(settings) if settings.encrypted else None,
            "keepalive": KEEPALIVE_S,
            # aiomqtt's time-outs use asyncio.wait_for, which can swallow a cancellation in Python 3.11.
            "timeout": math.inf,
            "logger": _library_log,
            "max_inflight_messages": 0,
            "max_queued_incoming_messages": 50_000,
            "socket_options": [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        }

    @asynccontextmanager
    async def connection(self, **options: Any) -> AsyncIterator[aiomqtt.Client]:
        """One connection. Only a block that ends normally withdraws the will."""
        client = _Client(**self._options, **options)
        try:
            async with asyncio.timeout(CONNECT_S):
                await client.__aenter__()
            yield client
            async with asyncio.timeout(CONNECT_S):
                await client.__aexit__(None, None, None)
        finally:
            client.drop()

    def hurry(self) -> None:
        """Cut short the pause before the next attempt."""
        self._hurry.set()

    async def keep(
        self, session: Callable[[aiomqtt.Client], Awaitable[None]], options: Callable[[], dict[str, Any]]
    ) -> None:
        """Run a session on each new connection, until one returns."""
        loop, pause_s, reported = asyncio.get_running_loop(), RETRY_S[0], ""
        while True:
            self._hurry.clear()
            began_s = loop.time()
            try:
                async with self.connection(**options()) as client:
                    if reported:
                        log.info("MQTT broker %s: connected", self.address)
                    reported = ""
                    await session(client)
                return
            except Exception as error:
                # Whatever went wrong, giving up would be worse than trying again.
                if reported != (cause := explain(error)):
                    log.warning("MQTT broker %s: %s; trying again", self.address, cause)
                reported = cause
            self.failures += 1
            pause_s = RETRY_S[0] if loop.time() - began_s > RETRY_S[1] else min(1.5 * pause_s, RETRY_S[1])
            with suppress(TimeoutError):
                async with asyncio.timeout(pause_s):
                    await self._hurry.wait()


def explain(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return explain(error.exceptions[0])
    if isinstance(error, TimeoutError):
        return "no answer"
    return "connection lost" if "during message iteration" in str(error) else str(error) or repr(error)
