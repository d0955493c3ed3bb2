"""Navigation in a running daemon: the ship's track, positions on calls, and the plan view."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from math import inf
from typing import Any, Self

from monitord.pipeline.station import Station
from monitord.record.messages import record_id
from monitord.record.watch_messages import Fix
from monitord.stream.times import to_iso
from monitord.watch.navigation import Navigator, ShipFix
from monitord.watch.profile import Profile
from monitord.watch.settings import NavigationSettings, PlacementSettings, SiteSettings

FIX_EVERY_S = 30.0
"""US seismic permits ask for a position this often."""
TRACK_FIXES = 240


class Chart:
    def __init__(
        self,
        station: Station,
        navigation: NavigationSettings | None,
        site: SiteSettings | None,
        placements: Mapping[str, PlacementSettings],
        profile: Profile | None,
    ) -> None:
        self._station, self._settings, self._site, self._placements = station, navigation, site, placements
        self._navigator = Navigator(placements, navigation.stale_s if navigation else 0)
        self._zones = [
            {"name": group.name, "kind": kind, "radius_m": radius_m}
            for group in (profile.animals if profile else [])
            for kind, radius_m in [("start", group.start_zone_m), ("shutdown", group.shutdown_zone_m)]
            if radius_m
        ]
        self._track: deque[list[float]] = deque(maxlen=TRACK_FIXES)
        self._tasks: list[asyncio.Task[None]] = []
        self._fix: ShipFix | None = None
        self._fix_monotonic_s = time.monotonic()

    async def __aenter__(self) -> Self:
        if self._settings or self._placements:
            self._station.annotators.append(self._navigator.annotate)
        if self._settings:
            from monitord.watch.nmea import Receiver

            receiver = Receiver(self._settings, self._take)
            self._fix_monotonic_s = time.monotonic()
            jobs = receiver.run(), self._keep_track(receiver, self._settings.stale_s)
            self._tasks = [asyncio.create_task(job) for job in jobs]
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _take(self, reading: Any) -> None:
        self._fix, self._fix_monotonic_s = ShipFix(self._station.now()[0], *reading), time.monotonic()
        self._navigator.add(self._fix)

    def _fresh_fix(self) -> ShipFix | None:
        fresh = self._settings and time.monotonic() - self._fix_monotonic_s <= self._settings.stale_s
        return self._fix if fresh else None

    async def _keep_track(self, receiver: Any, stale_s: float) -> None:
        outbox, stored_s = self._station.outbox, -inf
        while True:
            await asyncio.sleep(min(0.5, stale_s / 2))
            if fix := self._fresh_fix():
                await outbox.alarm("navigation", None)
                if not 0 <= fix.steady_s - stored_s < FIX_EVERY_S - 1:
                    stored_s = fix.steady_s
                    await outbox.commit([self._record(fix)])
            elif time.monotonic() - self._fix_monotonic_s > stale_s:
                malformed = receiver.decoder.malformed
                cause = receiver.failure or f"{malformed} sentences were malformed"
                await outbox.alarm("navigation", f"no position for over {stale_s:g} s; {cause}")

    def _record(self, fix: ShipFix) -> Fix:
        now_s, now_ns = self._station.now()
        latitude, longitude = (round(degrees, 6) for degrees in fix.position)
        self._track.append([latitude, longitude])
        return Fix(
            id=record_id("fix", self._station.name, fix.steady_s),
            steady_s=fix.steady_s,
            time=to_iso(now_ns - round((now_s - fix.steady_s) * 1e9)) if now_ns else None,
            latitude=latitude,
            longitude=longitude,
            heading_deg=fix.heading_deg,
            speed_kn=fix.speed_kn,
        )

    def plan(self) -> dict[str, Any]:
        ship = pile = None
        if fix := self._fresh_fix():
            ship = {**_point(fix.position), "heading_deg": fix.heading_deg, "speed_kn": fix.speed_kn}
        if self._site and self._site.position:
            pile = {"name": self._site.name, **_point(self._site.position)}
        sensors = []
        for name in self._station.sources:
            if pose := self._navigator.pose(name, fix.steady_s if fix else inf):
                layback_m = self._placements[name].layback_m if name in self._placements else None
                sensors.append({"source": name, **pose._asdict(), "layback_m": layback_m})
        centre = pile or ship
        return {
            "ship": ship,
            "track": list(self._track),
            "pile": pile,
            "sensors": sensors,
            "centre": centre and {key: centre[key] for key in ("latitude", "longitude")},
            "zones": self._zones,
        }


def _point(position: tuple[float, float]) -> dict[str, Any]:
    return {"latitude": position[0], "longitude": position[1]}
