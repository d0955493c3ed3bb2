"""The daemon's HTTP server: the console, operators' records, and the routes that the daemon adds."""

import asyncio
import json
import os
from collections.abc import Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self

from aiohttp import web

from monitord.console.guards import MAX_REQUEST_BYTES, Guard, RefusedError, add_headers, read_body
from monitord.console.media import Media
from monitord.console.overview import Watch, overview
from monitord.console.past import Past
from monitord.console.recent import Recent
from monitord.console.settings import HttpSettings
from monitord.errors import MonitordError
from monitord.offline.reports.pages import TEMPLATES
from monitord.pipeline.station import Station
from monitord.watch.operators import operator_record

_STATIC = Path(__file__).with_name("static")


class ConsoleServer:
    def __init__(
        self,
        settings: HttpSettings,
        station: Station,
        watch: Watch,
        routes: Iterable[web.AbstractRouteDef] = (),
    ) -> None:
        self._settings, self._station, self._watch = settings, station, watch
        self._recent = Recent(station.outbox.ledger)
        self._docket = -1, ""
        self._media, self._past = Media(station, self._recent), Past(station)
        self._files = {path.name: path for path in (*_STATIC.iterdir(), TEMPLATES / "timeline.css")}
        guard = Guard(settings.token())
        app = web.Application(middlewares=[guard.check], client_max_size=MAX_REQUEST_BYTES)
        app.on_response_prepare.append(add_headers)
        app.add_routes(
            [
                web.get("/", self._file, name="page"),
                web.get("/static/{name}", self._file, name="static"),
                web.post("/api/session", guard.sign_in, name="sign_in"),
                web.get("/api/state", self._state),
                web.get("/api/calls", self._calls),
                web.post("/api/records", self._add_record),
                *self._media.routes(),
                *self._past.routes(),
                *routes,
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
        self._stack = AsyncExitStack()

    @property
    def url(self) -> str:
        """Once entered: the address, with the port that was really taken."""
        return self._settings.model_copy(update={"port": self._runner.addresses[0][1]}).url

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            # Nothing is awaited between these, so no message falls between the ledger and the listener.
            self._recent.recall()
            if status := self._watch.status:
                self._recent.hear(status)
            stack.enter_context(self._station.outbox.listening(self._recent.hear))
            for part in (self._media, self._past):
                stack.push_async_callback(part.close)
            await self._runner.setup()
            stack.push_async_callback(self._runner.cleanup)
            await self._listen()
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def _listen(self) -> None:
        host, port = self._settings.host, self._settings.port
        try:
            await web.TCPSite(self._runner, host, port).start()
        except OSError as error:
            cause = os.strerror(error.errno or 0) if (error.errno or 0) > 0 else error
            raise MonitordError(
                f"cannot serve the console on {host} port {port}: {cause}; change host or port under [http]"
            ) from error

    async def _file(self, request: web.Request) -> web.FileResponse:
        if (path := self._files.get(request.match_info.get("name", "index.html"))) is None:
            raise RefusedError(404, "the console has no such file")
        return web.FileResponse(path)

    async def _state(self, _: web.Request) -> web.Response:
        return web.json_response(overview(self._station, self._watch, self._recent))

    async def _calls(self, _: web.Request) -> web.Response:
        if self._docket[0] != self._recent.version:
            self._docket = self._recent.version, json.dumps(self._recent.docket())
        return web.json_response(text=self._docket[1])

    async def _add_record(self, request: web.Request) -> web.Response:
        # No form on another site can send this type without asking first.
        if request.content_type != "application/json":
            raise RefusedError(415, "send the record as application/json")
        try:
            asked = json.loads(await read_body(request))
        except (ValueError, RecursionError) as error:
            raise RefusedError(400, f"the request is not JSON: {error}") from error
        outbox = self._station.outbox
        record = await asyncio.to_thread(operator_record, asked, outbox.ledger, self._station.now())
        sent = await outbox.commit([record])
        stored = next((message for message in sent if message["id"] == record.id), None)
        return web.json_response(stored or outbox.ledger.get(record.id) or outbox.unstored[record.id])
