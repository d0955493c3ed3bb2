"""The report's account of each calibrated source's levels."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from monitord.offline.reports import charts
from monitord.offline.reports.period import Period
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.stream.intervals import Interval
from monitord.watch.exposure import summarise


class _Levels:
    """Keeps only what is shown, since a project has a record for every few seconds."""

    def __init__(self) -> None:
        self._times_s: list[float] = []
        self._lines: dict[str, list[float | None]] = {"peak": [], "SPL": []}
        self._spectra: dict[tuple[float, ...], list[np.ndarray]] = defaultdict(list)
        self._spans: list[Message] = []
        self._invalid = Counter[str]()

    def add(self, time_s: float, span: Message) -> None:
        self._times_s.append(time_s)
        self._lines["peak"].append(span["peak_db"])
        self._lines["SPL"].append(span["spl_db"])
        self._spans.append({key: span[key] for key in ("steady_s", "steady_end_s", "invalid", "strikes")})
        if span["invalid"]:
            self._invalid[span["invalid"]] += 1
        if span["bands_db"]:
            self._spectra[tuple(span["bands_hz"])].append(np.array(span["bands_db"], np.float32))

    def section(self, extent: Interval, dated: bool) -> dict[str, Any]:
        lines = [(name, self._times_s, levels_db) for name, levels_db in self._lines.items()]
        plots = [charts.levels(lines, "dB re 1 µPa", extent, dated)]
        if self._spectra:
            bands_hz, spectra = max(self._spectra.items(), key=lambda pair: len(pair[1]))
            shares = zip(("L5", "L50", "L95"), np.percentile(spectra, (95, 50, 5), axis=0), strict=True)
            plots.append(charts.spectrum((name, bands_hz, levels_db) for name, levels_db in shares))
        counts = {"spans": len(self._times_s), "invalid": self._invalid}
        return {**summarise(self._spans), **counts, "plots": plots}


def noise_levels(ledger: Ledger, period: Period, extent: Interval) -> list[dict[str, Any]]:
    sources: dict[str, _Levels] = defaultdict(_Levels)
    for span in period.select(ledger, "noise"):
        if (time_s := period.start_s(span)) is not None:
            sources[span["source"]].add(time_s, span)
    return [{"source": name, **levels.section(extent, period.dated)} for name, levels in sources.items()]
