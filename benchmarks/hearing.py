"""Predicted against observed recall: `python -m benchmarks.hearing [DETECTOR...]`.

The prediction is the `hearing` record that the daemon would publish after three minutes of a real noise
recording. Real calls are then mixed into the same noise at that record's levels, and counted.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA
from monitord.cli.output import print_table
from monitord.detect.hearing import Copy, run_trials
from monitord.detect.presets import lookup, resolve
from monitord.offline.evaluate.study import Study
from monitord.offline.evaluate.trial import Trial, find_recordings
from monitord.pipeline.ears import Ear, Limits
from monitord.pipeline.search import find_calls
from monitord.pipeline.station import Progress
from monitord.sources.catalogue import read_whole
from monitord.stream.blocks import Block
from monitord.stream.epoch import Anchor, Epoch

LOW_NOISE = [
    "baleen/dclde2013/GSC_2000-05-19_00-15-00.flac",
    "baleen/dclde2013/GSC_2000-05-23_00-00-00.flac",
    "baleen/mbari-mars/MARS-20150910T000000Z-2kHz.wav",
    "whistles/sanctsound-mp3/MB02_03_CruiseShip_20190927T002033Z.mp3",
]
HIGH_NOISE = [
    "whistles/sanctsound-mp3/FK03_01_soundscape_20190324T000934Z.mp3",
    "whistles/sanctsound-mp3/MB01_05_soundscape_20200421T081945Z.mp3",
    "whistles/sanctsound-mp3/OC03_02_rain_20191106T160341Z_30dBgain.mp3",
    "whistles/sanctsound-mp3/SB01_01_soundscape_20181202T050337Z.mp3",
]
CASES = {
    "fin-20hz": (LOW_NOISE, ["baleen/dclde2013/labels_model.csv", "baleen/sanctsound/labels_model.csv"]),
    "right-upcall": (LOW_NOISE, ["baleen/dclde2013/labels.csv"]),
    "whistle": (HIGH_NOISE, ["whistles/osekit/labels_model.csv", "whistles/sanctsound/labels_model.csv"]),
}
SECONDS = 180
CALLS_A_LEVEL = 50


def predict(samples, fmt, criterion, real):
    """The record after a measurement at the end of each half minute."""
    ear, epoch = Ear(Limits(0, 18)), Epoch("noise", 0, fmt, [Anchor(0, None, 0)])
    ear.trials.real_calls.extend((0, call.start_frame, call.end_frame) for call in real)
    for start in range(0, len(samples), fmt.frames(30)):
        end = min(start + fmt.frames(30), len(samples))
        ear.listen(epoch, criterion, Block(samples[start:end], start))
        ear.trials.measure(Progress(epoch, [criterion], end, end, end, lambda a, b: samples[a:b]), bool)
    return ear.listen(epoch, criterion, Block(samples[-fmt.frames(24) :], len(samples)))[-1]


def observe(copy, busy, draw, level_db, rng):
    trials = []
    while len(trials) < CALLS_A_LEVEL:
        trials += run_trials(copy, level_db, np.zeros, rng, busy, draw=draw)
    return np.mean([heard for _, heard in trials])


def compare(name):
    noises, tables = CASES[name]
    study = Study(Trial(lookup(name)), find_recordings([DATA / noises[0]]))
    draw, rng, rows = study.real_calls([DATA / table for table in tables]), np.random.default_rng(0), []
    for noise in noises:
        capture = read_whole(DATA / noise)
        fmt, samples = capture.format, capture.samples[: capture.format.frames(SECONDS)]
        criterion = resolve(lookup(name), fmt)
        real = [call for call in find_calls(samples, fmt, criterion) if not call.set_aside]
        record = predict(samples, fmt, criterion, real)
        busy = [(fmt.seconds(call.start_frame), fmt.seconds(call.end_frame)) for call in real]
        copy = Copy.of(samples, fmt, range(1), criterion)
        # From 6 dB below the level heard 90 % of the time to 3 dB above it.
        levels = list(zip(record.levels_db, record.recall, strict=True))[3:7]
        rows.append([(predicted, observe(copy, busy, draw, level, rng)) for level, predicted in levels])
        yield [name, Path(noise).name[:24], *(f"{p:.0%} / {o:.0%}" for p, o in rows[-1]), record.trials]
    predicted, observed = np.array(rows).T
    pooled = (
        f"{p:.0%} / {o:.0%}" for p, o in zip(predicted.mean(axis=1), observed.mean(axis=1), strict=True)
    )
    yield [name, f"all, of {len(draw.calls)} real calls", *pooled, None]


def main(names):
    header = ["predicted / observed", "noise", "-6 dB", "-3 dB", "level_db", "+3 dB", "trials"]
    print_table(header, [row for name in names or CASES for row in compare(name)])


if __name__ == "__main__":
    main(sys.argv[1:])
