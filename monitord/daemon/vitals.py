"""Tells subscribers, probes and systemd whether the watch is alive and hearing."""

import asyncio
import shutil
import time

from aiohttp import web

from monitord.daemon.feed import Feed
from monitord.daemon.housekeeping import Housekeeping
from monitord.daemon.notify import notify
from monitord.pipeline.station import Station
from monitord.record.messages import Heartbeat
from monitord.stream.times import to_iso

HEARTBEAT_S = 1.0
MAX_LAG_S = 30.0
"""More than this fails /healthz."""
STUCK_S = 10.0
"""A search that has samples waiting, and has not moved for this long, is making no progress."""


class Vitals:
    def __init__(self, station: Station, feeds: list[Feed], housekeeping: Housekeeping) -> None:
        self._station, self._feeds, self._housekeeping = station, feeds, housekeeping

    async def run(self) -> None:
        while True:
            self.beat()
            if not any(map(self._stuck, self._feeds)):
                notify("WATCHDOG=1")
            await asyncio.sleep(HEARTBEAT_S)

    def beat(self) -> None:
        outbox = self._station.outbox
        seq, head = outbox.published
        sources = {feed.state.name: feed.health() for feed in self._feeds}
        heartbeat = Heartbeat(
            time=to_iso(time.time_ns()),
            seq=seq,
            head=head,
            lag_s=max(health.lag_s for health in sources.values()),
            sources=sources,
            alarms=dict(outbox.alarms),
            unstored=len(outbox.unstored),
            disk_free_bytes=shutil.disk_usage(self._station.data_dir).free,
            disk_days=self._housekeeping.disk_days,
        )
        outbox.announce(heartbeat.message())

    @staticmethod
    def _stuck(feed: Feed) -> bool:
        return feed.busy_since_s is not None and time.monotonic() - feed.busy_since_s > STUCK_S

    def _fault(self, feed: Feed) -> str | None:
        health = feed.health()
        if health.ended:
            return None
        if not feed.warm:
            return "starting"
        if health.outage:
            return health.outage
        if self._stuck(feed) or (feed.state.speed and health.lag_s > MAX_LAG_S):
            return f"the search is {health.lag_s:.0f} s behind"
        if sum(health.faulty.values()) == health.channels and "clipped" not in health.faulty:
            return f"every channel is {' or '.join(health.faulty)}"
        return None

    async def healthz(self, _: web.Request) -> web.Response:
        faults = {feed.state.name: fault for feed in self._feeds if (fault := self._fault(feed))}
        alarms = self._station.outbox.alarms
        healthy = not faults and "ledger" not in alarms
        body = {"healthy": healthy, "deaf": faults, "alarms": alarms}
        return web.json_response(body, status=200 if healthy else 503)
