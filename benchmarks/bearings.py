"""Bearings on a simulated line of four, through the real detectors: `python -m benchmarks.bearings`."""

import numpy as np

from monitord.cli.output import print_table
from monitord.detect.presets import lookup, resolve
from monitord.detect.spec import ArraySettings
from monitord.pipeline.search import find_calls
from monitord.sources.simulated import SimulatedSettings

SNR_DB = 10
CALLS = 60
CASES = [
    # detector, call, rate_hz, seconds between calls, spacing_m
    ("whistle", "whistle", 48000, 2, 0.5),
    ("whistle", "whistle", 48000, 2, 5),
    ("right-upcall", "upcall", 2000, 8, 10),
    ("fin-20hz", "fin", 250, 15, 25),
    ("fin-20hz", "fin", 250, 15, 75),
]


def measure(name, kind, rate_hz, every_s, spacing_m):
    truths = np.random.default_rng(0).uniform(20, 160, CALLS)
    calls = [
        {"kind": kind, "at_s": every_s * (number + 1), "snr_db": SNR_DB, "bearing_deg": bearing}
        for number, bearing in enumerate(truths)
    ]
    scene = SimulatedSettings(rate_hz=rate_hz, channels=4, spacing_m=spacing_m, calls=calls)
    fmt = scene.format()
    array = ArraySettings(elements_m=[(-spacing_m * index, 0, 0) for index in range(4)])
    samples = scene.sea().samples(0, fmt.frames(every_s * (CALLS + 1)))
    found = [
        call for call in find_calls(samples, fmt, resolve(lookup(name), fmt, array)) if not call.set_aside
    ]
    placed = [call for call in found if "bearing_deg" in call.details]
    numbers = [round(fmt.seconds(call.start_frame) / every_s) - 1 for call in placed]
    errors = np.abs([call.details["bearing_deg"] for call in placed] - truths[numbers])
    stated = np.array([call.details["bearing_error_deg"] for call in placed])
    return [
        name,
        spacing_m,
        f"{len(found)} / {len(placed)}",
        f"{np.median(errors):.1f}",
        f"{errors.max():.1f}",
        f"{np.mean(errors <= 3):.0%}",
        f"{np.median(stated):.1f}",
        f"{np.mean(errors <= stated):.0%}",
    ]


if __name__ == "__main__":
    print(f"{CALLS} calls at {SNR_DB} dB in band, from 20 to 160 degrees")
    header = ["detector", "spacing_m", "alerts / placed", "median", "worst", "within 3", "stated", "covered"]
    print_table(header, (measure(*case) for case in CASES))
