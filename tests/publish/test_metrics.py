import re
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from monitord.publish.metrics import Metrics
from monitord.record.messages import Gap
from tests.publish.rig import call, health, heartbeat, status, unwritable
from tests.support import program


def value(metrics, name, /, **labels):
    families = text_string_to_metric_families(metrics.render().decode())
    samples = [sample for family in families for sample in family.samples]
    [found] = [
        s.value for s in samples if s.name == f"monitord_{name}" and labels.items() <= s.labels.items()
    ]
    return found


def gap(key, is_open):
    span = dict.fromkeys(["epoch", "start_frame", "end_frame", "start", "end", "steady_end_s", "channels"])
    return Gap(
        id=f"{key}{is_open}", gap_id=key, open=is_open, cause="dead", source="towed", steady_s=0, **span
    )


async def test_promtool_accepts_them_and_the_manual_lists_them(outbox, mqtt):
    async with mqtt.sink(outbox) as sink:
        with Metrics(outbox, [sink]) as metrics:
            await outbox.commit([call(species='a "b"\\\n'), gap("a", True), status("clear")])
            outbox.announce(heartbeat(3))
            text = metrics.render()
            assert value(metrics, "sink_connected", sink="mqtt") == 1
    check = subprocess.run([program("promtool"), "check", "metrics"], input=text, capture_output=True)
    assert (check.returncode, check.stderr) == (0, b"")
    names = {name for name in re.findall(r"# TYPE (\w+)", text.decode()) if "monitord_process_" not in name}
    manual = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
    assert names == set(re.findall(r"monitord_\w+", manual)) - {"monitord_process_"}


async def test_each_fact_is_counted_once(outbox):
    with Metrics(outbox, []) as metrics:
        with unwritable(outbox):
            await outbox.commit([call()])
        assert (value(metrics, "unstored_records"), value(metrics, "alarm", name="ledger")) == (2, 1)
        *_, clear = await outbox.commit(
            [call(), gap("a", True), gap("a", False), gap("b", False), status("clear")]
        )
        outbox.announce(clear)
    assert value(metrics, "detections_total", species="fin whale") == 2
    assert value(metrics, "gaps_total", cause="dead") == 2
    assert value(metrics, "records_total", type="status") == 1
    assert (value(metrics, "state", state="clear"), value(metrics, "alarm", name="ledger")) == (1, 0)


async def test_an_expired_state_is_unknown(outbox):
    with Metrics(outbox, []) as metrics:
        await outbox.commit([status("clear", -1)])
    assert (value(metrics, "state", state="clear"), value(metrics, "state", state="unknown")) == (0, 1)


@pytest.mark.parametrize(
    ("fault", "deaf"),
    [
        ({}, 0),
        ({"faulty": {"dead": 1}}, 0),
        ({"faulty": {"dead": 1, "frozen": 1}}, 1),
        ({"outage": "stream stalled"}, 1),
        ({"channels": None, "searched": None}, 1),
    ],
)
async def test_a_source_is_deaf_when_no_channel_is_searched(outbox, fault, deaf):
    with Metrics(outbox, []) as metrics:
        outbox.announce(heartbeat(0, sources={"towed": health(**fault)}, disk_days=None))
    assert value(metrics, "source_deaf", source="towed") == deaf
