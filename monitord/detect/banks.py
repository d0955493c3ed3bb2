"""Template detectors: from a bank or a user's clips to the criterion, and from that to the detector."""

import io
import json
import math
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from monitord.detect.base import Criterion, Detector, require_rate
from monitord.detect.cable import COMPLETE_FOR, CableDetector, JoinRules
from monitord.detect.common import common_rules
from monitord.detect.judge import Judge
from monitord.detect.layout import Layout
from monitord.detect.matching import LOW_HZ, TEMPLATES, templates_of
from monitord.detect.moveout import StackRules
from monitord.detect.peaks import PeakDetector
from monitord.detect.pulses import PulseJudge, PulseRules
from monitord.detect.repertoire import BANKS, SIGMAS
from monitord.detect.spec import ArraySettings, DetectorSettings
from monitord.detect.stretches import StretchRules
from monitord.detect.strum import StrumRules
from monitord.detect.tones import ToneJudge, ToneRules
from monitord.detect.votes import VoteRules
from monitord.detect.whitening import Whitening
from monitord.errors import UsageError
from monitord.sieve import MAX_LENGTH
from monitord.stream.blocks import Format

CABLE_SIGMAS = 3.3
_TILE = 256
_CABLE_TILE = 440
"""Fills one of SIEVE's transforms with the fin bank."""
_MOST_STRIDE = 10
_PULSE_S = 3.0
_SPREAD_M = 20_000.0
_UNPLACED_REACH_S = 2.5
"""On a fibre of unknown length, a call takes a while to pass all channels."""
TOP = 0.46
"""The share of the working rate that whitening reaches up to."""
_OWN_FREEDOM = 150
_OWN_LEAST_THRESHOLD = 0.3


@dataclass(frozen=True)
class _Search:
    templates: np.ndarray
    rate_hz: Fraction
    species: str
    band_hz: tuple[float, float]
    reach_s: float
    rules: PulseRules | ToneRules | None
    sigmas: float = SIGMAS
    stride: int = 1
    """The whitening filter runs at this multiple of `rate_hz`, and decimates."""
    strum: StrumRules | None = None

    @property
    def seconds(self) -> float:
        return self.templates.shape[1] / float(self.rate_hz)

    def whitened_hz(self, segment: int) -> tuple[float, float]:
        return max(LOW_HZ, 1.5 * float(self.rate_hz) / segment), TOP * float(self.rate_hz)

    def freedom(self, segment: int) -> float:
        """The independent samples in a window of whitened noise."""
        low_hz, high_hz = self.whitened_hz(segment)
        return 2 * (high_hz - low_hz) * self.seconds

    def lone_score(self, segment: int, channels: int) -> float:
        """What noise reaches on none of so many channels. A user's templates have no rules to lean on."""
        score = quiet_score(self.sigmas, self.freedom(segment), channels)
        return score if self.rules else max(score, _OWN_LEAST_THRESHOLD)


def criterion_for(spec: DetectorSettings, fmt: Format, array: ArraySettings) -> Criterion:
    fibre = {"spacing_m": array.spacing_m, "route": array.cable, "sound_speed_m_s": array.sound_speed_m_s}
    layout = Layout.of(fmt, fibre) if fmt.medium == "fibre" else None
    long_cable = bool(layout and layout.shows_moveout)
    search = _own_search(spec, fmt) if spec.templates else _built_in_search(spec, fmt, long_cable)
    # A long tone cannot be timed finely enough for its moveout to show.
    if layout and long_cable and search.seconds <= _PULSE_S:
        method = _by_moveout(search, spec.threshold, layout)
    else:
        method = _by_peaks(search, spec.threshold, fmt, layout)
    settings: dict[str, Any] = {
        "version": 1,
        "bank": spec.preset,
        "species": spec.species or search.species,
        "band_hz": search.band_hz,
        "rate_hz": str(search.rate_hz),
        **({"fibre": fibre} if fmt.medium == "fibre" else {}),
        **method,
    }
    stored = io.BytesIO()
    np.save(stored, search.templates.astype("<f4"))
    return Criterion(spec.name, "template", json.loads(json.dumps(settings)), {TEMPLATES: stored.getvalue()})


