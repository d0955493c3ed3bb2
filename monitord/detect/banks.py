"""Template detectors: from a bank and a format to the criterion, and from that to the detector."""

import io
import math
from dataclasses import asdict
from fractions import Fraction

import numpy as np

from monitord.detect.base import Criterion, Detector, require_rate
from monitord.detect.matching import TEMPLATES
from monitord.detect.peaks import ChannelDetector
from monitord.detect.repertoire import BANKS
from monitord.detect.spec import ArraySettings, DetectorSettings
from monitord.stream.blocks import Format
from monitord.stream.whiten import Whitening


def criterion_for(spec: DetectorSettings, fmt: Format, array: ArraySettings) -> Criterion:
    bank = BANKS[spec.preset or ""]
    require_rate(spec.name, bank.band_hz, bank.least_rate_hz, fmt)
    rate_hz = min(fmt.rate_hz, Fraction(bank.rate_hz))
    templates = bank.templates(float(rate_hz), False)
    segment = 16 * round(0.04 * rate_hz * (1 if bank.kind == "pulse" else 3))
    hop = segment // 2
    band_hz = (9.0, 0.46 * float(rate_hz))
    young = 8 if bank.kind == "pulse" else 48
    whitening = Whitening(band_hz, segment, hop, 4 * hop, 96 * hop, 16 * hop, young * hop)
    freedom = 2 * (band_hz[1] - band_hz[0]) * bank.seconds
    stored = io.BytesIO()
    np.save(stored, templates.astype("<f4"))
    settings = {
        "version": 1,
        "bank": spec.preset,
        "species": spec.species or bank.species,
        "threshold": spec.threshold or round(math.sqrt(-math.expm1(-(6.2**2) / freedom)), 3),
        "band_hz": list(bank.band_hz),
        "rate_hz": str(rate_hz),
        "whitening": asdict(whitening) | {"band_hz": list(band_hz)},
        "level_reach": round(0.08 * rate_hz),
        "reach_s": 0.9 if bank.kind == "pulse" else 15.0,
        "eager": True,
    }
    return Criterion(spec.name, "template", settings, {TEMPLATES: stored.getvalue()})


def detector_for(
    criterion: Criterion, fmt: Format, start_frame: int = 0, exhaustive: bool = False
) -> Detector:
    return ChannelDetector(criterion, fmt, start_frame, exhaustive)


def example_calls(criterion: Criterion, rate_hz: float, rng: np.random.Generator) -> np.ndarray:
    """One call of the detector's species, varied at random, at unit RMS."""
    call = BANKS[criterion.settings["bank"]].example(float(rate_hz), rng)
    return call / np.sqrt(np.mean(call**2))
