"""One detector on one set of labelled recordings: its outcomes, figures and curve."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from monitord.detect.injection import Draw, Wave, example_wave
from monitord.errors import InputError, UsageError
from monitord.offline.evaluate.mixing import MixedTruth, Mixer, Mixing, RealCalls, predicted_recall
from monitord.offline.evaluate.scoring import TOLERANCE_S, Outcome, figures
from monitord.offline.evaluate.trial import GROUPS, Trial, find_recordings
from monitord.offline.evaluate.truth import Choice, Truth, span, tables_beside
from monitord.offline.labels import Label, by_recording, read_labels
from monitord.record.messages import Message
from monitord.sources.recording import Recording

_CURVE_POINTS = 40

log = logging.getLogger(__name__)


class Study:
    """Until `read_labels`, the recordings count as free of calls."""

    def __init__(self, trial: Trial, recordings: Sequence[Recording], grouping: str = "site") -> None:
        self.trial, self._grouping = trial, GROUPS[grouping]
        self.recordings = trial.audible(recordings)
        self.criterion = trial.criterion(self.recordings[0].format)
        self.truths = {recording.path: Truth() for recording in self.recordings}
        self.choice = Choice([], None, [], [])

    def read_labels(
        self,
        tables: Sequence[Path] = (),
        calls: Sequence[str] = (),
        ignored: Sequence[str] = (),
        column: str | None = None,
    ) -> None:
        """From these tables, or else from those beside the recordings."""
        paths = list(self.truths)
        labels = [label for table in tables or tables_beside(paths) for label in read_labels(table, column)]
        mine = by_recording(labels, paths)
        matched = [label for group in mine.values() for label in group]
        if tables and labels and not matched:
            raise InputError(f"no label is of these recordings; {labels[0].table} names {labels[0].file}")
        if lost := {label.path for label in {*labels} - {*matched} if not label.path.exists()}:
            log.warning("%d labelled recordings, such as %s, were not found", len(lost), min(lost).name)
        if not matched:
            log.warning("no labels, so every detection counts as false")
        self.choice = Choice(labels, self.trial.spec.preset, calls, ignored)
        if tables:
            self.choice.require_calls()
        self.truths = {path: self.choice.truth(group) for path, group in mine.items()}
        for recording in self.recordings:
            duration_s = recording.format.seconds(recording.frames)
            for call in self.truths[recording.path].calls:
                if span(call)[0] > duration_s + TOLERANCE_S:
                    raise InputError(
                        f"{call.table}: a call starts at {call.start_s:g} s, "
                        f"but {recording.path.name} ends at {duration_s:g} s"
                    )

    def outcomes(self) -> list[Outcome]:
        return list(self.trial.outcomes(self.recordings, self.truths))

    def example(self, rate_hz: float, rng: np.random.Generator) -> Wave:
        return example_wave(self.criterion, rate_hz, rng)

    def real_calls(
        self, tables: Sequence[Path], names: Sequence[str] = (), column: str | None = None
    ) -> Draw:
        """The calls that these tables mark in the recordings beside them, ready to be mixed in."""
        labels = [label for table in tables for label in read_labels(table, column)]
        choice = Choice(labels, self.trial.spec.preset, names, [])
        choice.require_calls()
        if not choice.calls:
            raise UsageError(f"{tables[0]} marks no call of this detector; choose labels with --mix-label")
        recordings = find_recordings(
            sorted(
                {
                    label.path if label.path.exists() else label.table.parent
                    for label in labels
                    if label.label in choice.calls
                }
            )
        )
        found = by_recording(labels, [recording.path for recording in recordings])
        calls: dict[Path, list[Label]] = {path: choice.truth(group).calls for path, group in found.items()}
        rng, rate_hz = np.random.default_rng(0), float(self.recordings[0].format.rate_hz)
        longest_s = max(len(self.example(rate_hz, rng).samples) for _ in range(8)) / rate_hz
        return RealCalls(calls, self.criterion.settings["band_hz"], longest_s + 0.5)

    def mixers(self, mixing: Mixing) -> list[Mixer]:
        """One for each recording, which has heard it as the daemon would."""
        return [
            Mixer(recording.path, self.truths[recording.path], self.trial.spec, mixing, number)
            for number, recording in enumerate(self.recordings)
        ]

    def mixed_outcomes(self, mixers: Sequence[Mixer], above_db: float, folder: Path) -> list[Outcome]:
        """The outcomes of copies in `folder`, with calls mixed in."""
        return [
            outcome
            for number, mixer in enumerate(mixers)
            for out, truth in mixer.copies(above_db, folder / str(number))
            for outcome in Trial(self.trial.spec).outcomes(find_recordings([out]), {out: truth})
        ]

    def with_recordings(self, outcomes: Sequence[Outcome]) -> Iterator[tuple[Recording, Outcome]]:
        """A recording has several outcomes in a row where calls were mixed into it repeatedly."""
        repeats = len(outcomes) // len(self.recordings)
        return zip((one for one in self.recordings for _ in range(repeats)), outcomes, strict=True)

    def results(self, outcomes: Sequence[Outcome], seed: int = 0) -> Iterator[Message]:
        """The figures of each group, and last those of all."""
        groups: dict[str, list[Outcome]] = defaultdict(list)
        for recording, outcome in self.with_recordings(outcomes):
            groups[self._grouping(recording, outcome.truth)].append(outcome)
        head = {"type": "evaluation", "schema": 1, "detector": self.criterion.name}
        head["threshold"] = self.criterion.settings["threshold"]
        repeats = len(outcomes) // len(self.recordings)

        def result(name: str | None, chosen: list[list[Outcome]]) -> Message:
            found: Message = {**head, "group": name, **figures(chosen, seed)}
            if mixed := [one.truth for group in chosen for one in group if isinstance(one.truth, MixedTruth)]:
                found |= {"files": found["files"] // repeats, "hours": found["hours"] / repeats}
                found["predicted_recall"] = predicted_recall(mixed)
            return found

        if len(groups) > 1:
            yield from (result(name, [groups[name]]) for name in sorted(groups))
        yield result(None, list(groups.values()))

    def curve(self) -> list[Message]:
        """The figures at a range of thresholds, from one more search at the lowest of them."""
        lowest = self.criterion.settings["threshold"] * (0.7 if self.criterion.kind == "template" else 0.3)
        trial = replace(self.trial, spec=self.trial.spec.model_copy(update={"threshold": lowest}))
        outcomes = list(trial.outcomes(self.recordings, self.truths))
        scores = np.sort([found["score"] for outcome in outcomes for found in outcome.detections])[::-1]
        # Ranks thin out towards the lowest scores, where false calls can come in thousands.
        ranks = np.geomspace(_CURVE_POINTS, len(scores) + _CURVE_POINTS, _CURVE_POINTS) - _CURVE_POINTS
        points = []
        for threshold in sorted({lowest, *(float(scores[int(rank)]) for rank in ranks[:-1] if len(scores))}):
            kept = [
                replace(outcome, detections=[d for d in outcome.detections if d["score"] >= threshold])
                for outcome in outcomes
            ]
            points.append(
                {"type": "curve_point", "schema": 1, "threshold": threshold, **figures([kept], None)}
            )
        return points
