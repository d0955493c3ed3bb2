"""What the operators have said about each call."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from monitord.record.messages import Message
from monitord.record.watch_messages import ReviewState


def is_call(message: Message) -> bool:
    """A detection, a call that was set aside, or an animal that an operator heard or sighted."""
    return message["type"] in ("detection", "set_aside") or message.get("action") in ("heard", "sighted")


def end_steady_s(call: Message) -> float:
    return call.get("steady_end_s") or call["steady_s"]


def covered(covers: dict[str, Any], seq: int | None) -> bool:
    return seq is not None and covers["first_seq"] <= seq <= covers["last_seq"]


@dataclass(frozen=True)
class Verdict:
    """A call's standing after its reviews."""

    review: ReviewState
    species: str
    range_m: float | None = None
    left_zone: bool = False
    operator: str | None = None
    """Who spoke last."""

    @classmethod
    def unaided(cls, call: Message) -> "Verdict":
        if call["type"] == "operation":
            return cls("confirmed", call["species"], call.get("range_m"), operator=call["operator"])
        return cls("unreviewed", call["species"])

    def after(self, review: Message) -> "Verdict":
        changes: dict[str, Any] = {"operator": review["operator"]}
        if review["verdict"] == "reject":
            changes["review"] = "rejected"
        elif review["verdict"] == "left_zone":
            changes["left_zone"] = True
        else:
            # Whoever names an animal, or gives its range, says that it is there.
            changes |= {"review": "confirmed", "species": review.get("species") or self.species}
        if review.get("range_m") is not None:
            changes |= {"range_m": review["range_m"], "left_zone": False}
        return replace(self, **changes)


class Reviews:
    """Gives any call's verdict from the review records alone. A repeated review is harmless."""

    def __init__(self, reviews: Iterable[Message] = ()) -> None:
        self._order: dict[str, int] = {}
        self._by_call: dict[str, list[Message]] = defaultdict(list)
        self._by_kind: dict[tuple[str, str], list[Message]] = defaultdict(list)
        for review in reviews:
            self.add(review)

    def add(self, review: Message) -> None:
        if review["id"] in self._order:
            return
        self._order[review["id"]] = len(self._order)
        if covers := review.get("covers"):
            self._by_kind[covers["type"], covers["species"]].append(review)
        else:
            self._by_call[review["target"]].append(review)

    def of(self, call: Message) -> Verdict:
        """A review of an encounter covers the calls recorded before it, and never a later one."""
        reviews = [*self._by_call.get(call["id"], ())]
        for review in reversed(self._by_kind.get((call["type"], call["species"]), ())):
            if covered(review["covers"], call["seq"]):
                reviews.append(review)
            elif review["seq"] and call["seq"] and review["seq"] < call["seq"]:
                break
        verdict = Verdict.unaided(call)
        for review in sorted(reviews, key=lambda review: self._order[review["id"]]):
            verdict = verdict.after(review)
        return verdict
