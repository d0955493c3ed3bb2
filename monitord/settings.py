"""The base of every table in the configuration file."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator


def nearest(word: str, choices: list[str]) -> str:
    """The valid word that the user most likely meant."""
    return get_close_matches(word, choices, n=1, cutoff=0)[0]


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


# Relative to the configuration file.
LocalPath = Annotated[Path, AfterValidator(_beside_file)]

# Names become topic levels and folder names, so they hold no separator and no wildcard.
Name = Annotated[str, Field(pattern=r"^\w([\w .-]{0,62}\w)?$")]


class Settings(BaseModel):
    """A table that refuses unknown keys and suggests the nearest valid one."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, defer_build=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, dict):
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            for key in table:
                if key not in keys:
                    raise ValueError(f"unknown key {key!r}; the nearest valid one is {nearest(key, keys)!r}")
        return table
