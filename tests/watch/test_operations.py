"""A scenario for each rule of a source that is on. Times are minutes, and a call lasts 1 s."""

import pytest

from monitord.stream.times import from_iso
from tests.watch.scenario import Script, at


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
