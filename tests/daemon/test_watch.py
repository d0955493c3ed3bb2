"""The watch through `monitord run` and `monitord log`."""

import asyncio
import socket
import time
from contextlib import AsyncExitStack, asynccontextmanager
from fractions import Fraction
from itertools import groupby

import numpy as np
import pytest

from monitord.daemon.watch import WatchService
from monitord.pipeline.station import Progress, SourceState, Station
from monitord.record.ledger import LedgerWriter
from monitord.record.messages import EpochStart
from monitord.record.outbox import Outbox
from monitord.stream.blocks import Format
from monitord.stream.epoch import Anchor, Epoch
from monitord.stream.times import from_iso
from monitord.watch.operators import operator_record
from monitord.watch.profile import FOLDER
from monitord.watch.settings import MitigationSettings
from tests.publishers import FramePublisher
from tests.support import free_port, monitord, wait_for
from tests.watch.scenario import DETECTORS, sentence
from tests.watches import Watch, files, record, sea, seconds

RATE = 250
US_SEISMIC = {"mitigation": {"profile": "us-seismic"}, "hearing": {"enabled": False}}


def quick(folder, prewatch_s, wait_s=60, max_lag_s=600):
    """us-seismic with short timers, and by default patience with a loaded machine."""
    text = (FOLDER / "us-seismic.toml").read_text().replace("max_lag_s = 15", f"max_lag_s = {max_lag_s}")
    text = text.replace("prewatch_min = 30", f"prewatch_min = {prewatch_s / 60}")
    (path := folder / "quick.toml").write_text(text.replace("wait_min = 30", f"wait_min = {wait_s / 60}"))
    return {**US_SEISMIC, "mitigation": {"profile": str(path)}}


def states(watch):
    return [(round(seconds(status["time"]), 1), status["state"]) for status in watch.records("status")]


def run(folder, samples, **tables):
    watch = Watch(folder, files(record(folder, samples, rate=RATE)), **tables)
    assert monitord("run", watch.config).code == 0
    return watch


def test_a_quiet_file_clears_at_minute_30(tmp_path):
    watch = run(tmp_path, sea(31 * 60, rate=RATE), mitigation={"profile": "us-seismic"})
    assert states(watch) == [(0, "prewatch"), (1800, "clear")]
    assert "dolphin" in watch.records("status")[-1]["not_covered"]


def test_three_dead_minutes_put_clearance_back_to_minute_48(tmp_path):
    samples = sea(49 * 60, rate=RATE)
    samples[900 * RATE : 1080 * RATE] = 0
    watch = run(tmp_path, samples, **US_SEISMIC)
    assert states(watch) == [(0, "prewatch"), (905, "deaf"), (1080, "prewatch"), (2880, "clear")]


def test_clipped_shots_every_10_s_still_clear(tmp_path):
    samples, rng = sea(32 * 60, rate=RATE), np.random.default_rng(1)
    for at_s in range(5, 32 * 60, 10):
        samples[at_s * RATE :][:RATE, 0] += 8 * np.exp(-10 * np.arange(RATE) / RATE) * rng.normal(size=RATE)
    watch = run(tmp_path, samples.clip(-1, 1), mitigation={"profile": "us-seismic"})
    [_, (clear_s, state)] = states(watch)
    lost_s = sum(
        gap["steady_end_s"] - gap["steady_s"] for gap in watch.gaps() if seconds(gap["end"]) < clear_s
    )
    assert lost_s > 20
    assert (state, clear_s) == ("clear", pytest.approx(1800 + lost_s, abs=0.1))


def test_a_stream_too_slow_for_its_detector_is_deaf(tmp_path):
    with FramePublisher(RATE) as sender:
        source = {
            "name": "towed",
            "kind": "zmq",
            "address": sender.address,
            "detectors": ["fin-20hz", "whistle"],
        }
        watch = Watch(tmp_path, source, **quick(tmp_path, 10))
        with watch.running():
            sender.wait_for_subscriber()
            for piece in np.split(sea(80, rate=RATE), 80):
                sender.send(piece)
            wait_for(lambda: watch.records("certificate"))
    assert "rate too low" in {gap["cause"] for gap in watch.gaps()}
    assert "clear" not in {status["state"] for status in watch.records("status")}


