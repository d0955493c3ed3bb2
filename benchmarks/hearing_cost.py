"""The hearing service's share of the daemon's CPU time, on recordings of simulated noise."""

import asyncio
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile

from monitord.daemon import run as daemon
from monitord.daemon.config import Config
from monitord.daemon.hearing import HearingService
from monitord.record.ledger import Ledger

GOAL = 0.1
CASES = [
    # detectors, rate_hz, channels, minutes, speed
    (["fin-20hz"], 2000, 1, 120, 0),
    (["fin-20hz", "blue-b", "sei-downsweep", "right-upcall"], 2000, 1, 120, 0),
    (["fin-20hz", "right-upcall", "whistle"], 48000, 2, 20, 0),
    (["fin-20hz", "right-upcall"], 2000, 4, 10, 30),
]


def measure(folder: Path, detectors: list[str], rate_hz: int, channels: int, minutes: int, speed: int) -> str:
    path, rng = folder / "noise.wav", np.random.default_rng(0)
    with soundfile.SoundFile(path, "w", rate_hz, channels, "PCM_16") as sound:
        for _ in range(minutes):
            sound.write(0.01 * rng.standard_normal((60 * rate_hz, channels), np.float32))
    source = {"name": "sea", "kind": "files", "paths": [path], "speed": speed, "detectors": detectors}
    tables = {"station": "bench", "data_dir": folder / "watch", "source": [source], "http": {"port": 0}}
    config = Config.model_validate({**tables, "zmq": {"bind": f"ipc://{folder}/zmq"}})
    services, began_s = [], []

    def remembered(*args: object) -> HearingService:
        services.append(HearingService(*args))
        return services[0]

    with patch.object(daemon, "HearingService", remembered):
        asyncio.run(daemon.keep_watch(config, asyncio.Event(), lambda _: began_s.append(time.process_time())))
    total_s = time.process_time() - began_s[0]
    with Ledger(config.data_dir) as ledger:
        trials = {record["detector"]: record["trials"] for record in ledger.select("hearing")}
    share = services[0].cpu_s / total_s
    return (
        f"{channels} x {rate_hz} Hz, {minutes} min at speed {speed}: {share:.1%} of {total_s:.1f} s, "
        f"goal under {GOAL:.0%} {'met' if share < GOAL else 'MISSED'}; latest trials {trials}"
    )


def run() -> Iterator[str]:
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            yield measure(Path(folder), *case)
