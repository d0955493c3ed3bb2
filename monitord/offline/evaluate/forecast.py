"""What the daemon would say that it can hear in a recording, to be set beside what it does hear."""

from bisect import bisect_left
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from monitord.detect.hearing import Curve
from monitord.detect.presets import resolve
from monitord.detect.spec import DetectorSettings
from monitord.pipeline.ears import INTERVAL_S, MASKING_DB, Ear, Limits
from monitord.pipeline.search import Search, step_frames
from monitord.pipeline.station import Progress
from monitord.stream.blocks import Format
from monitord.stream.epoch import Anchor, Epoch

_PATIENCE_S = 180.0
"""A recording too short for the first trials is played on for up to this long."""


@dataclass(frozen=True)
class Promise:
    """A `hearing` record, with the whole of the curve that it gives eight points of."""

    time_s: float
    level_db: float
    """Its `level_db`. Where no level is heard so often, the loudest that it lists."""
    noise_db: float
    curve: Curve

    def chance(self, level_db: float) -> float:
        return self.curve.recall_at(level_db - self.noise_db)


@dataclass(frozen=True)
class Forecast:
    """Of a recording that is played in a loop."""

    duration_s: float
    promises: list[Promise]
    alerts_s: list[tuple[float, float]]
    """The alerts that the recording raises by itself. A call mixed in there would pass for heard."""

    def at(self, time_s: float, lap: int) -> Promise | None:
        """The record that closes the minute of this moment."""
        index = bisect_left(self.promises, lap * self.duration_s + time_s, key=lambda one: one.time_s)
        return self.promises[min(index, len(self.promises) - 1)] if self.promises else None


def forecast(samples: np.ndarray, rate_hz: float, spec: DetectorSettings, laps: int, seed: int) -> Forecast:
    """Play one channel to the daemon's own search and ear, which makes trials whenever they are due."""
    fmt = Format(Fraction(round(rate_hz)), 1, "float32")
    criterion, duration_s = resolve(spec, fmt), fmt.seconds(len(samples))
    # Trials draw their calls from the epoch's number, and must not err alike in every recording.
    epoch = Epoch("noise", seed, fmt, [Anchor(0, None, 0)])
    search, ear = Search(fmt, [criterion]), Ear(Limits(INTERVAL_S, MASKING_DB))
    found = Forecast(duration_s, [], [])

    def read(start: int, end: int) -> np.ndarray:
        return samples.take(np.arange(start, end), mode="wrap")[:, None]

    while fmt.seconds(search.settled_frame) < laps * duration_s + _PATIENCE_S * (not found.promises):
        step = search.push(read(search.fed_frame, search.fed_frame + step_frames(fmt)))
        for call in (call for _, findings in step.found for call in findings.calls if not call.set_aside):
            ear.trials.real_calls.append((epoch.number, call.start_frame, call.end_frame))
            if call.start_frame < len(samples):
                found.alerts_s.append((fmt.seconds(call.start_frame), fmt.seconds(call.end_frame)))
        for record in ear.listen(epoch, criterion, step.block):
            if record.recall and ear.trials.curve and record.noise_db is not None:
                level_db = record.levels_db[-1] if record.level_db is None else record.level_db
                found.promises.append(Promise(record.steady_s, level_db, record.noise_db, ear.trials.curve))
        frames = search.fed_frame, search.searched_frame, search.settled_frame
        if ear.trials.is_due(progress := Progress(epoch, [criterion], *frames, read)):
            ear.trials.measure(progress, bool)
    return found
