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


# What wait4 reports would include this process's own peak, which a child inherits.
_COMMAND = """
import sys
from monitord.cli import main
try:
    sys.exit(main())
finally:
    print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0], file=sys.stderr)
"""


def cost(*words: object) -> Cost:
    """Of one `monitord` command, from start to exit. Its memory is that of its main process."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _COMMAND, *map(str, words)]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return Cost(time.perf_counter() - start, int(done.stderr.split()[-1]) / 1000)
