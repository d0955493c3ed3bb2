"""Groups calls into encounters, so that a shore desk gets one alert for a whale and not hundreds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from monitord.record.ledger import Ledger
from monitord.record.messages import Message, record_id, time_of
from monitord.record.watch_messages import Encounter
from monitord.stream.times import from_iso, to_iso
from monitord.watch.reviews import Reviews, Verdict, covered, end_steady_s, is_call

QUIET_S = 1800.0
"""An encounter closes after this long with no call. A singing fin whale rests for up to 20 minutes."""
LONGEST_S = 86400.0

_POSITION = ("position_m", "bearing_deg", "latitude", "longitude")
_PHASES = {"confirmed": "confirmed", "rejected": "retracted", "unreviewed": "opened"}
"""An encounter whose only confirmed call is rejected after all is announced as opened again."""

Kind = tuple[str, str]
"""A call's type and species, as recorded. What operators report is kept apart from what detectors do."""


def _kind(call: Message) -> Kind:
    return call["type"], call["species"]


def closed_id(encounter_id: str) -> str:
    return record_id(encounter_id, "closed")


@dataclass
class _Tally:
    """An encounter's calls so far."""

    first: Message
    calls: int = 1
    state: dict[str, Any] = field(default_factory=dict)
    """`review` and `species`, once an operator has spoken."""

    def __post_init__(self) -> None:
        self.id = record_id("encounter", self.first["id"])
        self.best = self.last = self.latest = self.first

    def add(self, call: Message) -> None:
        self.calls += 1
        self.last = call
        self.latest = max(call, self.latest, key=end_steady_s)
        self.best = max(self.best, call, key=lambda call: call.get("score", 0))

    @property
    def closes_s(self) -> float:
        return min(end_steady_s(self.latest) + QUIET_S, self.first["steady_s"] + LONGEST_S)

    def record(self, phase: Any, at_s: float) -> Encounter:
        time_ns = from_iso(time_of(self.latest))
        later_ns = round((at_s - self.latest["steady_s"]) * 1e6) * 1000
        place: dict[str, Any] = {key: self.best.get(key) for key in _POSITION}
        return Encounter(
            id=self.id if phase == "opened" else record_id(self.id, phase),
            encounter_id=self.id,
            steady_s=at_s,
            time=None if time_ns is None else to_iso(time_ns + later_ns),
            phase=phase,
            first_call=time_of(self.first),
            last_call=time_of(self.latest),
            calls=self.calls,
            detection=self.best["id"],
            first_id=self.first["id"],
            last_id=self.last["id"],
            **place,
            **{"species": self.first["species"], **self.state},
        )


def _tally(calls: Iterable[Message]) -> _Tally:
    tally = _Tally(next(calls := iter(calls)))
    for call in calls:
        tally.add(call)
    return tally


def extent(ledger: Ledger, encounter: Message) -> dict[str, Any]:
    """An encounter's calls so far: the records of this `type` and `species`, `first_seq` to `last_seq`."""
    first = ledger.get(encounter["first_id"])
    closed = ledger.get(closed_id(encounter["encounter_id"]))
    last = closed and ledger.get(closed["last_id"])
    assert first, "an encounter is recorded after its first call"
    last_seq = last["seq"] if last else ledger.head()[0]
    return {
        "type": first["type"],
        "species": first["species"],
        "first_seq": first["seq"],
        "last_seq": last_seq,
    }


def calls_of(ledger: Ledger, encounter: Message) -> Iterator[Message]:
    """The calls of the encounter that this message is about, in ledger order."""
    span = extent(ledger, encounter)
    records = ledger.select(span["type"], after_seq=span["first_seq"] - 1, before_seq=span["last_seq"] + 1)
    return (call for call in records if is_call(call) and call["species"] == span["species"])


def encounters(ledger: Ledger, since: str | None = None, until: str | None = None) -> list[Message]:
    """Each encounter as it stands now, oldest first. With ISO times, those that had calls between them."""
    latest: dict[str, Message] = {}
    closed = set()
    for message in ledger.select("encounter"):
        latest[message["encounter_id"]] = message
        if message["phase"] == "closed":
            closed.add(message["encounter_id"])
    found = []
    for encounter_id, message in latest.items():
        if until and message["first_call"] and message["first_call"] >= until:
            continue
        if encounter_id in closed:
            message = {**message, "phase": "closed"}
        else:
            tally = _tally(calls_of(ledger, message))
            counts = {"calls": tally.calls, "last_call": time_of(tally.latest), "last_id": tally.last["id"]}
            message = {**message, **counts, "detection": tally.best["id"]}
        if not (since and message["last_call"] and message["last_call"] < since):
            found.append(message)
    return found


