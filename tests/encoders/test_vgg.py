"""The paper's screener, at a sixteenth of its width."""

import io
import json
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import soundfile
import torch
from torch import nn

from monitord.detect import model as models
from monitord.detect.picture import density, enlarged, grey_levels
from monitord.detect.presets import build, resolve
from monitord.detect.spec import DetectorSettings
from monitord.offline.openwhistle.vgg import fit
from monitord.offline.openwhistle.vgg.network import Vgg
from monitord.offline.openwhistle.vgg.windows import Windows
from monitord.stream.blocks import Block, Format
from tests.encoders.networks import Trap, randomised, tone
from tests.support import free_port, monitord

PLAN = (4, 4, 0, 4, 4, 0, 8, 8, 8, 0, 8, 8, 8, 0, 8, 8, 8, 0)


def authors_network():
    """torchvision's layers under the authors' names."""
    layers, before = [], 3
    for width in PLAN:
        layers += [nn.Conv2d(before, width, 3, padding=1), nn.ReLU()] if width else [nn.MaxPool2d(2, 2)]
        before = width or before
    head = {"fc1": nn.Linear(before * 49, 50), "fc2": nn.Linear(50, 20), "out": nn.Linear(20, 2)}
    return randomised(nn.ModuleDict({"features": nn.Sequential(*layers), **head}))


def backbone(path):
    """ImageNet weights as timm names them. Each convolution starts by passing its input on."""
    features = authors_network().features
    for layer in features:
        if isinstance(layer, nn.Conv2d):
            layer.weight.data *= 0.1
            layer.weight.data[:, :, 1, 1] += 1 / layer.in_channels
    state = {f"features.{key}": value for key, value in features.state_dict().items()}
    safetensors.torch.save_file(state | {"head.fc.weight": torch.zeros(3, 3)}, path)
    return path


def noise(frames, seed):
    return np.random.default_rng(seed).normal(0, 0.01, frames).astype("f4")


def dataset(folder, labels=("noise", "whistle"), frames=38_400):
    """In the schema of the authors' `CNN`."""
    folder.mkdir()
    features = {"info": {"features": {"label": {"names": labels, "_type": "ClassLabel"}}}}
    for number, (split, count) in enumerate({"train": 24, "validation": 4, "test": 6}.items()):
        rows = []
        for row in range(count):
            samples, content = noise(frames, [number, row]), io.BytesIO()
            samples += row % 2 * tone(6000 + 200 * row, frames / 96_000, 96_000, 0.5)
            soundfile.write(content, samples, 96_000, format="WAV")
            audio = {"bytes": content.getvalue(), "path": f"{split}{row}.wav"}
            rows.append({"audio": audio, "label": row % 2, "recording": f"{split}_channel_0"})
        table = pa.Table.from_pylist(rows).replace_schema_metadata({"huggingface": json.dumps(features)})
        pq.write_table(table, folder / f"{split}-00000-of-00001.parquet")
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vgg")
    weights, out = backbone(folder / "model.safetensors"), folder / "vgg.onnx"
    options = ["--freeze", 4, "--epochs", 12, "--learning-rate", 0.002, "--json"]
    done = monitord(
        "train", "vgg16", "--weights", weights, "--data", dataset(folder / "cnn"), "--out", out, *options
    )
    assert done.code == 0, done.err
    return out, done


def test_the_network_has_the_size_of_the_authors_checkpoint():
    with torch.device("meta"):
        assert sum(weight.numel() for weight in Vgg().parameters()) == 14_714_688 + 1_254_450 + 1020 + 42


