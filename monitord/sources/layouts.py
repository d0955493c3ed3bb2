"""The HDF5 layouts that are described here and not by dascore.

dascore opens DASDAE and plain files with PyTables, which unpickles attributes, so a file could run
code. Its summaries also leave out OptoDAS's uneven distances and the dropouts in PRODML's times.
"""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from monitord.errors import InputError
from monitord.sources.fibre import evenly, exact_rate, metres, timeline
from monitord.sources.recording import Stretch
from monitord.sources.timing import believable
from monitord.stream.times import from_iso

# Deflate, the usual filter, shrinks nothing by more than 1,032 to 1.
_MAX_COMPRESSION = 2000
_MAX_CHUNK_BYTES = 1 << 30
_MAX_AXIS_BYTES = 256 << 20


@dataclass(frozen=True)
class Layout:
    """Where a file keeps its samples, and what they are."""

    dataset: str
    time_axis: int
    rate_hz: Fraction
    stretches: tuple[Stretch, ...]
    positions_m: np.ndarray | None
    scale: float = 1.0
    instrument: str = ""
    frames: int | None = None
    """Set where the dataset may have room for more than were written."""
    rows: range | None = None
    """Where samples lie in overlapping blocks, the rows of each block that are its own."""

    @staticmethod
    def find(file: Any, dataset: str) -> Any:
        """A dataset by its path, or by "path:field" where a record refers to it."""
        if dataset in file:
            return file[dataset]
        record, _, field = dataset.rpartition(":")
        return file[file[record][()][field]]


def own_layouts(file: Any) -> list[Layout]:
    """Empty if the file is in none of these layouts."""
    if all(name in file for name in ("acqSpec", "header", "data")):
        return [_optodas(file)]
    if "Acquisition" in file and {"schemaVersion", "SpatialSamplingInterval"} & {*file["Acquisition"].attrs}:
        return _prodml(file["Acquisition"])
    if _text(file.attrs.get("__format__", "")) == "DASDAE":
        return [_dasdae(group) for group in file["waveforms"].values()]
    data, times = ({*file} & names for names in ({"raw", "data"}, {"time", "timestamp", "timestamps"}))
    if len(data) == len(times) == 1:
        return [_plain(file, file[data.pop()], file[times.pop()])]
    return []


def stated_rate(measured_hz: Fraction, stated_hz: float) -> Fraction:
    """Measured rates differ from file to file, so the stated one is used, unless decimation left it stale."""
    return exact_rate(1 / stated_hz) if abs(stated_hz / measured_hz - 1) < 0.01 else measured_hz


