"""The client's rules, on messages in any order."""

from hypothesis import given
from hypothesis import strategies as st

from monitord.publish.follower import Follower
from monitord.publish.order import SeqSet
from tests.publish.rig import call, heartbeat, in_s, status


def sent(record, seq, **fields):
    return {**record.message(), "station": "ship", "ledger_id": "a", "seq": seq, **fields}


def beat(seq):
    return heartbeat(seq, station="ship", ledger_id="a")


def feed(follower, *messages):
    return [out for message in messages for out in follower.take(message) if out["type"] != "heartbeat"]


def states(messages):
    return [message["state"] for message in messages if message["type"] == "status"]


def new(origin=None):
    return Follower("ship", {}, origin)


WILL = sent(status("deaf", -3600), None, offline=True)


@given(st.lists(st.integers(1, 30)), st.integers(0, 30), st.integers(0, 30))
def test_seq_sets_agree_with_plain_sets(seqs, after, last):
    runs = SeqSet()
    for seq in seqs:
        runs.add(seq)
    assert {seq for seq in range(1, 33) if seq in runs} == set(seqs)
    assert len(runs) == len(set(seqs))
    assert len(runs.runs) == sum(seq - 1 not in seqs for seq in set(seqs))
    missing = [seq for seq in range(after + 1, last + 1) if seq not in seqs]
    end = missing and next(seq for seq in range(missing[0], last + 2) if seq not in missing)
    assert runs.hole(after, last) == ((missing[0] - 1, end) if missing else None)


@given(st.lists(st.tuples(st.integers(1, 12), st.booleans())))
def test_each_record_is_handed_out_once(arrivals):
    messages = [sent(call(id=str(seq)), seq, late=late) for seq, late in arrivals]
    assert [out["seq"] for out in feed(new(), *messages)] == list(dict.fromkeys(seq for seq, _ in arrivals))


def test_a_hole_is_asked_for_and_the_alert_after_it_does_not_wait():
    follower = new()
    assert len(feed(follower, beat(4), sent(call(), 8))) == 1
    assert (follower.seq, follower.request(), follower.request()) == (4, (4, 8), None)


def test_a_retained_status_does_not_make_a_newcomer_fetch_the_past():
    follower = new()
    assert states(feed(follower, sent(status("clear"), 3), beat(900))) == ["clear"]
    assert follower.request() is None


def test_an_older_or_late_status_never_becomes_the_state():
    follower = new()
    out = feed(
        follower,
        sent(status("shutdown"), 5),
        sent(status("clear", 999), 4),
        sent(status("clear"), 6, late=True),
    )
    assert [message["type"] for message in out] == ["status", "past_status", "past_status"]
    assert follower.status["state"] == "shutdown"


def test_seq_orders_statuses_when_the_clock_steps_back():
    assert states(feed(new(), sent(status("clear", 900), 1), sent(status("shutdown", 9), 2))) == [
        "clear",
        "shutdown",
    ]


def test_the_will_wins_whatever_its_times_and_only_a_fresh_status_undoes_it():
    follower, clear = new(), sent(status("clear"), 1)
    assert states(feed(follower, clear, WILL, clear, WILL)) == ["clear", "deaf"]
    assert states(feed(follower, {**clear, "valid_until": in_s(601)})) == ["clear"]


def test_a_station_with_no_status_stops_being_deaf_when_it_runs_again():
    assert states(feed(new(), WILL, beat(1), beat(1))) == ["deaf", "unknown"]


def test_statuses_that_the_disk_takes_later_do_not_bring_back_the_old_state():
    clear, shutdown = status("clear"), status("shutdown")
    out = feed(new(), sent(clear, None), sent(shutdown, None), sent(clear, 1), sent(shutdown, 2))
    assert [(message["type"], message["state"]) for message in out] == [
        ("status", "clear"),
        ("status", "shutdown"),
    ]


def test_a_status_that_has_expired_is_unknown(monkeypatch):
    assert states(feed(new(), sent(status("clear", -1), 1))) == ["unknown"]
    follower = new()
    feed(follower, sent(status("clear"), 1))
    monkeypatch.setattr("monitord.publish.follower.expired", lambda _: True)
    assert follower.status is None
    assert states([*follower.wait(0, 10), *follower.wait(0, 10)]) == ["unknown"]


def test_silence_makes_the_state_unknown_whatever_the_clocks_say():
    follower = new()
    feed(follower, sent(status("clear", 9999), 1))
    assert [out.get("state") or out["name"] for out in follower.wait(11, 10)] == ["unknown", "silent"]


def test_a_ledger_that_ends_before_the_position_is_followed_anew():
    follower = new(origin=50)
    out = feed(follower, beat(2), sent(call(), 3))
    assert [out[0]["name"], out[1]["seq"], follower.request()] == ["ledger rewound", 3, (0, 3)]


def test_a_hole_in_the_ledger_itself_is_reported_and_passed():
    follower = new(origin=0)
    page = {"type": "page", "ledger_id": "a", "seq": 3, "after_seq": 0, "records": []}
    assert feed(follower, sent(call(), 3), page)[1]["detail"] == "the ledger lacks seq 1 to 2"
    assert follower.seq == 3
