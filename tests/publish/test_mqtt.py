import asyncio
import gc
import logging
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pydantic import ValidationError

from monitord.errors import MonitordError, UsageError
from monitord.publish.client import Subscriber
from monitord.publish.mqtt import DELIVERED_FILE, MqttSettings
from tests.broker import Broker
from tests.publish.rig import (
    MqttLine,
    beating,
    call,
    calls,
    followed,
    opened,
    running,
    status,
    until,
    unwritable,
)
from tests.support import program

RESTARTS = int(os.environ.get("MONITORD_BROKER_RESTARTS", "4"))


def handles():
    return len(os.listdir("/proc/self/fd"))


async def test_the_backlog_is_late_never_retained_and_behind_current_alerts(mqtt, outbox):
    await outbox.commit([status("clear"), *calls(1500)])
    async with mqtt.plain() as heard, mqtt.sink(outbox) as sink:
        await outbox.commit([call(id="current")])
        await until(lambda: len(heard) == 1502 and not sink.undelivered)
        assert await mqtt.retained() == []
    assert sorted(heard.seqs()) == list(range(1, 1503))
    assert [message["id"] for message in heard[:1502] if not message.get("late")] == ["current"]
    assert heard.seqs()[-1] != 1502
    assert {message["qos"] for message in heard} == {1}


async def test_a_broker_that_appears_later_gets_the_backlog_and_the_present_status(mqtt, outbox, caplog):
    mqtt.broker.kill()
    async with mqtt.sink(outbox) as sink:
        await outbox.commit([status("clear"), call(), status("shutdown")])
        assert (sink.connected, sink.undelivered) == (False, 3)
        mqtt.broker.start()
        await until(lambda: sink.connected and not sink.undelivered)
        await sink.send_test()
        assert [message["state"] for message in await mqtt.retained()] == ["shutdown"]
    assert [(item["state"], item["seq"]) for item in await mqtt.retained()] == [("deaf", None)]
    assert caplog.text.count("refused") == 1


async def test_what_neither_disk_nor_broker_took_is_sent_when_the_broker_is_back(mqtt, outbox):
    with unwritable(outbox):
        await outbox.commit([call()])
        async with mqtt.plain() as heard, mqtt.sink(outbox):
            [found] = await heard.wait("detection")
    assert (found["seq"], found["late"], found["station"]) == (None, True, "ship")


async def test_messages_that_overflow_memory_come_from_the_ledger(mqtt, outbox, monkeypatch):
    monkeypatch.setattr("monitord.publish.deliveries.MAX_CURRENT", 10)
    async with mqtt.plain() as heard:
        async with mqtt.sink(outbox):
            await outbox.commit(calls(300))
        await heard.wait("detection", 300)
    assert sorted(heard.seqs()) == list(range(1, 301))


@pytest.mark.parametrize("fault", ["kill", "freeze"])
@pytest.mark.parametrize("at_start", [True, False])
async def test_exit_leaves_nothing_open_and_the_next_run_delivers(mqtt, outbox, monkeypatch, fault, at_start):
    gc.collect()
    before = handles()
    with monkeypatch.context() as patch:
        patch.setattr("monitord.publish.mqtt.STALL_S", 0.2)
        patch.setattr("monitord.publish.mqtt.START_S", 0.2 if at_start else 60)
        if at_start:
            getattr(mqtt.broker, fault)()
        async with mqtt.sink(outbox) as sink:
            getattr(mqtt.broker, fault)()
            await outbox.commit(calls(100))
    assert sink.undelivered == 100
    await until(lambda: handles() <= before)
    mqtt.broker.kill()
    mqtt.broker.start()
    async with mqtt.plain() as heard, mqtt.sink(outbox):
        await heard.wait("detection", 100)
    assert heard.seqs() == list(range(1, 101))


@pytest.mark.parametrize(
    ("saved", "sent"),
    [(None, [3]), ("", [1, 2, 3]), ('{"ledger_id": "x", "delivered": [[1, 2]]}', [1, 2, 3])],
)
async def test_a_restart_sends_only_what_is_not_known_to_be_delivered(mqtt, outbox, saved, sent):
    async with mqtt.sink(outbox):
        await outbox.commit(calls(2))
    if saved is not None:
        (outbox.ledger.path.parent / DELIVERED_FILE).write_text(saved)
    await outbox.commit([call()])
    async with mqtt.plain() as heard, mqtt.sink(outbox):
        await until(lambda: 3 in heard.seqs())
    assert heard.seqs() == sent


async def test_a_full_disk_does_not_stop_delivery(mqtt, outbox, caplog, monkeypatch):
    def full(path, content):
        Path("/dev/full").write_bytes(content)

    monkeypatch.setattr("monitord.publish.deliveries.write_whole", full)
    async with mqtt.sink(outbox) as sink:
        await outbox.commit(calls(2))
    assert sink.undelivered == 0
    assert caplog.text.count("No space left") == 1


STATION = """
import asyncio, pathlib, sys, types
from tests.publish.rig import MqttLine, calls, opened, status

async def main():
    line = MqttLine(types.SimpleNamespace(port=int(sys.argv[2]), address=None))
    async with opened(pathlib.Path(sys.argv[1])) as outbox, line.sink(outbox):
        await outbox.commit([status("clear")])
        while True:
            await outbox.commit(calls(20))
            await asyncio.sleep(0.01)

asyncio.run(main())
"""


