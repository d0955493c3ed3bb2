from fractions import Fraction

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from monitord.stream.blocks import Format
from monitord.stream.health import Fault, Faults, Health

RATE = 400


def fmt_of(samples, rate=RATE):
    clip = 32767 if samples.dtype == np.int16 else None
    return Format(Fraction(rate), samples.shape[1], samples.dtype.name, clip_level=clip)


def examine(samples, rate=RATE, sizes=(10**9,), start=0):
    """The faulty mask, the closed faults, and the longest that any frame was held back."""
    fmt = fmt_of(samples, rate)
    health, faults = Health(fmt, start), Faults(fmt.channels, start)
    outputs, at, held = [], start, 0
    while at < len(samples):
        piece = samples[at : at + sizes[len(outputs) % len(sizes)]]
        outputs.append(health.push(piece))
        at += len(piece)
        held = max(held, at - outputs[-1][0].end_frame)
    outputs.append(health.flush())
    np.testing.assert_array_equal(np.concatenate([block.samples for block, _ in outputs]), samples[start:])
    masks = [np.zeros(b.samples.shape, bool) if b.faulty is None else b.faulty for b, _ in outputs]
    events = [fault for output in outputs for fault in faults.push(*output)] + faults.close(len(samples))
    closed = [fault for fault in events if fault.end_frame is not None]
    assert len(events) == 2 * len(closed)
    return np.concatenate(masks), closed, held


def noise(seconds, channels=1, dtype="float32", rate=RATE, seed=0):
    level = 300 if dtype == "int16" else 0.01
    return (np.random.default_rng(seed).normal(size=(seconds * rate, channels)) * level).astype(dtype)


def long_runs(flags, least):
    edges = np.flatnonzero(np.diff(np.r_[0, flags, 0])).reshape(-1, 2)
    return [(start, end) for start, end in edges if end - start >= least]


def oracle(x):
    """The rules at 400 Hz, written out for one float channel."""
    constant = np.zeros(len(x), bool)
    for start, end in long_runs(x[1:] == x[:-1], 99):
        constant[start : end + 1] = True
    faulty = constant | ~np.isfinite(x)
    for lag in range(2, 801):
        for start, end in long_runs((x[lag:] == x[:-lag]) & ~constant[lag:] & ~constant[:-lag], 100):
            faulty[lag + start : lag + end] = True
    for bad, count in ((~np.isfinite(x), 2), ((abs(x) >= 0.999) & (abs(x) <= 1), 6)):
        at = np.flatnonzero(bad)
        for first, last in zip(at, at[count - 1 :], strict=False):
            faulty[first : last + 1] |= last - first < 40
    return faulty


def damage(x, kind, start, length, rng):
    stretch = x[start : start + length]
    if kind == "repeat":
        period = rng.integers(2, min(start, 800))
        stretch[:] = np.resize(x[start - period : start], len(stretch))
    elif kind == "clip":
        stretch[:] = np.clip(stretch * rng.uniform(40, 300), -1, 1)
    elif kind == "speckle":
        stretch[rng.random(len(stretch)) < 0.03] = np.inf
    else:
        stretch[:] = {"zero": 0, "one": 0.25, "nan": np.nan}[kind]


@given(
    kinds=st.lists(st.sampled_from(["zero", "one", "nan", "repeat", "clip", "speckle"]), max_size=6),
    sizes=st.lists(st.integers(1, 900), min_size=1, max_size=4),
    seed=st.integers(0, 999),
)
def test_marks_equal_the_plain_rules_whatever_the_blocks_and_the_start(kinds, sizes, seed):
    rng, x = np.random.default_rng(seed), noise(20, 3, seed=seed)
    for i, kind in enumerate(kinds):
        damage(x[:, rng.integers(3)], kind, 1300 * i + rng.integers(10, 500), rng.integers(1, 800), rng)
    mask, faults, held = examine(x, sizes=sizes)
    np.testing.assert_array_equal(mask, np.column_stack([oracle(channel) for channel in x.T]))
    assert faults == examine(x)[1]
    assert held < RATE // 2
    settled = 2000 + Health(fmt_of(x)).lead_in_frames
    np.testing.assert_array_equal(examine(x, start=2000)[0][settled - 2000 :], mask[settled:])


@pytest.mark.parametrize(("rate", "channels"), [(200, 700), (96000, 4)])
def test_each_cause_is_tight_and_leaves_other_channels_alone(rate, channels):
    x = noise(12, channels, rate=rate)
    x[rate : 2 * rate, 0] = 0
    x[3 * rate : 4 * rate, 1:3] = np.nan
    x[5 * rate : 6 * rate, 3] = 0.5
    x[7 * rate : 9 * rate, 2] = np.resize(x[7 * rate - rate // 20 : 7 * rate, 2], 2 * rate)
    x[10 * rate : 10 * rate + rate // 5, 1] = np.sign(x[10 * rate : 10 * rate + rate // 5, 1])
    assert examine(x, rate, sizes=[rate // 10])[1] == [
        Fault("dead", (0,), rate, 2 * rate),
        Fault("non-finite", (1, 2), 3 * rate, 4 * rate),
        Fault("frozen", (3,), 5 * rate, 6 * rate),
        Fault("frozen", (2,), 7 * rate, 9 * rate),
        Fault("clipped", (1,), 10 * rate, 10 * rate + rate // 5),
    ]


def test_channels_that_stay_dead_go_on_in_a_new_fault():
    x = noise(6, 2, "int16") | 1
    x[400:1200, 0] = x[400:2000, 1] = 0
    assert examine(x)[1] == [Fault("dead", (0, 1), 400, 1200), Fault("dead", (1,), 1200, 2000)]


def test_a_very_quiet_converter_is_healthy():
    x = np.random.default_rng(1).normal(0, 0.6, (48000 * 5, 1)).round().astype(np.int16)
    assert examine(x, 48000)[1] == []


def test_healthy_real_recordings_raise_no_fault(data):
    paths = [path for folder in ("baleen", "whistles", "noise") for path in (data / folder).rglob("*")]
    recordings = [path for path in paths if path.suffix in (".flac", ".wav", ".mp3")]
    assert len(recordings) > 150
    for path in recordings:
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        assert examine(samples, rate)[1] == [], path.name
