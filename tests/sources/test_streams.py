"""The two sources that subscribe over ZeroMQ."""

import asyncio
import json
import re
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from monitord.daemon.config import load
from monitord.daemon.run import keep_watch
from monitord.errors import InputError
from monitord.sources import subscriber
from monitord.sources.timing import LAST_NS
from tests.publish.rig import until
from tests.publishers import START_NS, FramePublisher, OptoDasPublisher, optodas_header
from tests.sources.listening import Listener, causes, joined, noise, source
from tests.watches import Watch, sea

PUBLISHERS = {"zmq": FramePublisher, "optodas": OptoDasPublisher}
BLOCK = noise(20, 3)
both = pytest.mark.parametrize("kind", PUBLISHERS)


@contextmanager
def link(kind):
    with PUBLISHERS[kind](200) as publisher, Listener(source(kind, address=publisher.address)) as listener:
        publisher.wait_for_subscriber()
        yield publisher, listener


@pytest.fixture
def patient(monkeypatch):
    """A busy machine must not add a stall to the breaks that a test expects."""
    monkeypatch.setattr(subscriber, "STALL_S", 600)
    monkeypatch.setattr(subscriber, "RECONNECT_S", 600)


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(subscriber, "STALL_S", 0.1)
    monkeypatch.setattr(subscriber, "RECONNECT_S", 0.5)


def keep_sending(publisher, listener):
    frames = listener.frames
    listener.wait(lambda: publisher.send(BLOCK) or listener.frames > frames)


@both
def test_jitter_and_drift_are_no_break_but_one_lost_message_is(kind, patient):
    rng, plain = np.random.default_rng(0), {"frame": None} if kind == "zmq" else {}
    with link(kind) as (publisher, listener):
        for count in range(3000):
            publisher.frame += {2000: 20, 2500: -400}.get(count, 0)
            drift_ns = (publisher.time_ns - START_NS) // 10_000
            publisher.send(BLOCK, time_ns=publisher.time_ns + drift_ns + int(rng.uniform(-2e7, 2e7)), **plain)
        listener.wait_frames(3000 * 20)
    assert causes(listener.events) == ["overflow", None]
    assert listener.events[2000].cause == "overflow"


def test_a_frame_count_shows_the_loss_of_one_frame_and_needs_no_clock(patient):
    began_ns = time.time_ns()
    with link("zmq") as (publisher, listener):
        for lost in (0, 0, 1, 0):
            publisher.frame += lost
            publisher.send(BLOCK, time_ns=None)
        listener.wait_frames(80)
    assert causes(listener.events) == [listener.events[2].cause] == ["overflow"]
    assert began_ns - 10**8 < listener.events[0].time_ns < time.time_ns()
    assert listener.events[0].monotonic_ns is not None


def test_a_frames_header_gives_the_depth_or_the_cable(patient):
    with link("zmq") as (publisher, listener):
        publisher.send(BLOCK.astype(np.int32), bits=24)
        publisher.send(BLOCK.astype(np.float32), spacing_m=4, start_m=100)
        listener.wait_frames(40)
    water, fibre = (event.format for event in listener.events)
    assert (water.medium, water.scale, water.clip_level) == ("water", 2**-23, 2**23 - 1)
    assert (fibre.medium, fibre.positions_m, fibre.clip_level) == ("fibre", (100, 104, 108), None)


def test_optodas_regions_new_headers_and_data_ahead_of_the_header(patient):
    with link("optodas") as (publisher, listener):
        publisher.socket.send(np.int64(START_NS).tobytes() + BLOCK.tobytes())
        publisher.send(BLOCK, regions=[(10, 15, 4), (100, 100, 1)])
        publisher.send(BLOCK.astype(np.float64)[:, :2])
        listener.wait_frames(40)
    assert [event.format.positions_m for event in listener.events] == [(20, 28, 200), (0, 10)]
    np.testing.assert_array_equal(listener.events[1].samples, BLOCK[:, :2])
    assert listener.source.malformed == 0


def test_an_optodas_header_as_long_as_the_data_is_still_a_header():
    reader, block = source("optodas", address="ipc://unused"), noise(100, 3)
    for rate_hz in (200, 500):
        assert (
            reader.decode([memoryview(json.dumps(optodas_header(block, rate_hz)).encode().ljust(608))])
            is None
        )
    brace_ns = START_NS // 256 * 256 + ord("{")
    capture = reader.decode([memoryview(np.int64(brace_ns).tobytes() + block.tobytes())]).capture
    assert (capture.format.rate_hz, capture.time_ns) == (500, brace_ns)


