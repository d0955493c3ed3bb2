"""Joins screened whistles into sequences, and writes them in the schema of the authors' pretraining set."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from monitord.offline.openwhistle.clips import Clip, read_all
from monitord.offline.openwhistle.datasets import Row
from monitord.offline.openwhistle.screening import MARGIN_S, Screened
from monitord.offline.openwhistle.tables import audio_cell, safe_name, up_to, write_rows
from monitord.offline.reports.sheets import write_table
from monitord.record.messages import Message
from monitord.stream.times import to_datetime, to_iso
from monitord.text import storable

COLUMNS = {"audio": "audio", **dict.fromkeys(("start_time", "end_time", "duration"), "float32")}
COLUMNS |= {"year": "int32", "hydrophone": "string"}
SHARD_BYTES = 500_000_000
STATISTICS = "statistics.json"

_INDEX_COLUMNS = ("name", "session", "channel", "file", "start_s", "end_s", "start", "segments")


@dataclass(frozen=True)
class Joining:
    join_s: float = 6.0
    """Segments less than this apart are one sequence."""
    least_s: float = 0.0
    most_s: float = 300.0

    def sequences(self, screened: Screened) -> list[tuple[Clip, int]]:
        """Each with its number of segments. It stays on the channel of the first."""
        joined: list[tuple[Clip, int]] = []
        for call in screened.calls:
            if joined:
                last, count = joined[-1]
                end_s = max(last.end_s, call.end_s)
                if (
                    call.start_s - last.end_s + 2 * MARGIN_S < self.join_s
                    and end_s - last.start_s <= self.most_s
                    and screened.unbroken(last.channel, last.start_s, end_s)
                ):
                    joined[-1] = replace(last, end_s=end_s), count + 1
                    continue
                call = replace(call, start_s=min(max(call.start_s, last.end_s), call.end_s))
            if call.duration_s > 0:
                joined.append((call, 1))
        return [(clip, count) for clip, count in joined if clip.duration_s >= self.least_s]


@dataclass
class Corpus:
    """Writes `data/train-*.parquet`, `sequences.csv`, which says where each row came from, and statistics."""

    folder: Path
    joining: Joining
    sequences: list[Message] = field(default_factory=list)
    _screened_s: float = 0.0
    _sessions: set[str] = field(default_factory=set)

    def write(self, stretches: Iterable[Screened]) -> Message:
        """Returns the statistics. An earlier corpus in the folder stays until the new one is whole."""
        data, drafts = self.folder / "data", list[Path]()
        rows = (row for screened in stretches for row in self._rows(screened))
        for shard in up_to(rows, SHARD_BYTES):
            drafts.append(data / f".{len(drafts)}.parquet")
            write_rows(drafts[-1], COLUMNS, shard)
        if not drafts:
            drafts.append(data / ".0.parquet")
            write_rows(drafts[0], COLUMNS, [])
        for old in data.glob("train-*-of-*.parquet"):
            old.unlink()
        for number, draft in enumerate(drafts):
            draft.replace(data / f"train-{number:05d}-of-{len(drafts):05d}.parquet")
        with (self.folder / "sequences.csv").open("w", encoding="utf-8", newline="") as out:
            write_table(out, _INDEX_COLUMNS, self.sequences)
        statistics = self._statistics()
        (self.folder / STATISTICS).write_text(json.dumps(statistics, indent=1) + "\n", encoding="utf-8")
        return statistics

    def _rows(self, screened: Screened) -> Iterator[dict[str, Any]]:
        whole, joined = screened.whole, self.joining.sequences(screened)
        self._screened_s += whole.duration_s
        self._sessions.add(whole.session)
        if not joined:
            return
        run, cells = whole.audio.run(), whole.audio.cells if isinstance(whole.audio, Row) else {}
        for index, samples, rate_hz in read_all([clip for clip, _ in joined]):
            clip, segments = joined[index]
            time_ns, (file, start_s) = run.time_ns(clip.frames(run)[0]), clip.place
            start_time = clip.start_s - whole.start_s + (cells.get("start_time") or cells.get("onset") or 0)
            name, length_s = (
                f"{len(self.sequences):06d}_{safe_name(clip.session)}.wav",
                len(samples) / rate_hz,
            )
            row = {
                "audio": audio_cell(samples, rate_hz, f"{clip.session}/{name}"),
                **{"start_time": start_time, "end_time": start_time + length_s, "duration": length_s},
                "year": cells.get("year") if time_ns is None else to_datetime(time_ns).year,
                "hydrophone": cells.get("hydrophone") or f"channel_{clip.channel}",
            }
            self.sequences.append(
                {"type": "sequence", "name": name, "session": clip.session, "channel": clip.channel}
                | {
                    "file": storable(file),
                    "start_s": round(start_s, 6),
                    "end_s": round(start_s + length_s, 6),
                }
                | {"start": to_iso(time_ns), "segments": segments}
                | {key: row[key] for key in ("duration", "year", "hydrophone")}
            )
            yield row

    def _statistics(self) -> Message:
        lengths_s = [each["duration"] for each in self.sequences]
        summaries: dict[str, Any] = {"least": np.min, "median": np.median, "mean": np.mean, "most": np.max}
        statistics: Message = {
            "type": "corpus",
            "screened_s": round(self._screened_s, 3),
            "screened_sessions": len(self._sessions),
            "sessions": len({each["session"] for each in self.sequences}),
            "segments": sum(each["segments"] for each in self.sequences),
            "sequences": len(lengths_s),
            "total_s": round(sum(lengths_s), 3),
            **{
                f"{key}_s": round(float(of(lengths_s)), 3) if lengths_s else None
                for key, of in summaries.items()
            },
        }
        for key in ("year", "hydrophone"):
            seconds = Counter[str]()
            for each in self.sequences:
                seconds[str(each[key] or "undated")] += each["duration"]
            statistics[f"seconds_by_{key}"] = {
                name: round(total, 3) for name, total in sorted(seconds.items())
            }
        return statistics
