import os
import resource
import time

import numpy as np
import pytest

from monitord.pipeline.searcher import Searcher
from monitord.record.archive import kept_shelf
from monitord.record.ledger import LedgerWriter
from monitord.record.retention import RetentionSettings
from tests.publishers import FramePublisher
from tests.support import monitord, wait_for
from tests.watches import RATE, Watch, files, record, sea, seconds


def test_alerts_go_out_while_the_disk_refuses_and_are_stored_afterwards(tmp_path):
    samples = sea(200, range(5, 200, 10))

    def send(start_s, end_s):
        for at in range(start_s, end_s, 5):
            sender.send(samples[at * RATE :][: 5 * RATE])
            wait_for(
                lambda at=at: (
                    [call for call in zeromq("detection") if call["frame"] > (at - 25) * RATE] or at < 30
                )
            )

    with FramePublisher(RATE) as sender:
        watch = Watch(
            tmp_path, {"name": "buoy", "kind": "zmq", "address": sender.address, "detectors": ["fin-20hz"]}
        )
        with watch.subscribed() as zeromq, watch.running() as daemon:
            sender.wait_for_subscriber()
            wait_for(lambda: '"starting"' not in watch.get("/healthz")[1], 120)
            send(0, 70)
            # The kernel now refuses every write to a file, as it does on a full disk.
            resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
            send(70, 130)
            assert watch.get("/healthz")[0] == 503
            wait_for(lambda: {"ledger", "archive of buoy"} <= {alarm["name"] for alarm in zeromq("alarm")})
            resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            wait_for(lambda: "ledger" not in watch.get("/healthz")[1])
            send(130, 200)
            wait_for(lambda: len(watch.records("detection")) == 20)
            unstored = {call["id"] for call in zeromq("detection") if call["seq"] is None}
    assert len(unstored) >= 3
    assert unstored < {call["id"] for call in watch.records("detection")}
    assert [alarm["active"] for alarm in watch.records("alarm") if alarm["name"] == "ledger"] == [True, False]
    verdict = monitord("verify", watch.data_dir)
    assert verdict.code == 0, verdict.out
    assert "never stored" in verdict.out


@pytest.mark.parametrize("archived", [True, False])
def test_a_search_that_falls_behind_catches_up_from_the_archive_or_is_an_overload(
    tmp_path, monkeypatch, archived
):
    watch = Watch(tmp_path, files(record(tmp_path, sea(100, [10, 90])), speed=1000))
    watch.data_dir.mkdir()
    LedgerWriter(watch.data_dir, "test").close()
    if not archived:
        (watch.data_dir / "archive").touch()  # A file in the folder's place refuses even root.
    step = Searcher.step
    monkeypatch.setattr(Searcher, "step", lambda self: wait_for(lambda: self.reel.closed) and step(self))
    assert monitord("run", watch.config).code == 0
    calls = [round(seconds(call["start"])) for call in watch.records("detection")]
    gaps = [(gap["cause"], seconds(gap["start"]), seconds(gap["end"])) for gap in watch.gaps()]
    # The ring holds the last 30 s.
    assert (calls, gaps) == (([10, 90], []) if archived else ([90], [("overload", 0, 70)]))
    assert monitord("verify", watch.data_dir).code == 0


@pytest.mark.parametrize("damage", ["header", "pages", "emptied", "deleted"])
def test_a_damaged_ledger_is_kept_aside_and_reported(tmp_path, damage):
    watch = Watch(tmp_path, files(record(tmp_path, sea(20, [5]))))
    assert monitord("run", watch.config).code == 0
    path = watch.data_dir / "ledger.sqlite"
    good = path.read_bytes()
    bad = {
        "header": b"?" * 100 + good[100:],
        "pages": good[:8192] + b"\xff" * (len(good) - 8192),
        "emptied": b"",
    }
    path.write_bytes(bad[damage]) if damage in bad else path.unlink()
    assert monitord("verify", watch.data_dir).code == 1
    assert monitord("run", watch.config).code == 0
    [aside] = watch.data_dir.glob("damaged-*")
    assert [file.read_bytes() for file in aside.glob("ledger.sqlite")] == (
        [bad[damage]] if damage in bad else []
    )
    assert list(aside.rglob("*.wav"))
    assert aside.name in next(
        alarm["detail"] for alarm in watch.records("alarm") if "damaged" in alarm["name"]
    )
    assert len(watch.records("detection")) == 1
    assert monitord("verify", watch.data_dir).code == 0


