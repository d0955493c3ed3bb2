"""The live pictures of a source. Only columns that are new are computed, and only when a page asks."""

import time
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from monitord.offline.reports.clips import CABLE_CONTRAST_DB, CABLE_WINDOW_S, MAX_CABLE_ROWS, cable_step
from monitord.offline.reports.spectrogram import (
    Band,
    band_levels,
    cable_levels,
    shade,
    view_band,
    window_seconds,
)
from monitord.pipeline.station import Progress

COLUMNS = 640
ROWS = 128

_FRESH_S = 0.2
"""Pages that ask within this time share one picture."""
_SAMPLES_PER_TURN = 3_000_000
_SCALES = ((150, 80.0), (2000, 40.0), (np.inf, 16.0))
"""Calls up to each frequency share a picture, which spans that many seconds."""


@dataclass(frozen=True)
class View:
    kind: Literal["spectrogram", "waterfall"]
    band_hz: Band
    shown_s: float
    species: tuple[str, ...]


def views(progress: Progress) -> list[View]:
    """The pictures that show everything this source's detectors listen for, highest band first."""
    fmt, found = progress.epoch.format, []
    listening = [criterion.settings for criterion in progress.criteria]
    for top_hz, shown_s in _SCALES:
        group = [settings for settings in listening if settings["band_hz"][1] <= top_hz]
        listening = [settings for settings in listening if settings not in group]
        if not group:
            continue
        calls_hz = min(one["band_hz"][0] for one in group), max(one["band_hz"][1] for one in group)
        species = tuple(dict.fromkeys(one["species"] for one in group))
        found.append(View("spectrogram", view_band(calls_hz, float(fmt.rate_hz)), shown_s, species))
        if fmt.medium == "fibre" and fmt.channels > 1:
            found.append(View("waterfall", calls_hz, shown_s, species))
    return found[::-1] or [View("spectrogram", (0, float(fmt.rate_hz) / 2), _SCALES[-1][1], ())]


class Strip:
    """One view of one channel in one epoch. Columns lie on the frame grid, so they never shift."""

    def __init__(self, progress: Progress, view: View, channel: int) -> None:
        self._view = view
        self._format = fmt = progress.epoch.format
        if view.kind == "waterfall":
            self._channels: int | slice = slice(None, None, cable_step(fmt.channels))
            self._window_s = CABLE_WINDOW_S
            rows, columns = min(fmt.channels, MAX_CABLE_ROWS), COLUMNS // 2
        else:
            self._channels = channel
            self._window_s = max(window_seconds(view.shown_s / 3, view.band_hz), 0.008)
            rows, columns = ROWS, COLUMNS
        self._hop = max(fmt.frames(view.shown_s / columns), 1)
        self._margin = fmt.frames(0.75 * self._window_s) + 1
        self._levels = np.full((rows, columns), np.nan, np.float32)
        self._done = np.zeros(columns, bool)
        self._end_column = 0
        self._drawn_s = -np.inf
        self._drawn: tuple[np.ndarray, dict[str, Any]]

    def picture(self, progress: Progress) -> tuple[np.ndarray, dict[str, Any]]:
        """The image, and the steady times of its edges. One thread calls this."""
        if time.monotonic() - self._drawn_s > _FRESH_S:
            self._scroll(max(progress.received_frame - self._margin, 0) // self._hop)
            self._fill(progress)
            waterfall = self._view.kind == "waterfall"
            image = shade(self._levels, CABLE_CONTRAST_DB) if waterfall else shade(self._levels)
            end_s = progress.epoch.at(self._end_column * self._hop).steady_ns / 1e9
            start_s = end_s - self._format.seconds(len(self._done) * self._hop)
            self._drawn, self._drawn_s = (image, {"start_s": start_s, "end_s": end_s}), time.monotonic()
        return self._drawn

    def _scroll(self, end_column: int) -> None:
        columns = len(self._done)
        if (by := min(end_column - self._end_column, columns)) > 0:
            self._levels, self._done = np.roll(self._levels, -by, axis=1), np.roll(self._done, -by)
            self._levels[:, -by:], self._done[-by:] = np.nan, False
            self._end_column = end_column
        self._done[: max(columns - self._end_column, 0)] = True

    def _fill(self, progress: Progress) -> None:
        """The newest columns first; the past fills in over the next turns."""
        budget = max(_SAMPLES_PER_TURN // (self._hop * self._format.channels), 8)
        while budget > 0 and not self._done.all():
            stop = int(np.flatnonzero(~self._done)[-1]) + 1
            start = max(int(np.flatnonzero(self._done[:stop]).max(initial=-1)) + 1, stop - budget)
            self._compute(progress, start, stop)
            self._done[start:stop] = True
            budget -= stop - start

    def _compute(self, progress: Progress, start: int, stop: int) -> None:
        edges = (np.arange(start, stop + 1) + self._end_column - len(self._done)) * self._hop
        first = max(int(edges[0]) - self._margin, 0)
        samples = progress.read(first, int(edges[-1]) + self._margin)
        if samples is not None:
            levels = cable_levels if self._view.kind == "waterfall" else band_levels
            rate_hz = float(self._format.rate_hz)
            self._levels[:, start:stop] = levels(
                samples[:, self._channels],
                rate_hz,
                self._view.band_hz,
                self._window_s,
                (edges - first) / rate_hz,
                len(self._levels),
            )
