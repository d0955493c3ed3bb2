"""What the Compose file runs, with each program started directly. Docker and Grafana are not run."""

import asyncio
import json
import re
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress

import aiomqtt
import pytest
import yaml

from monitord.daemon.config import load
from monitord.daemon.run import keep_watch
from monitord.publish.client import Subscriber
from tests.deploy.stack import DEPLOY, ROOT, Stack
from tests.publish.rig import followed
from tests.support import free_port, program

DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/monitord.json").read_text())


def read_yaml(name):
    return yaml.safe_load((DEPLOY / name).read_text())


RULES = read_yaml("prometheus/alerts.yml")["groups"][0]["rules"]


def test_each_alert_fires_when_it_should_and_not_before():
    command = [program("promtool"), "test", "rules", "alerts.test.yml"]
    subprocess.run(command, cwd=DEPLOY / "prometheus", check=True)
    cases = [
        case for test in read_yaml("prometheus/alerts.test.yml")["tests"] for case in test["alert_rule_test"]
    ]
    tried = {(case["alertname"], bool(case["exp_alerts"])) for case in cases}
    assert tried == {(rule["alert"], firing) for rule in RULES for firing in (True, False)}


def test_the_compose_file_mounts_what_exists_and_opens_no_port_to_the_network(tmp_path):
    compose, stack = read_yaml("compose.yaml"), Stack(tmp_path)
    assert all((tmp_path / secret["file"]).stat().st_size == 48 for secret in compose["secrets"].values())
    assert stack.secrets.stat().st_mode & 0o077 == 0
    for service in compose["services"].values():
        assert all(re.match(r"(\$\{LAN_ADDRESS:-)?127\.0\.0\.1", port) for port in service["ports"])
        texts = [json.dumps(service)]
        for origin in (volume.partition(":")[0] for volume in service["volumes"]):
            assert origin in compose["volumes"] or (DEPLOY / origin).exists()
            if origin not in compose["volumes"]:
                files = [DEPLOY / origin, *(DEPLOY / origin).glob("*")]
                texts += [path.read_text() for path in files if path.is_file()]
        assert set(re.findall(r"/run/secrets/(\w+)\b(?!\$)", " ".join(texts))) <= set(service["secrets"])


def test_the_image_is_built_from_files_that_exist_and_are_not_ignored():
    lines = (DEPLOY / "Dockerfile").read_text().replace("${REQUIREMENTS}", "requirements.txt").splitlines()
    copied = {name for line in lines if re.match("COPY [^-]", line) for name in line.split()[1:-1]}
    kept = [line[1:] for line in (DEPLOY / "Dockerfile.dockerignore").read_text().split() if line[0] == "!"]
    assert {ROOT / name for name in copied} <= {path for pattern in kept for path in ROOT.glob(pattern)}
    assert "USER monitord" in lines


@contextmanager
def prometheus(stack):
    """Yields a function that asks its API."""
    address, opener = f"127.0.0.1:{free_port()}", urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(page, **query):
        url = f"http://{address}/api/v1/{page}?{urllib.parse.urlencode(query)}"
        with suppress(OSError), opener.open(url) as answer:
            return json.load(answer)["data"]
        return {}

    options = [f"--web.listen-address={address}", "--config.file=prometheus/prometheus.yml"]
    with subprocess.Popen(
        [program("prometheus"), *options, "--storage.tsdb.path=tsdb"], cwd=stack.folder
    ) as server:
        try:
            yield ask
        finally:
            server.kill()


async def test_the_station_reaches_its_broker_and_every_query_finds_its_metrics(tmp_path):
    with Stack(tmp_path) as stack, prometheus(stack) as ask:
        with (tmp_path / "monitord.toml").open("a") as config:
            config.write('[mitigation]\nprofile = "us-seismic"\n')
        desk = Subscriber(
            f"mqtt://subscriber@127.0.0.1:{stack.port}", password_file=stack.secrets / "mqtt_subscriber"
        )
        watch = asyncio.create_task(keep_watch(load(tmp_path / "monitord.toml"), stop := asyncio.Event()))
        queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
        try:
            async with followed(desk) as heard:
                assert (await heard.wait("detection"))[0]["station"] == "simulated"
            async with asyncio.timeout(60):
                while queries:
                    answer = await asyncio.to_thread(ask, "query", query=queries[-1])
                    if answer.get("result"):
                        queries.pop()
                    else:
                        await asyncio.sleep(0.1)
            names = {name for rule in RULES for name in re.findall(r"monitord_\w+", rule["expr"])}
            assert names <= set(ask("metadata"))
        finally:
            stop.set()
            assert await watch == 0
    (source,) = read_yaml("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert {panel["datasource"]["uid"] for panel in DASHBOARD["panels"]} == {source["uid"]}


async def test_the_broker_wants_a_password_and_only_a_station_can_say_clear(tmp_path):
    with Stack(tmp_path) as stack:

        def client(user, password=None):
            return aiomqtt.Client("127.0.0.1", stack.port, username=user, password=password, timeout=60)

        for stranger in (client(None), client("station", "a guess")):
            with pytest.raises(aiomqtt.MqttError, match="Not authorized"):
                await stranger.__aenter__()
        desk, station = (client(user, stack.secret(f"mqtt_{user}")) for user in ("subscriber", "station"))
        async with desk, station:
            await desk.subscribe("monitord/#", qos=1)
            await desk.publish("monitord/ship/status", "clear", qos=1)
            await station.publish("monitord/ship/status", "delay", qos=1)
            assert (await anext(desk.messages)).payload == b"delay"
