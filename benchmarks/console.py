"""The console, a day's report and the exports, on a simulated month of a million records."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.voyage import DAY_NS, DAYS, write_voyage
from monitord.record.ledger import Ledger
from monitord.stream.times import from_iso, to_iso
from tests.watches import Watch

SPELL_S = 10
"""The page is closed and open in turns of this length."""

# A child's own high-water mark: the one in its rusage starts from this process's.
_MEASURED = """
import json, re, sys, time
from monitord.cli import main
code = main(sys.argv[1:])
peak_kb = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(json.dumps([code, time.process_time(), int(peak_kb) / 1024]))
"""
_OPEN = """() => document.querySelector(".chips button") && document.querySelector("#timeline svg")
    && document.body.dataset.state != "unknown"
    && performance.getEntriesByType("resource").some((entry) => entry.name.includes("api/strip"))
    && performance.now()"""
_SOURCE = {
    "name": "live",
    "kind": "simulated",
    "detectors": ["fin-20hz", "whistle"],
    "calls": [{"kind": "whistle", "at_s": 2, "every_s": 2, "snr_db": 10}],
}


def _command(*args: object) -> tuple[float, float]:
    """Its CPU seconds, start-up included, and its peak memory in MiB."""
    done = subprocess.run([sys.executable, "-c", _MEASURED, *map(str, args)], capture_output=True, check=True)
    code, cpu_s, peak_mib = json.loads(done.stdout.splitlines()[-1])
    assert code == 0, done.stderr
    return cpu_s, peak_mib


def _cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _browser_cpu_s(page: Page) -> float:
    processes = page.context.browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")
    return sum(process["cpuTime"] for process in processes["processInfo"])


def _spell(watch: Watch, pid: int) -> tuple[list[float], float]:
    """The seconds from each call's end to its record, and the daemon's share of a core."""
    with Ledger(watch.data_dir) as ledger:
        seq, cpu_s = ledger.head()[0], _cpu_s(pid)
        time.sleep(SPELL_S)
        share = (_cpu_s(pid) - cpu_s) / SPELL_S
        calls = ledger.select("detection", after_seq=seq)
        return [(from_iso(call["recorded"]) - from_iso(call["end"])) / 1e9 for call in calls], share


def _console(watch: Watch, pid: int, page: Page) -> Iterator[str]:
    spells: dict[str, list[tuple[list[float], float]]] = {"closed": [], "open and listening": []}
    time.sleep(SPELL_S)
    for turn in ("first", "second"):
        spells["closed"].append(_spell(watch, pid))
        daemon_s, browser_s = _cpu_s(pid), _browser_cpu_s(page)
        page.goto(f"http://127.0.0.1:{watch.port}/", wait_until="commit")
        open_ms = page.wait_for_function(_OPEN, polling=20).json_value()
        yield (
            f"console opens, {turn} time: {open_ms / 1e3:.2f} s by the clock (goal 1 s); "
            f"CPU: daemon {_cpu_s(pid) - daemon_s:.2f} s, browser {_browser_cpu_s(page) - browser_s:.2f} s"
        )
        page.locator(".view button").first.click()
        spells["open and listening"].append(_spell(watch, pid))
        page.goto("about:blank")
    for name, turns in spells.items():
        delays_s = [delay_s for each, _ in turns for delay_s in each]
        delay_s, share = statistics.median(delays_s), statistics.mean(turn[1] for turn in turns)
        yield (
            f"console {name}: {len(delays_s)} whistles alerted {delay_s:.2f} s after their end "
            f"(median; worst {max(delays_s):.2f}), daemon at {share:.1%} of a core"
        )


def run() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        watch = Watch(Path(folder), _SOURCE, mitigation={"profile": "us-seismic"})
        end_ns = time.time_ns() // 10**9 * 10**9
        yield f"{write_voyage(watch.data_dir, 'test', end_ns):,} records"

        def last(days: int) -> tuple[str, ...]:
            return "--since", to_iso(end_ns - days * DAY_NS), "--until", to_iso(end_ns)

        cpu_s, peak_mib = _command("report", watch.data_dir, *last(1), "-o", folder)
        yield f"a day's report: {cpu_s:.1f} s (goal 10 s), {peak_mib:.0f} MiB"
        for name, days in (("jsonl", DAYS), ("csv", 7)):
            export = "export", watch.data_dir, "--format", name, "-o", os.devnull
            (_, day_mib), (cpu_s, peak_mib) = _command(*export, *last(1)), _command(*export, *last(days))
            yield f"{name}: {day_mib:.0f} MiB for a day; {peak_mib:.0f} MiB and {cpu_s:.1f} s for {days} days"
        if not (chromium := shutil.which("chromium")):
            yield "the console is left out: chromium is not installed"
            return
        with watch.running() as daemon, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)
            yield from _console(watch, daemon.pid, browser.new_page(viewport={"width": 1366, "height": 768}))
