import numpy as np
import pytest

from monitord.detect.bearings import BearingFinder
from monitord.stream.sweeps import sweep

WHISTLE = {"rate_hz": 48000, "band_hz": (2000, 22000), "call": (8000, 12000, 0.3)}
NARROW = {**WHISTLE, "call": (8000, 8500, 0.3)}
FIN = {"rate_hz": 250, "band_hz": (14, 32), "call": (24, 16, 1.0)}
SQUARE = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]


def line(spacing_m):
    return [(-spacing_m * i, 0, 0) for i in range(4)]


def find(elements, sound, bearing_deg, snr_db=10, dip_deg=0, spoil=None, seed=0):
    rate_hz, (first_hz, last_hz, _) = sound["rate_hz"], sound["call"]
    finder = BearingFinder(elements, 1500, sound["band_hz"], rate_hz)
    wave, start = sweep(*sound["call"], rate_hz), finder.before_frames
    clean = np.pad(wave, (start, finder.after_frames))
    azimuth, dip = np.radians([bearing_deg, dip_deg])
    toward = [np.cos(dip) * np.cos(azimuth), np.cos(dip) * np.sin(azimuth), np.sin(dip)]
    delays_s = -(np.array(elements) - np.mean(elements, axis=0)) @ toward / 1500
    turns = np.outer(np.fft.rfftfreq(len(clean), 1 / rate_hz), delays_s)
    samples = np.fft.irfft(np.fft.rfft(clean)[:, None] * np.exp(-2j * np.pi * turns), len(clean), axis=0)
    power = np.mean(wave**2) / 10 ** (snr_db / 10) * rate_hz / 2 / abs(last_hz - first_hz)
    noise = np.random.default_rng(seed).normal(0, np.sqrt(power), samples.shape)
    samples += noise
    if spoil:
        samples[:, 1] = spoil(samples[:, 1], noise[:, 1])
    return finder.find(
        samples.astype(np.float32), start, start + len(wave), tuple(sorted((first_hz, last_hz)))
    )


@pytest.mark.parametrize("bearing_deg", [22, 58, 90, 141])
@pytest.mark.parametrize(
    ("elements", "sound"), [(line(1), WHISTLE), (line(12), WHISTLE), (line(1), NARROW), (line(80), FIN)]
)
def test_a_line_array_is_within_three_degrees_at_10_db(elements, sound, bearing_deg):
    found = find(elements, sound, bearing_deg)
    assert found.bearing_deg == pytest.approx(bearing_deg, abs=3)
    assert found.bearing_ambiguous


def test_a_line_gives_the_starboard_image_of_a_call_to_port():
    assert find(line(1), WHISTLE, 300).bearing_deg == pytest.approx(60, abs=1)


@pytest.mark.parametrize(("bearing_deg", "dip_deg"), [(10, 0), (200, 0), (305, 40)])
def test_a_square_tells_left_from_right_at_any_depth(bearing_deg, dip_deg):
    found = find(SQUARE, WHISTLE, bearing_deg, dip_deg=dip_deg)
    assert (found.bearing_deg, found.bearing_ambiguous) == (pytest.approx(bearing_deg, abs=1), False)


@pytest.mark.parametrize(
    "spoil",
    [lambda x, _: x * np.nan, lambda x, _: x * 0, lambda _, noise: noise, lambda x, _: 1000 * x + 5e4],
    ids=["faulty", "silent", "unplugged", "loud"],
)
def test_one_bad_element_does_no_harm(spoil):
    assert find(line(1), WHISTLE, 58, spoil=spoil).bearing_deg == pytest.approx(58, abs=1)


@pytest.mark.parametrize(("spacing_m", "least_deg", "most_deg"), [(1, 30, 120), (25, 1.5, 5)])
def test_the_stated_error_covers_the_truth_and_is_no_wider_than_it_must_be(spacing_m, least_deg, most_deg):
    found = [find(line(spacing_m), FIN, 70, seed=seed) for seed in range(60)]
    assert np.mean([abs(item.bearing_deg - 70) <= item.bearing_error_deg for item in found]) >= 0.9
    assert least_deg < np.median([item.bearing_error_deg for item in found]) < most_deg


def test_no_bearing_from_noise_or_from_a_vertical_line():
    assert find(line(1), WHISTLE, 58, snr_db=-60) is None
    assert find([(0, 0, depth) for depth in range(4)], WHISTLE, 58) is None
