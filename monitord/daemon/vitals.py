"""Tells subscribers, probes and systemd whether the watch is alive and hearing."""

import asyncio
import shutil
import time

from aiohttp import web

from monitord.daemon.feed import Feed
from monitord.daemon.housekeeping import Housekeeping
from monitord.daemon.notify import notify, watchdog_s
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
        status = ""
        while True:
            self.beat()
            faults = "; ".join(f"{name}: {fault}" for name, fault in self._faults().items())
            before, status = status, faults or "on watch"
            if status != before:
                notify(f"STATUS={status}")
            # A restart cures a search that hangs. It cannot cure an unplugged source, and deafens the others.
            if not any(map(self._stuck, self._feeds)):
                notify("WATCHDOG=1")
            await asyncio.sleep(min(HEARTBEAT_S, watchdog_s() / 2))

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

    def _faults(self) -> dict[str, str]:
        return {feed.state.name: fault for feed in self._feeds if (fault := self._fault(feed))}

    async def healthz(self, _: web.Request) -> web.Response:
        faults = self._faults()
        alarms = self._station.outbox.alarms
        healthy = not faults and "ledger" not in alarms
        body = {"healthy": healthy, "deaf": faults, "alarms": alarms}
        return web.json_response(body, status=200 if healthy else 503)