def detector_for(
    criterion: Criterion, fmt: Format, start_frame: int = 0, exhaustive: bool = False
) -> Detector:
    layout = Layout.of(fmt, criterion.settings["fibre"]) if "fibre" in criterion.settings else None
    if layout and "moveout" in criterion.settings:
        return CableDetector(criterion, fmt, start_frame, exhaustive, layout)
    return PeakDetector(criterion, fmt, start_frame, exhaustive, _judge(criterion), layout)


def example_calls(criterion: Criterion, rate_hz: float, rng: np.random.Generator) -> np.ndarray:
    """One call of the detector's species, varied at random, at unit RMS. Of a user's templates, any one."""
    if bank := criterion.settings["bank"]:
        call = BANKS[bank].example(float(rate_hz), rng)
    else:
        import soxr

        template = np.trim_zeros(rng.choice(templates_of(criterion)))
        call = soxr.resample(template, float(Fraction(criterion.settings["rate_hz"])), float(rate_hz))
    return call / np.sqrt(np.mean(call**2))


def _built_in_search(spec: DetectorSettings, fmt: Format, cable: bool) -> _Search:
    bank = BANKS[spec.preset or ""]
    if spec.band_hz:
        raise UsageError(f"detector {spec.name!r}: the band of {spec.preset} is fixed; remove band_hz")
    require_rate(spec.name, bank.band_hz, bank.least_rate_hz, fmt)
    rate_hz, stride = min(fmt.rate_hz, Fraction(bank.rate_hz)), 1
    if cable and bank.seconds <= _PULSE_S:
        # Half the rate costs half, and the cable's many channels make up for the narrower reference.
        stride = max(fmt.rate_hz // (bank.rate_hz // 2), 1)
        rate_hz, stride = (fmt.rate_hz / stride, stride) if stride <= _MOST_STRIDE else (rate_hz / 2, 2)
    templates = bank.templates(float(rate_hz), cable)
    return _Search(
        templates,
        rate_hz,
        bank.species,
        bank.band_hz,
        bank.reach_s,
        bank.rules,
        bank.sigmas,
        stride,
        bank.strum,
    )


def _own_search(spec: DetectorSettings, fmt: Format) -> _Search:
    from monitord.detect.clips import as_templates, read_clips

    clips = read_clips(spec.templates, spec.band_hz)
    band_hz = min(clip.band_hz[0] for clip in clips), max(clip.band_hz[1] for clip in clips)
    require_rate(spec.name, band_hz, 2 * band_hz[1], fmt)
    seconds = max(clip.seconds for clip in clips)
    # A score says little unless the window holds many more independent samples than the call fills.
    rate_hz = min(fmt.rate_hz, Fraction(100 * math.ceil(max(4 * band_hz[1], _OWN_FREEDOM / seconds) / 100)))
    if seconds * rate_hz > MAX_LENGTH:
        raise UsageError(
            f"detector {spec.name!r}: templates that reach {band_hz[1]:g} Hz can be "
            f"{MAX_LENGTH / float(rate_hz):.1f} s long at most; shorten them or give a lower band_hz"
        )
    return _Search(
        as_templates(clips, float(rate_hz)), rate_hz, spec.species or spec.name, band_hz, seconds, None
    )


def _by_peaks(search: _Search, threshold: float | None, fmt: Format, layout: Layout | None) -> dict[str, Any]:
    """Each call must be clear on one channel. Memory is many calls long, so that none passes for noise."""
    rate_hz, long = float(search.rate_hz), search.seconds > _PULSE_S
    segment = min(16 * math.ceil(rate_hz * (1.28 if long else 0.64) / 16), 256)
    hop = max(segment // 2, 16 * round(rate_hz * min(search.seconds, 4) / 64))
    whitening = Whitening(
        search.whitened_hz(segment), segment, hop, 4 * hop, 96 * hop, 16 * hop, (48 if long else 8) * hop
    )
    spread = fmt.channels - 1 if fmt.medium == "fibre" else 0
    if layout:
        spread = min(spread, int(_SPREAD_M / np.ptp(layout.positions_m) * fmt.channels))
    settings = {
        "threshold": threshold or search.lone_score(segment, fmt.channels if spread else 1),
        "whitening": asdict(whitening),
        "level_reach": min(round(0.08 * rate_hz), 32),
        "bin": min(_power_of_two(search.seconds * rate_hz / 32), _TILE),
        "tile": max(_power_of_two(search.seconds * rate_hz), _TILE) if long else _TILE,
        "reach_s": max(search.reach_s, _UNPLACED_REACH_S) if spread and not layout else search.reach_s,
        "spread": spread,
        "eager": not long,
    }
    if search.rules:
        settings["pulse" if isinstance(search.rules, PulseRules) else "tone"] = asdict(search.rules)
    if search.strum and fmt.medium == "water":
        settings["strum"] = asdict(search.strum)
    return settings


def _by_moveout(search: _Search, threshold: float | None, layout: Layout) -> dict[str, Any]:
    """Matches only nominate, so the threshold is low and the whitening coarse and cheap."""
    rate_hz = float(search.rate_hz)
    segment = min(16 * math.ceil(rate_hz * 0.32 / 16), 128)
    hop = 2 * max(segment, 16 * round(rate_hz * 0.32 / 16))
    band_hz, stride, hop = search.whitened_hz(segment), search.stride, hop * search.stride
    whitening = Whitening(band_hz, segment * stride, hop, 8 * hop, 32 * hop, 12 * hop, 6 * hop, stride)
    freedom = search.freedom(segment)
    threshold = threshold or noise_threshold(CABLE_SIGMAS, freedom)
    tail = (1 - threshold**2) ** (freedom / 2)
    tries = 0.23 * (search.band_hz[1] - search.band_hz[0]) * len(search.templates) ** 0.7
    bin_frames = min(_power_of_two(0.08 * rate_hz), _TILE)
    moveout = {
        "complete_for": COMPLETE_FOR,
        "freedom": round(freedom, 1),
        "noise_occupancy": round(min(max(tries * tail, 0.002), 0.3), 4),
        "votes": asdict(VoteRules()),
        "stack": asdict(StackRules(search.lone_score(segment, 1), clear_curve=1.7, offset_doubt=0.06)),
        "join": asdict(JoinRules()),
        "stretches": asdict(StretchRules()),
    }
    if common := common_rules(layout.positions_m, whitening, rate_hz * stride):
        moveout["common"] = asdict(common)
    return {
        "threshold": threshold,
        "whitening": asdict(whitening),
        "level_reach": 0,
        "bin": bin_frames,
        "tile": _CABLE_TILE // bin_frames * bin_frames,
        "eager": False,
        "moveout": moveout,
    }


def _power_of_two(near: float) -> int:
    return 1 << max(round(math.log2(near)), 0)


def quiet_score(sigmas: float, freedom: float, channels: int) -> float:
    """What noise reaches on any of so many channels as rarely as it reaches `sigmas` on one."""
    return noise_threshold(math.sqrt(sigmas**2 + 2 * math.log(channels)), freedom)


def noise_threshold(sigmas: float, freedom: float) -> float:
    """The score that noise with this many degrees of freedom reaches as rarely as a normal tail."""
    return round(math.sqrt(-math.expm1(-(sigmas**2) / freedom)), 3)


def _judge(criterion: Criterion) -> Judge:
    settings = criterion.settings
    common = templates_of(criterion), float(Fraction(settings["rate_hz"])), settings["level_reach"]
    if "pulse" in settings:
        strum = StrumRules(**settings["strum"]) if "strum" in settings else None
        return PulseJudge(*common, PulseRules(**settings["pulse"]), strum)
    if "tone" in settings:
        return ToneJudge(*common, ToneRules(**settings["tone"]))
    return Judge(*common)
