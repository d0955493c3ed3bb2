"""Audio files as recorders and editors really leave them."""

import os
import pickle
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from monitord.errors import InputError
from monitord.sources.catalogue import catalogue, read_whole
from tests.sources.listening import joined, noise, write

SAMPLES = noise(20_000, 2)


def only_run(path):
    found = catalogue([path])
    assert found.unreadable == []
    (run,) = found.runs
    return run


def patch(path, marker, offset, replacement):
    content = bytearray(path.read_bytes())
    at = content.index(marker) + offset
    content[at : at + len(replacement)] = replacement
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "container", "subtype", "dtype", "clips"),
    [
        ("a.wav", "WAV", "PCM_16", "int16", True),
        ("BALEINE À BOSSE.WAV", "WAVEX", "PCM_24", "int32", True),
        (os.fsdecode(b"latin \xe9.wav"), "WAV", "PCM_32", "int32", True),
        ("a.wav", "WAV", "FLOAT", "float32", False),
        ("a.wav", "RF64", "DOUBLE", "float64", False),
        ("a.w64", "W64", "PCM_24", "int32", True),
        ("a.AIF", "AIFF", "PCM_16", "int16", True),
        ("a.flac", "FLAC", "PCM_24", "int32", True),
        ("really flac.wav", "FLAC", "PCM_16", "int16", True),
    ],
)
def test_every_container_gives_the_same_sound(tmp_path, name, container, subtype, dtype, clips):
    sound = np.vstack([SAMPLES / 2**15, [[1, -1]]])
    exact = sound if not clips else np.clip(sound * 2**31, -(2**31), 2**31 - 1).astype(np.int32)
    soundfile.write(os.fsencode(tmp_path / name), exact, 1000, subtype, format=container)
    run = pickle.loads(pickle.dumps(only_run(tmp_path)))
    samples = joined(run.captures(seconds=0.777))
    assert samples.dtype == dtype
    np.testing.assert_array_equal(samples[:-1] * run.format.scale, sound[:-1])
    assert run.format.clip_level == (
        samples[-1, 0] >> 8 << 8 if dtype == "int32" else samples[-1, 0] if clips else None
    )
    np.testing.assert_array_equal(joined(run.captures(4321, 9876)), samples[4321:9876])


@pytest.mark.parametrize("tagged", [True, False])
def test_an_mp3_read_in_pieces_is_exactly_the_whole(tmp_path, tagged):
    sound = noise(96_000)
    sound[8000:] //= 2000
    path = write(tmp_path / "a.mp3", sound, 32_000, bitrate_mode="VARIABLE", compression_level=0.1)
    whole = soundfile.read(path, dtype="float32", always_2d=True)[0]
    if not tagged:
        patch(path, b"Xing", 0, bytes(4))
    run = only_run(path)
    samples = joined(run.captures(seconds=0.1))
    assert run.format.clip_level is None
    assert len(samples) == run.frames >= len(sound)
    np.testing.assert_array_equal(joined(run.captures(50_001, 70_000)), samples[50_001:70_000])
    if tagged:
        np.testing.assert_allclose(samples, whole, atol=1e-6)


@pytest.mark.parametrize("container", ["WAV", "RF64", "W64"])
def test_chunks_after_the_samples_are_not_samples(tmp_path, container):
    path = write(tmp_path / "a.wav", SAMPLES, format=container)
    size = struct.pack("<12xQ", 9024) if container == "W64" else struct.pack("<I", 9000)
    path.write_bytes(path.read_bytes() + b"junk" + size + b"x" * 9000)
    np.testing.assert_array_equal(read_whole(path).samples, SAMPLES)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF", "FLAC"])
def test_a_file_whose_recorder_lost_power_is_read(tmp_path, container, subtype):
    with soundfile.SoundFile(tmp_path / "open", "w", 1000, 2, subtype, format=container) as file:
        file.write(SAMPLES)
        file.flush()
        (tmp_path / "cut.wav").write_bytes((tmp_path / "open").read_bytes()[:-1])
    run = only_run(tmp_path / "cut.wav")
    assert run.frames >= (8192 if container == "FLAC" else len(SAMPLES) - 1)
    np.testing.assert_array_equal(
        joined(run.captures(5000)) * run.format.scale, SAMPLES[5000 : run.frames] / 2**15
    )


@pytest.mark.parametrize("riff_size", [0, 36, 2**32 - 1])
@pytest.mark.parametrize("data_size", [0, 4000, 2**31 - 1, 2**32 - 1])
def test_sizes_that_were_never_written_or_are_stale_hide_no_samples(tmp_path, riff_size, data_size):
    path = write(tmp_path / "a.wav", SAMPLES)
    patch(path, b"RIFF", 4, struct.pack("<I", riff_size))
    patch(path, b"data", 4, struct.pack("<I", data_size))
    np.testing.assert_array_equal(read_whole(path).samples, SAMPLES)


