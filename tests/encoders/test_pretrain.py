import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch
from filelock import FileLock

from monitord.offline.openwhistle.encoders import load_encoder
from monitord.offline.openwhistle.inputs import open_inputs
from monitord.offline.openwhistle.labelling import label_inputs
from monitord.offline.openwhistle.pretrain import store
from monitord.offline.openwhistle.pretrain.objective import Objective
from monitord.offline.openwhistle.pretrain.presets import PAPER, PRESETS, SMALL
from monitord.offline.openwhistle.pretrain.run import pretrain
from monitord.offline.openwhistle.splits import with_splits
from tests.support import free_port, monitord

# With the paper's dropout, which must be repeated exactly on resuming.
QUICK = replace(
    SMALL,
    network=SMALL.network | {"hidden_dropout": 0.1, "layerdrop": 0.3},
    steps=4,
    batch_s=1.0,
    crop_s=(0.4, 0.5),
    feature_penalty=10.0,
    encoder_gradient=0.1,
    report_steps=2,
    validation_batches=2,
)


@pytest.fixture(scope="module")
def sea(tmp_path_factory):
    """Seven sessions of a tone that wanders, with two types labelled in each."""
    folder, rng, rows = tmp_path_factory.mktemp("sea"), np.random.default_rng(0), []
    for name in "abcdefg":
        hertz = np.interp(np.arange(144_000), np.linspace(0, 144_000, 10), rng.uniform(3000, 20_000, 10))
        samples = 0.1 * np.sin(2 * np.pi * np.cumsum(hertz) / 48_000) + rng.normal(0, 0.003, 144_000)
        soundfile.write(folder / f"{name}.wav", samples, 48_000)
        rows += [f"{name}.wav,0,1,A,day-{name}", f"{name}.wav,2,3,B,day-{name}"]
    (folder / "labels.csv").write_text("\n".join(["file,start_s,end_s,label,session", *rows]))
    return folder


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setitem(PRESETS, "small", QUICK)


def run(path, out, *options):
    return monitord("openwhistle", "pretrain", path, "--out", out, "--json", *options)


def tensors(folder):
    return safetensors.torch.load_file(folder / "model.safetensors")


def everything(sea):
    return [replace(clip, split="train") for clip in open_inputs(sea).clips]


def task_of(objective):
    rng = np.random.default_rng(0)
    return objective.task(rng.standard_normal((2, 44_100), np.float32), rng)


def test_the_paper_preset_is_the_authors_network_and_schedule():
    with torch.device("meta"):
        model = Objective(PAPER).model
    assert sum(weight.numel() for weight in model.parameters()) * 4 / 1e6 == pytest.approx(380, abs=0.5)
    frames = model._get_feat_extract_output_lengths(torch.tensor([1199, 1200, 1200 + 959, 1200 + 960]))
    assert frames.tolist() == [0, 1, 1, 2]
    assert [PAPER.rate_at(step) for step in (15_999, 31_999, 216_000)] == pytest.approx(
        [2.5e-4, 5e-4, 2.5e-4]
    )
    assert [PAPER.temperature_at(step) for step in (0, 400_000)] == [2, 0.5]


def test_the_loss_is_that_of_transformers():
    torch.manual_seed(0)
    objective = Objective(replace(SMALL, network=SMALL.network | {"num_codevectors_per_group": 3})).eval()
    task = task_of(objective)
    frames = task.masked.shape[1]
    assert task.masked.gather(1, task.negatives.flatten(1)).all()
    assert (task.negatives != torch.arange(frames)[:, None])[task.masked].all()
    flat = task.negatives + frames * torch.arange(2)[:, None, None]
    theirs = objective.model(task.samples, mask_time_indices=task.masked, sampled_negative_indices=flat)
    assert objective(task).loss.item() == pytest.approx(theirs.loss.item() / task.masked.sum().item(), 1e-4)


