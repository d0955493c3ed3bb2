"""A made-up month of a busy seismic watch, as a ledger of a million records."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from fractions import Fraction
from operator import itemgetter
from pathlib import Path

import numpy as np

from monitord.detect.base import Call, Criterion
from monitord.pipeline.certifier import Certifier
from monitord.pipeline.history import epoch_id
from monitord.pipeline.records import call_record, span_fields, whole_gap
from monitord.record.archive import CLIPS, Tape, epoch_folder, write_clip
from monitord.record.ledger import LedgerWriter
from monitord.record.messages import EpochStart, Hearing, Message, Record
from monitord.record.watch_messages import Fix, Noise, Status
from monitord.sources.sea import Sea, SimulatedCall
from monitord.stream.blocks import Format
from monitord.stream.epoch import Anchor, Epoch
from monitord.stream.times import to_datetime, to_iso
from monitord.watch.encounters import Encounters
from monitord.watch.operators import operator_record

DAYS = 31
DAY_NS = 86400 * 10**9

_RATE_HZ = 48_000
_FORMAT = Format(Fraction(_RATE_HZ), 1, "float32")
_WHISTLE = Criterion("whistle", "screener", {"species": "dolphin", "band_hz": [2000, 22000]})
_BANDS_HZ = [round(10 ** (number / 10), 1) for number in range(13, 44)]
_ACTIONS = {0: "sign_on", 5: "stop", 40: "soft_start", 59: "full_power"}
_STATES = {0: ("delay", "dolphin detected"), 35: ("clear", "30 min heard, and no animal holds the start")}
"""By the minute of the hour, as are the actions. Dolphins whistle in the first 20."""


class _Day:
    """One epoch, with real certificates."""

    def __init__(self, ledger: LedgerWriter, number: int, start_ns: int) -> None:
        self._ledger, self._rng = ledger, np.random.default_rng(number)
        self._epoch = Epoch("towed", number, _FORMAT, [Anchor(0, start_ns, start_ns)], ledger.station)
        self._certifier, self._encounters = Certifier(self._epoch, [_WHISTLE]), Encounters(ledger)

    def _when(self, at_s: float, name: str) -> dict:
        time_ns = self._epoch.anchors[0].steady_ns + round(at_s * 1e9)
        return {"id": f"{name}/{time_ns}", "steady_s": time_ns / 1e9, "time": to_iso(time_ns)}

    def _add(self, *records: Record) -> list[Message]:
        return self._ledger.append(record.message() for record in records)

    def write(self) -> None:
        ledger, number = self._ledger, self._epoch.number
        self._add(
            EpochStart(
                **self._when(0, "") | {"id": epoch_id(ledger.ledger_id, "towed", number)},
                **{"source": "towed", "epoch": number, "format": _FORMAT.to_json(), "live": True},
                criteria={_WHISTLE.name: _WHISTLE.settings},
            )
        )
        for minute in range(1440):
            calls = [each for each in self._add(*self._minute(minute)) if each["type"] == "detection"]
            for call in calls:
                self._certifier.add_call(call)
            end, now_s = (minute + 1) * 60 * _RATE_HZ, self._when(60 * minute + 60, "")["steady_s"]
            self._add(
                *(record for call in calls for record in self._encounters.add(call)),
                *self._encounters.close(now_s),
                *self._logged(minute, calls, now_s - 1),
                *(self._certifier.finish(end) if minute == 1439 else self._certifier.issue(end + 1)),
            )

    def _logged(self, minute: int, calls: list[Message], now_s: float) -> Iterator[Record]:
        requests = [{"action": _ACTIONS[minute % 60]}] if minute % 60 in _ACTIONS else []
        requests += [{"verdict": "confirm", "target": call["id"]} for call in calls[:1] if minute % 4 == 0]
        now = now_s, round(now_s * 1e9)
        return (operator_record({"operator": "Watch", **each}, self._ledger, now) for each in requests)

    def _minute(self, minute: int) -> Iterator[Record]:
        at_s, epoch, rng = 60 * minute, self._epoch, self._rng
        if minute % 60 in _STATES:
            state, reason = _STATES[minute % 60]
            when = self._when(at_s, "status")
            yield Status(**when, state=state, reason=reason, valid_until=when["time"], profile="us-seismic")
        for frame in range(at_s * _RATE_HZ + _RATE_HZ, (at_s + 59) * _RATE_HZ, 2 * _RATE_HZ):
            if minute % 60 < 20:
                call = Call(frame, 0, frame, frame + 38_400, 7000, 14_000, rng.uniform(0.5, 1), 1)
                yield call_record(epoch, _WHISTLE, call)
        for frame in range(at_s * _RATE_HZ, (at_s + 60) * _RATE_HZ, 20 * _RATE_HZ):
            yield whole_gap(epoch, "clipped", (frame, frame + _RATE_HZ // 4))
        for start_s in range(at_s, at_s + 60, 10):
            spl_db = 118 + 4 * np.sin(start_s / 5000) + rng.normal()
            yield Noise(
                **span_fields(epoch, start_s * _RATE_HZ, (start_s + 10) * _RATE_HZ),
                **{"id": self._when(start_s, "noise")["id"], "channel": 0, "bands_hz": _BANDS_HZ},
                **{"spl_db": round(spl_db, 2), "peak_db": round(spl_db + 14, 2)},
                bands_db=np.round(spl_db - 8 - 0.8 * np.arange(31) + rng.normal(size=31), 2).tolist(),
            )
        for fix_s in (at_s, at_s + 30):
            place = {"latitude": 27 + fix_s / 1e6, "longitude": -90 + 0.1 * np.sin(fix_s / 4000)}
            yield Fix(**self._when(fix_s, "fix"), **place)
        yield Hearing(
            **self._when(at_s, "hearing"),
            **{"source": "towed", "detector": "whistle", "species": "dolphin", "reference": "1 uPa"},
            **{"masked": 700 <= minute < 712, "levels_db": [], "recall": []},
            level_db=round(104 + 4 * np.sin(at_s / 5000) + rng.normal(0, 0.5), 1),
        )

    def keep_samples(self, data_dir: Path) -> None:
        """Around each encounter's best call, which is what a report draws."""
        Tape(data_dir, self._epoch).write(np.zeros((1, 1), np.float32), 0)
        samples = Sea(_FORMAT, 1, 0, [SimulatedCall(kind="whistle", at_s=1, snr_db=3)]).samples(
            0, 3 * _RATE_HZ
        )
        since, folder = self._when(0, "")["time"], epoch_folder(data_dir, "towed", self._epoch.number, CLIPS)
        for best in set(map(itemgetter("detection"), self._ledger.select("encounter", since=since))):
            write_clip(folder, _FORMAT, self._ledger.get(best)["start_frame"] - _RATE_HZ, None, samples)


