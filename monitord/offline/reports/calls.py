"""A period's calls, each with what the operators made of it."""

from collections.abc import Iterator

from monitord.offline.reports.period import Period
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.watch.reviews import Reviews, Verdict


def judged(ledger: Ledger, period: Period, *kinds: str) -> Iterator[tuple[Message, Verdict]]:
    """In the order recorded. A review counts whenever it was made, so later corrections are in."""
    reviews = Reviews(period.reviews(ledger))
    for call in period.select(ledger, *kinds):
        yield call, reviews.of(call)


def standing_calls(ledger: Ledger, period: Period) -> Iterator[tuple[Message, Verdict]]:
    """Detections that nobody rejected, and calls that were set aside but then confirmed."""
    for call, verdict in judged(ledger, period, "detection", "set_aside"):
        if verdict.review == "confirmed" or (verdict.review, call["type"]) == ("unreviewed", "detection"):
            yield call, verdict
