"""A sound card's day, on made-up clocks."""

from fractions import Fraction

import numpy as np
import pytest

from monitord.pipeline.history import stored_epoch
from monitord.pipeline.intake import Intake
from monitord.record.ledger import LedgerWriter
from monitord.stream.blocks import Capture, Format

FORMAT = Format(Fraction(200), 1, "int16")
UTC_NS = 1_780_000_000 * 10**9
HOUR = 3600


def play(tmp_path, seconds, ppm=0, frames=100, steps=None, stalls=None, bursts=None):
    """The records, and the worst error of any capture's time, in UTC and on the steady clock."""
    steps, stalls, bursts = dict(steps or {}), dict(stalls or {}), dict(bursts or {})
    rng, samples = np.random.default_rng(0), np.zeros((frames, 1), np.int16)
    ledger, truths, taken = LedgerWriter(tmp_path, "test"), [], []
    intake = Intake(ledger, "card", True, lambda fmt: [])
    uptime_s, offset_s, held_until_s = 0.0, 0.0, 0.0
    while uptime_s < seconds:
        offset_s += steps.pop(int(uptime_s), 0)
        uptime_s += stalls.pop(int(uptime_s), 0)
        held_until_s = max(held_until_s, uptime_s + bursts.pop(int(uptime_s), 0))
        stamp_s = held_until_s + rng.exponential(0.004)
        truths.append((UTC_NS + round((uptime_s + offset_s) * 1e9), uptime_s))
        capture = Capture(samples, FORMAT, UTC_NS + round((stamp_s + offset_s) * 1e9), round(stamp_s * 1e9))
        for event in intake.admit(capture):
            if records := intake.take(event).records:
                ledger.append([record.message() for record in records])
            if isinstance(event, Capture):
                taken.append((intake.reel.epoch.number, intake.reel.received_frame))
                intake.reel.received_frame += frames
        uptime_s += frames / 200 / (1 + ppm * 1e-6)
    epochs = [stored_epoch(ledger, start) for start in ledger.select("epoch")]
    anchors = [epochs[number].at(frame) for number, frame in taken]
    utc_errors = [(a.time_ns - utc_ns) / 1e9 for a, (utc_ns, _) in zip(anchors, truths, strict=False)]
    steady_errors = [
        (a.steady_ns - UTC_NS) / 1e9 - up_s for a, (_, up_s) in zip(anchors, truths, strict=False)
    ]
    with ledger:
        return list(ledger.select()), np.abs(utc_errors).max(), np.abs(steady_errors).max()


@pytest.mark.parametrize("ppm", [100, -100])
def test_a_day_of_drift_stalls_and_steps_stays_within_50_ms(tmp_path, ppm):
    steps, stalls = {3 * HOUR: 300, 9 * HOUR: -300, 20 * HOUR: -300}, {5 * HOUR: 0.4, 15 * HOUR: 42}
    records, utc_error_s, steady_error_s = play(tmp_path, 24 * HOUR, ppm, 200, steps, stalls)
    assert utc_error_s < 0.05
    assert steady_error_s < 0.05
    clock = [record for record in records if record["type"] == "clock"]
    host = [record["step_s"] for record in clock if record["reason"] == "host clock"]
    assert host == pytest.approx([300, -300, -300], abs=0.05)
    drift_s = sum(record["step_s"] for record in clock if record["reason"] == "drift")
    assert drift_s == pytest.approx(-ppm * 1e-6 * 24 * HOUR, abs=0.1)
    gaps = [record for record in records if record["type"] == "gap" and not record["open"]]
    assert [gap["cause"] for gap in gaps] == ["stream stalled"] * 2
    assert [gap["steady_end_s"] - gap["steady_s"] for gap in gaps] == pytest.approx([0.4, 42], abs=0.05)


def test_samples_that_are_only_delivered_late_keep_their_times(tmp_path):
    records, utc_error_s, _ = play(tmp_path, 120, frames=4, bursts={30: 1.2, 60: 0.3})
    assert utc_error_s < 0.05
    assert [record["type"] for record in records if record["type"] != "clock"] == ["epoch"]


def test_a_loss_too_brief_for_a_gap_is_still_corrected(tmp_path):
    records, utc_error_s, _ = play(tmp_path, 60, frames=4, stalls={30: 0.1})
    assert utc_error_s < 0.05
    assert max(record.get("step_s", 0) for record in records) == pytest.approx(0.1, abs=0.01)
