"""Recorders' files, through the `scan` command."""

import json
import struct
import subprocess
import sys

import h5py
import numpy as np
import pytest
import soundfile

from monitord.detect.presets import lookup
from monitord.offline.scan import plan_scan
from tests.das_files import write_optodas, write_prodml, write_tdms, write_terra15
from tests.sources.listening import noise, write
from tests.support import monitord
from tests.watches import RATE, sea

SEA = sea(40, [5, 19.5, 33])


def scan(*args):
    return monitord("scan", *args, "--detector", "fin-20hz", "--json")


def starts_s(outcome):
    return [call["start_s"] for call in outcome.messages("detection")]


def test_every_container_gives_the_same_calls(tmp_path):
    # All of these hold 16 bits exactly.
    samples, found = np.round(SEA * 2**15) / 2**15, []
    for name, container, subtype in [
        ("plain.wav", "WAV", "PCM_16"),
        ("Baleine à bosse n° 1.WAV", "WAVEX", "PCM_24"),
        ("float.wav", "WAV", "FLOAT"),
        ("large.wav", "RF64", "PCM_32"),
        ("a.w64", "W64", "DOUBLE"),
        ("a.AIFF", "AIFF", "PCM_24"),
        ("a.Flac", "FLAC", "PCM_16"),
    ]:
        outcome = scan(write(tmp_path / name, samples, format=container, subtype=subtype))
        found.append(
            [(call["start_s"], call["end_s"], round(call["score"], 3)) for call in outcome.messages()]
        )
    assert [call[0] for call in found[0]] == pytest.approx([5, 19.5, 33], abs=0.4)
    assert found[1:] == found[:-1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("67416073.210610033655.wav", "67416073.210610033715.wav"),
        ("AMAR173.4.20190916T061248Z.wav", "AMAR173.4.20190916T061308Z.wav"),
        ("SBW1234_20190916_235950.wav", "SBW1234_20190917_000010.wav"),
        ("5E88607C.WAV", "5E886090.WAV"),
        ("PAM_20190916_061248_250.wav", "PAM_20190916_061308_262.wav"),
        ("SOCAL_63_190916_061248.d100.x.wav", "SOCAL_63_190916_061308.d100.x.wav"),
        ("MARS-20150910T000000Z-2kHz.wav", "MARS-20150910T000020Z-2kHz.wav"),
        ("19700101_000000.WAV", "19700101_000020.WAV"),
    ],
)
def test_a_call_across_a_recorders_files_is_found_once(tmp_path, first, second):
    write(tmp_path / first, SEA[: 20 * RATE])
    write(tmp_path / second, SEA[20 * RATE :])
    outcome = scan(tmp_path)
    assert (outcome.code, outcome.messages("gap")) == (0, [])
    assert starts_s(outcome) == pytest.approx([5, 19.5, 13], abs=0.4)


def test_a_missing_file_is_a_gap_even_if_the_clock_was_never_set(tmp_path):
    for name in ("19700101_000000.WAV", "19700101_000120.WAV"):
        write(tmp_path / name, SEA)
    (gap,) = scan(tmp_path).messages("gap")
    assert (gap["cause"], gap["start"], gap["end"], gap["start_s"]) == ("missing file", None, None, 40)


def test_a_soundtraps_files_as_a_shell_lists_them(tmp_path):
    path = write(tmp_path / "5001.210610053654.wav", SEA)
    notes = ['SamplingStartTimeUTC="2021-06-10T03:36:54"', 'Info="Sampling Gap 3000000 us at sample 25000"']
    events = "".join(f'<PROC_EVENT ID="4"><WavFileHandler {note}/></PROC_EVENT>' for note in notes)
    path.with_suffix(".log.xml").write_text(f"<ST>{events}</ST>")
    for suffix in (".sud", ".accel.csv", ".bcl"):
        path.with_suffix(suffix).write_text("not samples")
    outcome = scan(*tmp_path.iterdir(), "--timezone", "Asia/Tokyo")
    (gap,) = outcome.messages("gap")
    assert (outcome.code, gap["start"][11:19], gap["end"][11:19]) == (0, "03:37:19", "03:37:22")
    assert [call["start"][11:19] for call in outcome.messages("detection")][::2] == ["03:36:59", "03:37:30"]
    assert scan(path.with_suffix(".log.xml")).code == 1


