"""The console's memory of recent records, its ear, and its ration of the processor."""

import time
from fractions import Fraction

import numpy as np
import pytest

from monitord.console import worker
from monitord.console.listening import CARRIER_HZ, Ear
from monitord.console.recent import MAX_CALLS, Recent
from monitord.console.strips import Strip, View
from monitord.pipeline.station import Progress
from monitord.record.ledger import LedgerWriter
from monitord.record.messages import Detection
from monitord.record.watch_messages import Status
from monitord.stream.blocks import Format
from monitord.stream.epoch import Anchor, Epoch
from monitord.watch.encounters import Encounters
from monitord.watch.mitigation import valid_until
from monitord.watch.operators import operator_record
from tests.watch.scenario import call_fields


def progress(samples, rate_hz, frame):
    epoch = Epoch("a", 0, Format(Fraction(rate_hz), 1, "float32"), [Anchor(0, 0, 0)])
    return Progress(epoch, [], frame, frame, frame, lambda start, end: samples[start:end, None])


@pytest.mark.parametrize(
    ("rate_hz", "tone_hz", "band_hz", "heard_hz"),
    [(250, 20, (5, 56), [CARRIER_HZ - 20, CARRIER_HZ + 20]), (44_100, 9000, (800, 22_050), [9000])],
)
def test_listening_keeps_up_and_joins_without_clicks(rate_hz, tone_hz, band_hz, heard_hz):
    samples = 5 + 1e-6 * np.sin(2 * np.pi * tone_hz / rate_hz * np.arange(4 * rate_hz))
    ear = Ear(progress(samples, rate_hz, rate_hz), 0, band_hz)
    pieces = [ear.hear(progress(samples, rate_hz, end)) for end in range(rate_hz, 4 * rate_hz, rate_hz // 5)]
    assert all(pieces)
    audio = np.frombuffer(b"".join(pieces), "<i2")[-96_000:]
    power = np.abs(np.fft.rfft(audio * np.hanning(len(audio)))) ** 2
    assert sum(power[2 * hz - 4 : 2 * hz + 5].sum() for hz in heard_hz) > 0.999 * power.sum()


def test_a_strip_that_scrolls_is_the_one_that_is_drawn_at_once(monkeypatch):
    monkeypatch.setattr("monitord.console.strips._FRESH_S", -1)
    samples, view = np.random.default_rng(0).normal(size=25_000), View("spectrogram", (5, 56), 80, ())
    samples[12_000:12_500] = np.nan
    scrolled = Strip(progress(samples, 250, 0), view, 0)
    for frame in range(0, 25_001, 1250):
        image, about = scrolled.picture(last := progress(samples, 250, frame))
    whole, whole_about = Strip(last, view, 0).picture(last)
    assert about == whole_about
    assert np.abs(image.astype(int) - whole).mean() < 1


def test_a_school_of_dolphins_does_not_hide_a_whale_even_after_a_restart(tmp_path):
    with LedgerWriter(tmp_path, "s") as ledger:
        live, grouping = Recent(ledger), Encounters(ledger)
        for batch in (["right whale"], ["dolphin"] * 2100):
            calls = [
                Detection(id=f"{species}{index}", **call_fields(species, index / 600)).message()
                for index, species in enumerate(batch)
            ]
            stored = ledger.append(calls)
            stored += ledger.append(record.message() for call in stored for record in grouping.add(call))
            for message in stored:
                live.hear(message)
        request = {"operator": "Op", "verdict": "confirm", "target": "right whale0"}
        live.hear(*ledger.append([operator_record(request, ledger, (0, None)).message()]))
        (restarted := Recent(ledger)).recall()
        for docket in (live.docket(), restarted.docket()):
            listed = [(each["species"], each["count"], each["more"]) for each in docket["encounters"]]
            assert listed == [("dolphin", MAX_CALLS, True), ("right whale", 1, False)]
            assert [call["id"] for call in docket["calls"] if call["review"] == "confirmed"] == [
                "right whale0"
            ]


def test_an_old_encounter_can_still_be_opened_by_its_best_call(tmp_path):
    old = [call_fields("dolphin", minute, score=score) for minute, score in enumerate([0.5, 0.9, 0.5])]
    new = [call_fields("dolphin", 100 + index / 60) for index in range(MAX_CALLS)]
    with LedgerWriter(tmp_path, "s") as ledger:
        grouping = Encounters(ledger)
        calls = ledger.append(Detection(id=str(n), **fields).message() for n, fields in enumerate(old + new))
        ledger.append(record.message() for call in calls for record in grouping.add(call))
        (recent := Recent(ledger)).recall()
        docket = recent.docket()
    assert [(each["count"], each["calls"][0]) for each in docket["encounters"]] == [
        (MAX_CALLS, "3"),
        (3, "1"),
    ]
    assert "1" in [call["id"] for call in docket["calls"]]


def test_a_call_that_a_full_disk_keeps_out_of_the_ledger_is_listed(tmp_path):
    with LedgerWriter(tmp_path, "s") as ledger:
        recent, call = Recent(ledger), Detection(id="c", **call_fields("fin whale", 0)).message()
        for message in (call, *(record.message() for record in Encounters(ledger).add(call))):
            recent.hear(message)
        assert [each["calls"] for each in recent.docket()["encounters"]] == [["c"]]
        assert recent.call("c") == call


@pytest.mark.parametrize(("valid_s", "shown"), [(600, True), (0, False)])
def test_a_status_is_not_shown_once_it_has_expired(tmp_path, valid_s, shown):
    fields = {"id": "s", "steady_s": 0, "time": None, "state": "clear", "reason": ""}
    with LedgerWriter(tmp_path, "s") as ledger:
        (recent := Recent(ledger)).hear(Status(**fields, valid_until=valid_until(valid_s)).message())
    assert bool(recent.fresh_status()) == shown


async def test_a_worker_rests_for_the_time_that_it_has_overspent(monkeypatch):
    def spin():
        until_s = time.thread_time() + 0.02
        while time.thread_time() < until_s:
            pass

    monkeypatch.setattr(worker, "_BURST_S", 0)
    rationed, started_s = worker.Worker("test", lambda: 0.1), time.monotonic()
    for _ in range(3):
        await rationed.run(spin)
    await rationed.close()
    assert time.monotonic() - started_s >= 0.39
