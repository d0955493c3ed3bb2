from fractions import Fraction

import numpy as np
import pytest
import soundfile

from monitord.detect.masking import Masking, NoiseFloor
from monitord.stream.blocks import Block, Format
from monitord.stream.sweeps import sweep

RATE, FIN_HZ = 250, (14, 32)


def noise(seconds, rms=0.001):
    return np.random.default_rng(0).normal(0, rms, seconds * RATE)


def floor_of(rate_hz=RATE, band_hz=FIN_HZ):
    return NoiseFloor(Format(Fraction(rate_hz), 1, "float64"), band_hz)


def readings(samples, rate_hz=RATE, band_hz=FIN_HZ, step=2500):
    floor = floor_of(rate_hz, band_hz)
    blocks = (Block(samples[at : at + step, None], at) for at in range(0, len(samples), step))
    return [levels for block in blocks for levels in floor.push(block)]


def masked_seconds(samples, rate_hz=RATE, band_hz=FIN_HZ, step=2500):
    masking, times_s = Masking(18, floor_of(rate_hz, band_hz).converter_db), []
    for levels in readings(samples, rate_hz, band_hz, step):
        masking.update(levels.frame / rate_hz, levels.floor_db.item(), levels.median_db.item())
        times_s += [levels.frame / rate_hz] * masking.lost
    return times_s


@pytest.mark.parametrize(("rate_hz", "band_hz"), [(250, FIN_HZ), (8000, FIN_HZ), (48000, (2000, 22000))])
def test_the_level_is_the_power_in_the_band(rate_hz, band_hz):
    samples = np.random.default_rng(0).normal(0.3, 0.01, 80 * rate_hz)
    expected_db = 10 * np.log10(0.01**2 * (band_hz[1] - band_hz[0]) / (rate_hz / 2))
    found_db = [levels.median_db for levels in readings(samples, rate_hz, band_hz, 100_000)]
    assert np.mean(found_db) == pytest.approx(expected_db, abs=1.5)


def test_readings_do_not_depend_on_the_blocks():
    assert readings(noise(60), step=17) == readings(noise(60), step=10_000)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wild", [1e300, -3e38, np.inf])
def test_a_few_wild_samples_are_read_as_faulty_ones(wild):
    samples, faulty = noise(60), noise(60)
    samples[::400], faulty[::400] = wild, np.nan
    assert readings(samples) == readings(faulty)
    assert readings(samples)[-1].median_db == pytest.approx(readings(noise(60))[-1].median_db, abs=1)


def test_a_ship_masks_soon_and_for_as_long_as_it_stays():
    samples = noise(9000)
    samples[100 * RATE : 8800 * RATE] *= 20
    times_s = masked_seconds(samples)
    assert 100 < times_s[0] < 130
    assert 8795 < times_s[-1] < 8816
    assert np.diff(times_s).max() < 10


@pytest.mark.parametrize("rms", [1e-7, 0.2])
def test_steady_noise_of_any_level_never_masks(rms):
    assert not masked_seconds(noise(1800, rms))


@pytest.mark.parametrize(
    ("sound", "every_s"),
    [(sweep(25, 16, 1, RATE), 4), (np.sign(noise(1)), 10), (sweep(22, 21, 15, RATE), 18)],
)
def test_loud_calls_and_shots_do_not_mask(sound, every_s):
    samples = noise(1200)
    for at in range(60 * RATE, 1150 * RATE, every_s * RATE):
        samples[at : at + len(sound)] += 0.5 * sound
    assert not masked_seconds(samples)


@pytest.mark.parametrize("until_s", [116, 8000])
def test_a_cut_cable_is_lost_until_the_sea_is_back_and_is_not_taken_for_its_quiet(until_s):
    samples = noise(until_s + 200)
    samples[100 * RATE : until_s * RATE] *= 0.02
    times_s = masked_seconds(samples)
    assert 100 < times_s[0] < 118
    assert until_s < times_s[-1] < until_s + 30
    assert np.diff(times_s).max() < 10


def test_an_engine_that_stops_is_no_cut_cable():
    samples = noise(300)
    samples[: 100 * RATE] *= 100
    assert not masked_seconds(samples)


def test_brief_faults_in_every_snapshot_do_not_hide_the_noise():
    samples = noise(60, 0.1) + 0.3
    faulty = np.arange(len(samples))[:, None] % (RATE // 2) < 5
    levels = floor_of().push(Block(np.where(faulty, np.nan, samples[:, None]), 0, faulty))[-1]
    assert levels.median_db == pytest.approx(readings(samples)[-1].median_db, abs=1)


def test_a_tone_shows_apart_from_the_floor():
    plain = readings(noise(60))[-1]
    tonal = readings(noise(60) + 0.01 * np.sin(2 * np.pi * 20 * np.arange(60 * RATE) / RATE))[-1]
    assert tonal.floor_db == pytest.approx(plain.floor_db, abs=3)
    assert plain.tones_db < 3 < 15 < tonal.tones_db


@pytest.mark.parametrize(
    ("name", "band_hz"),
    [
        ("baleen/dclde2013/NOPP6_EST_20090329_121500.flac", FIN_HZ),
        ("baleen/dclde2013/NOPP6_EST_20090329_121500.flac", (50, 300)),
        ("baleen/mbari-mars/MARS-20150910T000000Z-2kHz.wav", (40, 48)),
        ("whistles/sanctsound-mp3/CI05_04_soundscape_20200207T153747Z.mp3", (2000, 22000)),
    ],
)
def test_a_sea_full_of_real_calls_does_not_mask(data, name, band_hz):
    assert not masked_seconds(*soundfile.read(data / name), band_hz, 100_000)
