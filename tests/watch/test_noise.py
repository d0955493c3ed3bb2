"""Levels against closed-form answers. A full-scale sample is 200 dB re 1 uPa."""

from fractions import Fraction
from math import log, log10

import numpy as np
import pytest
import soundfile

from monitord.stream.blocks import Block, Format
from monitord.stream.epoch import Anchor, Epoch
from monitord.watch.exposure import Exposure, breaches, summarise
from monitord.watch.noise import Meter, unmeasurable
from monitord.watch.settings import CalibrationSettings

RATE = 8000
CALIBRATION = CalibrationSettings(end_to_end_db=200)
FLOAT = Format(Fraction(RATE), 1, "float64")
INT16 = Format(Fraction(RATE), 1, "int16", 2**-15, 32767)
DECAY_S = 0.05


def measure(samples, fmt=FLOAT, block=RATE, start=0, faulty=None, exposure=None):
    meter = Meter(Epoch("a", 1, fmt, [Anchor(0, None, 0)]), CALIBRATION, exposure or Exposure(), start)
    records = []
    for at in range(start, len(samples), block):
        lost = None if faulty is None else faulty[at : at + block, None]
        records += meter.push(Block(samples[at : at + block, None], at, lost))
    return [record.message() for record in records + meter.flush()]


def piling(peak=0.5, strikes=20, period_s=1.4):
    """Decaying 1 kHz cosines: the peak is `peak`, and the exposure is peak^2 * DECAY_S / 4."""
    time_s = np.arange(round((strikes * period_s + 2) * RATE)) / RATE
    samples = np.random.default_rng(0).normal(0, 1e-4, len(time_s))
    for strike in range(strikes):
        first = round((1 + strike * period_s) * RATE)
        since_s = time_s[: len(time_s) - first]
        samples[first:] += peak * np.exp(-since_s / DECAY_S) * np.cos(2000 * np.pi * since_s)
    return samples


@pytest.mark.parametrize("frequency_hz", [20.03, 99.37, 1001.11, 3163.3])
@pytest.mark.parametrize("fmt", [FLOAT, INT16])
def test_a_tone_has_its_analytic_levels_whatever_the_offset(frequency_hz, fmt):
    tone = 0.1 * np.sin(2 * np.pi * frequency_hz * np.arange(10 * RATE) / RATE) + 0.2
    [noise] = measure(tone if fmt is FLOAT else np.round(tone * 32768).astype("int16"), fmt)
    spl_db = 180 - 10 * log10(2)
    assert [noise["spl_db"], noise["peak_db"], noise["sel_db"]] == pytest.approx(
        [spl_db, 180, spl_db + 10], abs=0.02
    )
    band = np.argmax(noise["bands_db"])
    assert noise["bands_hz"][band] == pytest.approx(frequency_hz, rel=0.01)
    assert noise["bands_db"][band] == pytest.approx(spl_db, abs=0.1)
    assert noise["strikes"] == []


def test_a_flat_spectrum_rises_1_db_a_band():
    click = np.zeros(10 * RATE)
    click[12345] = 0.5
    [noise] = measure(click)
    centres_hz = 1000 * 10 ** (np.arange(-20, 6) / 10)
    share = centres_hz * (10**0.05 - 10**-0.05) / (RATE / 2)
    assert noise["bands_hz"] == pytest.approx(centres_hz, abs=0.05)
    assert noise["bands_db"] == pytest.approx(200 + 10 * np.log10(0.25 / len(click) * share), abs=0.02)


@pytest.mark.parametrize("period_s", [0.7, 1.4, 1.5, 12])
def test_strikes_have_their_analytic_levels_and_add_up(period_s):
    records = measure(piling(period_s=period_s))
    summary = summarise(records)
    sel_db = 200 + 10 * log10(0.25 * DECAY_S / 4)
    spl90_db = sel_db + 10 * log10(0.9 / (DECAY_S / 2 * log(0.95 / 0.05)))
    assert (summary["strikes"], records[-1]["strikes_24h"]) == (20, 20)
    for key, level_db in [("sel_db", sel_db), ("peak_db", 200 + 20 * log10(0.5)), ("spl90_db", spl90_db)]:
        assert list(summary[key].values()) == pytest.approx([level_db] * 5, abs=0.1)
    assert [summary["sel_cum_db"], records[-1]["sel_cum_db"]] == pytest.approx(
        [sel_db + 10 * log10(20)] * 2, abs=0.1
    )


