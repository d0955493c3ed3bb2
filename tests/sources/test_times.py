"""Start times, from sidecars, metadata and names."""

import struct
import time

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from monitord.sources.catalogue import Timing, catalogue
from monitord.sources.timing import believable
from monitord.stream.times import from_iso, to_iso
from tests.sources.listening import noise, write

SAMPLES = noise(10_000)


@pytest.fixture(autouse=True)
def host_in_another_zone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Pacific/Auckland")
        time.tzset()
        yield
    time.tzset()


def start(path, **timing):
    return catalogue([path], Timing(**timing)).runs[0].time_ns(0)


def with_chunk(path, name, body):
    content, padded = write(path, SAMPLES).read_bytes(), body + bytes(len(body) % 2)
    rest = content[8:36] + name + struct.pack("<I", len(body)) + padded + content[36:]
    path.write_bytes(b"RIFF" + struct.pack("<I", len(rest)) + rest)
    return path


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("67416073.210610033655.wav", "2021-06-10T03:36:55"),
        ("1208795167.210610033655.wav", "2021-06-10T03:36:55"),
        ("AMAR173.4.20190916T061248Z.wav", "2019-09-16T06:12:48"),
        ("SBW1234_20190916_061248.wav", "2019-09-16T06:12:48"),
        ("ICLISTENHF1251_20190916T061248.125Z.wav", "2019-09-16T06:12:48.125"),
        ("20200404_102500.WAV", "2020-04-04T10:25:00"),
        ("5E88607C.WAV", "2020-04-04T10:25:00"),
        ("PAM_20190916_061248_250.wav", "2019-09-16T06:12:48.25"),
        ("SOCAL_E_63_190916_061248.d100.x.wav", "2019-09-16T06:12:48"),
        ("MARS_20150910_000000.wav", "2015-09-10T00:00:00"),
        ("MARS-20150910T000000Z-2kHz.wav", "2015-09-10T00:00:00"),
        ("GSC_2000-05-19_00-15-00.wav", "2000-05-19T00:15:00"),
        ("unit_20190101_20190916_061248.wav", "2019-09-16T06:12:48"),
        ("buoy_20190916T061248+0200.wav", "2019-09-16T04:12:48"),
        ("buoy_20190916T061248-0500.wav", "2019-09-16T11:12:48"),
        ("buoy_20190916_061248-0500.wav", "2019-09-16T06:12:48"),
        ("19700101_000012.WAV", None),
        ("0000000C.WAV", None),
        ("5555.700101000012.wav", None),
        ("20191316_061248.wav", None),
        ("order 210610033655.wav", None),
        ("58123456.wav", None),
        ("dolphins 2019-09-16.wav", None),
    ],
)
def test_times_in_names(tmp_path, name, expected):
    assert start(write(tmp_path / name, SAMPLES)) == from_iso(expected)


def test_a_zone_applies_only_to_names_without_one(tmp_path):
    local, zoned = (
        write(tmp_path / name, SAMPLES) for name in ("a_20190716_120000.wav", "b_20190716T120000Z.wav")
    )
    assert start(local, timezone="Europe/Oslo") == from_iso("2019-07-16T10:00")
    assert start(local, timezone="-05:00") == from_iso("2019-07-16T17:00")
    assert start(zoned, timezone="Europe/Oslo") == from_iso("2019-07-16T12:00")


def test_a_users_own_pattern(tmp_path):
    path = write(tmp_path / "kai 7 (16.09.2019 06h12).wav", SAMPLES)
    assert start(path, name_pattern="(%d.%m.%Y %Hh%M)") == from_iso("2019-09-16T06:12")


@pytest.mark.parametrize(
    "keys",
    [{"timezone": "Mars/Olympus"}, {"timezone": "+25"}, {"name_pattern": "%H%M%S"}, {"name_pattern": "%Q"}],
)
def test_a_zone_or_pattern_that_would_invent_a_time_is_refused(keys):
    with pytest.raises(ValidationError):
        Timing(**keys)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"comment": "Recorded at 10:25:00 04/03/2020 (UTC-3:30) by AudioMoth 0"}, "2020-03-04T13:55"),
        ({"title": "MBARI ocean audio data, start 20150910T000000 UTC"}, "2015-09-10T00:00"),
        ({"artist": "icListen HF #1", "date": "2019-09-16T06:12:48+00"}, "2019-09-16T06:12:48"),
        ({"date": "2026-01-01"}, "2011-11-11T11:11:11"),
    ],
)
def test_tags_win_over_the_name(tmp_path, tags, expected):
    with soundfile.SoundFile(tmp_path / "20111111_111111.wav", "w", 1000, 1) as file:
        for tag, text in tags.items():
            setattr(file, tag, text)
        file.write(SAMPLES)
    assert start(tmp_path) == from_iso(expected)


