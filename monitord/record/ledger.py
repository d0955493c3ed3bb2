"""The ledger: every record, in order, each row hashing the one before."""

import hashlib
import heapq
import json
import sqlite3
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

from monitord.errors import InputError
from monitord.record.certificates import SIGNED, Signer, certificate_hash
from monitord.record.durable import sync_folder
from monitord.record.messages import Message, time_of
from monitord.stream.times import to_iso

LEDGER_FILE = "ledger.sqlite"
LEDGER_VERSION = 1

_PAGE_ROWS = 2000
_TABLES = f"""
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE cursors (source TEXT PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE records (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, type TEXT NOT NULL,
    source TEXT, time TEXT, body TEXT NOT NULL, hash TEXT NOT NULL);
CREATE INDEX by_type ON records (type, seq);
CREATE INDEX by_time ON records (type, time);
CREATE INDEX by_gap ON records (json_extract(body, '$.gap_id')) WHERE type = 'gap';
CREATE INDEX by_opening ON records (type, seq) WHERE type = 'gap' AND json_extract(body, '$.open');
PRAGMA user_version = {LEDGER_VERSION}
"""
_LAST_CERTIFICATE = (
    "SELECT body FROM records INDEXED BY by_type WHERE type = 'certificate' AND source = ? ORDER BY seq DESC"
    " LIMIT 1"
)


class DamagedLedgerError(InputError):
    """The file is there, but SQLite cannot read it as a ledger."""


class Row(NamedTuple):
    seq: int
    id: str
    type: str
    source: str | None
    time: str | None
    body: str
    hash: str

    @classmethod
    def following(cls, previous_hash: str, message: Message, body: str) -> "Row":
        """The row of a message. Every column derives from the body, so the chain covers them all."""
        digest = hashlib.sha256((previous_hash + body).encode()).hexdigest()
        when = time_of(message)
        return cls(message["seq"], message["id"], message["type"], message.get("source"), when, body, digest)


def encode(message: Message) -> str:
    """The JSON text of a message, as it is stored and published."""
    return json.dumps(message, separators=(",", ":"), allow_nan=False)


class Ledger:
    """Reads a ledger, from any thread, also while a daemon writes it. Each read is short."""

    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / LEDGER_FILE
        if not self.path.is_file():
            raise InputError(f"{data_dir} holds no {LEDGER_FILE}; give the data_dir of a watch")
        self._lock = threading.Lock()
        with self._errors():
            self._reader = self._connect_to_read()
        try:
            version = self._query("PRAGMA user_version")[0][0]
            if version > LEDGER_VERSION:
                raise InputError(f"{self.path}: written by a newer monitord; upgrade to read it")
            meta = dict(self._query("SELECT key, value FROM meta"))
            if "ledger_id" not in meta:
                raise DamagedLedgerError(f"{self.path} is damaged: it has no ledger_id")
        except InputError:
            self._reader.close()
            raise
        self.ledger_id: str = meta["ledger_id"]

    def _connect_to_read(self) -> sqlite3.Connection:
        uri = f"{self.path.resolve().as_uri()}?mode=ro"
        connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
        try:
            connection.execute("PRAGMA user_version")
        except sqlite3.OperationalError:
            # On read-only media SQLite cannot make its WAL index. With no WAL, the file is complete.
            connection.close()
            if Path(f"{self.path}-wal").exists():
                raise
            connection = sqlite3.connect(f"{uri}&immutable=1", uri=True, check_same_thread=False)
        return connection

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise DamagedLedgerError(f"{self.path} is damaged: {error}") from error
            raise InputError(f"{self.path}: {error}") from error

    def _query(self, sql: str, values: Iterable[Any] = ()) -> list[Any]:
        with self._lock, self._errors():
            return self._reader.execute(sql, tuple(values)).fetchall()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._reader.close()

    def head(self) -> tuple[int, str]:
        """The latest seq and its row's hash. The chain starts from the ledger's id."""
        rows = self._query("SELECT seq, hash FROM records ORDER BY seq DESC LIMIT 1")
        return rows[0] if rows else (0, self.ledger_id)

    def ends_as_written(self) -> bool:
        """Whether the last row is the one that the writer last committed."""
        sql = (
            "SELECT (SELECT value FROM meta WHERE key = 'head'), (SELECT hash FROM records ORDER BY seq DESC)"
        )
        noted, found = self._query(sql)[0]
        return noted == found

    def get(self, record_id: str) -> Message | None:
        rows = self._query("SELECT body FROM records WHERE id = ?", [record_id])
        return json.loads(rows[0][0]) if rows else None

    def cursors(self) -> dict[str, dict[str, Any]]:
        """Where each source's search stood at its last commit."""
        return {name: json.loads(state) for name, state in self._query("SELECT source, state FROM cursors")}

    def rows(
        self,
        *types: str,
        source: str | None = None,
        since: str | None = None,
        until: str | None = None,
        after_seq: int = 0,
        before_seq: int = 2**63 - 1,
        newest_first: bool = False,
    ) -> Iterator[Row]:
        """Rows in seq order, fetched as they are needed. `since <= time < until`, both from `to_iso`."""
        filters = {"source = ?": source, "time >= ?": since, "time < ?": until}
        # One walk for each type: given several, SQLite would sort all their rows for every page.
        walks = [
            self._walk({"type = ?": kind, **filters}, after_seq, before_seq, newest_first)
            for kind in dict.fromkeys(types) or [None]
        ]
        return heapq.merge(*walks, key=itemgetter(0), reverse=newest_first)

    def _walk(
        self, filters: dict[str, str | None], after_seq: int, before_seq: int, newest_first: bool
    ) -> Iterator[Row]:
        given = {test: value for test, value in filters.items() if value is not None}
        tests, values, typed = list(given), list(given.values()), "type = ?" in given
        if typed and any(test.startswith("time") for test in tests):
            # The time index narrows the range of seq once, so that no page walks the whole ledger.
            ends = f"SELECT min(seq), max(seq) FROM records INDEXED BY by_time WHERE {' AND '.join(tests)}"
            first, last = self._query(ends, values)[0]
            if first is None:
                return
            after_seq, before_seq = max(after_seq, first - 1), min(before_seq, last + 1)
        sql = (
            f"SELECT * FROM records {'INDEXED BY by_type' * typed} "
            f"WHERE {' AND '.join([*tests, 'seq > ? AND seq < ?'])} "
            f"ORDER BY seq {'DESC' * newest_first} LIMIT ?"
        )
        limit = 16
        while page := self._query(sql, [*values, after_seq, before_seq, limit]):
            yield from map(Row._make, page)
            after_seq, before_seq = (after_seq, page[-1][0]) if newest_first else (page[-1][0], before_seq)
            limit = min(8 * limit, _PAGE_ROWS)

    def select(self, *types: str, **filters: Any) -> Iterator[Message]:
        """The messages of `rows`."""
        return (json.loads(row.body) for row in self.rows(*types, **filters))

    def open_gaps(self, before_seq: int = 2**63 - 1) -> list[Message]:
        """The gaps that had opened and not closed by that record."""
        rows = self._query(
            "SELECT body FROM records AS opening WHERE type = 'gap' AND json_extract(body, '$.open') "
            "AND seq < ?1 AND NOT EXISTS (SELECT 1 FROM records INDEXED BY by_gap WHERE type = 'gap' "
            "AND json_extract(body, '$.gap_id') = json_extract(opening.body, '$.gap_id') "
            "AND seq != opening.seq AND seq < ?1) ORDER BY seq",
            [before_seq],
        )
        return [json.loads(body) for (body,) in rows]

    def latest(self, *types: str, source: str | None = None) -> Message | None:
        return next(self.select(*types, source=source, newest_first=True), None)


