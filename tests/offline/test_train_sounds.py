"""What is done to a call before it is staged: lifting it from its noise, and sending it through the sea."""

import numpy as np
import pytest
from scipy.signal import butter, sosfiltfilt

from monitord.offline.train import recipe
from monitord.offline.train.corpus import Clip
from monitord.offline.train.cuttings import cutting
from monitord.offline.train.paths import dispersed
from monitord.offline.train.scenes import Scenes
from monitord.stream.sweeps import tonal

RATE = 2000
UPCALL = recipe.load("right-upcall")


def sea(amplitude, at_s=10.0, noise=1.0):
    """A rise from 100 to 200 Hz in a second, under another animal's tone at 450 Hz."""
    samples = noise * np.random.default_rng(0).standard_normal(20 * RATE)
    both = tonal(np.linspace(100, 200, RATE), RATE) + 3 * tonal(np.full(RATE, 450.0), RATE)
    samples[round(at_s * RATE) :][:RATE] += amplitude * both
    return Clip(samples.astype(np.float32), RATE, [(at_s - 0.1, at_s + 1.1)], [])


@pytest.mark.parametrize(("at_s", "noise"), [(10, 1), (0, 1), (19, 1), (10, 0.001)])
def test_a_cutting_holds_the_call_and_not_its_surroundings(at_s, noise):
    clip, rng = sea(4, at_s, noise), np.random.default_rng(1)
    for _ in range(5):
        sound = cutting(UPCALL, clip, clip.calls[0], rng)
        pitch_hz = UPCALL.front_end.low_hz + sound.track[0] / UPCALL.front_end.window_s
        assert 75 <= pitch_hz[0] <= 145
        assert pitch_hz[-1] / pitch_hz[0] == pytest.approx(1.8, abs=0.3)
        power = np.abs(sound.spectra) ** 2
        off_track = np.abs(np.arange(power.shape[1]) - sound.track.T) > 6
        assert power[off_track].sum() < 0.02 * power.sum()


def test_a_cutting_is_never_staged_louder_than_it_was():
    faint, loud = (cutting(UPCALL, sea(level), (9.9, 11.1), np.random.default_rng(1)) for level in (2, 20))
    # A tone's peak over white noise, in a Hann window of N frames, is its amplitude times sqrt(N / 6).
    assert faint.loudest == pytest.approx(2 * (400 / 6) ** 0.5, rel=0.35)
    assert loud.loudest / faint.loudest == pytest.approx(10, rel=0.2)


@pytest.mark.parametrize(
    ("clip", "span"), [(sea(0.2), (9.9, 11.1)), (sea(0, noise=0), (9.9, 11.1)), (sea(4), (2, 18))]
)
def test_a_faint_call_a_silence_and_a_bout_give_no_cutting(clip, span):
    assert cutting(UPCALL, clip, span, np.random.default_rng(0)) is None


def test_scenes_with_cuttings_are_finite():
    training = UPCALL.training.model_copy(update={"lifted_share": 1})
    scenes = Scenes(UPCALL.model_copy(update={"training": training}), [sea(4)], [], np.random.default_rng(0))
    drawn = [scenes.draw() for _ in range(10)]
    assert all(np.isfinite(scene.features).all() for scene in drawn)
    assert sum(len(scene.calls) for scene in drawn) >= 10


def test_shallow_water_delays_the_low_part_of_a_click():
    click, rng = np.eye(1, 200, 100, np.float32)[0], np.random.default_rng(0)
    waves = np.array([dispersed(click, 1000, rng) for _ in range(20)])

    def arrival_s(band_hz):
        power = sosfiltfilt(butter(4, band_hz, "band", fs=1000, output="sos"), waves) ** 2
        return np.mean(power @ np.arange(power.shape[1]) / power.sum(axis=1)) / 1000 - 0.1

    assert 0 < 2 * arrival_s((300, 400)) < arrival_s((80, 120)) < 0.7
