"""The console's work is done beside the search, and on a ration, however many pages are open."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from math import inf
from typing import TypeVar

T = TypeVar("T")

_BURST_S = 1.0
"""A worker that has rested may use this much processor time at once."""


class Worker:
    """One thread, which rests for long enough to keep to its share of a core."""

    def __init__(self, name: str, share: Callable[[], float]) -> None:
        self._share = share
        self._thread = ThreadPoolExecutor(1, f"console {name}")
        self._turn = asyncio.Lock()
        self._spent_s, self._counted_s = 0.0, -inf

    def _owed_s(self) -> float:
        now_s = time.monotonic()
        self._spent_s = max(self._spent_s - (now_s - self._counted_s) * self._share(), 0)
        self._counted_s = now_s
        return self._spent_s - _BURST_S

    async def run(self, job: Callable[[], T]) -> T:
        def timed() -> T:
            started_s = time.thread_time()
            try:
                return job()
            finally:
                self._spent_s += time.thread_time() - started_s

        async with self._turn:
            while (owed_s := self._owed_s()) > 0:
                await asyncio.sleep(min(owed_s / self._share(), 1))
            return await asyncio.get_running_loop().run_in_executor(self._thread, timed)

    async def close(self) -> None:
        """Waits for the job in hand, which may be reading the ledger."""
        await asyncio.to_thread(self._thread.shutdown, cancel_futures=True)
