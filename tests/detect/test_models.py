"""Model files as users bring them, and the shipped ones on real recordings that they were not trained on."""

import json
from fractions import Fraction
from importlib.resources import files

import onnx
import pytest

from monitord.detect.model import METADATA_KEY
from monitord.detect.presets import resolve
from monitord.detect.spec import DetectorSettings
from monitord.errors import UsageError
from monitord.stream.blocks import Format
from tests.support import monitord

SHIPPED = files("monitord.models").joinpath("whistle.onnx").read_bytes()


def altered(**changes):
    model = onnx.load_from_string(SHIPPED)
    listening = json.loads(model.metadata_props[0].value) | changes
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(listening)} if changes else {})
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "there is no model file"),
        (b"", "is not an ONNX model"),
        (SHIPPED[:5000], "is not an ONNX model"),
        (altered(), "has no 'monitord' metadata"),
        (altered(threshold=7), "has wrong metadata: threshold"),
        (altered(front_end={"name": "mel"}), "its name is one of contrast"),
        (altered(step_columns=3), "does not divide"),
        (altered(past_steps=40), "does not give one score a step"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_model_file_is_refused_with_the_cause(tmp_path, content, cause):
    path = tmp_path / "own.onnx"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        resolve(DetectorSettings(name="own", model=path), Format(Fraction(48000), 1, "int16"))


def figures(detector, *arguments):
    outcome = monitord("evaluate", *arguments, "--detector", detector, "--json")
    assert outcome.code == 0, outcome.err
    return outcome.messages("evaluation")[-1]


def test_whistles_of_an_unheard_recorder(data):
    folder = data / "whistles" / "osekit"
    found = figures("whistle", folder, "--labels", folder / "labels_model.csv")
    assert found["window_recall"] >= 0.95
    assert found["window_false_share"] <= 0.005


def test_upcalls_of_a_day_not_trained_on(data):
    found = figures("right-upcall", data / "baleen" / "dclde2013", "--only", "NOPP6_EST_20090329_*")
    # Another processor may round one borderline call either way.
    assert found["heard"] >= 54
    assert found["false"] <= 7


def test_piling_and_airguns_raise_no_alert(data):
    folder = data / "noise" / "piling-airguns-seals"
    assert figures("right-upcall", folder, "--only", "Pile*", "--only", "?irgun*")["detections"] == 0
    assert figures("whistle", folder, "--only", "?irgun*")["detections"] == 0
