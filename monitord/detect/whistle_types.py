"""Names each whistle's type as it is detected, with a probe that `monitord openwhistle benchmark` fitted."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, ValidationError, model_validator

from monitord.detect import shapes
from monitord.detect.base import Call, Criterion, Detector, Findings
from monitord.detect.partials import BAND_HZ
from monitord.detect.pitch import track
from monitord.detect.trail import Trail
from monitord.errors import UsageError
from monitord.settings import Settings, explain
from monitord.stream.blocks import Block

ASSET = "whistle_types.json"
UNKNOWN = "unknown"
MAX_PROBE_BYTES = 50_000_000

# A screener may cut off a whistle's faint ends.
_MARGIN_S = 0.05


class WhistleType(Settings):
    name: Annotated[str, Field(min_length=1)]
    weights: list[float]
    bias: float
    centre: list[float]
    """The mean of its examples, standardised."""


class Probe(Settings):
    """A linear probe on `contour`, as JSON."""

    representation: Literal["contour"]
    version: int
    least_confidence: Annotated[float, Field(ge=0, le=1)]
    least_likeness: Annotated[float, Field(ge=-1, le=1)]
    """The cosine with the type's centre counts too: a probe is sure even of shapes that it never saw."""
    mean: list[float]
    scale: list[PositiveFloat]
    types: Annotated[list[WhistleType], Field(min_length=2)]

    @model_validator(mode="after")
    def _fits_contour(self) -> Self:
        rows = [self.mean, self.scale, *(row for each in self.types for row in (each.weights, each.centre))]
        if self.version != shapes.VERSION or {len(row) for row in rows} != {shapes.SIZE}:
            raise ValueError("it was fitted to another version of `contour`; export it again")
        return self

    @cached_property
    def arrays(self) -> list[np.ndarray]:
        tables = ([getattr(each, key) for each in self.types] for key in ("weights", "bias", "centre"))
        return [np.array(table) for table in (self.mean, self.scale, *tables)]

    def name(self, samples: np.ndarray, rate_hz: float) -> tuple[str, float]:
        """The type and its probability. An unknown one has 0."""
        heard = track(samples, rate_hz)
        mean, scale, weights, biases, centres = self.arrays
        features = (shapes.describe(heard) - mean) / scale
        logits = weights @ features + biases
        best = int(logits.argmax())
        confidence = float(1 / np.exp(logits - logits[best]).sum())
        alike = likeness(features, centres[best]) >= self.least_likeness
        if heard.low_confidence or confidence < self.least_confidence or not alike:
            return UNKNOWN, 0.0
        return self.types[best].name, round(confidence, 3)


def likeness(features: np.ndarray, centres: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(features, axis=-1) * np.linalg.norm(centres, axis=-1)
    return (features * centres).sum(axis=-1) / np.maximum(lengths, 1e-12)


def with_types(criterion: Criterion, path: Path) -> Criterion:
    """The probe becomes part of the criterion, so that it is certified and replayed with it."""
    about = f"detector {criterion.name!r}: whistle_types"
    if criterion.kind != "screener" or criterion.settings["band_hz"][1] < 2 * BAND_HZ[0]:
        raise UsageError(f"{about} needs a screener that hears whistles, such as the preset `whistle`")
    if not path.is_file() or path.stat().st_size > MAX_PROBE_BYTES:
        raise UsageError(f"{about}: {path} is not a file of up to {MAX_PROBE_BYTES // 10**6} MB")
    content = path.read_bytes()
    try:
        Probe.model_validate_json(content)
    except ValidationError as error:
        cause = explain(error).partition("\n")[0]
        raise UsageError(
            f"{about}: {path} is not a probe from `openwhistle benchmark --export`: {cause}"
        ) from None
    settings = {**criterion.settings, "whistle_types": ASSET}
    return replace(criterion, settings=settings, assets={**criterion.assets, ASSET: content})


class TypedWhistles(Detector):
    """Adds a type to the calls of a screener. It drops, moves and holds back none of them."""

    def __init__(self, detector: Detector) -> None:
        super().__init__(detector.criterion, detector.format, detector.settled_frame)
        self._detector = detector
        self._probe = Probe.model_validate_json(self.criterion.assets[ASSET])
        self._margin = self.format.frames(_MARGIN_S)
        self._trail = Trail()
        self.min_frames = detector.min_frames
        self.lead_in_frames = max(detector.lead_in_frames, self._margin)
        # The kernels compile now, and not while the first whistle waits to be alerted.
        self._probe.name(np.sin(np.arange(4800, dtype=np.float32) ** 1.1), 48_000.0)

    def push(self, block: Block) -> Findings:
        self._trail.add(block)
        return self._named(self._detector.push(block))

    def flush(self) -> Findings:
        return self._named(self._detector.flush())

    def _named(self, found: Findings) -> Findings:
        calls = [replace(call, details=call.details | self._type_of(call)) for call in found.calls]
        self.settled_frame = self._detector.settled_frame
        self._trail.forget(self.settled_frame - self._margin)
        return Findings(calls, found.tallies)

    def _type_of(self, call: Call) -> dict[str, object]:
        # Nothing after the call is used: how much of that has arrived depends on the size of the blocks.
        samples = self._trail.read(call.start_frame - self._margin, call.end_frame, call.channel)
        samples = np.nan_to_num(samples, posinf=0, neginf=0)
        name, confidence = self._probe.name(samples, float(self.format.rate_hz))
        return {"whistle_type": name, "whistle_type_confidence": confidence}
