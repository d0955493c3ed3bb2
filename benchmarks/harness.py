"""What the benchmarks share. A module joins the run by defining `run() -> Iterator[Row | str]`."""

import math
import platform
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_info

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
"""The real recordings. Without them, the cases that need them are left out, and say so."""


class Row(NamedTuple):
    case: str
    ours_s: float
    peer: str
    peer_s: float
    goal: float | None = None
    note: str = ""

    def __str__(self) -> str:
        ratio = self.peer_s / self.ours_s
        verdict = f"goal {self.goal:g}x {'met' if ratio >= self.goal else 'MISSED'}" if self.goal else ""
        return (
            f"{self.case:<46}{1e3 * self.ours_s:9.2f} ms  {self.peer:<24}{1e3 * self.peer_s:10.2f} ms"
            f"{ratio:8.1f}x  {verdict:<16}{self.note}"
        ).rstrip()


class Timed(NamedTuple):
    seconds: float
    result: Any


def race(entrants: dict[str, Callable[[], Any]], rounds: int = 5) -> dict[str, Timed]:
    """Each one's best CPU time. They take turns, after a round that compiles and warms."""
    best = {name: Timed(math.inf, action()) for name, action in entrants.items()}
    for _ in range(rounds):
        for name, action in entrants.items():
            start = time.process_time()
            action()
            best[name] = Timed(min(best[name].seconds, time.process_time() - start), best[name].result)
    return best


def check(condition: bool, message: str) -> None:
    """A ratio means nothing unless the answers agree."""
    if not condition:
        raise SystemExit(f"the answers differ: {message}")


def machine() -> str:
    memory = np.ones(1 << 27, np.float32)
    read_s = race({"read": memory.max}, 3)["read"].seconds
    blas = ", ".join(sorted({pool["architecture"] for pool in threadpool_info() if pool.get("architecture")}))
    return (
        f"One core of {get_host_cpu_name()} ({platform.machine()}), BLAS kernel {blas}; CPU times.\n"
        f"Memory-read floor: {memory.nbytes / read_s / 1e9:.1f} GB/s, "
        f"or {read_s / len(memory) * 1563 * 12_000 * 1e3:.2f} ms for 1,563 channels of 60 s at 200 Hz."
    )


def show(title: str, rows: Iterable[Row | str]) -> None:
    print(f"\n{title}")
    for row in rows:
        print(f"  {row}", flush=True)
