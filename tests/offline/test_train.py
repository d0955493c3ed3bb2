import hashlib
import re
from importlib.resources import files

import numpy as np
import pytest
import soundfile
import torch

from monitord.detect.model import Model, load
from monitord.detect.presets import SCREENERS
from monitord.offline.train import corpus, recipe
from monitord.offline.train.confusers import EVERYWHERE, LOOK_ALIKES, Stage
from monitord.offline.train.fit import excuse_overlooked
from monitord.offline.train.network import Network, to_onnx
from monitord.offline.train.scenes import STEPS, Scene, Scenes, Setting
from monitord.stream.sweeps import tonal
from tests.support import monitord

RATE = 4000
TIMES_S = [3, 9.5, 15, 22.2, 28, 34.7]

RECIPE = """
base = "right-upcall"
[data]
recordings = ["*.wav"]
labels = ["labels.csv"]
validation = ["north*"]
test = ["south*"]
credits = ["Our survey | <2024>"]
[sound]
species = "pilot fish"
band_hz = [200, 700]
[training]
width = 8
steps = 150
"""


def record(path, seed):
    """Calls of 0.6 s, that fall from 600 to 300 Hz."""
    rng = np.random.default_rng(seed)
    samples = 0.02 * rng.standard_normal(40 * RATE)
    call = tonal(np.linspace(600, 300, round(0.6 * RATE)), RATE)
    for time_s in TIMES_S:
        samples[round(time_s * RATE) :][: len(call)] += rng.uniform(0.05, 0.1) * call
    soundfile.write(path, samples, RATE)


@pytest.fixture
def survey(tmp_path):
    rows = ["file,start_s,end_s,low_hz,high_hz,label"]
    for seed, name in enumerate(["east.wav", "west.wav", "north.wav", "south.wav"]):
        record(tmp_path / name, seed)
        rows += [f"{name},{time_s - 0.1},{time_s + 0.7},280,620,moo" for time_s in TIMES_S]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    (tmp_path / "recipe.toml").write_text(RECIPE)
    return tmp_path


def train(survey, *options, out="moo.onnx"):
    return monitord("train", survey / "recipe.toml", "--out", survey / out, *options)


def scan(survey, detector):
    (survey / "own.toml").write_text(f'[[detector]]\nname = "moo"\n{detector}\n')
    record(survey / "new.flac", 9)
    found = monitord(
        "scan", survey / "new.flac", "--detector", "moo", "--config", survey / "own.toml", "--json"
    )
    assert found.code == 0, found.err
    return found.messages("detection")


def test_a_model_of_the_users_own_species_finds_its_calls(survey):
    trained = train(survey, "--json")
    assert trained.code == 0, trained.err
    assert [(row["split"], row["heard"], row["false"]) for row in trained.messages()] == [
        ("validation", 6, 0),
        ("test", 6, 0),
    ]
    calls = scan(survey, 'model = "moo.onnx"')
    assert [call["start_s"] for call in calls] == pytest.approx(TIMES_S, abs=0.5)
    assert {(c["species"], c["low_hz"], c["high_hz"], c["assurance"]) for c in calls} == {
        ("pilot fish", 200, 700, "screened")
    }
    card = (survey / "moo.md").read_text()
    assert re.findall("^## (.*)", card, re.M) == ["Data", "Split", "Figures", "Limits"]
    assert r"Our survey \| \<2024>" in card
    assert "| test | 6 of 6 | 0 |" in card


def test_a_seed_gives_the_same_model_again(survey):
    (survey / "recipe.toml").write_text(
        RECIPE.replace("[training]", "threshold = 0.8\n[training]\nmembers = 2")
    )
    for out, seed in (("a.onnx", 1), ("b.onnx", 1), ("c.onnx", 2)):
        assert train(survey, "--steps", 2, "--seed", seed, out=out).code == 0
    a, b, c = ((survey / f"{name}.onnx").read_bytes() for name in "abc")
    assert a == b != c


def test_members_give_the_mean_of_their_logits():
    shipped = recipe.load("right-upcall")
    members = [Network(shipped) for _ in range(3)]
    listening = load(files("monitord.models").joinpath("right-upcall.onnx").read_bytes()).listening
    features = np.random.default_rng(0).standard_normal((2, 160, 96), np.float32)
    together, *apart = (
        Model(to_onnx(some, listening)).logits(features) for some in [members, *([one] for one in members)]
    )
    for output, mean in enumerate(together):
        assert np.ptp([logits[output] for logits in apart], axis=0).max() > 0.01
        assert mean == pytest.approx(np.mean([logits[output] for logits in apart], axis=0), abs=1e-5)


