"""The systemd units, and the protocol by which the daemon answers to them."""

import asyncio
import os
import re
import shlex
import socket
import subprocess
import threading
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from monitord.daemon import vitals
from monitord.daemon.config import load
from monitord.daemon.run import keep_watch
from monitord.pipeline.intake import Intake
from monitord.pipeline.searcher import Searcher
from monitord.record.ledger import LedgerWriter
from tests.deploy.stack import ROOT
from tests.publish.rig import until
from tests.support import monitord, program
from tests.watches import Watch

UNITS = sorted([*ROOT.glob("systemd/*.service"), *ROOT.glob("systemd/*.timer")])
SEA = {"name": "sea", "kind": "simulated", "rate_hz": 1000, "detectors": ["fin-20hz"]}


def analyse(*args):
    return subprocess.run([program("systemd-analyze"), *args], capture_output=True, text=True)


def test_systemd_accepts_the_units_and_would_refuse_a_misspelt_key(tmp_path):
    outcome = analyse("verify", "--recursive-errors=no", *UNITS)
    assert (len(UNITS), outcome.returncode, outcome.stderr) == (3, 0, "")
    misspelt = tmp_path / "monitord.service"
    misspelt.write_text((ROOT / "systemd/monitord.service").read_text().replace("WatchdogSec", "WatchDogSec"))
    assert analyse("verify", "--recursive-errors=no", misspelt).returncode


@pytest.mark.parametrize("name", ["monitord.service", "monitord-daily.service"])
def test_a_service_is_hardened(name):
    outcome = analyse("security", "--offline=true", "--threshold=25", ROOT / "systemd" / name)
    assert outcome.returncode == 0, outcome.stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder to another user")
def test_installing_twice_gives_one_user_and_a_data_dir_that_it_can_write(tmp_path):
    program("systemd-sysusers")
    for _ in range(2):
        subprocess.run(["sh", ROOT / "systemd/install.sh", tmp_path], check=True, capture_output=True)
    (user,) = re.findall(r"^monitord:x:(\d+)", (tmp_path / "etc/passwd").read_text(), re.MULTILINE)
    assert re.search(r"^audio:.*monitord$", (tmp_path / "etc/group").read_text(), re.MULTILINE)
    assert sorted(os.listdir(tmp_path / "etc/systemd/system")) == sorted(unit.name for unit in UNITS)
    assert monitord("init", "towed", tmp_path / "etc/monitord/monitord.toml").code == 0
    data_dir = load(tmp_path / "etc/monitord/monitord.toml").data_dir.readlink()
    assert (tmp_path / data_dir.relative_to("/")).stat().st_uid == int(user)


def test_the_daily_commands_report_and_audit_yesterday(tmp_path):
    noon = f"{datetime.now(UTC) - timedelta(1):%Y-%m-%d}T12:00:00Z"
    watch = Watch(tmp_path, SEA | {"start": noon, "duration_s": 30, "speed": 0})
    assert monitord("run", watch.config).code == 0
    unit = (ROOT / "systemd/monitord-daily.service").read_text().replace("/var/lib/monitord", str(tmp_path))
    commands = re.findall(r"^ExecStart=/usr/bin/env monitord (.+)", unit, re.MULTILINE)
    assert [monitord(*shlex.split(command)).code for command in commands] == [0, 0]
    assert os.listdir(tmp_path / "reports") == [f"test-{noon[:10]}.html"]


class Manager(asyncio.DatagramProtocol):
    def __init__(self):
        self.told = []

    def datagram_received(self, data, _):
        self.told.append(data.decode())

    async def fed(self, times=1):
        goal = self.told.count("WATCHDOG=1") + times
        await until(lambda: self.told.count("WATCHDOG=1") >= goal)

    async def starved(self):
        """Ten feeds in a row are left out, and the daemon says why."""
        async with asyncio.timeout(60):
            while True:
                heard = len(self.told)
                await asyncio.sleep(0.5)
                if "WATCHDOG=1" not in self.told[heard:] and "behind" in self.told[-1]:
                    return


@pytest.fixture
async def manager(monkeypatch, tmp_path_factory, request):
    """Listens as systemd does: at a path, or in the abstract namespace."""
    abstract = getattr(request, "param", False)
    address = f"@{uuid.uuid4()}" if abstract else f"{tmp_path_factory.mktemp('n')}/s"
    channel = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    channel.bind(address.replace("@", "\0"))
    monkeypatch.setenv("NOTIFY_SOCKET", address)
    monkeypatch.setenv("WATCHDOG_USEC", "100000")
    transport, protocol = await asyncio.get_running_loop().create_datagram_endpoint(Manager, sock=channel)
    yield protocol
    transport.close()


@pytest.mark.parametrize(
    ("manager", "owner", "step"),
    [(True, Searcher, "step"), (False, Intake, "take"), (False, LedgerWriter, "append")],
    indirect=["manager"],
)
async def test_the_watchdog_starves_while_a_step_hangs(manager, tmp_path, monkeypatch, owner, step):
    watch, stop, free = Watch(tmp_path, SEA), asyncio.Event(), threading.Event()
    work = getattr(owner, step)
    monkeypatch.setattr(owner, step, lambda *args: free.wait() and work(*args))
    free.set()
    daemon = asyncio.create_task(keep_watch(load(watch.config), stop))
    try:
        await until(lambda: "STATUS=on watch" in manager.told, 200)
        assert manager.told[0] == "READY=1"
        await manager.fed()
        monkeypatch.setattr(vitals, "STUCK_S", 0.2)
        free.clear()
        await manager.starved()
        free.set()
        await manager.fed(3)
    finally:
        free.set()
        stop.set()
        assert await daemon == 0
    await until(lambda: "STOPPING=1" in manager.told)


async def test_an_absent_source_is_told_and_costs_no_restart(manager, tmp_path):
    absent = {"name": "cable", "kind": "folder", "path": "unmounted", "detectors": ["fin-20hz"]}
    daemon = asyncio.create_task(keep_watch(load(Watch(tmp_path, absent).config), stop := asyncio.Event()))
    try:
        await until(lambda: "STATUS=cable: device absent" in manager.told)
        await manager.fed(3)
    finally:
        stop.set()
        assert await daemon == 0
