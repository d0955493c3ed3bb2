"""The hearing service's share of the daemon's CPU time, on recordings of simulated noise."""

import asyncio
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import soundfile

from monitord.daemon.config import Config
from monitord.daemon.run import keep_watch
from monitord.pipeline.ears import Ear
from monitord.pipeline.trials import Trials

GOAL = 0.1
CASES = [
    # detectors, rate_hz, channels, minutes, speed
    (["fin-20hz"], 2000, 1, 30, 60),
    (["fin-20hz", "right-upcall", "whistle"], 48000, 2, 30, 45),
    (["fin-20hz"], 2000, 1, 180, 0),
]


def measure(folder: Path, detectors: list[str], rate_hz: int, channels: int, minutes: int, speed: int) -> str:
    path, rng = folder / "noise.wav", np.random.default_rng(0)
    with soundfile.SoundFile(path, "w", rate_hz, channels, "PCM_16") as sound:
        for _ in range(minutes):
            sound.write(0.01 * rng.standard_normal((60 * rate_hz, channels), np.float32))
    source = {"name": "sea", "kind": "files", "paths": [path], "speed": speed, "detectors": detectors}
    tables = {"station": "bench", "data_dir": folder / "watch", "source": [source], "http": {"port": 0}}
    config = Config.model_validate({**tables, "zmq": {"bind": f"ipc://{folder}/zmq"}})
    began_s, spent_s, first_s = [], [], []

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            first = isinstance(args[0], Trials) and not args[0].curve
            start_s = time.thread_time()
            result = method(*args)
            (first_s if first else spent_s).append(time.thread_time() - start_s)
            return result

        return call

    with (
        patch.object(Ear, "listen", timed(Ear.listen)),
        patch.object(Trials, "measure", timed(Trials.measure)),
    ):
        asyncio.run(keep_watch(config, asyncio.Event(), lambda _: began_s.append(time.process_time())))
    total_s = time.process_time() - began_s[0] - sum(first_s)
    share = sum(spent_s) / total_s
    return (
        f"{channels} x {rate_hz} Hz, {minutes} min at speed {speed}: {share:.1%} of {total_s:.1f} s, "
        f"goal under {GOAL:.0%} {'met' if share < GOAL else 'MISSED'}; "
        f"the first trials took {sum(first_s):.1f} s more"
    )


def run() -> Iterator[str]:
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            yield measure(Path(folder), *case)
