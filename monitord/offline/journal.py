"""The results of a long job's finished tasks, kept so that the same command resumes where it was cut off."""

import contextlib
import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import asdict, is_dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar

from platformdirs import user_cache_path
from pydantic import TypeAdapter

KEEP_AFTER_S = 5.0
"""A job that is over sooner writes nothing."""
_STALE_S = 30 * 86400

Task = TypeVar("Task")
Result = TypeVar("Result")


def _plain(value: Any) -> Any:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value.tolist()


class Journal(Generic[Task, Result]):
    """It only saves time: whatever cannot be written or read back is computed again."""

    def __init__(
        self,
        result_type: type[Result],
        identify: Callable[[Task], object],
        worth_keeping: Callable[[Result], bool] = lambda result: True,
    ) -> None:
        """`identify` gives JSON values that change with anything that could change a task's result."""
        self._type, self._identify, self._worth_keeping = result_type, identify, worth_keeping
        self._folder = user_cache_path("monitord") / "jobs"
        self._started_s = time.monotonic()
        self._waiting: list[tuple[Path, Result]] = []
        self._used: list[Path] = []

    @cached_property
    def _version(self) -> str:
        return version("monitord")

    def entry(self, task: Task) -> Path:
        identity = json.dumps([self._version, self._identify(task)], default=str)
        return self._folder / f"{hashlib.sha256(identity.encode()).hexdigest()}.json"

    def read(self, entry: Path) -> Result | None:
        try:
            text = entry.read_bytes()
            result = TypeAdapter(self._type).validate_json(text)
        except (OSError, ValueError):
            return None
        self._used.append(entry)
        return result

    def write(self, entry: Path, result: Result) -> Result:
        if self._worth_keeping(result):
            self._waiting.append((entry, result))
        if time.monotonic() - self._started_s >= KEEP_AFTER_S:
            with contextlib.suppress(OSError):
                waiting, self._waiting = self._waiting, []
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                for path, kept in waiting:
                    self._used.append(path)
                    path.write_text(json.dumps(kept, default=_plain))
        return result

    def clear(self) -> None:
        """The job is done. What other jobs left long ago goes too."""
        if self._used:
            with contextlib.suppress(OSError):
                stale = [
                    path for path in self._folder.iterdir() if time.time() - path.stat().st_mtime > _STALE_S
                ]
                for path in [*self._used, *stale]:
                    path.unlink(missing_ok=True)
