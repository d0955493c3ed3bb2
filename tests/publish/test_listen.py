"""`monitord listen` and the manual's examples, as processes beside a station."""

import asyncio
import json
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import PIPE

import pytest

from monitord.cli.listen import Filter
from monitord.publish.lines import describe
from tests.publish.rig import beating, call, running, status
from tests.support import monitord


@asynccontextmanager
async def python(*args, **options):
    process = await asyncio.create_subprocess_exec(sys.executable, *args, stdout=PIPE, stderr=PIPE, **options)
    try:
        async with asyncio.timeout(120):
            yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def test_listen_filters_and_still_tells_when_the_station_stops(line, outbox):
    await outbox.commit([call(species="dolphin"), status("clear"), call(id="wanted")])
    options = [
        "--json",
        "--after-seq",
        "0",
        "--type",
        "detection",
        "--species",
        "Fin-whales",
        "--silence",
        "99",
    ]
    async with python("-m", "monitord", "listen", line.address, *options) as listen:
        async with line.sink(outbox), beating(outbox):
            assert json.loads(await listen.stdout.readline())["id"] == "wanted"
        notes = (await listen.stderr.readuntil(b"DEAF, stopped")).decode()
    assert "--species leaves out dolphin" in notes


async def test_the_examples_in_the_manual_run(zeromq, outbox, tmp_path):
    async def work():
        while True:
            await outbox.commit([call()])
            await asyncio.sleep(0.05)

    manual = (Path(__file__).parents[2] / "docs" / "subscribing.md").read_text()
    client, plain = re.findall(
        r"```python(.*?)```", manual.replace("tcp://127.0.0.1:5556", zeromq.address), re.S
    )
    async with python("-uc", client, cwd=tmp_path) as first, python("-c", plain) as second:
        async with zeromq.sink(outbox), running(work()):
            assert (await first.stdout.readline()).startswith(b"fin whale 2001-09-09")
            assert (await second.stdout.readline()).startswith(b"monitord/ship/detection")
        assert (await first.wait(), await second.wait()) == (0, 0)
    assert outbox.ledger.ledger_id in (tmp_path / "desk.json").read_text()


def test_whoever_saw_an_encounter_sees_its_retraction():
    wanted = Filter([], [], ["confirmed"], frozenset())
    steps = [("a", "unreviewed"), ("a", "confirmed"), ("b", "rejected"), ("a", "rejected")]
    messages = [{"type": "encounter", "encounter_id": key, "review": review} for key, review in steps]
    assert list(map(wanted.passes, messages)) == [False, True, False, True]
    assert (wanted.passes(call().message()), wanted.passes(status("deaf").message())) == (False, True)


def test_a_line_is_readable_and_cannot_steer_the_terminal():
    message = {**call(position_m=12480.0, source="a\x1b[2J\nb").message(), "station": "ship", "late": True}
    assert describe(message) == (
        "2001-09-09 01:46:40Z  ship  detection  fin whale, 12.48 km along the cable, a [2J b channel 0, "
        "15-28 Hz, score 0.61 (complete), late, not stored"
    )
    assert describe({"type": "gap", "width": 2}) == "-  -  gap        width 2"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--type", "detections"], "nearest valid one is 'detection'"),
        (["--review", "confirm"], "nearest valid one is 'confirmed'"),
        (["127.0.0.1"], "is not an address such as"),
        (["mqtt://me:secret@127.0.0.1"], "MONITORD_MQTT_PASSWORD"),
        (["mqtt://127.0.0.1:x"], "Port"),
        (["mqtt://127.0.0.1/a/b"], "a/b"),
        (["--ca-file", "x"], "only for an mqtt://"),
        (["--secret-key", "x"], "the station's public key"),
        (["--silence", "0"], "longer than 0 s"),
    ],
)
def test_bad_usage_is_named(options, cause):
    outcome = monitord("listen", *options)
    assert outcome.code == 2
    assert cause in outcome.err


def test_another_file_is_not_overwritten_with_a_position(zeromq, tmp_path):
    assert monitord("listen", "--make-keys", tmp_path / "desk").code == 0
    outcome = monitord("listen", zeromq.address, "--resume", tmp_path / "desk.key")
    assert (outcome.code, "not a position file" in outcome.err) == (1, True)
    outcome = monitord("listen", zeromq.address, "--resume", tmp_path / "desk.key" / "position")
    assert (outcome.code, "cannot write" in outcome.err) == (1, True)
