"""Applies retention while a watch runs, and warns days ahead of it."""

import asyncio
import contextlib
import logging
import shutil
import time
from collections.abc import Iterator
from typing import Literal

from monitord.errors import InputError
from monitord.pipeline.history import epoch_id, stored_epoch
from monitord.pipeline.records import span_fields
from monitord.pipeline.station import Station
from monitord.record.archive import ARCHIVE, CLIPS, INDEX
from monitord.record.messages import Removal, record_id
from monitord.record.retention import RetentionSettings, Stored, days_until_full, keep_clips, removable
from monitord.stream.epoch import Epoch
from monitord.stream.times import DAY_S, to_iso

_EVERY_S = 5.0
_AGE_EVERY_S = 600.0
_LONGEST_CALL_S = 600

log = logging.getLogger(__name__)


class Housekeeping:
    def __init__(self, settings: RetentionSettings, station: Station) -> None:
        self.disk_days: float | None = None
        self._settings, self._station, self._ledger = settings, station, station.outbox.ledger
        self._age_due_s = 0.0
        self._finishing = asyncio.Event()
        self._epochs: dict[tuple[str, int], Epoch] = {}

    async def run(self) -> None:
        """Until `finish`, and once more. Cancelling would leave a removal's thread at work."""
        while not self._finishing.is_set():
            await self._tidy()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._finishing.wait(), _EVERY_S)
        await self._tidy()

    def finish(self) -> None:
        self._finishing.set()

    async def _tidy(self) -> None:
        """A fault here must never stop the watch."""
        try:
            await self._warn()
            await self._by_age()
            await self._by_space()
            await self._station.outbox.alarm("retention", None)
        except (OSError, InputError) as error:
            await self._station.outbox.alarm("retention", f"old samples cannot be removed: {error}")
        self._epochs.clear()

    def _spare_bytes(self) -> int:
        return self._settings.spare_bytes(self._station.data_dir)

    async def _warn(self) -> None:
        states = self._station.sources.values()
        formats = [(state.progress.epoch.format, state.speed) for state in states if state.progress]
        spare = self._spare_bytes()
        self.disk_days = days = days_until_full(spare, formats)
        warning = None
        if spare <= 0:
            warning = "the disk is full, so the oldest samples are being removed"
        elif days is not None and days < self._settings.warn_days:
            warning = f"the disk fills in {days:.1f} days; then the oldest samples will be removed"
        await self._station.outbox.alarm("disk", warning)

    async def _by_age(self) -> None:
        if not (max_days := self._settings.max_days) or time.monotonic() < self._age_due_s:
            return
        warning, queue = None, await asyncio.to_thread(removable, self._ledger, ARCHIVE)
        while stored := await asyncio.to_thread(next, queue, None):
            days_left = max_days - (time.time() - stored.written_s) / DAY_S
            if days_left > 0:
                # Once removal by age has begun it is routine, and no longer news.
                if days_left < self._settings.warn_days and not self._ledger.latest("removal"):
                    warning = f"in {days_left:.1f} days, max_days starts to remove the oldest samples"
                break
            await self._remove(stored, "age", keep=True)
        await self._station.outbox.alarm("archive age", warning)
        self._age_due_s = time.monotonic() + min(_AGE_EVERY_S, max_days * DAY_S)

    async def _by_space(self) -> None:
        if self._spare_bytes() < 0:
            await asyncio.to_thread(shutil.rmtree, self._station.data_dir / INDEX, ignore_errors=True)
        for shelf in (ARCHIVE, CLIPS):
            queue: Iterator[Stored] | None = None
            while self._spare_bytes() < 0:
                queue = queue or await asyncio.to_thread(removable, self._ledger, shelf)
                if not (stored := await asyncio.to_thread(next, queue, None)):
                    break
                await self._remove(stored, "free space", keep=shelf == ARCHIVE)

    async def _remove(self, stored: Stored, reason: Literal["age", "free space"], keep: bool) -> None:
        """The record comes first: a crash in between leaves a file too many, never one unexplained."""
        removal = await asyncio.to_thread(self._removal, stored, reason, keep)
        await self._station.outbox.commit([removal])
        stored.segment.path.unlink()

    def _removal(self, stored: Stored, reason: Literal["age", "free space"], keep: bool) -> Removal:
        epoch, (start, end) = self._epoch(stored), stored.frames
        file = stored.segment.path.relative_to(self._station.data_dir).as_posix()
        removal = Removal(
            id=record_id(epoch.name, file), **span_fields(epoch, start, end), reason=reason, file=file
        )
        if keep:
            reach = epoch.format.frames(_LONGEST_CALL_S + self._settings.clip_margin_s)
            times = [epoch.at(frame).time_ns for frame in (start - reach, start, end, end + reach)]
            dated = [moment for moment in times if moment is not None]
            period = {"since": to_iso(min(dated)), "until": to_iso(max(dated))} if dated else {}
            nearby = self._ledger.select("detection", source=epoch.source, **period)
            calls = [call for call in nearby if call["epoch"] == epoch.number]
            try:
                removal.clips = keep_clips(
                    self._station.data_dir, stored, calls, self._settings.clip_margin_s
                )
            except OSError as error:
                log.warning("no clips could be kept of %s: %s", file, error)
        return removal

    def _epoch(self, stored: Stored) -> Epoch:
        key = stored.source, stored.epoch
        if key not in self._epochs:
            if not (start := self._ledger.get(epoch_id(self._ledger.ledger_id, *key))):
                raise InputError(f"the ledger has no epoch for {stored.segment.path}")
            self._epochs[key] = stored_epoch(self._ledger, start)
        return self._epochs[key]
