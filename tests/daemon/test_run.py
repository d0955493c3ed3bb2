import json
import os
import subprocess

import numpy as np
import pytest

from monitord.sources.folder import Folder, FolderSettings
from tests.broker import broker  # noqa: F401
from tests.support import monitord, program, wait_for
from tests.watches import RATE, Watch, files, heard, record, sea, seconds

FIN = "baleen/dclde2013/NOPP6_EST_20090329_121500.flac"


def simulated(name="buoy", **keys):
    return {"name": name, "kind": "simulated", "rate_hz": RATE, "detectors": ["fin-20hz"], **keys}


def test_ledger_zeromq_and_mqtt_carry_the_calls_that_scan_prints(tmp_path, data, broker):  # noqa: F811
    scanned = monitord("scan", data / FIN, "--detector", "fin-20hz", "--json").messages("detection")
    watch = Watch(tmp_path, files(data / FIN), mqtt={"host": "127.0.0.1", "port": broker.port})
    listen = [program("mosquitto_sub"), "-p", str(broker.port), "-c", "-i", "desk", "-q", "1"]
    listen += ["-t", "monitord/test/detection"]
    subprocess.run([*listen, "-E"], check=True)
    with watch.subscribed() as zeromq:
        assert monitord("run", watch.config).code == 0
        wait_for(lambda: len(zeromq("detection")) >= len(scanned))
        sent = zeromq("detection")
    queued = subprocess.run([*listen, "-C", str(len(scanned)), "-W", "30"], capture_output=True, check=True)
    stored = monitord("export", watch.data_dir, "--format", "jsonl").messages()
    assert [message["seq"] for message in stored] == list(range(1, len(stored) + 1))
    assert len(scanned) >= 55
    assert sent == [message for message in stored if message["type"] == "detection"]
    assert heard(sent) == heard(map(json.loads, queued.stdout.splitlines())) == heard(scanned)
    from_archive = monitord("scan", watch.data_dir, "--detector", "fin-20hz", "--json")
    assert from_archive.code == 0
    assert heard(from_archive.messages("detection")) == heard(scanned)
    assert monitord("verify", watch.data_dir).code == 0


def test_sources_of_different_shapes_run_at_once(tmp_path):
    path = record(tmp_path, sea(70, [10, 65], channels=2))
    fibre = simulated("fibre", channels=60, rate_hz=200, duration_s=40, speed=0)
    fibre["calls"] = [{"kind": "fin", "at_s": 20, "position_m": 300}]
    dolphins = simulated(rate_hz=48000, duration_s=8, speed=0, detectors=["whistle", "fin-20hz"])
    dolphins["calls"] = [{"kind": "whistle", "at_s": 4}]
    watch = Watch(tmp_path, files(path), fibre, dolphins)
    assert monitord("run", watch.config).code == 0
    found = sorted(
        (call["source"], call["species"], call["assurance"]) for call in watch.records("detection")
    )
    assert found == [
        ("buoy", "dolphin", "screened"),
        ("fibre", "fin whale", "complete"),
        *[("towed", "fin whale", "complete")] * 2,
    ]
    assert watch.gaps() == []
    assert monitord("verify", watch.data_dir).code == 0


def test_sigterm_flushes_a_live_source_and_the_downtime_is_a_gap(tmp_path):
    watch = Watch(tmp_path, simulated(calls=[{"kind": "fin", "at_s": 1}]))
    with watch.subscribed() as zeromq, watch.running():
        wait_for(lambda: any(beat["sources"]["buoy"]["frames"] > 3 * RATE for beat in zeromq("heartbeat")))
        wait_for(lambda: watch.get("/healthz")[0] == 200)
        metrics = watch.get("/metrics")[1]
        second = monitord("run", watch.config)
    assert "monitord_" in metrics
    subprocess.run([program("promtool"), "check", "metrics"], input=metrics, text=True, check=True)
    assert second.code == 1
    assert "already running" in second.err
    assert len(watch.records("detection")) == 1
    [certificate] = watch.records("certificate")[-1:]
    assert certificate["last"]
    watch.configure(simulated(duration_s=3, speed=0))
    assert monitord("run", watch.config).code == 0
    [gap] = watch.gaps()
    assert (gap["cause"], gap["start"]) == ("daemon down", certificate["end"])
    assert gap["end"] == watch.records("epoch")[1]["time"]
    assert monitord("verify", watch.data_dir).code == 0


