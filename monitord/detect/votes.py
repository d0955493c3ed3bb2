"""Nominate the hyperbolas, in time and distance along a cable, that more matches lie on than noise gives."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from monitord.sieve.jit import kernel
from monitord.sieve.simd import RUN, item, load_run, store

BINS = RUN
"""Apex times voted on at once."""
_STRIDE_M = 128.0
_GROUP = 32
"""Cells. The median of such groups is the usual occupancy, which a call near a few does not raise."""
_TRAIL_M = np.linspace(300, 2400, 24).reshape(3, -1)
"""Where to look back along a limb. A front that merely crosses these points fills only some rows."""


@dataclass(frozen=True)
class VoteRules:
    offsets_m: tuple[float, ...] = (150, 400, 800, 1500, 3000)
    apertures_m: tuple[float, ...] = (450, 750, 1500, 2500, 4000)
    """To each side of the apex, for each offset."""
    sigmas: tuple[float, ...] = (4.0, 3.7, 4.1, 4.5, 4.7)
    """Each offset's quota, above the votes expected. A near call has few cells to spare."""
    busiest: float = 3.0
    """Quotas follow the cable's usual occupancy, up to this many times that of steady noise."""
    least_votes: float = 4.0
    balance: float = 0.2
    """The weaker limb's least share of the stronger one's votes, where both have cable."""
    trail: float = 0.3
    """The occupancy, all the way back along a limb, that shows it to be passing by."""


@dataclass(frozen=True)
class Nominee:
    cell: int
    offset_m: float
    bin: int
    """Of the apex, as a column of the occupancy."""
    cells: np.ndarray
    bins: np.ndarray
    """Where the hyperbola crosses each of `cells`."""


