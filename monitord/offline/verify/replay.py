"""Searches the archive again by the plain exhaustive scan, and compares what it finds with the ledger."""

from collections import Counter, deque
from itertools import dropwhile

from monitord.detect.base import BORDERLINE, Call, Criterion
from monitord.offline.verify.chain import Account
from monitord.offline.verify.verdict import Verdict
from monitord.pipeline.search import Search, Step, step_frames
from monitord.record.archive import Shelf
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.stream.health import SAMPLE_CAUSES, Fault

_EDGE = "next to samples that are gone"


def _event_frame(fault: Fault) -> int:
    """The frame whose health a fault's record turns on: its first if it opens, its last if it closes."""
    return fault.start_frame if fault.end_frame is None else fault.end_frame - 1


class Replay:
    def __init__(
        self, ledger: Ledger, verdict: Verdict, account: Account, shelf: Shelf, criteria: list[Criterion]
    ) -> None:
        self._ledger, self._verdict, self._shelf, self._criteria = ledger, verdict, shelf, criteria
        self._end_frame = account.spans[-1]["end_frame"] if account.spans[-1]["last"] else None
        self._gaps = [
            Fault(gap["cause"], tuple(gap["channels"]), gap["start_frame"], gap["end_frame"])
            for gap in account.gaps.values()
            if gap["cause"] in SAMPLE_CAUSES
        ]
        self._recorded = {
            *self._gaps,
            *(Fault(gap.cause, gap.channels, gap.start_frame) for gap in self._gaps),
        }
        self._lead_in = Search(shelf.format, criteria).lead_in_frames
        self._calls: list[tuple[Criterion, Call]] = []
        self._faults: list[Fault] = []
        self._windows: list[tuple[int, str, int]] = []
        verdict.screened |= any(criterion.kind == "screener" for criterion in criteria)

    def run(self, spans: list[Message]) -> None:
        """`spans` are consecutive, and their samples are intact."""
        fmt, shelf = self._shelf.format, self._shelf

        def lacks_lead_in(span: Message) -> bool:
            return not shelf.holds(max(span["start_frame"] - self._lead_in, 0), span["start_frame"])

        waiting = deque(dropwhile(lacks_lead_in, spans))
        skipped = spans[: len(spans) - len(waiting)]
        if waiting:
            self._search(waiting)
        for span in [*skipped, *waiting]:
            self._verdict.not_replayable_s[_EDGE] += fmt.seconds(span["end_frame"] - span["start_frame"])

    def _search(self, waiting: deque[Message]) -> None:
        first, fmt = waiting[0]["start_frame"], self._shelf.format
        search = Search(fmt, self._criteria, first, exhaustive=True)
        still_open = [gap for gap in self._gaps if gap.start_frame < first <= (gap.end_frame or first)]
        search.resume_faults(first, [Fault(gap.cause, gap.channels, gap.start_frame) for gap in still_open])
        self._calls, self._faults, self._windows = [], [], []
        while waiting and not search.done:
            if search.fed_frame == self._end_frame:
                self._keep(search.flush())
            else:
                _, start, end = next(
                    self._shelf.pieces(search.fed_frame, search.fed_frame + step_frames(fmt))
                )
                if (samples := self._shelf.read(start, end)) is None:
                    return
                self._keep(search.push(samples))
            while waiting and waiting[0]["end_frame"] <= search.settled_frame:
                self._compare(waiting.popleft())

    def _keep(self, step: Step) -> None:
        self._faults += step.faults
        for criterion, findings in step.found:
            self._calls += [(criterion, call) for call in findings.calls]
            self._windows += [
                (frame, criterion.name, counts["windows"]) for frame, counts in findings.tallies
            ]

    def _compare(self, span: Message) -> None:
        end, verdict = span["end_frame"], self._verdict
        certificate = self._ledger.get(span["id"]) or {}
        verdict.replayed_s += self._shelf.format.seconds(end - span["start_frame"])
        named = {name: entry["sha256"] for name, entry in certificate["criteria"].items()}
        if named != {criterion.name: criterion.sha256 for criterion in self._criteria}:
            verdict.fail("its criteria are not those of its epoch", span)
        for fault in self._faults:
            if _event_frame(fault) < end and fault not in self._recorded:
                what = (
                    f"channels {list(fault.channels[:8])} were {fault.cause} from frame {fault.start_frame}"
                )
                verdict.fail(f"{what}, and no gap says so", span)
        windows = Counter[str]()
        for frame, name, count in self._windows:
            windows[name] += count * (frame < end)
        for name, counts in certificate["counts"].items():
            if counts["windows"] != windows[name]:
                verdict.fail(f"{name} searched {counts['windows']:,} of {windows[name]:,} windows", span)
        recorded = [call for call_id in certificate["records"] if (call := self._ledger.get(call_id))]
        self._compare_calls(span, [pair for pair in self._calls if pair[1].frame < end], recorded)
        self._calls = [pair for pair in self._calls if pair[1].frame >= end]
        self._faults = [fault for fault in self._faults if _event_frame(fault) >= end]
        self._windows = [entry for entry in self._windows if entry[0] >= end]

    def _compare_calls(
        self, span: Message, found: list[tuple[Criterion, Call]], recorded: list[Message]
    ) -> None:
        verdict, seconds = self._verdict, self._shelf.format.seconds
        verdict.calls += len(recorded)
        unmatched = {
            (call["detector"], call["channel"], call["frame"], call.get("reason")): call for call in recorded
        }
        new = [
            (criterion, call)
            for criterion, call in found
            if not unmatched.pop((criterion.name, call.channel, call.frame, call.set_aside), None)
        ]
        for criterion, call in new:
            twin = next(
                (key for key, other in unmatched.items() if _same_sound(criterion, call, other)), None
            )
            if (twin and unmatched.pop(twin)) or _borderline(criterion, call.score):
                verdict.borderline += 1
            else:
                into_s = seconds(call.start_frame - span["start_frame"])
                verdict.fail(
                    f"MISSED a {criterion.name} call on channel {call.channel}, {into_s:.1f} s in", span
                )
        by_name = {criterion.name: criterion for criterion in self._criteria}
        for other in unmatched.values():
            if _borderline(by_name[other["detector"]], other["score"]):
                verdict.borderline += 1
            else:
                verdict.fail(f"the replay does not find call {other['id']} ({other['detector']})", span)


def _borderline(criterion: Criterion, score: float) -> bool:
    """Another machine rounds differently, so a score this near a threshold may fall on either side."""
    thresholds = [value for key, value in criterion.settings.items() if key.endswith("threshold")]
    return any(
        abs(score - threshold) <= BORDERLINE for threshold in thresholds if isinstance(threshold, float)
    )


def _same_sound(criterion: Criterion, call: Call, other: Message) -> bool:
    """The same peak, though a borderline match moved its first frame or tipped its verdict."""
    return (
        criterion.name == other["detector"]
        and call.start_frame < other["end_frame"]
        and other["start_frame"] < call.end_frame
        and abs(call.score - other["score"]) <= BORDERLINE
        and (call.set_aside == other.get("reason") or _borderline(criterion, call.score))
    )
