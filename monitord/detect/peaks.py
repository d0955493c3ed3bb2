"""Calls without moveout: the best match of its neighbourhood, with the matches around it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from monitord.detect.base import Call, Criterion
from monitord.detect.judge import Context, Judge, Verdict
from monitord.detect.layout import Layout
from monitord.detect.matching import Matcher
from monitord.stream.blocks import Format
from monitord.stream.ring import Ring


@dataclass
class _Sound:
    peak: np.void
    picks: np.ndarray
    stage: int = 0


class PeakDetector(Matcher):
    """A peak is a match that none in reach beats. It owns those in reach that no earlier peak does.

    So a call depends on its surroundings alone, and a sound that goes on gives a call every few reaches.
    Hydrophones are taken one by one. On a fibre, the reach also spans `spread` channels to each side.
    """

    unowned = "beside a stronger match"

    def __init__(
        self,
        criterion: Criterion,
        fmt: Format,
        start_frame: int,
        exhaustive: bool,
        judge: Judge,
        layout: Layout | None,
    ) -> None:
        super().__init__(criterion, fmt, start_frame, exhaustive)
        self._judge, self._layout = judge, layout
        self._reach = self.bin * max(int(criterion.settings["reach_s"] * self.rate_hz / self.bin), 1)
        self._spread: int = criterion.settings["spread"]
        self.set_lead_in(max(judge.before, 3 * self._reach))
        capacity = (
            judge.before + max(judge.afters[-1], self._reach + self.length) + self.length + 4 * self.tile
        )
        self._history = Ring(capacity, fmt.channels, "float32", self.first_frame)
        self._peaked = self.first_frame - 2 * self.length
        self._waiting: list[_Sound] = []

    def remember(self, whitened: np.ndarray) -> None:
        self._history.write(whitened)

    def decide(self, decided: int, ended: bool) -> int:
        until = decided + 2 * self._reach if ended else decided // self.bin * self.bin - self._reach
        if len(self.picks):
            self._waiting += [_Sound(peak, self.claim(self._near(peak))) for peak in self._peaks(until)]
        self._peaked = until
        self._waiting = [sound for sound in self._waiting if not self._conclude(sound, ended)]
        return min([until - self._reach, *(int(sound.picks["start"][0]) for sound in self._waiting)])

    def _near(self, pick: np.void) -> np.ndarray:
        first, last = np.searchsorted(
            self.picks["start"], pick["start"] + np.array([-self._reach, self._reach + 1])
        )
        return first + np.flatnonzero(
            np.abs(self.picks["channel"][first:last] - pick["channel"]) <= self._spread
        )

    def _peaks(self, until: int) -> Iterator[np.void]:
        picks = self.picks
        first, last = np.searchsorted(picks["start"], [self._peaked, until])
        if first == last:
            return
        order = first + np.argsort(-picks["score"][first:last], kind="stable")
        # Of the picks in one cell of a grid as fine as the reach, only the best can be a peak.
        cells = picks["start"][order] // self._reach * self.format.channels
        cells += picks["channel"][order] // (self._spread + 1)
        for index in sorted(order[np.unique(cells, return_index=True)[1]].tolist()):
            near = self._near(picks[index])
            if near[np.argmax(picks["score"][near])] == index:
                yield picks[index].copy()

    def _conclude(self, sound: _Sound, ended: bool) -> bool:
        """Report the call if the judge has heard enough."""
        start, channel, afters = int(sound.peak["best"]), int(sound.peak["channel"]), self._judge.afters
        while ended or start + afters[sound.stage] <= self.end_frame:
            span = start - self._judge.before, start + afters[sound.stage]
            samples = self.read(self._history, *span, slice(channel, channel + 1))[:, 0].astype(np.float64)
            sound.stage += 1
            if verdict := self._judge(
                Context(samples, int(sound.peak["template"]), sound.stage == len(afters))
            ):
                self._call(sound, span[0], verdict)
                return True
        return False

    def _call(self, sound: _Sound, origin: int, verdict: Verdict) -> None:
        peak, picks = sound.peak, sound.picks
        low_hz, high_hz = verdict.band_hz or self.bands_hz[peak["template"]]
        details = {}
        if self._layout:
            positions_m, weights = self._layout.positions_m[picks["channel"]], picks["matches"]
            middle_m = np.average(positions_m, weights=weights)
            spread_m = np.sqrt(np.average((positions_m - middle_m) ** 2, weights=weights))
            details = self._layout.place(middle_m, max(spread_m, self._layout.cell_m))
        call = Call(
            frame=self.native(picks["start"][0]),
            channel=int(peak["channel"]),
            start_frame=self.native(origin + verdict.start),
            end_frame=self.native(origin + verdict.end),
            low_hz=low_hz,
            high_hz=high_hz,
            score=float(peak["score"]),
            matches=int(picks["matches"].sum()),
            set_aside=verdict.set_aside,
            details=details,
        )
        self.report(call, picks)
