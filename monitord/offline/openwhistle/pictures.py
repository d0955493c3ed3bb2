"""Confusion matrices, and a drawing of each category."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

_MOST_NUMBERED = 16
_MOST_NAMED = 120
_MOST_DRAWN = 60
_PANELS, _COLUMNS = 30, 6


def draw_confusion(counts: np.ndarray, names: Sequence[str], title: str, out: Path) -> None:
    side = min(max(0.25 * len(names) + 3.5, 5.5), 24)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure.colorbar(
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=100), label="% of the true type", shrink=0.8
    )
    if len(names) <= _MOST_NAMED:
        short = [name[:30] for name in names]
        axes.set_xticks(range(len(names)), short, rotation=90, parse_math=False)
        axes.set_yticks(range(len(names)), short, parse_math=False)
    if len(names) <= _MOST_NUMBERED:
        for row, column in zip(*counts.nonzero(), strict=True):
            colour = "white" if shares[row, column] > 50 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
    axes.set(xlabel="Predicted", ylabel="True")
    axes.set_title(title, parse_math=False, fontsize="medium")
    figure.savefig(out, dpi=100)


def draw_categories(
    categories: Sequence[tuple[str, np.ndarray, list[np.ndarray]]], step_s: float, folder: Path
) -> list[Path]:
    """A panel for each (name, prototype, members), on as many sheets as that takes."""
    top_khz = 1.05e-3 * max((hz.max() for _, first, rest in categories for hz in (first, *rest)), default=0)
    sheets: list[Path] = []
    for first in range(0, len(categories), _PANELS):
        shown = categories[first : first + _PANELS]
        columns = min(_COLUMNS, len(shown))
        rows = math.ceil(len(shown) / columns)
        width, height = 2.6 * columns + 0.6, 2.1 * rows + 0.4
        figure = Figure(figsize=(width, height))
        figure.subplots_adjust(0.8 / width, 0.7 / height, 1 - 0.1 / width, 1 - 0.35 / height, 0.25, 0.45)
        for place, (name, prototype, members) in enumerate(shown, 1):
            axes = figure.add_subplot(rows, columns, place)
            drawn = members[:: math.ceil(len(members) / _MOST_DRAWN)]
            lines = [np.column_stack([np.arange(len(hz)) * step_s, hz / 1000]) for hz in (*drawn, prototype)]
            axes.add_collection(LineCollection(lines[:-1], colors="#0072b2", alpha=0.35, linewidths=0.8))
            axes.plot(*lines[-1].T, color="#d55e00", linewidth=2)
            axes.set(xlim=(0, max(map(len, lines)) * step_s), ylim=(0, top_khz))
            axes.locator_params(nbins=4)
            axes.set_title(f"{name[:24]} ({len(members):,})", parse_math=False, fontsize="medium", y=1)
        figure.supxlabel("Seconds")
        figure.supylabel("kHz")
        sheets.append(folder / f"categories-{len(sheets) + 1}.png")
        figure.savefig(sheets[-1], dpi=90)
    return sheets