def bext(moment, count=0):
    return bytes(320) + moment.encode() + struct.pack("<Q256x", count)


@pytest.mark.parametrize(
    ("name", "chunk", "body", "expected"),
    [
        ("a", b"bext", bext("2018-12-3112:40:06"), "2018-12-31T12:40:06"),
        ("a", b"bext", bext("2018:12:3112-40-06", 45_606_500), "2018-12-31T12:40:06.5"),
        ("a", b"bext", bext("2018-12-3112:40:06", 3_600_000), "2018-12-31T12:40:06"),
        ("a_20181231T104006Z", b"bext", bext("2018-12-3112:40:06"), "2018-12-31T10:40:06"),
        ("a", b"bext", bext("1970-01-0100:00:06"), None),
        ("a", b"guan", b"GUANO|Version: 1.0\nTimestamp: 2018-12-31T12:40:06+01:00\n", "2018-12-31T11:40:06"),
        ("a", b"wamd", b"\1\0\3\0\0\0SM4\5\0\x19\0\0\0002018-12-31 12:40:06-05:00", "2018-12-31T17:40:06"),
        ("a_20181231_104006", b"bext", bext("1970-01-0100:00:06"), "2018-12-31T10:40:06"),
    ],
    ids=range(8),
)
def test_times_in_chunks(tmp_path, name, chunk, body, expected):
    assert start(with_chunk(tmp_path / f"{name}.wav", chunk, body)) == from_iso(expected)


@pytest.mark.parametrize(("version", "more"), [(1, 0), (ord("1"), 0), (2, 4)])
def test_a_harps_duty_cycle_is_a_gap_within_its_file(tmp_path, version, more):
    blocks = [(0, 0, 2500), (2, 500, 2500), (30, 0, 5000)]
    table = (struct.pack(f"<6BH4xI{16 + more}x", 19, 9, 5, 2, 2, s, ms, 2 * n) for s, ms, n in blocks)
    header = struct.pack(f"<B35xH{18 + more}x", version, 3)
    path = with_chunk(tmp_path / "a.x.wav", b"harp", header + b"".join(table))
    first, second = catalogue([path]).runs
    assert (first.frames, second.frames, second.before.cause) == (5000, 5000, "missing file")
    assert (first.time_ns(0), second.time_ns(0)) == (
        from_iso("2019-09-05T02:02"),
        from_iso("2019-09-05T02:02:30"),
    )


def test_a_triggered_audiomoth_file_is_refused_since_its_times_would_be_wrong(tmp_path):
    with soundfile.SoundFile(tmp_path / "20200404_102500T.WAV", "w", 1000, 1) as file:
        file.artist = "AudioMoth 24526B065D325963"
        file.write(SAMPLES)
    assert "expand it" in catalogue([tmp_path]).unreadable[0]


def test_a_time_in_the_hour_that_clocks_repeat_is_warned_of(tmp_path, caplog):
    start(write(tmp_path / "a_20191027_013000.wav", SAMPLES), timezone="Europe/Oslo")
    assert not caplog.text
    start(write(tmp_path / "a_20191027_023000.wav", SAMPLES), timezone="Europe/Oslo")
    assert "an hour out" in caplog.text


def soundtrap(folder, *notes, samples=SAMPLES, utc="2021-06-10T03:36:54"):
    path = write(folder / "5001.210610053654.wav", samples)
    audio = [f'SamplingStartTimeUTC="{utc}"', *notes]
    clicks = ['SamplingStartTimeUTC="2021-06-10T03:36:55"', 'CumulativeSamplingGap="9000000 us"']
    events = [(12, note) for note in clicks] + [(4, note) for note in audio]
    path.with_suffix(".log.xml").write_text(
        '<ST><CFG ID="12"><SUFFIX> dwv </SUFFIX></CFG><CFG ID="4"><FS> 2000 </FS><SUFFIX> wav </SUFFIX></CFG>'
        + "".join(f'<PROC_EVENT ID="{key}"><WavFileHandler {note}/></PROC_EVENT>' for key, note in events)
        + "</ST>"
    )
    return path


