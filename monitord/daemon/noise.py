"""Noise levels in a running daemon: a meter on each calibrated source, and its alarm."""

import asyncio
import contextlib
from collections.abc import Mapping
from itertools import takewhile
from typing import Self

from monitord.pipeline.station import Station
from monitord.record.messages import Message, Record
from monitord.stream.blocks import Block
from monitord.stream.epoch import Epoch
from monitord.stream.times import DAY_S
from monitord.watch.exposure import Exposure, breaches
from monitord.watch.noise import Meter, unmeasurable
from monitord.watch.settings import CalibrationSettings

ALARM_HOLD_S = 60.0
"""An alarm outlasts the pause between two strikes of a soft start."""


class NoiseService:
    def __init__(self, station: Station, calibrations: Mapping[str, CalibrationSettings]) -> None:
        self._station, self._calibrations = station, calibrations
        self._exposures: dict[str, Exposure] = {}
        self._meters: dict[str, Meter] = {}
        self._flushed: list[Meter] = []
        self._alarms: dict[str, str | None] = {}
        self._breached_s: dict[str, float] = {}
        self._hooks = contextlib.ExitStack()

    async def __aenter__(self) -> Self:
        station = self._station
        for source in self._calibrations:
            self._exposures[source] = await asyncio.to_thread(self._recall, source)
        station.taps.append(self._tap)
        self._hooks.callback(station.taps.remove, self._tap)
        station.after_step.append(self._after_step)
        self._hooks.callback(station.after_step.remove, self._after_step)
        self._hooks.enter_context(station.outbox.listening(self._hear))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._hooks.close()

    def _recall(self, source: str) -> Exposure:
        ledger, exposure = self._station.outbox.ledger, Exposure()
        if last := ledger.latest("noise", source=source):
            records = ledger.select("noise", source=source, newest_first=True)
            day = takewhile(lambda record: record["steady_s"] > last["steady_s"] - DAY_S, records)
            for record in reversed(list(day)):
                exposure.add(record)
        return exposure

    def _tap(self, epoch: Epoch, block: Block) -> list[Record]:
        """In the source's search thread, which waits while `_after_step` ends its meter."""
        source = epoch.source
        if (calibration := self._calibrations.get(source)) is None:
            return []
        if cause := unmeasurable(epoch.format, calibration):
            self._alarms[source] = f"no levels are measured: {cause}"
            return []
        meter, records = self._meters.get(source), []
        if meter is None or meter.epoch.number != epoch.number:
            # A full disk keeps back the certificate that would have ended the last epoch's meter.
            records = meter.flush() if meter else []
            meter = self._meters[source] = Meter(
                epoch, calibration, self._exposures[source], block.start_frame
            )
        return [*records, *meter.push(block)]

    def _hear(self, message: Message) -> None:
        if message["type"] == "certificate" and message["last"]:
            meter = self._meters.get(message["source"])
            if meter and meter.epoch.number == message["epoch"]:
                self._flushed.append(self._meters.pop(message["source"]))
        elif message["type"] == "noise":
            source, at_s = message["source"], message["steady_s"]
            if found := breaches(message, self._calibrations[source]):
                self._alarms[source], self._breached_s[source] = "; ".join(found), at_s
            elif at_s >= self._breached_s.get(source, -DAY_S) + ALARM_HOLD_S:
                self._alarms[source] = None

    async def _after_step(self) -> None:
        outbox = self._station.outbox
        while self._flushed:
            # On the loop, so that the source's next epoch cannot reach the exposure before this one has.
            await outbox.commit(self._flushed.pop().flush())
        while self._alarms:
            source, detail = self._alarms.popitem()
            await outbox.alarm(f"noise: {source}", detail)
