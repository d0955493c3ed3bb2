"""ARTwarp's similarity of two contours: the mean ratio of their frequencies along the best warp.

After Deecke and Janik (2006). The region that a warp may cross is that of `artwarp-py`, whose similarities
these equal to the last bit, ties included.
"""

import numpy as np

from monitord.jit import compiled

WARP = 3
"""A step along the prototype advances the contour by 0 to this many points, and stays at most so often."""

_FIRST_ROWS = WARP * (WARP + 1) - 1
_NEVER = -1e300
_CHECK_ROWS = 8


@compiled(error_model="numpy")
def _reach(row: int, rows: int, columns: int) -> tuple[int, int]:
    """The points of the contour that this point of the prototype may meet, the last excluded."""
    ahead = (row - rows) / WARP + columns
    if row < _FIRST_ROWS:
        return max(row // WARP - 1, 0), min(max(min(WARP * row, int(ahead)) + 1, WARP), columns)
    first = max((row + 1) // WARP - 1, (row - rows) * WARP + columns)
    return first, min(WARP * (row + 1), int(ahead + 0.5), columns)


@compiled(error_model="numpy")
def warp(prototype: np.ndarray, contour: np.ndarray, least: float, path: np.ndarray) -> float:
    """The similarity, from 0 to 100, or 0 as soon as it is certain to be under `least`.

    Unless `path` is empty, it gets the point of the contour that meets each point of the prototype.
    """
    rows, columns = len(prototype), len(contour)
    if max(rows, columns) >= WARP * (min(rows, columns) - 1):
        return 0.0
    low, high = contour[0], contour[0]
    for hz in contour:
        low, high = min(low, hz), max(high, hz)
    # No point can score more than its ratio to the nearest end of the contour's range.
    hopes = np.zeros(rows + 1)
    for row in range(rows - 1, -1, -1):
        hopes[row] = hopes[row + 1] + 100 * min(prototype[row] / low, high / prototype[row], 1.0)
    needed = least * rows - 1e-6
    if hopes[0] < needed:
        return 0.0
    # Each row keeps its totals and its runs of stays, after WARP columns that cannot be reached.
    kept = rows if len(path) else 2
    totals, runs = np.empty((kept, columns + WARP)), np.empty((kept, columns + WARP))
    for column in range(columns + WARP):
        totals[0, column], runs[0, column] = _NEVER, 0.0
    totals[0, WARP] = min(prototype[0], contour[0]) / max(prototype[0], contour[0]) * 100.0
    for row in range(1, rows):
        first, last = _reach(row, rows, columns)
        now, then = row % kept, (row - 1) % kept
        for column in range(columns + WARP):
            totals[now, column], runs[now, column] = _NEVER, 0.0
        hz, points = prototype[row], contour[first:]
        before, stays = totals[then, first:], runs[then, first + WARP :]
        after, stayed = totals[now, first + WARP :], runs[now, first + WARP :]
        for i in range(last - first):
            moved = max(before[i], before[i + 1], before[i + 2])
            stay = (stays[i] < WARP) & (before[i + 3] >= moved)
            after[i] = min(hz, points[i]) / max(hz, points[i]) * 100.0 + (before[i + 3] if stay else moved)
            stayed[i] = stays[i] + 1.0 if stay else 1.0
        if row % _CHECK_ROWS == 0:
            hopeful = False
            for i in range(last - first):
                hopeful |= after[i] >= needed - hopes[row + 1]
            if not hopeful:
                return 0.0
    total, column = totals[(rows - 1) % kept, -1], columns + WARP - 1
    for row in range(len(path) - 1 if total > 0 else -1, -1, -1):
        path[row] = column - WARP
        if row:
            best = column if runs[row - 1, column] < WARP else column - 1
            for other in range(column - 1, column - WARP - 1, -1):
                best = other if totals[row - 1, other] > totals[row - 1, best] else best
            column = best
    return max(total / rows, 0.0)


@compiled()
def nearest(
    prototypes: np.ndarray, lengths: np.ndarray, contour: np.ndarray, vigilance: float, likely: int
) -> tuple[int, float]:
    """The first prototype with the highest similarity above `vigilance`, or -1.

    Trying the `likely` one first lets the others be abandoned early.
    """
    winner, best, no_path = -1, vigilance, np.empty(0, np.int64)
    for turn in range(len(lengths)):
        index = (turn + max(likely, 0)) % len(lengths)
        score = warp(prototypes[index, : lengths[index]], contour, best, no_path)
        if score > best or (score == best and index < winner):
            winner, best = index, score
    return winner, best


def similarity(prototype: np.ndarray, contour: np.ndarray) -> float:
    return warp(prototype, contour, 0.0, np.empty(0, np.int64))