def test_files_go_on_after_sigterm_with_no_call_lost_or_doubled(tmp_path):
    samples = sea(200, np.arange(2, 198, 3.3))
    paths = [record(tmp_path, samples[at * RATE :][: 50 * RATE], at) for at in range(0, 200, 50)]
    watch = Watch(tmp_path, files(*paths, speed=5))
    with watch.running():
        wait_for(lambda: watch.records("detection"))
    assert 0 < watch.records("certificate")[-1]["end_frame"] < 200 * RATE
    assert monitord("verify", watch.data_dir).code == 0
    watch.configure(files(*paths), retention={"warn_days": 1})
    assert monitord("run", watch.config).code == 0
    scanned = monitord("scan", *paths, "--detector", "fin-20hz", "--json").messages("detection")
    assert heard(watch.records("detection")) == heard(scanned)
    assert len(watch.records("epoch")) == 1
    before = watch.records("detection", "certificate", "gap")
    assert monitord("run", watch.config).code == 0
    assert watch.records("detection", "certificate", "gap") == before
    assert monitord("verify", watch.data_dir).code == 0


def test_old_spans_verify_after_the_detector_changes(tmp_path):
    first, second = record(tmp_path, sea(30, [10])), record(tmp_path, sea(30, [10], seed=1), 30)
    watch = Watch(tmp_path, files(first))
    assert monitord("run", watch.config).code == 0
    strict = {"name": "fin-20hz", "preset": "fin-20hz", "threshold": 0.7}
    watch.configure(files(first, second), detector=[strict])
    assert monitord("run", watch.config).code == 0
    assert [round(seconds(call["start"])) for call in watch.records("detection")] == [10, 40]
    assert len({item["criteria"]["fin-20hz"]["sha256"] for item in watch.records("certificate")}) == 2
    assert monitord("verify", watch.data_dir).code == 0


def test_a_folder_is_followed_and_a_missing_file_is_a_gap(tmp_path):
    folder = tmp_path / "recorder"
    record(folder, sea(20, [5]))
    source = {"name": "buoy", "kind": "folder", "path": folder, "settle_s": 0.2, "detectors": ["fin-20hz"]}
    watch = Watch(tmp_path, source)
    with watch.running():
        record(folder, sea(20, [18.5], seed=1), 40)
        wait_for(lambda: len(watch.records("input")) == 2)
    assert [round(seconds(call["start"]) - 0.3) for call in watch.records("detection")] == [5, 58]
    gaps = [(gap["cause"], seconds(gap["start"]), seconds(gap["end"])) for gap in watch.gaps()]
    assert [gap for gap in gaps if gap[1] < gap[2]] == [("missing file", 20, 40)]
    assert monitord("verify", watch.data_dir).code == 0


def test_a_file_that_cannot_be_read_is_on_record_once(tmp_path, caplog):
    folder = tmp_path / "card"
    record(folder, sea(20, [5]))
    (folder / os.fsdecode(b"torn\xff.wav")).write_text("no recording")
    watch = Watch(tmp_path, files(folder, tmp_path / "gone.wav"))
    for _ in range(2):
        assert monitord("run", watch.config).code == 1
        torn, gone = watch.gaps()
    assert "torn" in torn["detail"]
    assert "gone.wav" in gone["detail"]
    assert "gone.wav" in caplog.text
    assert (gone["cause"], seconds(gone["start"]), seconds(gone["end"])) == ("missing file", 0, 0)
    audit = monitord("verify", watch.data_dir)
    assert audit.code == 0
    assert "Gaps: missing file" in audit.out


@pytest.mark.parametrize("data_dir", ["watch", "."])
def test_a_station_does_not_read_its_own_archive(tmp_path, data_dir):
    path = record(tmp_path, sea(20, [5]))
    watch = Watch(tmp_path, files(tmp_path), data_dir=data_dir)
    watch.data_dir = tmp_path / data_dir
    for _ in range(2):
        assert monitord("run", watch.config).code == 0
    assert len(watch.records("detection")) == 1
    follower = Folder(FolderSettings.model_construct(path=tmp_path))
    follower.data_dir = watch.data_dir
    path.unlink()
    assert follower.formats() == []
