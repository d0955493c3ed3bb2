"""Where a fibre's channels lie."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from monitord.stream.blocks import Format

_CELL_M = 33.0
"""Under half a fin pulse's wavelength. Channels this close share their noise too, so they count as one."""
_LEAST_CELLS = 8
_MOST_CELLS = 200_000


@dataclass(frozen=True)
class Layout:
    """The cable as a row of equal cells, each with the channels that lie in it."""

    positions_m: np.ndarray
    cell_m: float
    cells: np.ndarray
    """Each channel's."""
    first_m: float
    route: np.ndarray | None

    @classmethod
    def of(cls, fmt: Format, fibre: dict[str, Any]) -> "Layout | None":
        """None where nothing says how far apart the channels are."""
        given = np.array(fmt.positions_m or [], np.float64)
        if len(given) == fmt.channels and np.isfinite(given).all() and np.ptp(given):
            positions_m = given
        elif fibre["spacing_m"] and fmt.channels > 1:
            positions_m = np.arange(fmt.channels) * fibre["spacing_m"]
        else:
            return None
        spacing_m = float(np.median(np.diff(np.unique(positions_m))))
        cell_m = spacing_m * max(_CELL_M // spacing_m, 1)
        cells = ((positions_m - positions_m.min() + spacing_m / 2) // cell_m).astype(np.int64)
        route = np.array(sorted(fibre["route"])) if fibre["route"] else None
        return cls(positions_m, cell_m, cells, float(positions_m.min()) + (cell_m - spacing_m) / 2, route)

    @property
    def shows_moveout(self) -> bool:
        return len(np.unique(self.cells)) >= _LEAST_CELLS and self.cells.max() < _MOST_CELLS

    def place(self, position_m: float, error_m: float) -> dict[str, float]:
        """The fields of a detection at the cable's nearest point. A source past an end is less sure."""
        on_cable_m = float(np.clip(position_m, self.positions_m.min(), self.positions_m.max()))
        error_m = float(np.hypot(error_m, position_m - on_cable_m))
        fields = {"position_m": round(on_cable_m, 1), "position_error_m": round(error_m, 1)}
        if self.route is not None and self.route[0, 0] <= on_cable_m <= self.route[-1, 0]:
            along_m, latitudes, longitudes = self.route.T
            longitude = float(np.interp(on_cable_m, along_m, np.unwrap(longitudes, period=360)))
            fields["latitude"] = round(float(np.interp(on_cable_m, along_m, latitudes)), 6)
            fields["longitude"] = round((longitude + 180) % 360 - 180, 6)
        return fields
