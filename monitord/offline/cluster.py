"""Runs independent tasks on this machine's cores or on a Dask cluster, and gives the results in order."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any, Protocol, Self, TypeVar

from threadpoolctl import threadpool_limits

from monitord.errors import MonitordError, require
from monitord.offline.journal import Journal

PROCESSES_AFTER_S = 10.0
"""Threads start at once but share the interpreter; processes take a second or two to start."""
_ATTEMPTS = 3
_CONNECT_S = 15

log = logging.getLogger(__name__)
Task = TypeVar("Task")
Result = TypeVar("Result")


class Crew(Protocol):
    @property
    def size(self) -> int: ...

    def submit(self, function: Callable[[Task], Result], task: Task) -> Callable[[], Result]:
        """Start a task. Calling what comes back waits for its result."""

    def close(self) -> None: ...


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _serve_parent() -> None:
    """In a worker process: leave Ctrl-C to the parent, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threadpool_limits(1)

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            wait([parent.sentinel])
            os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


class _Cores:
    """Each lane has a process of its own, so a killed one costs only the task that it held."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._lanes = ThreadPoolExecutor(size, "lane")
        self._processes: dict[int, ProcessPoolExecutor] = {}
        self._started_s = time.monotonic()
        self._closed = False
        self._limits = threadpool_limits(1)

    def submit(self, function: Callable[[Task], Result], task: Task) -> Callable[[], Result]:
        return self._lanes.submit(self._run, function, task).result

    def _run(self, function: Callable[[Task], Result], task: Task) -> Result:
        if self.size == 1 or time.monotonic() - self._started_s < PROCESSES_AFTER_S:
            return function(task)
        lane = threading.get_ident()
        for _ in range(_ATTEMPTS):
            if lane not in self._processes and not self._closed:
                self._processes[lane] = ProcessPoolExecutor(
                    1, multiprocessing.get_context("spawn"), _serve_parent
                )
            try:
                return self._processes[lane].submit(function, task).result()
            except BrokenProcessPool:
                del self._processes[lane]
        raise MonitordError(
            f"a worker was killed {_ATTEMPTS} times, perhaps for lack of memory; lower --jobs"
        )

    def close(self) -> None:
        self._closed = True
        self._lanes.shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes.values()):
            process.shutdown(wait=False)
        self._limits.restore_original_limits()


class _Dask:
    """The scheduler gives a lost worker's tasks to another."""

    def __init__(self, address: str) -> None:
        self._distributed = require("distributed", "cluster")
        try:
            self._client = self._distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise MonitordError(f"cannot reach the scheduler at {address}: {error}") from None

    @property
    def size(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def submit(self, function: Callable[[Task], Result], task: Task) -> Callable[[], Result]:
        future = self._client.submit(function, task, pure=False)

        def result() -> Result:
            try:
                while not self._done(future):
                    if not self._client.nthreads():
                        log.warning("the cluster has no workers; waiting for one")
                return future.result()
            except self._distributed.client.CancelledError as error:
                raise MonitordError(
                    f"the scheduler was lost; run the command again to resume ({error})"
                ) from None
            except self._distributed.KilledWorker as error:
                raise MonitordError(f"each worker that took one of the tasks died: {error}") from None

        return result

    @staticmethod
    def _done(future: Any) -> bool:
        with suppress(TimeoutError):
            future.exception(_CONNECT_S)
        return future.done()

    def close(self) -> None:
        self._client.close()


class Workers:
    """A context in which `map` runs tasks. When it is left without an error, its journals are cleared."""

    def __init__(
        self, jobs: int | None = None, scheduler: str | None = None, task_bytes: int = 2**28
    ) -> None:
        """By default one job for each core, or as many of `task_bytes` as fit in half the memory."""
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self._jobs = jobs or max(min(cores(), memory // 2 // task_bytes), 1)
        self.remote = scheduler is not None
        self._scheduler = scheduler
        self._journals: set[Journal[Any, Any]] = set()

    def __enter__(self) -> Self:
        self._crew: Crew = _Cores(self._jobs) if self._scheduler is None else _Dask(self._scheduler)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._crew.close()
        for journal in self._journals if error is None else ():
            journal.clear()

    @property
    def size(self) -> int:
        return self._crew.size

    def map(
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        journal: Journal[Task, Result] | None = None,
    ) -> Iterator[Result]:
        """Function, tasks and results must pickle. Tasks are taken a few ahead, so memory is bounded."""
        self._journals |= {journal} if journal else set()
        pending: deque[Callable[[], Result]] = deque()
        ahead, sized_s = 0, 0.0
        for task in tasks:
            pending.append(self._start(function, task, journal))
            if time.monotonic() - sized_s > 1:  # A cluster grows and shrinks.
                ahead, sized_s = 4 * self.size, time.monotonic()
            while len(pending) >= ahead:
                yield pending.popleft()()
        while pending:
            yield pending.popleft()()

    def _start(
        self, function: Callable[[Task], Result], task: Task, journal: Journal[Task, Result] | None
    ) -> Callable[[], Result]:
        if journal is None:
            return self._crew.submit(function, task)
        entry = journal.entry(task)
        if (kept := journal.read(entry)) is not None:
            return lambda: kept
        result = self._crew.submit(function, task)
        return lambda: journal.write(entry, result())