def test_a_base_does_not_multiply_the_steps_of_a_users_recipe(survey):
    assert recipe.load("right-upcall").training.members > 1
    assert recipe.load(str(survey / "recipe.toml")).training.members == 1


@pytest.mark.parametrize(
    ("logged", "contrast", "logit", "excused"),
    [(True, 2, 1, True), (True, 6, 1, False), (True, 2, -3, False), (False, 2, 1, False)],
)
def test_only_a_faint_likely_sound_among_logged_calls_is_excused(logged, contrast, logit, excused):
    clip = corpus.Clip(np.zeros(1), 1000, [(1, 2)] * logged, [])
    scene = Scene(Setting(clip, 0, []), np.zeros((STEPS, 24)))
    features, score = torch.zeros(1, 2, 4 * STEPS, 96), torch.full((1, STEPS), -6.0)
    features[0, 0, 200:232, 20:24], score[0, 52:56] = contrast, logit
    excuse_overlooked([scene], features, score)
    assert np.flatnonzero(scene.unsure).tolist() == [*range(49, 59)] * excused


@pytest.mark.parametrize(
    ("old", "new", "code", "cause"),
    [
        ("width", "widht", 2, "nearest valid one is 'width'"),
        ("right-upcall", "upcall", 2, "nearest valid one is 'right-upcall'"),
        ("[data]", "[data", 2, "line 3"),
        ("*.wav", "*.flac", 1, "matches '*.flac'"),
        ('["south*"]', '["south*", "wets*"]', 2, "'wets*' matches none"),
        ("south*", "*th.wav", 2, "north.wav is in both"),
        ("south*", "[sew]*", 2, "no recording for training"),
        ("[200, 700]", "[200, 1900]", 2, "4000 Hz cannot carry"),
        ("[200, 700]", "[700, 200]", 2, "sound.band_hz is [low, high]"),
        ('labels = ["labels.csv"]', "", 2, "or give sound.threshold"),
        ("[sound]", 'contours = "labels.csv"\n[sound]', 1, "is not an .npz"),
        ("[sound]", 'contours = "none.npz"\n[sound]', 1, "none.npz"),
    ],
)
def test_a_wrong_recipe_is_refused_before_training(survey, old, new, code, cause):
    (survey / "recipe.toml").write_text(RECIPE.replace(old, new))
    refused = train(survey)
    assert (refused.code, cause in refused.err) == (code, True), refused.err
    assert not (survey / "moo.onnx").exists()


def test_a_label_past_the_end_of_its_recording_is_refused(survey):
    with (survey / "labels.csv").open("a") as table:
        table.write("\neast.wav,3000,3600,280,620,moo")
    assert "3000 s is past the end" in train(survey).err


@pytest.mark.parametrize(("label", "sound"), [("Upcall", ""), ("fin whale", 'species = "fin whale"')])
def test_the_usual_or_the_only_label_needs_no_naming(survey, label, sound):
    (survey / "labels.csv").write_text((survey / "labels.csv").read_text().replace("moo", label))
    (survey / "recipe.toml").write_text(f"{RECIPE.split('[sound]')[0]}[sound]\n{sound}")
    splits = corpus.split(recipe.load(str(survey / "recipe.toml")), survey)
    assert [len(item.truth.calls) for item in splits["training"]] == [6, 6]


def test_a_copy_counts_once_but_a_namesake_counts(survey):
    for folder, seed in (("copy", 0), ("other", 7)):
        (survey / folder).mkdir()
        record(survey / folder / "east.wav", seed)
    (survey / "recipe.toml").write_text(RECIPE.replace("*.wav", "**/*.wav"))
    training = corpus.split(recipe.load(str(survey / "recipe.toml")), survey)["training"]
    assert [item.recording.path.name for item in training] == ["east.wav", "east.wav", "west.wav"]
    assert survey / "other" / "east.wav" in [item.recording.path for item in training]


