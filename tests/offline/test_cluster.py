"""A scan gives the serial result however it is split, and whatever befalls its workers."""

import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from monitord.detect.presets import lookup
from monitord.errors import MonitordError
from monitord.offline import cluster as crews
from monitord.offline import journal, splitting
from monitord.offline.scan import plan_scan
from monitord.sources.catalogue import catalogue
from tests.cluster import cluster  # noqa: F401
from tests.support import free_port, monitord, wait_for
from tests.watches import RATE, Watch, files, record, sea

FILE_S, TOTAL_S = 50, 600


@pytest.fixture(autouse=True)
def _short_stretches(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(splitting, "MAX_STRETCH_S", 100)
    monkeypatch.setattr(splitting, "_LEAST_LEAD_INS", 1)
    monkeypatch.setattr(splitting, "_USUAL_LEAD_INS", 1)
    monkeypatch.setattr(splitting, "_READ_ON_S", 30)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def folder(tmp_path):
    """A call across each seam of the files, and so of the stretches; a gap across one of each."""
    samples = sea(TOTAL_S, np.arange(FILE_S - 0.5, TOTAL_S - 1, FILE_S))
    samples[170 * RATE : 230 * RATE] = 0
    for at in range(0, TOTAL_S, FILE_S):
        record(tmp_path / "buoy", samples[at * RATE :][: FILE_S * RATE], at)
    record(tmp_path / "buoy", sea(20, [5]), 700)
    return (tmp_path / "buoy").relative_to(tmp_path)


def in_order(messages):
    return sorted(messages, key=lambda message: message["id"])


def serial(folder):
    messages = in_order(plan_scan([folder], [lookup("fin-20hz")]))
    return [message for message in messages if message["type"] != "set_aside"]


def scan(folder, *options):
    return monitord("scan", folder, "--detector", "fin-20hz", "--json", *options)


@pytest.fixture
def searched(monkeypatch):
    """The first second of each stretch that is searched in this process."""
    starts, search_job = [], splitting.search_job
    monkeypatch.setattr(
        splitting, "search_job", lambda job: starts.append(job.from_frame // RATE) or search_job(job)
    )
    return starts


def test_stretches_on_threads_give_the_serial_result(folder, searched):
    found = scan(folder, "--jobs", 3)
    assert sorted(searched) == [0, 0, 100, 200, 300, 400, 500]
    assert [gap["cause"] for gap in found.messages("gap")] == ["dead", "missing file"]
    assert (found.code, len(found.messages("detection"))) == (0, 11)
    assert in_order(found.messages()) == serial(folder)


def test_damage_in_one_stretch_costs_what_it_costs_a_serial_scan(folder):
    whole = sorted(folder.iterdir())[6]
    damaged = whole.with_suffix(".flac")
    soundfile.write(damaged, *soundfile.read(whole))
    whole.unlink()
    content = damaged.read_bytes()
    damaged.write_bytes(content[:20_000] + bytes(20_000) + content[40_000:])
    found = scan(folder, "--jobs", 2)
    assert (found.code, damaged.name in found.err) == (1, True)
    assert in_order(found.messages()) == serial(folder)


def test_a_long_mp3_is_not_decoded_again_for_each_stretch(tmp_path):
    soundfile.write(tmp_path / "long.mp3", sea(60, rate=8000), 8000)
    [run] = catalogue([tmp_path / "long.mp3"]).runs
    assert max(start for start, _, _ in splitting.stretches(run, 100, 8000)) < 2 * 8000


def test_an_interrupted_scan_resumes_but_not_from_a_file_that_changed(
    folder, searched, monkeypatch, tmp_path
):
    monkeypatch.setattr(journal, "KEEP_AFTER_S", 0)
    search_job = splitting.search_job

    def cut_off(job):
        if job.from_frame >= 400 * RATE or job.run.frames < 100 * RATE:
            raise MonitordError("cut off")
        return search_job(job)

    with monkeypatch.context() as patch:
        patch.setattr(splitting, "search_job", cut_off)
        assert scan(folder, "--jobs", 1).code == 1
    record(folder, sea(FILE_S, [20], seed=1))
    searched.clear()
    found = scan(folder, "--jobs", 1)
    # The lead-in of the stretch at 100 s reaches back into the changed file.
    assert searched == [0, 100, 400, 500, 0]
    assert in_order(found.messages()) == serial(folder)
    # All is cleared but the two results for the file as it was.
    assert len(list((tmp_path / "cache").rglob("*.json"))) == 2


def test_a_killed_process_loses_nothing(folder, monkeypatch):
    monkeypatch.setattr(crews, "PROCESSES_AFTER_S", 0)
    before = set(multiprocessing.active_children())
    with ThreadPoolExecutor() as background:
        found = background.submit(scan, folder, "--jobs", 2)
        os.kill(wait_for(lambda: set(multiprocessing.active_children()) - before).pop().pid, signal.SIGKILL)
    assert in_order(found.result().messages()) == serial(folder)


def test_a_killed_dask_worker_loses_nothing(folder, cluster):  # noqa: F811
    first = cluster.add_worker()
    with ThreadPoolExecutor() as background:
        found = background.submit(scan, folder, "--scheduler", cluster.scheduler_address)
        wait_for(lambda: any(task.state == "processing" for task in list(cluster.scheduler.tasks.values())))
        first.kill()
        cluster.add_worker()
    assert found.result().code == 0
    assert in_order(found.result().messages()) == serial(folder)


def test_an_audit_in_stints_on_a_cluster_is_the_whole_audit(folder, cluster, monkeypatch):  # noqa: F811
    cluster.add_worker()
    watch = Watch(folder.absolute().parent, files(folder))
    assert monitord("run", watch.config).code == 0
    [split] = monitord("verify", "watch", "--json", "--scheduler", cluster.scheduler_address).messages()
    monkeypatch.setattr(splitting, "MAX_STRETCH_S", 3600)
    assert monitord("verify", "watch", "--json", "--jobs", 1).messages() == [split]
    assert (split["ok"], split["replayed_s"]) == (True, TOTAL_S + 20)


def test_a_scheduler_that_is_not_there_is_named(folder, monkeypatch):
    monkeypatch.setattr(crews, "_CONNECT_S", 0.2)
    address = f"tcp://127.0.0.1:{free_port()}"
    found = scan(folder, "--scheduler", address)
    assert (found.code, f"cannot reach the scheduler at {address}" in found.err) == (1, True)
