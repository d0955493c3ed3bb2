"""The F0 tracker's accuracy, and `contour` against a base-size Wav2Vec2. All the whistles are simulated."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from benchmarks import pods
from benchmarks.harness import Row, race
from monitord.detect.pitch import track
from monitord.detect.voices import CONTOUR_STEP_S, sing
from monitord.detect.whistle_types import UNKNOWN
from monitord.offline.openwhistle import representations, tasks
from monitord.offline.openwhistle.inputs import open_inputs
from monitord.offline.openwhistle.labelling import label_inputs
from monitord.offline.openwhistle.probes import exported, probe
from monitord.offline.openwhistle.resampling import resample

WHISTLES = 210

Singer = Callable[[np.ndarray, float, Generator], np.ndarray]


def steady(contour_hz: np.ndarray, rate_hz: float, rng: Generator) -> np.ndarray:
    return pods.whistle(contour_hz, rate_hz, rng, fades=False)


def echoing(contour_hz: np.ndarray, rate_hz: float, rng: Generator) -> np.ndarray:
    return pods.reverberant(pods.whistle(contour_hz, rate_hz, rng), rate_hz, rng)


def crossed(contour_hz: np.ndarray, rate_hz: float, rng: Generator) -> np.ndarray:
    """By a sweep that is 1 to 6 dB fainter, and from half as long to as long."""
    wave, points = steady(contour_hz, rate_hz, rng), round(len(contour_hz) * rng.uniform(0.5, 1))
    first = rng.integers(len(contour_hz) - points + 1)
    sweep_hz = np.linspace(-1, 1, points) * rng.choice([-1, 1]) * rng.uniform(1500, 4000)
    other = sing(contour_hz[first + points // 2] + sweep_hz, np.ones(points), np.ones(1), rate_hz)
    under = wave[round(first * CONTOUR_STEP_S * rate_hz) :][: len(other)]
    under += other[: len(under)] * 10 ** (rng.uniform(-6, -1) / 20)
    return wave


def accuracy(contours: list[np.ndarray], noises: list[pods.Noise], singer: Singer, snr_db: float) -> float:
    rng, right = np.random.default_rng(0), []
    for number, contour_hz in enumerate(contours):
        noise = noises[number % len(noises)]
        wave, margin = singer(contour_hz, noise.rate_hz, rng), round(10 * CONTOUR_STEP_S * noise.rate_hz)
        found = track(pods.in_noise(wave, contour_hz, noise, snr_db, rng, margin), noise.rate_hz)
        right.append(abs(found.f0_hz[10:][: len(contour_hz)] / contour_hz - 1) < 0.02)
    return 100 * np.concatenate(right).mean()


def named(contours: list[tuple[str, np.ndarray]], noises: list[pods.Noise], new: set[str]) -> str:
    """The probe's accuracy, and what it says live of the test whistles and of types that it never saw."""
    made, cache = (
        pods.sessions(contours, noises, (0, 20), np.random.default_rng(1)),
        representations.Cache(None),
    )
    with tempfile.TemporaryDirectory() as folder:
        labels, inputs = pods.write_set(Path(folder), made), open_inputs(folder)
        labelling = label_inputs(inputs, labels)
        known = replace(labelling, typed=[clip for clip in labelling.typed if clip.label not in new])
        task = tasks.classification(inputs, known)
        vectors, _ = representations.embed(representations.load("contour"), task.clips, cache)
        outcome = probe(task, vectors)
        live, test = exported(task, vectors, outcome.model), [task.clips[row] for row in task.rows("test")]
        said = [live.name(*clip.read())[0] for clip in test]
        strange = [live.name(*clip.read())[0] == UNKNOWN for clip in labelling.typed if clip.label in new]
    right = np.mean([name == clip.label for name, clip in zip(said, test, strict=True)])
    return (
        f"accuracy {outcome.scores['accuracy']:.1f} % of {len(test)}; live, {right:.0%} right and "
        f"{said.count(UNKNOWN) / len(said):.0%} unknown"
    ) + (f"; of {len(strange)} of new types, {np.mean(strange):.0%} unknown" if new else "")


def speed(clips: list[np.ndarray], rate_hz: float) -> Iterator[Row]:
    """Weights do not change the time, so none are fetched. The peer's resampling is not counted."""
    import torch
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    model = Wav2Vec2Model(Wav2Vec2Config()).eval()
    fed = {
        hz: [torch.from_numpy(resample(clip, rate_hz, hz))[None] for clip in clips] for hz in (16_000, 44_100)
    }
    entrants = {f"Wav2Vec2 at {hz / 1000:g} kHz": lambda hz=hz: list(map(model, fed[hz])) for hz in fed}
    with torch.inference_mode():
        peers = race(entrants, rounds=1)
    (ours,) = race({"ours": lambda: [representations.contour(clip, rate_hz) for clip in clips]}).values()
    case = f"contour, {len(clips)} whistles, {sum(map(len, clips)) / rate_hz:.1f} s"
    yield from (Row(case, ours.seconds, name, peer.seconds, 100) for name, peer in peers.items())


def run() -> Iterator[Row | str]:
    if not pods.CONTOURS.is_dir():
        yield "left out: the real contours and noise are not here"
        return
    rng, noises = np.random.default_rng(0), pods.real_noises()
    # The tracker was tuned on the contours with even numbers.
    usable = [hz for _, hz in pods.real_contours()[1::2] if 40 < len(hz) < 400 and hz.max() < 21_000]
    contours = [usable[index] for index in rng.choice(len(usable), WHISTLES, replace=False)]
    cases = [(steady, 10), (echoing, 10), (crossed, 10), (steady, 0), (steady, -5)]
    for singer, snr_db in cases:
        share = accuracy(contours, noises, singer, snr_db)
        yield f"F0 within 2 %, {singer.__name__}, {snr_db} dB in band: {share:.1f} % of frames"
    plain = [(name, pods.plain_shape(name, rng)) for name in pods.SHAPES for _ in range(2 * len(noises))]
    yield f"Six plain shapes at random pitch: {named(plain, noises, set())}"
    typed = pods.typed_contours()
    new = set(sorted({name for name, _ in typed})[::4])
    yield f"DOLPHINFREE types, less {len(new)}: {named(typed, noises, new)}"
    usual = [noise for noise in noises if noise.rate_hz == 48_000][:8]
    made = pods.sessions([("", hz) for hz in contours[:8]], usual, (0, 20), rng)
    yield from speed([samples for _, clips in made for _, samples in clips], 48_000)
