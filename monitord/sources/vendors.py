"""The HDF5 layouts that dascore describes: Febus, Terra15, AP Sensing, Silixa, Neubrex and others."""

from typing import Any

import numpy as np

from monitord.errors import InputError, require
from monitord.sources.fibre import evenly, exact_rate
from monitord.sources.layouts import Layout, stated_rate
from monitord.sources.recording import Stretch
from monitord.sources.timing import believable

# Left to guess, dascore would try pickle. It reads each of these through h5py alone.
_FORMATS = (
    "APSensing",
    "DASHDF5",
    "DASVader",
    "febus",
    "GDR_DAS",
    "NeubrexDAS",
    "NeubrexRFS",
    "Silixa_H5",
    "TERRA15",
    "Uptech_H5",
    "febus_bsl_h5",
    "febus_mtx_h5",
    "FEBUS_T1",
)


def vendor_layouts(file: Any) -> list[Layout]:
    formats = require("dascore.io.core", "das").FiberIO.manager
    for name in _FORMATS:
        if version := _version(formats.get_fiberio(format=name), file):
            summaries = formats.get_fiberio(format=name, version=version).scan(file, _pre_cast=True)
            if layouts := [_layout(file, name, summary) for summary in summaries]:
                return layouts
    raise InputError("an HDF5 file, but not DAS samples in a layout that is known")


def _version(reader: Any, file: Any) -> str | None:
    try:
        found = reader.get_format(file, _pre_cast=True)
    # As in dascore itself, any error means that the file is in another format.
    except Exception:
        return None
    return found[1] if found else None


def _layout(file: Any, name: str, summary: Any) -> Layout:
    time, distance = summary.coords["time"], summary.coords.get("distance")
    first_ns, last_ns = (int(np.datetime64(moment, "ns").astype(np.int64)) for moment in (time.min, time.max))
    step_s = time.step / np.timedelta64(1, "s") if time.step else np.nan
    time_axis, rows = summary.dim_tuple.index("time"), None
    if name == "febus":
        zone = file[summary.group][summary.source][summary.zone]
        path = next(iter(zone.values())).name
    else:
        path = _samples_path(file, name)
    shape = Layout.find(file, path).shape
    if np.isnan(step_s):
        step_s = (last_ns - first_ns) / 1e9 / (shape[time_axis] - 1)
    frames, rate_hz = round((last_ns - first_ns) / 1e9 / step_s) + 1, exact_rate(step_s)
    if name == "febus":
        rows = _febus_rows(zone, shape, frames)
    elif name == "TERRA15" and "dt_computer" in file.attrs:
        rate_hz = stated_rate(rate_hz, 1 / float(file.attrs["dt_computer"]))
    positions_m = _positions_m(distance, shape[-1] if time_axis == 0 else shape[0])
    stretches = (Stretch(0, believable(first_ns)),)
    return Layout(path, time_axis, rate_hz, stretches, positions_m, 1.0, summary.instrument_id, frames, rows)


def _samples_path(file: Any, name: str) -> str:
    if name == "DASVader":
        return "dDAS:data" if "data" in file["dDAS"].dtype.names else "dDAS:strainrate"
    sizes: dict[str, int] = {}
    file.visititems(
        lambda path, node: sizes.update({path: node.size} if getattr(node, "ndim", 0) == 2 else {})
    )
    if not sizes:
        raise InputError(f"a {name} file with no table of samples over time and distance")
    return max(sizes, key=sizes.__getitem__)


def _febus_rows(zone: Any, shape: tuple[int, ...], frames: int) -> range:
    """Each block overlaps its neighbours equally at both ends."""
    extent = zone.attrs["Extent"]
    padded = int(1 + extent[3] - extent[2]) if "Version" in zone.attrs else shape[1]
    own = frames // shape[0]
    return range((padded - own) // 2, (padded - own) // 2 + own)


def _positions_m(distance: Any, channels: int) -> np.ndarray | None:
    if distance is None:
        return None
    units = require("dascore.units", "das")
    factor = units.convert_units(1.0, "m", distance.units) if distance.units else 1.0
    return factor * evenly(distance.min, (distance.max - distance.min) / max(channels - 1, 1), channels)
