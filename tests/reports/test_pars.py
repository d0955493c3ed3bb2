"""The PARS export, against the rules that NOAA's loader applies."""

import re
import shutil
from itertools import pairwise

import pytest

from monitord.record.ledger import LedgerWriter
from monitord.record.messages import Hearing
from monitord.stream.times import to_iso
from tests.reports.logs import exported, moment, operate, table
from tests.support import monitord
from tests.watches import Watch, files, record, sea, seconds

GIVEN = {
    "deployment_organization_code": "WHOI",
    "analysis_organization_code": "WHOI",
    "project_name": "P",
    "site_code": "S",
    "deployment_platform_type_code": "TOWED_ARRAY",
    "deployment_water_depth_m": 30,
    "deployment_longitude": -70.5,
    "recording_device_depth_m": 10,
    "recording_device_code": "D",
    "recording_device_type_code": "LINEAR_TOWED_ARRAY",
    "points_of_contact": "The desk",
    "project_funding": "F",
}
REQUIRED = {
    "metadata": "deployment_organization_code deployment_code project_name site_code "
    "monitoring_start_datetime monitoring_end_datetime deployment_latitude deployment_longitude "
    "deployment_platform_type_code deployment_water_depth_m recording_device_depth_m recording_device_code "
    "recording_device_type_code recording_duration_secs recording_interval_secs recording_sample_rate_khz "
    "recording_bit_depth recording_n_channels recording_timezone points_of_contact project_funding",
    "detectiondata": "deployment_code analysis_organization_code analysis_sound_source_codes "
    "analysis_start_datetime analysis_end_datetime analysis_sample_rate_khz analysis_min_frequency_khz "
    "analysis_max_frequency_khz analysis_processing_code analysis_protocol_reference analysis_detector_code "
    "analysis_detector_version detection_start_datetime detection_end_datetime detection_effort_secs "
    "detection_result_code",
    "gpsdata": "deployment_code datetime latitude longitude",
}


def results(data_dir, *args, code="FIWH"):
    rows = [
        row for row in table(exported(data_dir, "pars", *args)) if row["analysis_sound_source_codes"] == code
    ]
    times = [[seconds(row[f"detection_{edge}_datetime"]) for edge in ("start", "end")] for row in rows]
    return [(*span, row["detection_result_code"]) for span, row in zip(times, rows, strict=True)]


def test_a_submission_keeps_the_loaders_rules(logged, tmp_path, caplog):
    exported(
        logged.dir, "pars", "--folder", tmp_path, *(f"--set={name}={value}" for name, value in GIVEN.items())
    )
    assert "blank" not in caplog.text
    tables = {name: table((tmp_path / f"{name}.csv").read_text()) for name in REQUIRED}
    for name, rows in tables.items():
        assert rows
        for row in rows:
            assert all(row[column] for column in REQUIRED[name].split())
            assert not {"NA", "N/A", "NULL", "NONE", "-"} & {value.upper() for value in row.values()}
            assert row["deployment_code"] == "test_towed"
            for column in filter(lambda column: column.endswith("datetime"), row):
                assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", row[column])
    [metadata] = tables["metadata"]
    assert (metadata["recording_sample_rate_khz"], metadata["deployment_longitude"]) == ("0.25", "-70.5")
    for row in tables["detectiondata"]:
        assert (
            row["analysis_start_datetime"] <= row["detection_start_datetime"] < row["detection_end_datetime"]
        )
        assert row["detection_end_datetime"] <= row["analysis_end_datetime"]
        assert float(row["analysis_min_frequency_khz"]) < float(row["analysis_max_frequency_khz"]) <= 0.125
    columns = ["detection_sound_source_code", "detection_call_type_code", "detection_n_validated"]
    heard = [[row[name] for name in columns] for row in tables["detectiondata"] if row[columns[0]]]
    assert heard == [["FIWH", "FIWH_20HZ", "1"], ["FIWH", "FIWH_20HZ", "0"], ["OTHE", "OTHER", "1"]]


def test_the_columns_that_only_the_user_knows_are_named(logged, tmp_path, caplog):
    exported(logged.dir, "pars", "--folder", tmp_path)
    assert set(re.findall(r"\w+_\w+", caplog.records[-1].message)) == GIVEN.keys() - {"deployment_longitude"}


def test_a_gap_is_not_available_and_only_a_confirmed_call_is_detected(logged):
    assert results(logged.dir) == [
        (0, 200, "DETECTED"),
        (200, 230, "NOT_AVAILABLE"),
        (230, 300, "NOT_DETECTED"),
        (300, 360, "NOT_AVAILABLE"),
        (360, 480, "POSSIBLY_DETECTED"),
    ]
    rejected_alone = ["--since", "2026-05-01T12:01", "--until", "2026-05-01T12:02"]
    assert results(logged.dir, *rejected_alone) == [(60, 120, "NOT_DETECTED")]


def test_a_day_is_tiled_and_time_off_watch_is_not_available(logged):
    rows = results(logged.dir, "--day", "2026-05-01")
    assert (rows[0][0], rows[-1][1]) == (-43200, 43200)
    assert all(one[1] == other[0] for one, other in pairwise(rows))
    assert sum(end - start for start, end, result in rows if result != "NOT_AVAILABLE") == 390


def test_masked_time_is_not_available_and_an_animal_heard_by_ear_is_detected(logged, tmp_path):
    copy = shutil.copytree(logged.dir, tmp_path / "copy")
    steady_s, time_ns = moment(460)
    what = {"source": "towed", "detector": "fin-20hz", "species": "fin whale", "reference": "1 uPa"}
    when = {"id": "h", "steady_s": steady_s, "time": to_iso(time_ns)}
    with LedgerWriter(copy, "test") as ledger:
        ledger.append(
            [Hearing(**what, **when, level_db=None, masked=True, levels_db=[], recall=[]).message()]
        )
        operate(ledger, 20, action="heard", species="sperm whale")
        operate(ledger, 30, action="sighted", species="humpback whale")
    assert results(copy)[-1] == (460, 480, "NOT_AVAILABLE")
    assert [result for *_, result in results(copy, code="SPWH")] == [
        "NOT_AVAILABLE",
        "DETECTED",
        "NOT_AVAILABLE",
    ]
    assert not results(copy, code="HUWH")


@pytest.mark.parametrize("order", [1, -1])
def test_a_gap_is_found_though_sources_read_flat_out_are_days_apart(tmp_path, order):
    late = sea(40, rate=250)
    late[10 * 250 : 20 * 250] = 0
    sources = [
        files(record(tmp_path / "a", sea(600, rate=250), -60, 250), name="early"),
        files(record(tmp_path / "b", late, 86400, 250), name="late"),
    ]
    watch = Watch(tmp_path, *sources[::order], hearing={"enabled": False})
    assert monitord("run", watch.config).code == 0
    rows = results(watch.data_dir, "--source", "late", "--since", "2026-05-01T12:00")
    assert rows == [
        (0, 43200, "NOT_AVAILABLE"),
        (43200, 86400, "NOT_AVAILABLE"),
        (86400, 86410, "NOT_DETECTED"),
        (86410, 86420, "NOT_AVAILABLE"),
        (86420, 86440, "NOT_DETECTED"),
    ]
    assert results(watch.data_dir) == [(-60, 0, "NOT_DETECTED"), (0, 540, "NOT_DETECTED"), *rows[2:]]