async def test_after_kill_9_the_will_is_retained_and_nothing_is_lost(mqtt, tmp_path):
    folder, subscriber = tmp_path / "killed", Subscriber(mqtt.address, silence_s=600)
    command = [sys.executable, "-c", STATION, folder, str(mqtt.broker.port)]
    async with mqtt.plain() as heard, followed(subscriber):
        with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as station:
            try:
                await until(lambda: subscriber.state == "clear" and (folder / DELIVERED_FILE).exists())
            finally:
                station.kill()
        await until(lambda: subscriber.state == "deaf")
        assert [(item["state"], item["seq"]) for item in await mqtt.retained()] == [("deaf", None)]
        async with opened(folder) as outbox, mqtt.sink(outbox):
            await until(lambda: set(heard.seqs()) == set(range(1, outbox.ledger.head()[0] + 1)))
    assert heard.seqs().count(1) == 1


@pytest.mark.timeout(1200)
async def test_broker_restarts_lose_no_record_and_leak_nothing(mqtt, outbox, caplog):
    """The broker keeps nothing, and every other time it is killed outright."""

    async def work():
        while True:
            await outbox.commit(calls(2))
            await asyncio.sleep(0.01)

    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(4))
    dice, subscriber = random.Random(3), Subscriber(mqtt.address, after_seq=0, silence_s=600)
    threads = threading.active_count()
    async with mqtt.sink(outbox) as sink, beating(outbox), followed(subscriber) as heard:
        async with running(work()):
            await heard.wait("detection")
            before = handles()
            for restart in range(RESTARTS):
                await asyncio.sleep(dice.uniform(0, 0.3))
                await asyncio.to_thread(mqtt.broker.kill if restart % 2 else mqtt.broker.stop)
                await until(lambda: not sink.connected)
                await asyncio.to_thread(mqtt.broker.start)
                await until(lambda: sink.connected)
        await outbox.commit([call()])
        total = outbox.ledger.head()[0]
        await until(lambda: subscriber.seq == total and not sink.undelivered)
        await until(lambda: handles() <= before + 1)
    assert sorted(heard.seqs()) == list(range(1, total + 1))
    assert threading.active_count() <= threads + 5
    gc.collect()
    assert not [record for record in caplog.records if record.levelno > logging.WARNING]
    print(f"{RESTARTS} restarts, {total} records, each received once")


async def test_one_client_follows_several_stations(mqtt, outbox, tmp_path):
    everyone, one = Subscriber(mqtt.address, after_seq=0), Subscriber(f"{mqtt.address}/pile%201", after_seq=0)
    async with opened(tmp_path / "pile", "pile 1") as pile, mqtt.sink(pile), mqtt.sink(outbox):
        await pile.commit(calls(2))
        await outbox.commit(calls(3))
        async with beating(pile), beating(outbox), followed(everyone) as both, followed(one) as heard:
            await both.wait("detection", 5)
            await heard.wait("detection", 2)
    assert {message["station"] for message in heard} == {"pile 1"}
    assert not both.of("alarm")


async def test_tls_and_a_password(outbox, tmp_path, monkeypatch):
    certificate, key, passwords = tmp_path / "broker.crt", tmp_path / "broker.pem", tmp_path / "passwords"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([program("openssl"), *request.split(), *files], check=True, capture_output=True)
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", passwords, "ship", "pass word"], check=True)
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfpass word\r\n")
    monkeypatch.setenv("MONITORD_MQTT_PASSWORD", "pass word")
    monkeypatch.setenv("WRONG", "other")
    lines = [f"certfile {certificate}", f"keyfile {key}", f"password_file {passwords}"]
    with Broker(tmp_path / "secure", *lines) as broker:
        line, keys = MqttLine(broker), {"username": "ship", "ca_file": certificate}
        subscriber = Subscriber(f"mqtts://ship@127.0.0.1:{broker.port}", ca_file=certificate, after_seq=0)
        await outbox.commit(calls(200))
        async with (
            line.sink(outbox, password_file=tmp_path / "secret", **keys),
            beating(outbox),
            followed(subscriber) as heard,
        ):
            await heard.wait("detection", 200)
        for wrong, cause in [
            ({**keys, "password_env": "WRONG"}, "Not authorized"),
            ({"tls": True}, "certificate verify failed"),
            ({}, "expect TLS"),
        ]:
            with pytest.raises(MonitordError, match=cause):
                await line.sink(outbox, **wrong).send_test()


async def test_the_presail_test_sees_through_access_rules_that_drop_in_silence(outbox, tmp_path, monkeypatch):
    monkeypatch.setattr("monitord.publish.mqtt.CONNECT_S", 1)
    (tmp_path / "rules").write_text("topic read monitord/#\n")
    with (
        Broker(tmp_path / "strict", f"acl_file {tmp_path / 'rules'}") as broker,
        pytest.raises(MonitordError, match=r"access rules|no answer"),
    ):
        await MqttLine(broker).sink(outbox).send_test()


def test_bad_settings_name_their_cause(tmp_path):
    for keys, cause in [
        ({"host": "mqtt://shore"}, "not a host name"),
        ({"host": "shore:1883"}, "the port has its own key"),
        ({"password": "x"}, "nearest valid one is 'password_"),
        ({"password_env": "X"}, "needs a username"),
    ]:
        with pytest.raises(ValidationError, match=cause):
            MqttSettings(**keys)
    for keys, cause in [
        ({"username": "a", "password_env": "MONITORD_UNSET"}, "MONITORD_UNSET is not set"),
        ({"username": "a", "password_file": tmp_path / "absent"}, "cannot read the MQTT password"),
        ({"ca_file": tmp_path / "absent"}, "cannot load the TLS files"),
    ]:
        with pytest.raises(UsageError, match=cause):
            MqttSettings(**keys).check()