def test_a_paced_watch_that_is_stopped_and_resumed_has_the_states_of_one_read_flat_out(tmp_path):
    samples = sea(500, calls=[100, 115], rate=RATE)
    samples[250 * RATE : 270 * RATE] = 0
    paths = [
        record(tmp_path, samples[: 400 * RATE], rate=RATE),
        record(tmp_path, samples[420 * RATE :], 420, RATE),
    ]
    flat = Watch(tmp_path / "flat", files(*paths), **quick(tmp_path, 60))
    assert monitord("run", flat.config).code == 0
    expected = [
        "prewatch",
        "clear",
        "delay",
        "clear",
        "deaf",
        "prewatch",
        "clear",
        "deaf",
        "prewatch",
        "clear",
    ]
    assert [state for _, state in states(flat)] == expected
    paced = Watch(tmp_path / "paced", files(*paths, speed=100), **quick(tmp_path, 60))
    with paced.running() as daemon:
        wait_for(lambda: len(paced.records("status")) >= 3)
        daemon.kill()
        daemon.wait()
    assert monitord("run", paced.config).code == 0
    assert states(paced) == states(flat)
    for watch in (flat, paced):
        assert [(found["phase"], found["calls"]) for found in watch.records("encounter")] == [
            ("opened", 1),
            ("closed", 2),
        ]


def test_an_operator_works_a_live_watch_from_the_command_line(tmp_path):
    (token := tmp_path / "token").write_text("0123456789abcdef\n")
    nmea_port, ticks = free_port(), iter(range(10**6))
    with FramePublisher(RATE) as sender, socket.socket(type=socket.SOCK_DGRAM) as gps:
        source = {"name": "towed", "kind": "zmq", "address": sender.address, "detectors": ["fin-20hz"]}
        tables = {
            **quick(tmp_path, 30, 600),
            "navigation": {"url": f"udp://127.0.0.1:{nmea_port}", "stale_s": 600},
        }
        watch = Watch(tmp_path, source)
        watch.configure(
            {**source, "placement": {"layback_m": 1853}},
            **tables,
            http={"port": watch.port, "token_file": token},
        )

        def log(*args):
            return monitord("log", watch.config, *args, "--operator", "Op", "--json")

        def shown(key, value):
            return wait_for(lambda: [status for status in zeromq("status")[-1:] if status[key] == value])[0]

        def steer():
            body = f"GPRMC,1200{next(ticks) % 60:02d},A,5000.000,N,00100.000,E,4.5,0.0,010124,,"
            gps.sendto(sentence(body), ("127.0.0.1", nmea_port))
            return watch.records("fix")

        def play(seconds, calls=()):
            for piece in np.split(sea(seconds, calls, rate=RATE, seed=next(ticks)), 2 * seconds):
                sender.send(piece)

        refused = log("sign-on")
        assert (refused.code, "nothing was recorded" in refused.err) == (1, True)
        with watch.subscribed() as zeromq, watch.running():
            sender.wait_for_subscriber()
            play(1)
            wait_for(lambda: watch.records("status"))
            wait_for(steer)
            play(90, calls=[60])
            [call] = wait_for(lambda: zeromq("detection"))
            assert (call["latitude"], call["longitude"]) == pytest.approx((50 - 1 / 60, 1), abs=1e-4)
            # The sender has stopped, and with no further sample the state turns deaf and stays so.
            deaf = shown("reason", "towed: stream stalled")
            assert deaf["prompts"] == ["Review the detections: fin whale"]
            assert log("sign-on").messages()[0]["action"] == "sign_on"
            signed = shown("on_watch", ["Op"])
            again = wait_for(lambda: [s for s in zeromq("status") if s["id"] == signed["id"]][1:])[0]
            assert (again["seq"], again["valid_until"] > signed["valid_until"]) == (signed["seq"], True)
            assert log("reject", zeromq("encounter")[0]["encounter_id"]).code == 0
            shown("prompts", [])
            wait_for(
                lambda: [found["phase"] for found in zeromq("encounter")] == ["opened", "retracted", "closed"]
            )
            refused = log("override")
            assert (refused.code, "reason" in refused.err) == (2, True)
    history = [state for state, _ in groupby(status["state"] for status in watch.records("status"))]
    assert history[-4:] == ["prewatch", "clear", "delay", "deaf"]
    assert monitord("verify", watch.data_dir).code == 0