@pytest.mark.parametrize("band_hz", [[15, 30], [40, 90], [1, 900], [9000, 11000], [5000, 40000]])
def test_the_grid_follows_another_species_band(survey, band_hz):
    text = RECIPE.replace("[200, 700]", str(band_hz))
    (survey / "recipe.toml").write_text(text.replace("right-upcall", "whistle") if band_hz[1] > 1e4 else text)
    made = recipe.load(str(survey / "recipe.toml"))
    assert made.front_end.low_hz <= band_hz[0] < band_hz[1] <= made.front_end.high_hz * 1.001
    assert 2 * made.front_end.high_hz <= made.sound.least_rate_hz < 3 * band_hz[1]


@pytest.mark.parametrize("name", SCREENERS)
def test_scenes_mark_calls_where_the_features_show_them(name):
    shipped, rng = recipe.load(name), np.random.default_rng(0)
    rate = shipped.sound.least_rate_hz
    quiet = shipped.model_copy(update={"training": shipped.training.model_copy(update={"confusers": False})})
    scenes = Scenes(quiet, [corpus.Clip(rng.standard_normal(20 * rate, np.float32), rate, [], [])], [], rng)
    marked, others = [], []
    for scene in (scenes.draw() for _ in range(25)):
        assert np.isfinite(scene.features).all()
        cells = scene.features[0].reshape(STEPS, 4, scene.bands.shape[1], -1).max(axis=3).mean(axis=1)
        marked += cells[scene.bands == 1].tolist()
        others += cells[scene.bands == 0].tolist()
    assert len(marked) > 100
    assert np.median(marked) > np.quantile(others, 0.95)


@pytest.mark.parametrize(
    ("voice", "stage"),
    [("whistle", Stage(48000, 2000, 22000, 0.01)), ("upcall", Stage(1100, 20, 500, 0.032))],
)
def test_every_confuser_makes_a_sound(voice, stage):
    rng = np.random.default_rng(0)
    for make in dict.fromkeys(EVERYWHERE + LOOK_ALIKES[voice]):
        waves = [make(stage, rng) for _ in range(4)]
        assert all(np.isfinite(wave).all() for wave in waves)
        assert any(wave.any() for wave in waves), make.__name__


@pytest.mark.parametrize("name", SCREENERS)
def test_a_shipped_model_fits_its_recipe_and_its_card(name):
    content, shipped = files("monitord.models").joinpath(f"{name}.onnx").read_bytes(), recipe.load(name)
    card = files("monitord.models").joinpath(f"{name}.md").read_text(encoding="utf-8")
    listening = load(content).listening
    assert listening.threshold == shipped.sound.threshold
    assert listening.front_end == shipped.front_end.model_dump()
    assert hashlib.sha256(content).hexdigest() in card
    assert f"{shipped.training.steps} steps" in card


@pytest.mark.parametrize("name", SCREENERS)
def test_no_site_or_day_is_in_two_splits_of_a_shipped_recipe(name, data):
    def place(path):
        return re.match(r"NOPP6_EST_\d{8}|GSC_[\d-]{10}|\w{4}", path.name)[0]

    splits = corpus.split(recipe.load(name), data)
    training, validation, test = ({place(x.recording.path) for x in splits[key]} for key in corpus.SPLITS)
    assert not test & (training | validation)
    assert training & validation <= {"NOPP6_EST_20090328"}
    assert "NOPP6_EST_20090329" not in training | validation


def test_a_template_from_a_labelled_clip_finds_its_like(survey):
    made = monitord("train", "template", survey / "east.wav", "--out", survey / "moo.wav", "--json")
    (template,) = made.messages()
    assert template["end_s"] - template["start_s"] == pytest.approx(0.6, abs=0.1)
    calls = scan(survey, 'templates = ["moo.wav"]')
    assert [call["start_s"] for call in calls] == pytest.approx(TIMES_S, abs=0.2)


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        (["--span", 50, 51], 1, "no labelled call holds any sound"),
        (["--span", 4, 3], 2, "the lower first"),
        (["--label", "mooo"], 2, "the nearest is 'moo'"),
        (["--channel", 1], 1, "has no channel 1"),
        (["--steps", 5], 2, "--steps is not for a template"),
    ],
)
def test_a_template_that_cannot_be_cut_is_refused(survey, options, code, cause):
    refused = monitord("train", "template", survey / "east.wav", "--out", survey / "moo.wav", *options)
    assert (refused.code, cause in refused.err) == (code, True), refused.err