class Encounters:
    """Takes calls and reviews in ledger order, and returns the `encounter` records that follow from them."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._open: dict[Kind, _Tally] = {}

    def load(self, floor_seq: int) -> list[Encounter]:
        """Rebuild the open encounters, and return what a crash kept from being recorded.

        Calls before `floor_seq` that belong to no encounter are left alone.
        """
        ledger, still_open, newest = self._ledger, {}, None
        for message in ledger.select("encounter"):
            if message["id"] == message["encounter_id"]:
                still_open[message["encounter_id"]] = newest = message
            elif message["phase"] == "closed":
                still_open.pop(message["encounter_id"], None)
            elif message["encounter_id"] in still_open:
                still_open[message["encounter_id"]] = message
        # Calls are taken in order, so every one before the newest encounter's first has been.
        from_seq = max(extent(ledger, newest)["first_seq"], floor_seq) if newest else floor_seq
        for message in still_open.values():
            span = extent(ledger, message)
            tally = _tally(
                c for c in calls_of(ledger, message) if c["seq"] <= max(from_seq, span["first_seq"])
            )
            tally.state = {key: message[key] for key in ("review", "species")}
            self._open[span["type"], span["species"]] = tally
        closed = [
            extent(ledger, m)
            for m in ledger.select("encounter", after_seq=from_seq)
            if m["phase"] == "closed"
        ]
        records = []
        for call in filter(is_call, ledger.select("detection", "operation", after_seq=from_seq)):
            taken = any(_kind(call) == _kind(span) and covered(span, call["seq"]) for span in closed)
            if not taken and (
                _kind(call) not in self._open or call["seq"] > self._open[_kind(call)].first["seq"]
            ):
                records += self.add(call)
        return records

    def add(self, call: Message) -> list[Encounter]:
        records, tally = [], self._open.get(_kind(call))
        if tally and call["steady_s"] < tally.closes_s:
            tally.add(call)
            return []
        if tally:
            records.append(tally.record("closed", tally.closes_s))
        tally = self._open[_kind(call)] = _Tally(call)
        if call["type"] == "operation":
            tally.state = {"review": "confirmed"}
        return [
            *records,
            *(tally.record(p, call["steady_s"]) for p in ["opened", *["confirmed"] * bool(tally.state)]),
        ]

    def close(self, settled_s: float, ended: bool = False) -> list[Encounter]:
        """Close those that have been quiet for long enough, or all once every source has ended."""
        over = [kind for kind, tally in self._open.items() if ended or tally.closes_s <= settled_s]
        tallies = map(self._open.pop, over)
        return [tally.record("closed", min(tally.closes_s, settled_s)) for tally in tallies]

    def review(self, review: Message) -> list[Encounter]:
        """What a stored review changes. The ledger must hold all earlier encounter records."""
        ledger, target = self._ledger, self._ledger.get(review["target"])
        if target is None:
            return []
        if (latest := self._latest(target)) is None:
            return self._rescued(target, review)
        if latest["review"] == "confirmed" and review["verdict"] != "reject" and not review["species"]:
            return []
        tally = self._open.get(_kind(extent(ledger, latest)))
        is_open = tally is not None and tally.id == latest["encounter_id"]
        calls = list(calls_of(ledger, latest))
        state = _standing(calls, Reviews(ledger.select("review", after_seq=calls[0]["seq"])), review)
        if state == {key: latest[key] for key in state}:
            return []
        whole = _tally(calls)
        whole.state = state
        phase = whole.record(_PHASES[state["review"]], review["steady_s"])
        records = [replace(phase, id=record_id(whole.id, review["id"]), time=review["time"])]
        if tally and is_open:
            tally.state = state
            if state["review"] == "rejected":
                # The next call must alert again.
                del self._open[_kind(tally.first)]
                records.append(tally.record("closed", review["steady_s"]))
        return records

    def _latest(self, target: Message) -> Message | None:
        """The latest record of the encounter that a review's target is, or belongs to."""
        latest: dict[str, Message] = {}
        for message in self._ledger.select("encounter", newest_first=True):
            latest.setdefault(message["encounter_id"], message)
            if message["id"] == target["id"]:
                return latest[message["id"]]
            opens = message["id"] == message["encounter_id"]
            if opens and message["species"] == target["species"] and is_call(target):
                span = extent(self._ledger, message)
                if span["type"] == target["type"] and covered(span, target["seq"]):
                    return latest[message["id"]]
        return None

    def _rescued(self, call: Message, review: Message) -> list[Encounter]:
        """A call that was set aside, and that an operator finds real, is an encounter by itself."""
        verdict = Verdict.unaided(call).after(review) if call["type"] == "set_aside" else None
        if verdict is None or verdict.review != "confirmed":
            return []
        tally = _Tally(call, state={"review": "confirmed", "species": verdict.species})
        opened = replace(tally.record("opened", review["steady_s"]), species=call["species"])
        return [opened, *(tally.record(phase, review["steady_s"]) for phase in ("confirmed", "closed"))]


def _standing(calls: list[Message], reviews: Reviews, newest: Message) -> dict[str, Any]:
    """Confirmed once any call is, and rejected once all are. A relabelled call names the encounter."""
    verdicts = [reviews.of(call) for call in calls]
    species = calls[0]["species"]
    names = [verdict.species for verdict in verdicts if verdict.review == "confirmed"]
    if names:
        others = [name for name in names if name != species] or [species]
        return {
            "review": "confirmed",
            "species": newest["species"] if newest["species"] in others else others[-1],
        }
    rejected = all(verdict.review == "rejected" for verdict in verdicts)
    return {"review": "rejected" if rejected else "unreviewed", "species": species}
