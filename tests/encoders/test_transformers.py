"""The published encoders, as tiny networks in files of the same schema."""

import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import huggingface_hub.constants
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from torch.nn import functional

from monitord.errors import InputError
from monitord.offline.openwhistle.encoders import load_encoder, weights
from tests.encoders.networks import Trap, randomised, tone

LAYERS = [[8, 10, 5], [8, 3, 2], [8, 2, 2]]
TINY = {
    **dict(zip(("conv_dim", "conv_kernel", "conv_stride"), zip(*LAYERS, strict=True), strict=True)),
    "hidden_size": 8,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_conv_pos_embeddings": 4,
    "num_conv_pos_embedding_groups": 2,
}
CLIP = tone(9000, 0.05, 44_100) + np.random.default_rng(0).normal(0.02, 0.02, 2205).astype("f4")


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """An empty cache, and no network."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    return lambda name, revision: tmp_path / "hub" / f"models--{name.replace('/', '--')}/snapshots/{revision}"


def wav2vec2(folder, rate_hz=44_100, seed=0):
    model = randomised(transformers.Wav2Vec2ForPreTraining(transformers.Wav2Vec2Config(**TINY)), seed)
    model.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(sampling_rate=rate_hz).save_pretrained(folder)
    return model.wav2vec2


@torch.no_grad()
def mean_state(model, clip):
    return model(torch.tensor((clip - clip.mean()) / clip.std())[None]).last_hidden_state[0].mean(0).numpy()


def test_each_name_loads_its_pinned_revision(hub):
    name = "dolphinteam/OpenWhistle-Wav2Vec2.0"
    new = wav2vec2(hub(name, "b5f156048fc4da1d8d8b7345b61ebef1257b365c"))
    old = wav2vec2(hub(name, "985ac11bc6939af5e41383143aad5a0ae6993f68"), seed=1)
    encoders = [load_encoder("openwhistle"), load_encoder("OpenWhistle-old")]
    for encoder, model in zip(encoders, (new, old), strict=True):
        assert encoder.embed([CLIP], 44_100)[0] == pytest.approx(mean_state(model, CLIP), abs=1e-3)
    assert encoders[0].fingerprint != encoders[1].fingerprint
    with pytest.raises(InputError, match=r"biolingual@808bb5.* cannot be downloaded"):
        load_encoder("biolingual")


def test_a_speech_model_is_given_the_band_of_whistles_unless_a_rate_is_named(tmp_path):
    model = wav2vec2(tmp_path, 16_000)
    encoder = load_encoder(str(tmp_path))
    rows = encoder.embed([CLIP[:1], CLIP, np.zeros(500)], 44_100)
    assert rows[1] == pytest.approx(mean_state(model, CLIP), abs=1e-3)
    assert (rows.shape, rows.dtype) == ((3, 8), np.float32)
    slow = load_encoder(f"{tmp_path}:16000").embed([CLIP], 16_000)
    assert slow[0] == pytest.approx(rows[1], abs=1e-5)


def test_biolingual_gives_the_projected_audio_embedding_from_a_pytorch_file(hub):
    folder = hub("davidrrobinson/biolingual", "808bb50859ce7d0c0fcc2b233676c7ba9319107e")
    text = {"vocab_size": 8, "hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    audio = {
        "patch_embeds_hidden_size": 4,
        "hidden_size": 32,
        "depths": [1] * 4,
        "num_attention_heads": [1] * 4,
    }
    config = transformers.ClapConfig(
        text_config=text | {"num_hidden_layers": 1}, audio_config=audio, projection_dim=6
    )
    model, extractor = (
        transformers.ClapModel(config).eval(),
        transformers.ClapFeatureExtractor(truncation="rand_trunc"),
    )
    config.save_pretrained(folder)
    extractor.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    with torch.no_grad():
        features = extractor(CLIP, sampling_rate=48_000, return_tensors="pt").input_features
        expected = functional.normalize(model.audio_projection(model.audio_model(features).pooler_output))
    assert load_encoder("biolingual").embed([CLIP], 48_000) == pytest.approx(expected.numpy(), abs=1e-5)


def test_whisper_is_averaged_over_the_clip_and_not_over_its_padding(tmp_path):
    sizes = {
        f"{side}_{key}": 1
        for side in ("encoder", "decoder")
        for key in ("layers", "attention_heads", "ffn_dim")
    }
    model = transformers.WhisperModel(transformers.WhisperConfig(d_model=4, max_source_positions=50, **sizes))
    extractor = transformers.WhisperFeatureExtractor(chunk_length=1)
    model.eval().save_pretrained(tmp_path)
    extractor.save_pretrained(tmp_path)
    with torch.no_grad():
        states = model.encoder(**extractor(CLIP, sampling_rate=16_000, return_tensors="pt"))[0][0]
    assert load_encoder(str(tmp_path)).embed([CLIP], 44_100)[0] == pytest.approx(states[:7].mean(0), abs=1e-5)


def test_a_model_with_missing_weights_or_with_code_is_refused(tmp_path):
    folder = tmp_path / "model"
    wav2vec2(folder)
    state = safetensors.torch.load_file(folder / "model.safetensors")
    safetensors.torch.save_file(
        {k: v for k, v in state.items() if "q_proj" not in k}, folder / "model.safetensors"
    )
    with pytest.raises(InputError, match="2 weights are missing"):
        load_encoder(str(folder))
    (folder / "model.safetensors").unlink()
    torch.save(state | {"note": Trap(tmp_path / "sprung")}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="Python objects, which are never loaded"):
        load_encoder(str(folder))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')")
    code = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": code}))
    with pytest.raises(InputError, match="custom code"):
        load_encoder(str(folder))
    with pytest.raises(InputError, match=r"has no config\.json"):
        load_encoder(str(tmp_path))
    assert not (tmp_path / "sprung").exists()


def aves_files(folder):
    """Weights under torchaudio's names, and their configuration."""
    shapes = {
        f"feature_extractor.conv_layers.{i}.conv.weight": (8, 8 if i else 1, LAYERS[i][1]) for i in range(3)
    }
    body, layer = "encoder.transformer.", "encoder.transformer.layers.0."
    shapes |= {
        f"{body}pos_conv_embed.conv.{key}": shape
        for key, shape in {"weight_g": (1, 1, 4), "weight_v": (8, 4, 4), "bias": (8,)}.items()
    }
    pairs = {
        "feature_extractor.conv_layers.0.layer_norm": (8,),
        "encoder.feature_projection.layer_norm": (8,),
        "encoder.feature_projection.projection": (8, 8),
        **dict.fromkeys([f"{body}layer_norm", f"{layer}layer_norm", f"{layer}final_layer_norm"], (8,)),
        **{f"{layer}attention.{part}_proj": (8, 8) for part in ("q", "k", "v", "out")},
        f"{layer}feed_forward.intermediate_dense": (16, 8),
        f"{layer}feed_forward.output_dense": (8, 16),
    }
    for name, shape in pairs.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator = torch.Generator().manual_seed(0)
    state = {name: torch.randn(shape, generator=generator) / 2 for name, shape in shapes.items()}
    config = {
        "extractor_mode": "group_norm",
        "extractor_conv_layer_config": LAYERS,
        "extractor_conv_bias": False,
    }
    sizes = {"embed_dim": 8, "pos_conv_kernel": 4, "pos_conv_groups": 2, "num_layers": 1, "num_heads": 2}
    sizes |= {"ff_interm_features": 16, "layer_norm_first": False, "dropout": 0.1, "layer_drop": 0.05}
    config |= {f"encoder_{key}": value for key, value in sizes.items()}
    folder.mkdir()
    torch.save(state, folder / "aves-base-bio.torchaudio.pt")
    (folder / "aves-base-bio.torchaudio.model_config.json").write_text(json.dumps(config))
    return state


