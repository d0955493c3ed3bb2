"""The daemon in real time: from a call's end to a subscriber, and the longest cable that it keeps up with."""

import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile

from benchmarks.harness import DATA, check
from benchmarks.processes import usage
from monitord.sources.sea import VOICES
from monitord.stream.times import from_iso
from tests.support import wait_for
from tests.virtual_card import VirtualCard
from tests.watches import Watch

SECONDS = 150
CHANNELS = 32_000
WHISTLE_CLIP = DATA / "whistles/osekit/sample_220925_223530.flac"


def _arrivals(watch: Watch, seconds: float) -> Iterator[tuple[float, dict]]:
    """Each detection, and when a ZeroMQ subscriber had it."""
    with watch.subscribed() as received:
        seen, until_s = 0, time.time() + seconds
        while time.time() < until_s:
            time.sleep(0.004)
            calls = received("detection")
            yield from ((time.time(), call) for call in calls[seen:])
            seen = len(calls)


def _summary(label: str, delays_s: list[float]) -> str:
    middle, high = np.percentile(delays_s, [50, 99])
    return f"{label:<44}{len(delays_s):4} calls, median {middle:.2f} s, 99th percentile {high:.2f} s"


def simulated_delays(folder: Path) -> Iterator[str]:
    """The true end of each call is known, and no rhythm is in step with the detectors' tiles."""
    plans = {"whistle": ("whistle", 96_000, 2.83), "fin": ("fin-20hz", 2000, 9.13)}
    sources = [
        {
            "name": f"{kind} {copy}",
            "kind": "simulated",
            "rate_hz": rate_hz,
            "seed": copy,
            "detectors": [detector],
            "calls": [{"kind": kind, "at_s": 15, "every_s": every_s + 0.31 * copy}],
        }
        for kind, (detector, rate_hz, every_s) in plans.items()
        for copy in range(2 if kind == "whistle" else 6)
    ]
    watch = Watch(folder, *sources)
    with watch.running():
        arrivals = list(_arrivals(watch, SECONDS))
    starts_s = {epoch["source"]: epoch["steady_s"] for epoch in watch.records("epoch")}
    delays_s: dict[str, list[float]] = {kind: [] for kind in plans}
    for received_s, call in arrivals:
        [plan] = next(source["calls"] for source in sources if source["name"] == call["source"])
        first_s = starts_s[call["source"]] + plan["at_s"]
        start_s = first_s + round((call["steady_s"] - first_s) / plan["every_s"]) * plan["every_s"]
        delays_s[plan["kind"]].append(received_s - start_s - len(VOICES[plan["kind"]].wave(50_000)) / 50_000)
    yield from (_summary(f"simulated {kind} on a hydrophone", delays) for kind, delays in delays_s.items())


def sound_card_delays(folder: Path) -> Iterator[str]:
    """Here a whistle ends where the detector says, on the sound card's clock."""
    if not WHISTLE_CLIP.exists():
        yield "real whistles through a sound card: not run, for want of the recordings"
        return
    clip, rate_hz = soundfile.read(WHISTLE_CLIP)
    with patch.dict(os.environ, HOME=str(folder), XDG_RUNTIME_DIR=str(folder), PULSE_SERVER="unix:/none"):
        card = VirtualCard(folder, "hydro", rate_hz, 1)
        card.plug()
        watch = Watch(
            folder, {"name": "card", "kind": "soundcard", **card.settings, "detectors": ["whistle"]}
        )
        try:
            with watch.running():
                wait_for(lambda: "dead" in watch.get("/healthz")[1])
                card.play(np.tile(clip, 6))
                arrivals = list(_arrivals(watch, 6 * len(clip) / rate_hz))
        finally:
            card.unplug()
    delays_s = [received_s - call["steady_end_s"] for received_s, call in arrivals]
    yield _summary("real whistles through a virtual sound card", delays_s)


def capacity(folder: Path) -> Iterator[str]:
    whales = [
        {"kind": "fin", "at_s": 20 + n, "every_s": 20, "position_m": 30_000 * n, "snr_db": 5}
        for n in (1, 2, 3)
    ]
    source = {"name": "cable", "kind": "simulated", "channels": CHANNELS, "spacing_m": 4, "calls": whales}
    watch = Watch(folder, {**source, "detectors": ["fin-20hz"]})
    with watch.subscribed() as received, watch.running() as daemon:
        wait_for(lambda: watch.get("/healthz")[0] == 200, 300)
        time.sleep(SECONDS / 3)
        before = usage(daemon.pid)
        time.sleep(SECONDS * 2 / 3)
        after, beats = usage(daemon.pid), received("heartbeat")
    # The simulator falls behind the clock if the machine does, so lag is taken against the clock.
    searched = [(beat["time"], beat["sources"]["cable"]["searched"]) for beat in beats]
    lags_s = np.array([from_iso(now) - from_iso(until) for now, until in searched if until]) / 1e9
    check(not watch.gaps(), "the cable has gaps")
    thirds = ", ".join(f"{part.mean():.1f}" for part in np.array_split(lags_s, 3))
    yield (
        f"{CHANNELS:,} simulated channels at 200 Hz, archive on, {SECONDS} s: "
        f"mean lag in each third {thirds} s; "
        f"{(after.cpu_s - before.cpu_s) / (SECONDS * 2 / 3):.2f} cores with the simulator; "
        f"peak {after.peak_mb / 1000:.2f} GB; {len(watch.records('detection'))} alerts"
    )


def run() -> Iterator[str]:
    for part in (simulated_delays, sound_card_delays, capacity):
        with tempfile.TemporaryDirectory() as folder:
            yield from part(Path(folder))
