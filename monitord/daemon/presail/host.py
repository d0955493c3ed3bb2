"""Judges the computer: its processor, its clock and its disk."""

import ctypes
import sys
import time
from collections.abc import Iterable, Mapping

from monitord.daemon.config import Config
from monitord.daemon.presail.finding import Finding
from monitord.offline.cluster import cores
from monitord.record.retention import days_until_full
from monitord.stream.blocks import Format
from monitord.stream.times import to_iso

_UNSYNCHRONISED = 5
"""What adjtimex(2) calls TIME_ERROR."""
_FIRST_POSSIBLE_S = 1_767_225_600
"""The start of 2026. A clock before it was never set."""
_MOST_LOAD = 0.5
"""Storage, the console and a sea full of calls need the rest."""


def processor(needs: Mapping[str, float]) -> Finding:
    """`needs` is in cores, by source. One source's search runs on one core."""
    total, busiest = sum(needs.values()), max(needs, key=needs.__getitem__)
    load = max(total / cores(), needs[busiest])
    detail = f"searching takes {total:.2f} of {cores()} cores, and {busiest} {needs[busiest]:.0%} of its one"
    if load >= 1:
        return Finding("computer", "CPU", "failed", f"{detail}: the watch would fall behind")
    return Finding(
        "computer", "CPU", "ok" if load < _MOST_LOAD else "warning", f"{detail}: {1 - load:.0%} headroom"
    )


def clock() -> Finding:
    now = f"it reads {to_iso(time.time_ns())[:19]}Z"
    if time.time() < _FIRST_POSSIBLE_S:
        return Finding("computer", "clock", "failed", f"{now}, so it has not been set")
    # A zeroed request asks, and changes nothing.
    state = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) if sys.platform == "linux" else -1
    if state in (-1, _UNSYNCHRONISED):
        doubt = "may not be" if state == -1 else "is not"
        return Finding(
            "computer", "clock", "warning", f"{now}, and {doubt} synchronised; give it NTP or GPS time"
        )
    return Finding("computer", "clock", "ok", f"{now}, and is synchronised")


def disk(config: Config, formats: Iterable[Format]) -> Finding:
    spare = config.retention.spare_bytes(config.data_dir)
    days = days_until_full(spare, [(fmt, 1.0) for fmt in formats])
    room = f"{max(spare, 0) / 1e9:,.1f} GB free for the archive"
    if days is None:
        return Finding("computer", "disk", "ok" if spare > 0 else "failed", room)
    detail = f"{room}: {days:,.1f} days before the oldest samples are removed"
    if spare <= 0:
        return Finding("computer", "disk", "failed", detail)
    return Finding("computer", "disk", "warning" if days < config.retention.warn_days else "ok", detail)
