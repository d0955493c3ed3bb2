"""DAS recordings in HDF5. Whatever describes a file's layout, its samples are read here, in pieces."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from monitord.errors import InputError, MonitordError, require
from monitord.sources.fibre import TICK_S, fibre_format
from monitord.sources.layouts import Layout, check_size, own_layouts
from monitord.sources.recording import Recording
from monitord.sources.sandbox import Sandbox
from monitord.sources.vendors import vendor_layouts

# A compressed chunk is unpacked whole, so it is kept for the next piece.
_CACHE_BYTES = 256 << 20
_SANDBOX = Sandbox()


@dataclass(frozen=True)
class Hdf5Reader:
    path: Path
    dataset: str
    time_axis: int
    rows: range | None
    dtype: str

    def pieces(self, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
        h5py = require("h5py", "das")
        try:
            with h5py.File(self.path, rdcc_nbytes=_CACHE_BYTES, rdcc_nslots=100_003) as file:
                dataset = Layout.find(file, self.dataset)
                while start < stop and len(piece := self._read(dataset, start, min(start + step, stop))):
                    yield np.ascontiguousarray(piece, self.dtype)
                    start += len(piece)
        except (KeyError, ValueError, IndexError, RuntimeError) as error:
            raise InputError(str(error)) from error

    def _read(self, dataset: Any, start: int, stop: int) -> np.ndarray:
        if self.rows is None:
            return dataset[:, start:stop].T if self.time_axis else dataset[start:stop]
        block, row = divmod(start, len(self.rows))
        rows = self.rows[row : row + stop - start]
        return dataset[block, rows.start : rows.stop]


def open_hdf5(path: Path) -> list[Recording]:
    """Some damage to a file's strings sends the HDF5 library into an endless loop, so they are read apart."""
    require("h5py", "das")
    return _SANDBOX.call(_describe, path)


def _describe(path: Path) -> list[Recording]:
    h5py = require("h5py", "das")
    try:
        # A writer's lock makes this fail, which is how a followed folder knows to wait.
        with h5py.File(path) as file:
            layouts = own_layouts(file) or vendor_layouts(file)
            return [_recording(path, Layout.find(file, layout.dataset), layout) for layout in layouts]
    except MonitordError:
        raise
    # h5py and dascore raise every kind of error at a damaged or unusual file.
    except Exception as error:
        raise InputError(f"an HDF5 file that cannot be read ({type(error).__name__}: {error})") from error


def _recording(path: Path, dataset: Any, layout: Layout) -> Recording:
    if dataset.ndim != (2 if layout.rows is None else 3):
        raise InputError(f"its samples have {dataset.ndim} dimensions, not time and distance")
    check_size(dataset)
    if layout.rows is None:
        frames, channels = dataset.shape[layout.time_axis], dataset.shape[1 - layout.time_axis]
    else:
        frames, channels = len(dataset) * len(layout.rows), dataset.shape[2]
    fmt = fibre_format(layout.rate_hz, channels, dataset.dtype, layout.positions_m, layout.scale)
    reader = Hdf5Reader(path, layout.dataset, layout.time_axis, layout.rows, fmt.dtype)
    frames = min(frames, layout.frames or frames)
    return Recording(path, fmt, frames, reader, layout.stretches, TICK_S, instrument=layout.instrument)
