"""From a detector's name to its criterion, and from a criterion to a running detector."""

from collections.abc import Sequence

from monitord.detect.base import Criterion, Detector
from monitord.detect.spec import ArraySettings, DetectorSettings
from monitord.errors import UsageError
from monitord.settings import unknown
from monitord.stream.blocks import Format

BANKS = ("fin-20hz", "blue-b", "blue-z", "sei-downsweep")
SCREENERS = ("right-upcall", "whistle")


def lookup(name: str, custom: Sequence[DetectorSettings] = ()) -> DetectorSettings:
    """The user's detector of that name, or else the built-in one."""
    presets = [*BANKS, *SCREENERS]
    known = {preset: DetectorSettings(name=preset, preset=preset) for preset in presets}
    known |= {spec.name: spec for spec in custom}
    if name not in known:
        raise UsageError(unknown("detector", name, known))
    if (preset := known[name].preset) and preset not in presets:
        raise UsageError(unknown("preset", preset, presets))
    return known[name]


def resolve(spec: DetectorSettings, fmt: Format, array: ArraySettings | None = None) -> Criterion:
    """The criterion for samples of this format. Raises UsageError where they cannot carry the calls."""
    array = array or ArraySettings()
    if spec.templates or spec.preset in BANKS:
        from monitord.detect.banks import criterion_for
    else:
        from monitord.detect.screeners import criterion_for
    criterion = criterion_for(spec, fmt, array)
    if fmt.medium == "water" and fmt.channels > 1:
        from monitord.detect.hydrophones import with_array

        criterion = with_array(criterion, fmt, array)
    if spec.whistle_types:
        from monitord.detect.whistle_types import with_types

        return with_types(criterion, spec.whistle_types)
    return criterion


def build(criterion: Criterion, fmt: Format, start_frame: int = 0, exhaustive: bool = False) -> Detector:
    if criterion.kind == "template":
        from monitord.detect.banks import detector_for
    else:
        from monitord.detect.screeners import detector_for
    detector = detector_for(criterion, fmt, start_frame, exhaustive)
    if "hydrophones" in criterion.settings:
        from monitord.detect.hydrophones import HydrophoneArray

        detector = HydrophoneArray(detector)
    if "whistle_types" in criterion.settings:
        from monitord.detect.whistle_types import TypedWhistles

        return TypedWhistles(detector)
    return detector
