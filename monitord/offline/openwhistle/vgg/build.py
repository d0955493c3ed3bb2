"""From published weights, and data if there is any, to a model and its card."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import numpy as np
import torch

from monitord.detect import model as models
from monitord.detect.picture import enlarged
from monitord.errors import InputError, UsageError
from monitord.offline.openwhistle.clips import SPLITS, Clip
from monitord.offline.openwhistle.encoders.weights import hub_files, on_hub
from monitord.offline.openwhistle.vgg import network as networks
from monitord.offline.openwhistle.vgg import windows
from monitord.offline.openwhistle.vgg.fit import Schedule, fit
from monitord.offline.train import card, corpus, judge
from monitord.offline.train.recipe import Recipe
from monitord.offline.train.sounds import Studio
from monitord.record.durable import write_whole
from monitord.record.messages import Message

PUBLISHED = {
    "imagenet": "timm/vgg16.tv_in1k@b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "openwhistle": "dolphinteam/OpenWhistle-CNN-VGG16",
}
_FILES = ("model_vgg_final_best.pt", "model.safetensors")

VALIDATION_EVERY = 8
"""One window is drawn for validation for this many for training, and one contour in so many is held out."""


class Data(Protocol):
    credits: list[str]
    listening: models.Listening

    def windows(self, rng: np.random.Generator) -> tuple[windows.Windows, windows.Windows]:
        """For training and for validation."""

    def figures(self, model: Path) -> Message | None:
        """On the test split, where there is one."""


class Recordings:
    """The split of a recipe, scored as `monitord evaluate` does."""

    def __init__(self, recipe: Recipe, folder: Path, count: int) -> None:
        if recipe.sound.least_rate_hz < networks.LISTENING.least_rate_hz:
            raise UsageError("vgg16 listens from 2 to 22 kHz, and the recipe is for a lower band")
        self._recipe, self._count, self.credits = recipe, count, recipe.data.credits
        voice = None if recipe.sound.voice == "none" else recipe.sound.voice
        self.listening = networks.LISTENING.model_copy(
            update={"species": recipe.sound.species, "voice": voice}
        )
        self._splits, self._contours = corpus.split(recipe, folder), corpus.contours(recipe.data, folder)

    def windows(self, rng: np.random.Generator) -> tuple[windows.Windows, windows.Windows]:
        def drawn(split: str, count: int) -> windows.Windows:
            clips = [corpus.clip(labelled, 48_000) for labelled in self._splits[split]]
            held = split == "validation"
            contours = [one for i, one in enumerate(self._contours, 1) if (i % VALIDATION_EVERY == 0) == held]
            return windows.draw(clips, Studio(self._recipe, contours, rng), count, rng)

        return drawn("training", self._count), drawn("validation", max(2, self._count // VALIDATION_EVERY))

    def figures(self, model: Path) -> Message | None:
        return judge.figures(model, self._splits["test"]) if self._splits["test"] else None


class Dataset:
    """The splits of the authors' `CNN` dataset."""

    listening = networks.LISTENING

    def __init__(self, name: str, rows: list[Clip]) -> None:
        self.credits = [f"The windows of {name}."]
        self._splits = {split: [row for row in rows if row.split == split] for split in SPLITS}
        if lacking := [split for split in SPLITS[:2] if not self._splits[split]]:
            raise InputError(f"{name} has no {lacking[0]} split; name its file {lacking[0]}.parquet")
        self._test = windows.read(self._splits["test"])

    def windows(self, rng: np.random.Generator) -> tuple[windows.Windows, windows.Windows]:
        return windows.read(self._splits["train"]), windows.read(self._splits["validation"])

    def figures(self, model: Path) -> Message | None:
        if not len(self._test.labels):
            return None
        loaded, called = models.load(model.read_bytes()), self._test.labels == 1
        features = (enlarged(levels).reshape(1, 1, -1).astype(np.float32) for levels in self._test.levels)
        alerted = np.array([loaded.logits(one)[0][0] >= 0 for one in features])
        counts = {"call": called, "heard": called & alerted, "free": ~called, "false": ~called & alerted}
        head = {"type": "evaluation", "schema": 1, "detector": model.stem, "model_labelled": False}
        return head | {f"{name}_windows": int(chosen.sum()) for name, chosen in counts.items()}


def build(weights: str, data: Data | None, schedule: Schedule, out: Path) -> Iterator[Message]:
    """Write the model to `out` and its card beside it. Yields each epoch, and then the test's figures."""
    with torch.random.fork_rng():
        torch.manual_seed(schedule.seed)
        network, headed = networks.load(_found(weights))
        if data is None and not headed:
            raise UsageError(f"the weights {weights} know no whistle yet; say with --data what to train on")
        trained = "none: the weights as given"
        if data is not None:
            training, validation = data.windows(np.random.default_rng(schedule.seed))
            epochs = []
            for epoch in fit(network, training, validation, schedule):
                epochs.append(epoch)
                yield epoch
            best = min(epochs, key=lambda epoch: epoch["validation_loss"])["epoch"]
            trained = (
                f"{len(training.labels)} windows, epoch {best} of {len(epochs)}, {schedule.freeze} of 5 "
                f"blocks frozen, rate {schedule.learning_rate:g}, seed {schedule.seed}"
            )
    content = networks.to_onnx(network, data.listening if data else networks.LISTENING)
    write_whole(out, content)
    figures = data.figures(out) if data else None
    facts = [
        ("Network", "OpenWhistle's VGG16: 0.4 s windows, 2000 to 22000 Hz, threshold 0.5"),
        ("Started from", PUBLISHED.get(weights, Path(weights).name)),
        ("Training", trained),
        ("SHA-256", f"`{hashlib.sha256(content).hexdigest()}`"),
    ]
    write_whole(out.with_suffix(".md"), _card(out, facts, data.credits if data else [], figures).encode())
    if figures:
        yield figures | {"split": "test", "model": str(out)}


def _found(weights: str) -> Path:
    address = PUBLISHED.get(weights, weights)
    path = Path(address).expanduser()
    if not path.exists() and on_hub(address):
        path = hub_files(address, *_FILES)
    return next((path / name for name in _FILES if (path / name).is_file()), path)


def _card(model: Path, facts: list[tuple[str, str]], credits: list[str], figures: Message | None) -> str:
    if figures:
        facts = [
            *facts,
            ("Test windows heard", f"{figures['heard_windows']} of {figures['call_windows']}"),
            ("Call-free test windows alerted", f"{figures['false_windows']} of {figures['free_windows']}"),
            ("Test labels", "model-labelled" if figures["model_labelled"] else "as published"),
        ]
    notes = [
        *credits,
        "The licence of the weights that it started from applies to this model too.",
        "Recall is a measured figure and no proof. Measure it on your own site, at your own sample rate.",
    ]
    return f"# {model.name}\n\n{card.table(('Fact', 'Value'), facts)}\n\n{card.bullets(notes)}\n"
