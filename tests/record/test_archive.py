import wave
from fractions import Fraction

import numpy as np
import pytest
import soundfile

from monitord.record.archive import Tape, kept_shelf
from monitord.stream.blocks import Format
from monitord.stream.epoch import Anchor, Epoch


def tape_of(folder, channels=2, dtype="int16", rate=Fraction(100)):
    fmt = Format(rate, channels, dtype)
    return Tape(folder, Epoch("towed", 0, fmt, [Anchor(0, 1_780_000_000 * 10**9, 0)]))


def noise(frames, channels, dtype):
    bits = np.random.default_rng(0).bytes(frames * channels * np.dtype(dtype).itemsize)
    return np.frombuffer(bits, dtype).reshape(frames, channels)


@pytest.mark.parametrize(
    ("channels", "dtype", "suffix"),
    [
        (1, "int16", ".wav"),
        (4, "int32", ".wav"),
        (1024, "float32", ".wav"),
        (2, "float64", ".wav"),
        (1025, "int16", ".npy"),
        (2, "int64", ".npy"),
    ],
)
def test_ordinary_tools_read_back_every_bit(tmp_path, channels, dtype, suffix):
    tape, samples = tape_of(tmp_path, channels, dtype, Fraction(20)), noise(2500, channels, dtype)
    for at in range(0, len(samples), 333):
        tape.write(samples[at : at + 333], at)
    paths = sorted(tape.folder.glob(f"*{suffix}"))
    assert [path.name[:23] for path in paths] == [f"20260528T20{minute}40.000000Z" for minute in (26, 27, 28)]
    read = np.load if suffix == ".npy" else lambda path: soundfile.read(path, dtype=dtype, always_2d=True)[0]
    assert np.concatenate([read(path) for path in paths]).tobytes() == samples.tobytes()
    tape.close()
    assert kept_shelf(tmp_path, "towed", 0).read(1100, 2450).tobytes() == samples[1100:2450].tobytes()
    assert kept_shelf(tmp_path, "towed", 0).read(1100, 2501) is None


def test_a_segment_cut_mid_frame_is_mended_and_the_epoch_goes_on(tmp_path):
    tape, samples = tape_of(tmp_path), noise(900, 2, "int16")
    tape.write(samples[:500], 0)
    tape.close()
    path = tape.segments[0].path
    path.write_bytes(path.read_bytes()[:-41])
    again = tape_of(tmp_path)
    assert again.end_frame == 489
    with wave.open(str(path)) as mended:
        assert mended.getnframes() == 489
    again.write(samples[489:], 489)
    again.close()
    np.testing.assert_array_equal(again.read(0, 900), samples)
