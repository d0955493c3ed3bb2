"""DAS files, with dascore as the oracle."""

import os
import pickle
import sys
import tracemalloc

import dascore
import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitord.errors import InputError
from monitord.sources import sandbox
from monitord.sources.catalogue import catalogue, read_whole
from tests.das_files import (
    START_S,
    write_febus,
    write_gdr,
    write_optodas,
    write_prodml,
    write_tdms,
    write_terra15,
)
from tests.sources.listening import joined, noise

SAMPLES = noise(1000, 7)


def assert_as_dascore_reads(path, file_format):
    patch = dascore.read(path, *dascore.get_format(path, file_format=file_format))[0].transpose("time", ...)
    (run,) = pickle.loads(pickle.dumps(catalogue([path]).runs))
    samples = joined(run.captures(seconds=0.123))
    np.testing.assert_array_equal(samples * run.format.scale, patch.data)
    np.testing.assert_array_equal(joined(run.captures(77, 149)), samples[77:149])
    np.testing.assert_allclose(run.format.positions_m, patch.get_array("distance"), atol=1e-3)
    time = patch.get_coord("time")
    assert float(run.format.rate_hz) == pytest.approx(np.timedelta64(1, "s") / time.step, rel=1e-3)
    assert (run.time_ns(0) or 0) == pytest.approx(
        time.min().astype("datetime64[ns]").astype(np.int64), abs=1000
    )
    assert (run.format.medium, run.format.clip_level) == ("fibre", None)
    return run


@pytest.mark.parametrize(
    ("name", "file_format"),
    [
        ("ap_sensing_1.hdf5", "APSensing"),
        ("decimated_optodas.hdf5", "OptoDAS"),
        ("iDAS005_hdf5_example.626.h5", "PRODML"),
        ("iDAS005_tdms_example.626.tdms", "TDMS"),
        ("prodml_2.0.h5", "PRODML"),
        ("sample_tdms_file_v4713.tdms", "TDMS"),
        ("terra15_v5_test_file.hdf5", "TERRA15"),
    ],
)
def test_vendors_files(data, name, file_format):
    run = assert_as_dascore_reads(data / "das" / "vendor-files" / name, file_format)
    assert (run.time_ns(0) is None) == (name == "prodml_2.0.h5")


def test_a_febus_file_whose_blocks_do_not_overlap_is_read_whole(data):
    """Its ten blocks of 250 rows at 250 Hz are stamped a second apart. dascore keeps half of each."""
    path = data / "das" / "vendor-files" / "valencia_febus_example.h5"
    (run,) = catalogue([path]).runs
    with h5py.File(path) as file:
        source = file["fa1-20050027/Source1"]
        np.testing.assert_array_equal(joined(run.captures()), np.vstack(source["Zone1/SR_Valencia"]))
        assert run.time_ns(0) / 1e9 == pytest.approx(source["time"][0, 0], abs=1e-5)
    assert run.format.seconds(run.frames) == 10


def test_files_in_other_containers_get_a_true_message(data):
    messages = catalogue([data / "das" / "earthquake", *data.glob("das/*/*.mseed")]).unreadable
    assert ["no sample rate" in messages[0], *("miniSEED" in message for message in messages[1:])] == [
        True
    ] * 4


@pytest.mark.parametrize("time_first", [True, False])
@pytest.mark.parametrize("dtype", ["int16", ">i4", "float32"])
def test_either_axis_order_and_any_sample_type(tmp_path, time_first, dtype):
    samples, regions = SAMPLES.astype(dtype), np.array([3, 4, 5, 50, 55, 60, 65])
    options = {"time_first": time_first, "channels": regions, "scale": 0.5, "compression": "gzip"}
    run = assert_as_dascore_reads(write_optodas(tmp_path / "a.hdf5", samples, **options), "OptoDAS")
    assert run.format.dtype == samples.dtype.name
    assert_as_dascore_reads(write_prodml(tmp_path / "b.h5", samples, time_first=time_first), "PRODML")


@pytest.mark.filterwarnings("ignore:serializing objects with pickle")
def test_distances_in_feet_become_metres(tmp_path):
    dascore.get_example_patch(shape=(3, 50)).set_units(distance="ft").io.write(tmp_path / "b.h5", "dasdae")
    assert read_whole(tmp_path / "b.h5").format.positions_m[1] == 0.3048
    assert read_whole(write_prodml(tmp_path / "a.h5", SAMPLES, unit="ft")).format.positions_m[1] == 3.048


