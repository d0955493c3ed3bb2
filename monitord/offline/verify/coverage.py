"""Checks that all time is in a certified span or in a gap, and adds both up."""

from collections import defaultdict

from monitord.errors import InputError
from monitord.offline.verify.chain import Account, ChainWalk
from monitord.offline.verify.verdict import Verdict
from monitord.pipeline.history import epoch_id
from monitord.record.archive import Shelf, epoch_folder
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.stream.blocks import Format
from monitord.stream.intervals import Interval, total, union

_SLACK_S = 0.05


def epoch_start(ledger: Ledger, account: Account) -> Message:
    if start := ledger.get(epoch_id(ledger.ledger_id, account.source, account.epoch)):
        return start
    raise InputError(f"{account.source}: epoch {account.epoch} has no record of its start")


def check_coverage(ledger: Ledger, walk: ChainWalk, verdict: Verdict) -> None:
    outages = defaultdict[str, list[Message]](list)
    for source, gaps in walk.outages.items():
        outages[source] = sorted(gaps.values(), key=lambda gap: gap["steady_s"], reverse=True)
        _add_gaps(verdict, outages[source])
    for (source, number), account in sorted(walk.epochs.items()):
        start, spans = epoch_start(ledger, account), account.spans
        fmt = Format.from_json(start["format"])
        verdict.certified_s += sum(fmt.seconds(span["end_frame"] - span["start_frame"]) for span in spans)
        _add_gaps(verdict, list(account.gaps.values()))
        before = walk.epochs.get((source, number - 1))
        if before and before.spans and before.spans[-1]["last"]:
            _check_pause(verdict, before.spans[-1], start, outages[source])
        if walk.reaches_end and not (spans and spans[-1]["last"]):
            archived = Shelf(epoch_folder(ledger.path.parent, source, number), fmt).end_frame
            verdict.uncertified_s += fmt.seconds(max(archived - (spans[-1]["end_frame"] if spans else 0), 0))


def _check_pause(verdict: Verdict, last: Message, start: Message, outages: list[Message]) -> None:
    """`outages` are latest first, and those before this epoch are used up."""
    if last["end_frame"] != start["previous_frames"]:
        verdict.fail(f"the epoch had {start['previous_frames']} frames, and not all are certified", last)
    covered_s = last["steady_end_s"]
    while outages and covered_s < start["steady_s"] and outages[-1]["steady_s"] <= covered_s + _SLACK_S:
        covered_s = max(covered_s, outages.pop()["steady_end_s"] or covered_s)
    if (hole_s := start["steady_s"] - covered_s) > _SLACK_S:
        verdict.fail(f"the {hole_s:.1f} s after this span lie in no span and no gap", last)


def _add_gaps(verdict: Verdict, gaps: list[Message]) -> None:
    """Time in which any channel had that cause, so that gaps side by side count once."""
    spans = defaultdict[str, list[Interval]](list)
    for gap in gaps:
        if gap["open"]:
            verdict.open_gaps += 1
        else:
            spans[gap["cause"]].append((gap["steady_s"], gap["steady_end_s"]))
    for cause, own in spans.items():
        verdict.gaps_s[cause] += total(union(own))
