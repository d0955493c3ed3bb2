"""The bridge from ship to shore, between two real brokers, over TLS."""

import asyncio
import json
import subprocess
from contextlib import suppress

import aiomqtt

from monitord.publish.client import Subscriber
from monitord.publish.mqtt import MqttSettings, MqttSink
from tests.deploy.stack import Stack
from tests.publish.rig import beating, calls, collected, followed, opened, until
from tests.support import free_port, program


class Link:
    """A satellite link. When it fades, what is sent is lost, and neither end is told."""

    def __init__(self, port):
        self.faded, self.lost_bytes = False, 0
        self._port, self._ends = port, []

    async def carry(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
        self._ends += [writer, far_writer]
        await asyncio.gather(self._pass(reader, far_writer), self._pass(far_reader, writer))

    async def _pass(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                if self.faded:
                    self.lost_bytes += len(data)
                else:
                    writer.write(data)
        writer.close()

    def hang_up(self):
        while self._ends:
            self._ends.pop().close()


async def bodies(client):
    async for message in client.messages:
        yield json.loads(message.payload)


def bridged(folder, link_port, tls_port):
    ship, shore = Stack(folder / "ship"), Stack(folder / "shore")
    key, certificate = (shore.folder / "mosquitto/conf.d" / name for name in ("shore.key", "shore.crt"))
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=shore -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    (ship.folder / "mosquitto/conf.d/shore.crt").write_bytes(certificate.read_bytes())
    shore.enable("shore", {"listener 8883": f"listener {tls_port} 127.0.0.1"})
    password = shore.secret("mqtt_station")
    ship.enable("ship", {"shore.example:8883": f"127.0.0.1:{link_port}", "SHORE_STATION_PASSWORD": password})
    return ship, shore


async def test_every_record_comes_ashore_through_a_dropped_link_and_a_restart(tmp_path):
    link_port, link = free_port(), Link(tls_port := free_port())
    ship, shore = bridged(tmp_path, link_port, tls_port)
    station = MqttSettings(port=ship.port, username="station", password_file=ship.secrets / "mqtt_station")
    desk = aiomqtt.Client(
        "127.0.0.1", shore.port, username="subscriber", password=shore.secret("mqtt_subscriber"), timeout=60
    )
    with shore, ship:
        async with (
            await asyncio.start_server(link.carry, "127.0.0.1", link_port),
            opened(tmp_path / "watch") as outbox,
            MqttSink(station, outbox, tmp_path) as sink,
        ):
            # This subscriber cannot ask for what it missed, so all that it gets is the bridge's work.
            async with desk, collected(bodies(desk)) as heard:
                await desk.subscribe("monitord/#", qos=1)
                await outbox.commit(calls(10))
                await heard.wait("detection", 10)
                link.faded = True
                await outbox.commit(calls(1490))
                await until(lambda: link.lost_bytes and not sink.undelivered)
                ship.stop()
                link.hang_up()
                link.faded = False
                ship.start()
                await until(lambda: len(set(heard.seqs())) == 1500)
                assert set(heard.seqs()) == set(range(1, 1501))
            address, password = f"mqtt://subscriber@127.0.0.1:{shore.port}", shore.secrets / "mqtt_subscriber"
            latecomer = Subscriber(address, password_file=password, after_seq=1400)
            async with beating(outbox), followed(latecomer) as heard:
                await heard.wait("detection", 100)
                assert sorted(heard.seqs()) == list(range(1401, 1501))
            link.hang_up()