@pytest.mark.parametrize("writer", [write_prodml, write_terra15, write_gdr, write_febus])
@pytest.mark.parametrize("start_s", [START_S, 5])
def test_a_dropout_within_a_file_is_a_gap_and_leaves_the_rate_alone(tmp_path, writer, start_s):
    times_s = np.arange(1000) / 200 + 2.5 * (np.arange(1000) >= 600)
    first, second = catalogue([writer(tmp_path / "a.h5", SAMPLES, 200, start_s, times_s=times_s)]).runs
    assert (first.frames, second.before.cause, second.locate(0).frame) == (600, "overflow", 600)
    assert (first.format.rate_hz, second.time_ns(0)) == (200, (START_S + 5.5) * 1e9 if start_s > 5 else None)
    np.testing.assert_array_equal(joined([*first.captures(), *second.captures()]), SAMPLES)


def test_files_with_less_metadata_than_dascore_needs(tmp_path):
    with h5py.File(write_optodas(tmp_path / "version 7.h5", SAMPLES), "a") as file:
        del file["header/dimensionRanges"]
        file["header"].update(dt=0.005, dx=10.0)
    with h5py.File(write_prodml(tmp_path / "bare.h5", SAMPLES, time_first=False), "a") as file:
        del file["Acquisition"].attrs["schemaVersion"], file["Acquisition/Raw[0]/RawData"].attrs["Dimensions"]
    for clip in map(read_whole, tmp_path.iterdir()):
        assert (clip.format.rate_hz, clip.format.positions_m[1], clip.time_ns) == (200, 10, START_S * 10**9)
        np.testing.assert_array_equal(clip.samples, SAMPLES)


def test_samples_in_other_files_are_not_followed(tmp_path):
    path = write_optodas(tmp_path / "a.h5", SAMPLES, external=[(tmp_path / "samples", 0, SAMPLES.nbytes)])
    assert "only points to other files" in catalogue([path]).unreadable[0]


@pytest.mark.parametrize("writer", [write_optodas, write_prodml, write_tdms])
def test_an_interrogators_files_join_across_midnight_and_a_missing_one_shows(tmp_path, writer):
    for index, name in enumerate(
        ["20231114/dphi/235955", "20231115/dphi/000000", None, "20231115/dphi/000010"]
    ):
        if name:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            writer(tmp_path / f"{name}.hdf5", SAMPLES, start_s=START_S + 5 * index + 0.25)
    first, second = catalogue([tmp_path]).runs
    assert (first.frames, second.frames, second.before.cause) == (2000, 1000, "missing file")


def test_one_cables_files_join_whatever_their_names_and_another_cables_do_not(tmp_path):
    for name, at_s, spacing_m in [("one", 0, 10), ("two", 5, 10), ("three", 10, 10), ("other", 5, 4)]:
        write_optodas(tmp_path / f"{name}.h5", SAMPLES, 200, START_S + at_s, spacing_m)
    assert [(run.frames, run.before) for run in catalogue([tmp_path]).runs] == [(3000, None), (1000, None)]


@pytest.mark.parametrize("segments", [1, 4])
@pytest.mark.parametrize("chunk_frames", [None, 125, 110])
def test_every_tdms_layout(tmp_path, chunk_frames, segments):
    (run,) = catalogue(
        [write_tdms(tmp_path / "a.tdms", SAMPLES, chunk_frames=chunk_frames, segments=segments)]
    ).runs
    for seconds in (0.17, 60):
        np.testing.assert_array_equal(joined(run.captures(seconds=seconds)), SAMPLES)
    np.testing.assert_array_equal(joined(run.captures(249, 751)), SAMPLES[249:751])


@pytest.mark.parametrize(("chunk_frames", "frames"), [(None, 992), (300, 900)])
def test_a_tdms_file_that_was_cut_off_gives_its_whole_frames(tmp_path, chunk_frames, frames):
    path = write_tdms(tmp_path / "a.tdms", SAMPLES, chunk_frames=chunk_frames)
    path.write_bytes(path.read_bytes()[:-101])
    np.testing.assert_array_equal(joined(catalogue([path]).runs[0].captures()), SAMPLES[:frames])


