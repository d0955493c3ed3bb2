"""Decides whether one part of a recording continues another."""

import re

from monitord.errors import InputError
from monitord.sources.runs import Part
from monitord.stream.blocks import Break

DRIFT = 200e-6
"""How far a recorder's sample clock may differ from its calendar clock."""

_STRETCH_TICK_S = 0.01
_GLANCE_FRAMES = 256
# Less than this is the ordinary error of a start time, and not worth reading both files for.
_MIN_REPEAT_S = 0.25


def order(part: Part) -> tuple[str, int]:
    """Sorts the parts of one stream."""
    if (frame := part.recording.archive_frame) is not None:
        return part.recording.path.parent.name.zfill(20), frame
    return "", part.time_ns or 0


def covers(previous: Part, part: Part) -> bool:
    """True if `part` adds no time to its stream, as with a second copy of a file."""
    if previous.end_ns is None or part.end_ns is None or part.recording.archive_frame is not None:
        return False
    return part.end_ns - previous.end_ns < part.recording.format.nanoseconds(1) and not _follows(
        previous, part
    )


def ticks_on(previous: Part, part: Part) -> bool:
    """True if one recorder's clock, set or not, runs on from `previous` to `part`."""
    return previous.recording.stream == part.recording.stream and _late_s(previous, part) is not None


def series(part: Part) -> tuple[str, str]:
    """The part's stream, whatever numbers its name holds."""
    folder, label = part.recording.stream
    return folder, re.sub(r"\d+", "#", label)


def numbered_on(previous: Part, part: Part) -> bool:
    """True if `part` may be the next from a recorder that puts a running count in its names."""
    if series(previous) != series(part) or _late_s(previous, part) is None:
        return False
    numbers = (re.findall(r"\d+", each.recording.stream[1]) for each in (previous, part))
    steps = [int(new) - int(old) for old, new in zip(*numbers, strict=False) if new != old]
    return len(steps) == 1 and steps[0] > 0 and _follows(previous, part)


def seam(previous: Part, part: Part) -> tuple[Break | None, Part]:
    """What lies between two parts of a stream, and `part` less any samples that repeat `previous`."""
    old, new = previous.recording, part.recording
    if old.archive_frame is not None and new.archive_frame is not None and old.path.parent == new.path.parent:
        joined = old.archive_frame + previous.stop == new.archive_frame + part.first
        return None if joined else Break("missing file", f"segments are missing before {new.path}"), part
    late_s = _late_s(previous, part)
    if late_s is not None and late_s > _slack_s(previous, part):
        cause = new.pause if old is new else "missing file"
        return Break(cause, f"{late_s:.3f} s are missing {'in' if old is new else 'before'} {new.path}"), part
    if old.format != new.format:
        return Break(None, f"the format changes at {new.path}"), part
    if new.archive_frame is not None or (previous.time_ns is None) != (part.time_ns is None):
        return Break(None, f"{new.path} starts afresh"), part
    if late_s is None:
        return None, part
    follows = _follows(previous, part)
    if (not follows or late_s <= -_MIN_REPEAT_S) and _repeats(previous, part, new.format.frames(-late_s)):
        return None, part.since(part.first + new.format.frames(-late_s))
    return None if follows else Break(None, f"{new.path} overlaps {old.path} by {-late_s:.3f} s"), part


def _late_s(previous: Part, part: Part) -> float | None:
    if previous.clock_ns is None or part.clock_ns is None:
        return None
    # A clock that was never set may start again with each file, and says nothing beside one that was.
    if None in (previous.time_ns, part.time_ns) and (
        previous.time_ns != part.time_ns or part.clock_ns <= previous.clock_ns
    ):
        return None
    return (part.clock_ns - previous.clock_ns - previous.recording.format.nanoseconds(previous.frames)) / 1e9


def _slack_s(previous: Part, part: Part) -> float:
    """How late a start time may be with nothing missing.

    It is under one tick, so that a pause of a second between short files shows, until drift can
    account for the rest. It is never enough to hide a whole file.
    """
    fmt = previous.recording.format
    if previous.recording is part.recording:
        return _STRETCH_TICK_S
    tick_s = max(previous.recording.tick_s, part.recording.tick_s, fmt.seconds(1))
    length_s = fmt.seconds(previous.recording.frames)
    return min(0.95 * tick_s + DRIFT * length_s, length_s / 2)


def _follows(previous: Part, part: Part) -> bool:
    """An early start hides no loss, so it gets the whole tick."""
    return (_late_s(previous, part) or 0) >= -_slack_s(previous, part) / 0.95


def _repeats(previous: Part, part: Part, frames: int) -> bool:
    if not 0 < frames < part.frames or frames > previous.frames:
        return False
    start = previous.stop - frames
    try:
        return all(
            previous.digest(start, start + count) == part.digest(part.first, part.first + count)
            for count in (min(frames, _GLANCE_FRAMES), frames)
        )
    except InputError:
        return False
