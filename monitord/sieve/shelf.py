"""An index on disk: three files that only grow, and a head that says how much of them counts.

The head is replaced last and at once. So a reader needs no lock, and a crash loses only an unfinished append.
"""

import math
import os
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from monitord.sieve.pages import Geometry, Pages

HEAD = "head.npz"
_FORMAT = 1


class Head(NamedTuple):
    geometry: Geometry
    pages: int
    tail: np.ndarray
    """(frames, channels): everything from the first page that is not yet whole."""


def read_head(folder: Path) -> Head:
    try:
        with (folder / HEAD).open("rb") as file, np.load(file, allow_pickle=False) as head:
            if head["format"] != _FORMAT:
                raise ValueError(f"its format is {head['format']}, not {_FORMAT}")
            length, hop, *band = head["geometry"].tolist()
            return Head(Geometry(int(length), int(hop), *band), int(head["pages"]), head["tail"])
    except (OSError, EOFError, BadZipFile, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{folder} holds no readable index: {error}") from error


def write_head(folder: Path, head: Head) -> None:
    draft = folder / f"{HEAD}.new"
    with draft.open("wb") as file:
        np.savez(file, format=_FORMAT, geometry=astuple(head.geometry), pages=head.pages, tail=head.tail)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(folder / HEAD)


def map_pages(folder: Path, head: Head) -> Pages:
    """The head must count one page at least."""
    records = head.pages * head.tail.shape[1]
    types: tuple[np.dtype, ...] = head.tail.dtype, np.dtype(np.int8), np.dtype(np.float32)
    tables = []
    for name, dtype, shape in zip(Pages._fields, types, head.geometry.record_shapes(), strict=True):
        path, size = folder / f"{name}.bin", records * math.prod(shape) * dtype.itemsize
        if not path.is_file() or path.stat().st_size < size:
            raise ValueError(f"the index in {folder} is damaged: {path.name} is missing or cut short")
        memory = np.memmap(path, np.uint8, "r", shape=size) if size else b""
        tables.append(np.frombuffer(memory, dtype).reshape(records, *shape))
    return Pages(*tables)


def write_pages(folder: Path, first_record: int, pages: Pages) -> None:
    """Whatever an interrupted append left from `first_record` on is dropped."""
    for name, table in pages._asdict().items():
        with (folder / f"{name}.bin").open("ab") as file:
            file.truncate(first_record * table[0].nbytes)
            file.write(table.tobytes())
            file.flush()
            os.fsync(file.fileno())
