"""Writers of small DAS files in vendors' layouts. Samples are (frames, channels); times are Unix seconds."""

import struct
from datetime import UTC, datetime

import h5py
import numpy as np

START_S = 1_700_000_000


def write_optodas(path, samples, rate_hz=200, start_s=START_S, spacing_m=10.0, *, time_first=True, **options):
    """Options: `channels` (their numbers along the fibre), `scale`, and any of h5py's for the dataset."""
    frames, channels = samples.shape
    with h5py.File(path, "w") as file:
        file["fileVersion"] = 8
        file.create_group("acqSpec")
        file.create_group("cableSpec")
        header = file.create_group("header")
        numbers = options.pop("channels", np.arange(channels))
        axes = [
            ("time", "s", 1 / rate_hz, 0, frames - 1),
            ("distance", "m", spacing_m, numbers[0], numbers[-1]),
        ]
        axes = axes if time_first else axes[::-1]
        for axis, (_, _, step, first, last) in enumerate(axes):
            header.create_group(f"dimensionRanges/dimension{axis}").update(
                unitScale=step, min=first, max=last
            )
        header["dimensionNames"], header["dimensionUnits"] = ([axis[n] for axis in axes] for n in (0, 1))
        header.update(time=float(start_s), channels=numbers, dataScale=options.pop("scale", 1.0))
        header.update(gaugeLength=10.0, unit="strain/s", instrument="test", experiment="test")
        file.create_dataset("data", data=samples if time_first else samples.T, **options)
    return path


def _times_us(samples, rate_hz, start_s, times_s):
    times_s = np.arange(len(samples)) / rate_hz if times_s is None else times_s
    return round(start_s * 1e6) + np.round(times_s * 1e6).astype(np.int64)


def write_prodml(path, samples, rate_hz=200, start_s=START_S, spacing=10.0, *, time_first=True, **options):
    """Options: `unit` (of the spacing) and `times_s` (of each frame, from the start)."""
    times_us = _times_us(samples, rate_hz, start_s, options.get("times_s"))
    with h5py.File(path, "w") as file:
        acquisition = file.create_group("Acquisition")
        acquisition.attrs.update(schemaVersion="2.0", uuid="test", PulseRate=rate_hz, PulseWidth=50.0)
        acquisition.attrs.update(
            NumberOfLoci=samples.shape[1], StartLocusIndex=0, SpatialSamplingInterval=spacing
        )
        acquisition.attrs["SpatialSamplingIntervalUnit"] = options.get("unit", "m")
        raw = acquisition.create_group("Raw[0]")
        raw.attrs["OutputDataRate"] = float(rate_hz)
        raw.update(RawData=samples if time_first else samples.T, RawDataTime=times_us)
        raw["RawData"].attrs["Dimensions"] = [b"time", b"locus"] if time_first else [b"locus", b"time"]
        for name, time_us in (("PartStartTime", times_us[0]), ("PartEndTime", times_us[-1])):
            raw["RawDataTime"].attrs[name] = datetime.fromtimestamp(time_us / 1e6, UTC).isoformat()
    return path


def write_terra15(path, samples, rate_hz=200, start_s=START_S, *, times_s=None):
    with h5py.File(path, "w") as file:
        file.attrs.update(acoustic_bandwidth_end=1, amplifier_incoming_current=1, file_start_computer_time=1)
        file.attrs.update(file_version=6, sensing_range_start=0.0, dx=10.0, nx=samples.shape[1])
        file.attrs["dt_computer"] = 1 / rate_hz
        times_us = _times_us(samples, rate_hz, start_s, times_s)
        file.create_group("data_product").update(data=samples, gps_time=times_us / 1e6)
    return path


