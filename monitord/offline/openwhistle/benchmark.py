"""Runs one task over several representations."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from monitord.offline.openwhistle import metrics, published, representations
from monitord.offline.openwhistle.clips import SPLITS, Audio, Clip, Split
from monitord.offline.openwhistle.probes import exported, probe
from monitord.offline.openwhistle.representations import Cache, NotRunError
from monitord.offline.openwhistle.tables import safe_name
from monitord.offline.openwhistle.tasks import Task
from monitord.record.durable import write_whole
from monitord.record.messages import Message

log = logging.getLogger(__name__)

_TITLES = {"accuracy": "accuracy", "macro_f1": "macro-F1", "map": "mAP"}


@dataclass
class Benchmark:
    task: Task
    cache: Cache
    criterion: str = "macro_f1"
    pictures: Path | None = None
    export: Path | None = None
    """Where the probe on `contour` goes."""
    wholes: Sequence[Clip] = ()
    """The input's audio under its own session names, which a pretraining without labels knows it by."""

    @property
    def chance(self) -> metrics.Scores:
        return _rounded(metrics.chance(self.task.truth[self.task.rows("test")], len(self.task.types)))

    @property
    def titles(self) -> dict[str, str]:
        """Of the task's scores, by their keys."""
        return {key: _TITLES[key] for key in self.chance}

    def sessions(self) -> dict[Split, list[str]]:
        return {
            split: sorted({self.task.clips[row].session for row in self.task.rows(split)}) for split in SPLITS
        }

    def _tested_among(self, learnt: frozenset[str]) -> set[str]:
        spans: dict[Audio, list[tuple[float, float]]] = defaultdict(list)
        for whole in self.wholes:
            spans[whole.audio] += [(whole.start_s, whole.end_s)] * (whole.session in learnt)
        return {
            clip.session
            for clip in (self.task.clips[row] for row in self.task.rows("test"))
            if clip.session in learnt or any(start <= clip.start_s < end for start, end in spans[clip.audio])
        }

    def run(self, name: str, on_clip: Callable[[], None] = lambda: None) -> Message:
        """A `result`, or a `not_run` with its reason."""
        task, head = self.task, {"representation": name, "task": self.task.name}
        try:
            encoder, started = representations.load(name), time.process_time()
            vectors, cached = representations.embed(encoder, task.clips, self.cache, on_clip)
        except NotRunError as error:
            return {"type": "not_run", **head, "status": "not run", "reason": " ".join(str(error).split())}
        spent_s = time.process_time() - started
        log.info("%s: %s clips, %s from the cache, %.1f CPU s", name, len(vectors), cached, spent_s)
        heard = self._tested_among(getattr(encoder, "sessions", frozenset()))
        outcome = probe(task, vectors, self.criterion)
        if self.export and name == "contour":
            write_whole(self.export, exported(task, vectors, outcome.model).model_dump_json().encode())
        scores = _rounded(outcome.scores)
        if self.pictures:
            from monitord.offline.openwhistle.pictures import draw_confusion

            names = task.types + ["(none)"] * (task.name == "detection")
            title = ", ".join(
                [name[-40:], *(f"{text} {scores[key]:.1f} %" for key, text in self.titles.items())]
            )
            try:
                self.pictures.mkdir(parents=True, exist_ok=True)
                draw_confusion(
                    outcome.confusion, names, title, self.pictures / f"{task.name}-{safe_name(name)}.png"
                )
            except OSError as error:
                log.warning("no confusion matrix was drawn; choose a folder with --out: %s", error)
        return {
            "type": "result",
            **head,
            **scores,
            **{"c": outcome.strength, "dimensions": vectors.shape[1], "types": len(task.types)},
            **{split: len(task.rows(split)) for split in SPLITS},
            **{"sessions": self.sessions(), "heard_test_sessions": len(heard), "chance": self.chance},
            "published": published.figures(task.name).get(name),
        }


def _rounded(scores: metrics.Scores) -> metrics.Scores:
    return {name: round(score, 2) for name, score in scores.items()}
