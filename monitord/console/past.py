"""The hours behind the present: the page's timeline, and the report."""

import asyncio
import contextlib
import os
import sys
import time
from subprocess import PIPE

from aiohttp import web

from monitord.console.guards import RefusedError, whole_number
from monitord.console.worker import Worker
from monitord.offline.reports.logbook import Logbook
from monitord.offline.reports.period import Period, iso
from monitord.offline.reports.timeline import Timeline
from monitord.pipeline.station import Station
from monitord.record.archive import SPAN_S

MAX_TIMELINE_HOURS = 24
MAX_REPORT_HOURS = 7 * 24

_LEAST_SHOWN_S = 180.0
_FRESH_S = 1.0
_REPORT_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
    )
}


class Past:
    def __init__(self, station: Station) -> None:
        self._station, self._ledger = station, station.outbox.ledger
        self._worker = Worker("timeline", lambda: 0.03)
        self._logbooks: dict[int, tuple[float, Logbook]] = {}
        self._drawn: dict[int, tuple[float, str]] = {}
        self._reporting = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/api/timeline", self._timeline), web.get("/report", self._report)]

    async def close(self) -> None:
        await self._worker.close()

    def _present(self) -> tuple[float, bool]:
        """Now, on the scale of a `Period`, and whether that is dated."""
        steady_s, time_ns = self._station.now()
        return (steady_s, False) if time_ns is None else (time_ns / 1e9, True)

    async def _timeline(self, request: web.Request) -> web.Response:
        hours = whole_number(request, "hours", 1, MAX_TIMELINE_HOURS)
        return web.json_response({"html": await self._worker.run(lambda: self._draw(hours))})

    def _draw(self, hours: int) -> str:
        drawn_s, html = self._drawn.get(hours, (0, ""))
        if not html or time.monotonic() - drawn_s > _FRESH_S:
            now_s, dated = self._present()
            logbook = self._logbook(hours, now_s, dated)
            logbook.running_until_s = now_s
            # A young watch is not squeezed into the right edge of an empty day.
            start_s = max(min(logbook.first_s(), now_s - _LEAST_SHOWN_S), now_s - 3600 * hours)
            start_s = start_s if dated else max(start_s, 0)
            extent = start_s, max(now_s, start_s + _LEAST_SHOWN_S)
            html = Timeline(logbook, extent, self._uncertified(dated)).html()
            self._drawn[hours] = time.monotonic(), html
        return html

    def _logbook(self, hours: int, now_s: float, dated: bool) -> Logbook:
        """It is read once and then kept up, and read afresh each hour so that it does not grow."""
        read_s, logbook = self._logbooks.get(hours, (0, None))
        if logbook and logbook.period.dated == dated and 0 <= now_s - read_s < 3600:
            logbook.catch_up(self._ledger)
        else:
            logbook = Logbook(self._ledger, Period(iso(now_s - 3600 * hours) if dated else None, None, dated))
            self._logbooks[hours] = now_s, logbook
        return logbook

    def _uncertified(self, dated: bool) -> dict[str, tuple[float, float]]:
        """By source: the last stretch that was searched, whose certificate is yet to come."""
        spans = {}
        for name, state in self._station.sources.items():
            if progress := state.progress:
                epoch, end = progress.epoch, progress.searched_frame
                anchors = epoch.at(max(end - epoch.format.frames(2 * SPAN_S), 0)), epoch.end_at(end)
                start_ns, end_ns = (each.time_ns if dated else each.steady_ns for each in anchors)
                if start_ns is not None and end_ns is not None:
                    spans[name] = start_ns / 1e9, end_ns / 1e9
        return spans

    async def _report(self, request: web.Request) -> web.Response:
        """A process of its own writes it, at low priority, so that the search does not wait for it."""
        hours = whole_number(request, "hours", 1, MAX_REPORT_HOURS)
        if self._reporting.locked():
            raise RefusedError(429, "a report is being written; ask again when it is done")
        now_s, dated = self._present()
        since, first = iso(now_s - 3600 * hours), next(self._ledger.rows("epoch"), None)
        period = ["--since", since] if dated and first and (first.time or "") < since else []
        python = sys.executable, "-P", "-X", "utf8"
        command = *python, "-m", "monitord", "report", self._station.data_dir.resolve(), "-o", "-"
        async with self._reporting:
            process = await asyncio.create_subprocess_exec(*command, *period, stdout=PIPE, stderr=PIPE)
            try:
                with contextlib.suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, process.pid, 10)
                html, errors = await process.communicate()
            finally:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
        if not html:
            raise RefusedError(503, f"no report was written: {errors.decode(errors='replace').strip()}")
        return web.Response(body=html, content_type="text/html", charset="utf-8", headers=_REPORT_HEADERS)
