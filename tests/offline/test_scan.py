import csv
import os

import numpy as np
import pytest
import soundfile

from monitord.stream.sweeps import sweep
from tests.support import monitord
from tests.watches import RATE, record, sea


def fin(*paths):
    return monitord("scan", *paths, "--detector", "fin-20hz", "--json")


def test_the_real_fin_whale_song_is_found_and_the_quiet_sea_is_not(data):
    folder, name = data / "baleen/dclde2013", "NOPP6_EST_20090329_121500.flac"
    with (folder / "labels_model.csv").open() as file:
        pulses = [row for row in csv.DictReader(file) if (row["file"], row["label"]) == (name, "fin_20hz")]
    calls = fin(folder / name).messages("detection")
    found = [
        any(
            call["start_s"] < float(pulse["end_s"]) and float(pulse["start_s"]) < call["end_s"]
            for call in calls
        )
        for pulse in pulses
    ]
    assert (len(found), sum(found) >= 55) == (57, True)
    quiet = fin(*folder.glob("GSC_2000-05-19*"))
    assert (quiet.code, quiet.messages("gap")) == (0, [])
    assert len(quiet.messages("detection")) <= 1


def test_vendor_fibre_files_scan_and_short_ones_say_so(data):
    paths = [
        path for path in (data / "das/vendor-files").iterdir() if path.suffix in (".h5", ".hdf5", ".tdms")
    ]
    outcome = fin(*paths)
    assert (outcome.code, len(paths), outcome.messages("detection")) == (0, 8, [])
    short = {gap["file"].rpartition("/")[2] for gap in outcome.messages("gap") if gap["cause"] == "too short"}
    assert {"ap_sensing_1.hdf5", "sample_tdms_file_v4713.tdms", "terra15_v5_test_file.hdf5"} <= short
    assert not short & {"decimated_optodas.hdf5", "prodml_2.0.h5", "valencia_febus_example.h5"}


def coloured(seconds, calls=()):
    """A hard sea for gap edges: an offset, a steep spectrum and a loud tone."""
    white, time_s = sea(seconds, seed=3)[:, 0], np.arange(seconds * RATE) / RATE
    spectrum = np.fft.rfft(white) * (1 + 60 / (1 + np.fft.rfftfreq(len(white), 1 / RATE)))
    samples = np.fft.irfft(spectrum) + 0.2 + 0.1 * np.sin(2 * np.pi * 37 * time_s)
    for at_s in calls:
        samples[round(at_s * RATE) :][:RATE] += 0.15 * sweep(23, 18, 1.0, RATE)
    return samples


@pytest.mark.parametrize("calls", [[], [135, 280.5, 445]])
def test_dead_nan_and_frozen_stretches_are_three_tight_gaps(tmp_path, calls):
    samples = coloured(600, calls)
    samples[100 * RATE : 130 * RATE] = 0
    samples[275 * RATE : round(275.5 * RATE)] = np.nan
    samples[410 * RATE : 440 * RATE] = 0.25
    outcome = fin(record(tmp_path, samples, subtype="FLOAT"))
    assert outcome.code == 0
    gaps = [(gap["cause"], gap["start_s"], gap["end_s"], gap["channels"]) for gap in outcome.messages("gap")]
    assert gaps == [("dead", 100, 130, [0]), ("non-finite", 275, 275.5, [0]), ("frozen", 410, 440, [0])]
    assert [call["start_s"] for call in outcome.messages("detection")] == pytest.approx(calls, abs=0.4)


def test_a_repeating_buffer_is_a_gap_and_no_call(tmp_path):
    samples = coloured(60)
    samples[20 * RATE : 40 * RATE] = np.resize(samples[20 * RATE - 50 : 20 * RATE], 20 * RATE)
    [gap] = fin(record(tmp_path, samples)).messages()
    assert (gap["cause"], gap["start_s"], gap["end_s"]) == ("frozen", 20, 40)


def test_a_clipped_strike_costs_its_own_length(tmp_path):
    samples = sea(60, [33])
    samples[30 * RATE :][:300] += 4000 * sea(0.3, seed=1) * np.exp(-np.arange(300) / 40)[:, None]
    outcome = fin(record(tmp_path, samples.clip(-1, 1)))
    [gap], [call] = outcome.messages("gap"), outcome.messages("detection")
    assert (gap["cause"], gap["start_s"]) == ("clipped", pytest.approx(30, abs=0.01))
    assert gap["end_s"] < 30.3
    assert call["start_s"] == pytest.approx(33, abs=0.4)


def test_a_call_across_files_is_found_once_and_a_missing_file_is_a_gap(tmp_path):
    samples = sea(120, [29.5, 100])
    paths = [record(tmp_path, samples[at * RATE :][: 30 * RATE], at) for at in (0, 30, 90)]
    outcome = fin(tmp_path)
    found = [(call["file"], round(call["start_s"])) for call in outcome.messages("detection")]
    assert found == [(str(paths[0]), 30), (str(paths[2]), 10)]
    [gap] = outcome.messages("gap")
    assert (gap["cause"], gap["file"], gap["start_s"], gap["end_s"]) == (
        "missing file",
        str(paths[1]),
        30,
        60,
    )


def test_a_three_second_clip_is_searched_whole_and_has_no_invented_time(tmp_path):
    soundfile.write(tmp_path / "clip.wav", sea(3, [1]), RATE)
    [call] = fin(tmp_path / "clip.wav").messages()
    assert (call["type"], call["start"], call["end"]) == ("detection", None, None)


def test_an_unreadable_file_is_named_and_the_others_are_scanned(tmp_path):
    record(tmp_path, sea(20, [5]))
    (tmp_path / "junk.wav").write_text("not a recording")
    outcome = monitord("scan", tmp_path, "--detector", "fin-20hz")
    assert outcome.code == 1
    assert "junk.wav" in outcome.err
    assert "fin whale (fin-20hz)" in outcome.out.splitlines()[1]


def test_a_file_damaged_partway_is_scanned_up_to_there(tmp_path):
    path = tmp_path / "buoy_20260501_120000.flac"
    soundfile.write(path, sea(100, [5, 95]), RATE)
    path.write_bytes(path.read_bytes()[:60_000])
    record(tmp_path, sea(20, [5], seed=1), 100)
    outcome = fin(tmp_path)
    assert (outcome.code, path.name in outcome.err) == (1, True)
    assert [call["start"][14:19] for call in outcome.messages("detection")] == ["00:05", "01:45"]
    assert [(gap["cause"], gap["end"][14:19]) for gap in outcome.messages("gap")] == [
        ("missing file", "01:40")
    ]


def test_a_detector_that_the_rate_cannot_carry_is_refused(tmp_path):
    outcome = monitord("scan", record(tmp_path, sea(2)), "--detector", "whistle")
    assert (outcome.code, outcome.out) == (2, "")
    assert "'whistle'" in outcome.err
    assert "1000 Hz" in outcome.err
    assert "'fin-20hz'" in monitord("scan", tmp_path, "--detector", "fin20").err


def test_a_name_that_is_not_utf_8_is_searched(tmp_path):
    record(tmp_path, sea(20, [5])).rename(tmp_path / os.fsdecode(b"Troms\xf8.wav"))
    outcome = fin(tmp_path)
    assert (outcome.code, len(outcome.messages("detection"))) == (0, 1)
