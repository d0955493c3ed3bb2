"""`monitord export`, read back by other programs."""

import json
import shutil

import crowsetta
import pytest
import soundfile

from monitord.offline.reports.sheets import cell
from monitord.record.ledger import LedgerWriter
from tests.reports.logs import NASTY, exported, fix, table
from tests.support import monitord
from tests.watches import Watch, files, sea, seconds

RELABELLED = "'" + NASTY.replace('"', "'")


def boxes(path, name):
    reader = crowsetta.formats.by_name({"raven": "raven", "audacity": "aud-bbox"}[name])
    return reader.from_file(path).to_bbox()


def test_jsonl_is_every_record(logged):
    assert [json.loads(line) for line in exported(logged.dir, "jsonl").splitlines()] == logged.watch.records()


def test_csv_gives_each_call_with_its_review(logged):
    rows = table(exported(logged.dir, "csv"))
    assert [row["id"] for row in rows] == [call["id"] for call in logged.calls]
    assert [row["review"] for row in rows] == [
        "confirmed",
        "rejected",
        "unreviewed",
        "unreviewed",
        "confirmed",
    ]
    assert (rows[4]["species"], rows[4]["detected_as"]) == (f"'{NASTY}", "fin whale")
    assert (rows[0]["note"], rows[0]["longitude"]) == ("'@SUM(A1);=1+1", "-71.0")


@pytest.mark.parametrize("name", ["detections", "set-aside", "encounters", "gaps", "operations", "reviews"])
def test_no_cell_is_a_formula_whatever_the_list_separator(logged, name):
    text = exported(logged.dir, "csv", "--table", name)
    cells = [value for row in table(text) for value in row.values() if value != "-71.0"]
    assert not [value for value in cells if value.startswith(tuple("=+-@"))]
    assert all('"' in line for line in text.splitlines() if ";" in line)


@pytest.mark.parametrize("text", ["=1", " =1", "\t=1", "\r\n+1", '"-1', "＠x"])
def test_a_formula_is_disarmed_behind_whatever_a_spreadsheet_skips(text):
    assert cell(text).startswith("'")
    assert cell(text).isprintable()


def test_gaps_are_listed_once_and_a_period_keeps_those_that_reach_into_it(logged):
    def gaps(*period):
        rows = table(exported(logged.dir, "csv", "--table", "gaps", *period))
        return [(row["cause"], round(seconds(row["start"])), round(float(row["duration_s"]))) for row in rows]

    assert gaps() == [("dead", 200, 30), ("missing file", 300, 60)]
    assert gaps("--since", "2026-05-01 12:05:30") == [("missing file", 300, 60)]
    assert gaps("--until", "2026-05-01T14:03:30+02:00") == [("dead", 200, 30)]


@pytest.mark.parametrize("name", ["raven", "audacity"])
def test_crowsetta_finds_each_call_where_it_lies_in_the_files(logged, tmp_path, name):
    exported(logged.dir, name, "-o", tmp_path / "all.txt")
    found = boxes(tmp_path / "all.txt", name)
    assert [box.onset for box in found] == pytest.approx([40, 160, 340, 370], abs=0.4)
    assert [box.label for box in found] == ["fin whale"] * 3 + [RELABELLED]
    assert all(box.low_freq < 20 < box.high_freq and 0.4 < box.offset - box.onset < 1.6 for box in found)
    exported(logged.dir, name, "--folder", tmp_path / "each")
    tables = sorted((tmp_path / "each").iterdir())
    assert [path.name.split(".")[0] for path in tables] == [path.stem for path in logged.paths]
    assert [box.onset for box in boxes(tables[1], name)] == pytest.approx([40, 70], abs=0.4)


def test_raven_names_each_file_as_it_is_named_on_disk(logged):
    header, *lines = (line.split("\t") for line in exported(logged.dir, "raven").splitlines())
    names = [line[header.index("Begin File")] for line in lines]
    assert names == [logged.paths[0].name] * 2 + [logged.paths[1].name] * 2


