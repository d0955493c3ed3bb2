"""Which sessions a run must not learn from: those that the benchmark will be scored on."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from monitord.errors import InputError
from monitord.offline.openwhistle.clips import SPLITS, Clip
from monitord.offline.openwhistle.inputs import Inputs
from monitord.offline.openwhistle.labelling import label_inputs
from monitord.offline.openwhistle.splits import split_audio, with_splits

log = logging.getLogger(__name__)


def held_out(inputs: Inputs, labelled: Inputs, labels: Path | None, column: str | None) -> list[Clip]:
    """The audio of `inputs` in the splits that the benchmark makes of `labelled`, or else in new ones."""
    asked = labels is not None or labelled is not inputs
    typed = label_inputs(labelled, labels, column).typed if asked or inputs.kind != "recordings" else []
    if asked or len({clip.session for clip in typed}) >= len(SPLITS):
        typed = with_splits(typed)
        if labelled is not inputs:
            typed += _under_own_names(labelled.clips, typed)
            if {clip.session for clip in typed}.isdisjoint(clip.session for clip in inputs.clips):
                log.warning("no session of %s has the name of one in %s", inputs.name, labelled.name)
        clips = split_audio(inputs.clips, typed)
        if not any(clip.split == "train" for clip in clips):
            raise InputError(f"every session of {inputs.name} is held out")
        return clips
    if len({clip.session for clip in inputs.clips}) < len(SPLITS) and not any(c.split for c in inputs.clips):
        raise InputError(
            f"{inputs.name} has under 3 sessions, so none can be held out; name them with --labels, "
            "or train on everything with --all-sessions"
        )
    log.warning(
        "no labels say which sessions a benchmark will hold out; give it the same --labels as this run"
    )
    return split_audio(inputs.clips)


def _under_own_names(wholes: list[Clip], typed: list[Clip]) -> list[Clip]:
    """Labels may rename a session, but a corpus that was cut from it knows only the recording's name."""
    by_audio = defaultdict(list)
    for whole in wholes:
        by_audio[whole.audio].append(whole)
    return [
        replace(piece, session=whole.session)
        for piece in split_audio(wholes, typed)
        for whole in by_audio[piece.audio]
        if whole.start_s <= piece.start_s < whole.end_s
    ]
