"""Precision-recall curves, and contact sheets of misses and false calls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from monitord.offline.evaluate.scoring import Outcome
from monitord.offline.evaluate.truth import span
from monitord.offline.reports.spectrogram import spectrogram, view_band
from monitord.sources.catalogue import catalogue
from monitord.sources.runs import parts_of

MAX_TILES = 24
"""Of misses, and again of false calls."""

_COLUMNS = 6
_LONGEST_S = 30.0
_LABEL, _DETECTION = "#0072b2", "#d55e00"


def draw_curves(points: Sequence[dict[str, Any]], default: dict[str, Any], title: str, out: Path) -> None:
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    panels = (
        ("recall", "precision", "Recall, by call", "Precision"),
        ("false_per_hour", "recall", "False calls an hour", "Recall, by call"),
        ("window_false_share", "window_recall", "Share of call-free windows alerted", "Recall, by window"),
    )
    for axes, (x, y, x_title, y_title) in zip(figure.subplots(1, 3), panels, strict=True):
        known = [point for point in points if None not in (point[x], point[y])]
        axes.plot([point[x] for point in known], [point[y] for point in known], ".-", color=_LABEL)
        if None not in (default[x], default[y]):
            axes.plot(
                default[x], default[y], "o", color=_DETECTION, label=f"threshold {default['threshold']:g}"
            )
            axes.legend(loc="lower center")
        axes.set(xlabel=x_title, ylabel=y_title, ylim=(0, 1.03))
        if x == "recall":
            axes.set_xlim(0, 1.03)
        else:
            axes.set_xscale("symlog", linthresh=1 if x == "false_per_hour" else 0.001)
            axes.set_xlim(left=0)
        axes.grid(alpha=0.3)
    figure.suptitle(title, parse_math=False)
    figure.savefig(out, dpi=100)


@dataclass(frozen=True)
class _Tile:
    outcome: Outcome
    caption: str
    start_s: float
    end_s: float
    channel: int
    position_m: float | None

    def shows(self, position_m: float | None) -> bool:
        """On a cable, a tile is of one place."""
        if position_m is None or self.position_m is None:
            return True
        return abs(position_m - self.position_m) <= self.outcome.geometry.tolerance.within_m


def draw_sheet(outcomes: Sequence[Outcome], band_hz: tuple[float, float], title: str, out: Path) -> None:
    """Misses are drawn evenly from all there are; false calls are those with the highest scores."""
    missed = [
        _Tile(outcome, "missed", *span(call), outcome.geometry.channel_at(call.position_m), call.position_m)
        for outcome in outcomes
        for call in outcome.missed
    ]
    false = sorted(
        ((found, outcome) for outcome in outcomes for found in outcome.false),
        key=lambda item: -item[0]["score"],
    )
    tiles = [
        missed[index] for index in np.linspace(0, len(missed) - 1, min(len(missed), MAX_TILES), dtype=int)
    ]
    tiles += [
        _Tile(
            outcome,
            f"false, score {found['score']:.2f},",
            found["start_s"],
            found["end_s"],
            found["channel"],
            found.get("position_m"),
        )
        for found, outcome in false[:MAX_TILES]
    ]
    rows = math.ceil(len(tiles) / _COLUMNS)
    height = 2.1 * rows + 0.7
    figure = Figure(figsize=(17, height))
    grid = {"left": 0.03, "right": 0.99, "top": 1 - 0.95 / max(height, 2), "bottom": 0.3 / height}
    for index, tile in enumerate(tiles):
        _draw_tile(figure.add_subplot(rows, _COLUMNS, index + 1), tile, band_hz)
    figure.subplots_adjust(**grid, hspace=0.45, wspace=0.2)
    figure.suptitle(
        f"{title}: {len(missed)} missed, {len(false)} false, {len(tiles)} shown. "
        "Labels are blue, detections orange; seconds across, hertz up.",
        y=1 - 0.15 / height,
        parse_math=False,
    )
    figure.savefig(out, dpi=100)


def _draw_tile(axes: Axes, tile: _Tile, band_hz: tuple[float, float]) -> None:
    outcome = tile.outcome
    recording = catalogue([outcome.path]).runs[0].parts[0].recording
    fmt = recording.format
    length_s = min(tile.end_s - tile.start_s, _LONGEST_S)
    margin_s = max(length_s / 2, 0.6, 60 / band_hz[0])
    first = max(min(fmt.frames(tile.start_s - margin_s), recording.frames - fmt.frames(margin_s)), 0)
    last = min(fmt.frames(tile.start_s + length_s + margin_s), recording.frames)
    captures = (
        capture
        for part in parts_of(recording)
        for capture in part.captures(max(first, part.first), min(last, part.stop))
    )
    samples = np.concatenate([capture.samples[:, tile.channel] for capture in captures])
    view_hz = view_band(band_hz, float(fmt.rate_hz))
    extent = (fmt.seconds(first), fmt.seconds(last), *view_hz)
    image = spectrogram(samples, float(fmt.rate_hz), view_hz, 240, 140)
    axes.imshow(image, extent=extent, aspect="auto", cmap="gray_r", vmin=0, vmax=255)
    calls = [call for call in outcome.truth.calls if tile.shows(call.position_m)]
    alerts = [found for found in outcome.detections if tile.shows(found.get("position_m"))]
    boxes = [(*span(c), c.low_hz or band_hz[0], c.high_hz or band_hz[1], _LABEL) for c in calls]
    boxes += [(d["start_s"], d["end_s"], d["low_hz"], d["high_hz"], _DETECTION) for d in alerts]
    for start_s, end_s, low_hz, high_hz, colour in boxes:
        if start_s < extent[1] and end_s > extent[0]:
            axes.add_patch(
                Rectangle((start_s, low_hz), end_s - start_s, high_hz - low_hz, fill=False, ec=colour)
            )
    axes.set(xlim=extent[:2], ylim=view_hz)
    axes.ticklabel_format(useOffset=False)
    axes.tick_params(labelsize=7)
    caption = f"{outcome.path.stem[:38]}\n{tile.caption} at {tile.start_s:.1f} s"
    caption += "" if tile.position_m is None else f", {tile.position_m:.0f} m"
    axes.set_title(caption, fontsize=8, parse_math=False)
