"""The criterion of a search: how recordings are conditioned, and the template that they are matched with."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from monitord.detect.banks import SIGMAS, TOP, quiet_score
from monitord.detect.clips import MAX_CLIP_S, Clip, as_templates
from monitord.detect.matching import LOW_HZ
from monitord.detect.whitening import Whitening
from monitord.errors import UsageError
from monitord.sieve import MAX_LENGTH
from monitord.stream.blocks import Format

_LOWEST_RATE_HZ = 200
_SHORT_S = 4.0
_LEAST_THRESHOLD = 0.15


@dataclass(frozen=True)
class Conditioning:
    """It takes few values, so that one index serves many examples. Frames are of `rate_hz`."""

    rate_hz: Fraction
    whitening: Whitening
    longest: int
    """The longest template that it serves."""


@dataclass(frozen=True)
class Query:
    conditioning: Conditioning
    template: np.ndarray
    """The sound, and then zeros up to one of four lengths in each octave."""
    sound_frames: int
    band_hz: tuple[float, float]

    @property
    def reach(self) -> int:
        """A result stands for the weaker windows this near it."""
        return max(self.sound_frames * 3 // 4, 1)

    @property
    def bin(self) -> int:
        return max(self.sound_frames // 8, 1)

    def quiet_threshold(self, channels: int) -> float:
        """What steady noise reaches on none of so many channels."""
        low_hz, high_hz = self.conditioning.whitening.band_hz
        freedom = 2 * (high_hz - low_hz) * len(self.template) / float(self.conditioning.rate_hz)
        return max(quiet_score(SIGMAS, freedom, channels), _LEAST_THRESHOLD)


def make_query(clip: Clip, fmt: Format) -> Query | None:
    """None where the recording's rate cannot carry the example's band."""
    if clip.band_hz[1] > fmt.rate_hz / 2 or TOP * fmt.rate_hz < 2 * LOW_HZ:
        return None
    # A score says little unless the window holds many more independent samples than the sound fills.
    wanted_hz = max(4 * clip.band_hz[1], 100 / clip.seconds, _LOWEST_RATE_HZ)
    rate_hz = min(Fraction(_LOWEST_RATE_HZ << math.ceil(math.log2(wanted_hz / _LOWEST_RATE_HZ))), fmt.rate_hz)
    (sound,) = as_templates([clip], float(rate_hz))
    step = 1 << max(len(sound).bit_length() - 3, 0)
    template = np.pad(sound, (0, -len(sound) % step))
    if len(template) > MAX_LENGTH:
        raise UsageError(
            f"an example that reaches {clip.band_hz[1]:g} Hz may last {MAX_LENGTH / float(rate_hz):.1f} s; "
            "shorten it, or give a lower --band"
        )
    if len(sound) < 8:
        return None
    return Query(_conditioning(rate_hz, len(template), fmt), template, len(sound), clip.band_hz)


def _conditioning(rate_hz: Fraction, length: int, fmt: Format) -> Conditioning:
    """The noise is remembered over many sounds' lengths, so that none passes for it."""
    rate, long = float(rate_hz), length > _SHORT_S * rate_hz
    # A cable has so many channels that its spectra are kept coarser, and fewer.
    plan = (1.28, 2.56, 64) if long else (0.32, 0.64, 32) if fmt.medium == "fibre" else (0.64, 1.28, 48)
    segment_s, hop_s, spectra = plan
    segment, hop = min(16 * math.ceil(rate * segment_s / 16), 256), 16 * math.ceil(rate * hop_s / 16)
    band_hz = max(LOW_HZ, 1.5 * rate / segment), TOP * rate
    whitening = Whitening(band_hz, segment, hop, 16 * hop, spectra * hop, 16 * hop, (32 if long else 8) * hop)
    return Conditioning(
        rate_hz, whitening, min(int(rate * (1.25 * MAX_CLIP_S if long else _SHORT_S)), MAX_LENGTH)
    )
