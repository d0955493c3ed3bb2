import asyncio
import threading
from concurrent.futures import Future

import pytest

from monitord.daemon.config import load
from monitord.daemon.run import keep_watch
from tests.console.client import TOKEN, Client
from tests.support import wait_for
from tests.watches import Watch


def _served(watch):
    """The daemon, in a thread of this process."""
    stop, ready = asyncio.Event(), Future()
    job = keep_watch(load(watch.config), stop, lambda _: ready.set_result(asyncio.get_running_loop()))
    (thread := threading.Thread(target=asyncio.run, args=[job], daemon=True)).start()
    loop = ready.result(120)
    yield Client(watch.port)
    loop.call_soon_threadsafe(stop.set)
    thread.join()


def _simulated(name, **keys):
    return {"name": name, "kind": "simulated", "detectors": ["fin-20hz"], "rate_hz": 250, **keys}


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    """A hydrophone pair and a cable that have each heard one call and ended, and a source that goes on."""
    once = {"speed": 0, "duration_s": 60}
    call = {"kind": "fin", "at_s": 30, "bearing_deg": 60}
    watch = Watch(
        tmp_path_factory.mktemp("station"),
        _simulated("pair", channels=2, spacing_m=20, calls=[call], **once)
        | {"array": {"elements_m": [[0, 0, 0], [-20, 0, 0]]}}
        | {"placement": {"latitude": 41.0, "longitude": -71.0, "heading_deg": 0}},
        _simulated("cable", channels=40, spacing_m=150, calls=[{**call, "position_m": 4500}], **once),
        _simulated("live", calls=[]),
        hearing={"enabled": False},
    )
    for client in _served(watch):
        wait_for(lambda client=client: len(client.calls("detection")) == 2, 240)
        wait_for(lambda client=client: [s["ended"] for s in client.state()["sources"]] == [True, True, False])
        wait_for(lambda client=client: client.state()["sources"][2]["stream"])
        yield client


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked")
    (folder / "token").write_text(f"\ufeff{TOKEN}\r\n")
    watch = Watch(folder)
    http = {"port": watch.port, "token_file": "token"}
    watch.configure(_simulated("live", calls=[]), http=http, hearing={"enabled": False})
    yield from _served(watch)
