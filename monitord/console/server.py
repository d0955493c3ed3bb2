"""The daemon's HTTP server: the console, operators' records, and the routes that the daemon adds."""

import asyncio
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol, Self

from aiohttp import web

from monitord.console.guards import MAX_REQUEST_BYTES, Guard, add_headers, refusal
from monitord.console.settings import HttpSettings
from monitord.errors import MonitordError
from monitord.pipeline.station import Station
from monitord.record.messages import Message

STATIC = Path(__file__).with_name("static")


class Watch(Protocol):
    @property
    def status(self) -> Message | None: ...

    def plan(self) -> dict[str, Any]: ...


class ConsoleServer:
    def __init__(
        self,
        settings: HttpSettings,
        station: Station,
        watch: Watch,
        routes: Iterable[web.AbstractRouteDef] = (),
    ) -> None:
        self._settings = settings
        self._station = station
        self._watch = watch
        guard = Guard(settings.token())
        app = web.Application(middlewares=[guard.check], client_max_size=MAX_REQUEST_BYTES)
        app.on_response_prepare.append(add_headers)
        app.add_routes(
            [
                web.post("/api/session", guard.sign_in, name="sign_in"),
                web.post("/api/records", self._add_record),
                *routes,
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)

    @property
    def url(self) -> str:
        """Once entered: the address, with the port that was really taken."""
        return self._settings.model_copy(update={"port": self._runner.addresses[0][1]}).url

    async def __aenter__(self) -> Self:
        host, port = self._settings.host, self._settings.port
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, host, port).start()
        except OSError as error:
            await self._runner.cleanup()
            cause = os.strerror(error.errno) if (error.errno or 0) > 0 else error
            raise MonitordError(
                f"cannot serve the console on {host} port {port}: {cause}; change host or port under [http]"
            ) from error
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def _add_record(self, request: web.Request) -> web.Response:
        from monitord.watch.operators import operator_record

        # No form on another site can send this type without asking first.
        if request.content_type != "application/json":
            return refusal(415, "send the record as application/json")
        try:
            asked = json.loads(await request.read())
        except (ValueError, RecursionError) as error:
            return refusal(400, f"the request is not JSON: {error}")
        outbox = self._station.outbox
        try:
            record = await asyncio.to_thread(operator_record, asked, outbox.ledger, self._station.now())
        except MonitordError as error:
            return refusal(400, str(error))
        sent = await outbox.commit([record])
        stored = next((message for message in sent if message["id"] == record.id), None)
        return web.json_response(stored or outbox.ledger.get(record.id) or outbox.unstored[record.id])