class LedgerWriter(Ledger):
    """The one writer. Its owner calls `append` from one thread at a time."""

    def __init__(self, data_dir: Path, station: str) -> None:
        self.station = station
        self.path = data_dir / LEDGER_FILE
        if not self.path.exists():
            with self._errors():
                self._create()
        self._signer = Signer(data_dir)
        super().__init__(data_dir)
        self._writer = sqlite3.connect(self.path, check_same_thread=False)
        try:
            with self._errors():
                self._writer.execute("PRAGMA journal_mode = WAL")
                self._writer.execute("PRAGMA synchronous = FULL")
                verdict = self._writer.execute("PRAGMA quick_check(1)").fetchone()[0]
            if verdict != "ok":
                raise DamagedLedgerError(f"{self.path} is damaged: {verdict}")
            self.written = self.head()
        except InputError:
            self.close()
            raise

    def _create(self) -> None:
        """The file appears whole or not at all, so a crash cannot leave one that looks damaged."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".new")
        for leftover in self.path.parent.glob(f"{draft.name}*"):
            leftover.unlink()
        connection = sqlite3.connect(draft)
        connection.executescript(
            f"BEGIN; {_TABLES}; INSERT INTO meta VALUES ('ledger_id', '{uuid.uuid4().hex}'); COMMIT;"
            "PRAGMA journal_mode = WAL"
        )
        connection.close()
        draft.rename(self.path)
        sync_folder(self.path.parent)

    def close(self) -> None:
        super().close()
        self._writer.close()

    def stamped(self, message: Message) -> Message:
        return {**message, "station": self.station, "ledger_id": self.ledger_id}

    def append(
        self, messages: Iterable[Message], cursors: Mapping[str, dict[str, Any]] | None = None
    ) -> list[Message]:
        """Commit records and cursors together, and return the records that were not there already."""
        (seq, head), stored, recorded = self.written, [], to_iso(time.time_ns())
        with self._errors(), self._writer as db:
            for draft in messages:
                if db.execute("SELECT 1 FROM records WHERE id = ?", [draft["id"]]).fetchone():
                    continue
                message = {**self.stamped(draft), "seq": seq + 1, "recorded": recorded}
                if message["type"] == "certificate":
                    previous = db.execute(_LAST_CERTIFICATE, [message["source"]]).fetchone()
                    message["previous"] = previous and certificate_hash(json.loads(previous[0]))
                if message["type"] in SIGNED:
                    message = self._signer.sign(message, head)
                row = Row.following(head, message, encode(message))
                db.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", row)
                seq, head = row.seq, row.hash
                stored.append(message)
            states = [(name, encode(state)) for name, state in (cursors or {}).items()]
            db.executemany("INSERT OR REPLACE INTO cursors VALUES (?, ?)", states)
            if stored:
                db.execute("INSERT OR REPLACE INTO meta VALUES ('head', ?)", [head])
        self.written = seq, head
        return stored
