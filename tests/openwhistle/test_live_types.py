import json
import pickle
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from monitord.detect.presets import build, resolve
from monitord.detect.spec import DetectorSettings
from monitord.errors import UsageError
from monitord.offline.openwhistle import probes, representations, tasks
from monitord.offline.openwhistle.clips import SPLITS, Clip
from monitord.stream.blocks import Block, Format
from tests.openwhistle.dolphins import RATE, pod, sung

KNOWN = ["fall", "hill", "rise"]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    rng, truth = np.random.default_rng(0), np.arange(45) % 3
    vectors = np.array([representations.contour(sung(KNOWN[index], rng), RATE) for index in truth])
    clips = [Clip(None, "", split=split) for split in np.repeat(SPLITS, [33, 6, 6])]
    task, path = (
        tasks.Task("classification", KNOWN, clips, truth),
        tmp_path_factory.mktemp("probe") / "p.json",
    )
    path.write_text(probes.exported(task, vectors, probes.probe(task, vectors).model).model_dump_json())
    return path


def criterion(path, channels=1, preset="whistle"):
    fmt = Format(Fraction(RATE), channels, "float32")
    return resolve(DetectorSettings(name="typed", preset=preset, whistle_types=path), fmt), fmt


def calls(path, samples, step):
    detector, found = build(*criterion(path, samples.shape[1])), []
    for first, last in pairwise([*range(0, len(samples), step), len(samples)]):
        found += detector.push(Block(samples[first:last], first)).calls
    return [call for call in found + detector.flush().calls if not call.set_aside]


def test_known_shapes_are_named_and_others_unknown_whatever_the_blocks(exported):
    whistles = [(0.5, "rise"), (2.5, "loops"), (4.5, "hill")]
    samples = pod(np.random.default_rng(1), 6, whistles)[0][:, None]
    found = calls(exported, samples, 1777)
    assert [call.details["whistle_type"] for call in found] == ["rise", "unknown", "hill"]
    assert [call.details["whistle_type_confidence"] > 0.5 for call in found] == [True, False, True]
    assert calls(exported, samples, len(samples)) == found
    plain = calls(None, samples, len(samples))
    assert [(call.frame, call.score) for call in plain] == [(call.frame, call.score) for call in found]


def test_an_array_names_the_channel_that_heard_it(exported):
    rng = np.random.default_rng(2)
    (call,) = calls(exported, np.column_stack([pod(rng, 2, [])[0], pod(rng, 2, [(0.5, "fall")])[0]]), 9000)
    assert (call.details["whistle_type"], call.details["channels"]) == ("fall", [1])


def test_only_a_whole_probe_of_this_version_is_taken(exported, tmp_path):
    probe, path = json.loads(exported.read_text()), tmp_path / "bad.json"
    changes = {"version": 0}, {"mean": probe["mean"][1:]}, {"scale": [0] * len(probe["scale"])}
    for content in [pickle.dumps(probe), b"[]", *(json.dumps(probe | change).encode() for change in changes)]:
        path.write_bytes(content)
        with pytest.raises(UsageError, match="is not a probe"):
            criterion(path)
    with pytest.raises(UsageError, match="is not a file"):
        criterion(tmp_path / "absent.json")
    with pytest.raises(UsageError, match="hears whistles"):
        criterion(exported, preset="right-upcall")
