"""Encounters, operators' records and review states, on a real ledger."""

from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitord.errors import UsageError
from monitord.record.ledger import LedgerWriter, encode
from monitord.record.messages import Detection, SetAside
from monitord.stream.times import to_iso
from monitord.watch.encounters import Encounters, calls_of, encounters
from monitord.watch.operators import ACTIONS, VERDICTS, operator_record
from monitord.watch.reviews import Reviews, is_call
from tests.watch.scenario import at, call_fields


def iso(minute):
    return to_iso(round(at(minute)) * 10**9)


class Desk:
    def __init__(self, ledger):
        self.ledger, self.grouper = ledger, Encounters(ledger)

    def store(self, records):
        return self.ledger.append([record.message() for record in records])

    def call(self, minute, species="fin whale", score=0.5, crash=False):
        fields = {**call_fields(species, minute, score=score), "start": iso(minute)}
        [call] = self.store([Detection(id=f"{species}{minute}", position_m=minute, **fields)])
        if not crash:
            self.store(self.grouper.add(call))
        return call

    def say(self, minute, **request):
        now = at(minute), round(at(minute)) * 10**9
        [record] = self.store([operator_record({"operator": "Op", **request}, self.ledger, now)])
        self.store(self.grouper.add(record) if is_call(record) else self.grouper.review(record))
        return record

    def restart(self):
        self.grouper = Encounters(self.ledger)
        self.store(self.grouper.load(0))

    def sent(self, *keys):
        return [tuple(message[key] for key in keys) for message in self.ledger.select("encounter")]

    @property
    def latest(self):
        return self.ledger.latest("encounter")["encounter_id"]

    def reviews(self):
        reviews = Reviews(self.ledger.select("review"))
        return [reviews.of(call) for call in self.ledger.select("detection")]


@pytest.fixture
def desk(tmp_path):
    with closing(LedgerWriter(tmp_path, "s")) as ledger:
        yield Desk(ledger)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_whale_gives_one_alert_and_one_summary(desk, restarts):
    for minute in range(40):
        desk.call(minute, score=0.9 if minute == 7 else 0.5, crash=restarts and minute in (0, 9))
        if minute == 20:
            desk.call(minute, "dolphin", crash=restarts)
        if restarts:
            desk.restart()
        desk.store(desk.grouper.close(at(minute)))
    assert [(found["calls"], found["last_call"]) for found in encounters(desk.ledger)] == [
        (40, iso(39)),
        (1, iso(20)),
    ]
    desk.store(desk.grouper.close(at(69)))
    desk.call(80)
    desk.restart()
    assert desk.sent("species", "phase", "calls", "position_m", "time") == [
        ("fin whale", "opened", 1, 0, iso(0)),
        ("dolphin", "opened", 1, 20, iso(20)),
        ("dolphin", "closed", 1, 20, iso(50 + 1 / 60)),
        ("fin whale", "closed", 40, 7, iso(69 + 1 / 60)),
        ("fin whale", "opened", 1, 80, iso(80)),
    ]
    assert [len(list(calls_of(desk.ledger, found))) for found in encounters(desk.ledger)] == [40, 1, 1]
    assert [found["calls"] for found in encounters(desk.ledger, iso(30), iso(80))] == [40]


def test_an_endless_song_is_cut_each_day(desk):
    for minute in range(0, 3000, 20):
        desk.call(minute)
    assert desk.sent("phase", "calls") == [("opened", 1), ("closed", 72)] * 2 + [("opened", 1)]


def test_an_encounter_is_retracted_only_when_all_its_calls_are_and_the_next_call_alerts_again(desk):
    first, second = desk.call(1), desk.call(2)
    desk.say(3, target=first["id"], verdict="reject")
    assert desk.sent("phase") == [("opened",)]
    desk.say(4, target=second["id"], verdict="reject")
    desk.call(5)
    assert desk.sent("phase", "review")[1:] == [
        ("retracted", "rejected"),
        ("closed", "rejected"),
        ("opened", "unreviewed"),
    ]


