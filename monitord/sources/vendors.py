"""The HDF5 layouts that dascore describes: Febus, Terra15, AP Sensing, Silixa, Neubrex and others."""

import logging
from fractions import Fraction
from typing import Any

import numpy as np

from monitord.errors import InputError, require
from monitord.sources.fibre import evenly, exact_rate, timeline
from monitord.sources.layouts import Layout, check_size, frame_times_ns, stated_rate
from monitord.sources.recording import Stretch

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
# dascore spreads the frames evenly from the first time to the last, which would hide a dropout.
_FRAME_TIMES = {
    "DASHDF5": ("t",),
    "GDR_DAS": ("DasTimeArray",),
    "TERRA15": ("gps_time", "posix_time"),
    "Uptech_H5": ("Time",),
}

# dascore redefines some of pint's units, and pint warns of each.
logging.getLogger("pint").setLevel(logging.ERROR)


def vendor_layouts(file: Any) -> list[Layout]:
    formats = require("dascore.io.core", "das").FiberIO.manager
    for name in _FORMATS:
        if version := _version(formats.get_fiberio(format=name), file):
            # dascore reads some axes whole, however long they claim to be.
            file.visititems(lambda _, node: check_size(node) if hasattr(node, "nbytes") else None)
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
    stretches: tuple[Stretch, ...] = (Stretch(0, first_ns),)
    if name == "febus":
        rows, stretches = _febus_blocks(zone, shape, frames, first_ns, rate_hz)
        frames = shape[0] * len(rows)
    elif times := [key for key in _FRAME_TIMES.get(name, ()) if key in file[path].parent]:
        rate_hz, stretches = timeline(frame_times_ns(file[path].parent[times[0]])[:frames])
    if name == "TERRA15" and "dt_computer" in file.attrs:
        rate_hz = stated_rate(rate_hz, 1 / float(file.attrs["dt_computer"]))
    positions_m = _positions_m(distance, shape[-1] if time_axis == 0 else shape[0])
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


def _febus_blocks(
    zone: Any, shape: tuple[int, ...], frames: int, first_ns: int, rate_hz: Fraction
) -> tuple[range, tuple[Stretch, ...]]:
    """Each block's own rows, as it overlaps its neighbours equally, and the stretches between lost blocks."""
    extent, times_ns = zone.attrs["Extent"], frame_times_ns(zone.parent["time"])
    padded = int(1 + extent[3] - extent[2]) if "Version" in zone.attrs else shape[1]
    own, steps = frames // shape[0], np.diff(times_ns) * float(rate_hz) / 1e9
    if len(steps) and abs(np.median(steps) / padded - 1) < 0.1:
        # These blocks do not overlap. Where a file does not say so, dascore drops half of each.
        first_ns -= round((padded - own) // 2 * 10**9 / rate_hz)
        own = padded
    starts = [0, *(np.flatnonzero(steps > 1.5 * own) + 1).tolist()]
    stretches = tuple(Stretch(n * own, first_ns + int(times_ns[n] - times_ns[0])) for n in starts)
    return range((padded - own) // 2, (padded - own) // 2 + own), stretches


def _positions_m(distance: Any, channels: int) -> np.ndarray | None:
    if distance is None:
        return None
    units = require("dascore.units", "das")
    factor = units.convert_units(1.0, "m", distance.units) if distance.units else 1.0
    return factor * evenly(distance.min, (distance.max - distance.min) / max(channels - 1, 1), channels)
