"""Turns a calibrated channel's blocks into `noise` records."""

from typing import Any

import numpy as np

from monitord.record.messages import record_id
from monitord.record.watch_messages import Noise
from monitord.stream.blocks import Block, Format
from monitord.stream.epoch import Epoch
from monitord.stream.health import rail
from monitord.stream.times import to_iso
from monitord.watch.exposure import Exposure
from monitord.watch.levels import CONTEXT_S, bin_frames, broadband, decidecades, find_strikes, spl90_db
from monitord.watch.settings import CalibrationSettings

SPAN_S = 10.0
_SHORTEST_BANDS_S = 1.0


def unmeasurable(fmt: Format, calibration: CalibrationSettings) -> str | None:
    """Why samples of this format have no pressure levels, if they have none."""
    if fmt.medium != "water":
        return "a fibre senses strain, which is not pressure"
    if calibration.channel >= fmt.channels:
        return f"channel {calibration.channel} is calibrated, but the source has only 0 to {fmt.channels - 1}"
    return None


class Meter:
    """One epoch's spans lie on its frame grid, so they depend neither on blocks nor on restarts."""

    def __init__(
        self, epoch: Epoch, calibration: CalibrationSettings, exposure: Exposure, start_frame: int
    ) -> None:
        self.epoch, self._calibration, self._exposure = epoch, calibration, exposure
        fmt = epoch.format
        self._rate_hz = float(fmt.rate_hz)
        size = bin_frames(self._rate_hz)
        self._span, self._context = (
            size * round(seconds * self._rate_hz / size) for seconds in (SPAN_S, CONTEXT_S)
        )
        self._gain = fmt.scale * 10 ** (calibration.full_scale_db / 20)
        self._next = -(-start_frame // self._span) * self._span
        self._first = self._end = start_frame
        self._pieces: list[tuple[np.ndarray, np.ndarray]] = []

    def push(self, block: Block) -> list[Noise]:
        samples = block.samples[:, self._calibration.channel].copy()
        faulty = block.faulty
        lost = np.zeros(len(samples), bool) if faulty is None else faulty[:, self._calibration.channel].copy()
        self._pieces.append((samples, lost))
        self._end += len(samples)
        records = []
        while self._end >= self._next + self._span + self._context:
            records.append(self._measure())
        return records

    def flush(self) -> list[Noise]:
        """The epoch has ended."""
        return [self._measure() for _ in range(self._next, self._end, self._span)]

    def _measure(self) -> Noise:
        start, end = self._next, min(self._next + self._span, self._end)
        samples, lost = (np.concatenate(parts) for parts in zip(*self._pieces, strict=True))
        first = max(start - self._context, self._first + (start - self._first) % bin_frames(self._rate_hz))
        around = slice(first - self._first, end + self._context - self._first)
        fields = self._levels(samples[around], lost[around], slice(start - first, end - first))
        kept = max(end - self._context - self._first, 0)
        self._pieces, self._first, self._next = [(samples[kept:], lost[kept:])], self._first + kept, end
        begins, ends = self.epoch.at(start), self.epoch.end_at(end)
        fields |= {"steady_s": begins.steady_ns / 1e9, "steady_end_s": ends.steady_ns / 1e9}
        self._exposure.add(fields)
        return Noise(
            id=record_id(self.epoch.name, "noise", start),
            source=self.epoch.source,
            epoch=self.epoch.number,
            start_frame=start,
            end_frame=end,
            start=to_iso(begins.time_ns),
            end=to_iso(ends.time_ns),
            channel=self._calibration.channel,
            **fields,
            **self._exposure.totals(),
        )

    def _levels(self, samples: np.ndarray, lost: np.ndarray, span: slice) -> dict[str, Any]:
        pressure = samples.astype(np.float64)
        clipped = np.zeros_like(lost)
        if limits := rail(self.epoch.format):
            size = np.abs(pressure)
            clipped = (size >= limits[0]) & (size <= limits[1])
        lost = lost | ~np.isfinite(pressure)
        bad = lost | clipped
        # A converter's offset is no sound.
        pressure -= pressure.mean(where=~bad) if not bad.all() else 0
        pressure[lost & ~clipped] = 0
        pressure *= self._gain
        strikes = [
            {
                "offset_s": round((peak - span.start) / self._rate_hz, 2),
                **self._strike(pressure[a:b], bad[a:b]),
            }
            for a, peak, b in find_strikes(pressure, self._rate_hz)
            # Sound that returns after a gap rises like a strike, and is none.
            if span.start <= peak < span.stop and (clipped[a:b].any() or not lost[a:peak].any())
        ]
        if bad[span].any():
            return {"strikes": strikes, "invalid": "clipped" if clipped[span].any() else "gap"}
        fields: dict[str, Any] = {"strikes": strikes, **broadband(pressure[span], self._rate_hz)._asdict()}
        if span.stop - span.start >= _SHORTEST_BANDS_S * self._rate_hz:
            fields["bands_hz"], fields["bands_db"] = decidecades(pressure[span], self._rate_hz)
        return fields

    def _strike(self, pressure: np.ndarray, bad: np.ndarray) -> dict[str, float | None]:
        if bad.any():
            return {"sel_db": None, "peak_db": None, "spl90_db": None}
        levels = broadband(pressure, self._rate_hz)
        return {"sel_db": levels.sel_db, "peak_db": levels.peak_db, "spl90_db": spl90_db(pressure)}
