"""A permit's rules, as a data file that the user copies and edits."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from monitord.errors import UsageError
from monitord.settings import Settings, explain, read_toml
from monitord.watch.settings import PROFILES

FOLDER = Path(__file__).with_name("profiles")

Minutes = Annotated[float, Field(ge=0, le=1440)]
# A name pasted from a permit may hold no-break spaces, and would then match nothing.
Species = Annotated[str, AfterValidator(lambda name: " ".join(name.split()))]


class Animals(Settings):
    """The rules for one group of species."""

    name: str
    species: Annotated[list[Species], Field(min_length=1)]
    """Names, in which * stands for any text. Case does not matter."""
    wait_min: Minutes
    restart_wait_min: Minutes | None = None
    """In place of `wait_min`, for an animal detected while the source was on."""
    start_zone_m: PositiveFloat | None = None
    """Without one, every range is inside."""
    shutdown_zone_m: PositiveFloat | None = None
    shutdown: Literal["never", "sighted", "localised", "heard"] = "heard"
    """The least evidence that stops the source. With "heard", an unknown range is inside."""
    shutdown_during: list[Literal["soft_start", "full_power"]] = Field(default=["soft_start", "full_power"])
    leaving_ends_wait: bool = False
    beyond_zone_prompt: str | None = None
    """Shown before a start, while the wait would run but for the animal's range."""
    speed_advisory_h: Annotated[float, Field(ge=0, le=168)] = 0


class SoftStart(Settings):
    least_min: Minutes
    most_min: Minutes | None = None
    pause_min: Minutes = 0
    """A pause of this length needs a new soft start."""
    pause_conditions: str = ""


class Outage(Settings):
    """How long the source may stay on while the watch is deaf."""

    allowed_min: Minutes
    extension_min: Minutes = 0
    """Added once an operator logs an override during the outage."""
    extension_conditions: str = ""
    daily_limit_min: Minutes | None = None


class HearingRules(Settings):
    """What must hear for time to count."""

    sources: list[str] = Field(default_factory=list)
    """Empty means every source."""
    detectors: list[str] = Field(default_factory=list)
    """Empty means every detector of those sources."""
    least_channels: PositiveInt = 1
    least_channel_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    brief_gap_s: Annotated[float, Field(ge=0, le=30)] = 5.0
    brief_gap_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    """Of any minute."""
    max_lag_s: Annotated[float, Field(ge=2, le=600)] = 15.0

    @model_validator(mode="after")
    def _lag_is_no_brief_gap(self) -> Self:
        if self.max_lag_s < self.brief_gap_s:
            raise ValueError("max_lag_s is at least brief_gap_s")
        return self


class Profile(Settings):
    name: str
    prewatch_min: Annotated[float, Field(gt=0, le=1440)]
    permit_species: list[Species] = Field(default_factory=list)
    """Those that no detector listens for are shown as not covered."""
    soft_start: SoftStart
    outage: Outage | None = None
    """Without it, deafness bars a start and never asks for a stop."""
    hearing: HearingRules = Field(default_factory=HearingRules)
    animals: Annotated[list[Animals], Field(min_length=1)]
    """The first group that names a species applies."""

    @model_validator(mode="after")
    def _no_animal_is_left_out(self) -> Self:
        if "*" not in self.animals[-1].species:
            raise ValueError('the last [[animals]] needs species = ["*"], so that every animal has a rule')
        return self

    def group(self, species: str) -> Animals:
        name = species.casefold()
        return next(
            group for group in self.animals if any(fnmatchcase(name, p.casefold()) for p in group.species)
        )

    def check(self, detectors: Mapping[str, Sequence[str]]) -> None:
        """Refuse a watch that could never hear what the profile needs. `detectors` is by source name."""
        rules = self.hearing
        if missing := [name for name in rules.sources if name not in detectors]:
            raise UsageError(f"profile {self.name} needs the source {missing[0]!r}, which is not configured")
        running = {name for source in rules.sources or detectors for name in detectors[source]}
        if missing := [name for name in rules.detectors if name not in running]:
            raise UsageError(
                f"profile {self.name} needs the detector {missing[0]!r}, which its sources do not run"
            )
        if not running:
            raise UsageError(f"profile {self.name} needs a source that runs a detector")

    @property
    def longest_wait_s(self) -> float:
        return 60 * max(max(group.wait_min, group.restart_wait_min or 0) for group in self.animals)

    @property
    def call_memory_s(self) -> float:
        """No older call matters: a wait may be restarted once, and stretched by brief gaps."""
        return max(4 * self.longest_wait_s, *(3600 * group.speed_advisory_h for group in self.animals))


def load_profile(name: str) -> Profile:
    """A built-in profile, or the one in a file."""
    path = FOLDER / f"{name}.toml" if name in PROFILES else Path(name)
    try:
        return Profile.model_validate({"name": path.stem, **read_toml(path)})
    except ValidationError as error:
        raise UsageError(f"profile {path}: {explain(error)}") from error