def _repeat(path: Path, first_ns: int, days: range) -> None:
    """Copies of the first day with other dates and ids. They are bulk, and would not pass an audit."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript("PRAGMA cache_size = -64000; PRAGMA synchronous = OFF")
        [(rows,)], start = db.execute("SELECT count(*) FROM records"), to_datetime(first_ns).date()
        redated = "replace(replace({}, :end, :new_end), :start, :new_start)".format
        body = f"""json_set(replace({redated("body")}, 'id":"', 'id":"' || :day), '$.seq', seq + :rows)"""
        for day in days:
            dates = {"start": 0, "end": 1, "new_start": day, "new_end": day + 1}
            db.execute(
                f"INSERT INTO records SELECT seq + :rows, :day || id, type, source, {redated('time')}, "
                f"{body}, hash FROM records WHERE seq <= {rows}",
                {name: str(start + timedelta(shift)) for name, shift in dates.items()}
                | {"day": f"{day}-", "rows": day * rows},
            )


def write_voyage(data_dir: Path, station: str, end_ns: int) -> int:
    """The last day ends at `end_ns`. Returns how many records there are."""
    first_ns = end_ns - DAYS * DAY_NS
    with LedgerWriter(data_dir, station) as ledger:
        _Day(ledger, 0, first_ns).write()
        _repeat(ledger.path, first_ns, range(1, DAYS - 1))
        ledger.written = ledger.head()
        last = _Day(ledger, 1, end_ns - DAY_NS)
        last.write()
        last.keep_samples(data_dir)
        return ledger.head()[0]
