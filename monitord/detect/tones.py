"""Tell a blue whale's long tone from a ship's, by following its pitch from start to end."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitord.detect.judge import LEAST_HEARD, Context, Judge, Verdict
from monitord.detect.matching import band_hz

_WINDOW_S = 3.0
_HOP_S = 0.5
_BIN_HZ = 0.05
_SLEW_HZ = 0.5
"""The most that the pitch moves in a hop."""


@dataclass(frozen=True)
class ToneRules:
    seconds: tuple[float, float]
    fall_hz: tuple[float, float]
    """From the first third of the tone to the last."""
    coda_hz: tuple[float, float] | None = None
    """The band of a second unit that may follow, and then belongs to the call."""
    around_s: float = 22.0
    floor: float = 4.0
    """A tone goes on while its power is this many times the background's, and `share` of its own peak."""
    share: float = 0.1
    contrast: float = 5.0
    """Over the same pitch before and after."""


class ToneJudge(Judge):
    def __init__(self, templates: np.ndarray, rate_hz: float, level_reach: int, rules: ToneRules) -> None:
        super().__init__(templates, rate_hz, level_reach)
        self._rules = rules
        self._bands_hz = [band_hz(template, rate_hz) for template in templates]
        self._window, self._hop = self.frames(_WINDOW_S), self.frames(_HOP_S)
        self._hz = np.fft.rfftfreq(self.frames(1 / _BIN_HZ), 1 / rate_hz)
        self.before = self.frames(rules.around_s)
        self.afters = [self.length + self.before]

    def __call__(self, context: Context) -> Verdict:
        windows = sliding_window_view(self.levelled(context.samples), self._window)[:: self._hop]
        taper = np.hanning(self._window)
        heard = np.average(windows != 0, axis=1, weights=taper**2) >= LEAST_HEARD
        # Levelled noise has unit variance, so this is power over the background's.
        power = np.abs(np.fft.rfft(windows * taper, self.frames(1 / _BIN_HZ))) ** 2 / (taper @ taper)
        middle = (self.before + (self.length - self._window) // 2) // self._hop
        columns, bins = self._follow(power, range(middle - 2, middle + 3), self._bands_hz[context.template])
        reason = "gap edge" if self.at_gap(context) else self._doubt(power, heard, columns, bins)
        if self._rules.coda_hz and len(after := range(columns[-1], len(power))[: round(8 / _HOP_S)]) > 1:
            coda = self._follow(power, after, self._rules.coda_hz)
            if len(coda[0]) * _HOP_S >= _WINDOW_S + 1:
                columns, bins = np.append(columns, coda[0]), np.append(bins, coda[1])
        start, end = np.array([columns[0], columns.max() + 1]) * self._hop + self._window // 2
        band = round(float(self._hz[bins].min()) - 0.5, 1), round(float(self._hz[bins].max()) + 0.5, 1)
        return Verdict(int(start), int(end), reason, band)

    def _follow(
        self, power: np.ndarray, seeds: range, band_hz: tuple[float, float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The columns and bins of the ridge through the strongest point of those columns and that band."""
        low, high = np.searchsorted(self._hz, band_hz)
        column, peak = divmod(int(power[seeds, low : high + 1].argmax()), high + 1 - low)
        ridge = {seeds[column]: low + peak}
        floor = max(self._rules.floor, self._rules.share * power[seeds[column], low + peak])
        slew = round(_SLEW_HZ / _BIN_HZ)
        for direction in (-1, 1):
            at = seeds[column]
            while 0 <= at + direction < len(power):
                first = max(ridge[at] - slew, 0)
                near = power[at + direction, first : ridge[at] + slew + 1]
                if near.max() < floor:
                    break
                at += direction
                ridge[at] = first + int(near.argmax())
        columns, bins = np.array(sorted(ridge.items())).T
        return columns, bins

    def _doubt(
        self, power: np.ndarray, heard: np.ndarray, columns: np.ndarray, bins: np.ndarray
    ) -> str | None:
        rules, seconds = self._rules, len(columns) * _HOP_S
        third = max(len(bins) // 3, 1)
        fall_hz = np.median(self._hz[bins[:third]]) - np.median(self._hz[bins[-third:]])
        pitch = power[:, int(np.median(bins))]
        sides = [pitch[side][heard[side]] for side in (slice(columns[0]), slice(columns[-1] + 1, None))]
        around = [np.median(side) for side in sides if len(side) * _HOP_S >= _WINDOW_S]
        # In a clip that the tone fills, only a clear fall says that it is no machine.
        unbounded = not around and not 0 < 2 * rules.fall_hz[0] <= fall_hz
        if unbounded or seconds > rules.seconds[1]:
            return "lasting noise or tone"
        if power[columns, bins].mean() < rules.contrast * max(around, default=0):
            return "lasting noise or tone"
        if seconds < rules.seconds[0]:
            return "too brief"
        return None if rules.fall_hz[0] <= fall_hz <= rules.fall_hz[1] else "tone of another shape"
