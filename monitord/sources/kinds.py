"""Every kind of source, by the name that a configuration gives it."""

from collections.abc import Callable
from typing import Any

from monitord.settings import Settings
from monitord.sources.base import Source
from monitord.sources.files import Files, FilesSettings
from monitord.sources.simulated import Simulated, SimulatedSettings

_KINDS: dict[str, tuple[type[Settings], Callable[[Any], Source]]] = {
    "files": (FilesSettings, Files),
    "simulated": (SimulatedSettings, Simulated),
}

SETTINGS = {kind: settings for kind, (settings, _) in _KINDS.items()}


def open_source(kind: str, settings: Settings) -> Source:
    return _KINDS[kind][1](settings)
