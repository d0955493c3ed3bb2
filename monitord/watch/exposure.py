"""Strikes added up: the running 24-hour exposure, the permit's limits, and figures for a report."""

import math
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from monitord.record.messages import Message
from monitord.stream.times import DAY_S
from monitord.watch.levels import decibels
from monitord.watch.settings import CalibrationSettings

PILING_S = 30.0
"""Sound that is lost this soon after a strike may have held more."""


class Exposure:
    """The strikes of one source's last 24 hours. A span that comes again after a restart counts once."""

    def __init__(self, memory_s: float = DAY_S) -> None:
        self._memory_s = memory_s
        self._spans: deque[tuple[float, int, int, float]] = deque()
        """Each one's time, its strikes, how much went unmeasured, and the energy of the rest."""
        self._start_s = self._end_s = self._struck_s = -math.inf

    def add(self, noise: Message) -> None:
        if (steady_s := noise["steady_s"]) <= self._start_s:
            return
        strikes = noise["strikes"]
        energies = [10 ** (level / 10) for strike in strikes if (level := strike["sel_db"]) is not None]
        piling = self._end_s - self._struck_s < PILING_S
        lost = (piling and steady_s > self._end_s + 1) or (
            (piling or bool(strikes)) and noise.get("invalid") == "gap"
        )
        if strikes or lost:
            self._spans.append((steady_s, len(strikes), len(strikes) - len(energies) + lost, sum(energies)))
        self._start_s, self._end_s = steady_s, noise["steady_end_s"]
        self._struck_s = steady_s + strikes[-1]["offset_s"] if strikes else self._struck_s
        while self._spans and self._spans[0][0] <= steady_s - self._memory_s:
            self._spans.popleft()

    def totals(self) -> dict[str, Any]:
        _, strikes, unmeasured, energy = map(sum, zip((0, 0, 0, 0), *self._spans, strict=True))
        level_db = decibels(energy) if energy else None
        return {
            "strikes_24h": strikes,
            "sel_cum_db": None if unmeasured else level_db,
            "sel_cum_at_least_db": level_db,
        }


def breaches(noise: Message, limits: CalibrationSettings) -> list[str]:
    """The limits that a `noise` record reaches, or that clipping keeps it from ruling out."""
    strikes = [strike for strike in noise["strikes"] if strike["sel_db"] is not None]
    peaks = [noise["peak_db"], *(strike["peak_db"] for strike in strikes)]
    levels = [
        ("SPL", [noise["spl_db"]], limits.spl_limit_db),
        ("peak", peaks, limits.peak_limit_db),
        ("single-strike SEL", [strike["sel_db"] for strike in strikes], limits.sel_limit_db),
        ("24 h SEL", [noise["sel_cum_at_least_db"]], limits.sel_cum_limit_db),
    ]
    found = []
    for name, values, limit_db in levels:
        level_db = max((value for value in values if value is not None), default=-math.inf)
        if limit_db is not None and level_db >= limit_db:
            found.append(f"{name} is {level_db:.1f} dB, against a limit of {limit_db:g}")
    if noise["invalid"] == "clipped" and any(limit_db for _, _, limit_db in levels):
        found.append("the channel clips, so its levels cannot be held against the limits")
    return found


def summarise(records: Iterable[Message]) -> dict[str, Any]:
    """The strikes in one source's `noise` records. `l5` is the level that 5 % of them exceed."""
    strikes, exposure = [], Exposure(math.inf)
    for record in records:
        strikes += record["strikes"]
        exposure.add(record)
    measured = [strike for strike in strikes if strike["sel_db"] is not None]
    summary = exposure.totals()
    summary |= {"strikes": summary.pop("strikes_24h"), "unmeasured_strikes": len(strikes) - len(measured)}
    return summary | {
        key: _spread([strike[key] for strike in measured]) for key in ("sel_db", "peak_db", "spl90_db")
    }


def _spread(levels_db: list[float]) -> dict[str, float] | None:
    if not levels_db:
        return None
    low, median, high, top = np.percentile(levels_db, [0, 50, 95, 100]).round(2).tolist()
    mean = decibels(float(np.mean(10 ** (np.array(levels_db) / 10))))
    return {"max": top, "l5": high, "l50": median, "mean": mean, "min": low}
