"""kill -9 at seeded moments. KILL_TRIALS=200 runs the full count."""

import multiprocessing
import os
import time

import numpy as np
import pytest

from tests.support import monitord, wait_for
from tests.watches import RATE, Watch, files, heard, record, sea

TRIALS = int(os.environ.get("KILL_TRIALS", 5))
KILLS = 5
"""In a row on one data_dir, so that recoveries are interrupted too."""


def start(watch):
    context = multiprocessing.get_context("forkserver")
    # Loaded once by the fork server, so that each daemon that is to be killed starts at once.
    context.set_forkserver_preload(["monitord.daemon.run", "tests.kernels"])
    process = context.Process(target=watch.exit_after_run)
    process.start()
    return process


def kill_somewhere(watch, rng):
    """Mostly at work, and sometimes while it starts or recovers."""
    process = start(watch)
    if rng.random() < 0.8:
        wait_for(lambda: watch.get("/healthz")[0] or not process.is_alive(), 120)
    time.sleep(rng.uniform(0, 0.7))
    process.kill()
    process.join()


@pytest.mark.parametrize("seed", range(-(-TRIALS // KILLS)))
def test_kill_9_loses_nothing_doubles_nothing_and_verifies(tmp_path, seed):
    rng = np.random.default_rng(seed)
    samples = sea(400, np.cumsum(rng.uniform(2, 6, 60)), seed=seed)
    samples[130 * RATE : 200 * RATE] = 0
    # One file is missing, so that the kills meet both kinds of gap.
    paths = [
        record(tmp_path / "in", samples[at * RATE :][: 40 * RATE], at)
        for at in range(0, 400, 40)
        if at != 240
    ]
    folder = {
        "name": "drop",
        "kind": "folder",
        "path": tmp_path / "in",
        "settle_s": 0.1,
        "detectors": ["fin-20hz"],
    }
    live = {"name": "live", "kind": "simulated", "rate_hz": RATE, "detectors": ["fin-20hz"]}
    watch = Watch(tmp_path, files(*paths, speed=200), folder, live)
    with watch.subscribed() as zeromq:
        for _ in range(KILLS):
            kill_somewhere(watch, rng)
            if watch.records():
                verdict = monitord("verify", watch.data_dir, "--no-replay")
                assert verdict.code == 0, verdict.out
        process = start(watch)
        wait_for(lambda: sum(paths[-1].name in item["file"] for item in watch.records("input")) >= 2)
        wait_for(
            lambda: [
                item for item in watch.records("certificate") if item["source"] == "towed" and item["last"]
            ][1:]
        )
        wait_for(lambda: watch.get("/healthz")[0])
        process.terminate()
        process.join()
        published = [message for message in zeromq() if message.get("id") and message["seq"]]
    assert process.exitcode == 0

    stored = watch.records()
    assert [message["seq"] for message in stored] == list(range(1, len(stored) + 1))
    assert published
    assert [stored[message["seq"] - 1] for message in published] == published
    assert len({message["id"] for message in published}) == len(published)
    scanned = monitord("scan", *paths, "--detector", "fin-20hz", "--json")
    for source in ("towed", "drop"):
        calls = [call for call in watch.records("detection") if call["source"] == source]
        assert heard(calls) == heard(scanned.messages("detection"))
        gaps = [gap for gap in watch.gaps() if gap["source"] == source and gap["start"] != gap["end"]]
        assert spans(gaps) == spans(scanned.messages("gap"))
    epochs = [item for item in watch.records("epoch") if item["source"] == "live"]
    downtime = [gap for gap in watch.gaps() if gap["cause"] == "daemon down"]
    # If the last run was stopped before its first sample, its downtime ends with no epoch.
    assert [gap["end"] for gap in downtime[: len(epochs[1:])]] == [later["time"] for later in epochs[1:]]
    verdict = monitord("verify", watch.data_dir)
    assert verdict.code == 0, verdict.out
    assert "Not replayable" not in verdict.out


def spans(gaps):
    return sorted((gap["cause"], gap["start"], gap["end"]) for gap in gaps)


def kill_mid_span(watch):
    """Leaves calls in the ledger that no certificate covers yet, and returns the last segment."""
    process = start(watch)
    wait_for(lambda: any(call["frame"] > 75 * RATE for call in watch.records("detection")), 120)
    process.kill()
    process.join()
    return max((watch.data_dir / "archive").rglob("*.wav"))


def test_samples_that_a_power_cut_took_are_not_replayable_and_not_tampered(tmp_path):
    calls = [{"kind": "fin", "at_s": 3, "every_s": 5}]
    source = {"name": "live", "kind": "simulated", "rate_hz": RATE, "calls": calls, "detectors": ["fin-20hz"]}
    watch = Watch(tmp_path, {**source, "speed": 30, "start": "2026-05-01T12:00:00Z"})
    os.truncate(kill_mid_span(watch), 5000)
    before = watch.records("detection")
    watch.configure({**source, "speed": 0, "duration_s": 2})
    assert monitord("run", watch.config).code == 0
    assert watch.records("detection") == before
    assert [removal["reason"] for removal in watch.records("removal")] == ["power cut"]
    verdict = monitord("verify", watch.data_dir)
    assert verdict.code == 0, verdict.out
    assert "Not replayable: lost in a power cut" in verdict.out


def test_files_are_read_again_after_a_power_cut(tmp_path):
    path = record(tmp_path, sea(150, range(3, 148, 5)))
    watch = Watch(tmp_path, files(path, speed=30))
    os.truncate(kill_mid_span(watch), 5001)
    watch.configure(files(path))
    assert monitord("run", watch.config).code == 0
    assert len(watch.records("detection")) == 29
    assert "In the 150.0 s replayed" in monitord("verify", watch.data_dir).out
