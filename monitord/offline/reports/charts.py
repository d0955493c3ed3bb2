"""The report's plots, as SVG."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from monitord.record.messages import Message

_INKS = ("#16507e", "#b4480a", "#117447", "#7736ad", "#53667a", "#955c00")
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa8b5",
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6ebef",
    "legend.frameon": False,
    "lines.linewidth": 1.1,
}
_ACTIVITIES: dict[str, dict[str, Any]] = {
    "idle": {"color": _INKS[4], "linewidth": 0.8, "label": "source off"},
    "soft_start": {"color": _INKS[1], "linewidth": 2, "linestyle": (0, (2, 1)), "label": "soft start"},
    "full_power": {"color": _INKS[0], "linewidth": 2.6, "label": "full power"},
}
_MAX_POINTS = 1500

Series = tuple[str, Sequence[float], Sequence[float | None]]


@contextmanager
def _plot(file: io.BytesIO, height_in: float) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(8.4, height_in), layout="constrained")
        axes = figure.add_subplot()
        yield axes
        entries = {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        figure.legend(entries.values(), entries, loc="outside right upper")
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))


def _lines(axes: Axes, series: Iterable[Series], x_scale: float = 1.0) -> None:
    """Marks and dashes tell the lines apart in grey too. A long line keeps its highest values."""
    styles = zip(cycle(_INKS), cycle(("-", "--", ":", "-.")), cycle("osD^v"))
    for (label, xs, ys), (ink, dash, mark) in zip(series, styles, strict=False):
        firsts = np.arange(0, len(xs), -(-len(xs) // _MAX_POINTS))
        highest = np.fmax.reduceat(np.array(ys, float), firsts)
        style: dict[str, Any] = {"color": ink, "linestyle": dash, "marker": mark if len(xs) < 80 else ""}
        axes.plot(np.asarray(xs)[firsts] * x_scale, highest, label=f" {label}", markersize=2.5, **style)


def levels(series: Iterable[Series], unit: str, extent: tuple[float, float], dated: bool) -> bytes:
    """Levels against time. A missing level breaks its line."""
    with _plot(file := io.BytesIO(), 2.0) as axes:
        per_s = 1 / 86400 if dated else 1 / 60
        _lines(axes, series, per_s)
        axes.set(xlim=(extent[0] * per_s, extent[1] * per_s), ylabel=unit, xlabel="" if dated else "minutes")
        if dated:
            axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3))
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, show_offset=False))
    return file.getvalue()


def spectrum(series: Iterable[Series]) -> bytes:
    with _plot(file := io.BytesIO(), 2.0) as axes:
        _lines(axes, series)
        axes.set(xscale="log", xlabel="Decidecade band, Hz", ylabel="dB re 1 µPa")
        axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    return file.getvalue()


def track(legs: list[tuple[str, list[Message]]], places: list[Message]) -> bytes:
    """The ship's track by activity, and where the sensor was at each encounter."""
    first = legs[0][1][0] if legs else places[0]

    def points(fixes: list[Message]) -> tuple[list[float], list[float]]:
        # Longitudes run on past 180°, so that a track across it stays in one piece.
        east = [
            first["longitude"] + (fix["longitude"] - first["longitude"] + 180) % 360 - 180 for fix in fixes
        ]
        return east, [fix["latitude"] for fix in fixes]

    with _plot(file := io.BytesIO(), 3.6) as axes:
        for activity, fixes in legs:
            axes.plot(*points(fixes), **_ACTIVITIES[activity])
        if legs:
            axes.plot(*points([first]), "s", color=_INKS[4], markersize=4, label="start")
        if places:
            axes.plot(*points(places), "o", color="black", markerfacecolor="white", label="encounter")
        axes.set(xlabel="Longitude, °E", ylabel="Latitude, °N")
        axes.set_aspect(1 / max(np.cos(np.radians(first["latitude"])), 0.02), adjustable="datalim")
    return file.getvalue()