def test_a_file_whose_sizes_were_never_written_gives_its_calls(tmp_path):
    content = bytearray(write(tmp_path / "a.wav", SEA).read_bytes())
    content[4:8] = content[40:44] = bytes(4)
    (tmp_path / "a.wav").write_bytes(content)
    assert starts_s(scan(tmp_path)) == pytest.approx([5, 19.5, 33], abs=0.4)


def test_each_file_of_a_disk_that_is_unplugged_is_named(tmp_path):
    content = write(tmp_path / "a.wav", SEA[:RATE]).read_bytes()
    paths = [tmp_path / f"20240101_0000{second:02}.wav" for second in range(20)]
    for path in paths:
        path.write_bytes(content)
    work = plan_scan(paths, [lookup("fin-20hz")])
    for path in paths:
        path.unlink()
    assert {message["cause"] for message in work} == {"missing file"}
    assert work.problems == [f"{path}: unreadable from 0.0 s on: No such file or directory" for path in paths]


def test_fibre_files_give_the_same_calls_in_any_layout_and_unit(tmp_path):
    counts = np.round(2e5 * sea(20, [5, 13], channels=2, rate=200)).astype(np.int16)
    paths = [
        write_tdms(tmp_path / "counts.tdms", counts),
        write_prodml(tmp_path / "feet.h5", counts.astype(np.int32) << 15, time_first=False, unit="ft"),
        write_optodas(tmp_path / "scaled.h5", counts, scale=1e-15),
        write_terra15(tmp_path / "strain.h5", (counts * 1e-15).astype(np.float32)),
    ]
    first, *others = ([(call["start"], call["channel"]) for call in scan(path).messages()] for path in paths)
    assert {start[17:19] for start, _ in first} == {"25", "33"}
    assert others == [first] * 3


def hostile_files(folder):
    """Small files that ask for much, each with words from the refusal that it must get."""
    for name, offset, value in [
        ("channels.wav", 22, b"\xff\xff"),
        ("rate.wav", 24, struct.pack("<I", 2**30)),
    ]:
        content = write(folder / name, noise(100)).read_bytes()
        (folder / name).write_bytes(content[:offset] + value + content[offset + len(value) :])
    write(folder / "flow.wav", noise(10, 1000), 1_000_000)
    write_optodas(folder / "cable.h5", noise(400, 50), spacing_m=1e9)
    with h5py.File(write_optodas(folder / "samples.h5", noise(10, 7), maxshape=(None, 7)), "a") as file:
        file["data"].resize(10**12, axis=0)
    for path, times in [
        (write_prodml(folder / "times.h5", noise(10, 7)), "Acquisition/Raw[0]/RawDataTime"),
        (write_terra15(folder / "vendor.h5", noise(10, 7)), "data_product/gps_time"),
    ]:
        with h5py.File(path, "a") as file:
            del file[times]
            file.create_dataset(times, (10**12,), "f8", chunks=(1,))[0] = 1
    content = write_tdms(folder / "objects.tdms", noise(10, 7)).read_bytes()
    (folder / "objects.tdms").write_bytes(content[:28] + b"\xff" * 8 + content[36:])
    limits = dict.fromkeys(("channels.wav", "rate.wav", "flow.wav", "cable.h5"), "limit")
    return (
        limits
        | dict.fromkeys(("samples.h5", "times.h5", "vendor.h5"), "claims")
        | {"objects.tdms": "damaged"}
    )


def test_hostile_headers_are_refused_under_a_cap_on_memory_and_a_good_file_is_still_scanned(tmp_path):
    causes = hostile_files(tmp_path)
    soundfile.write(tmp_path / "good.wav", SEA, RATE)
    capped = ["sh", "-c", 'ulimit -d 2000000 && exec "$@"', "sh", sys.executable, "-m", "monitord"]
    command = [*capped, "scan", tmp_path, "--detector", "fin-20hz", "--json"]
    outcome = subprocess.run(command, capture_output=True, text=True)
    *refusals, _ = outcome.stderr.splitlines()
    assert (outcome.returncode, len(refusals)) == (1, len(causes)), outcome.stderr
    for refusal, (name, cause) in zip(refusals, sorted(causes.items()), strict=True):
        assert cause in refusal.removeprefix(f"monitord: {tmp_path / name}: ")
    assert [json.loads(line)["type"] for line in outcome.stdout.splitlines()] == ["detection"] * 3