def test_the_features_are_penalised_and_their_gradient_is_scaled():
    def outcome(**changes):
        torch.manual_seed(0)
        objective = Objective(replace(SMALL, **changes)).eval()
        convolutions, task = objective.model.wav2vec2.feature_extractor, task_of(objective)
        (loss := objective(task).loss).backward()
        power = convolutions(task.samples).square().mean().item()
        return loss.item(), convolutions.conv_layers[3].conv.weight.grad, power

    loss, gradient, power = outcome()
    assert outcome(feature_penalty=10.0)[0] == pytest.approx(loss + 10 * power)
    torch.testing.assert_close(outcome(encoder_gradient=0.1)[1], gradient / 10)


def test_a_collapsed_codebook_scores_only_chance():
    objective = Objective(replace(SMALL, network=SMALL.network | {"num_codevectors_per_group": 1})).eval()
    scores = objective(task_of(objective))
    assert scores.accuracy.item() == pytest.approx(scores.chance.item())


def test_it_learns_and_gives_an_encoder(sea, tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "small", replace(SMALL, batches=1, batch_s=4.5, validation_batches=6))
    done = run(sea, tmp_path / "run", "--labels", sea / "labels.csv", "--steps", 60)
    assert done.code == 0, done.err
    first, last = done.messages("pretraining")
    assert first["accuracy"] < 1.5 * first["chance"]
    assert last["accuracy"] > 2 * last["chance"]
    encoder = load_encoder(str(tmp_path / "run"))
    assert encoder.embed([np.ones(10)], 96_000).shape == (1, 96)
    assert len(encoder.sessions) == 5
    assert not (tmp_path / "run" / "audio").exists()


def test_the_benchmarks_held_out_sessions_teach_it_nothing(sea, tmp_path):
    labelled = with_splits(label_inputs(open_inputs(sea), sea / "labels.csv").typed)
    changed = tmp_path / "changed"
    changed.mkdir()
    for clip in labelled:
        samples, rate_hz = soundfile.read(clip.place[0])
        soundfile.write(changed / clip.place[0].name, samples[:: 1 if clip.split == "train" else -1], rate_hz)
    (changed / "labels.csv").write_bytes((sea / "labels.csv").read_bytes())
    losses = [
        run(folder, tmp_path / f"{folder.name}-run", "--labels", folder / "labels.csv").messages()[-1]
        for folder in (sea, changed)
    ]
    assert losses[0]["validation_loss"] != losses[1]["validation_loss"]
    torch.testing.assert_close(*(tensors(tmp_path / f"{f.name}-run") for f in (sea, changed)), rtol=0, atol=0)


def test_audio_from_elsewhere_is_held_out_by_the_name_of_its_recording(sea, tmp_path):
    (tmp_path / "copy").mkdir()
    for path in sea.glob("*.wav"):
        (tmp_path / "copy" / path.name).write_bytes(path.read_bytes())
    done = run(
        tmp_path / "copy", tmp_path / "run", "--labelled", sea, "--labels", sea / "labels.csv", "--steps", 0
    )
    assert done.code == 0, done.err
    labelled = with_splits(label_inputs(open_inputs(sea), sea / "labels.csv").typed)
    taught = {clip.place[0].stem for clip in labelled if clip.split == "train"}
    assert load_encoder(str(tmp_path / "run")).sessions == taught


def test_with_no_labels_sessions_are_still_held_out(sea, tmp_path):
    assert run(sea, tmp_path, "--steps", 0).code == 0
    sessions = json.loads((tmp_path / "pretraining.json").read_text())["sessions"]
    assert [len(names) for names in sessions.values()] == [5, 1, 1]


def test_the_benchmark_says_when_a_checkpoint_has_learnt_from_its_test_sessions(sea, tmp_path):
    labels, heard = ["--labels", sea / "labels.csv"], []
    for name, options in {"fair": labels, "unfair": ["--all-sessions"]}.items():
        assert run(sea, tmp_path / name, "--steps", 0, *options).code == 0
        scoring = ["--representation", tmp_path / name, "--out", tmp_path, "--no-cache", "--json"]
        [result] = monitord("openwhistle", "benchmark", sea, *labels, *scoring).messages("result")
        heard.append(result["heard_test_sessions"])
    assert heard == [0, 1]


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(sea, tmp_path):
    assert run(sea, tmp_path / "whole", "--all-sessions").code == 0
    broken = pretrain(everything(sea), QUICK, tmp_path / "broken")
    assert [next(broken)["step"], next(broken)["step"]] == [0, 2]
    broken.close()
    done = run(sea, tmp_path / "broken", "--all-sessions")
    assert [(message["step"], message["accuracy"]) for message in done.messages()] == [(2, None), (4, None)]
    torch.testing.assert_close(tensors(tmp_path / "broken"), tensors(tmp_path / "whole"), rtol=0, atol=0)
    assert "has taken 4 steps" in run(sea, tmp_path / "broken", "--all-sessions", "--steps", 0).err


