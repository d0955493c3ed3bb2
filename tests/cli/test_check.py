"""`init`, `check` and the pre-sail test."""

import json
import socket
import subprocess
import threading

import numpy as np
import pytest

from monitord.daemon.config import load
from monitord.daemon.presail import capture
from monitord.stream import wiring
from tests.broker import broker  # noqa: F401
from tests.support import free_port, monitord, program
from tests.virtual_card import virtual_card  # noqa: F401
from tests.watches import RATE, Watch, files, record, sea

GOOD = """station = "survey-1"
[[source]]
name = "towed"
kind = "simulated"
rate_hz = 2000
detectors = ["fin-20hz"]
"""


@pytest.mark.parametrize("kind", ["towed", "piling", "cable"])
def test_init_writes_a_configuration_that_checks_and_never_overwrites(tmp_path, kind):
    path = tmp_path / "my watch.toml"
    assert monitord("init", kind, path).code == 0
    assert monitord("check", path).code == 0
    assert list(tmp_path.iterdir()) == [path]
    text = path.read_text()
    path.write_text("mine")
    assert (monitord("init", kind, path).code, path.read_text()) == (1, "mine")

    # Each table that is offered in a comment is valid too.
    offered = [
        line.removeprefix("# ") if line.startswith("# [") or " = " in line[:22] else line
        for line in text.splitlines()
    ]
    path.write_text("\n".join(line for line in offered if not line.startswith(("serial", "  "))))
    assert load(path).mqtt.username == "monitord"


@pytest.mark.parametrize(
    ("wrong", "right", "named"),
    [
        ("statoin", "station", ["'statoin'", "'station'"]),
        ("rate =", "rate_hz =", ["source[1]", "'rate'", "'rate_hz'"]),
        ('"simulate"', '"simulated"', ["'simulate'", "'simulated'"]),
        ("fin20", "fin-20hz", ["'fin20'", "'fin-20hz'"]),
        ("whistle", "fin-20hz", ["'whistle'", "2000 Hz"]),
        ("[source]", "[[source]]", ["[[source]]"]),
        ('data_dir = "C:\\watch"\nstation', "station", ["line 1", "single quotes"]),
        ("a/#", "survey-1", ["station", "letters"]),
        ("“towed”", '"towed"', ["line 3", r"\u201ctowed"]),
        ('hz"]\n[zmq]\nbnid = 1', 'hz"]', ["zmq", "'bnid'", "'bind'"]),
        ('hz"]\n[mitigation]\nprofile = "us-sesmic"', 'hz"]', ["'us-sesmic'", "'us-seismic'"]),
        ('hz"]\n[hearing]\nlimits_db = { fin = 100 }', 'hz"]', ["'fin'", "'fin-20hz'"]),
        ('hz"]\n[mqtt]\nusername = "a"\npassword_file = "absent"', 'hz"]', ["absent"]),
        ('data_dir = "watch.toml/x"\nstation', "station", ["data_dir", "not a folder"]),
    ],
)
@pytest.mark.parametrize("command", ["check", "run"])
def test_a_mistake_is_named_with_its_remedy_and_exit_2(tmp_path, command, wrong, right, named):
    path = tmp_path / "watch.toml"
    path.write_text(GOOD.replace(right, wrong))
    outcome = monitord(command, path)
    assert outcome.code == 2
    assert [words for words in named if words not in outcome.err] == []
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_configuration_that_windows_saved_reads_the_same_or_names_the_cause(tmp_path, encoding):
    path = tmp_path / "watch.toml"
    path.write_text(GOOD.replace("survey-1", "Bjørnøya"), encoding, newline="\r\n")
    outcome = monitord("check", path)
    if encoding == "utf-8-sig":
        assert (outcome.code, load(path).station) == (0, "Bjørnøya")
    else:
        assert (outcome.code, "save it as UTF-8" in outcome.err) == (2, True)


def test_a_listed_file_that_is_absent_fails_the_check(tmp_path):
    watch = Watch(tmp_path, files(record(tmp_path, sea(5)), tmp_path / "absent.wav"))
    outcome = monitord("check", watch.config)
    assert (outcome.code, "absent.wav" in outcome.out) == (1, True)


def presail(watch):
    outcome = monitord("check", watch.config, "--live", "--json", "--seconds", 8)
    found = {}
    for finding in outcome.messages("check"):
        found.setdefault(finding["check"], []).append((finding["result"], finding["detail"]))
    return outcome.code, found


