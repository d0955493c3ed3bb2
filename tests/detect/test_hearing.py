from fractions import Fraction

import numpy as np
import pytest

from monitord.detect.hearing import Copy, Curve, run_trials, stretch_around
from monitord.detect.presets import lookup, resolve
from monitord.pipeline.ears import Ear, Limits
from monitord.pipeline.station import Progress
from monitord.stream.blocks import Block, Format
from monitord.stream.epoch import Anchor, Epoch

FORMAT = Format(Fraction(250), 1, "float32")
CABLE = Format(Fraction(200), 200, "float32", medium="fibre", positions_m=tuple(np.arange(200) * 32.0))


def noise(fmt, seconds, rms=0.01):
    return np.random.default_rng(0).normal(0, rms, (fmt.frames(seconds), fmt.channels)).astype(np.float32)


def listen(fmt, samples, name="fin-20hz", **limits):
    """The record of an ear that has measured in these samples, and then heard them again."""
    criterion, epoch = resolve(lookup(name), fmt), Epoch("sea", 0, fmt, [Anchor(0, None, 0)])
    ear, end = Ear(Limits(60, 18, **limits)), len(samples)
    ear.listen(epoch, criterion, Block(samples, 0))
    ear.trials.measure(Progress(epoch, [criterion], end, end, end, lambda a, b: samples[a:b]), bool)
    return ear.listen(epoch, criterion, Block(samples, end))[0]


def test_the_curve_finds_a_known_ear_in_a_few_rounds():
    errors_db = []
    for seed in range(10):
        rng, trials, middle_db = np.random.default_rng(seed), [], 3.0 * seed - 12
        for _ in range(5):
            levels_db = Curve(trials).next_levels(14, rng)
            trials += [
                (level, rng.random() < 1 / (1 + np.exp((middle_db - level) / 1.5))) for level in levels_db
            ]
        errors_db.append(Curve(trials).snr_at(0.9) - middle_db - 1.5 * np.log(9))
    assert abs(np.mean(errors_db)) < 1
    assert np.abs(errors_db).max() < 3


def test_a_deaf_detector_has_no_level():
    assert Curve([(level, False) for level in range(-10, 35)]).snr_at(0.9) is None


def test_the_level_follows_the_noise():
    quiet, loud = (listen(FORMAT, noise(FORMAT, 60, rms)) for rms in (0.001, 0.1))
    assert loud.level_db - quiet.level_db == pytest.approx(40, abs=1)


def test_a_limit_masks_a_detector_that_needs_louder_calls():
    masked = [listen(FORMAT, noise(FORMAT, 60), level_db=db).masked for db in (-60, -20)]
    assert masked == [True, False]


def test_a_cable_hears_fainter_calls_than_one_channel():
    assert stretch_around(3, CABLE, resolve(lookup("fin-20hz"), CABLE)) == range(126)
    cable, alone = (listen(fmt, noise(fmt, 60), full_scale_db=170) for fmt in (CABLE, FORMAT))
    assert cable.level_db - cable.noise_db < alone.level_db - alone.noise_db
    assert (cable.reference, alone.reference) == ("native unit", "1 uPa")
    assert cable.noise_db < 0 < alone.noise_db


def test_whistles_are_measured_on_one_channel_of_an_array():
    fmt = Format(Fraction(48000), 2, "float32")
    heard = listen(fmt, noise(fmt, 20), "whistle")
    assert heard.noise_db - 20 < heard.level_db < heard.noise_db + 10


def test_trials_keep_clear_of_real_calls_and_leave_the_samples_alone():
    samples, rng = noise(FORMAT, 60), np.random.default_rng(0)
    copy = Copy.of(samples, FORMAT, range(1), resolve(lookup("fin-20hz"), FORMAT))
    assert run_trials(copy, -20, np.zeros, rng, busy=[(0, 59)]) == []
    assert np.mean([heard for _, heard in run_trials(copy, -20, np.zeros, rng)]) > 0.8
    assert np.array_equal(copy.samples, samples)
    assert np.array_equal(samples, noise(FORMAT, 60))