def _text(value: Any) -> str:
    value = np.ravel(value)[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def check_size(dataset: Any) -> None:
    if dataset.is_virtual or dataset.external:
        raise InputError(f"{dataset.name} only points to other files; give those instead")
    if dataset.nbytes > _MAX_COMPRESSION * dataset.file.id.get_filesize():
        raise InputError(f"its header claims {dataset.nbytes:,} bytes, more than a file of its size can hold")
    if dataset.chunks and np.prod(dataset.chunks, dtype=float) * dataset.dtype.itemsize > _MAX_CHUNK_BYTES:
        raise InputError(f"it is stored in chunks of over {_MAX_CHUNK_BYTES >> 30} GiB, which is the limit")


def _values(dataset: Any) -> np.ndarray:
    check_size(dataset)
    if dataset.nbytes > _MAX_AXIS_BYTES:
        raise InputError(
            f"{dataset.name} claims {dataset.size:,} values; the limit is {_MAX_AXIS_BYTES >> 20} MiB"
        )
    return np.ravel(dataset[()])


def _number(dataset: Any) -> float:
    return float(_values(dataset)[0])


def _optodas(file: Any) -> Layout:
    header = file["header"]
    if "dimensionRanges" in header:
        time_axis = [_text(name) for name in _values(header["dimensionNames"])].index("time")
        time, distance = (header[f"dimensionRanges/dimension{axis}"] for axis in (time_axis, 1 - time_axis))
        step_s, first = _number(time["unitScale"]), _number(time["min"])
        unit = _text(_values(header["dimensionUnits"])[1 - time_axis])
        step_m = _number(distance["unitScale"]) * metres(unit)
    else:
        # Before version 8.
        time_axis, step_s, first, step_m = 0, _number(header["dt"]), 0, _number(header["dx"])
    start_ns = round((_number(header["time"]) + first * step_s) * 1e6) * 1000
    return Layout(
        "data",
        time_axis,
        exact_rate(step_s),
        (Stretch(0, start_ns),),
        _values(header["channels"]) * step_m,
        scale=_number(header["dataScale"]) if "dataScale" in header else 1.0,
        instrument=_text(_values(header["instrument"])) if "instrument" in header else "",
    )


def _prodml(acquisition: Any) -> list[Layout]:
    raws = [
        group for name, group in acquisition.items() if name.lower().startswith("raw") and "RawData" in group
    ]
    if not raws:
        raise InputError("a PRODML file with no raw samples, only processed bands")
    return [_prodml_raw({**acquisition.attrs}, raw) for raw in raws]


def _prodml_raw(attrs: dict[str, Any], raw: Any) -> Layout:
    data, times = raw["RawData"], raw["RawDataTime"]
    time_axis = int(not _text(data.attrs.get("Dimensions", "time")).lower().startswith("time"))
    if data.shape.count(times.size) == 1:
        time_axis = data.shape.index(times.size)
    times_ns = _values(times).astype(np.int64) * 1000
    if (stated := times.attrs.get("PartStartTime")) is not None and len(times_ns):
        start_ns, end_ns = from_iso(_text(stated)), from_iso(_text(times.attrs.get("PartEndTime", stated)))
        # Some writers fill the array with zeros, or count in another unit, and get only these two right.
        if end_ns > start_ns and not 0.5 < (times_ns[-1] - times_ns[0]) / (end_ns - start_ns) < 2:
            times_ns = start_ns + np.linspace(0, end_ns - start_ns, len(times_ns)).astype(np.int64)
        elif believable(int(times_ns[0])) is None:
            times_ns += start_ns - times_ns[0]
    rate_hz, stretches = timeline(times_ns)
    unit = attrs.get("SpatialSamplingIntervalUnit", attrs.get("SpatialSamplingInterval.uom", "m"))
    step_m = float(_text(attrs["SpatialSamplingInterval"])) * metres(_text(unit))
    first = float(_text(raw.attrs.get("StartLocusIndex", attrs.get("StartLocusIndex", 0))))
    rate_hz = stated_rate(rate_hz, float(_text(raw.attrs.get("OutputDataRate", 0))))
    return Layout(
        data.name, time_axis, rate_hz, stretches, evenly(first * step_m, step_m, data.shape[1 - time_axis])
    )


def _dasdae(group: Any) -> Layout:
    axes = _text(group.attrs["_dims"]).split(",")
    if "time" not in axes:
        raise InputError(f"its samples run over {' and '.join(axes)}, not time")
    rate_hz, stretches = timeline(frame_times_ns(group["_coord_time"]))
    positions_m = None
    if "distance" in axes:
        distances = group["_coord_distance"]
        # Older files name the unit only inside a pickle, where it is plain text on a line of its own.
        pickled = re.search(r"^V(?:1 )?(km|ft)$", _text(group.attrs.get("_attrs_coords", "")), re.MULTILINE)
        unit = _text(distances.attrs.get("units", pickled[1] if pickled else "m")).removeprefix("1 ")
        positions_m = _values(distances) * metres(unit)
    return Layout(group["data"].name, axes.index("time"), rate_hz, stretches, positions_m)


def _plain(file: Any, data: Any, times: Any) -> Layout:
    if "dims" in file.attrs and "time" in (axes := _text(file.attrs["dims"]).split(",")):
        time_axis = axes.index("time")
    elif data.shape.count(times.size) == 1:
        time_axis = data.shape.index(times.size)
    else:
        raise InputError(
            'it does not show which axis is time; add an attribute such as dims = "time,distance"'
        )
    rate_hz, stretches = timeline(_nanoseconds(_values(times)))
    return Layout(
        data.name, time_axis, rate_hz, stretches, _values(file["distance"]) if "distance" in file else None
    )


def frame_times_ns(times: Any) -> np.ndarray:
    """From a dataset of whole nanoseconds, or of seconds in floating point."""
    return _values(times).astype(np.int64) if times.dtype.kind in "iu" else _nanoseconds(_values(times))


def _nanoseconds(times_s: np.ndarray) -> np.ndarray:
    if not (np.abs(times_s) < 9e9).all():
        raise InputError("its times are not Unix seconds")
    return (times_s.astype(float) * 1e6).round().astype(np.int64) * 1000
