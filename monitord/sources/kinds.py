"""Every kind of source, by the name that a configuration gives it."""

from collections.abc import Callable
from typing import Any

from monitord.settings import Settings
from monitord.sources.base import Source
from monitord.sources.files import Files, FilesSettings
from monitord.sources.folder import Folder, FolderSettings
from monitord.sources.frames import Frames
from monitord.sources.optodas import OptoDas
from monitord.sources.simulated import Simulated, SimulatedSettings
from monitord.sources.soundcard import Soundcard, SoundcardSettings
from monitord.sources.subscriber import SubscriberSettings

_KINDS: dict[str, tuple[type[Settings], Callable[[Any], Source]]] = {
    "soundcard": (SoundcardSettings, Soundcard),
    "files": (FilesSettings, Files),
    "folder": (FolderSettings, Folder),
    "optodas": (SubscriberSettings, OptoDas),
    "zmq": (SubscriberSettings, Frames),
    "simulated": (SimulatedSettings, Simulated),
}

SETTINGS = {kind: settings for kind, (settings, _) in _KINDS.items()}


def open_source(kind: str, settings: Settings) -> Source:
    return _KINDS[kind][1](settings)