@pytest.mark.parametrize("writer", [write_optodas, write_tdms])
def test_memory_is_bounded_on_32000_channels(tmp_path, writer):
    (run,) = catalogue([writer(tmp_path / "a.h5", np.ones((1500, 32_000), np.int16))]).runs
    tracemalloc.start()
    frames = sum(len(capture.samples) for capture in run.captures())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    (tmp_path / "a.h5").unlink()
    assert frames == 1500
    assert peak < 40 << 20


def test_febus_blocks_lose_their_overlap(tmp_path):
    assert assert_as_dascore_reads(write_febus(tmp_path / "a.h5", SAMPLES), "febus").frames == 1000


class Bomb:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.filterwarnings("ignore:serializing objects with pickle")
def test_dasdae_and_plain_files_are_read_and_nothing_is_unpickled(tmp_path):
    times = np.datetime64(START_S, "s") + np.arange(1000) * np.timedelta64(5, "ms")
    coords = {"distance": 4.0 * np.arange(7), "time": times}
    dascore.Patch(data=SAMPLES.T, coords=coords, dims=tuple(coords)).io.write(tmp_path / "a.h5", "dasdae")
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file.update(data=SAMPLES, time=START_S + np.arange(1000) / 200, distance=coords["distance"])
    runs = [assert_as_dascore_reads(tmp_path / "a.h5", "DASDAE"), *catalogue([tmp_path / "b.h5"]).runs]
    assert runs[0].format == runs[1].format
    bomb = pickle.dumps(Bomb(tmp_path / "exploded"), protocol=0)
    (tmp_path / "c.h5").write_bytes(bomb)
    for name in "abd":
        with h5py.File(tmp_path / f"{name}.h5", "a") as file:
            for group in (file, *file.get("waveforms", {}).values()):
                group.attrs["_attrs_tag"] = np.bytes_(bomb)
    found = catalogue([tmp_path])
    assert [run.frames for run in found.runs] == [1000, 1000]
    assert len(found.unreadable) == 2
    assert not (tmp_path / "exploded").exists()


def test_files_that_are_cut_off_or_claim_terabytes_are_refused(tmp_path):
    path = write_optodas(tmp_path / "a.h5", SAMPLES, maxshape=(None, 7))
    (tmp_path / "b.h5").write_bytes(path.read_bytes()[:9000])
    with h5py.File(path, "a") as file:
        file["data"].resize(10**12, axis=0)
    huge, cut = catalogue([tmp_path]).unreadable
    assert "claims 14,000,000,000,000 bytes" in huge
    assert "truncated file" in cut


def test_without_the_extra_the_message_names_the_command(tmp_path, monkeypatch):
    path = write_optodas(tmp_path / "a.h5", SAMPLES)
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert f"add the [das] extra: {sys.executable} -m pip install 'dascore" in catalogue([path]).unreadable[0]


@settings(max_examples=150)
@given(edits=st.dictionaries(st.integers(4, 600), st.sampled_from([0, 1, 32, 127, 255]), max_size=4))
def test_a_mangled_tdms_header_is_read_or_named(tmp_path_factory, edits):
    path = write_tdms(tmp_path_factory.getbasetemp() / "mangled.tdms", SAMPLES[:100], chunk_frames=30)
    path.write_bytes(bytes(edits.get(at, byte) for at, byte in enumerate(path.read_bytes())))
    try:
        assert len(read_whole(path).samples)
    except InputError as error:
        assert str(path) in str(error)  # noqa: PT017


def test_a_file_that_hangs_or_crashes_the_hdf5_library_is_named_and_the_next_is_read(tmp_path, monkeypatch):
    content = write_optodas(tmp_path / "b.h5", SAMPLES).read_bytes()
    # A string's size, zeroed, sends the library's walk of its heap into empty space, where it never advances.
    size_at = content.index(b"strain/s") - 8
    (tmp_path / "a.h5").write_bytes(content[:size_at] + bytes(8) + content[size_at + 8 :])
    monkeypatch.setattr(sandbox, "CPU_LIMIT_S", 2)
    found = catalogue([tmp_path])
    assert ([run.frames for run in found.runs], len(found.unreadable)) == ([1000], 1)
    assert found.unreadable[0].startswith(str(tmp_path / "a.h5"))
    with pytest.raises(InputError, match="crashes"):
        sandbox.Sandbox().call(os._exit, 1)
