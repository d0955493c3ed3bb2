from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitord.detect.presets import lookup, resolve
from monitord.pipeline.search import Search
from monitord.stream.blocks import Format
from tests.watches import RATE, sea

FORMAT = Format(Fraction(RATE), 2, "float32")
CALLS_S = [0.5, 12, 47, 59.6, 81, 118, 150, 178.5]


@pytest.fixture(scope="module")
def watch():
    samples = sea(180, CALLS_S, channels=2)
    samples[20 * RATE : 40 * RATE, 0] = 0
    samples[100 * RATE : 104 * RATE] = np.nan
    criterion = resolve(lookup("fin-20hz"), FORMAT)
    return samples, criterion, search(samples, criterion, [10 * RATE])


def search(samples, criterion, sizes, from_frame=0):
    run, steps = Search(FORMAT, [criterion], from_frame), []
    while run.fed_frame < len(samples):
        steps.append(run.push(samples[run.fed_frame :][: sizes[len(steps) % len(sizes)]]))
    steps.append(run.flush())
    found = [findings for step in steps for _, findings in step.found]
    totals = sum((counts for findings in found for _, counts in findings.tallies), Counter())
    calls = sorted((call for findings in found for call in findings.calls), key=lambda call: call.frame)
    return calls, [fault for step in steps for fault in step.faults], totals


def test_every_call_is_found_and_the_sums_close(watch):
    calls, _, totals = watch[2]
    alerted = [call.start_frame / RATE for call in calls if not call.set_aside]
    assert alerted == pytest.approx(CALLS_S, abs=0.4)
    assert totals["windows"] == totals["discarded"] + totals["scored"]
    assert totals["scored"] >= totals["matched"] > 0
    aside = sum(count for key, count in totals.items() if key.startswith("set_aside:"))
    assert totals["matched"] == sum(call.matches for call in calls) + aside


@settings(max_examples=8)
@given(
    sizes=st.lists(st.integers(1, 30 * RATE), min_size=1, max_size=4).filter(lambda sizes: sum(sizes) > 400)
)
def test_the_whole_pipeline_is_independent_of_block_size(watch, sizes):
    samples, criterion, (calls, faults, totals) = watch
    again = search(samples, criterion, sizes)
    assert again[:2] == (calls, faults)
    assert (again[2]["windows"], again[2]["matched"]) == (totals["windows"], totals["matched"])


@settings(max_examples=8)
@given(from_frame=st.integers(60 * RATE, 179 * RATE))
def test_any_span_replays_from_its_lead_in(watch, from_frame):
    samples, criterion, (calls, _, _) = watch
    later = [call for call in calls if call.frame >= from_frame]
    assert search(samples, criterion, [7001], from_frame)[0] == later
