"""What the readers of distributed acoustic sensing (DAS) share."""

import math
from fractions import Fraction

import numpy as np

from monitord.errors import InputError
from monitord.sources.recording import MAX_STRETCHES, Stretch
from monitord.stream.blocks import MAX_CHANNELS, SAMPLE_TYPES, Format

# Interrogators stamp files to the microsecond, but some take the stamp from a computer's clock.
TICK_S = 0.02
MAX_CABLE_M = 5e6

_WIDER = {"int8": "int16", "uint8": "int16", "uint16": "int32", "uint32": "int64", "float16": "float32"}
_METRES = {
    **dict.fromkeys(("", "m", "meter", "metre"), 1.0),
    **dict.fromkeys(("km", "kilometer", "kilometre"), 1e3),
    **dict.fromkeys(("ft", "foot", "feet"), 0.3048),
    "cm": 0.01,
    "mm": 0.001,
}


def exact_rate(step_s: float) -> Fraction:
    """The rate that a rounded step stands for, so that all the files of one recording agree on it."""
    if not (math.isfinite(step_s) and step_s > 1e-12):
        raise InputError(f"a time step of {step_s:g} s")
    rate_hz = Fraction(1 / step_s)
    simple = (rate_hz.limit_denominator(denominator) for denominator in (1, 16))
    return next((r for r in simple if abs(r - rate_hz) <= 2e-5 * rate_hz), rate_hz.limit_denominator(1000))


def metres(unit: str) -> float:
    if (factor := _METRES.get(unit.strip().lower().removesuffix("s"))) is None:
        raise InputError(f"distances in {unit!r}; the units read are mm, cm, m, km and ft")
    return factor


def evenly(start_m: float, step_m: float, channels: int) -> np.ndarray:
    if channels > MAX_CHANNELS:
        raise InputError(f"{channels} channels; the limit is 1 to {MAX_CHANNELS:,}")
    if not math.isfinite(start_m + step_m * channels):
        raise InputError("its distances are not numbers")
    return start_m + step_m * np.arange(channels)


def fibre_format(
    rate_hz: Fraction, channels: int, dtype: np.dtype, positions_m: np.ndarray | None, scale: float = 1.0
) -> Format:
    if positions_m is not None and (positions_m.shape != (channels,) or not np.isfinite(positions_m).all()):
        raise InputError(f"its distances do not fit its {channels} channels")
    if positions_m is not None and channels and np.ptp(positions_m) > MAX_CABLE_M:
        raise InputError(
            f"a cable of {np.ptp(positions_m) / 1e3:,.0f} km; the limit is {MAX_CABLE_M / 1e3:,.0f} km"
        )
    if not (math.isfinite(scale) and scale):
        raise InputError(f"a scale of {scale:g}")
    name = dtype.name if dtype.name in SAMPLE_TYPES else _WIDER.get(dtype.name, dtype.name)
    positions = None if positions_m is None else tuple(positions_m.astype(float).round(6).tolist())
    return Format(rate_hz, channels, name, scale, medium="fibre", positions_m=positions)


def timeline(times_ns: np.ndarray) -> tuple[Fraction, tuple[Stretch, ...]]:
    """The rate and the unbroken stretches of a recording that gives the time of every frame."""
    if len(times_ns) < 2:
        raise InputError("it holds fewer than two frames")
    steps_ns = np.diff(times_ns)
    usual_ns = np.median(steps_ns)
    jumps = np.abs(steps_ns - usual_ns) > 0.5 * usual_ns
    if jumps.all() or jumps.sum() > MAX_STRETCHES:
        raise InputError("its frames are not evenly spaced in time")
    frames = [0, *(np.flatnonzero(jumps) + 1).tolist()]
    stretches = tuple(Stretch(frame, int(times_ns[frame])) for frame in frames)
    return exact_rate(steps_ns[~jumps].mean() / 1e9), stretches
