"""From matching windows, of which one sound makes dozens, to one result for each sound and channel."""

import numpy as np

PICK = np.dtype([("start", "i8"), ("channel", "i4"), ("windows", "i8"), ("score", "f8")])
"""The best of some windows of one channel, and their number."""


def best_in_bins(picks: np.ndarray, bin_frames: int) -> np.ndarray:
    """One pick for each channel's bin of starts, in order of channel and start. A tie goes to the earlier."""
    if not len(picks):
        return picks
    picks = picks[np.lexsort((picks["start"], picks["channel"]))]
    changes = np.diff(picks["start"] // bin_frames) | np.diff(picks["channel"])
    firsts = np.flatnonzero(np.concatenate([[1], changes]))
    highest = np.repeat(np.maximum.reduceat(picks["score"], firsts), np.diff(firsts, append=len(picks)))
    tops = np.flatnonzero(picks["score"] == highest)
    best = picks[tops[np.searchsorted(tops, firsts)]]
    best["windows"] = np.add.reduceat(picks["windows"], firsts)
    return best


class Peaks:
    """Best first, each pick that is still free becomes a result, and takes the free ones within `reach`."""

    def __init__(self, reach: int) -> None:
        self._reach = reach
        self._open = np.empty(0, PICK)

    def push(self, picks: np.ndarray, end_start: int | None) -> np.ndarray:
        """Results that later picks, from `end_start` on, are too far off to take. None ends the track."""
        picks = np.concatenate([self._open, picks])
        if not len(picks):
            return picks
        picks = picks[np.lexsort((picks["start"], picks["channel"]))]
        places = picks["channel"] * (np.ptp(picks["start"]) + self._reach + 1) + picks["start"]
        lows = np.searchsorted(places, places - self._reach).tolist()
        highs = np.searchsorted(places, places + self._reach, "right").tolist()
        taken_by = [-1] * len(picks)
        for best in np.argsort(-picks["score"], kind="stable").tolist():
            if taken_by[best] < 0:
                for near in range(lows[best], highs[best]):
                    if taken_by[near] < 0:
                        taken_by[near] = best
        owners = np.array(taken_by)
        settled = picks["start"][owners] < (np.inf if end_start is None else end_start - 3 * self._reach)
        self._open = picks[~settled]
        winners = np.unique(owners[settled])
        results = picks[winners]
        results["windows"] = np.bincount(owners, picks["windows"])[winners]
        return results
