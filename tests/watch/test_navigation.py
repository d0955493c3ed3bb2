import asyncio
import math
import os
import socket

import pytest

from monitord.record.messages import Detection
from monitord.watch import nmea
from monitord.watch.navigation import Navigator, ShipFix, course, offset
from monitord.watch.nmea import Decoder, Receiver
from monitord.watch.settings import NavigationSettings, PlacementSettings
from tests.support import free_port
from tests.watch.scenario import T0, call_fields, sentence

RMC = sentence("GPRMC,120000,A,5430.000,S,00145.000,W,4.5,90.0,010124,,,A")


@pytest.mark.parametrize(
    "body",
    [
        "GPRMC,120000,A,5430.000,S,00145.000,W,4.5,90.0,010124,,",
        "INGGA,120000.00,5430.000,S,00145.000,W,2,08,0.9,5.4,M,46.9,M,,",
        "GNGLL,5430.000,S,00145.000,W,120000,A,D",
        "GNGNS,120000,5430.000,S,00145.000,W,AAN,10,0.9,5.4,46.9,,",
    ],
)
def test_positions_come_from_any_talker_a_byte_at_a_time(body):
    decoder, data = Decoder(10), b"\xff noise \\s:mux*00\\" + sentence(body)
    readings = [reading for byte in data for reading in decoder.feed(bytes([byte]))]
    assert [reading.position for reading in readings] == [(-54.5, -1.75)]


@pytest.mark.parametrize(
    "data",
    [
        sentence("GPRMC,120000,V,5430.000,S,00145.000,W,4.5,90.0,010124,,"),
        sentence("GPRMC,120000,A,5430.000,S,00145.000,W,4.5,90.0,010124,,,E"),
        sentence("GPGGA,120000,5430.000,S,00145.000,W,0,00,,,M,,M,,"),
        sentence("GPGGA,120000,,,,,1,08,0.9,5.4,M,46.9,M,,"),
        sentence("GPGGA,120000,9930.000,S,00145.000,W,1,08,0.9,5.4,M,46.9,M,,"),
        sentence("GPGGA,120000,5430.000,,00145.000,,1,08,0.9,5.4,M,46.9,M,,"),
        sentence("GPRMC,x,A,y,S,z,W,nan,inf,q"),
        sentence("GPRMC,"),
        sentence("GPGGA,120000,5430.000,S,00145.000,W"),
        RMC.replace(b"5430", b"5530"),
    ],
)
def test_a_void_or_damaged_sentence_is_no_fix(data):
    decoder = Decoder(10)
    assert decoder.feed(data) == []
    assert len(decoder.feed(sentence("GPGLL,5430.000,S,00145.000,W,130000,A"))) == 1


def test_a_sentence_that_only_repeats_is_no_new_fix():
    assert len(Decoder(10).feed(RMC * 5)) == 1


@pytest.mark.parametrize("heading", ["HEHDT,274.5,T", "INTHS,274.5,A"])
def test_a_stale_heading_is_no_heading(heading):
    clock = [0]
    decoder = Decoder(10, lambda: clock[0])
    assert decoder.feed(sentence(heading) + RMC)[0][1:] == (274.5, 90, 4.5)
    clock[0] = 11
    gga = sentence("GPGGA,120011,5430.000,S,00145.000,W,1,08,0.9,5.4,M,46.9,M,,")
    assert decoder.feed(sentence("GPVTG,80.0,T,,M,3.0,N,5.6,K,A") + gga)[0][1:] == (None, 80, 3)


async def test_udp_tcp_and_serial_all_deliver_and_tcp_reconnects(monkeypatch):
    monkeypatch.setattr(nmea, "RETRY_S", 0.02)
    udp_port, (master, slave), seconds = free_port(), os.openpty(), iter(range(10**6))

    def fix():
        return sentence(f"GPGLL,5430.000,S,00145.000,W,1200{next(seconds) % 60:02d},A")

    def send_one_and_hang_up(_, writer):
        writer.write(fix())
        writer.close()

    server = await asyncio.start_server(send_one_and_hang_up, "127.0.0.1", 0)
    tables = [
        {"url": f"udp://127.0.0.1:{udp_port}"},
        {"url": f"tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}"},
        {"serial": os.ttyname(slave)},
    ]
    heard = [[] for _ in tables]
    receivers = [
        Receiver(NavigationSettings(**table), got.append) for table, got in zip(tables, heard, strict=True)
    ]
    tasks = [asyncio.create_task(receiver.run()) for receiver in receivers]
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        async with server, asyncio.timeout(60):
            while min(map(len, heard)) < 2:
                sender.sendto(fix(), ("127.0.0.1", udp_port))
                os.write(master, fix())
                await asyncio.sleep(0.05)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
    os.close(master)
    os.close(slave)
    assert {reading.position for got in heard for reading in got} == {(-54.5, -1.75)}


def annotated(navigator, source, seconds, **fields):
    call = Detection(id="x", **call_fields("fin whale", seconds / 60, source), **fields)
    navigator.annotate(call)
    return call


def test_a_nautical_mile_is_a_minute_of_latitude_and_the_date_line_is_no_edge():
    assert offset((0, 0), 0, 1853.25) == pytest.approx((1 / 60, 0), abs=1e-6)
    assert offset((60, 179.99), 90, 1853.25) == pytest.approx((60, -179.99 + 2 / 60 - 0.02), abs=1e-5)
    assert course((60, 179.99), (60, -179.99)) == pytest.approx((90, 1112), abs=0.1)


def test_a_call_gets_the_pose_of_its_own_time_and_none_from_a_stale_fix():
    navigator = Navigator({"buoy": PlacementSettings(latitude=5, longitude=6, heading_deg=10)}, 10)
    navigator.add(ShipFix(T0, (50, 1), 350, 0, 5))
    navigator.add(ShipFix(T0 + 30, (51, 1), None, 0, 5))
    calls = [
        annotated(navigator, *where, bearing_deg=30)
        for where in [("hull", 9), ("hull", 11), ("hull", 31), ("buoy", 99)]
    ]
    assert [(call.latitude, call.true_bearing_deg) for call in calls] == [
        (50, 20),
        (None, None),
        (51, None),
        (5, 40),
    ]
    assert annotated(navigator, "cable", 9, position_m=100).latitude is None


def test_a_towed_array_follows_the_wake_through_a_turn():
    navigator = Navigator({"towed": PlacementSettings(layback_m=500)}, 10)
    corner = (60, 0)
    navigator.add(ShipFix(T0, offset(corner, 180, 1000), 10, 0, 5))
    assert navigator.pose("towed", T0) == pytest.approx((*offset(corner, 180, 1500), 0))
    for second in range(1, 521):
        heading = 0 if second <= 400 else 90
        navigator.add(
            ShipFix(T0 + second, offset(corner, heading, 2.5 * (second - 400)), heading, heading, 5)
        )
    call = annotated(navigator, "towed", 520, bearing_deg=45)
    assert course(offset(corner, 180, 200), (call.latitude, call.longitude))[1] < 25
    assert math.isclose(call.true_bearing_deg, 45, abs_tol=0.5)
