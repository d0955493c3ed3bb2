import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from monitord.stream.ring import Ring


@given(st.lists(st.integers(0, 40), min_size=1, max_size=12), st.integers(0, 100))
def test_a_read_gives_the_frames_asked_for_or_nothing(sizes, first):
    ring, whole, end = Ring(16, 2, "int32", first), np.arange(2000).reshape(-1, 2), first
    for size in sizes:
        ring.write(whole[end : end + size])
        end += size
        for start in range(max(end - 20, 0), end + 1):
            if start < max(first, end - 16):
                assert ring.read(start, end) is None
            else:
                np.testing.assert_array_equal(ring.read(start, end), whole[start:end])
        assert ring.read(end, end + 1) is None
