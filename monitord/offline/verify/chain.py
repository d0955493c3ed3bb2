"""Walks the ledger: row hashes, signatures, and whether each certificate accounts for its calls."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import chain

from monitord.offline.verify.verdict import Verdict
from monitord.pipeline.certifier import unclosed_sums
from monitord.record.certificates import certificate_hash, signature_holds
from monitord.record.ledger import Ledger, Row
from monitord.record.messages import Message

_KEPT = ("id", "source", "epoch", "start_frame", "end_frame", "start", "end", "steady_s", "steady_end_s")


@dataclass
class Account:
    """What the ledger says of one epoch."""

    source: str
    epoch: int
    spans: list[Message] = field(default_factory=list)
    """Its certificates, less their bulk."""
    gaps: dict[str, Message] = field(default_factory=dict)
    """The latest record of each gap within it."""


class ChainWalk:
    def __init__(self, ledger: Ledger, verdict: Verdict, key: str | None) -> None:
        self.epochs: dict[tuple[str, int], Account] = {}
        self.outages: defaultdict[str, dict[str, Message]] = defaultdict(dict)
        """The latest record of each gap between a source's epochs."""
        self.first_seq, self.reaches_end = 1, True
        self._ledger, self._verdict = ledger, verdict
        self._previous: dict[str, Message] = {}
        self._unlisted: defaultdict[str, dict[str, Message]] = defaultdict(dict)
        verdict.public_key = key

    def run(self, since: str | None, until: str | None, head: str | None) -> None:
        ledger, verdict = self._ledger, self._verdict
        after_seq, before_seq = self._bounds(since, until)
        self.first_seq, self.reaches_end = after_seq + 1, until is None
        before = next(ledger.rows(before_seq=after_seq + 1, newest_first=True), None)
        seq, digest = after_seq, before.hash if before else ledger.ledger_id
        for gap in ledger.open_gaps(after_seq + 1) if after_seq else ():
            self._gap(gap)
        for row in ledger.rows(after_seq=after_seq, before_seq=before_seq):
            try:
                self._step(row, seq + 1, digest)
            except (ValueError, KeyError, TypeError, AttributeError):
                self._broken(row.seq, f"record {row.seq} is malformed")
            seq, digest, head = row.seq, row.hash, None if head == row.hash else head
        if self.reaches_end and not ledger.ends_as_written():
            self._broken(seq, f"the records after {seq} were removed or changed")
        if head:
            verdict.fail(f"no row has the hash {head}: the ledger was cut short or replaced")

    def _bounds(self, since: str | None, until: str | None) -> tuple[int, int]:
        """From just after the certificate before the period, to the last one in it."""
        ledger, end = self._ledger, 2**63 - 1
        if not since and not until:
            return 0, end
        first = next(ledger.rows("certificate", since=since, until=until), None)
        last = next(ledger.rows("certificate", since=since, until=until, newest_first=True), None)
        if first is None or last is None:
            self.reaches_end = False
            return 0, 0
        before = next(ledger.rows("certificate", before_seq=first.seq, newest_first=True), None)
        return before.seq if before else 0, last.seq + 1 if until else end

    def _broken(self, seq: int, what: str) -> None:
        """Name the span of the certificate that covers this row, or else of the last one before it."""
        rows = chain(
            self._ledger.rows("certificate", after_seq=seq - 1),
            self._ledger.rows("certificate", newest_first=True),
        )
        for row in rows:
            try:
                return self._verdict.fail(what, {key: json.loads(row.body)[key] for key in _KEPT})
            except (ValueError, KeyError, TypeError):
                continue
        self._verdict.fail(what)

    def _step(self, row: Row, seq: int, digest: str) -> None:
        message = json.loads(row.body)
        self._verdict.records += 1
        self._verdict.unsigned_records += 1
        if row.seq != seq:
            self._broken(
                seq,
                f"record {seq} was removed"
                if row.seq == seq + 1
                else f"records {seq} to {row.seq - 1} were removed",
            )
        elif (
            Row.following(digest, message, row.body) != row or message["ledger_id"] != self._ledger.ledger_id
        ):
            self._broken(seq, f"record {seq} ({row.type}) was edited or moved")
        if row.type == "certificate":
            self._certificate(message, digest)
        elif row.type == "seal":
            if faults := self._signing_faults(message, digest):
                self._broken(seq, f"seal {seq}: {'; '.join(faults)}")
        elif row.type == "gap":
            self._gap(message)
        elif row.type == "epoch":
            self._account(message)
        elif row.type in ("detection", "set_aside"):
            self._unlisted[message["source"]][message["id"]] = message

    def _account(self, message: Message) -> Account:
        key = message["source"], message["epoch"]
        return self.epochs.setdefault(key, Account(*key))

    def _gap(self, gap: Message) -> None:
        gaps = self.outages[gap["source"]] if gap["epoch"] is None else self._account(gap).gaps
        gaps[gap["gap_id"]] = gap

    def _signing_faults(self, record: Message, head: str) -> list[str]:
        verdict, key = self._verdict, record["public_key"]
        verdict.public_key, verdict.unsigned_records = verdict.public_key or key, 0
        checks = {
            "its signature is false": signature_holds(record),
            f"it is signed by another key, {key}": key == verdict.public_key,
            "a record before it was edited, removed or moved": record["head"] == head,
        }
        return [fault for fault, holds in checks.items() if not holds]

    def _certificate(self, certificate: Message, head: str) -> None:
        source = certificate["source"]
        self._verdict.certificates += 1
        earlier = self._ledger.select(
            "certificate", source=source, before_seq=self.first_seq, newest_first=True
        )
        previous = self._previous.get(source) or next(earlier, None)
        self._previous[source] = certificate
        faults = self._signing_faults(certificate, head)
        if certificate["previous"] != (previous and certificate_hash(previous)):
            faults.append("it does not follow the previous one")
        if not _follows(previous, certificate):
            faults.append("frames before it have no certificate")
        if faults := faults or self._accounting(certificate):
            self._verdict.fail(f"certificate {certificate['seq']}: {'; '.join(faults)}", certificate)
        kept = {key: certificate[key] for key in (*_KEPT, "last", "samples_sha256")}
        self._account(certificate).spans.append(kept)

    def _accounting(self, certificate: Message) -> list[str]:
        unlisted, faults, alerted = self._unlisted[certificate["source"]], [], Counter[tuple[str, bool]]()
        for call_id in certificate["records"]:
            if call := unlisted.pop(call_id, None) or self._ledger.get(call_id):
                alerted[call["detector"], call["type"] == "detection"] += 1
            else:
                faults.append(f"call {call_id} is not in the ledger")
        end = certificate["epoch"], certificate["end_frame"]
        for call in [call for call in unlisted.values() if (call["epoch"], call["frame"]) < end]:
            faults.append(f"it leaves out call {unlisted.pop(call['id'])['id']}")
        for name, counts in certificate["counts"].items():
            faults += [f"the count of {stage} for {name} does not add up" for stage in unclosed_sums(counts)]
            if (counts["alerted"], counts["calls"] - counts["alerted"]) != (
                alerted[name, True],
                alerted[name, False],
            ):
                faults.append(f"its counts of calls for {name} are not the ledger's")
        return faults


def _follows(previous: Message | None, certificate: Message) -> bool:
    place = certificate["epoch"], certificate["start_frame"]
    if previous is None:
        return place == (0, 0)
    return place == (
        (previous["epoch"] + 1, 0) if previous["last"] else (previous["epoch"], previous["end_frame"])
    )
