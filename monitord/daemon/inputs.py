"""A configured source with its detectors, checked as far as it can be before any sample comes."""

import logging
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
