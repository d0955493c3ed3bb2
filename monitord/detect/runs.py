"""Groups a screener's scores into runs of steps, each of which is one sound."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Run:
    first: int
    last: int
    score: float = 0.0
    matches: int = 0
    peak_band: int = 0
    low_band: int | None = None
    high_band: int | None = None

    @property
    def bands(self) -> tuple[int, int]:
        """The lowest and highest band that held the sound, or else the likeliest at its peak."""
        if self.low_band is None or self.high_band is None:
            return self.peak_band, self.peak_band
        return self.low_band, self.high_band


class Runs:
    """One channel's runs. Where one starts depends on under two `cut_steps` of the past."""

    def __init__(self, threshold: float, edge: float, join_steps: int, cut_steps: int) -> None:
        self._threshold, self._edge = threshold, edge
        self._join_steps, self._cut_steps = join_steps, cut_steps
        self.open: Run | None = None

    def push(self, first_step: int, scores: np.ndarray, bands: np.ndarray) -> list[Run]:
        """Take the next steps' scores and band logits. Returns the runs that nothing can now extend."""
        closed: list[Run] = []
        active = np.flatnonzero(scores >= self._edge)
        if len(active):
            held = bands[active] >= 0
            lows, highs = held.argmax(axis=1), held.shape[1] - 1 - held[:, ::-1].argmax(axis=1)
            columns = first_step + active, scores[active], bands[active].argmax(axis=1), held.any(axis=1)
            for step, score, peak, placed, low, high in zip(
                *(column.tolist() for column in (*columns, lows, highs)), strict=True
            ):
                run = self._run_at(step, closed)
                run.last = step
                run.matches += score >= self._threshold
                if score > run.score:
                    run.score, run.peak_band = score, peak
                if placed:
                    run.low_band = low if run.low_band is None else min(run.low_band, low)
                    run.high_band = high if run.high_band is None else max(run.high_band, high)
        if self.open and first_step + len(scores) - self.open.last > self._join_steps + 1:
            closed += self.flush()
        return closed

    def flush(self) -> list[Run]:
        run, self.open = self.open, None
        return [run] if run else []

    def _run_at(self, step: int, closed: list[Run]) -> Run:
        if run := self.open:
            if step - run.last <= self._join_steps + 1:
                line = step - step % self._cut_steps
                if run.last >= line or line - run.first < self._cut_steps // 2:
                    return run
            closed.append(run)
        self.open = Run(step, step)
        return self.open
