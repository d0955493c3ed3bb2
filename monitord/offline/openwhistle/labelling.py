"""Labels placed in the audio: from a table, from a ledger's reviews, or from a dataset's own column."""

import logging
import math
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

from monitord.errors import InputError, UsageError
from monitord.offline.labels import Label, by_recording, read_labels
from monitord.offline.openwhistle.clips import Clip
from monitord.offline.openwhistle.inputs import Inputs, Window
from monitord.record.ledger import LEDGER_FILE, Ledger
from monitord.watch.reviews import Reviews

log = logging.getLogger(__name__)

# A whistle detector's band reaches above this, and no baleen whale's does.
_LEAST_TOP_HZ = 2000


@dataclass
class Labelling:
    typed: list[Clip]
    untyped: list[Clip]
    """Sounds that nobody has named. They are neither examples nor background."""
    examined: list[Clip]
    """The audio in which every whistle is taken to be labelled."""


def label_inputs(inputs: Inputs, labels: Path | None, column: str | None = None) -> Labelling:
    """`labels` is a table, a folder of them, or a ledger. None takes those that the input holds."""
    if labels is None and inputs.kind == "recordings":
        raise UsageError(f"{inputs.name} holds no labels of its own; give --labels")
    if labels is None and inputs.kind == "parquet":
        clips, examined = inputs.clips, list[Clip]()
    elif labels is None or labels.name == LEDGER_FILE or (labels / LEDGER_FILE).is_file():
        clips, examined = _reviewed(inputs, labels or Path(inputs.name))
    else:
        clips, examined = _tabled(inputs, labels, column)
    typed = _one_spelling([clip for clip in clips if clip.label])
    return Labelling(typed, [clip for clip in clips if not clip.label], examined)


def _one_spelling(clips: list[Clip]) -> list[Clip]:
    """Names that differ only in spacing, or in the case of a word, are one name. "a" and "A" are two."""

    def key(name: str) -> str:
        name = " ".join(normalize("NFKC", name).split())
        return name.casefold() if len(name) > 2 else name

    def unified(names: list[str]) -> list[str]:
        usual = {key(name): name for name, _ in reversed(Counter(names).most_common())}
        return [usual[key(name)] for name in names]

    pairs = zip(
        unified([clip.label for clip in clips]), unified([clip.session for clip in clips]), strict=True
    )
    return [
        replace(clip, label=label, session=session)
        for clip, (label, session) in zip(clips, pairs, strict=True)
    ]


def _cut(windows: list[Window], start_s: float, end_s: float) -> Clip | None:
    """Those seconds, as far as the audio goes on without a gap."""
    index = bisect_right(windows, start_s, key=lambda window: window.first_s) - 1
    if index < 0 or start_s >= (window := windows[index]).last_s:
        return None
    shift_s, audio = window.at_s - window.first_s, window.whole.audio
    clip = replace(window.whole, start_s=start_s + shift_s, end_s=min(end_s + shift_s, audio.duration_s))
    return clip if clip.end_s > clip.start_s else None


def _tabled(inputs: Inputs, path: Path, column: str | None) -> tuple[list[Clip], list[Clip]]:
    tables = (
        sorted(p for p in path.iterdir() if p.suffix.lower() in (".csv", ".txt")) if path.is_dir() else [path]
    )
    labels = list(dict.fromkeys(label for table in tables for label in read_labels(table, column)))
    if not labels:
        raise InputError(f"{path} holds no labels")
    matched = _match(inputs, labels)
    found = {label for group in matched.values() for label in group}
    if lost := [label.file for label in labels if label not in found]:
        broken = [problem for problem in inputs.problems if Path(lost[0]).name in problem]
        raise InputError(
            f"{path}: {len(lost):,} of {len(labels):,} labels name a recording that {inputs.name} lacks "
            f"or that cannot be read, such as {broken[0] if broken else lost[0]}"
        )
    clips, examined = [], []
    for file, group in matched.items():
        windows = sorted(inputs.files[file], key=lambda window: window.first_s)
        for label in group:
            start_s = label.start_s or 0.0
            end_s = windows[-1].last_s if label.end_s is None else label.end_s
            if (clip := _cut(windows, start_s, end_s)) is None:
                raise InputError(
                    f"{label.table}: {label.file} holds no audio from {start_s:g} to {end_s:g} s"
                )
            clips.append(replace(clip, label=label.label, session=label.session, split=None))
        examined += [window.clip for window in windows]
        clips[-len(group) :] = _with_sessions(clips[-len(group) :], windows[0].whole.session)
    return clips, examined


def _with_sessions(clips: list[Clip], fallback: str) -> list[Clip]:
    """A label of one file that names no session takes that of its neighbours, or else the file's own."""
    named = next((clip.session for clip in clips if clip.session), fallback)
    return [clip if clip.session else replace(clip, session=named) for clip in clips]


def _match(inputs: Inputs, labels: list[Label]) -> dict[Path, list[Label]]:
    """A table may name files from its own folder, from the input's, or by their names alone."""
    matched: dict[Path, list[Label]] = defaultdict(list)
    rest: dict[Label, list[Label]] = defaultdict(list)
    for label in labels:
        if (file := Path(inputs.name).expanduser() / label.file) in inputs.files:
            matched[file].append(label)
        elif inputs.kind == "recordings":
            rest[label].append(label)
        else:
            # The samples are copies, so the file that was labelled may still lie beside its table.
            rest[replace(label, table=Path(inputs.name, "elsewhere", "labels"))].append(label)
    for file, group in by_recording(rest, list(inputs.files)).items():
        if group:
            matched[file] += [label for moved in group for label in rest[moved]]
    return matched


def _reviewed(inputs: Inputs, path: Path) -> tuple[list[Clip], list[Clip]]:
    """A whistle's type is the name that an operator relabelled it with."""
    if not inputs.epochs:
        raise UsageError(f"reviews label the archive of their watch, and {inputs.name} is not one")
    windows = {
        epoch: sorted(each, key=lambda window: window.first_s) for epoch, each in inputs.epochs.items()
    }
    clips, gone = [], 0
    with Ledger(path.parent if path.is_file() else path) as ledger:
        reviews = Reviews(ledger.select("review"))
        for call in ledger.select("detection", "set_aside"):
            verdict, kept = reviews.of(call), windows.get((call["source"], call["epoch"]), [])
            if verdict.review == "rejected" or call["high_hz"] < _LEAST_TOP_HZ:
                continue
            label = verdict.species if verdict.species != call["species"] else ""
            rate_hz = float(kept[0].whole.audio.run().format.rate_hz) if kept else math.inf
            if clip := _cut(kept, call["start_frame"] / rate_hz, call["end_frame"] / rate_hz):
                clips.append(replace(clip, label=label, channel=call["channel"]))
            else:
                gone += bool(label)
    if gone:
        log.warning("reviewed whistles left out because their samples are no longer kept: %s", gone)
    sessions = {clip.session for clip in clips if clip.label}
    return clips, [whole for whole in inputs.clips if whole.session in sessions]