def plain_aves(state, clip):
    """HuBERT base, step by step."""

    def pair(name):
        return [state[key] for part in ("weight", "bias") for key in state if key.endswith(f"{name}.{part}")]

    def norm(x, name):
        return functional.layer_norm(x, [8], *pair(name))

    x = torch.tensor(clip)[None, None]
    for i, (_, _, stride) in enumerate(LAYERS):
        x = functional.conv1d(x, *pair(f"conv_layers.{i}.conv"), stride=stride)
        x = functional.gelu(x if i else functional.group_norm(x, 8, *pair("conv_layers.0.layer_norm")))
    x = functional.linear(norm(x[0].T, "projection.layer_norm"), *pair("projection.projection"))
    g, v, bias = (
        state[f"encoder.transformer.pos_conv_embed.conv.{k}"] for k in ("weight_g", "weight_v", "bias")
    )
    place = functional.conv1d(x.T, g * v / v.norm(dim=(0, 1)), bias, padding=2, groups=2)[:, :-1]
    x = norm(x + functional.gelu(place).T, "transformer.layer_norm")
    q, k, v = (functional.linear(x, *pair(f"{part}_proj")).view(-1, 2, 4).transpose(0, 1) for part in "qkv")
    heard = ((q @ k.mT / 2).softmax(2) @ v).transpose(0, 1).flatten(1)
    x = norm(x + functional.linear(heard, *pair("out_proj")), ".layers.0.layer_norm")
    wide = functional.gelu(functional.linear(x, *pair("intermediate_dense")))
    return norm(x + functional.linear(wide, *pair("output_dense")), "final_layer_norm").mean(0).numpy()


def test_aves_is_downloaded_once_checked_and_run_on_unscaled_samples(tmp_path, monkeypatch):
    site = tmp_path / "site"
    expected = plain_aves(aves_files(site), CLIP)
    config_sum, weights_sum = (
        hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(site.iterdir())
    )
    monkeypatch.setattr(weights, "AVES_CONFIG_SHA256", config_sum)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        monkeypatch.setattr(weights, "AVES_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with pytest.raises(InputError, match="invalid hash"):
            load_encoder("aves-bio")
        with pytest.raises(InputError, match=r"aves-base-core.* cannot be downloaded.* 404"):
            load_encoder("aves-core")
        monkeypatch.setitem(weights.AVES, "aves-bio", weights_sum)
        fetched = load_encoder("aves-bio")
        server.shutdown()
    assert fetched.embed([CLIP], 44_100)[0] == pytest.approx(expected, abs=1e-4)
    local = load_encoder(str(site / "aves-base-bio.torchaudio.pt"))
    assert load_encoder("aves-bio").fingerprint == local.fingerprint == fetched.fingerprint