def test_a_review_of_an_encounter_covers_its_calls_so_far_and_no_others(desk):
    desk.call(1)
    desk.call(40)
    desk.call(39.9)
    encounter = desk.latest
    desk.call(41, "dolphin")
    desk.say(42, target=encounter, verdict="relabel", species=" Sei  Whale", range_m=900)
    desk.restart()
    desk.call(43)
    assert [(verdict.review, verdict.species, verdict.range_m) for verdict in desk.reviews()] == [
        ("unreviewed", "fin whale", None),
        ("confirmed", "sei whale", 900),
        ("confirmed", "sei whale", 900),
        ("unreviewed", "dolphin", None),
        ("unreviewed", "fin whale", None),
    ]
    desk.store(desk.grouper.close(at(50), ended=True))
    assert ("closed", "sei whale", "confirmed", 3) in desk.sent("phase", "species", "review", "calls")


def test_a_closed_encounter_can_be_reviewed_and_corrected(desk):
    call = desk.call(1)
    encounter = desk.latest
    desk.call(100)
    desk.say(101, target=encounter, verdict="reject")
    desk.say(102, target=call["id"], verdict="confirm")
    desk.say(103, target=encounter, verdict="confirm")
    assert desk.sent("phase", "encounter_id")[3:] == [("retracted", encounter), ("confirmed", encounter)]
    assert [(found["phase"], found["review"]) for found in encounters(desk.ledger)] == [
        ("closed", "confirmed"),
        ("opened", "unreviewed"),
    ]
    assert [verdict.review for verdict in desk.reviews()] == ["confirmed", "unreviewed"]


def test_rejecting_a_detectors_encounter_leaves_a_sighting_alone(desk):
    desk.call(1)
    encounter = desk.latest
    sighting = desk.say(2, action="sighted", species="fin whale")
    desk.say(3, target=encounter, verdict="reject")
    assert Reviews(desk.ledger.select("review")).of(sighting).review == "confirmed"
    assert [found["review"] for found in encounters(desk.ledger)] == ["rejected", "confirmed"]


def test_a_call_that_was_set_aside_alerts_once_it_is_confirmed(desk):
    desk.store([SetAside(id="aside", reason="impulse", **call_fields("fin whale", 1))])
    desk.say(2, target="aside", verdict="confirm")
    desk.say(3, target="aside", verdict="reject")
    assert desk.sent("phase") == [("opened",), ("confirmed",), ("closed",), ("retracted",)]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"operator": " ", "action": "stop"}, "operator's name"),
        ({}, "either a verdict"),
        ({"action": "softstart"}, "nearest valid one is 'soft_start'"),
        ({"action": "override", "note": " "}, "reason"),
        ({"action": "heard"}, "needs species"),
        ({"action": "stop", "range_m": 5}, "takes no range_m"),
        ({"action": "stop", "target": "x"}, "takes no target"),
        ({"action": "stop", "steady_s": 0}, "unknown key"),
        ({"action": "stop", "note": "\ud800"}, "Unicode"),
        ({"action": "stop", "note": "x" * 2001}, "limit is 2,000"),
        ({"verdict": "confirm"}, "give the target"),
        ({"verdict": "confirm", "target": "x"}, "no detection or encounter"),
        ({"verdict": "range", "target": "x"}, "needs range_m"),
        *[
            ({"verdict": "range", "target": "x", "range_m": bad}, "metres")
            for bad in (-1, float("nan"), "5", True)
        ],
    ],
)
def test_a_bad_request_is_refused_with_its_cause(desk, request_, cause):
    with pytest.raises(UsageError, match=cause):
        desk.say(1, **request_)


def test_any_request_gives_a_record_that_can_be_stored_or_a_clear_refusal(desk):
    words = st.sampled_from([*ACTIONS, *VERDICTS, desk.call(1)["id"], desk.latest])
    values = words | st.text() | st.floats() | st.integers() | st.none() | st.lists(words, max_size=1)
    keys = dict.fromkeys(("target", "verdict", "action", "species", "range_m", "note", "type"), values)

    @settings(max_examples=150)
    @given(st.fixed_dictionaries({"operator": st.just("Op") | values}, optional=keys) | values)
    def check(request):
        try:
            record = operator_record(request, desk.ledger, (0.0, None))
        except UsageError:
            return
        assert encode(record.message())

    check()
