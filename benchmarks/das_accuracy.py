"""The figures of docs/das.md: `python -m benchmarks.das_accuracy [MINUTES]`, for each kind of scene."""

import sys
from collections import Counter
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from benchmarks import cables
from benchmarks.harness import DATA
from monitord.cli.output import print_table
from monitord.detect.base import Call
from monitord.detect.presets import lookup, resolve
from monitord.pipeline.search import find_calls
from monitord.stream.blocks import Format

SEED = 200
WITHIN_M = 250


def calls_in(samples: np.ndarray, rate_hz: int, along_m: np.ndarray) -> list[Call]:
    fmt = Format(Fraction(rate_hz), len(along_m), "float32", medium="fibre", positions_m=tuple(along_m))
    return find_calls(np.ascontiguousarray(samples.T), fmt, resolve(lookup("fin-20hz"), fmt))


def measure(
    minutes: int,
    score: float = 0.3,
    at_once: int = 1,
    disturb: Callable[..., None] | None = None,
    records: list[np.ndarray] | None = None,
) -> list[object]:
    count, false, errors, aside = 0, 0, [], Counter[str]()
    for minute in range(minutes):
        rng = np.random.default_rng([SEED, minute, at_once, round(100 * score), bool(disturb)])
        noise = cables.real_noise(rng, records[minute % len(records)]) if records else cables.made_noise(rng)
        if disturb:
            disturb(noise, rng)
        whales = cables.whales(rng, at_once)
        for whale in whales:
            cables.add_call(noise, whale, score, rng)
        calls = calls_in(noise, cables.RATE_HZ, cables.ALONG_M)
        alerts = [call for call in calls if not call.set_aside]
        aside.update(call.set_aside for call in calls if call.set_aside)
        for whale in whales:
            for call in alerts:
                place, late_s = call.details, call.start_frame / cables.RATE_HZ - whale.time_s
                along_m, across_m = (
                    place["position_m"] - whale.position_m,
                    place.get("offset_m", 0) - whale.offset_m,
                )
                if abs(late_s) < 1 and abs(along_m) <= WITHIN_M:
                    errors.append((along_m, across_m, along_m / place["position_error_m"]))
                    alerts.remove(call)
                    break
        count, false = count + len(whales), false + len(alerts)
    row: list[object] = [f"{len(errors)}/{count}", false, aside.total()]
    if not errors:
        return [*row, "", "", ""]
    along, across, stated = np.abs(errors).T
    return [
        *row,
        *(f"{np.median(m):.0f} / {m.max():.0f}" for m in (along, across)),
        f"{np.mean(stated <= 2):.0%}",
    ]


def main(minutes: int) -> None:
    scenes: dict[str, dict] = {
        "one whale": {},
        "one whale at 0.2": {"score": 0.2},
        "one whale at 0.9": {"score": 0.9},
        "two at once": {"at_once": 2},
        "among knocks": {"disturb": cables.add_knocks},
        "among noisy stretches": {"disturb": cables.add_noisy_stretches},
        "noise alone": {"at_once": 0},
    }
    if records := cables.fibre_records():
        scenes |= {"in real fibre noise": {"records": records}}
        scenes |= {"real fibre noise alone": {"records": records, "at_once": 0}}
    heads = ["Scene", "Placed", "Other alerts", "Set aside", "Along, m", "Offset, m", "Within 2 errors"]
    print_table(heads, [[name, *measure(minutes, **scene)] for name, scene in scenes.items()])
    for path in DATA.glob("das/earthquake/*.npy"):
        for spacing_m in (2, 8, 10, 32):
            calls = calls_in(np.load(path), 100, np.arange(500.0) * spacing_m)
            print(f"earthquake at {spacing_m} m:", dict(Counter(call.set_aside or "ALERT" for call in calls)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
