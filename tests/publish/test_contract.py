"""What holds for both sinks, on real sockets and a real broker."""

from monitord.publish.client import Subscriber
from tests.publish.rig import beating, call, calls, followed, opened, status, until, unwritable


async def test_a_short_flat_out_run_delivers_each_record_once_and_ends_deaf(line, outbox, monkeypatch):
    monkeypatch.setattr("monitord.publish.deliveries.CURRENT_S", 600)
    monkeypatch.setattr("monitord.publish.mqtt.START_S", 60)
    async with line.plain() as heard:
        async with line.sink(outbox) as sink:
            assert sink.connected
            await outbox.commit([status("clear"), *calls(3000)])
        await heard.wait_offline()
    assert (sink.connected, sink.undelivered) == (False, 0)
    assert heard.seqs() == list(range(1, 3002))
    assert all(got.items() >= kept.items() for got, kept in zip(heard, outbox.ledger.select(), strict=False))
    assert {message["topic"] for message in heard} == {"monitord/ship/detection", "monitord/ship/status"}
    assert not any("late" in message for message in heard)
    assert (heard[-1]["state"], heard[-1]["seq"]) == ("deaf", None)


async def test_the_presail_test_arrives_and_says_nothing_else(line, outbox):
    async with line.plain() as heard:
        assert "127.0.0.1" in await line.sink(outbox).send_test()
        await line.sink(outbox).send_test()
        await heard.wait("test", 2)
    assert [message["topic"] for message in heard] == ["monitord/ship/test"] * 2


async def test_a_latecomer_fetches_the_past_and_no_one_else_sees_it(line, outbox):
    async with line.plain() as bystander:
        async with line.sink(outbox), beating(outbox):
            await outbox.commit(calls(400))
            await bystander.wait("detection", 400)
            subscriber = Subscriber(line.address, after_seq=50)
            async with followed(subscriber) as heard:
                await heard.wait("detection", 350)
                await outbox.commit([call()])
                await heard.wait("detection", 351)
        await bystander.wait_offline()
    assert heard.seqs() == list(range(51, 402))
    assert [message.get("late") for message in heard.of("detection")] == [True] * 350 + [None]
    assert (subscriber.ledger_id, subscriber.seq) == (outbox.ledger.ledger_id, 401)
    assert bystander.seqs() == list(range(1, 402))
    assert not bystander.of("page")


async def test_a_client_resumes_from_its_file_and_notices_a_new_ledger(line, outbox, tmp_path):
    def subscriber():
        return Subscriber(line.address, position_file=tmp_path / "position", after_seq=0)

    async with line.sink(outbox), beating(outbox):
        for first in (1, 6):
            await outbox.commit(calls(5))
            async with followed(subscriber()) as heard:
                await heard.wait("detection", 5)
            assert heard.seqs() == list(range(first, first + 5))
    async with opened(tmp_path / "another") as other:
        await other.commit(calls(3))
        async with line.sink(other), beating(other), followed(subscriber()) as heard:
            await heard.wait("detection", 3)
    assert sorted(heard.seqs()) == [1, 2, 3]
    assert heard.of("alarm")[0]["name"] == "new ledger"


async def test_an_alert_goes_out_with_the_disk_full_and_is_handed_out_once(line, outbox):
    subscriber = Subscriber(line.address, heartbeats=True, after_seq=0)
    async with line.sink(outbox) as sink, beating(outbox), followed(subscriber) as heard:
        await heard.wait("heartbeat")
        with unwritable(outbox):
            await outbox.commit([call(id="unstored")])
            await heard.wait("detection")
        await outbox.commit([call(id="stored")])
        await until(lambda: subscriber.seq == outbox.ledger.head()[0] and not sink.undelivered)
    assert [(item["id"], item["seq"]) for item in heard.of("detection")] == [
        ("unstored", None),
        ("stored", 3),
    ]


async def test_a_client_is_never_left_with_a_stale_clear(line, outbox):
    subscriber = Subscriber(line.address, heartbeats=True, silence_s=600)
    async with followed(subscriber) as heard:
        async with line.sink(outbox):
            async with beating(outbox):
                await heard.wait("heartbeat")
            assert subscriber.state == "unknown"
            [clear] = await outbox.commit([status("clear")])
            outbox.announce({**clear, "valid_until": status("clear", 700).valid_until})
            await until(lambda: subscriber.state == "clear")
        await heard.wait_offline()
        assert subscriber.state == "deaf"
    assert [message["state"] for message in heard.of("status")] == ["clear", "deaf"]


async def test_silence_is_an_alarm_that_ends_with_the_next_heartbeat(line, outbox):
    async with followed(Subscriber(line.address, silence_s=0.2)) as heard:
        await heard.wait("alarm")
        async with line.sink(outbox):
            async with beating(outbox):
                await heard.wait("alarm", 2)
            await heard.wait("alarm", 3)
    alarms = [(message["name"], message["active"]) for message in heard.of("alarm")]
    assert alarms[:3] == [("silent", True), ("silent", False), ("silent", True)]


async def test_a_station_name_with_spaces_and_accents_is_one_topic_level(line, tmp_path):
    async with opened(tmp_path / "named", "RV Håkon 2") as outbox:
        await outbox.commit([call()])
        async with (
            line.sink(outbox),
            beating(outbox),
            followed(Subscriber(line.address, after_seq=0)) as heard,
        ):
            [found] = await heard.wait("detection")
    assert found["station"] == "RV Håkon 2"