@both
def test_malformed_messages_are_counted_and_cost_nothing(kind, patient):
    header = {"rate_hz": 200, "channels": 3, "dtype": "int16"}
    headers = [header | {"channels": 10**12, "spacing_m": 1}, header | {"dtype": "O"}, header | {"rate": 1}]
    bad = [[b""], [b"{"], [b"\xff" * 128], [b"a", b"b", b"c"], [b"[" * 99_999, b""], [b'{"a":' * 99_999]]
    bad += [[json.dumps(each).encode(), bytes(6)] for each in headers] + [
        [json.dumps(header).encode(), bytes(7)]
    ]
    bad += [[json.dumps(optodas_header(BLOCK, 200) | {"nPackagesPerMessage": 10**12}).encode()]]
    with link(kind) as (publisher, listener):
        for message in bad:
            publisher.send(BLOCK)
            publisher.socket.send_multipart(message)
        publisher.send(BLOCK)
        listener.wait_frames(20 * len(bad) + 20)
    assert listener.source.malformed == len(bad)
    assert causes(listener.events) == []
    np.testing.assert_array_equal(joined(listener.events), np.tile(BLOCK, (len(bad) + 1, 1)))


@both
def test_an_absent_or_restarted_publisher_is_one_break_each_time(kind, hasty, tmp_path_factory):
    address = f"ipc://{tmp_path_factory.mktemp('z')}/s"
    with Listener(source(kind, address=address)) as listener:
        listener.wait(lambda: listener.events)
        for _ in range(2):
            with PUBLISHERS[kind](200, address) as publisher:
                keep_sending(publisher, listener)
            listener.wait(lambda: getattr(listener.events[-1], "cause", None) == "stream stalled")
    outages = "".join("b" if hasattr(event, "cause") else "c" for event in listener.events)
    assert listener.events[0].cause == "device absent"
    assert "bb" not in outages


@both
def test_the_stream_comes_back_after_a_message_far_past_the_limit(kind, hasty, monkeypatch):
    monkeypatch.setattr(subscriber, "MAX_MESSAGE_BYTES", 10_000)
    with link(kind) as (publisher, listener):
        keep_sending(publisher, listener)
        publisher.socket.send(bytes(100_000))
        listener.wait(lambda: "stream stalled" in listener.causes)
        keep_sending(publisher, listener)


@pytest.mark.parametrize("address", ["localhost:5555", "tcp://*:5555", "tcp://host", "tcp://host:99999"])
def test_an_address_that_cannot_be_connected_to_is_refused(address):
    with pytest.raises(ValidationError, match="tcp://HOST:PORT"):
        source("zmq", address=address)


_VALUES = st.one_of(
    st.integers(), st.floats(), st.text(max_size=3), st.none(), st.lists(st.integers(), max_size=2)
)


@both
@settings(max_examples=150)
@given(data=st.data())
def test_any_header_gives_a_packet_or_a_refusal(kind, data):
    header = {"rate_hz": 200, "channels": 3, "dtype": "int16", "bits": 16, "spacing_m": None, "time_ns": None}
    header = header if kind == "zmq" else optodas_header(BLOCK, 200)
    header |= data.draw(st.dictionaries(st.sampled_from(sorted(header)), _VALUES, max_size=2))
    text, reader = memoryview(json.dumps(header).encode()), source(kind, address="ipc://unused")
    stamped = memoryview(np.int64(START_NS).tobytes() + BLOCK.tobytes())
    with suppress(InputError, ValueError):
        packet = (
            reader.decode([text, stamped[8:]])
            if kind == "zmq"
            else reader.decode([text]) or reader.decode([stamped])
        )
        assert packet.capture.samples.tobytes() == BLOCK.tobytes()


async def test_no_frame_stops_the_daemon(tmp_path, patient):
    odd = [
        {"channels": 3, "rate_hz": 1},
        {"channels": 3, "rate_hz": 1_999_993},
        {"channels": 10, "spacing_m": 999_999},
        {"channels": 10, "spacing_m": 500_000},
        {"channels": 10, "spacing_m": 1e-9},
        {"channels": 3, "rate_hz": 1e-9},
        {"channels": 3, "time_ns": LAST_NS - 1},
        {"channels": 3, "frame": 2**63 - 1},
        {"channels": 3, "dtype": "float64"},
    ]
    with FramePublisher(200) as publisher:
        watch = Watch(
            tmp_path, {"name": "a", "kind": "zmq", "address": publisher.address, "detectors": ["fin-20hz"]}
        )
        daemon = asyncio.create_task(keep_watch(load(watch.config), stop := asyncio.Event()))
        await asyncio.to_thread(publisher.wait_for_subscriber)
        for fields in odd:
            publisher.send(noise(200, fields["channels"]), **fields)
        publisher.socket.send(b"junk")
        publisher.send(sea(20, [5], rate=200))
        await until(lambda: daemon.done() or watch.records("detection"), 200)
        stop.set()
        assert await daemon == 0


def test_the_glue_in_the_manual_feeds_a_zmq_source(patient, tmp_path_factory):
    manual, glue = (Path(__file__).parents[2] / "docs" / "sources.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], glue)
    address = f"ipc://{tmp_path_factory.mktemp('z')}/s"

    def blocks():
        while listener.frames < 3 * len(BLOCK):
            yield BLOCK
            time.sleep(0.01)

    with Listener(source("zmq", address=address)) as listener:
        glue["publish"](blocks(), 200, address)
    assert (listener.causes, listener.source.malformed, listener.captures[0].format.rate_hz) == ([], 0, 200)
    np.testing.assert_array_equal(joined(listener.captures[:3]), np.tile(BLOCK, (3, 1)))