def spans_s(path):
    origin_ns = from_iso("2021-06-10T03:36:54")
    runs = catalogue([path]).runs
    assert [run.before and run.before.cause for run in runs] == [None] + ["overflow"] * (len(runs) - 1)
    return [tuple((run.time_ns(frame) - origin_ns) / 1e9 for frame in (0, run.frames)) for run in runs]


def test_a_soundtraps_log_gives_utc_and_its_sampling_gaps(tmp_path):
    gap, total = 'Info="Sampling Gap 1500000 us at sample 8000"', 'CumulativeSamplingGap="1500000 us"'
    assert spans_s(soundtrap(tmp_path, 'CumulativeSamplingGap="-4882 us"')) == [(0, 10)]
    assert spans_s(soundtrap(tmp_path, gap, total)) == [(0, 4), (5.5, 11.5)]
    assert spans_s(soundtrap(tmp_path, total)) == [(0, 9.999), (11.499, 11.5)]
    filled = np.insert(SAMPLES, [4000] * 1500, 0, axis=0)
    assert spans_s(soundtrap(tmp_path, gap, total, samples=filled)) == [(0, 11.5)]


@pytest.mark.parametrize("utc", ["6/10/2021 3:36:54 AM", "10/06/2021 3:36:54 a.m.", "10.06.2021 03:36:54"])
def test_an_old_log_has_its_date_as_the_offloaders_region_wrote_it(tmp_path, utc):
    assert spans_s(soundtrap(tmp_path, utc=utc)) == [(0, 10)]


def test_a_log_that_gives_no_time_is_warned_of(tmp_path, caplog):
    path = soundtrap(tmp_path)
    path.with_suffix(".log.xml").write_text("<ST><EVENT>")
    assert start(path) == from_iso("2021-06-10T05:36:54")
    assert "may be local time" in caplog.text


def test_real_recorders(data):
    found = catalogue([data / "formats", data / "baleen" / "mbari-mars"])
    assert found.unreadable == []
    assert {run.locate(0).path.name[:8]: (to_iso(run.time_ns(0)), len(run.parts)) for run in found.runs} == {
        "audiomot": ("2024-05-28T10:00:00.000000Z", 1),
        "metadata": ("2020-04-04T10:25:00.000000Z", 1),
        "A101_3.W": ("2018-12-31T12:40:06.000000Z", 1),
        "SanctSou": ("2019-09-05T02:02:05.500000Z", 1),
        "67416073": ("2021-06-10T03:36:54.000000Z", 2),
        "MARS-201": ("2015-09-10T00:00:00.000000Z", 1),
    }


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(["2019", "0916", "190916", "061248", "99", "0", "٣", *"_-.TZ+", "UTC"]), max_size=9
    )
)
def test_any_name_gives_a_believable_time_or_none(pieces):
    timing = Timing(timezone="America/New_York", name_pattern="%y%j%H%z")
    stamp, _ = timing.read_name("".join(pieces) + ".wav")
    assert "1980" < (to_iso(stamp and believable(timing.clock_ns(stamp))) or "2000") < "2200"


@settings(max_examples=60)
@given(
    st.sampled_from([b"bext", b"harp", b"guan"]), st.dictionaries(st.integers(0, 345), st.integers(0, 255))
)
def test_any_chunk_leaves_every_sample_readable(tmp_path_factory, name, edits):
    harp = struct.pack("<B35xH18x", 1, 2) + 2 * struct.pack("<6BH4xI16x", 19, 9, 5, 2, 2, 0, 0, 10_000)
    body = {b"harp": harp, b"bext": bext("2018-12-3112:40:06"), b"guan": b"Timestamp: 2018-12-31T12:40:06Z"}[
        name
    ]
    body = bytes(edits.get(at, byte) for at, byte in enumerate(body))
    found = catalogue([with_chunk(tmp_path_factory.getbasetemp() / "chunk.wav", name, body)])
    assert sum(run.frames for run in found.runs) == len(SAMPLES)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 10**16), st.integers(0, 30_000)), max_size=4),
    st.dictionaries(st.integers(0, 500), st.sampled_from(b'09<"&\xff'), max_size=2),
)
def test_any_log_leaves_every_sample_readable(tmp_path_factory, gaps, edits):
    notes = (f'Info="Sampling Gap {gap_us} us at sample {frame}"' for gap_us, frame in gaps)
    path = soundtrap(tmp_path_factory.getbasetemp(), *notes)
    log = path.with_suffix(".log.xml")
    log.write_bytes(bytes(edits.get(at, byte) for at, byte in enumerate(log.read_bytes())))
    assert sum(run.frames for run in catalogue([path]).runs) == len(SAMPLES)
