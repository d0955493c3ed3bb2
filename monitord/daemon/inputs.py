"""A configured source with its detectors, checked as far as it can be before any sample comes."""

import logging
import os
from functools import lru_cache

from monitord.daemon.config import Config, SourceSettings
from monitord.detect.base import Criterion
from monitord.detect.presets import resolve
from monitord.errors import UsageError
from monitord.sources.kinds import open_source
from monitord.stream.blocks import Format

log = logging.getLogger(__name__)


class Input:
    """Raises UsageError where a detector cannot use a format that is known already."""

    def __init__(self, config: Config, settings: SourceSettings) -> None:
        self.settings = settings
        self.source = open_source(settings.kind, settings)
        self.source.data_dir = config.data_dir
        self.formats = self.source.formats()
        self._resolve = lru_cache(64)(lambda index, fmt: resolve(self.detectors[index], fmt, settings.array))
        try:
            self.detectors = config.detectors_of(settings)
            for fmt in self.formats:
                for index in range(len(self.detectors)):
                    self._resolve(index, fmt)
        except UsageError as error:
            raise UsageError(f"source {settings.name!r}: {error}") from None

    def criteria_for(self, fmt: Format) -> list[Criterion]:
        """Those of the detectors that can use this format. For the others, the epoch is a gap."""
        criteria = []
        for index in range(len(self.detectors)):
            try:
                criteria.append(self._resolve(index, fmt))
            except UsageError as error:
                log.error("source %r: %s", self.settings.name, error)
        return criteria


def prepare(config: Config) -> list[Input]:
    """Whatever is wrong with a configuration, or with a file that it names, shows here, before any start."""
    inputs = [Input(config, settings) for settings in config.source]
    running = {item.settings.name: [spec.name for spec in item.detectors] for item in inputs}
    if config.mitigation:
        config.mitigation.load().check(running)
    config.hearing.check({name for detectors in running.values() for name in detectors})
    config.zmq.check()
    config.http.token()
    if config.mqtt:
        config.mqtt.check()
    folder = next(path for path in (config.data_dir, *config.data_dir.absolute().parents) if path.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"data_dir: {folder} is not a folder that this user can write to")
    return inputs
