"""A recipe: the data, split, network and schedule that make one model."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from monitord.detect.model import Probability
from monitord.detect.presets import SCREENERS
from monitord.detect.spectra import ContrastSettings
from monitord.errors import UsageError
from monitord.settings import Settings, explain, nearest


class Data(Settings):
    """Paths and patterns are relative to the data folder."""

    recordings: Annotated[list[str], Field(min_length=1)]
    labels: list[str] = Field(default_factory=list)
    calls: list[str] = Field(default_factory=list)
    """The labels that mark a call. Needed where the tables hold several kinds."""
    ignore: list[str] = Field(default_factory=list)
    """The labels whose spans are neither call nor noise."""
    contours: str | None = None
    """An .npz of `offsets`, `time_s` and `f0_hz`: real contours to synthesise."""
    validation: Annotated[list[str], Field(min_length=1)]
    """Patterns of file names. These choose the threshold, and are never trained on."""
    test: list[str] = Field(default_factory=list)
    """Patterns of file names. These are only scored."""
    credits: list[str] = Field(default_factory=list)
    """Whose the data are, and under what licence."""


class Sound(Settings):
    species: str
    band_hz: tuple[PositiveFloat, PositiveFloat]
    least_rate_hz: PositiveInt
    voice: Literal["whistle", "upcall", "none"]
    """The synthetic calls to train on, and their look-alikes. With "none", only the labelled calls."""
    join_s: PositiveFloat
    cut_s: PositiveFloat
    threshold: Probability | None = None
    """Left out, it is chosen on the validation recordings."""
    review_threshold: Probability | None = None
    edge_threshold: Probability
    limits: list[str] = Field(default_factory=list)


class Training(Settings):
    seed: NonNegativeInt = 0
    steps: PositiveInt
    width: Annotated[int, Field(ge=8, le=256)]
    bin_stride: Literal[2, 4]
    future_steps: Annotated[int, Field(ge=3, le=16)]
    memory_steps: Annotated[int, Field(ge=1, le=32)]
    """The dilation of the last layer, which weighs a sound against those before it."""
    speeds: tuple[PositiveFloat, PositiveFloat]
    """Noise is played at speeds in this range."""


class Recipe(Settings):
    data: Data
    sound: Sound
    front_end: ContrastSettings
    training: Training


def load(name: str, **training: int) -> Recipe:
    """A shipped recipe by its name, or a TOML file. A file's `base` names the shipped one that it changes."""
    table = _shipped(name) if name in SCREENERS else _from_file(Path(name))
    if isinstance(table.get("training"), dict):
        table["training"] |= training
    try:
        recipe = Recipe.model_validate(table)
    except ValidationError as error:
        raise UsageError(f"{name}: {explain(error)}") from error
    if 2 * recipe.front_end.high_hz > recipe.sound.least_rate_hz:
        raise UsageError(f"{name}: sound.least_rate_hz cannot carry {recipe.front_end.high_hz:g} Hz")
    if recipe.front_end.bins % (multiple := 16 * recipe.training.bin_stride):
        raise UsageError(f"{name}: front_end.bins must be a multiple of {multiple}")
    return recipe


def _shipped(name: str) -> dict[str, Any]:
    return tomllib.loads(files("monitord.models").joinpath(f"{name}.toml").read_text())


def _from_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UsageError(f"there is no recipe {str(path)!r}; the shipped ones are {' and '.join(SCREENERS)}")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from error
    if (base := table.pop("base", None)) is None:
        return table
    if base not in SCREENERS:
        raise UsageError(
            f"{path}: unknown base {base!r}; the nearest valid one is {nearest(str(base), list(SCREENERS))!r}"
        )
    # What was found out about the shipped model does not hold for another.
    shipped = _shipped(base)
    del shipped["data"]
    for key in ("threshold", "limits"):
        shipped["sound"].pop(key, None)
    sound = table.get("sound")
    if isinstance(sound, dict) and sound.get("species", shipped["sound"]["species"]) != shipped["sound"]["species"]:
        shipped["sound"]["voice"] = "none"
    for section, changes in table.items():
        shipped[section] = shipped.get(section, {}) | changes if isinstance(changes, dict) else changes
    return shipped