# It forks once all is imported, which halves the cost.
TWO_RANKS = """
import os, sys, monitord.cli, monitord.offline.openwhistle.pretrain.run
child = os.fork()
os.environ["RANK"] = os.environ["LOCAL_RANK"] = "0" if child else "1"
code = monitord.cli.main(sys.argv[1:])
sys.exit(code or (child and os.waitpid(child, 0)[1] != 0))
"""


def test_two_processes_learn_what_one_does(sea, tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "small", SMALL)
    options = ["--all-sessions", "--steps", "2"]
    command = [sys.executable, "-c", TWO_RANKS, "openwhistle", "pretrain", sea, "--out", tmp_path / "two"]
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "GLOO_SOCKET_IFNAME": "lo"}
    group |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    printed = subprocess.check_output([*command, *options], env=os.environ | group, text=True)
    assert [line.split(": ")[1][:11] for line in printed.splitlines()] == ["step 0 of 2", "step 2 of 2"]
    assert run(sea, tmp_path / "one", *options).code == 0
    one, two = tensors(tmp_path / "one"), tensors(tmp_path / "two")
    # Adam magnifies the rounding of a gradient that is all but zero, so a few weights may differ.
    assert torch.cat([(one[key] - two[key]).abs().flatten() for key in one]).mean() < 1e-5


def test_crops_come_from_one_piece_and_silence_is_left_out(tmp_path):
    for name, samples in {
        "a": np.tile([0.1, -0.1], 30_000),
        "b": np.tile([1e-3, 0, -1e-3], 7000),
        "c": np.zeros(50_000),
    }.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 44_100, "FLOAT")
    store.write(open_inputs(tmp_path).clips, 0.4, tmp_path / "train.int16")
    stored, rng = store.Store(tmp_path / "train.int16", QUICK), np.random.default_rng(0)
    assert stored.duration_s == pytest.approx(81_000 / 44_100)
    crops = [crop for _ in range(20) for crop in stored.batch(rng)]
    assert {len(crop) for crop in crops} == {21_000, 22_050}
    assert all(np.allclose(crop[2:], crop[:-2]) or np.allclose(crop[3:], crop[:-3]) for crop in crops)
    assert np.std(np.concatenate(crops)) == pytest.approx(1, 1e-3)


def test_a_folder_is_never_taken_over_and_bad_input_is_named(sea, tmp_path):
    out = tmp_path / "run"
    assert run(sea, out, "--steps", 0).code == 0
    before = (out / "state.pt").read_bytes()
    soundfile.write(tmp_path / "brief.wav", np.arange(4800) / 9600, 48_000)
    for arguments, code, reason in [
        ((sea, out, "--seed", 1), 2, "began with another seed"),
        ((sea, out, "--all-sessions"), 2, "other audio or another split"),
        ((sea, sea), 2, "holds other files"),
        ((sea, sea / "a.wav"), 2, "is not a folder"),
        ((sea, out, "--steps", -1), 2, "is not a whole number from 0"),
        ((sea / "a.wav", tmp_path / "new"), 1, "--all-sessions"),
        ((tmp_path / "brief.wav", tmp_path / "new", "--all-sessions"), 1, "no unbroken sound of 0.4 s"),
    ]:
        done = run(*arguments)
        assert (done.code, reason in done.err) == (code, True), done.err
    with FileLock(out / ".lock"):
        assert "another run is writing" in run(sea, out).err
    assert (out / "state.pt").read_bytes() == before
    (out / "state.pt").write_bytes(before[:1000])
    assert "state.pt is not a file of weights" in run(sea, out).err
