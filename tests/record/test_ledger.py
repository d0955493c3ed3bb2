import sqlite3
import stat

import pytest

from monitord.errors import InputError
from monitord.record.ledger import Ledger, LedgerWriter
from monitord.stream.times import to_iso


def note(number, kind="alarm", **fields):
    return {"type": kind, "id": str(number), "time": to_iso(number * 10**9), **fields}


def test_seq_rises_by_one_across_restarts_and_a_known_id_is_skipped(tmp_path):
    with LedgerWriter(tmp_path, "test") as ledger:
        assert [stored["seq"] for stored in ledger.append([note(1), note(2), note(1)])] == [1, 2]
    with LedgerWriter(tmp_path, "test") as ledger:
        assert [(stored["id"], stored["seq"]) for stored in ledger.append([note(2), note(3)])] == [("3", 3)]


def test_records_and_cursor_commit_together_or_not_at_all(tmp_path):
    with LedgerWriter(tmp_path, "test") as ledger:
        ledger.append([note(1)], {"towed": {"frame": 1}})
        with pytest.raises(ValueError, match="JSON"):
            ledger.append([note(2), note(3, score=float("nan"))], {"towed": {"frame": 2}})
        assert (ledger.head()[0], ledger.cursors()) == (1, {"towed": {"frame": 1}})
        assert ledger.append([note(4)])[0]["seq"] == 2


def test_filters_give_what_a_plain_walk_gives(tmp_path):
    notes = [note(n * 7 % 500, "abc"[n % 3], source="xy"[n % 2]) for n in range(500)]
    since, until = to_iso(100 * 10**9), to_iso(400 * 10**9)
    with LedgerWriter(tmp_path, "test") as ledger:
        stored = ledger.append(notes)
        found = ledger.select("a", "c", source="y", since=since, until=until, after_seq=9, newest_first=True)
        wanted = [
            m for m in stored[9:] if m["type"] != "b" and m["source"] == "y" and since <= m["time"] < until
        ]
        assert list(found) == wanted[::-1]


def test_open_gaps_are_those_not_closed_by_then(tmp_path):
    gaps = [("a", True), ("b", True), ("a", False), ("c", False)]
    with LedgerWriter(tmp_path, "test") as ledger:
        ledger.append([note(n, "gap", gap_id=name, open=is_open) for n, (name, is_open) in enumerate(gaps)])
        assert [gap["gap_id"] for gap in ledger.open_gaps(3)] == ["a", "b"]
        assert [gap["gap_id"] for gap in ledger.open_gaps()] == ["b"]


def test_the_key_is_made_once_for_its_owner_alone(tmp_path):
    LedgerWriter(tmp_path, "test").close()
    key = (tmp_path / "station.key").read_bytes()
    LedgerWriter(tmp_path, "test").close()
    assert (tmp_path / "station.key").read_bytes() == key
    assert stat.S_IMODE((tmp_path / "station.key").stat().st_mode) == 0o600


def test_a_newer_format_is_refused(tmp_path):
    LedgerWriter(tmp_path, "test").close()
    connection = sqlite3.connect(tmp_path / "ledger.sqlite")
    connection.execute("PRAGMA user_version = 2")
    connection.close()
    with pytest.raises(InputError, match="newer monitord"):
        Ledger(tmp_path)
