"""A scenario for each rule of animals before a start. Times are minutes, and a call lasts 1 s."""

import pytest

from tests.watch.scenario import Script

START = (0, "prewatch")


@pytest.mark.parametrize(
    ("profile", "species", "wait"),
    [
        ("us-seismic", "fin whale", 30),
        ("us-seismic", "Bottlenose Dolphin", 15),
        ("us-seismic", "pilot whale", 30),
        ("us-seismic", "no such animal", 30),
        ("us-wind", "fin whale", 30),
        ("us-wind", "dolphin", 15),
        ("us-wind", "right whale", 60),
        ("us-wind", "unidentified whale", 60),
        ("jncc-seismic", "dolphin", 20),
        ("jncc-piling", "fin whale", 20),
    ],
)
def test_an_unreviewed_call_delays_the_start_and_asks_for_review(profile, species, wait):
    script = Script(profile)
    script.call(70, species)
    played = script.play(135)
    assert played.states[2:] == [(70, "delay"), (round(70.02 + wait, 2), "clear")]
    assert played.at(70)["prompts"] == [f"Review the detections: {species}"]


def test_a_wait_counts_only_heard_time():
    script = Script()
    script.call(40)
    script.gap(50, 50.05)
    assert script.play(75).states[-1] == (70.07, "clear")


def test_a_short_wait_does_not_cut_the_prewatch_short():
    script = Script()
    script.call(5, "dolphin")
    played = script.play(31)
    assert played.states == [START, (5, "delay"), (20.02, "prewatch"), (30, "clear")]
    assert played.at(5)["remaining_s"] == 25 * 60


def test_rejecting_restores_the_countdown_and_a_correction_takes_it_back():
    script = Script()
    call = script.call(10)
    script.review(12, call, "reject")
    script.review(35, call, "confirm")
    played = script.play(41)
    assert played.states == [
        START,
        (10, "delay"),
        (12, "prewatch"),
        (30, "clear"),
        (35, "delay"),
        (40.02, "clear"),
    ]
    assert (played.at(12)["remaining_s"], played.at(36)["prompts"]) == (18 * 60, [])


def test_rejecting_one_call_leaves_the_others():
    script = Script()
    script.call(10)
    script.review(21, script.call(20), "reject")
    assert script.play(51).states[-1] == (40.02, "clear")


def test_rejecting_an_encounter_does_not_cover_its_later_calls():
    script = Script()
    for minute in (10, 11, 20):
        script.call(minute)
    script.review(
        12,
        "encounter",
        "reject",
        covers={"type": "detection", "species": "fin whale", "first_seq": 2, "last_seq": 3},
    )
    assert script.play(51).states == [START, (10, "delay"), (12, "prewatch"), (20, "delay"), (50.02, "clear")]


def test_relabelling_changes_the_wait():
    script = Script()
    script.review(41, script.call(40), "relabel", species="dolphin")
    assert script.play(71).states[-1] == (55.02, "clear")


def test_a_call_that_was_set_aside_counts_once_it_is_confirmed():
    script = Script()
    script.review(35, script.set_aside(20), "confirm")
    assert script.play(51).states == [START, (30, "clear"), (35, "delay"), (50.02, "clear")]


@pytest.mark.parametrize(
    ("profile", "species", "range_m", "clears"),
    [
        ("us-seismic", "fin whale", 1500, 100.02),
        ("us-seismic", "fin whale", 1501, 71),
        ("us-seismic", "dolphin", 900, 85.02),
        ("us-seismic", "dolphin", 1100, 71),
        ("us-wind", "right whale", 10_001, 71),
        ("us-wind", "fin whale", 50_000, 100.02),
        ("jncc-seismic", "fin whale", 501, 71),
    ],
)
def test_only_a_range_beyond_the_zone_frees_the_start(profile, species, range_m, clears):
    script = Script(profile)
    script.review(71, script.call(70, species), "range", range_m=range_m)
    assert script.play(101).states[-2:] == [(70, "delay"), (clears, "clear")]


def test_a_whale_beyond_the_zone_still_warns_of_the_night_rule():
    script = Script()
    script.review(41, script.call(40), "range", range_m=3000)
    played = script.play(71)
    assert "at night" in played.at(50)["prompts"][0]
    assert played[-1]["prompts"] == []


@pytest.mark.parametrize(
    ("profile", "species", "clears"),
    [
        ("us-seismic", "fin whale", 75),
        ("jncc-seismic", "fin whale", 90.02),
        ("us-wind", "right whale", 130.02),
    ],
)
def test_leaving_the_zone_ends_the_wait_where_the_regime_says_so(profile, species, clears):
    script = Script(profile)
    script.review(75, script.call(70, species), "left_zone")
    assert script.play(131).states[-1] == (clears, "clear")