def test_raven_times_a_live_source_by_the_archive_files(tmp_path):
    calls = [{"kind": "fin", "at_s": 30, "every_s": 45}]
    source = {"name": "a", "kind": "simulated", "rate_hz": 250, "speed": 0, "duration_s": 100, "calls": calls}
    watch = Watch(tmp_path, {**source, "detectors": ["fin-20hz"]})
    assert monitord("run", watch.config).code == 0
    header, *lines = (line.split("\t") for line in exported(watch.data_dir, "raven").splitlines())
    rows = [dict(zip(header, line, strict=True)) for line in lines]
    assert [float(row["Begin Time (s)"]) for row in rows] == pytest.approx([30, 75], abs=0.4)
    for row in rows:
        samples, _ = soundfile.read(row["Begin Path"])
        assert samples[round(float(row["File Offset (s)"]) * 250) :][:150].std() > 2 * samples.std()


def test_geojson_has_the_track_by_activity_the_operations_and_the_standing_calls(logged):
    features = json.loads(exported(logged.dir, "geojson"))["features"]
    track, operations, calls = (
        [each for each in features if each["properties"]["kind"] == kind]
        for kind in ("track", "operation", "call")
    )
    assert [leg["properties"]["activity"] for leg in track] == ["idle", "soft_start", "idle"]
    assert track[1]["geometry"] == {"type": "LineString", "coordinates": [[-71, 41.0027], [-71, 41.003]]}
    assert operations[1]["geometry"] == {"type": "Point", "coordinates": [-71, 41.0024]}
    assert [call["geometry"]["coordinates"] for call in calls] == [[-71, 41]] * 4


def test_a_track_is_cut_at_the_antimeridian_and_where_fixes_are_missing(tmp_path):
    places = [(0, 179.8), (30, 179.9), (60, -179.9), (90, -179.8), (900, -179.7)]
    with LedgerWriter(tmp_path, "test") as ledger:
        ledger.append(fix(at_s, 0.0, longitude) for at_s, longitude in places)
    features = json.loads(exported(tmp_path, "geojson"))["features"]
    assert [each["geometry"]["type"] for each in features] == ["LineString", "LineString", "Point"]


def test_a_recording_with_no_date_is_exported_and_reported_except_as_pars(tmp_path):
    soundfile.write(tmp_path / "sea.wav", sea(70, calls=[30], rate=250), 250)
    watch = Watch(tmp_path, files(tmp_path / "sea.wav"), mitigation={"profile": "us-wind"})
    assert monitord("run", watch.config).code == 0
    for name in ("csv", "raven", "audacity", "geojson"):
        assert exported(watch.data_dir, name).count("fin whale") >= 1
    assert "+0:01:10" in monitord("report", watch.data_dir, "-o", "-").out
    assert "needs dates" in monitord("export", watch.data_dir, "--format", "pars").err
    assert "no dates" in monitord("report", watch.data_dir, "--day", "today").err


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["csv", "--since", "noon"], "not a time"),
        (["csv", "--day", "2026-13-01"], "not today"),
        (["csv", "--last", "0h"], "not a length"),
        (["csv", "--day", "today", "--last", "1h"], "one of"),
        (["csv", "--since", "2026-05-02", "--until", "2026-05-01"], "not after"),
        (["csv", "--source", "towed"], "goes with"),
        (["raven", "--source", "tow"], "'towed'"),
        (["pars", "--set", "site=A"], "site_code"),
        (["pars", "--set", "detection_result_code=DETECTED"], "no PARS column"),
    ],
)
def test_bad_usage_names_its_cause(logged, args, cause):
    outcome = monitord("export", logged.dir, "--format", *args)
    assert (outcome.code, outcome.out, cause in outcome.err) == (2, "", True)


def test_an_export_does_not_overwrite_the_ledger_or_read_what_is_none(logged, tmp_path):
    copy = shutil.copytree(logged.dir, tmp_path / "copy")
    assert monitord("export", copy, "--format", "csv", "-o", copy / "ledger.sqlite").code == 2
    assert len(table(exported(copy, "csv"))) == 5
    (copy / "ledger.sqlite").write_text("not a database " * 100)
    for folder, cause in ((copy, "damaged"), (tmp_path, "holds no ledger")):
        for command in (["export", folder, "--format", "csv"], ["report", folder, "-o", "-"]):
            outcome = monitord(*command)
            assert (outcome.code, cause in outcome.err) == (1, True)
