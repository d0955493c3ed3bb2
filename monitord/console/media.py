"""Pictures and sound: of each source as it is now, and of each call."""

import asyncio
import contextlib
import json
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from aiohttp import web

from monitord.console.guards import RefusedError, whole_number
from monitord.console.listening import PIECE_S, Ear
from monitord.console.recent import Recent
from monitord.console.strips import Strip, View, views
from monitord.console.worker import Worker
from monitord.offline.reports.clips import Clip, cable_ends_m
from monitord.pipeline.station import Progress, SourceState, Station
from monitord.record.archive import kept_shelf
from monitord.record.messages import Message

MAX_LISTENERS = 4
LIVE_SHARE, BEHIND_SHARE = 0.1, 0.02
"""Of one core, for all live pictures together: as a rule, and while the search is behind."""

_BEHIND_S = 3.0
_MAX_STRIPS = 64
_CALL_COLUMNS, _CALL_ROWS = 400, 160

T = TypeVar("T")


def _picture(image: np.ndarray, about: dict[str, Any]) -> web.Response:
    """One byte a pixel, which the page colours by its theme."""
    header = json.dumps({"rows": image.shape[0], "columns": image.shape[1], **about})
    return web.Response(body=image.tobytes(), headers={"X-Picture": header})


class Media:
    def __init__(self, station: Station, recent: Recent) -> None:
        self._station, self._recent = station, recent
        self._strips: dict[tuple[str, int, View, int], Strip] = {}
        self._listeners: set[web.WebSocketResponse] = set()
        self._live = Worker("pictures", self._live_share)
        self._calls = Worker("calls", lambda: 0.25)
        self._ears = Worker("listening", lambda: 0.25)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/strip", self._strip),
            web.get("/api/listen", self._listen),
            web.get("/api/calls/{id}", self._record),
            web.get("/api/calls/{id}/{view:spectrogram|waterfall}", self._call_picture),
            web.get("/api/calls/{id}/audio", self._call_audio),
        ]

    async def close(self) -> None:
        for worker in (self._live, self._calls, self._ears):
            await worker.close()

    def _live_share(self) -> float:
        heartbeat = self._recent.heartbeat
        return BEHIND_SHARE if heartbeat and heartbeat["lag_s"] > _BEHIND_S else LIVE_SHARE

    def _chosen(self, request: web.Request) -> tuple[SourceState, Progress, View, int]:
        state = self._station.sources.get(request.query.get("source", ""))
        if state is None:
            raise RefusedError(404, f"source is one of: {', '.join(self._station.sources)}")
        if (progress := state.progress) is None:
            raise RefusedError(404, f"{state.name} has given no samples yet")
        view = (offered := views(progress))[whole_number(request, "view", 0, len(offered) - 1)]
        return state, progress, view, whole_number(request, "channel", 0, progress.epoch.format.channels - 1)

    async def _strip(self, request: web.Request) -> web.Response:
        state, progress, view, channel = self._chosen(request)
        key = state.name, progress.epoch.number, view, channel * (view.kind == "spectrogram")
        strip = self._strips.pop(key) if key in self._strips else Strip(progress, view, channel)
        self._strips[key] = strip
        if len(self._strips) > _MAX_STRIPS:
            del self._strips[next(iter(self._strips))]
        return _picture(*await self._live.run(partial(strip.picture, progress)))

    async def _listen(self, request: web.Request) -> web.WebSocketResponse:
        state, progress, view, channel = self._chosen(request)
        if len(self._listeners) >= MAX_LISTENERS:
            raise RefusedError(429, f"{MAX_LISTENERS} pages are listening already")
        socket = web.WebSocketResponse(heartbeat=20, compress=False, max_msg_size=1024)
        ear = Ear(progress, channel, view.band_hz)
        self._listeners.add(socket)
        try:
            await socket.prepare(request)
            playing = asyncio.create_task(self._play(socket, state, ear))
            try:
                async for _ in socket:
                    pass
            finally:
                playing.cancel()
        finally:
            self._listeners.remove(socket)
        return socket

    async def _play(self, socket: web.WebSocketResponse, state: SourceState, ear: Ear) -> None:
        """Until the epoch ends, since the next may have other channels. The page then asks again."""
        with contextlib.suppress(ConnectionError):
            while (progress := state.progress) and progress.epoch.number == ear.epoch.number:
                if audio := await self._ears.run(partial(ear.hear, progress)):
                    await socket.send_bytes(audio)
                await asyncio.sleep(PIECE_S / 2)
        await socket.close()

    def _call(self, request: web.Request) -> Message:
        if (call := self._recent.call(request.match_info["id"])) is None:
            raise RefusedError(404, "no call has that id")
        return call

    async def _record(self, request: web.Request) -> web.Response:
        return web.json_response(self._call(request))

    def _clip(self, call: Message) -> Clip | None:
        state = self._station.sources.get(call["source"])
        if state and (progress := state.progress) and progress.epoch.number == call["epoch"]:
            clip = Clip.around(call, progress.epoch.format, progress.read, progress.received_frame)
            if clip:
                return clip
        shelf = kept_shelf(self._station.data_dir, call["source"], call["epoch"])
        return Clip.around(call, shelf.format, shelf.read) if shelf else None

    async def _from_clip(self, request: web.Request, make: Callable[[Clip], T]) -> T:
        call = self._call(request)

        def job() -> T:
            if call["type"] == "operation":
                raise RefusedError(404, "an operator's own record has no samples")
            if (clip := self._clip(call)) is None:
                raise RefusedError(404, "its samples are no longer kept")
            return make(clip)

        return await self._calls.run(job)

    async def _call_picture(self, request: web.Request) -> web.Response:
        def draw(clip: Clip) -> tuple[np.ndarray, dict[str, Any]]:
            about = {name: getattr(clip, name) for name in ("duration_s", "call_s", "band_hz", "speed")}
            if request.match_info["view"] == "spectrogram":
                return clip.spectrogram(_CALL_COLUMNS, _CALL_ROWS), about
            ends = {"channels": clip.format.channels, "ends_m": cable_ends_m(clip.format)}
            return clip.waterfall(_CALL_COLUMNS // 4), about | ends

        return _picture(*await self._from_clip(request, draw))

    async def _call_audio(self, request: web.Request) -> web.Response:
        return web.Response(body=await self._from_clip(request, Clip.wav), content_type="audio/wav")
