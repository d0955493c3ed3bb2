"""The subscriber client: each record once, holes filled, and never a stale state."""

import asyncio
import errno
import json
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from pydantic import TypeAdapter, ValidationError

from monitord.errors import InputError, UsageError
from monitord.publish import wire
from monitord.publish.broker import MqttSettings
from monitord.publish.follower import Follower, Position
from monitord.publish.links import Link, MqttLink, ZmqLink
from monitord.publish.zeromq import checked_address
from monitord.record.durable import write_whole
from monitord.record.messages import Message
from monitord.settings import Name, explain

TICK_S = 0.1
PASSWORD_VARIABLE = "MONITORD_MQTT_PASSWORD"

_NAME: TypeAdapter[str] = TypeAdapter(Name)
_POSITIONS = TypeAdapter(dict[str, dict[str, Position]])

log = logging.getLogger(__name__)


class Subscriber:
    """The messages of a station, for `with` and `for`, or `async with` and `async for`. They never end.

    `address` is `tcp://HOST:PORT` for ZeroMQ, or `mqtt[s]://[USER@]HOST[:PORT][/STATION]`.
    It starts from now; or after `after_seq` (of `ledger_id`, if given); or where `position_file` says.
    That file is brought up to date when the next message is asked for, so a crash repeats at most one.
    `server_key` and `secret_key` are CURVE files. `mqtt` takes the other keys of the `[mqtt]` table.
    """

    def __init__(
        self,
        address: str = wire.DEFAULT_ADDRESS,
        *,
        after_seq: int | None = None,
        ledger_id: str | None = None,
        position_file: str | Path | None = None,
        silence_s: float = 10.0,
        heartbeats: bool = False,
        server_key: str | Path | None = None,
        secret_key: str | Path | None = None,
        **mqtt: Any,
    ) -> None:
        self._address = address
        self._keys = [Path(key) if key else None for key in (server_key, secret_key)]
        self._mqtt, self._station = _parse(address, mqtt)
        if (secret_key and not server_key) or (server_key and self._mqtt):
            raise UsageError("CURVE needs a ZeroMQ address and the station's public key")
        if not silence_s > 0 or (after_seq or 0) < 0:
            raise UsageError("the silence must be longer than 0 s, and a seq cannot be negative")
        self._start = after_seq, ledger_id
        self._silence_s, self._heartbeats = silence_s, heartbeats
        self._file = Path(position_file) if position_file else None
        self._saved = b""
        self._positions = self._load()
        self._followers: dict[str, Follower] = {}
        self._nobody = Follower(self._station or "", {}, None)
        """Stands in until a station has been heard, so that silence from the start is an alarm too."""
        self._ready: Iterator[Message] = iter(())
        self._complained = False

    def _only(self) -> Follower:
        if len(self._followers) > 1:
            raise UsageError(f"{self._address} carries several stations; add /STATION to the address")
        return next(iter(self._followers.values()), self._nobody)

    @property
    def status(self) -> Message | None:
        """The present status, or None while it is unknown."""
        return self._only().status

    @property
    def state(self) -> str:
        return status["state"] if (status := self.status) else "unknown"

    @property
    def ledger_id(self) -> str | None:
        return self._only().ledger_id

    @property
    def seq(self) -> int | None:
        """Every record up to here has been handed out. Keep it with `ledger_id` to resume."""
        return self._only().seq

    async def __aenter__(self) -> Self:
        self._link: Link = (
            MqttLink(self._mqtt, self._station) if self._mqtt else ZmqLink(self._address, *self._keys)
        )
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        await self._link.close()
        if error_type is None:
            self._save()

    def __enter__(self) -> Self:
        self._runner = asyncio.Runner()
        try:
            return self._runner.run(self.__aenter__())
        except BaseException:
            self._runner.close()
            raise

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._runner:
            self._runner.run(self.__aexit__(error_type))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message:
        return await self.receive()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Message:
        return self._runner.run(self.receive())

    async def receive(self) -> Message:
        """The next message. Cancelling this loses none."""
        while True:
            self._save()
            if message := next(self._ready, None):
                if self._heartbeats or message["type"] != "heartbeat":
                    return message
                continue
            for follower in self._followers.values():
                if hole := follower.request():
                    await self._link.request(follower.station, *hole)
            began_s = time.monotonic()
            body = await self._link.receive(TICK_S)
            self._ready = self._digest(body, time.monotonic() - began_s)

    def _digest(self, body: bytes | None, waited_s: float) -> Iterator[Message]:
        if body:
            try:
                message = json.loads(body)
                yield from self._follower(message["station"]).take(message)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                if not self._complained:
                    log.warning("%s sends messages that are not monitord's: %r", self._address, error)
                self._complained = True
        for follower in list(self._followers.values()) or [self._nobody]:
            yield from follower.wait(waited_s, self._silence_s)

    def _follower(self, station: str) -> Follower:
        if station not in self._followers:
            after_seq, ledger_id = self._start
            positions = self._positions.setdefault(_NAME.validate_python(station), {})
            if ledger_id and not positions:
                positions[ledger_id] = Position.after(after_seq)
            follower = Follower(station, positions, after_seq)
            if not self._followers:
                follower.silent, follower.quiet_s = self._nobody.silent, self._nobody.quiet_s
            self._followers[station] = follower
        return self._followers[station]

    def _load(self) -> dict[str, dict[str, Position]]:
        if not (self._file and self._file.exists()):
            return {}
        try:
            return _POSITIONS.validate_json(self._file.read_bytes())
        except ValidationError as error:
            raise InputError(f"{self._file} is not a position file; name another, or delete it") from error

    def _save(self) -> None:
        """A full disk must not stop the alerts. A file that could never be written is a mistake to report."""
        if self._file and (state := _POSITIONS.dump_json(self._positions)) != self._saved:
            try:
                write_whole(self._file, state)
            except OSError as error:
                if error.errno != errno.ENOSPC and not self._saved:
                    raise InputError(f"cannot write {self._file}: {error.strerror}") from error
                log.warning("cannot write %s: %s", self._file, error.strerror)
            self._saved = state


def _parse(address: str, mqtt: dict[str, Any]) -> tuple[MqttSettings | None, str | None]:
    """The broker and station of an MQTT address. Neither, for ZeroMQ."""
    try:
        url = urlsplit(address)
        if url.scheme not in ("mqtt", "mqtts"):
            if mqtt:
                raise ValueError(f"{', '.join(mqtt)}: only for an mqtt:// or mqtts:// address")
            checked_address(address)
            return None, None
        if url.password is not None:
            raise ValueError(f"others can see a password in an address; use a file or {PASSWORD_VARIABLE}")
        keys = {"host": url.hostname or "", "port": url.port, "tls": url.scheme == "mqtts", **mqtt}
        if url.username:
            keys["username"] = unquote(url.username)
        if keys.get("username") and PASSWORD_VARIABLE in os.environ and not keys.get("password_file"):
            keys.setdefault("password_env", PASSWORD_VARIABLE)
        station = unquote(url.path.strip("/"))
        return MqttSettings.model_validate(keys), _NAME.validate_python(station) if station else None
    except ValidationError as error:
        raise UsageError(explain(error)) from error
    except ValueError as error:
        raise UsageError(str(error)) from error
