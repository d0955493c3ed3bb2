"""The base of every table in a TOML file, and how a mistake in one is told."""

import re
import tomllib
from collections.abc import Iterable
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

from monitord.errors import UsageError

MAX_TOML_BYTES = 4 * 2**20


def nearest(word: str, choices: list[str]) -> str:
    """The valid word that the user most likely meant."""
    return get_close_matches(word, choices, n=1, cutoff=0)[0]


def unknown(what: str, word: str, choices: Iterable[str]) -> str:
    return f"unknown {what} {word!r}; the nearest valid one is {nearest(word, list(choices))!r}"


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
                    raise ValueError(unknown("key", key, keys))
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


def read_toml(path: Path) -> dict[str, Any]:
    """A file that a user edits. A fault is shown with its line, in which invisible characters show too."""
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise UsageError(f"{path}: a TOML file is limited to {MAX_TOML_BYTES // 2**20} MiB")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise UsageError(f"{path}: not valid TOML: its brackets nest too deeply") from None
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1][:120] if number else ""
        hint = "; write a path with / or in single quotes" if "\\" in line else ""
        shown = f": {line!a}" if line else ""
        raise UsageError(f"{path}: not valid TOML: {error}{shown}{hint}") from None
