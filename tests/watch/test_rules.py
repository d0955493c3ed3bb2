"""One scenario for each rule. Times are minutes; a call lasts 1 s, and a gap turns deaf after 5 s."""

import pytest

from monitord.stream.times import from_iso
from tests.watch.scenario import Script, at, edited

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


def firing(profile, **options):
    script = Script(profile, **options)
    script.do(60, "soft_start")
    script.do(80, "full_power")
    return script


def test_whistles_never_stop_us_airguns():
    script = firing("us-seismic")
    script.review(91, script.call(90, "dolphin"), "range", range_m=50)
    script.review(93, script.call(92, "dolphin"), "relabel", species="killer whale", range_m=50)
    played = script.play(100)
    assert played.states[2:] == [(90, "delay")]
    assert played[-1]["activity"] == "full_power"


def test_a_whale_stops_us_airguns_once_it_is_localised_inside():
    script = firing("us-seismic")
    script.review(92, script.call(90), "range", range_m=1200)
    script.do(93, "stop")
    played = script.play(125)
    assert played.states[2:] == [(90, "delay"), (92, "shutdown"), (93, "delay"), (120.02, "clear")]
    assert "Give a range: fin whale" in played.at(91)["prompts"][1]
    assert played.at(92)["prompts"][0].startswith("Stop the source")


@pytest.mark.parametrize(
    ("species", "range_m", "state"),
    [("sperm whale", None, "shutdown"), ("pilot whale", 400, "shutdown"), ("pilot whale", 600, "delay")],
)
def test_a_sighting_inside_the_zone_stops_us_airguns(species, range_m, state):
    script = firing("us-seismic")
    script.do(90, "sighted", species=species, range_m=range_m)
    assert script.play(91).states[-1] == (90, state)


@pytest.mark.parametrize("species", ["right whale", "unidentified whale"])
def test_one_right_whale_call_stops_us_piling_for_30_minutes(species):
    script = firing("us-wind")
    script.call(90, species)
    script.do(91, "stop")
    assert script.play(125).states[2:] == [(90, "shutdown"), (91, "delay"), (120.02, "clear")]


def test_each_right_whale_at_any_range_restarts_the_speed_advisory():
    script = Script("us-wind")
    script.call(5, "fin whale")
    script.call(10, "right whale")
    script.review(101, script.call(100, "right whale"), "range", range_m=20_000)
    script.review(201, script.call(200, "right whale"), "reject")
    played = script.play(1600, step_s=60)
    advisories = [
        from_iso(played.at(minute)["speed_advisory_until"]) for minute in (9, 11, 102, 200, 202, 1542)
    ]
    assert advisories == [minute and at(minute + 1440) * 1e9 for minute in (None, 11, 101, 201, 101, None)]


@pytest.mark.parametrize(
    ("profile", "minute", "state"),
    [
        ("jncc-seismic", 70, "delay"),
        ("jncc-seismic", 90, "delay"),
        ("jncc-piling", 70, "shutdown"),
        ("jncc-piling", 90, "delay"),
    ],
)
def test_uk_work_stops_only_in_a_piling_soft_start(profile, minute, state):
    script = firing(profile)
    script.call(minute)
    assert script.play(minute + 1).states[-1] == (minute, state)


def test_an_override_is_shown_and_never_makes_the_state_clear():
    script = firing("us-wind")
    script.review(90.5, script.call(90, "right whale"), "confirm")
    script.do(91, "override", note="pile unstable")
    script.do(95, "stop")
    played = script.play(96)
    assert [played.at(92)[key] for key in ("state", "override", "prompts")] == [
        "shutdown",
        "Op: pile unstable",
        [],
    ]
    assert played[-1]["override"] is None


@pytest.mark.parametrize(
    ("minute", "override", "flagged"), [(29, False, True), (29, True, False), (31, False, False)]
)
def test_a_start_before_clearance_is_flagged(minute, override, flagged):
    script = Script()
    if override:
        script.do(minute, "override", note="the client insists")
    script.do(minute, "soft_start")
    prompts = script.play(35)[-1]["prompts"]
    assert prompts == ["The source started in the state prewatch: stop, or log an override"] * flagged


def test_a_soft_start_counts_down_and_says_when_it_runs_over():
    script = Script("jncc-seismic")
    script.do(31, "soft_start")
    played = script.play(72)
    assert (played.at(31)["remaining_s"], played.at(50.9)["activity"]) == (1200, "soft_start")
    assert ["complete" in played.at(minute)["reason"] for minute in (50.9, 51)] == [False, True]
    assert [played.at(minute)["prompts"] for minute in (70.9, 71)] == [
        [],
        ["The soft start has run over 40 min"],
    ]


@pytest.mark.parametrize(
    ("operations", "flagged"),
    [
        ([(31, "soft_start"), (51, "full_power")], False),
        ([(31, "soft_start"), (50, "full_power")], True),
        ([(31, "full_power")], True),
        ([(31, "soft_start"), (51, "full_power"), (55, "stop"), (64, "full_power")], False),
        ([(31, "soft_start"), (51, "full_power"), (55, "stop"), (66, "full_power")], True),
        ([(31, "soft_start"), (35, "stop"), (36, "full_power")], True),
    ],
)
def test_full_power_needs_a_whole_soft_start_or_a_short_pause(operations, flagged):
    script = Script("jncc-piling")
    for operation in operations:
        script.do(*operation)
    assert bool(script.play(70)[-1]["prompts"]) == flagged


def test_a_short_pause_counts_down_unless_an_animal_came():
    script = firing("us-seismic")
    script.do(90, "stop")
    played = script.play(121)
    assert (played.at(90)["remaining_s"], "by day only" in played.at(119)["reason"]) == (1800, True)
    assert "pause" not in played.at(120)["reason"]
    script.call(91, "dolphin")
    assert "pause" not in script.play(110)[-1]["reason"]


@pytest.mark.parametrize(("override", "stops"), [(None, 120), (80, 120), (110, 240)])
def test_us_airguns_may_fire_deaf_for_30_minutes_and_with_an_override_two_hours_more(override, stops):
    script = firing("us-seismic")
    script.outage(90, None)
    if override:
        script.do(override, "override", note="daylight, sea state 2, NMFS told")
    played = script.play(250)
    assert played.states[2:] == [(90.08, "deaf"), (stops, "shutdown")]
    assert played.at(91)["remaining_s"] == 1795


def test_firing_deaf_is_capped_at_4_hours_in_24():
    script = firing("us-seismic")
    script.gap(10, 20)
    for outage in range(9):
        script.gap(100 + 40 * outage, 129 + 40 * outage)
    # Eight outages of 29 minutes leave 8. The one before the soft start does not count.
    assert [minute for minute, state in script.play(460, step_s=60).states if state == "shutdown"] == [428]


@pytest.mark.parametrize(("profile", "state"), [("us-wind", "shutdown"), ("jncc-piling", "deaf")])
def test_an_outage_stops_us_piling_at_once(profile, state):
    script = firing(profile)
    script.gap(90, None)
    assert script.play(400, step_s=60).states[2:] == [(90.08, state)]


def test_who_is_on_watch_is_shown():
    script = Script()
    for minute, action, name in [
        (1, "sign_on", "A"),
        (2, "sign_on", "B"),
        (3, "sign_on", "B"),
        (4, "sign_off", "a"),
    ]:
        script.do(minute, action, name)
    assert [status["on_watch"] for status in script.play(5)] == [[], ["A"], ["A", "B"], ["B"]]
