"""`python -m benchmarks.endurance`: memory, threads and files through a simulated day, flat out."""

import tempfile
import time
from pathlib import Path

from benchmarks.processes import usage
from tests.watches import Watch

HOURS, RATE_HZ = 24, 2000


def main() -> None:
    calls = [{"kind": "fin", "every_s": 41}, {"kind": "upcall", "at_s": 20, "every_s": 997}]
    source = {"name": "buoy", "kind": "simulated", "rate_hz": RATE_HZ, "speed": 0, "calls": calls}
    with tempfile.TemporaryDirectory() as folder:
        detectors = ["fin-20hz", "right-upcall"]
        watch = Watch(Path(folder), {**source, "detectors": detectors}, mitigation={"profile": "us-wind"})
        with watch.subscribed() as received, watch.running() as daemon:
            for hours in range(3, HOURS + 1, 3):
                while not any(
                    b["sources"]["buoy"]["frames"] >= hours * 3600 * RATE_HZ for b in received("heartbeat")
                ):
                    time.sleep(0.2)
                used = usage(daemon.pid)
                print(
                    f"{hours:2} h: {used.resident_mb:.0f} MB, {used.threads} threads, {used.files} files",
                    flush=True,
                )
        print(f"{len(watch.records()):,} records in {used.cpu_s:.0f} s of CPU time")


if __name__ == "__main__":
    main()