def test_a_calibrated_source_records_levels_and_raises_the_alarm(tmp_path):
    samples = sea(125)
    samples[30_000:40_000, 0] += 0.5 * np.sin(np.arange(10_000))
    path, calibration = record(tmp_path, samples), {"end_to_end_db": 200, "spl_limit_db": 180}
    watch = Watch(tmp_path, {**files(path), "calibration": calibration}, files(path, name="plain"))
    assert monitord("run", watch.config).code == 0
    noise = watch.records("noise")
    assert {levels["source"] for levels in noise} == {"towed"}
    assert [levels["spl_db"] for levels in noise] == pytest.approx([160] * 3 + [190.97] + [160] * 9, abs=0.2)
    alarms = [
        (alarm["active"], alarm["detail"])
        for alarm in watch.records("alarm")
        if alarm["name"] == "noise: towed"
    ]
    assert alarms == [(True, "SPL is 191.0 dB, against a limit of 180"), (False, "")]


@asynccontextmanager
async def staged(folder, live):
    """The service on one source at 1 Hz, which `reach` moves on. It returns the message that is expected."""
    outbox, state = Outbox(LedgerWriter(folder, "s")), SourceState("a", ["fin-20hz"], live, 1.0)
    station, sent = Station("s", folder, outbox, {"a": state}), []
    epoch = Epoch("a", 1, Format(Fraction(1), 1, "int16"), [Anchor(0, 0, 0)])
    start = {"format": {"channels": 1}, "live": live, "criteria": DETECTORS, "time": None}

    async def reach(heard_s, searched_s, expected):
        state.heard_steady_s, state.heard_monotonic_s = heard_s, time.monotonic()
        state.progress = Progress(epoch, [], heard_s, searched_s, searched_s, None)
        async with asyncio.timeout(60):
            while not (found := [m for m in sent if expected in (m.get("state"), m["type"])]):
                await station.after_step[0]()
                await asyncio.sleep(0.01)
        sent.clear()
        return found[0]

    settings = {"navigation": None, "site": None, "placements": {}, "calibrations": {}}
    service = WatchService(station, mitigation=MitigationSettings(profile="us-seismic"), **settings)
    with outbox.listening(sent.append):
        async with AsyncExitStack() as stack:
            stack.push_async_callback(outbox.close)
            await stack.enter_async_context(service)
            await outbox.commit([EpochStart(id="e", source="a", epoch=1, steady_s=0, **start)])
            yield station, service, reach


async def test_a_search_that_hangs_turns_deaf_by_itself_and_must_hear_a_new_prewatch(tmp_path):
    async with staged(tmp_path, live=True) as (_, service, reach):
        clear = await reach(2000, 2000, "clear")
        assert 0 < from_iso(clear["valid_until"]) - from_iso(clear["recorded"]) <= 5e9
        deaf = await reach(2016, 2000, "deaf")
        assert (deaf["reason"], deaf["steady_s"]) == ("a: the search is behind", 2005)
        await reach(2100, 2100, "lag")
        assert (await reach(2200, 2200, "prewatch"))["steady_s"] >= 2100
        assert service.status["state"] == "prewatch"


async def test_a_backlog_of_files_is_not_the_present_however_well_the_search_keeps_up(tmp_path):
    async with staged(tmp_path, live=False) as (station, _, reach):
        await reach(1, 1, "prewatch")
        await reach(900, 900, "lag")
        await reach(2000, 2000, "deaf")
        assert "clear" not in {status["state"] for status in station.outbox.ledger.select("status")}


async def test_what_is_logged_before_the_first_old_recording_holds_for_it(tmp_path):
    async with staged(tmp_path, live=False) as (station, _, reach):
        asked = {"operator": "Op", "action": "sign_on"}
        await station.outbox.commit([operator_record(asked, station.outbox.ledger, station.now())])
        assert (await reach(1, 1, "prewatch"))["on_watch"] == ["Op"]