def test_a_ledger_whose_key_is_lost_is_kept_aside_and_still_verifies(tmp_path):
    watch = Watch(tmp_path, files(record(tmp_path, sea(20, [5]))))
    assert monitord("run", watch.config).code == 0
    (watch.data_dir / "station.key").unlink()
    assert monitord("run", watch.config).code == 0
    [aside] = watch.data_dir.glob("damaged-*")
    assert [monitord("verify", folder).code for folder in (aside, watch.data_dir)] == [0, 0]


@pytest.fixture
def watched(tmp_path):
    """Five minutes in the archive, written a day apart, with calls at 30 s and across the third's end."""
    source = files(record(tmp_path, sea(300, [30, 179.5])))
    watch = Watch(tmp_path, source, retention={"min_free_gb": 0})
    assert monitord("run", watch.config).code == 0
    assert watch.records("removal") == []
    for days, path in enumerate(sorted(segments(watch), reverse=True)):
        os.utime(path, (time.time() - days * 86400,) * 2)
    return watch, source


def segments(watch, shelf="archive"):
    return sorted((watch.data_dir / shelf).rglob("*.wav"))


def test_age_removes_the_oldest_samples_and_keeps_clips_of_the_calls(watched):
    watch, source = watched
    call = watch.records("detection")[0]
    frames = (call["start_frame"] - 5 * RATE, call["end_frame"] + 5 * RATE)
    samples, newest = kept_shelf(watch.data_dir, "towed", 0).read(*frames), segments(watch)[2:]
    watch.configure(source, retention={"min_free_gb": 0, "max_days": 2.5})
    assert monitord("run", watch.config).code == 0
    assert segments(watch) == newest
    assert [(item["reason"], len(item["clips"])) for item in watch.records("removal")] == [
        ("age", 1),
        ("age", 0),
    ]
    np.testing.assert_array_equal(kept_shelf(watch.data_dir, "towed", 0).read(*frames), samples)
    verdict = monitord("verify", watch.data_dir)
    assert verdict.code == 0
    assert "removed by retention 120.0 s" in verdict.out
    segments(watch, "clips")[0].unlink()
    assert "clip" in monitord("verify", watch.data_dir).out


def test_an_alarm_comes_days_before_age_removes_anything(watched):
    watch, source = watched
    watch.configure(source, retention={"min_free_gb": 0, "max_days": 6})
    assert monitord("run", watch.config).code == 0
    assert watch.records("removal") == []
    assert "in 2.0 days" in next(
        item["detail"] for item in watch.records("alarm") if item["name"] == "archive age"
    )


@pytest.mark.parametrize(("quota", "left"), [(300_000, (2, 2)), (30_000, (0, 2))])
def test_a_filling_disk_loses_segments_first_and_clips_last(watched, monkeypatch, quota, left):
    watch, _ = watched

    def spare_bytes(_, folder):
        return quota - sum(path.stat().st_size for path in folder.rglob("*.wav"))

    monkeypatch.setattr(RetentionSettings, "spare_bytes", spare_bytes)
    assert monitord("run", watch.config).code == 0
    assert (len(segments(watch)), len(segments(watch, "clips"))) == left
    assert watch.records("alarm", "removal")[0]["name"] == "disk"
    assert monitord("verify", watch.data_dir).code == 0


def test_an_alarm_comes_days_before_the_disk_fills(tmp_path, monkeypatch):
    monkeypatch.setattr(RetentionSettings, "spare_bytes", lambda *_: 2 * 86400 * 10 * RATE * 2)
    watch = Watch(tmp_path, files(record(tmp_path, sea(5)), speed=10))
    assert monitord("run", watch.config).code == 0
    assert "in 2.0 days" in watch.records("alarm")[0]["detail"]
    assert watch.records("removal") == []
