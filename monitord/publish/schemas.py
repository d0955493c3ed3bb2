"""JSON Schemas of the messages. To rewrite them: python -m monitord.publish.schemas docs/schemas"""

import json
import pkgutil
import sys
from collections.abc import Iterator
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

import monitord.record
from monitord.publish import wire
from monitord.record.messages import Envelope, Record

_ALWAYS = "type", "schema", "station", "ledger_id", "seq"
_LATE = {"const": True, "description": "Added in delivery: it comes from a backlog, or was fetched."}
_OFFLINE = {"const": True, "description": "Added to the last will, and to the status of a clean exit."}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _descendants(parent: type[Envelope]) -> Iterator[type]:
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


def _definitions(message_type: type) -> dict[str, Any]:
    # Pydantic takes the configuration of a plain dataclass only from what encloses it.
    config = ConfigDict(use_attribute_docstrings=True)
    wrapped: TypeAdapter[Any] = TypeAdapter(list[message_type], config=config)  # type: ignore[valid-type]
    return wrapped.json_schema(schema_generator=_Untitled)["$defs"]


def schema(message_type: type) -> dict[str, Any]:
    definitions = _definitions(message_type)
    body = definitions.pop(message_type.__name__)
    properties = body.pop("properties")
    for parent in filter(is_dataclass, message_type.__mro__[1:]):
        # Nor does it read the docstrings of inherited fields.
        for name, inherited in _definitions(parent)[parent.__name__]["properties"].items():
            if "description" in inherited:
                properties[name].setdefault("description", inherited["description"])
    for field in properties.values():
        field.pop("default", None)
    body["required"] = [name for name in properties if name in (*_ALWAYS, *body["required"])]
    if issubclass(message_type, Record):
        properties["late"] = _LATE
    if vars(message_type)["type"] == "status":
        properties["offline"] = _OFFLINE
    extra = {"$defs": definitions} if definitions else {}
    return {"$schema": _Untitled.schema_dialect, **body, "properties": properties, **extra}


def _text(body: dict[str, Any]) -> str:
    """One field a line, so that it reads as a table."""
    fields = ",\n".join(f'    "{name}": {json.dumps(field)}' for name, field in body["properties"].items())
    parts = {key: json.dumps(value) for key, value in body.items()} | {"properties": f"{{\n{fields}\n  }}"}
    return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in parts.items()) + "\n}\n"


def schema_files() -> dict[str, str]:
    return {f"{name}.json": _text(schema(item)) for name, item in message_types().items()}


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in schema_files().items():
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
