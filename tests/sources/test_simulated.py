import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from monitord.sources.sea import NOISE_RMS, VOICES
from monitord.sources.simulated import SimulatedSettings
from monitord.stream.times import from_iso
from tests.sources.listening import joined, source


def calls_alone(seconds, **keys):
    loud, quiet = (SimulatedSettings(**keys | change).sea() for change in ({}, {"calls": []}))
    return loud.samples(0, loud.format.frames(seconds)) - quiet.samples(0, loud.format.frames(seconds))


def centre_s(samples, rate_hz):
    return np.arange(len(samples)) @ samples**2 / (samples**2).sum(axis=0) / rate_hz


@given(st.integers(0, 3000), st.integers(1, 1000))
def test_samples_depend_only_on_their_frame(start, count):
    settings = SimulatedSettings(channels=100, seed=3)
    whole = settings.sea().samples(0, 4000)
    np.testing.assert_array_equal(settings.sea().samples(start, start + count), whole[start : start + count])


@pytest.mark.parametrize("kind", VOICES)
def test_a_call_comes_at_its_time_in_its_band_at_its_level(kind):
    voice, rate_hz = VOICES[kind], 48_000 if kind == "whistle" else 1000
    call = calls_alone(14, rate_hz=rate_hz, calls=[{"kind": kind, "at_s": 1, "snr_db": 12}])[:, 0]
    first, *_, last = np.flatnonzero(call)
    assert first / rate_hz == pytest.approx(1, abs=0.02)
    power, frequency_hz = np.abs(np.fft.rfft(call)) ** 2, np.fft.rfftfreq(len(call), 1 / rate_hz)
    assert power[(voice.low_hz <= frequency_hz) & (frequency_hz <= voice.high_hz)].sum() > 0.9 * power.sum()
    band_power = NOISE_RMS**2 * (voice.high_hz - voice.low_hz) / (rate_hz / 2)
    assert 10 * np.log10(np.mean(call[first:last] ** 2) / band_power) == pytest.approx(12, abs=0.2)


def test_calls_repeat_until_they_are_told_to_stop():
    call = calls_alone(20, rate_hz=200, calls=[{"kind": "fin", "at_s": 2, "every_s": 3, "until_s": 9}])
    assert np.flatnonzero(call.reshape(20, -1).any(axis=1)).tolist() == [2, 5, 8]


def test_an_array_hears_a_bearing_and_a_cable_a_hyperbola():
    array = calls_alone(7, rate_hz=2000, channels=3, spacing_m=30, calls=[{"kind": "sei", "bearing_deg": 60}])
    np.testing.assert_allclose(np.diff(centre_s(array, 2000)), 0.01, atol=1e-4)
    cable = calls_alone(
        9, channels=50, spacing_m=100, calls=[{"kind": "fin", "position_m": 2000, "offset_m": 500}]
    )
    moveout_s = (np.hypot(100 * np.arange(50) - 2000, 500) - 500) / 1500
    np.testing.assert_allclose(centre_s(cable, 200), 5.5 + moveout_s, atol=2e-3)


def test_the_source_ends_on_time_and_starts_now_unless_told():
    keys = {"rate_hz": 200, "duration_s": 25, "speed": 0}
    fixed = list(source("simulated", start="2024-01-01T00:00:00Z", **keys).events(threading.Event()))
    began_ns = time.time_ns() - 1000
    reseeded = list(source("simulated", seed=1, **keys).events(threading.Event()))
    assert (len(joined(fixed)), fixed[0].time_ns) == (5000, from_iso("2024-01-01"))
    assert began_ns <= reseeded[0].time_ns <= time.time_ns()
    assert not np.array_equal(joined(fixed), joined(reseeded))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"rate_hz": 2000, "calls": [{"kind": "whistle"}]}, "cannot carry"),
        ({"rate_hz": 1e6, "channels": 999}, "limit"),
    ],
)
def test_an_impossible_sea_is_refused(keys, cause):
    with pytest.raises(ValidationError, match=cause):
        SimulatedSettings(**keys)
