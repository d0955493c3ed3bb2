import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from monitord.detect.runs import Runs


def spans(scores, size=10**6, first=0):
    runs, found = Runs(threshold=0.9, edge=0.5, join_steps=1, cut_steps=8), []
    for at in range(first, len(scores), size):
        piece = np.array(scores[at : at + size], float)
        found += runs.push(at, piece, np.zeros((len(piece), 1)))
    return [(run.first, run.last, run.matches) for run in found + runs.flush()]


def test_a_short_pause_joins_and_a_longer_one_parts():
    assert spans([0.6, 0, 0.95, 0, 0, 0.6]) == [(0, 2, 1), (5, 5, 0)]


def test_only_a_long_sound_is_cut_at_the_grid():
    assert spans([0] * 6 + [1] * 5) == [(6, 10, 5)]
    assert spans([0] * 6 + [1] * 20) == [(6, 15, 10), (16, 23, 8), (24, 25, 2)]


@given(
    st.lists(st.sampled_from([0, 0.6, 1, 1]), min_size=40, max_size=90), st.integers(1, 9), st.integers(0, 9)
)
def test_each_match_is_in_one_run_wherever_the_pieces_and_the_start_fall(scores, size, first):
    whole = spans(scores)
    assert sum(matches for *_, matches in whole) == scores.count(1)
    assert spans(scores, size) == whole
    settled = first + 2 * 8 + 1
    assert [s for s in spans(scores, size, first) if s[0] >= settled] == [s for s in whole if s[0] >= settled]
