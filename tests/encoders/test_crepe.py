import numpy as np
import pytest
import soundfile
import soxr
import torch
from torch import nn
from torch.nn import functional

from monitord.errors import InputError
from monitord.offline.openwhistle.encoders.crepe import Crepe, weighted_argmax
from tests.encoders.networks import Trap, randomised, tone
from tests.support import monitord


def network(widths=(8, 4, 4, 4, 4, 8)):
    """The layers and names of torchcrepe's."""
    layers = nn.ModuleDict()
    for number, (before, width) in enumerate(zip((1, *widths), widths, strict=False), 1):
        kernel, stride = (512, 4) if number == 1 else (64, 1)
        layers[f"conv{number}"] = nn.Conv2d(before, width, (kernel, 1), (stride, 1))
        layers[f"conv{number}_BN"] = nn.BatchNorm2d(width, eps=1e-3)
    layers["classifier"] = nn.Linear(4 * widths[-1], 360)
    return randomised(layers)


@torch.no_grad()
def oracle(layers, frame):
    x = torch.tensor(frame)
    x = ((x - x.mean()) / x.std()).view(1, 1, 1024, 1)
    for number in range(1, 7):
        x = functional.pad(x, (0, 0, 254, 254) if number == 1 else (0, 0, 31, 32))
        x = functional.max_pool2d(layers[f"conv{number}_BN"](layers[f"conv{number}"](x).relu()), (2, 1))
    activations = layers["classifier"](x.permute(0, 2, 1, 3).flatten()).sigmoid()
    peak = int(activations.argmax())
    near = torch.arange(max(0, peak - 4), min(360, peak + 5))
    cents = np.average(1997.3794084376191 + 20 * near.numpy(), weights=activations[near].sigmoid().numpy())
    return 20 * 10 * 2 ** (cents / 1200), float(activations.max())


@pytest.fixture
def weights(tmp_path):
    torch.save(network().state_dict(), tmp_path / "crepe.pth")
    return tmp_path / "crepe.pth"


def test_each_frame_is_what_the_plain_network_and_decoder_give(weights):
    samples = tone(9000, 0.2, 96_000) + np.random.default_rng(0).normal(0, 0.1, 19_200).astype("f4")
    times_s, f0_hz, confidence = Crepe(weights).track(samples, 96_000)
    slowed, layers = np.pad(soxr.resample(samples, 96_000, 320_000), 512), network()
    expected = np.array([oracle(layers, slowed[1600 * frame :][:1024]) for frame in range(40)])
    assert times_s == pytest.approx(np.arange(40) * 0.005)
    assert f0_hz == pytest.approx(expected[:, 0], rel=1e-4)
    assert confidence == pytest.approx(expected[:, 1], rel=1e-4)


def test_a_peak_at_500_hz_of_slowed_sound_is_a_whistle_at_10_khz():
    centre = (1200 * np.log2(500 / 10) - 1997.38) / 20
    activations = np.exp(-0.5 * ((np.arange(360) - centre) / 1.25) ** 2)
    assert weighted_argmax(activations[None])[0] == pytest.approx(10_000, rel=0.006)


@pytest.mark.parametrize(("samples", "frames"), [([], 0), ([0.1] * 2, 1), ([np.nan] * 480, 2)])
def test_short_and_faulty_clips_give_finite_tracks(weights, samples, frames):
    track = np.array(Crepe(weights).track(np.array(samples), 48_000))
    assert track.shape == (3, frames)
    assert np.isfinite(track).all()


def test_other_files_are_refused_and_no_code_in_them_is_run(tmp_path):
    torch.save({"conv1.weight": Trap(tmp_path / "sprung")}, tmp_path / "trap.pth")
    torch.save({"fc.weight": torch.zeros(2)}, tmp_path / "other.pth")
    (tmp_path / "empty.pth").touch()
    for name, reason in {
        "trap.pth": "Python objects, which are never loaded",
        "other.pth": "does not hold CREPE's weights",
        "empty.pth": "not a file of weights",
        "absent.pth": "there is no file",
    }.items():
        with pytest.raises(InputError, match=reason):
            Crepe(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_the_contours_command_tracks_with_it(weights, tmp_path):
    samples = tone(9000, 0.05, 48_000)
    soundfile.write(tmp_path / "a.wav", samples, 48_000, "FLOAT")
    options = "--whole", "--crepe", weights, "--out", tmp_path, "--json"
    (contour,) = monitord("openwhistle", "contours", tmp_path / "a.wav", *options).messages()
    assert contour["f0_hz"] == pytest.approx(Crepe(weights).track(samples, 48_000)[1], abs=0.1)
