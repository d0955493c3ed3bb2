"""The card that goes with a model: what it is, what it was made from, and how well it does."""

import hashlib
from pathlib import Path

from monitord.offline.train.corpus import Labelled
from monitord.offline.train.recipe import Recipe
from monitord.record.messages import Message

_FIGURES = ("Split", "Calls heard", "False calls", "Call-free hours", "False an hour, at most")
_WINDOWS = ("0.4 s windows heard", "Call-free windows alerted", "Labels")


def render(recipe: Recipe, splits: dict[str, list[Labelled]], model: Path, figures: list[Message]) -> str:
    sound, training, data = recipe.sound, recipe.training, recipe.data
    low_hz, high_hz = sound.band_hz
    networks = f"{training.members} networks of " if training.members > 1 else ""
    facts = [
        ("Species", sound.species),
        ("Band", f"{low_hz:g} to {high_hz:g} Hz, at any rate from {sound.least_rate_hz} Hz"),
        ("Threshold", f"{figures[0]['threshold']:g}"),
        ("Kept for review from", f"{sound.review_threshold:g}" if sound.review_threshold else "-"),
        ("Training", f"{networks}{training.steps} steps, seed {training.seed}"),
        ("Synthetic calls", f"voice: {sound.voice}; real contours: {data.contours or 'none'}"),
        ("SHA-256", f"`{hashlib.sha256(model.read_bytes()).hexdigest()}`"),
    ]
    patterns = {"training": ["the rest"], "validation": data.validation, "test": data.test}
    shares = [(name, ", ".join(patterns[name]), *_size(splits[name])) for name in splits if splits[name]]
    sections = {
        f"# {model.name}": table(("Fact", "Value"), facts),
        "## Data": bullets([*data.credits] or ["The recipe gives no credit and no licence."]),
        "## Split": table(("Split", "Files", "Count", "Minutes", "Labelled calls"), shares),
        "## Figures": table(_FIGURES + _WINDOWS, [_row(result) for result in figures])
        + "\n\nThe threshold was set on the validation split, which flatters that split's figures."
        + " The bound is one-sided, at 95 %.",
        "## Limits": bullets(
            ["Recall is a measured figure and no proof. Measure it on your own site.", *sound.limits]
        ),
    }
    return "\n\n".join(f"{heading}\n\n{body}" for heading, body in sections.items()) + "\n"


def _size(items: list[Labelled]) -> tuple[int, str, int]:
    seconds = sum(item.recording.format.seconds(item.recording.frames) for item in items)
    return len(items), f"{seconds / 60:.1f}", sum(len(item.truth.calls) for item in items)


def _row(result: Message) -> tuple[object, ...]:
    upper = result["false_per_hour_upper"]
    return (
        result["split"],
        f"{result['heard']} of {result['calls']}",
        result["false"],
        f"{result['call_free_hours']:.2f}",
        "-" if upper is None else f"{upper:.1f}",
        f"{result['heard_windows']} of {result['call_windows']}",
        f"{result['false_windows']} of {result['free_windows']}",
        "model-labelled" if result["model_labelled"] else "human",
    )


def _text(value: object) -> str:
    return " ".join(str(value).split()).replace("|", r"\|").replace("*", r"\*").replace("<", r"\<")


def table(header: tuple[str, ...], rows: list) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(_text, line))} |" for line in lines)


def bullets(items: list[str]) -> str:
    return "\n".join(f"- {_text(item)}" for item in items)
