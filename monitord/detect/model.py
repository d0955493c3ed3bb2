"""A screener's ONNX file: the network, and the metadata that says how to listen with it."""

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Any, Literal, Protocol

import numpy as np
import onnxruntime
from pydantic import Field, NonNegativeFloat, PositiveFloat, ValidationError, field_validator

from monitord.detect.picture import Picture
from monitord.detect.spectra import Contrast
from monitord.errors import UsageError
from monitord.settings import Settings, explain

METADATA_KEY = "monitord"

Probability = Annotated[float, Field(gt=0, lt=1)]


class FrontEnd(Protocol):
    """Turns one channel's samples into columns of features, one every `hop_s`."""

    hop_s: Fraction
    window_frames: int
    tile_columns: int
    lead_in_columns: int
    """A column depends on at most this many before it."""
    shape: tuple[int, int]
    """Planes, and the values in a plane's column."""
    span_hz: tuple[float, float]

    def columns(
        self, samples: np.ndarray, starts: np.ndarray, heard: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Features (planes, columns, values) of the next whole tiles, and which columns were heard."""


FRONT_ENDS: dict[str, Any] = {"contrast": Contrast, "openwhistle": Picture}
"""By name. Each is built from an instance of its `Settings` and a rate."""


class Listening(Settings):
    """The metadata of a model. The network gives one score a step, from the steps around it."""

    version: Literal[1] = 1
    species: str
    band_hz: tuple[PositiveFloat, PositiveFloat]
    least_rate_hz: PositiveFloat
    front_end: dict[str, Any]
    step_columns: Annotated[int, Field(ge=1, le=64)]
    past_steps: Annotated[int, Field(ge=0, le=256)]
    future_steps: Annotated[int, Field(ge=0, le=256)]
    threshold: Probability
    """A step that scores this is a match."""
    review_threshold: Probability | None = None
    """A sound that reaches only this is kept for review."""
    edge_threshold: Probability
    """A call stretches over the steps around its matches that score this."""
    join_s: Annotated[NonNegativeFloat, Field(le=60)]
    """A pause up to this long does not end a call."""
    cut_s: Annotated[PositiveFloat, Field(le=600)]
    """A call that has gone on for half of this is cut at the next multiple of it."""
    voice: Literal["whistle", "upcall"] | None = None
    """The synthetic calls that stand for the real ones when hearing is measured."""

    @field_validator("front_end")
    @classmethod
    def _known_front_end(cls, table: dict[str, Any]) -> dict[str, Any]:
        if str(table.get("name")) not in FRONT_ENDS:
            raise ValueError(f"its name is one of {', '.join(FRONT_ENDS)}")
        return FRONT_ENDS[table["name"]].Settings.model_validate(table).model_dump(mode="json")

    def front_end_at(self, rate_hz: float) -> FrontEnd:
        kind = FRONT_ENDS[self.front_end["name"]]
        return kind(kind.Settings.model_validate(self.front_end), rate_hz)


class Model:
    """Takes `features` (1, planes, columns, values). Gives the logits `score` (1, steps) and, if it
    can place a call in frequency, `bands` (1, steps, equal parts of the front end's span)."""

    def __init__(self, content: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # Sources and files already run side by side, and one thread gives one order of summation.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False
        options.log_severity_level = 4
        self._session = _checked(
            "is not an ONNX model",
            lambda: onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"]),
        )
        metadata = self._session.get_modelmeta().custom_metadata_map
        if METADATA_KEY not in metadata:
            raise UsageError(f"has no {METADATA_KEY!r} metadata, which `monitord train` writes")
        try:
            self.listening = Listening.model_validate_json(metadata[METADATA_KEY])
        except ValidationError as error:
            raise UsageError(f"has wrong metadata: {explain(error)}") from error
        self._outputs = [name for name in ("score", "bands") if name == "score" or self._gives(name)]
        self.bands = 1
        """How many parts the `bands` output has."""
        self._context_columns = self.listening.step_columns * (
            self.listening.past_steps + self.listening.future_steps
        )
        self._front_end = self.listening.front_end_at(self.listening.least_rate_hz)
        self._tile_steps, spare = divmod(self._front_end.tile_columns, self.listening.step_columns)
        if spare:
            raise UsageError("has wrong metadata: step_columns does not divide the front end's tile")
        self._batches = _checked("does not fit its metadata", self._batches_exactly)

    def logits(self, features: np.ndarray) -> list[np.ndarray]:
        """The outputs for whole tiles with their context. Each is what its tile gives when run alone."""
        return self._run(features) if self._batches else self._run_tiles(features)

    def _gives(self, name: str) -> bool:
        return any(output.name == name for output in self._session.get_outputs())

    def _run(self, features: np.ndarray) -> list[np.ndarray]:
        feed = {"features": np.ascontiguousarray(features)[None]}
        return [output[0] for output in self._session.run(self._outputs, feed)]

    def _run_tiles(self, features: np.ndarray) -> list[np.ndarray]:
        tile, context = self._front_end.tile_columns, self._context_columns
        firsts = range(0, features.shape[1] - context, tile)
        tiles = [self._run(features[:, first : first + tile + context]) for first in firsts]
        return [np.concatenate(outputs) for outputs in zip(*tiles, strict=True)]

    def _batches_exactly(self) -> bool:
        """Whether a run of many tiles gives the very bits of single tiles, as direct convolution does.

        It shares their context, and so is ten times cheaper. A matrix product may round otherwise.
        """
        tiles = 5
        planes, values = self._front_end.shape
        columns = tiles * self._front_end.tile_columns + self._context_columns
        features = np.random.default_rng(0).standard_normal((planes, columns, values), np.float32)
        alone = self._run_tiles(features)
        steps = tiles * self._tile_steps
        if any(len(output) != steps or output.ndim != rank for rank, output in enumerate(alone, 1)):
            raise ValueError("it does not give one score a step")
        self.bands = alone[1].shape[1] if alone[1:] else 1
        return self._context_columns > 0 and all(map(np.array_equal, alone, self._run(features)))


def _checked(fault: str, action: Callable[[], Any]) -> Any:
    try:
        return action()
    except Exception as error:  # onnxruntime's errors share no other base.
        raise UsageError(f"{fault}: {error}") from error


@lru_cache(maxsize=8)
def load(content: bytes) -> Model:
    """Raises UsageError with the rest of a sentence that starts with the model's name."""
    return Model(content)
