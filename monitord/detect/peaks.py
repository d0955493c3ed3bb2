"""Each channel's calls: the best match of its neighbourhood, with the matches around it."""

from collections.abc import Iterator

import numpy as np

from monitord.detect.base import Call, Criterion
from monitord.detect.confusers import Context, Verdict, judge_for
from monitord.detect.matching import TILE, Matcher
from monitord.sieve import MATCH
from monitord.stream.blocks import Format
from monitord.stream.ring import Ring

OVERSHADOWED = "set_aside:beside a stronger match"


class ChannelDetector(Matcher):
    """A peak is a match that none within `reach` beats. It owns those in reach that no earlier peak does.

    So a call depends on its surroundings alone, and a sound that goes on gives a call every few reaches.
    """

    def __init__(self, criterion: Criterion, fmt: Format, start_frame: int, exhaustive: bool) -> None:
        super().__init__(criterion, fmt, start_frame, exhaustive)
        self._reach = round(criterion.settings["reach_s"] * self.rate_hz)
        self._judge = judge_for(criterion, self.templates, self.rate_hz)
        before, after = self._judge.before, max(self._judge.afters[-1], self._reach + self.length)
        self.set_lead_in(max(before, 3 * self._reach))
        capacity = before + after + self.length + 4 * TILE
        self._history = Ring(capacity, fmt.channels, "float32", self.first_frame)
        self._matches = np.empty(0, MATCH)
        self._owned = np.empty(0, bool)
        self._peaked = self.first_frame - self.length
        self._waiting: list[tuple[np.void, np.ndarray, int]] = []

    def remember(self, whitened: np.ndarray) -> None:
        self._history.write(whitened)

    def decide(self, matches: np.ndarray, decided: int, ended: bool) -> int:
        until = decided + self._reach if ended else decided - self._reach
        if len(matches) or len(self._matches):
            self._matches = np.concatenate([self._matches, matches])
            self._owned = np.concatenate([self._owned, np.zeros(len(matches), bool)])
            self._waiting += [(peak, self._claim(peak), 0) for peak in self._peaks(until)]
            spent = np.searchsorted(self._matches["start"], until - self._reach)
            self.count(self._matches["start"][:spent][~self._owned[:spent]], OVERSHADOWED)
            self._matches, self._owned = self._matches[spent:], self._owned[spent:]
        self._peaked = max(until, self._peaked)
        self._waiting = [still for waiting in self._waiting for still in self._try(*waiting, ended)]
        unowned = self._matches["start"][~self._owned][:1]
        return int(min([decided, *unowned, *(starts[0] for _, starts, _ in self._waiting)]))

    def _near(self, match: np.void) -> np.ndarray:
        edges = match["start"] + np.array([-self._reach, self._reach + 1])
        first, last = np.searchsorted(self._matches["start"], edges)
        return first + np.flatnonzero(self._matches["channel"][first:last] == match["channel"])

    def _peaks(self, until: int) -> Iterator[np.void]:
        first, last = np.searchsorted(self._matches["start"], [self._peaked, until])
        order = first + np.argsort(-self._matches["score"][first:last], kind="stable")
        # Only the best of a channel's matches in one reach of the grid can be a peak.
        cells = self._matches["start"][order] // self._reach * self.format.channels
        for index in np.sort(order[np.unique(cells + self._matches["channel"][order], return_index=True)[1]]):
            near = self._near(self._matches[index])
            if near[np.argmax(self._matches["score"][near])] == index:
                yield self._matches[index].copy()

    def _claim(self, peak: np.void) -> np.ndarray:
        near = self._near(peak)
        near = near[~self._owned[near]]
        self._owned[near] = True
        return self._matches["start"][near]

    def _try(
        self, peak: np.void, starts: np.ndarray, stage: int, ended: bool
    ) -> Iterator[tuple[np.void, np.ndarray, int]]:
        """Report the call once the judge has heard enough, or else yield it back."""
        start, afters = int(peak["start"]), self._judge.afters
        while ended or start + afters[stage] <= self.end_frame:
            samples = self._read(start - self._judge.before, start + afters[stage], peak["channel"])
            context = Context(samples, int(peak["template"]), float(peak["score"]), stage + 1 == len(afters))
            if verdict := self._judge(context):
                self._call(peak, starts, verdict)
                return
            stage += 1
        yield peak, starts, stage

    def _read(self, start: int, end: int, channel: int) -> np.ndarray:
        """Whitened samples of one channel, and zeros beyond the stream's ends."""
        first, last = max(start, self.first_frame), min(end, self.end_frame)
        samples = self._history.read(first, last, slice(channel, channel + 1))
        assert samples is not None
        return np.pad(samples[:, 0].astype(np.float64), (first - start, end - last))

    def _call(self, peak: np.void, starts: np.ndarray, verdict: Verdict) -> None:
        self.count(starts, "in_calls")
        origin = peak["start"] - self._judge.before
        start_frame, end_frame = self.native(origin + verdict.start), self.native(origin + verdict.end)
        low_hz, high_hz = verdict.band_hz or self.bands_hz[peak["template"]]
        call = Call(
            frame=self.native(starts[0]),
            channel=int(peak["channel"]),
            start_frame=start_frame,
            end_frame=end_frame,
            low_hz=low_hz,
            high_hz=high_hz,
            score=float(peak["score"]),
            matches=len(starts),
            set_aside=verdict.set_aside,
        )
        self.findings.calls.append(call)
