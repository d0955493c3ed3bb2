"""Nominate the hyperbolas, in time and distance along a cable, that more matches lie on than noise gives."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

BINS = 16
"""Apex times voted on at once."""
_STRIDE_M = 128.0
_TRAIL_M = np.linspace(300, 2400, 24).reshape(3, -1)
"""Where to look back along a limb. A front that merely crosses these points fills only some rows."""


@dataclass(frozen=True)
class VoteRules:
    offsets_m: tuple[float, ...] = (150, 400, 800, 1500, 3000)
    apertures_m: tuple[float, ...] = (500, 1000, 2000, 3000, 4000)
    """To each side of the apex, for each offset."""
    chance: float = 3e-7
    """That noise alone fills one hyperbola's quota."""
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
        self._rules, self._cell_m, self._bin_m, self._noise = rules, cell_m, bin_m, noise_occupancy
        self._stride = max(int(_STRIDE_M / cell_m), 1)
        self._reaches = np.array([max(int(aperture_m / cell_m), 4) for aperture_m in rules.apertures_m])
        offsets_m, along_m = np.array(rules.offsets_m)[:, None], np.arange(self._reaches.max() + 1) * cell_m
        self._delays = np.round((np.hypot(along_m, offsets_m) - offsets_m) / bin_m).astype(np.int64)
        self._trail_cells = np.maximum(np.round(_TRAIL_M / cell_m), 1).astype(np.int64)
        self._trail_bins = np.round(0.93 * self._trail_cells * cell_m / bin_m).astype(np.int64)
        self.lead = int(self._trail_bins.max()) + 1
        longest = self._delays[np.arange(len(offsets_m)), self._reaches].max()
        self.columns = self.lead + BINS + int(longest) + 1
        apexes, before = np.arange(0, len(wired), self._stride), np.append(0, np.cumsum(wired))
        ends = [
            np.clip(apexes + side, 0, len(wired))
            for side in (-self._reaches[:, None], self._reaches[:, None] + 1)
        ]
        voters = before[ends[1]] - before[ends[0]]
        self._expected = (voters * noise_occupancy).astype(np.float32)
        quotas = [_quota(count, noise_occupancy, rules.chance) for count in range(voters.max() + 1)]
        self._quotas = np.maximum(np.array(quotas, np.float32)[voters], rules.least_votes)

    def nominees(self, occupancy: np.ndarray) -> list[Nominee]:
        """The best hyperbola of each stretch that has one with its quota."""
        merit, best = _vote(
            occupancy, self.lead, self._delays, self._reaches, self._stride, self._expected, self._quotas
        )
        found = []
        apart = self._reaches.max() // self._stride
        while merit[apex := int(merit.argmax())] >= 1:
            offset, column = divmod(int(best[apex]), BINS)
            cell, reach = apex * self._stride, self._reaches[offset]
            cells = np.arange(max(cell - reach, 0), min(cell + reach + 1, len(occupancy)))
            bins = self.lead + column + self._delays[offset, np.abs(cells - cell)]
            found.append(Nominee(cell, self._rules.offsets_m[offset], self.lead + column, cells, bins))
            merit[max(apex - apart, 0) : apex + apart + 1] = 0
        return found

    def fresh(self, occupancy: np.ndarray) -> np.ndarray:
        """The occupancy less the sound that has come along the cable, and so did not start nearby."""
        return _fresh(
            occupancy, self.lead - 1, self._trail_cells, self._trail_bins, self._rules.trail + self._noise
        )

    def is_lopsided(self, occupancy: np.ndarray, nominee: Nominee, live: np.ndarray) -> bool:
        """Whether one limb has all the votes, though there is cable to hear the other."""
        votes, along = occupancy[nominee.cells, nominee.bins], nominee.cells - nominee.cell
        sides = [live[nominee.cells] & (along * side > 0) for side in (-1, 1)]
        if 3 * min(sizes := [side.sum() for side in sides]) <= max(sizes):
            return False
        weak, strong = sorted((votes[side].sum() + 1) / side.sum() for side in sides)
        return bool(weak < self._rules.balance * strong)


@cache
def _quota(voters: int, share: float, chance: float) -> int:
    """The fewest votes that so many independent voters reach with no more than this chance."""
    tail = 0.0
    for votes in range(voters, 0, -1):
        tail += math.comb(voters, votes) * share**votes * (1 - share) ** (voters - votes)
        if tail > chance:
            return min(votes + 1, voters)
    return 1


@njit(cache=True, nogil=True)
def _fresh(
    occupancy: np.ndarray, first: int, cells: np.ndarray, bins: np.ndarray, least: float
) -> np.ndarray:
    out = occupancy.copy()
    for cell in range(len(out)):
        for column in range(first, out.shape[1]):
            for side in (-1, 1):
                if not out[cell, column] or not 0 <= cell + side * cells[-1, -1] < len(out):
                    continue
                for row in range(len(cells)):
                    total = 0.0
                    for i in range(cells.shape[1]):
                        total += occupancy[cell + side * cells[row, i], column - bins[row, i]]
                    if total < least * cells.shape[1]:
                        break
                else:
                    out[cell, column] = 0
    return out


@njit(cache=True, nogil=True)
def _vote(
    occupancy: np.ndarray,
    lead: int,
    delays: np.ndarray,
    reaches: np.ndarray,
    stride: int,
    expected: np.ndarray,
    quotas: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each apex, the best votes above expectation as a share of the quota's, and offset * BINS + bin."""
    apexes = expected.shape[1]
    voters = np.array([cell for cell in range(len(occupancy)) if occupancy[cell, lead:].any()], np.int64)
    merit, best = np.zeros(apexes, np.float32), np.zeros(apexes, np.int64)
    votes = np.empty(BINS, np.float32)
    for offset in range(len(reaches)):
        first = last = 0
        for apex in range(apexes):
            while first < len(voters) and voters[first] < apex * stride - reaches[offset]:
                first += 1
            while last < len(voters) and voters[last] <= apex * stride + reaches[offset]:
                last += 1
            if last - first < quotas[offset, apex]:
                continue
            votes[:] = 0
            for cell in voters[first:last]:
                row = occupancy[cell, lead + delays[offset, abs(cell - apex * stride)] :]
                for i in range(BINS):
                    votes[i] += row[i]
            column, usual = votes.argmax(), expected[offset, apex]
            share = (votes[column] - usual) / (quotas[offset, apex] - usual)
            if share > merit[apex]:
                merit[apex], best[apex] = share, offset * BINS + column
    return merit, best
