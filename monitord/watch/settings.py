"""What a user can say about the permit, the ship, the site and the sensors in the configuration."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from monitord.settings import Settings, unknown

if TYPE_CHECKING:
    from monitord.watch.profile import Profile

PROFILES = ["us-seismic", "us-wind", "jncc-seismic", "jncc-piling"]


class MitigationSettings(Settings):
    """The `[mitigation]` table."""

    profile: str
    """A built-in profile's name, or the path of a .toml file."""

    @field_validator("profile")
    @classmethod
    def _name_or_path(cls, profile: str, info: ValidationInfo) -> str:
        if profile in PROFILES:
            return profile
        path = (info.context or {}).get("folder", Path()) / Path(profile).expanduser()
        if path.suffix.lower() != ".toml" and not path.is_file():
            raise ValueError(f"{unknown('profile', profile, PROFILES)}, or give the path of a .toml file")
        return str(path.absolute())

    def load(self) -> "Profile":
        from monitord.watch.profile import load_profile

        return load_profile(self.profile)


class NavigationSettings(Settings):
    """The `[navigation]` table: where NMEA 0183 sentences come from."""

    url: str | None = None
    """udp://ADDRESS:PORT to listen on, or tcp://HOST:PORT to connect to."""
    serial: str | None = None
    """A serial port, such as /dev/ttyUSB0 or COM3."""
    baud: PositiveInt = 4800
    stale_s: PositiveFloat = 10.0
    """A position or heading older than this is unknown."""

    @model_validator(mode="after")
    def _one_input(self) -> Self:
        if bool(self.url) == bool(self.serial):
            raise ValueError("give exactly one of url and serial")
        if self.url:
            parts = urlsplit(self.url)
            if parts.scheme not in ("udp", "tcp") or not parts.hostname or not parts.port:
                raise ValueError("url is udp://ADDRESS:PORT or tcp://HOST:PORT")
        return self


class _Place(Settings):
    latitude: Annotated[float, Field(ge=-90, le=90)] | None = None
    """WGS84, in decimal degrees north."""
    longitude: Annotated[float, Field(ge=-180, le=180)] | None = None
    """Decimal degrees east."""

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("give both latitude and longitude")
        return self

    @property
    def position(self) -> tuple[float, float] | None:
        return None if self.latitude is None or self.longitude is None else (self.latitude, self.longitude)


class SiteSettings(_Place):
    """The `[site]` table: the pile, or another sound source that stays in one place."""

    name: str = "pile"


class PlacementSettings(_Place):
    """A `[source.placement]` table: a mooring's position, or a towed array's layback."""

    heading_deg: Annotated[float, Field(ge=0, le=360)] | None = None
    """Of a moored array's forward axis, from true north."""
    layback_m: NonNegativeFloat | None = None
    """From the ship's antenna back to the array."""

    @model_validator(mode="after")
    def _moored_or_towed(self) -> Self:
        if self.towed and (self.position or self.heading_deg is not None):
            raise ValueError("a towed array (layback_m) takes its position and heading from the ship")
        return self

    @property
    def towed(self) -> bool:
        return self.layback_m is not None


class CalibrationSettings(Settings):
    """A `[source.calibration]` table: how samples become pressure, and the permit's limits."""

    sensitivity_db: Annotated[float, Field(ge=-280, le=-100)] | None = None
    """The hydrophone's, in dB re 1 V/uPa."""
    gain_db: float = 0.0
    full_scale_v: PositiveFloat | None = None
    """The converter's peak input."""
    end_to_end_db: Annotated[float, Field(ge=80, le=280)] | None = None
    """The pressure of a full-scale sample in dB re 1 uPa, in place of the three above."""
    channel: NonNegativeInt = 0
    """The one whose levels are recorded."""
    spl_limit_db: PositiveFloat | None = None
    peak_limit_db: PositiveFloat | None = None
    sel_limit_db: PositiveFloat | None = None
    """For a single strike."""
    sel_cum_limit_db: PositiveFloat | None = None
    """For the strikes of 24 hours."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = [self.sensitivity_db is not None, self.full_scale_v is not None]
        if any([*given, self.gain_db]) if self.end_to_end_db else not all(given):
            raise ValueError("give either sensitivity_db and full_scale_v (and gain_db), or end_to_end_db")
        return self

    @property
    def full_scale_db(self) -> float:
        """The pressure of a full-scale sample, in dB re 1 uPa."""
        if self.end_to_end_db:
            return self.end_to_end_db
        assert self.sensitivity_db
        assert self.full_scale_v
        return 20 * math.log10(self.full_scale_v) - self.sensitivity_db - self.gain_db