def test_the_authors_checkpoint_becomes_a_model_with_its_softmax(tmp_path):
    network, mean, deviation = authors_network(), [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]
    checkpoint = {"model_state_dict": network.state_dict(), "img_size": (224, 224), "epoch": 3}
    checkpoint["normalization"] = {"mean": mean, "std": deviation, "source": "a test"}
    checkpoint["spectrogram_config"] = {"wlen": 1024, "cut_low_frequency": 2.0, "target_fs": 96_000}
    torch.save(checkpoint, tmp_path / "model_vgg_final_best.pt")
    done = monitord("train", "vgg16", "--weights", tmp_path, "--out", tmp_path / "theirs.onnx")
    assert done.code == 0, done.err
    assert "the weights as given" in done.out

    grey = enlarged(grey_levels(density(noise(38_400, 0) + tone(9000, 0.4, 96_000)))).astype("f4")
    image = (np.stack([grey] * 3, axis=2) / 255 - mean) / deviation
    with torch.no_grad():
        maps = nn.AdaptiveAvgPool2d(7)(network.features(torch.tensor(image).float().permute(2, 0, 1)))
        expected = network.out(network.fc2(network.fc1(maps.flatten()).relu()).relu()).softmax(0)[1]
    [logit] = models.load((tmp_path / "theirs.onnx").read_bytes()).logits(grey.reshape(1, 1, -1))[0]
    assert logit == pytest.approx(expected.double().logit().item(), abs=1e-3)


def test_it_learns_the_authors_dataset_and_scores_the_test_split(trained):
    out, done = trained
    epochs, [test] = done.messages("epoch"), done.messages("evaluation")
    assert epochs[-1]["validation_loss"] < epochs[0]["validation_loss"] / 2
    assert [test[f"{name}_windows"] for name in ("heard", "call", "false", "free")] == [3, 3, 0, 3]
    assert "3 of 3" in out.with_suffix(".md").read_text()


def whistles():
    samples = noise(4 * 96_000, 9)
    samples[76_800:153_600] += tone(8000, 0.8, 96_000, 0.5)
    samples[268_800:307_200] += tone(7000, 0.4, 96_000, 0.5)
    return samples


def test_it_keeps_watch_from_the_configuration(trained, tmp_path):
    soundfile.write(tmp_path / "sea_20260101T000000Z.wav", whistles(), 96_000)
    (tmp_path / "watch.toml").write_text(
        f"""station = "a"\ndata_dir = "watch"\n[zmq]\nbind = "tcp://127.0.0.1:{free_port()}"
        [http]\nport = {free_port()}\n[[detector]]\nname = "paper"\nmodel = {json.dumps(str(trained[0]))}
        [[source]]\nname = "b"\nkind = "files"\npaths = ["sea_20260101T000000Z.wav"]\nspeed = 0
        detectors = ["paper"]"""
    )
    done = monitord("run", tmp_path / "watch.toml")
    assert done.code == 0, done.err
    calls = monitord("export", tmp_path / "watch", "--format", "jsonl").messages("detection")
    assert [(call["start_frame"], call["end_frame"]) for call in calls] == [
        (76_800, 153_600),
        (268_800, 307_200),
    ]
    assert {(call["assurance"], call["species"]) for call in calls} == {("screened", "dolphin")}
    assert monitord("verify", tmp_path / "watch").code == 0


def test_calls_do_not_depend_on_the_blocks(trained):
    fmt, samples = Format(Fraction(96_000), 1, "float32"), whistles()[:, None]
    criterion, found = resolve(DetectorSettings(name="paper", model=trained[0]), fmt), []
    for size in (len(samples), 9973):
        detector = build(criterion, fmt)
        pushed = [detector.push(Block(samples[at : at + size], at)) for at in range(0, len(samples), size)]
        found.append([call for findings in [*pushed, detector.flush()] for call in findings.calls])
    assert len(found[0]) == 2
    assert found[0] == found[1]


def test_it_trains_from_a_recipe_and_is_scored_on_its_test_recordings(tmp_path):
    rows = ["file,start_s,end_s,label"]
    for seed, name in enumerate("abc"):
        samples = noise(3 * 48_000, seed)
        samples[48_000:86_400] += tone(8000, 0.8, 48_000)
        soundfile.write(tmp_path / f"{name}.wav", samples, 48_000)
        rows.append(f"{name}.wav,1.0,1.8,whistle")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    (tmp_path / "recipe.toml").write_text(
        'base = "whistle"\n[data]\nrecordings = ["*.wav"]\nlabels = ["labels.csv"]\n'
        'calls = ["whistle"]\nvalidation = ["b.wav"]\ntest = ["c.wav"]'
    )
    options = ["--recipe", tmp_path / "recipe.toml", "--weights", backbone(tmp_path / "model.safetensors")]
    done = monitord(
        "train", "vgg16", *options, "--out", tmp_path / "m.onnx", "--windows", 8, "--epochs", 1, "--json"
    )
    assert done.code == 0, done.err
    [test] = done.messages("evaluation")
    assert (test["split"], test["files"], test["calls"]) == ("test", 1, 1)


