"""The base of every table in the configuration file."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)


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


def explain(error: ValidationError) -> str:
    """One line for each fault, starting with the key that it is in. Tables count from 1, as people do."""
    lines = []
    for fault in error.errors():
        where = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "string_pattern_mismatch":
            message = (
                "use up to 64 letters, digits, spaces, dots and dashes, from a letter or digit to another"
            )
        if fault["type"] == "list_type" and isinstance(fault["input"], dict):
            message = f"there can be several, so write its heading with double brackets: [[{where[1:]}]]"
        if fault["type"] != "value_error" and not isinstance(fault["input"], dict):
            message += f" (found {fault['input']!r:.80})"
        lines.append(f"{where.lstrip('.')}: {message}" if where else message)
    return "\n".join(lines)
