import math

import numpy as np
import pytest

from monitord.offline.openwhistle import artwarp
from monitord.offline.openwhistle.warping import nearest, similarity, warp


def oracle(prototype, contour):
    """Each cell keeps its best (total, stays, path). Of equal ones, that with the shortest step wins."""
    m, n = len(prototype), len(contour)
    if max(m, n) >= 3 * (min(m, n) - 1):
        return 0.0, None

    def alike(i, j):
        return min(prototype[i], contour[j]) / max(prototype[i], contour[j]) * 100

    def allowed(i, j):
        if i < 11:
            return i // 3 <= j + 1 if j < 3 else j <= min(3 * i, math.trunc(n - (m - i) / 3))
        return max((i + 1) // 3 - 1, n - 3 * (m - i)) <= j < min(3 * i + 3, round(n - (m - i) / 3))

    cells = {0: (alike(0, 0), 0, [0])}
    for i in range(1, m):
        before, cells = cells, {}
        for j in (j for j in range(n) if allowed(i, j)):
            sources = [k for k in range(j, j - 4, -1) if k in before and (k < j or before[k][1] < 3)]
            if sources:
                total, stays, path = before[k := max(sources, key=lambda k: before[k][0])]
                cells[j] = alike(i, j) + total, stays + 1 if k == j else 1, [*path, j]
    return (cells[n - 1][0] / m, cells[n - 1][2]) if n - 1 in cells else (0.0, None)


def wandering(rng, step_hz=1):
    walk = rng.uniform(6000, 12_000) + rng.normal(0, 200, rng.integers(1, 45)).cumsum()
    return np.round(walk / step_hz) * step_hz


@pytest.mark.parametrize("step_hz", [1, 1000])
def test_similarity_and_path_equal_a_plain_search(step_hz):
    rng, matched = np.random.default_rng(step_hz), 0
    for _ in range(150):
        prototype, contour = wandering(rng, step_hz), wandering(rng, step_hz)
        (score, expected), path = oracle(prototype, contour), np.empty(len(prototype), np.int64)
        assert warp(prototype, contour, 0.0, path) == score == similarity(prototype, contour)
        assert expected is None or path.tolist() == expected
        matched += expected is not None
    assert matched > 50


def test_abandoning_early_never_changes_the_winner():
    rng = np.random.default_rng(0)
    prototypes = [wandering(rng, 500) for _ in range(30)] * 2
    table = np.array([np.pad(each, (0, 45 - len(each))) for each in prototypes])
    lengths = np.array([len(each) for each in prototypes])
    for likely in range(60):
        contour = wandering(rng, 500)
        scores = [similarity(each, contour) for each in prototypes]
        expected = (np.argmax(scores), max(scores)) if max(scores) > 90 else (-1, 90)
        assert nearest(table, lengths, contour, 90.0, likely) == expected


def test_vigilance_must_be_passed():
    assert artwarp.match([np.full(20, 9000.0)], [np.full(20, 10_000.0)], 90).categories == [-1]
    assert artwarp.match([np.full(20, 9001.0)], [np.full(20, 10_000.0)], 90).categories == [0]


def test_a_prototype_moves_a_tenth_of_the_way_in_pitch_and_length():
    sorting = artwarp.categorize([np.full(20, 10_000.0), np.full(40, 10_500.0)], max_iterations=1, seed=None)
    assert sorting.prototypes == [pytest.approx(np.full(22, 10_050))]
    assert not sorting.converged


def test_shapes_are_sorted_whatever_their_length():
    rng = np.random.default_rng(0)
    kinds = [
        lambda x: 6000 + 8000 * x,
        lambda x: 14_000 - 8000 * x,
        lambda x: 6000 + 9000 * np.sin(np.pi * x),
    ]
    contours = [kind(np.linspace(0, 1, rng.integers(50, 90))) * rng.uniform(0.98, 1.02) for kind in kinds * 8]
    sorting = artwarp.categorize(contours)
    assert sorting.converged
    assert len(set(sorting.categories[:3])) == 3
    assert sorting.categories.tolist() == sorting.categories[:3].tolist() * 8
    assert (
        artwarp.categorize(contours[:2] * 2, max_categories=1, seed=None).categories.tolist() == [0, -1] * 2
    )
