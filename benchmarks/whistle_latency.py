"""From a whistle's last sample to its alert at a ZeroMQ subscriber, through a running daemon.

The samples are sent at 96 kHz in real time, in blocks of 20 ms, and the archive is on. These are wall times.
"""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import zmq

from benchmarks.harness import check
from monitord.detect.voices import envelope, sing, whistle_contour
from tests.publishers import FramePublisher
from tests.watches import Watch

RATE_HZ = 96_000
BLOCK_FRAMES = RATE_HZ // 50
WHISTLES = 100
LEAD_S = 10
GOAL_S = 0.5


def sea(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The samples, and the frame at which each whistle ends."""
    pieces = [np.zeros(LEAD_S * RATE_HZ)]
    for _ in range(WHISTLES):
        contour_hz = whistle_contour(rng)[:100]
        whistle = sing(contour_hz, envelope(rng, len(contour_hz)), np.ones(1), RATE_HZ)
        pieces += [0.04 * whistle, np.zeros(round(rng.uniform(0.5, 0.6) * RATE_HZ))]
    samples = np.concatenate([*pieces, np.zeros(2 * RATE_HZ)])
    samples += 0.01 * rng.standard_normal(len(samples))
    return samples.astype(np.float32)[:, None], np.cumsum([len(piece) for piece in pieces])[1::2]


def alerts(samples: np.ndarray, folder: Path) -> Iterator[tuple[int, float]]:
    """Each alert's first frame, and when it came, in seconds after the stream's first sample."""
    with FramePublisher(RATE_HZ) as sender, zmq.Context.instance().socket(zmq.SUB) as subscriber:
        source = {"name": "towed", "kind": "zmq", "address": sender.address, "detectors": ["whistle"]}
        watch = Watch(folder, source)
        subscriber.subscribe("monitord/test/detection")
        subscriber.connect(watch.address)
        with watch.running():
            sender.wait_for_subscriber()
            start_s = time.monotonic()
            for end in range(BLOCK_FRAMES, len(samples), BLOCK_FRAMES):
                while subscriber.poll(max(0, 1000 * (start_s + end / RATE_HZ - time.monotonic()))):
                    yield (
                        json.loads(subscriber.recv_multipart()[1])["start_frame"],
                        time.monotonic() - start_s,
                    )
                sender.send(samples[end - BLOCK_FRAMES : end])


def run() -> Iterator[str]:
    samples, ends = sea(np.random.default_rng(0))
    with TemporaryDirectory() as folder:
        # Of a whistle that is alerted in parts, the last part counts.
        came_s = {ends.searchsorted(frame): at_s for frame, at_s in alerts(samples, Path(folder))}
    waits_s = [came_s[number] - end / RATE_HZ for number, end in enumerate(ends) if number in came_s]
    check(len(waits_s) >= 0.8 * WHISTLES, f"only {len(waits_s)} of {WHISTLES} whistles were alerted")
    median_s, tail_s = np.quantile(waits_s, [0.5, 0.99])
    yield (
        f"{len(waits_s)} simulated whistles: median {median_s:.3f} s, 99th percentile {tail_s:.3f} s, "
        f"goal {GOAL_S:g} s {'met' if tail_s <= GOAL_S else 'MISSED'}"
    )
