"""Finds the whistles in the inputs: by a detector, by labels, or as the rows of a dataset."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from monitord.detect.spec import DetectorSettings
from monitord.errors import InputError, UsageError
from monitord.offline.openwhistle.clips import Clip
from monitord.offline.openwhistle.datasets import Row
from monitord.offline.openwhistle.inputs import Inputs
from monitord.offline.scan import Scan

log = logging.getLogger(__name__)

Span = tuple[float, float]

# A detector may cut off a whistle's faint ends.
MARGIN_S = 0.05


@dataclass
class Screened:
    """What a detector made of one unbroken stretch of a session."""

    whole: Clip
    calls: list[Clip]
    """In time order, each on its own channel, and with no gap inside."""
    gaps: dict[int, list[Span]]
    """By channel, in the seconds of `whole.audio`."""

    def unbroken(self, channel: int | None, start_s: float, end_s: float) -> bool:
        return not any(first < end_s and start_s < last for first, last in self.gaps[channel or 0])


def screen(
    inputs: Inputs, detector: DetectorSettings, on_seconds: Callable[[float], None] = lambda seconds: None
) -> Iterator[Screened]:
    """What could not be screened is added to `inputs.problems`. `on_seconds` hears of each step forward."""
    refusals, screened = [], False
    for audio, group in groupby(inputs.clips, key=lambda clip: clip.audio):
        try:
            run = audio.run()
            work = Scan([run], [detector])
        except UsageError as error:
            refusals.append(error)
            continue
        except InputError as error:
            inputs.problems.append(str(error))
            continue
        wholes = [replace(clip, end_s=clip.start_s + clip.duration_s, label="") for clip in group]
        calls, gaps, reported_s = [], defaultdict(list), 0.0

        def forward(seconds: float) -> None:
            nonlocal reported_s
            on_seconds(seconds - reported_s)
            reported_s = seconds

        work.on_progress, screened = forward, True
        # After damage a scan goes on in a new epoch, whose frames count from the next file.
        starts = {str(part.recording.path): frame - part.first for frame, part in run.placed()}
        for message in work:
            if message["type"] == "set_aside" or message["start_frame"] is None:
                continue
            start_s = run.format.seconds(starts[message["file"]]) + message["start_s"]
            span = start_s, start_s + (message["end_s"] or message["start_s"]) - message["start_s"]
            if message["type"] == "detection":
                calls.append((*span, message["channel"]))
            else:
                for channel in message["channels"]:
                    gaps[channel].append(span)
        inputs.problems += work.problems
        for whole in wholes:
            pieces = [piece for call in calls for piece in _between_gaps(whole, *call, gaps[call[2]])]
            yield Screened(whole, sorted(pieces, key=lambda clip: clip.start_s), gaps)
    if refusals and not screened:
        raise refusals[0]
    if inputs.kind != "archive":
        inputs.problems += map(str, refusals)
    elif refusals:
        log.warning("epochs left out: %s, such as %s", len(refusals), refusals[0])


def _between_gaps(
    whole: Clip, start_s: float, end_s: float, channel: int, gaps: list[Span]
) -> Iterator[Clip]:
    """A call with its margins, less what lies in a gap or in another session."""
    start_s, end_s = max(start_s - MARGIN_S, whole.start_s), min(end_s + MARGIN_S, whole.end_s)
    inside = sorted(gap for gap in gaps if gap[0] < end_s and start_s < gap[1])
    for first_s, last_s in [*inside, (end_s, end_s)]:
        if first_s - start_s > MARGIN_S + 1e-3:
            yield replace(whole, start_s=start_s, end_s=first_s, channel=channel)
        start_s = max(start_s, last_s)


def whistle_rows(inputs: Inputs) -> list[Clip] | None:
    """The whistles of a dataset that has one to a row. None for recordings and sequences."""
    rows = [(clip, clip.audio.cells) for clip in inputs.clips if isinstance(clip.audio, Row)]
    if not rows or not {"label", "f0_hz"} & rows[0][1].keys():
        return None
    return [clip for clip, cells in rows if cells.get("binary_label") != 0 and clip.label != "noise"]
