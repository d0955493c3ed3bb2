"""What the benchmarks of whole commands share: Linux's own account of a process."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    resident_mb: float
    peak_mb: float
    threads: int
    files: int
    cpu_s: float


def usage(pid: int) -> Usage:
    folder = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    resident_mb, peak_mb = (int(status[key].split()[0]) / 1000 for key in ("VmRSS", "VmHWM"))
    ticks = sum(map(int, (folder / "stat").read_text().rpartition(")")[2].split()[11:13]))
    files = len(list((folder / "fd").iterdir()))
    return Usage(resident_mb, peak_mb, int(status["Threads"]), files, ticks / os.sysconf("SC_CLK_TCK"))


class Cost(NamedTuple):
    wall_s: float
    peak_mb: float


def cost(*words: object) -> Cost:
    """Of one `monitord` command, from start to exit. Its memory is that of its largest process."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "monitord", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return Cost(time.perf_counter() - start, used.ru_maxrss / 1000)
