import numpy as np
import pytest

from monitord.detect.common import Canceller, CommonRules
from monitord.stream.blocks import Block

OWN = np.random.default_rng(0).standard_normal((2000, 128), np.float32)


def cleaned(samples, step):
    """Pushed from one buffer that is written over, and from a frame that is off the grid."""
    canceller, out = Canceller(CommonRules(128, 3), np.arange(128) * 32.0, 2), []
    buffer = np.empty_like(samples[:step])
    for first in range(0, len(samples), step):
        buffer[:] = samples[first : first + step]
        out += [block.samples.copy() for block in canceller.push(Block(buffer, 50 + first))]
    return np.concatenate(out + [block.samples for block in canceller.flush()]), canceller.bursts


def test_a_cable_with_nothing_in_common_is_left_as_it_was():
    out, bursts = cleaned(OWN, 500)
    assert (np.array_equal(out, OWN), bursts) == (True, [])


@pytest.mark.parametrize("level", [1, 100])
def test_steady_common_noise_goes_and_each_channels_own_stays(level):
    rng = np.random.default_rng(1)
    samples = OWN + np.outer(level * rng.normal(size=2000), rng.uniform(0.5, 1.5, 128)).astype(np.float32)
    out, bursts = cleaned(samples, 500)
    assert (np.var(np.diff(out - OWN, axis=0)) < 0.05 * np.var(np.diff(OWN, axis=0)), bursts) == (True, [])
    assert np.array_equal(cleaned(samples, 20)[0], out)
