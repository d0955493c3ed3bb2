"""The daemon on PortAudio and on sockets, through their faults."""

import signal
import time

import numpy as np
import pytest
import soundfile

from monitord.stream.times import from_iso
from tests.publishers import FramePublisher, OptoDasPublisher
from tests.support import monitord, wait_for
from tests.virtual_card import virtual_card  # noqa: F401
from tests.watches import RATE, Watch, sea


def card_watch(folder, card):
    return Watch(folder, {"name": "towed", "kind": "soundcard", **card.settings, "detectors": ["whistle"]})


def hiss(card, seconds):
    return card.play(np.random.default_rng(0).normal(0, 0.003, card.rate_hz * seconds))


def causes(watch):
    return [gap["cause"] for gap in watch.records("gap") if gap["epoch"] is None and gap["open"]]


def test_a_real_whistle_through_the_sound_card_is_alerted(tmp_path, data, virtual_card):  # noqa: F811
    clip, rate = soundfile.read(data / "whistles/osekit/sample_220925_223530.flac")
    card = virtual_card(rate_hz=rate, channels=1)
    watch = card_watch(tmp_path, card)
    with watch.subscribed() as zeromq, watch.running():
        wait_for(lambda: "every channel is dead" in watch.get("/healthz")[1], 120)
        card.play(clip[3 * rate :])
        [call, *_] = wait_for(lambda: zeromq("detection"))
    # The card is silent until the clip starts, and the whistle lies 4 to 5 s into it.
    first_sound = next(gap for gap in watch.gaps() if gap["cause"] == "dead")
    assert call["steady_s"] - first_sound["steady_end_s"] == pytest.approx(4.4, abs=0.7)
    assert monitord("verify", watch.data_dir).code == 0


def test_a_card_that_is_absent_or_unplugged_is_a_gap_and_is_retried(tmp_path, virtual_card):  # noqa: F811
    card = virtual_card(rate_hz=48000, channels=2, plugged=False)
    watch = card_watch(tmp_path, card)
    with watch.running():
        for _ in range(2):
            wait_for(lambda: "device absent" in watch.get("/healthz")[1], 120)
            assert watch.get("/healthz")[0] == 503
            card.plug()
            hiss(card, 60)
            wait_for(lambda: watch.get("/healthz")[0] == 200)
            card.unplug()
        wait_for(lambda: causes(watch).count("device absent") == 3)
    assert [gap["channels"] for gap in watch.gaps() if gap["cause"] == "device absent"] == [[0, 1]] * 3
    assert monitord("verify", watch.data_dir).code == 0


def test_time_that_the_daemon_was_frozen_is_a_gap_or_is_caught_up(tmp_path, virtual_card):  # noqa: F811
    def searched_s(beat):
        return from_iso(beat["sources"]["towed"]["searched"] or "2000-01-01T00:00Z") / 1e9

    card = virtual_card(rate_hz=48000, channels=1)
    watch = card_watch(tmp_path, card)
    with watch.subscribed() as zeromq, watch.running() as daemon:
        hiss(card, 60)
        wait_for(lambda: watch.get("/healthz")[0] == 200, 120)
        frozen_s = time.time()
        daemon.send_signal(signal.SIGSTOP)
        time.sleep(3)
        daemon.send_signal(signal.SIGCONT)
        thawed_s = time.time()
        wait_for(lambda: any(searched_s(beat) > thawed_s for beat in zeromq("heartbeat")))
    assert set(causes(watch)) <= {"overflow", "stream stalled"}
    spans = [*watch.records("certificate"), *(gap for gap in watch.gaps() if gap["epoch"] is None)]
    assert sum(span["steady_end_s"] - span["steady_s"] for span in spans) > thawed_s - frozen_s
    assert monitord("verify", watch.data_dir).code == 0


@pytest.mark.parametrize(("kind", "publisher"), [("zmq", FramePublisher), ("optodas", OptoDasPublisher)])
def test_a_stall_is_a_gap_and_calls_on_either_side_are_heard(tmp_path, kind, publisher):
    def send(seed):
        for block in sea(12, [5], seed=seed).reshape(-1, RATE // 10, 1):
            sender.send(block)

    with publisher(RATE) as sender:
        watch = Watch(
            tmp_path, {"name": "buoy", "kind": kind, "address": sender.address, "detectors": ["fin-20hz"]}
        )
        with watch.running():
            sender.wait_for_subscriber()
            send(0)
            wait_for(lambda: watch.records("certificate"), 120)
            assert "stream stalled" in watch.get("/healthz")[1]
            sender.frame += 3 * RATE
            send(1)
            wait_for(lambda: len(watch.records("detection")) == 2)
    first, second = watch.records("epoch")
    gap = next(gap for gap in watch.gaps() if gap["end"] == second["time"])
    assert (gap["cause"], gap["start"]) == ("stream stalled", watch.records("certificate")[0]["end"])
    assert (first["time"], second["time"]) == ("2023-11-14T22:13:20.000000Z", "2023-11-14T22:13:35.000000Z")
    assert monitord("verify", watch.data_dir).code == 0


def test_a_rate_too_low_for_one_detector_is_a_gap_for_that_one_alone(tmp_path):
    with FramePublisher(RATE) as sender:
        source = {
            "name": "buoy",
            "kind": "zmq",
            "address": sender.address,
            "detectors": ["fin-20hz", "whistle"],
        }
        watch = Watch(tmp_path, source)
        with watch.running():
            sender.wait_for_subscriber()
            sender.send(sea(12, [5]))
            wait_for(lambda: watch.records("detection"), 120)
    [gap] = [gap for gap in watch.gaps() if gap["cause"] == "rate too low"]
    assert (gap["detectors"], gap["start_frame"], gap["end_frame"]) == (["whistle"], 0, 12 * RATE)