def test_samples_that_spell_a_chunk_after_a_stale_size_are_still_samples(tmp_path):
    path = write(tmp_path / "a.wav", SAMPLES)
    patch(path, b"data", 4008, b"LIST" + struct.pack("<I", 100))
    patch(path, b"data", 4, struct.pack("<I", 4000))
    assert len(read_whole(path).samples) == len(SAMPLES)


def test_a_file_that_was_cut_short_is_named_and_the_rest_is_read(tmp_path):
    path = write(tmp_path / "a.wav", SAMPLES)
    path.write_bytes(path.read_bytes()[: 44 + 4 * 5000])
    found = catalogue([path])
    assert found.unreadable == [f"{path}: cut short: its header claims 20.0 s, but it holds 5.0 s"]
    np.testing.assert_array_equal(joined(found.runs[0].captures()), SAMPLES[:5000])


@pytest.mark.parametrize("damage", [lambda b: b[:40_000], lambda b: b[:40_000] + bytes(500) + b[40_500:]])
def test_damage_partway_comes_after_all_that_was_good_and_spares_later_files(tmp_path, damage):
    path = write(tmp_path / "a_20240101_000000.flac", SAMPLES)
    write(tmp_path / "a_20240101_000020.flac", SAMPLES[::-1])
    path.write_bytes(damage(path.read_bytes()))
    run, good = only_run(tmp_path), []
    with pytest.raises(InputError, match=r"000000.flac: unreadable from 8.2 s on"):
        good.extend(run.captures())
    np.testing.assert_array_equal(joined(good), SAMPLES[:8192])
    assert run.after(8192).before.cause == "missing file"
    np.testing.assert_array_equal(joined(run.after(8192).captures()), SAMPLES[::-1])


def test_headers_that_claim_terabytes_are_named(tmp_path):
    patch(write(tmp_path / "a.wav", SAMPLES, format="RF64"), b"ds64", 16, struct.pack("<Q", 2**42))
    patch(write(tmp_path / "b.flac", SAMPLES), b"fLaC", 21, b"\xff" * 5)
    found = catalogue([tmp_path])
    assert ["claims" in message for message in found.unreadable] == [True, True]
    assert sum(run.frames for run in found.runs) <= len(SAMPLES)


def test_each_unreadable_input_is_named_with_its_cause_and_the_others_are_read(tmp_path):
    write(tmp_path / "good.wav", SAMPLES)
    write(tmp_path / "header.wav", SAMPLES[:0])
    write(tmp_path / "rate.wav", SAMPLES, 3_000_000)
    contents = {"empty.wav": b"", "text.flac": b"<html>" * 99, "zeros.wav": bytes(9999), "st.sud": b"x"}
    contents |= dict.fromkeys(("text.au", "text.mp3"), b"<html>" * 99)
    patch(write(tmp_path / "wide.wav", SAMPLES), b"fmt ", 10, b"\xff\xff")
    patch(write(tmp_path / "zero.wav", SAMPLES), b"fmt ", 12, bytes(4))
    for name, content in {**contents, "notes.txt": b"x", "._good.wav": b"x", "good.sud": b"x"}.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "bare").mkdir()
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.wav")
    found = catalogue([tmp_path, tmp_path / "bare", tmp_path / "absent.wav", tmp_path / "good.wav"])
    assert [run.frames for run in found.runs] == [len(SAMPLES)]
    expected = {
        "empty.wav": "empty",
        "header.wav": "no samples",
        "pipe.wav": "not a regular file",
        "rate.wav": "the limit",
        "st.sud": "SoundTrap",
        "text.au": "no audio header",
        "text.flac": "not recognised",
        "text.mp3": "no MP3 frames",
        "wide.wav": "1,024",
        "zero.wav": "no valid sample rate",
        "zeros.wav": "all zeros",
        "bare": "no recordings",
        "absent.wav": "No such file",
    }
    for message, (name, cause) in zip(found.unreadable, expected.items(), strict=True):
        assert message.startswith(f"{tmp_path / name}: ")
        assert cause in message.partition(": ")[2]


@pytest.mark.parametrize("container", ["WAV", "RF64", "W64", "AIFF", "FLAC"])
@given(edits=st.dictionaries(st.integers(0, 110), st.sampled_from([0, 1, 127, 128, 255]), max_size=6))
def test_a_mangled_header_is_read_or_named(tmp_path_factory, container, edits):
    path = write(tmp_path_factory.getbasetemp() / "mangled.wav", SAMPLES[:3000], format=container)
    path.write_bytes(bytes(edits.get(at, byte) for at, byte in enumerate(path.read_bytes())))
    try:
        assert len(read_whole(path).samples)
    except InputError as error:
        assert str(path) in str(error)  # noqa: PT017
