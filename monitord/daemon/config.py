"""The configuration file."""

from collections import Counter
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, Field, PlainValidator, ValidationError, ValidationInfo, model_validator

from monitord.console.settings import HttpSettings
from monitord.daemon.hearing import HearingSettings
from monitord.detect.presets import lookup
from monitord.detect.spec import ArraySettings, DetectorSettings
from monitord.errors import UsageError
from monitord.publish.mqtt import MqttSettings
from monitord.publish.zeromq import ZmqSettings
from monitord.record.retention import RetentionSettings
from monitord.settings import LocalPath, Name, Settings, explain, nearest, read_toml, unknown
from monitord.sources.kinds import SETTINGS
from monitord.watch.settings import (
    CalibrationSettings,
    MitigationSettings,
    NavigationSettings,
    PlacementSettings,
    SiteSettings,
)

Model = TypeVar("Model", bound=BaseModel)


class SourceSettings(Settings):
    """The keys of every `[[source]]`. Its kind adds more."""

    name: Name
    kind: str
    detectors: Annotated[list[str], Field(min_length=1)]
    array: ArraySettings | None = None
    placement: PlacementSettings | None = None
    calibration: CalibrationSettings | None = None


@cache
def _settings_of(kind: str) -> type[SourceSettings]:
    return type(f"{kind} source", (SourceSettings, SETTINGS[kind]), {"__module__": __name__})


def _source(table: Any, info: ValidationInfo) -> SourceSettings:
    if not isinstance(table, dict):
        raise ValueError("write each source as a [[source]] table")
    kinds = list(SETTINGS)
    if "kind" not in table:
        found = f"; is {nearest('kind', list(table))!r} meant for it?" if table else ""
        raise ValueError(f"it needs the key 'kind', one of {', '.join(kinds)}{found}")
    if (kind := table["kind"]) not in kinds:
        raise ValueError(unknown("kind", str(kind), kinds))
    return _settings_of(kind).model_validate(table, context=info.context)


class _Tables(Settings):
    station: Name = "station"
    data_dir: LocalPath = Field(Path("watch"), validate_default=True)
    source: list[Annotated[SourceSettings, PlainValidator(_source)]] = Field(default_factory=list)
    detector: list[DetectorSettings] = Field(default_factory=list)
    zmq: ZmqSettings = Field(default_factory=lambda: ZmqSettings.model_validate({}))
    mqtt: MqttSettings | None = None
    http: HttpSettings = Field(default_factory=HttpSettings)
    retention: RetentionSettings = Field(default_factory=RetentionSettings)
    hearing: HearingSettings = Field(default_factory=HearingSettings)
    mitigation: MitigationSettings | None = None
    navigation: NavigationSettings | None = None
    site: SiteSettings | None = None

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        for key, tables in (("source", self.source), ("detector", self.detector)):
            # Names become folders, and some file systems ignore case.
            for name, count in Counter(table.name.casefold() for table in tables).items():
                if count > 1:
                    raise ValueError(f"{count} of the [[{key}]] tables have the name {name!r}")
        return self


class Config(_Tables):
    """A whole watch, which needs a station and a source."""

    station: Name
    source: list[Annotated[SourceSettings, PlainValidator(_source)]] = Field(min_length=1)

    def detectors_of(self, source: SourceSettings) -> list[DetectorSettings]:
        return [lookup(name, self.detector) for name in dict.fromkeys(source.detectors)]


def _read(path: Path, model: type[Model]) -> Model:
    try:
        return model.model_validate(read_toml(path), context={"folder": path.resolve().parent})
    except ValidationError as error:
        raise UsageError(f"{path}: {explain(error)}") from None


def load(path: Path) -> Config:
    return _read(path, Config)


def load_for_scan(path: Path) -> tuple[list[DetectorSettings], dict[str, ArraySettings]]:
    """The user's detectors, and the arrays by source. The file need not describe a whole watch."""
    tables = _read(path, _Tables)
    return tables.detector, {source.name: source.array for source in tables.source if source.array}
