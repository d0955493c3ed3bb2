"""A recipe: the data, split, network and schedule that make one model."""

import math
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from monitord.detect.model import Probability
from monitord.detect.presets import SCREENERS
from monitord.detect.spectra import ContrastSettings
from monitord.errors import UsageError
from monitord.settings import Settings, explain, read_toml, unknown

Speed = Annotated[float, Field(ge=0.5, le=4)]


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
    apart: dict[str, list[str]] = Field(default_factory=dict)
    """Named parts of the test split, which the card gives apart from the rest."""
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
    """For each member."""
    members: Annotated[int, Field(ge=1, le=16)] = 1
    """Networks that are trained one after another, and whose logits are averaged."""
    width: Annotated[int, Field(ge=8, le=256)]
    bin_stride: Literal[2, 4]
    future_steps: Annotated[int, Field(ge=3, le=16)]
    memory_steps: Annotated[int, Field(ge=1, le=32)]
    """The dilation of the last layer, which weighs a sound against those before it."""
    speeds: tuple[Speed, Speed]
    """Noise is played at speeds in this range."""
    labelled_share: Annotated[float, Field(ge=0, le=0.8)] = 0.08
    """Of the scenes, those staged around a labelled call. With no synthetic calls, at least half."""
    lifted_share: Annotated[float, Field(ge=0, le=1)] = 0
    """Of the synthetic calls, those whose place a labelled call takes, lifted out of its noise."""
    faint_unlogged: bool = False
    """Whether recordings with labelled calls also hold faint ones that have no label."""
    confusers: bool = True
    """Whether synthetic pings, clicks, strikes and the like are taught as noise."""


class Recipe(Settings):
    data: Data
    sound: Sound
    front_end: ContrastSettings
    training: Training

    @property
    def sings(self) -> bool:
        """Whether there are synthetic calls. Only they teach where in the band a call lies."""
        return self.sound.voice != "none" or self.data.contours is not None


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
    grid, (low_hz, high_hz) = recipe.front_end, recipe.sound.band_hz
    if not 0.99 * grid.low_hz <= low_hz < high_hz <= 1.01 * grid.high_hz:
        raise UsageError(
            f"{name}: sound.band_hz is [low, high], within front_end's {grid.low_hz:g} to {grid.high_hz:g} Hz"
        )
    if recipe.front_end.bins % (multiple := 16 * recipe.training.bin_stride):
        raise UsageError(f"{name}: front_end.bins must be a multiple of {multiple}")
    return recipe


def _shipped(name: str) -> dict[str, Any]:
    return tomllib.loads(files("monitord.models").joinpath(f"{name}.toml").read_text())


def _from_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UsageError(f"there is no recipe {str(path)!r}; the shipped ones are {' and '.join(SCREENERS)}")
    table = read_toml(path)
    if (base := table.pop("base", None)) is None:
        return table
    if base not in SCREENERS:
        raise UsageError(f"{path}: {unknown('base', str(base), SCREENERS)}")
    # What was found out about the shipped model does not hold for another.
    shipped = _shipped(base)
    del shipped["data"]
    for key in ("threshold", "limits"):
        shipped["sound"].pop(key, None)
    # Its members would multiply the recipe's `steps`, and its faint calls belong to its data.
    for key in ("members", "faint_unlogged"):
        shipped["training"].pop(key, None)
    if isinstance(sound := table.get("sound"), dict):
        _adapt(shipped, sound)
    for section, changes in table.items():
        shipped[section] = shipped.get(section, {}) | changes if isinstance(changes, dict) else changes
    return shipped


def _adapt(shipped: dict[str, Any], wanted: dict[str, Any]) -> None:
    """Another species has no synthetic voice, and the grid is stretched to the top of its band."""
    sound, grid = shipped["sound"], shipped["front_end"]
    if wanted.get("species", sound["species"]) == sound["species"] or wanted.get("voice", "none") != "none":
        return
    sound["voice"] = "none"
    match wanted.get("band_hz"):
        case [int() | float() as low_hz, int() | float() as high_hz] if 0 < low_hz < high_hz < 1e6:
            scale = high_hz / sound["band_hz"][1]
            top_hz = ContrastSettings(**grid).high_hz * scale
            grid["low_hz"] = min(grid["low_hz"] * scale, low_hz)
            grid["window_s"] = grid["bins"] / (top_hz - grid["low_hz"])
            grid["hop_s"] = float(f"{grid['hop_s'] / scale:.2g}")
            sound["least_rate_hz"] = math.ceil(sound["least_rate_hz"] * scale)
            sound["join_s"] /= scale
            sound["cut_s"] /= scale
