"""What ledger, hashing and archive add to the CPU time of a simulated four-channel 96 kHz watch."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

from monitord.cli import main
from monitord.pipeline.certifier import Certifier
from monitord.record.archive import Tape
from monitord.record.ledger import LedgerWriter
from tests.watches import Watch, files, record, sea

RATE_HZ, SECONDS = 96_000, 60
PARTS = {
    "ledger": (LedgerWriter, "append"),
    "hashing": (Certifier, "add_samples"),
    "archive": (Tape, "write"),
}


def _timed(method: Callable[..., Any], spent_s: Counter[str], name: str) -> Callable[..., Any]:
    def timed(*args: Any) -> Any:
        start = time.thread_time()
        try:
            return method(*args)
        finally:
            spent_s[name] += time.thread_time() - start

    return timed


def _watch(folder: Path, path: Path, speed: float) -> str:
    watch, spent_s = (
        Watch(folder, files(path, speed=speed, detectors=["fin-20hz", "whistle"])),
        Counter[str](),
    )
    with ExitStack() as stack:
        for name, (owner, method) in PARTS.items():
            stack.enter_context(patch.object(owner, method, _timed(getattr(owner, method), spent_s, name)))
        start = time.process_time()
        main(["run", str(watch.config)])
        rest_s = time.process_time() - start - spent_s.total()
    parts = ", ".join(f"{name} {spent_s[name] / rest_s:.1%}" for name in PARTS)
    return f"{rest_s:.2f} s for {SECONDS} s without them; they add {spent_s.total() / rest_s:.1%} ({parts})"


def run() -> Iterator[str]:
    with tempfile.TemporaryDirectory(dir=".") as name:  # On a real disk, which the usual place may not be.
        folder = Path(name).absolute()
        path = record(
            folder, sea(SECONDS, range(5, SECONDS - 1, 10), 4, RATE_HZ), rate=RATE_HZ, subtype="PCM_24"
        )
        _watch(folder / "warming", path, 0)
        yield f"flat out:     {_watch(folder / 'flat out', path, 0)}"
        yield f"in real time: {_watch(folder / 'paced', path, 1)}"
