from collections import Counter

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from monitord.errors import InputError
from monitord.offline.openwhistle import metrics
from monitord.offline.openwhistle.clips import SPLITS, Clip
from monitord.offline.openwhistle.probes import probe
from monitord.offline.openwhistle.splits import split_sessions
from monitord.offline.openwhistle.tasks import Task


def test_a_split_keeps_the_share_of_every_class():
    rng = np.random.default_rng(0)
    counts = Counter(
        (f"s{session}", f"t{rng.integers(6)}") for session in range(60) for _ in range(rng.integers(2, 30))
    )
    splits = split_sessions(counts)
    assert splits == split_sessions(dict(reversed(counts.items())))
    for name in {name for _, name in counts}:
        held = [
            sum(n for (s, t), n in counts.items() if t == name and splits[s] == split) for split in SPLITS
        ]
        assert np.divide(held, sum(held)) == pytest.approx([0.7, 0.15, 0.15], abs=0.03)


def test_a_rare_class_is_learnt_first_and_three_sessions_are_enough():
    counts = {("a", "common"): 90, ("b", "common"): 5, ("c", "common"): 5, ("c", "rare"): 1}
    assert sorted(split_sessions(counts).values()) == sorted(SPLITS)
    assert split_sessions(counts)["c"] == "train"
    with pytest.raises(InputError, match="3 sessions or more"):
        split_sessions({("a", "x"): 5, ("b", "x"): 5})


def mean_average_precision(flags, scores):
    def one(flags, scores):
        ranked = flags[np.argsort(-scores.astype(np.float32), kind="stable")]
        return np.mean([ranked[: rank + 1].mean() for rank in np.flatnonzero(ranked)] or [0])

    return 100 * np.mean(list(map(one, flags.T, scores.T)))


def test_scores_and_deviations_equal_plain_resampling(monkeypatch):
    monkeypatch.setattr(metrics, "BOOTSTRAPS", 30)
    rng = np.random.default_rng(1)
    truth, predicted = rng.integers(7, size=(2, 25))
    flags, scores = rng.random((25, 4)) < [0, 0.05, 0.3, 0.6], rng.random((25, 4))
    rng = np.random.default_rng(42)
    draws = [np.arange(25), *(rng.integers(0, 25, 25) for _ in range(30))]
    plain = {
        "accuracy": [100 * accuracy_score(truth[rows], predicted[rows]) for rows in draws],
        "macro_f1": [100 * f1_score(truth[rows], predicted[rows], average="macro") for rows in draws],
        "map": [mean_average_precision(flags[rows], scores[rows]) for rows in draws],
    }
    ours = metrics.with_deviations(metrics.classification_metric(truth, predicted), 25)
    ours |= metrics.with_deviations(metrics.detection_metric(flags, scores), 25)
    for name, (whole, *resampled) in plain.items():
        assert (ours[name], ours[f"{name}_std"]) == pytest.approx((whole, np.std(resampled, ddof=1)))


def test_tied_scores_are_not_grouped():
    flags = np.array([[True], [False], [False], [True]])
    assert metrics.whole(metrics.detection_metric(flags, np.ones((4, 1))), 4) == {"map": pytest.approx(75)}


def test_chance_on_the_authors_test_set_is_theirs():
    flags = np.arange(840)[:, None] // 60 == np.arange(7)
    assert metrics.chance(flags, 7)["map"] == pytest.approx(7.84, abs=0.01)
    assert metrics.chance(np.arange(450) % 6, 6) == pytest.approx({"accuracy": 100 / 6, "macro_f1": 100 / 6})


@pytest.mark.parametrize("types", [2, 5])
def test_the_probe_follows_the_protocol(types):
    rng = np.random.default_rng(types)
    truth = np.arange(200) % types
    vectors = (rng.normal(size=(types, 30))[truth] * 0.3 + rng.normal(size=(200, 30))) * rng.uniform(
        1, 99, 30
    )
    clips = [Clip(None, "", split=split) for split in np.repeat(SPLITS, [120, 40, 40])]

    def predictions(strength, fitted):
        model = make_pipeline(StandardScaler(), LogisticRegression(C=strength, max_iter=20_000))
        return model.fit(vectors[:fitted], truth[:fitted]).predict(vectors[fitted:][:40])

    strength = max((0.1, 1, 10), key=lambda c: f1_score(truth[120:160], predictions(c, 120), average="macro"))
    outcome = probe(Task("classification", list("abcde"[:types]), clips, truth), vectors)
    assert outcome.strength == strength
    assert outcome.model.logits(vectors[160:]).argmax(axis=1).tolist() == predictions(strength, 160).tolist()
    assert outcome.scores["accuracy"] == pytest.approx(100 * outcome.confusion.trace() / 40)