def test_records_depend_neither_on_blocks_nor_on_a_restart():
    samples = piling(strikes=40)
    whole = measure(samples, block=len(samples))
    assert measure(samples, block=777) == whole
    exposure = Exposure()
    for record in whole[:3]:
        exposure.add(record)
    assert measure(samples, start=12 * RATE + 5, exposure=exposure)[1:] == whole[3:]


def test_clipped_strikes_are_counted_and_given_no_level():
    samples = piling()
    samples[15 * RATE :] *= 4
    records = measure(np.round(samples * 32768).clip(-32768, 32767).astype("int16"), INT16)
    assert [record["invalid"] for record in records] == [None, "clipped", "clipped"]
    assert [records[1][key] for key in ("spl_db", "peak_db", "sel_db", "bands_db", "sel_cum_db")] == [
        None,
        None,
        None,
        [],
        None,
    ]
    summary = summarise(records)
    assert (summary["strikes"], summary["unmeasured_strikes"], summary["sel_cum_db"]) == (20, 10, None)
    assert summary["sel_cum_at_least_db"] == pytest.approx(summary["sel_db"]["mean"] + 10, abs=0.02)
    assert "clips" in breaches(records[1], CalibrationSettings(end_to_end_db=200, peak_limit_db=220))[0]


def test_a_gap_has_no_level_and_its_end_is_no_strike():
    samples = np.random.default_rng(0).normal(0, 0.01, 30 * RATE)
    samples[12 * RATE : 15 * RATE] = np.nan
    records = measure(samples, faulty=np.isnan(samples))
    assert [(record["invalid"], record["strikes"]) for record in records] == [
        (None, []),
        ("gap", []),
        (None, []),
    ]
    assert records[2]["spl_db"] == pytest.approx(160, abs=0.1)


def test_a_gap_among_the_strikes_leaves_only_a_least_exposure():
    samples = np.concatenate([piling(), np.random.default_rng(0).normal(0, 1e-4, 60 * RATE)])
    whole = measure(samples)
    assert summarise(whole[:1] + whole[2:])["sel_cum_db"] is None
    for at_s, known in [(10, False), (75, True)]:
        lost = np.arange(len(samples)) // (10 * RATE) == at_s // 10
        last = measure(np.where(lost, np.nan, samples), faulty=lost)[-1]
        assert (last["sel_cum_db"] is not None, last["sel_cum_at_least_db"] > 170) == (known, True)


def test_strain_is_not_pressure():
    assert "strain" in unmeasurable(Format(Fraction(200), 8, "float32", medium="fibre"), CALIBRATION)


def test_exposure_forgets_after_a_day():
    exposure = Exposure()
    for hour in range(30):
        strike = {"offset_s": 0, "sel_db": None if hour == 0 else 160}
        exposure.add({"steady_s": 3600 * hour, "steady_end_s": 3600 * (hour + 1), "strikes": [strike]})
    assert exposure.totals() == {"strikes_24h": 24, "sel_cum_db": 173.8, "sel_cum_at_least_db": 173.8}


@pytest.mark.parametrize(
    ("name", "strikes"),
    [
        ("PileDriving_14-16km_Blasenschleier_v2_Medien1", 22),
        ("PileDriving_14-16km_keinBlasenschleierMedien1", 20),
        ("PileDriving_2-4km_Blasenschleier_v1_Medien1", 25),
        ("PileDriving_2-4km_keinBlasenschleierMedien1", 20),
    ],
)
def test_real_strikes_are_counted(data, name, strikes):
    """The counts are model-labelled, from plots of the envelopes."""
    samples, rate_hz = soundfile.read(data / "noise" / "piling-airguns-seals" / f"{name}.mp3")
    records = measure(samples[:, 0], Format(Fraction(rate_hz), 1, "float64"))
    times_s = [record["steady_s"] + strike["offset_s"] for record in records for strike in record["strikes"]]
    assert len(times_s) == strikes
    assert 1.2 < min(np.diff(times_s)) <= max(np.diff(times_s)) < 1.6
