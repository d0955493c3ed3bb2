from collections import Counter
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitord.detect.base import Call, Criterion, Detector, Findings
from monitord.detect.hydrophones import HydrophoneArray, with_array
from monitord.detect.presets import build, lookup, resolve
from monitord.detect.spec import ArraySettings
from monitord.errors import UsageError
from monitord.sources.simulated import SimulatedSettings
from monitord.stream.blocks import Block, Format

FORMAT = Format(Fraction(1000), 4, "float32")
BARE = with_array(Criterion("test", "screener", {"band_hz": [100, 400]}), FORMAT, ArraySettings())


class Scripted(Detector):
    """Reports each of its calls 50 frames after the call's end."""

    lead_in_frames, min_frames = 0, 20

    def __init__(self, calls, start_frame):
        super().__init__(BARE, FORMAT, start_frame)
        self.left = [call for call in calls if call.frame >= start_frame]

    def push(self, block):
        done = [call for call in self.left if call.end_frame + 50 <= block.end_frame]
        self.left = [call for call in self.left if call not in done]
        self.settled_frame = min([block.end_frame, *(call.frame for call in self.left)])
        return Findings(done)

    def flush(self):
        return Findings(self.left)


def call(channel, start, end, score=0.6, band=(100, 200), set_aside=None):
    return Call(start, channel, start, end, *band, score, 3, set_aside)


def run(detector, samples, step, start_frame=0):
    """All findings, and the frame by which each call came out."""
    found, came = Findings(), []
    for at in range(start_frame, len(samples), step):
        settled = detector.settled_frame
        new = detector.push(Block(samples[at : at + step], at))
        assert all(call.frame >= settled for call in new.calls)
        assert detector.settled_frame >= settled
        found.extend(new)
        came += [at + step] * len(new.calls)
    found.extend(detector.flush())
    found.calls.sort(key=lambda call: (call.frame, call.channel))
    return found, came


def join(calls, step=10, frames=8000, start_frame=0):
    found, came = run(HydrophoneArray(Scripted(calls, start_frame)), np.zeros((frames, 4)), step, start_frame)
    return found.calls, came


def test_one_sound_is_one_call_on_its_best_channel_with_no_added_wait():
    [one], came = join([call(0, 1000, 1800), call(2, 1005, 1800, 0.9), call(3, 1400, 1700)])
    assert (one.channel, one.matches, one.details) == (2, 9, {"channels": [0, 2, 3]})
    assert came == [1850]


def test_a_call_that_fades_on_the_first_channel_is_still_one():
    [one], _ = join([call(0, 1000, 1300), call(1, 1010, 2500), call(0, 2000, 2500)])
    assert (one.start_frame, one.end_frame) == (1000, 2500)


def test_different_sounds_stay_apart():
    calls = [call(0, 1000, 1800), call(1, 1000, 1800, band=(300, 400)), call(2, 1750, 2600)]
    assert [found.details["channels"] for found in join(calls)[0]] == [[0], [1], [2]]


def test_an_alert_is_never_outvoted():
    [one], _ = join([call(0, 1000, 1800, 0.9, set_aside="strike"), call(1, 1000, 1800, 0.5)])
    assert (one.channel, one.set_aside) == (1, None)


@given(st.integers(0, 1000), st.integers(100, 9000), st.integers(1, 20_000))
def test_a_chorus_joins_alike_in_any_blocks_and_from_any_start(seed, step, start_frame):
    rng, calls = np.random.default_rng(seed), []
    for channel in range(4):
        edges = np.cumsum(rng.integers(50, 2500, 40)).tolist()
        calls += [call(channel, a, b - 20, rng.random()) for a, b in pairwise(edges)]
    whole, _ = join(calls, 100_000, 100_000)
    assert sum(found.matches for found in whole) == 3 * len(calls)
    assert len(whole) < 0.6 * len(calls)
    late, _ = join(calls, step, 100_000, start_frame)
    sure = start_frame + HydrophoneArray(Scripted([], 0)).lead_in_frames
    assert [c for c in late if c.frame >= sure] == [c for c in whole if c.frame >= sure]


def test_geometry_must_match_the_channels():
    with pytest.raises(UsageError, match="2 hydrophones for 4 channels"):
        with_array(BARE, FORMAT, ArraySettings(elements_m=[(0, 0, 0), (1, 0, 0)]))


@pytest.mark.parametrize("surveyed", [True, False])
def test_real_detector_gives_one_call_a_pulse_and_its_tallies_close(surveyed):
    pulses = [{"kind": "fin", "at_s": 20, "every_s": 20, "snr_db": 18, "bearing_deg": 62}]
    settings = SimulatedSettings(rate_hz=250, channels=4, spacing_m=60, calls=pulses)
    fmt, samples = settings.format(), settings.sea().samples(0, 70 * 250)
    array = ArraySettings(elements_m=[(-60 * i, 0, 0) for i in range(4)] if surveyed else None)
    criterion = resolve(lookup("fin-20hz"), fmt, array)
    found, _ = run(build(criterion, fmt), samples, 2500)
    assert [call.details["channels"] for call in found.calls] == [[0, 1, 2, 3]] * 3
    bearings = [call.details.get("bearing_deg") for call in found.calls]
    assert bearings == (pytest.approx([62] * 3, abs=2) if surveyed else [None] * 3)
    counts = sum((tally for _, tally in found.tallies), Counter())
    assert counts["in_calls"] == sum(call.matches for call in found.calls)
    assert run(build(criterion, fmt), samples, 37)[0].calls == found.calls
