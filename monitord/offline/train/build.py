"""From a recipe and a data folder to a model and its card."""

import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from monitord.detect.model import Listening
from monitord.offline.train import card, corpus, judge
from monitord.offline.train.fit import fit
from monitord.offline.train.network import Network, to_onnx
from monitord.offline.train.recipe import Recipe
from monitord.offline.train.scenes import STEP_COLUMNS, Scenes
from monitord.record.messages import Message

_SEED_STRIDE = 1_000_003
"""Keeps the members of one seed apart from those of the next."""


def build(recipe: Recipe, folder: Path, out: Path, on_step: Callable[[float], None]) -> list[Message]:
    """Write the model to `out` and its card beside it. Returns the figures of the held-out splits."""
    splits = corpus.split(recipe, folder)
    contours = corpus.contours(recipe.data, folder)
    clips = corpus.clips(splits["training"], recipe.sound.least_rate_hz)
    members = [
        _trained(recipe, clips, contours, member, on_step) for member in range(recipe.training.members)
    ]
    with TemporaryDirectory() as scratch:
        model = Path(scratch) / out.name
        threshold = recipe.sound.threshold
        if threshold is None:
            model.write_bytes(to_onnx(members, _listening(recipe, members[0], judge.FIRST_THRESHOLD)))
            threshold = judge.best_threshold(model, splits["validation"])
        model.write_bytes(to_onnx(members, _listening(recipe, members[0], threshold)))
        shutil.copyfile(model, out)
    return describe(recipe, folder, splits, out)


def describe(recipe: Recipe, folder: Path, splits: corpus.Splits, model: Path) -> list[Message]:
    """Score a model on the held-out splits, and write its card."""
    parts, rest = {"validation": splits["validation"]}, splits["test"]
    for name, patterns in recipe.data.apart.items():
        parts[f"test: {name}"] = [x for x in rest if corpus.matches(x.recording.path, folder, patterns)]
        rest = [x for x in rest if not corpus.matches(x.recording.path, folder, patterns)]
    parts["test: the rest" if recipe.data.apart else "test"] = rest
    figures = [judge.figures(model, part) | {"split": name} for name, part in parts.items() if part]
    model.with_suffix(".md").write_text(card.render(recipe, splits, model, figures), encoding="utf-8")
    return figures


def _trained(
    recipe: Recipe,
    clips: list[corpus.Clip],
    contours: list[np.ndarray],
    member: int,
    on_step: Callable[[float], None],
) -> Network:
    seed = recipe.training.seed + member * _SEED_STRIDE
    scenes = Scenes(recipe, clips, contours, np.random.default_rng(seed))
    # On one thread the sums keep their order, so a seed gives the same weights again.
    with threadpool_limits(1), torch.random.fork_rng():
        torch.manual_seed(seed)
        network = Network(recipe)
        for loss in fit(network, scenes, recipe.training.steps):
            on_step(loss)
    return network


def _listening(recipe: Recipe, network: Network, threshold: float) -> Listening:
    sound = recipe.sound
    return Listening(
        **sound.model_dump(exclude={"limits", "threshold", "voice"}),
        threshold=threshold,
        voice=None if sound.voice == "none" else sound.voice,
        front_end=recipe.front_end.model_dump(),
        step_columns=STEP_COLUMNS,
        past_steps=network.past_steps,
        future_steps=network.future_steps,
    )
