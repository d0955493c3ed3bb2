import asyncio
import socket
import threading

import pytest
import zmq
from pydantic import ValidationError

from monitord.errors import MonitordError, UsageError
from monitord.publish.client import Subscriber
from monitord.publish.curve import make_keys
from monitord.publish.zeromq import ZmqSettings
from tests.publish.rig import beating, call, calls, followed


async def test_a_port_in_use_is_a_clear_error(zeromq, outbox):
    with (
        socket.create_server(("127.0.0.1", int(zeromq.address.rpartition(":")[2]))),
        pytest.raises(MonitordError, match=f"{zeromq.address} is in use"),
    ):
        await zeromq.sink(outbox).__aenter__()


@pytest.mark.parametrize("bind", ["5556", "127.0.0.1:5556", "tcp://127.0.0.1", "tcp://127.0.0.1:99999"])
def test_a_bad_address_is_refused(bind):
    with pytest.raises(ValidationError, match="is not an address such as"):
        ZmqSettings(bind=bind)


async def test_a_prefix_selects_topics(zeromq, outbox):
    async with zeromq.plain("monitord/ship/status") as heard:
        async with zeromq.sink(outbox):
            await outbox.commit([call()])
        await heard.wait_offline()
    assert len(heard) == 1


async def test_a_frozen_subscriber_holds_up_nothing_and_a_hole_is_filled(zeromq, outbox, monkeypatch):
    monkeypatch.setattr("monitord.publish.zeromq.HIGH_WATER", 20)
    monkeypatch.setattr("monitord.publish.links.HIGH_WATER", 20)
    monkeypatch.setattr("monitord.publish.zeromq.LINGER_S", 0.1)
    with zmq.Context.instance().socket(zmq.SUB) as frozen:
        frozen.rcvhwm, frozen.rcvbuf, frozen.linger = 1, 4096, 0
        frozen.subscribe("")
        frozen.connect(zeromq.address)
        async with (
            zeromq.sink(outbox),
            beating(outbox),
            followed(Subscriber(zeromq.address, heartbeats=True)) as heard,
        ):
            await heard.wait("heartbeat")
            await outbox.commit([call(whistle_type="x" * 20_000) for _ in range(800)])
            found = await heard.wait("detection", 800)
    assert sorted(heard.seqs()) == list(range(1, 801))
    assert any(message.get("late") for message in found)


async def test_curve_admits_only_listed_keys(zeromq, outbox, tmp_path):
    station, station_secret = make_keys(tmp_path / "station")
    _, listed = make_keys(tmp_path / "clients" / "desk")
    _, unlisted = make_keys(tmp_path / "other")
    assert station_secret.stat().st_mode & 0o077 == 0
    await outbox.commit(calls(3))
    async with (
        zeromq.plain() as keyless,
        followed(
            Subscriber(zeromq.address, server_key=station, secret_key=unlisted, heartbeats=True)
        ) as other,
        zeromq.sink(outbox, secret_key=station_secret, client_keys=tmp_path / "clients"),
        beating(outbox),
        followed(Subscriber(zeromq.address, server_key=station, secret_key=listed, after_seq=0)) as desk,
    ):
        await desk.wait("detection", 3)
    assert not keyless
    assert not other.of("heartbeat")


async def test_curve_with_no_list_admits_whoever_knows_the_station_key(zeromq, outbox, tmp_path):
    public, secret = make_keys(tmp_path / "station")
    async with (
        zeromq.sink(outbox, secret_key=secret),
        beating(outbox),
        followed(Subscriber(zeromq.address, server_key=public, heartbeats=True)) as heard,
    ):
        assert await heard.wait("heartbeat")


def test_bad_keys_are_named(tmp_path):
    public, secret = make_keys(tmp_path / "station")
    (tmp_path / "cut").write_text(secret.read_text().replace('secret-key = "', 'secret-key = "a'))
    for keys, cause in [
        ({"secret_key": public}, "only a public key"),
        ({"secret_key": tmp_path / "absent"}, "no such file"),
        ({"secret_key": tmp_path / "cut"}, "not a CURVE key"),
        ({"secret_key": secret, "client_keys": tmp_path / "absent"}, "holds no .key file"),
    ]:
        with pytest.raises(UsageError, match=cause):
            ZmqSettings(**keys).check()
    with pytest.raises(UsageError, match="never overwritten"):
        make_keys(tmp_path / "station")


async def test_a_context_that_never_ends_does_not_hold_up_the_exit(zeromq, outbox, monkeypatch):
    released, term = threading.Event(), zmq.Context.term
    monkeypatch.setattr("monitord.publish.zeromq.LINGER_S", 0.1)
    monkeypatch.setattr(zmq.Context, "term", lambda context: released.wait() and term(context))
    try:
        async with asyncio.timeout(60), zeromq.sink(outbox) as sink:
            assert sink.connected
    finally:
        released.set()
    assert not sink.connected
