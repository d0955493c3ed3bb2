"""A scenario for each rule of hearing. Times are minutes; a gap turns deaf after 5 s."""

import pytest

from tests.watch.scenario import Script, edited

START = (0, "prewatch")


@pytest.mark.parametrize(
    ("profile", "minutes"), [("us-seismic", 30), ("us-wind", 60), ("jncc-seismic", 30), ("jncc-piling", 30)]
)
def test_a_quiet_prewatch_clears_with_nobody_signed_on(profile, minutes):
    played = Script(profile).play(70)
    assert played.states == [START, (minutes, "clear")]
    assert played[0]["remaining_s"] == 60 * minutes
    assert (played[-1]["on_watch"], played[-1]["acoustic_only"]) == ([], True)


def test_clear_waits_until_the_calls_of_the_last_seconds_are_known():
    script = Script()
    script.call(29.99)
    assert script.play(61, step_s=1).states == [START, (29.99, "delay"), (60.01, "clear")]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda script: script.gap(15, 18), "a: dead"),
        (lambda script: script.outage(15, 18), "a: device absent"),
        (lambda script: script.outage(15, 18, cause=None), "a: no samples"),
        (lambda script: script.gap(15, 18, "rate too low", detectors=["whistle"]), "a: whistle rate too low"),
        (lambda script: script.mask(15, 18, "fin-20hz"), "a: fin-20hz masked"),
        (lambda script: script.lag(15, 18), "a: the search is behind"),
        (
            lambda script: [script.do(15, "gear_out"), script.do(18, "gear_in")],
            "the gear is out of the water",
        ),
    ],
)
def test_deafness_restarts_the_prewatch(fault, reason):
    fault(script := Script())
    played = script.play(50)
    assert played.states == [START, (15.08, "deaf"), (18, "prewatch"), (48, "clear")]
    assert played.at(16)["reason"] == reason


def test_a_gap_under_5_s_pauses_the_timer_and_one_of_5_s_restarts_it():
    script = Script()
    script.gap(10, 10 + 4.8 / 60)
    script.gap(40, 40 + 5.01 / 60)
    assert script.play(71).states == [
        START,
        (30.08, "clear"),
        (40.08, "deaf"),
        (40.08, "prewatch"),
        (70.08, "clear"),
    ]


def test_two_short_gaps_that_touch_are_one_long_one():
    script = Script()
    script.gap(10, 10.05, "frozen")
    script.gap(10.05, 10.1, "dead")
    assert script.play(41).states[-1] == (40.1, "clear")


def test_clipped_shots_every_10_s_only_delay_clearance():
    script = Script()
    for shot in range(240):
        script.gap(shot / 6 + 0.05, shot / 6 + 0.05 + 0.5 / 60, "clipped")
    # 1,800 s heard take 190 shots of 0.5 s.
    assert script.play(40).states == [START, (round(30 + 95 / 60, 2), "clear")]


def test_brief_gaps_over_a_tenth_of_a_minute_are_one_spell_of_deafness():
    script = Script()
    for blow in range(200):
        script.gap(10 + blow * 0.025, 10.005 + blow * 0.025, "clipped")
    played = script.play(47)
    assert played.states == [START, (10.48, "deaf"), (15.98, "prewatch"), (45.98, "clear")]
    assert "10 % of a minute" in played.at(12)["reason"]


@pytest.mark.parametrize(
    ("rules", "dead", "clears"),
    [
        ({}, [0, 1], 30),
        ({}, [0, 1, 2], 48),
        ({"least_channels": 4}, [3], 48),
        ({"least_channel_share": 0}, [0, 1, 2], 30),
    ],
)
def test_the_profile_says_how_many_channels_must_hear(rules, dead, clears):
    script = Script(edited("us-seismic", **rules), channels=4)
    for channel in dead:
        script.gap(15, 18, channels=[channel])
    assert script.play(50).states[-1] == (clears, "clear")


@pytest.mark.parametrize(("rules", "clears"), [({}, 48), ({"sources": ["a"]}, 30)])
def test_every_source_must_hear_unless_the_profile_names_some(rules, clears):
    script = Script(edited("us-seismic", **rules), sources=("a", "b"))
    script.outage(15, 18, source="b")
    assert script.play(50).states[-1] == (clears, "clear")


def test_a_detector_that_the_profile_does_not_need_is_shown_as_not_covered():
    script = Script(edited("us-seismic", detectors=["fin-20hz"]))
    script.mask(15, 18, "whistle")
    played = script.play(31)
    assert played.states == [START, (30, "clear")]
    assert ["dolphin" in played.at(minute)["not_covered"] for minute in (14, 16, 19)] == [False, True, False]
    assert "sperm whale" in played[-1]["not_covered"]


@pytest.mark.parametrize(
    ("detectors", "masked", "state"),
    [
        (("fin-20hz", "whistle"), "fin-20hz", "clear"),
        (("fin-20hz", "whistle"), "whistle", "deaf"),
        (("fin-20hz",), "fin-20hz", "deaf"),
    ],
)
def test_a_towed_array_may_lose_its_baleen_bands_while_something_else_hears(detectors, masked, state):
    script = Script(towed={"a"}, detectors=detectors)
    script.mask(5, 60, masked)
    last = script.play(40)[-1]
    assert last["state"] == state
    assert ("fin whale" in last["not_covered"]) == (masked == "fin-20hz")


@pytest.mark.parametrize(
    ("channels", "faded", "state"), [([0, 1], False, "clear"), ([0, 1, 2], False, "deaf"), ([], True, "deaf")]
)
def test_masked_hydrophones_add_to_the_dead_and_a_faded_array_is_never_excused(channels, faded, state):
    script = Script(channels=6, towed={"a"} if faded else ())
    script.gap(4, None, channels=[5])
    script.mask(5, 60, "fin-20hz", lost_channels=channels, faded=faded)
    assert script.play(40)[-1]["state"] == state
