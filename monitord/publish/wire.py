"""What the sinks and the client agree on: topics, and the messages that delivery itself adds."""

import json
import logging
import time
from dataclasses import dataclass
from typing import Literal, Protocol

from monitord.errors import InputError
from monitord.record.ledger import Ledger, LedgerWriter, encode
from monitord.record.messages import Envelope, Message, record_id
from monitord.record.watch_messages import Status
from monitord.stream.times import to_iso

ROOT = "monitord/"
FETCH_ROOT = "fetch/"
"""Outside ROOT, so that one subscriber's catch-up never reaches another."""
DEFAULT_ADDRESS = "tcp://127.0.0.1:5556"
REQUEST = r"(?P<token>[0-9A-Za-z]{1,32})/(?P<after>[0-9]{1,18})/(?P<before>[0-9]{1,18})/"
"""Asks for the records with after < seq < before. The token makes the answer's topic private."""
PAGE_BYTES = 64_000
"""Small enough that a live alert waits little behind a page, also on a satellite link."""

log = logging.getLogger(__name__)


class Sink(Protocol):
    name: str

    @property
    def connected(self) -> bool: ...

    @property
    def undelivered(self) -> int: ...

    async def send_test(self) -> str: ...


@dataclass(kw_only=True)
class Probe(Envelope):
    """Sent by the pre-sail check, and not kept in the ledger."""

    type: Literal["test"] = "test"
    id: str
    time: str


@dataclass(kw_only=True)
class Page(Envelope):
    """The answer to a subscriber that asks for what it missed."""

    type: Literal["page"] = "page"
    seq: int
    """The latest in the ledger."""
    after_seq: int
    records: list[Message]
    """The first of those asked for, in order. Ask again for the rest."""


def topic(station: str, kind: str) -> str:
    return f"{ROOT}{station}/{kind}"


def late(message: Message) -> Message:
    return {**message, "late": True}


def probe(ledger: LedgerWriter) -> Message:
    now_ns = time.time_ns()
    return ledger.stamped(Probe(id=record_id("test", now_ns), time=to_iso(now_ns)).message())


def offline_status(ledger: LedgerWriter, reason: str) -> Message:
    """The station's last word. As a will it is written long before it is sent, so its times mean nothing."""
    now_ns = time.time_ns()
    status = Status(
        id=record_id("offline", ledger.ledger_id, now_ns),
        steady_s=now_ns / 1e9,
        time=to_iso(now_ns),
        state="deaf",
        reason=reason,
        valid_until=to_iso(now_ns),
    )
    return ledger.stamped({**status.message(), "offline": True})


def read_records(ledger: Ledger, after_seq: int, before_seq: int) -> list[Message]:
    """The first records of a range: about PAGE_BYTES of them, and at least one if there is one."""
    records, size = [], 0
    for row in ledger.rows(after_seq=after_seq, before_seq=before_seq):
        records.append(json.loads(row.body))
        size += len(row.body)
        if size >= PAGE_BYTES:
            break
    return records


def read_page(ledger: LedgerWriter, after_seq: int, before_seq: int) -> bytes | None:
    """None where the ledger cannot be read. The subscriber then asks again."""
    try:
        records = read_records(ledger, after_seq, before_seq)
        page = Page(seq=ledger.head()[0], after_seq=after_seq, records=records)
    except InputError as error:
        log.warning("cannot send a subscriber what it missed: %s", error)
        return None
    return encode(ledger.stamped(page.message())).encode()