def write_gdr(path, samples, rate_hz=200, start_s=START_S, *, times_s=None):
    with h5py.File(path, "w") as file:
        acquisition = file.create_group("DasMetadata/Interrogator/Acquisition")
        acquisition.attrs.update(SpatialSamplingInterval="10", SpatialSamplingIntervalUnit="m")
        acquisition.attrs.update(GaugeLength="10", GaugeLengthUnit="m", UnitOfMeasure="NaN")
        acquisition.parent.attrs["SerialNumber"] = "test"
        file["DasMetadata"].attrs.update(MetadataStandard="DAS-RCN v1.10", RawDataStandard="PRODML v2.2")
        times_ns = 1000 * _times_us(samples, rate_hz, start_s, times_s).astype(np.uint64)
        file.create_group("DasRawData").update(RawData=samples, DasTimeArray=times_ns)
        file["DasRawData/RawData"].attrs["DasDimensions"] = ["time step", "locus"]
    return path


def write_febus(path, samples, rate_hz=200, start_s=START_S, *, times_s=None):
    """Blocks of one second, each with half a second of its neighbours on either side."""
    half, padded = rate_hz // 2, np.pad(samples, ((rate_hz // 2,) * 2, (0, 0))).astype(np.float32)
    with h5py.File(path, "w") as file:
        source = file.create_group("fa1/Source1")
        source.attrs.update(AmpliPower=1, Hostname="a", WholeExtent=1, SamplingRate=1, Version="2.3")
        source["time"] = _times_us(samples, rate_hz, start_s, times_s)[half::rate_hz] / 1e6
        zone = source.create_group("Zone1")
        zone.attrs.update(Extent=[0, samples.shape[1] - 1, 0, 2 * rate_hz - 1], Spacing=[5.0, 1000 / rate_hz])
        zone.attrs.update(Origin=[0.0, -1000.0], BlockRate=1000, Version="2.3", Overlap=100)
        zone.attrs.update(GaugeLength=10.0, PulseWidth=5.0)
        zone["StrainRate"] = [padded[at : at + 2 * rate_hz] for at in range(0, len(samples), rate_hz)]
    return path


def _text(text):
    return struct.pack("<I", len(text)) + text.encode()


def write_tdms(path, samples, rate_hz=200, start_s=START_S, spacing_m=10.0, *, chunk_frames=None, segments=1):
    """Silixa's layout: frames are interleaved, unless they are stored in chunks of `chunk_frames`."""
    channels = samples.shape[1]
    numbers = {
        "SamplingFrequency[Hz]": rate_hz,
        "SpatialResolution[m]": spacing_m,
        "Fibre Length Multiplier": 1,
        "StartPosition[m]": 0,
        "MeasureLength[m]": spacing_m * channels,
    }
    metadata = struct.pack("<I", channels + 2) + _text("/") + struct.pack("<iI", -1, len(numbers) + 2)
    metadata += b"".join(_text(name) + struct.pack("<Id", 0x0A, value) for name, value in numbers.items())
    metadata += _text("SystemInfomation.Devices0.SerialNum") + struct.pack("<I", 0x20) + _text("test")
    seconds = int(start_s) + 2_082_844_800
    metadata += _text("GPSTimeStamp") + struct.pack("<IQq", 0x44, int(start_s % 1 * 2**64), seconds)
    metadata += _text("/'Measurement'") + struct.pack("<iI", -1, 0)
    index = struct.pack("<IIIQI", 20, {"int16": 2, "float32": 9}[samples.dtype.name], 1, chunk_frames or 1, 0)
    metadata += b"".join(_text(f"/'Measurement'/'{channel}'") + index for channel in range(channels))
    with open(path, "wb") as file:
        for part in np.array_split(samples, segments):
            step = chunk_frames or len(part)
            chunks = (part[at : at + step] for at in range(0, len(part), step))
            body = b"".join(chunk.tobytes("F" if chunk_frames else "C") for chunk in chunks)
            flags = 8 | (6 if metadata else 0) | (0 if chunk_frames else 32)
            file.write(struct.pack("<4sIIQQ", b"TDSm", flags, 4713, len(metadata + body), len(metadata)))
            file.write(metadata + body)
            metadata = b""
    return path