class Ballot:
    """Occupancy is (cells, `columns`): the share of a cell's channels with a match within one bin.

    Apexes lie in the `BINS` columns from `lead` on.
    """

    def __init__(
        self, rules: VoteRules, wired: np.ndarray, cell_m: float, bin_m: float, noise_occupancy: float
    ) -> None:
        """`wired` says which cells hold a channel, and sound travels `bin_m` in one bin."""
        self._rules, self._cell_m, self._noise = rules, cell_m, noise_occupancy
        self._stride = max(int(_STRIDE_M / cell_m), 1)
        self._reaches = np.array([max(int(aperture_m / cell_m), 4) for aperture_m in rules.apertures_m])
        offsets_m, along_m = np.array(rules.offsets_m)[:, None], np.arange(self._reaches.max() + 1) * cell_m
        self._delays = np.round((np.hypot(along_m, offsets_m) - offsets_m) / bin_m).astype(np.int64)
        self._trail_cells = np.maximum(np.round(_TRAIL_M / cell_m), 1).astype(np.int64)
        self._trail_bins = np.round(0.93 * self._trail_cells * cell_m / bin_m).astype(np.int64)
        self.lead = int(self._trail_bins.max()) + 1
        longest = self._delays[np.arange(len(offsets_m)), self._reaches].max()
        self.columns = self.lead + BINS + int(longest) + 1
        self._cells, self._ones = len(wired), np.ones(self.columns, np.float32)
        apexes, before = np.arange(0, len(wired), self._stride), np.append(0, np.cumsum(wired))
        ends = [
            np.clip(apexes + side, 0, len(wired))
            for side in (-self._reaches[:, None], self._reaches[:, None] + 1)
        ]
        self._voters = (before[ends[1]] - before[ends[0]]).astype(np.float32)
        self._votes = np.empty((*self._voters.shape, BINS), np.float32)
        self._groups = np.arange(0, len(wired), _GROUP)
        self._group_sizes = np.add.reduceat(wired, self._groups, dtype=int)
        self._expected = self._needed = self._merits = self._voters
        self._open = np.ones(self._voters.shape, bool)

    def open(self, occupancy: np.ndarray) -> np.ndarray:
        """Start a vote. Returns the occupancy less the sound that came along the cable from afar."""
        totals = np.add.reduceat(occupancy @ self._ones, self._groups)
        shares = np.sort((totals / np.maximum(self._group_sizes, 1))[self._group_sizes > 0]) / self.columns
        rules, usual = self._rules, float(shares[(len(shares) - 1) // 2]) if len(shares) >= 8 else 0
        share = min(max(usual, self._noise), rules.busiest * self._noise, 0.5)
        self._expected = self._voters * share
        # The binomial tail, by the normal one and Cornish and Fisher's term for its skew.
        sigmas = np.array(rules.sigmas, np.float32)[:, None]
        above = sigmas * np.sqrt(self._expected * (1 - share)) + (sigmas**2 - 1) / 8
        self._needed = np.maximum(np.minimum(above, 0.8 * (self._voters - self._expected)), rules.least_votes)
        self._open[:] = True
        fresh = occupancy.copy()
        _fresh(occupancy, self.lead - 1, self._trail_cells, self._trail_bins, rules.trail + share, fresh)
        return fresh

    def count(self, occupancy: np.ndarray) -> None:
        voters = np.flatnonzero(occupancy[:, self.lead :] @ self._ones[self.lead :])
        _vote(occupancy, voters, self.lead + self._delays, self._reaches, self._stride, self._votes)
        self._merits = (reduce(np.maximum, self._votes.T).T - self._expected) / self._needed

    def nominee(self) -> Nominee | None:
        """The best hyperbola with its quota. Its like, close by, are not nominated again in this vote."""
        merits = self._merits * self._open
        offset, apex = divmod(int(merits.argmax()), merits.shape[1])
        if merits[offset, apex] < 1:
            return None
        cell, reach = apex * self._stride, self._reaches[offset]
        self._open[offset, self._around(cell, reach // 2)] = False
        cells = np.arange(max(cell - reach, 0), min(cell + reach + 1, self._cells))
        column = self.lead + int(self._votes[offset, apex].argmax())
        bins = column + self._delays[offset, np.abs(cells - cell)]
        return Nominee(cell, self._rules.offsets_m[offset], column, cells, bins)

    def close(self, cell: int, reach_m: float) -> None:
        """A stretch has been searched for every front, and needs no more nominees."""
        self._open[:, self._around(cell, int(reach_m / self._cell_m))] = False

    def _around(self, cell: int, reach: int) -> slice:
        return slice(max((cell - reach) // self._stride, 0), (cell + reach) // self._stride + 1)

    def is_lopsided(self, occupancy: np.ndarray, nominee: Nominee, live: np.ndarray) -> bool:
        """Whether one limb has all the votes, though there is cable to hear the other."""
        votes, along = occupancy[nominee.cells, nominee.bins], nominee.cells - nominee.cell
        sides = [live[nominee.cells] & (along * side > 0) for side in (-1, 1)]
        if 3 * min(sizes := [side.sum() for side in sides]) <= max(sizes):
            return False
        weak, strong = sorted((votes[side].sum() + 1) / side.sum() for side in sides)
        return bool(weak < self._rules.balance * strong)


@kernel
def _fresh(
    occupancy: np.ndarray, first: int, cells: np.ndarray, bins: np.ndarray, least: float, out: np.ndarray
) -> None:
    for cell in range(len(out)):
        for column in range(first, out.shape[1]):
            if not item(out, cell * out.shape[1] + column):
                continue
            for side in (-1, 1):
                if not 0 <= cell + side * cells[-1, -1] < len(out):
                    continue
                for row in range(len(cells)):
                    total = 0.0
                    for i in range(cells.shape[1]):
                        at = row * cells.shape[1] + i
                        earlier = cell + side * item(cells, at)
                        total += item(occupancy, earlier * out.shape[1] + column - item(bins, at))
                    if total < least * cells.shape[1]:
                        break
                else:
                    out[cell, column] = 0


@kernel
def _vote(
    occupancy: np.ndarray,
    voters: np.ndarray,
    columns: np.ndarray,
    reaches: np.ndarray,
    stride: int,
    votes: np.ndarray,
) -> None:
    """Fill `votes`, which is (offsets, apexes, bins). `voters` are the cells with any match."""
    offsets, apexes, _ = votes.shape
    for offset in range(offsets):
        first = last = 0
        for apex in range(apexes):
            while first < len(voters) and voters[first] < apex * stride - reaches[offset]:
                first += 1
            while last < len(voters) and voters[last] <= apex * stride + reaches[offset]:
                last += 1
            total = load_run(occupancy, 0) * 0.0
            for index in range(first, last):
                cell = item(voters, index)
                column = item(columns, offset * columns.shape[1] + abs(cell - apex * stride))
                total = total + load_run(occupancy, cell * occupancy.shape[1] + column)
            store(votes, (offset * apexes + apex) * BINS, total)