def test_frozen_blocks_stay_and_keeping_their_outputs_changes_nothing(monkeypatch):
    windows = Windows(np.random.default_rng(0).integers(256, size=(4, 213, 74), dtype="u1"), np.arange(4) % 2)
    states = []
    for cache_bytes in (fit.CACHE_BYTES, 0):
        monkeypatch.setattr(fit, "CACHE_BYTES", cache_bytes)
        torch.manual_seed(0)
        network = randomised(Vgg([4] * 5))
        list(fit.fit(network, windows, windows, fit.Schedule(epochs=1, learning_rate=1e-3, freeze=3)))
        states.append(network.state_dict())
    torch.testing.assert_close(*states)
    before = randomised(Vgg([4] * 5)).state_dict()
    assert torch.equal(states[0]["features.14.weight"], before["features.14.weight"])
    assert not torch.equal(states[0]["features.17.weight"], before["features.17.weight"])


def test_training_stops_ten_epochs_after_the_best_and_keeps_that_one():
    levels = np.random.default_rng(0).integers(256, size=(2, 213, 74), dtype="u1")
    taught, opposite = Windows(levels, np.array([0, 1])), Windows(levels, np.array([1, 0]))
    network = randomised(Vgg([4] * 5))
    epochs = list(fit.fit(network, taught, opposite, fit.Schedule(learning_rate=1e-2, freeze=5)))
    losses = [epoch["validation_loss"] for epoch in epochs]
    assert len(losses) == np.argmin(losses) + 11
    logits = network.late(network.early(torch.tensor(enlarged(levels)), 0), 0)
    assert nn.functional.cross_entropy(logits, torch.tensor([1, 0])).item() == pytest.approx(
        min(losses), 1e-4
    )


def test_what_cannot_make_a_model_is_refused_with_the_reason(tmp_path):
    state, imagenet = authors_network().state_dict(), backbone(tmp_path / "imagenet.safetensors")
    torch.save({"model_state_dict": state, "note": Trap(tmp_path / "sprung")}, tmp_path / "trap.pt")
    torch.save({"model_state_dict": state, "spectrogram_config": {"wlen": 2048}}, tmp_path / "other.pt")
    torch.save({"model_state_dict": state | {"out.bias": torch.full((2,), np.nan)}}, tmp_path / "nan.pt")
    types, long = dataset(tmp_path / "types", ("SW_Neo", "NSW_1")), dataset(tmp_path / "long", frames=48_000)
    for options, code, reason in [
        (["--weights", tmp_path / "trap.pt"], 1, "Python objects"),
        (["--weights", tmp_path / "other.pt"], 1, "wlen = 2048"),
        (["--weights", tmp_path / "nan.pt"], 1, "not finite"),
        (["--weights", imagenet], 2, "know no whistle yet"),
        (["--weights", imagenet, "--data", types], 1, "the label 'SW_Neo'"),
        (["--weights", imagenet, "--data", long], 1, "lasts 0.5 s"),
        (["--weights", imagenet, "--data", tmp_path, "--recipe", "right-upcall"], 2, "a lower band"),
        (["--weights", imagenet, "--steps", 5], 2, "--steps is not for vgg16"),
        (["--epochs", 0], 2, "is not a whole number from 1 to"),
        ([], 2, "say with --data"),
    ]:
        done = monitord("train", "vgg16", "--out", tmp_path / "m.onnx", *options)
        assert (done.code, reason in done.err) == (code, True), done.err
    assert not (tmp_path / "sprung").exists()
    assert not (tmp_path / "m.onnx").exists()
