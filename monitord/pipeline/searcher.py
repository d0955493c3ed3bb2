"""Searches one reel as it fills, and says what to commit after each step."""

from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from monitord.pipeline.certifier import Certifier
from monitord.pipeline.records import call_record, gap_record, span_fields, whole_gap
from monitord.pipeline.reel import Reel
from monitord.pipeline.search import Search, Step, step_frames
from monitord.pipeline.station import Progress, SourceState, Station
from monitord.record.messages import Certificate, Record, Removal, record_id
from monitord.stream.health import Fault

_CALL_ORDER_S = 3600
"""Calls reach the ledger in frame order, to well within this."""


@dataclass(frozen=True)
class Outcome:
    """Records and cursor commit together. Only then do the others hold."""

    records: list[Record]
    cursor: dict[str, Any]
    progress: Progress
    open_faults: list[Fault]
    counts: dict[str, Counter[str]]


class Searcher:
    """Runs in its source's search thread.

    After a restart it replays from the last certificate, which rebuilds the hashes and the counts. The
    calls that come again have the ids that they had, and the ledger skips them.
    """

    def __init__(self, reel: Reel, station: Station, state: SourceState, cursor: dict[str, Any]) -> None:
        self.reel, self._epoch, self._station = reel, reel.epoch, station
        self._before = Counter(
            {key: value for key, value in cursor.items() if key.endswith("_frame")}
            if cursor.get("epoch") == reel.epoch.number
            else {}
        )
        certified = self._before["certified_frame"]
        self._search = Search(reel.epoch.format, reel.criteria, certified)
        self._certifier = Certifier(reel.epoch, reel.criteria, certified)
        self._unheard = sorted(set(state.detectors) - {criterion.name for criterion in reel.criteria})
        self._pausing = self.finished = False
        if self._before:
            faults = [Fault(cause, tuple(channels), start) for cause, channels, start in cursor["open"]]
            self._search.resume_faults(self._before["searched_frame"], faults)
            self._unheard = cursor["unheard"]
            self._recall_calls(certified)

    def _recall_calls(self, from_frame: int) -> None:
        epoch = self._epoch
        oldest = epoch.number, from_frame - epoch.format.frames(_CALL_ORDER_S)
        newest = self._station.outbox.ledger.select(
            "detection", "set_aside", source=epoch.source, newest_first=True
        )
        for call in takewhile(lambda call: (call["epoch"], call["frame"]) >= oldest, newest):
            if call["frame"] >= from_frame:
                self._certifier.add_call(call)

    @property
    def waiting_frames(self) -> int:
        return self.reel.received_frame - self._search.fed_frame

    def pause(self) -> None:
        """End a span here, and stop once it is certified. The next run goes on in the same epoch."""
        if not self._pausing:
            self._pausing = True
            self._certifier.cut_frame = max(self._search.fed_frame, self._before["fed_frame"])

    @property
    def paused(self) -> bool:
        return self._pausing and self._certifier.certified_frame >= self._certifier.cut_frame

    def step(self) -> Outcome:
        """Search the next frames, or flush if the reel is closed and none wait."""
        search, start = self._search, self._search.fed_frame
        records: list[Record] = [*self._unheard_gap(None)] if start == 0 else []
        if self.waiting_frames > 0:
            end = min(self.reel.received_frame, start + step_frames(self._epoch.format))
            samples, end = self.reel.next_piece(start, end)
            self._certifier.add_samples(start, end, samples)
            step = search.lose(end - start) if samples is None else search.push(samples)
            records += [*self._records(step), *(self._unsettled_gap(start, end) if samples is None else [])]
            certificates = self._certifier.issue(search.settled_frame)
        else:
            step, self.finished = search.flush(), True
            records += [*self._records(step), *self._unheard_gap(start)]
            if names := search.too_short():
                records.append(whole_gap(self._epoch, "too short", (0, start), names))
            certificates = self._certifier.finish(start)
        if certificates and self._pausing:
            self.reel.sync()
        for certificate in certificates:
            records += [*self._removal(certificate), certificate]
        return self._outcome(records, step)

    def _records(self, step: Step) -> list[Record]:
        records: list[Record] = [gap_record(self._epoch, fault) for fault in step.faults]
        for criterion, findings in step.found:
            self._certifier.add_tallies(criterion.name, findings.tallies)
            for call in findings.calls:
                if call.frame >= self._before["settled_frame"]:
                    records.append(record := call_record(self._epoch, criterion, call))
                    self._certifier.add_call(record.message())
        if len(step.block.samples):
            for tap in self._station.taps:
                records += tap(self._epoch, step.block)
        for annotate in self._station.annotators:
            for item in records:
                annotate(item)
        return records

    def _unheard_gap(self, end_frame: int | None) -> list[Record]:
        return (
            [whole_gap(self._epoch, "rate too low", (0, end_frame), self._unheard)] if self._unheard else []
        )

    def _unsettled_gap(self, lost_start: int, lost_end: int) -> list[Record]:
        """Calls that were still open at the crash cannot be finished without their samples."""
        frames = self._before["settled_frame"], self._before["searched_frame"]
        if frames[0] < frames[1] and lost_start < frames[1] and frames[0] < lost_end:
            return [
                whole_gap(self._epoch, "daemon down", frames, detail="the samples were lost in the crash")
            ]
        return []

    def _removal(self, certificate: Certificate) -> list[Record]:
        start, end = certificate.start_frame or 0, certificate.end_frame or 0
        if self.reel.tape.holds(start, end):
            return []
        cut_short = not self.reel.tape.holds(min(start, self._before["fed_frame"]), self._before["fed_frame"])
        return [
            Removal(
                id=record_id(certificate.id, "removal"),
                **span_fields(self._epoch, start, end),
                reason="power cut" if cut_short else "not stored",
            )
        ]

    def _outcome(self, records: list[Record], step: Step) -> Outcome:
        search, reel, before = self._search, self.reel, self._before
        frames = {
            key: max(getattr(search, key), before[key])
            for key in ("fed_frame", "searched_frame", "settled_frame")
        }
        cursor = {
            "epoch": self._epoch.number,
            "last": self.finished,
            **frames,
            "certified_frame": self._certifier.certified_frame,
            "replay_frame": max(self._certifier.certified_frame - search.lead_in_frames, 0),
            "open": [(fault.cause, fault.channels, fault.start_frame) for fault in search.faults.open],
            "unheard": self._unheard,
        }
        progress = Progress(
            self._epoch,
            reel.criteria,
            reel.received_frame,
            frames["searched_frame"],
            frames["settled_frame"],
            reel.read,
        )
        counts = {criterion.name: Counter[str]() for criterion, _ in step.found}
        for criterion, findings in step.found:
            for _, tally in findings.tallies:
                counts[criterion.name].update(tally)
        return Outcome(records, cursor, progress, search.faults.open, counts)
