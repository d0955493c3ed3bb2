"""What needs no PyTorch: ONNX encoders, names, and the resampler."""

import math
import subprocess
import sys

import numpy as np
import onnx.parser
import pytest

from monitord.errors import MonitordError
from monitord.offline.openwhistle.encoders import load_encoder
from monitord.offline.openwhistle.resampling import resample

# Each pair of samples is one step in time with two values.
PAIRS = "(float[1, {}] x) => (float[1, T, 2] y) <int64[3] shape = {{1, -1, 2}}> {{ y = Reshape(x, shape) }}"


def graph(path, text, **metadata):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> encoder {text}')
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return str(path)


@pytest.mark.parametrize("rate_hz", [96_000, 48_000, 22_050])
def test_the_resampler_is_a_hann_windowed_sinc_of_six_crossings(rate_hz):
    samples = np.random.default_rng(0).normal(0, 1, 301).astype("f4")
    cutoff_hz = 0.99 * min(rate_hz, 44_100)
    times_s = np.arange(math.ceil(301 * 44_100 / rate_hz)) / 44_100
    at = np.clip((times_s[:, None] - np.arange(301) / rate_hz) * cutoff_hz, -6, 6)
    expected = np.sinc(at) * np.cos(at * np.pi / 12) ** 2 @ samples * cutoff_hz / rate_hz
    assert resample(samples, rate_hz, 44_100) == pytest.approx(expected, abs=1e-5)


def test_steps_in_time_are_averaged_at_the_rate_in_the_metadata(tmp_path):
    encoder = load_encoder(graph(tmp_path / "a.onnx", PAIRS.format("N"), rate_hz="1000"))
    clips = [np.tile([1.0, 3.0], 500), np.tile([2.0, np.nan], 20_000), np.ones(50)]
    assert encoder.embed(clips, 1000).tolist() == [[1, 3], [2, 0], [0.5, 0.5]]
    assert encoder.embed([], 1000).shape == (0, 2)


def test_a_graph_of_one_length_gets_padded_pieces(tmp_path):
    encoder = load_encoder(graph(tmp_path / "a.onnx", PAIRS.format(400)) + ":1000")
    assert encoder.embed([np.ones(200), np.ones(600)], 1000).tolist() == [[0.5, 0.5], [0.75, 0.75]]


def test_the_fingerprint_follows_the_content_and_the_rate_but_not_the_place(tmp_path):
    a, b = (graph(tmp_path / name, PAIRS.format("N")) for name in ("a.onnx", "b.onnx"))
    c = graph(tmp_path / "c.onnx", PAIRS.format("M"))
    prints = [load_encoder(name).fingerprint for name in (a, b, c, f"{a}:48000")]
    assert prints[0] == prints[1]
    assert len(set(prints)) == 3


def test_what_is_no_encoder_is_refused_with_the_reason(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    (tmp_path / "text.onnx").write_text("not a model")
    (tmp_path / "notes.txt").touch()
    graph("image.onnx", "(float[1, 3, 8] x) => (float[1, 3, 8] y) { y = Relu(x) }")
    graph("nan.onnx", "(float[1, 9] x) => (float[1, 9] y) { y = Log(x) }")
    for name, reason in {
        "aves_bio": "the nearest name is 'aves-bio'",
        "runs/smal": "no encoder, file or folder",
        "models/absent.onnx": "no encoder, file or folder",
        "notes.txt": "is no encoder",
        "text.onnx": "is not an ONNX encoder",
        "image.onnx": r"it takes x \[1, 3, 8\]",
        "nan.onnx": "not finite",
        "nan.onnx:5": "the limit is 1,000",
    }.items():
        with pytest.raises(MonitordError, match=reason):
            load_encoder(name)


def test_an_onnx_encoder_and_the_front_end_import_no_pytorch(tmp_path):
    code = (
        "import sys, monitord.detect.picture, monitord.offline.openwhistle.encoders as encoders\n"
        "encoders.load_encoder(sys.argv[1]); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, graph(tmp_path / "a.onnx", PAIRS.format("N"))], check=True)
