"""JSON Schemas of the messages. To rewrite them: python -m monitord.publish.schemas docs/schemas"""

import json
import pkgutil
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

import monitord.record
from monitord.publish import wire
from monitord.record.messages import Envelope, Record

_LATE = {"const": True, "description": "Added in delivery: it comes from a backlog, or was fetched."}
_OFFLINE = {"const": True, "description": "Added to the last will, and to the status of a clean exit."}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _descendants(parent: type) -> Iterator[type]:
    for child in parent.__subclasses__():
        yield child
        yield from _descendants(child)


def message_types() -> dict[str, type]:
    """Every class of the record package and of the wire that fixes its `type`."""
    package = monitord.record
    names = [module.name for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")]
    modules = {import_module(name).__name__ for name in names} | {wire.__name__}
    classes = [item for item in _descendants(Envelope) if item.__module__ in modules]
    return dict(sorted((vars(item)["type"], item) for item in classes if "type" in vars(item)))


def schema(message_type: type) -> dict[str, Any]:
    config = ConfigDict(use_attribute_docstrings=True, json_schema_serialization_defaults_required=True)
    wrapped = TypeAdapter(list[message_type], config=config)  # type: ignore[valid-type]
    # Pydantic takes a configuration for a plain dataclass only from what encloses it.
    definitions = wrapped.json_schema(mode="serialization", schema_generator=_Untitled)["$defs"]
    body = definitions.pop(message_type.__name__)
    body["description"] = message_type.__doc__
    if issubclass(message_type, Record):
        body["properties"]["late"] = _LATE
    if vars(message_type)["type"] == "status":
        body["properties"]["offline"] = _OFFLINE
    return {"$schema": _Untitled.schema_dialect, **body, **({"$defs": definitions} if definitions else {})}


def schema_files() -> dict[str, str]:
    return {
        f"{name}.json": json.dumps(schema(item), indent=1) + "\n" for name, item in message_types().items()
    }


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in schema_files().items():
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
