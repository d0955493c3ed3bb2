"""Each whistle's F0 track, with where it lies, in the columns of the authors' classification set."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from monitord.detect import pitch
from monitord.detect.pitch import Track
from monitord.errors import InputError
from monitord.offline.openwhistle.clips import Clip, read_all
from monitord.offline.openwhistle.datasets import Row
from monitord.offline.openwhistle.tables import audio_cell, safe_name
from monitord.offline.openwhistle.tasks import check_lengths
from monitord.record.messages import Message
from monitord.sources.runs import Run
from monitord.text import storable

Tracker = Callable[[np.ndarray, float], tuple[np.ndarray, np.ndarray, np.ndarray]]

_TRACK_COLUMNS = ("f0_time", "f0_hz", "f0_conf")
COLUMNS = {
    "audio": "audio",
    **dict.fromkeys(("label", "name", "file"), "string"),
    "channel": "int32",
    **dict.fromkeys(("onset", "offset", "duration", "recording_duration"), "float64"),
    **dict.fromkeys(_TRACK_COLUMNS, "[float32]"),
    "f0_ok": "bool",
    "f0_bad_reason": "string",
}


@dataclass(frozen=True)
class Place:
    """Where a whistle lies in a recording."""

    file: Path
    onset_s: float
    file_s: float
    channel: int | None


@dataclass(frozen=True)
class Whistle:
    clip: Clip
    length_s: float
    track: Track

    @property
    def place(self) -> Place | None:
        """None where its only copy is in a dataset."""
        clip, audio = self.clip, self.clip.audio
        if isinstance(audio, Row):
            file, onset_s, file_s = (audio.cells.get(key) for key in ("file", "onset", "recording_duration"))
            if not file or onset_s is None or file_s is None:
                return None
            return Place(Path(file), onset_s + clip.start_s, file_s, audio.cells.get("channel"))
        (file, onset_s), run = clip.place, audio.run()
        return Place(file.absolute(), onset_s, run.format.seconds(_file_frames(run)[file]), clip.channel)

    def message(self) -> Message:
        place = self.place
        file, start_s = (place.file, place.onset_s) if place else self.clip.place
        times = {"start_s": round(start_s, 6), "end_s": round(start_s + self.length_s, 6)}
        return {"file": str(file), **times, "session": self.clip.session, "label": self.clip.label or None}

    def track_cells(self) -> dict[str, Any]:
        doubtful = self.track.low_confidence
        rounded = (
            values.astype(float).round(digits) for values, digits in zip(self.track, (3, 1, 4), strict=True)
        )
        cells = {name: values.tolist() for name, values in zip(_TRACK_COLUMNS, rounded, strict=True)}
        return cells | {"f0_ok": not doubtful, "f0_bad_reason": "low_confidence" * doubtful}

    def row(self, number: int, samples: np.ndarray, rate_hz: float) -> dict[str, Any]:
        clip, place = self.clip, self.place
        onset_s = place.onset_s if place else clip.start_s
        return {
            "audio": audio_cell(samples, rate_hz, f"{number:06d}_{safe_name(clip.session)}.wav"),
            **{"label": clip.label, "name": clip.session, "file": place and storable(place.file)},
            **{"onset": onset_s, "offset": onset_s + self.length_s, "duration": self.length_s},
            **{"channel": place and place.channel, "recording_duration": place and place.file_s},
            **self.track_cells(),
        }


@lru_cache(maxsize=1)
def _file_frames(run: Run) -> dict[Path, int]:
    return {part.recording.path: part.recording.frames for part in run.parts}


def tracked(
    clips: Sequence[Clip], tracker: Tracker = pitch.track
) -> Iterator[tuple[Whistle, np.ndarray, float]]:
    """Each whistle with its samples and their rate."""
    check_lengths(clips)
    for index, samples, rate_hz in read_all(clips):
        yield (
            Whistle(clips[index], len(samples) / rate_hz, Track(*tracker(samples, rate_hz))),
            samples,
            rate_hz,
        )


def stored_or_tracked(clips: Sequence[Clip], tracker: Tracker | None = None) -> Iterator[Whistle]:
    """Unless a tracker is given, the tracks that a dataset holds are used as they are."""
    rest = []
    for clip in clips:
        row = clip.audio if isinstance(clip.audio, Row) and clip.end_s == np.inf and not tracker else None
        if row is None or not all(row.cells.get(name) for name in _TRACK_COLUMNS):
            rest.append(clip)
            continue
        times_s, f0_hz, confidence = (np.array(row.cells[name], float) for name in _TRACK_COLUMNS)
        if not len(times_s) == len(f0_hz) == len(confidence) or not (np.diff(times_s) > 0).all():
            raise InputError(f"{row.table}: {row.name} needs rising times, each with an F0 and a confidence")
        track = Track(times_s, *(np.nan_to_num(values, posinf=0) for values in (f0_hz, confidence)))
        yield Whistle(clip, row.cells["duration"] if row.cells.get("file") else row.duration_s, track)
    yield from (whistle for whistle, _, _ in tracked(rest, tracker or pitch.track))
