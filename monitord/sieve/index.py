"""Prepare a record once, and search it for many templates."""

from collections.abc import Iterable, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from monitord.sieve.criterion import MATCH, as_frames, checked_threshold, join, unit_templates
from monitord.sieve.lookup import Lookup
from monitord.sieve.pages import Geometry, Pages
from monitord.sieve.shelf import HEAD, Head, map_pages, read_head, write_head, write_pages
from monitord.sieve.streaming import Sieve

_BLOCK_SAMPLES = 1 << 18
_APPEND_SAMPLES = 1 << 25
"""A long block is taken in parts of about this size, so that a stored index never needs much memory."""


class SieveIndex:
    """The windows of a record that start at multiples of `hop`, in memory or in a folder.

    A search is complete for any template. It is fastest for one of the index's length whose energy lies in
    its band; any other is streamed over the stored samples.
    """

    def __init__(self, head: Head, folder: Path | None) -> None:
        """Use `build` or `open`."""
        self._folder = folder
        self._pages: list[Pages] = []
        self._last_page: Pages | None = None
        self._adopt(head)

    @classmethod
    def build(
        cls,
        samples: ArrayLike,
        length: int,
        hop: int = 1,
        *,
        rate_hz: float,
        band_hz: tuple[float, float],
        path: str | PathLike[str] | None = None,
    ) -> Self:
        """Index (frames, channels) samples, of which there may be none yet. With `path`, store it there."""
        frames = as_frames(samples)
        head = Head(Geometry(length, hop, rate_hz, *band_hz), 0, frames[:0].copy())
        folder = None if path is None else Path(path)
        if folder:
            if (folder / HEAD).exists():
                raise ValueError(f"{folder} already holds an index; open it, or remove it first")
            folder.mkdir(parents=True, exist_ok=True)
            write_head(folder, head)
        index = cls(head, folder)
        index.append(frames)
        return index

    @classmethod
    def open(cls, path: str | PathLike[str]) -> Self:
        """Map a stored index as it now stands. What others append later shows after opening it again."""
        return cls(read_head(Path(path)), Path(path))

    @property
    def length(self) -> int:
        return self._head.geometry.length

    @property
    def channels(self) -> int:
        return self._head.tail.shape[1]

    @property
    def frames(self) -> int:
        return self._head.pages * self._head.geometry.page_frames + len(self._head.tail)

    @property
    def windows(self) -> int:
        return max((self.frames - self.length) // self._head.geometry.hop + 1, 0) * self.channels

    def append(self, block: ArrayLike) -> None:
        """Add frames at the end. NaN stands for missing ones: no window that holds it matches."""
        frames = as_frames(block)
        if not len(frames):
            return
        if frames.shape[1] != self.channels:
            raise ValueError(f"the index has {self.channels} channels, not {frames.shape[1]}")
        if frames.itemsize > self._head.tail.itemsize:
            raise ValueError("the index holds float32, which would round these samples; convert them first")
        if self._folder is None:
            return self._extend(frames)
        from filelock import FileLock  # Slow to import, and only writers need it.

        with FileLock(self._folder / "lock"):
            self._adopt(read_head(self._folder))
            self._extend(frames)

    def search(self, template: ArrayLike, threshold: float = 0.2) -> np.ndarray:
        """Every match of a template, or of a bank, in the order and with the scores of `Sieve`."""
        matches = join(list(self.matches(template, threshold)))
        templates = matches["template"].max(initial=0) + 1
        keys = (matches["start"] * self.channels + matches["channel"]) * templates + matches["template"]
        return matches.view(f"V{MATCH.itemsize}")[np.argsort(keys)].view(MATCH)

    def matches(self, template: ArrayLike, threshold: float = 0.2) -> Iterator[np.ndarray]:
        """The same matches in no set order, a part at a time, so that memory does not grow with them."""
        units, threshold = unit_templates(template), checked_threshold(threshold)
        geometry = self._head.geometry
        lookups = [Lookup(geometry, unit[None], threshold) for unit in units if len(unit) == self.length]
        if not lookups or not all(lookup.pays for lookup in lookups):
            yield from self._stream(Sieve(template, threshold), self._blocks(), 0)
            return
        for number, lookup in enumerate(lookups):
            first_record = 0
            for pages in self._all_pages():
                yield from (self._locate(found, first_record, number) for found in lookup.find(pages))
                first_record += len(pages.samples)
        if self._folder:
            first_frame = self._head.pages * geometry.page_frames
            yield from self._stream(Sieve(template, threshold), [self._head.tail], first_frame)

    def _stream(self, sieve: Sieve, blocks: Iterable[np.ndarray], first_frame: int) -> Iterator[np.ndarray]:
        for block in chain(blocks, [None]):
            found = sieve.flush() if block is None else sieve.push(block)
            found = found[found["start"] % self._head.geometry.hop == 0]
            found["start"] += first_frame
            yield found

    def _blocks(self) -> Iterator[np.ndarray]:
        """The frames as they were appended."""
        geometry = self._head.geometry
        step = max(_BLOCK_SAMPLES // (self.channels * geometry.page_frames), 1)
        for pages in self._pages:
            rows = pages.samples.reshape(-1, self.channels, geometry.row)[:, :, : geometry.page_frames]
            for first in range(0, len(rows), step):
                yield rows[first : first + step].swapaxes(1, 2).reshape(-1, self.channels)
        yield self._head.tail

    def _locate(self, matches: np.ndarray, first_record: int, template: int) -> np.ndarray:
        geometry = self._head.geometry
        records, offsets = np.divmod(matches["start"], geometry.row)
        pages, matches["channel"] = np.divmod(first_record + records, self.channels)
        matches["start"], matches["template"] = pages * geometry.page_frames + offsets, template
        return matches

    def _all_pages(self) -> Iterator[Pages]:
        """A stored index is often opened for one search, which would not repay summaries of its tail."""
        yield from self._pages
        geometry, _, tail = self._head
        if not self._folder and self._last_page is None and len(tail) >= geometry.length:
            padded = np.full((geometry.row, self.channels), np.nan, tail.dtype)
            padded[: len(tail)] = tail
            self._last_page = _read_only(geometry.make_pages(padded))
        if self._last_page:
            yield self._last_page

    def _extend(self, frames: np.ndarray) -> None:
        geometry = self._head.geometry
        step = max(_APPEND_SAMPLES // self.channels, geometry.row)
        for first in range(0, len(frames), step):
            tail = np.concatenate([self._head.tail, frames[first : first + step]])
            whole = geometry.whole_pages(len(tail))
            head = Head(geometry, self._head.pages + whole, tail[whole * geometry.page_frames :].copy())
            if self._folder:
                if whole:
                    write_pages(self._folder, self._head.pages * self.channels, geometry.make_pages(tail))
                write_head(self._folder, head)
            elif whole:
                self._pages.append(_read_only(geometry.make_pages(tail)))
            self._adopt(head)

    def _adopt(self, head: Head) -> None:
        if self._folder and head.pages:
            self._pages = [map_pages(self._folder, head)]
        self._head = head
        self._last_page = None


def _read_only(pages: Pages) -> Pages:
    """Like mapped pages, so that one compiled kernel serves both."""
    for table in pages:
        table.flags.writeable = False
    return pages
