"""Where the ship and its sensors are, and which way they point."""

import math
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from monitord.record.messages import Heard, Record
from monitord.watch.settings import PlacementSettings

EARTH_RADIUS_M = 6_371_008.8
TRACK_POINTS = 7200
"""Two hours at one a second: longer than a ship takes to pass its own layback."""
UNDER_WAY_KN = 1.0
"""Below this, a course over ground is noise."""
LEG_M = 50.0
"""A towed array's heading is that of at least this much track, which smooths the fixes' scatter."""

Position = tuple[float, float]


def offset(position: Position, bearing_deg: float, distance_m: float) -> Position:
    """The point that far along a great circle."""
    latitude, bearing, arc = math.radians(position[0]), math.radians(bearing_deg), distance_m / EARTH_RADIUS_M
    sine = math.sin(latitude) * math.cos(arc) + math.cos(latitude) * math.sin(arc) * math.cos(bearing)
    east = math.atan2(
        math.sin(bearing) * math.sin(arc) * math.cos(latitude), math.cos(arc) - math.sin(latitude) * sine
    )
    return math.degrees(math.asin(sine)), (position[1] + math.degrees(east) + 180) % 360 - 180


def course(start: Position, end: Position) -> tuple[float, float]:
    """The bearing in degrees and the distance in metres, between points a few kilometres apart at most."""
    north = math.radians(end[0] - start[0])
    east = math.radians((end[1] - start[1] + 180) % 360 - 180) * math.cos(math.radians(start[0] + end[0]) / 2)
    return math.degrees(math.atan2(east, north)) % 360, EARTH_RADIUS_M * math.hypot(north, east)


class Pose(NamedTuple):
    latitude: float
    longitude: float
    heading_deg: float | None


@dataclass(frozen=True)
class ShipFix:
    steady_s: float
    position: Position
    heading_deg: float | None
    course_deg: float | None
    speed_kn: float | None

    @property
    def ahead_deg(self) -> float | None:
        """The way that a towed array trails from."""
        under_way = self.course_deg is not None and (self.speed_kn or 0) >= UNDER_WAY_KN
        return self.course_deg if under_way else self.heading_deg


class Navigator:
    """The event loop adds fixes, and search threads ask for poses."""

    def __init__(self, placements: Mapping[str, PlacementSettings], stale_s: float) -> None:
        self._placements, self._stale_s = placements, stale_s
        self._fixes: deque[ShipFix] = deque(maxlen=TRACK_POINTS)
        self._lock = threading.Lock()

    def add(self, fix: ShipFix) -> None:
        with self._lock:
            while self._fixes and self._fixes[-1].steady_s > fix.steady_s:
                self._fixes.pop()
            # A receiver may send ten a second; the newest replaces one that is under a second on.
            if len(self._fixes) > 1 and self._fixes[-1].steady_s - self._fixes[-2].steady_s < 1:
                self._fixes.pop()
            self._fixes.append(fix)

    def track(self, at_s: float) -> list[ShipFix]:
        """The fixes up to that time, or none if the last of them is stale."""
        with self._lock:
            fixes = list(self._fixes)
        del fixes[bisect_right(fixes, at_s, key=attrgetter("steady_s")) :]
        return fixes if fixes and at_s - fixes[-1].steady_s <= self._stale_s else []

    def pose(self, source: str, at_s: float) -> Pose | None:
        """A source with no placement is on the ship."""
        placement = self._placements.get(source)
        if placement and placement.position:
            return Pose(*placement.position, placement.heading_deg)
        if not (track := self.track(at_s)):
            return None
        if placement and placement.layback_m:
            return self._astern(track, placement.layback_m)
        return Pose(*track[-1].position, track[-1].heading_deg)

    def _astern(self, track: list[ShipFix], layback_m: float) -> Pose | None:
        """A towed array follows the ship's wake, so in a turn it does not point where the ship does."""
        point = previous = track[-1]
        for fix in reversed(track):
            if previous.steady_s - fix.steady_s > self._stale_s:
                break
            previous = fix
            bearing_deg, leg_m = course(point.position, fix.position)
            if leg_m < LEG_M:
                continue
            if leg_m >= layback_m:
                return Pose(*offset(point.position, bearing_deg, layback_m), (bearing_deg + 180) % 360)
            point, layback_m = fix, layback_m - leg_m
        if (ahead_deg := point.ahead_deg) is None:
            return None
        return Pose(*offset(point.position, ahead_deg + 180, layback_m), ahead_deg)

    def annotate(self, record: Record) -> None:
        """Give a call its sensor's position and heading. A cable's calls have their own."""
        if not isinstance(record, Heard) or record.latitude is not None or record.position_m is not None:
            return
        if (pose := self.pose(record.source, record.steady_s)) is None:
            return
        record.latitude, record.longitude = round(pose.latitude, 6), round(pose.longitude, 6)
        if pose.heading_deg is not None:
            record.heading_deg = round(pose.heading_deg, 1) % 360
            if record.bearing_deg is not None:
                record.true_bearing_deg = round((pose.heading_deg + record.bearing_deg) % 360, 1) % 360