def test_sound_gear_passes_and_each_sink_gets_a_message_marked_as_a_test(tmp_path, virtual_card, broker):  # noqa: F811
    card = virtual_card(rate_hz=48000, channels=2)
    card.play(np.random.default_rng(0).normal(0, 0.003, (90 * card.rate_hz, 2)))
    source = {"name": "towed", "kind": "soundcard", **card.settings, "detectors": ["whistle", "fin-20hz"]}
    with socket.socket(type=socket.SOCK_DGRAM) as gps:
        port, done = free_port(), threading.Event()

        def send_fixes():
            while not done.wait(0.1):
                gps.sendto(b"$GPHDT,274.07,T*03\r\n$GPGLL,4916.45,N,12311.12,W*71\r\n", ("127.0.0.1", port))

        threading.Thread(target=send_fixes).start()
        links = {
            "mqtt": {"host": "127.0.0.1", "port": broker.port},
            "navigation": {"url": f"udp://127.0.0.1:{port}"},
        }
        watch = Watch(tmp_path, source, **links)
        listen = [
            program("mosquitto_sub"),
            "-p",
            str(broker.port),
            "-c",
            "-i",
            "desk",
            "-q",
            "1",
            "-t",
            "monitord/#",
        ]
        subprocess.run([*listen, "-E"], check=True)
        try:
            with watch.subscribed() as zeromq:
                _, found = presail(watch)
                assert [message["type"] for message in zeromq()] == ["test"]
        finally:
            done.set()
    queued = subprocess.run([*listen, "-C", "1", "-W", "30"], capture_output=True, check=True)
    assert json.loads(queued.stdout)["type"] == "test"
    for check in ("levels", "mains hum", "whistle", "fin-20hz", "ZeroMQ", "MQTT", "console", "navigation"):
        assert [result for result, _ in found[check]] == ["ok"], found[check]
    assert "0: -5" in found["levels"][0][1]
    assert "49.27417 -123.18533, heading 274" in found["navigation"][0][1]
    assert "days before" in found["disk"][0][1]
    assert {"CPU", "clock"} <= set(found)
    assert watch.records() == []


def test_dead_duplicated_quiet_and_humming_channels_are_named(tmp_path):
    samples = sea(10, channels=6)
    samples[:, 1] = 0
    samples[:, 4] = -0.5 * samples[:, 0]
    samples[:, 2] += 0.01 * np.sin(2 * np.pi * 60 * np.arange(10 * RATE) / RATE)
    samples[:, 5] *= 0.01
    code, found = presail(Watch(tmp_path, files(record(tmp_path, samples, subtype="PCM_24"), speed=1)))
    assert code == 1
    assert found["channels"] == [("failed", "dead: 1"), ("failed", "duplicated, one signal on both: 0 and 4")]
    [(result, hum)] = found["mains hum"]
    assert (result, hum[:5], hum[-5:], "," in hum) == ("warning", "60 Hz", " on 2", False)
    assert found["levels"][0][1].endswith("preamplifier of 5 powered?")


def test_what_cannot_be_reached_or_heard_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "PATIENCE_S", 2)
    silent = {
        "name": "buoy",
        "kind": "zmq",
        "address": f"tcp://127.0.0.1:{free_port()}",
        "detectors": ["fin-20hz"],
    }
    deaf = {"name": "deaf", "preset": "fin-20hz", "threshold": 0.999}
    watch = Watch(
        tmp_path,
        silent,
        files(record(tmp_path, sea(10)), detectors=["deaf"]),
        detector=[deaf],
        mqtt={"host": "127.0.0.1", "port": free_port()},
        retention={"min_free_gb": 1e9},
    )
    with socket.create_server(("127.0.0.1", watch.port)):
        code, found = presail(watch)
    failed = {check for check, results in found.items() if results[0][0] == "failed"}
    assert (code, failed - {"CPU"}) == (1, {"stream", "deaf", "MQTT", "console", "disk"})


def test_twins_are_those_of_a_comparison_of_every_pair():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(2000, 400)) + 100 * np.sin(np.arange(2000) / 500)[:, None]
    samples[:, rng.choice(400, 30)] = samples[:, rng.choice(400, 30)] * rng.normal(size=30)
    same = np.triu(np.abs(np.corrcoef(np.diff(samples, axis=0).T)) > 0.9999, 1)
    expected = sorted((int(same[:, high].argmax()), int(high)) for high in np.flatnonzero(same.any(axis=0)))
    assert len(expected) > 20
    assert wiring.twins(samples) == expected
    assert wiring.hum(samples[:, :50] - samples[:, :50].mean(axis=1, keepdims=True), 200) == []
