"""What a user can say about detectors and arrays in the configuration."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from monitord.settings import LocalPath, Name, Settings


class DetectorSettings(Settings):
    """A `[[detector]]` table: a built-in detector changed, or the user's own templates or model."""

    name: Name
    preset: str | None = None
    templates: list[LocalPath] = Field(default_factory=list)
    model: LocalPath | None = None
    species: str | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    band_hz: tuple[PositiveFloat, PositiveFloat] | None = None
    whistle_types: LocalPath | None = None
    """A probe from `monitord openwhistle benchmark`, which names each whistle's type."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [bool(self.preset), bool(self.templates), bool(self.model)].count(True) != 1:
            raise ValueError("give exactly one of preset, templates and model")
        if self.band_hz and self.band_hz[0] >= self.band_hz[1]:
            raise ValueError("band_hz is [low, high]")
        return self


class ArraySettings(Settings):
    """A `[source.array]` table: where the channels are."""

    elements_m: list[tuple[float, float, float]] | None = None
    """Each hydrophone as [forward, starboard, down]."""
    spacing_m: PositiveFloat | None = None
    """Between a cable's channels, where neither file nor stream gives it."""
    cable: list[tuple[float, float, float]] | None = None
    """Points of a cable's route as [distance_m, latitude, longitude]."""
    sound_speed_m_s: Annotated[float, Field(ge=1300, le=1700)] = 1500.0
