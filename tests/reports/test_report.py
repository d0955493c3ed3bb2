"""`monitord report`."""

import html
import re
import shutil
import sqlite3
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitord.stream.intervals import intersect, subtract, total, union
from tests.reports.logs import NASTY
from tests.support import monitord
from tests.watches import Watch, files, record, sea


def words(page):
    """What a reader sees."""
    body = re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", page)
    return " ".join(html.unescape(body).split())


@pytest.fixture(scope="module")
def page(logged):
    outcome = monitord("report", logged.dir, "-o", "-", "--replay")
    assert outcome.code == 0
    return outcome.out


@pytest.mark.parametrize(
    "fact",
    [
        "2026-05-01 12:00:00 to 2026-05-01 12:08:00 UTC",
        "Listening 81.2 %",
        "towed fin-20hz fin whale 14 to 35 6 min 30 s",
        "2026-05-01 12:03:20 30 s towed dead all",
        "2026-05-01 12:05:00 1 min 00 s towed missing file all",
        "Detections: 5, of which 2 confirmed, 1 rejected and 2 unreviewed",
        "reject fin whale at 12:01:40",
        "Soft start: 40 s",
        "1 start or power-up without clearance",
        "Acoustic only",
        "Audit Passed",
        "an exhaustive replay finds the same 5 calls",
    ],
)
def test_the_report_states(page, fact):
    assert fact in words(page)


def test_it_needs_no_other_file_and_has_its_pictures(page):
    links = re.findall(r'(?:src|href)="([^;"]*)', page)
    assert set(links) == {"data:image/png", "data:image/svg+xml"}
    alts = re.findall(r'<img[^>]* alt="(\w+)', page)
    assert alts == ["Level", "Sound", "Sound", "The"]


def test_an_operators_text_stays_text(page):
    assert "<script" not in page
    assert words(page).count(NASTY) >= 8


def test_a_days_report_is_named_for_the_day_and_counts_time_off_watch_as_unheard(logged, tmp_path):
    outcome = monitord("report", logged.dir, "--day", "2026-05-01", "-o", f"{tmp_path}/daily/")
    assert outcome.out == f"{tmp_path}/daily/test-2026-05-01.html\n"
    text = words((tmp_path / "daily" / "test-2026-05-01.html").read_text())
    assert "Listening 0.4 %" in text
    assert "For 23 h 52 min there is no certificate and no gap" in text


def test_a_period_begins_with_who_was_on_watch_and_what_was_firing(logged):
    text = words(monitord("report", logged.dir, "--since", "2026-05-01T12:04:30", "-o", "-").out)
    assert "Someone was on watch for 100 %" in text
    assert "Soft start: 20 s" in text


def test_a_day_with_no_watch_has_a_report_that_says_so(logged, tmp_path):
    before = datetime.now(UTC)
    outcome = monitord("report", logged.dir, "--day", "yesterday", "-o", tmp_path)
    [path] = tmp_path.iterdir()
    assert path.name in {f"test-{now - timedelta(1):%Y-%m-%d}.html" for now in (before, datetime.now(UTC))}
    assert outcome.code == 0
    for text in map(
        words, (path.read_text(), monitord("report", logged.dir, "--last", "24h", "-o", "-").out)
    ):
        assert "(24 h 00 min)" in text
        assert "Nothing was searched in this period" in text
        assert "Passed" not in text


def test_an_edited_ledger_fails_in_the_report_and_in_the_exit_status(logged, tmp_path):
    copy = shutil.copytree(logged.dir, tmp_path / "copy")
    with sqlite3.connect(copy / "ledger.sqlite") as db:
        db.execute("DELETE FROM records WHERE id = ?", [logged.calls[2]["id"]])
    db.close()
    outcome = monitord("report", copy, "-o", "-")
    assert outcome.code == 1
    assert "Audit Failed" in words(outcome.out)
    assert "was removed" in outcome.err


def test_samples_that_are_gone_cost_only_the_pictures(tmp_path):
    watch = Watch(
        tmp_path, files(record(tmp_path, sea(70, [30], rate=250), rate=250)), hearing={"enabled": False}
    )
    assert monitord("run", watch.config).code == 0
    shutil.rmtree(watch.data_dir / "archive")
    text = words(monitord("report", watch.data_dir, "-o", "-").out)
    for fact in ("Listening 100 %", "no longer kept", "No mitigation rules", "No calibrated source"):
        assert fact in text


spans = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=6)


@given(spans, spans)
def test_sets_of_time_agree_with_sets_of_seconds(first, second):
    def whole(intervals):
        return {second for start, end in intervals for second in range(int(start), int(end))}

    one, other = union(first), union(second)
    assert total(one) == len(whole(first))
    assert whole(intersect(one, other)) == whole(first) & whole(second)
    assert whole(subtract(one, other)) == whole(first) - whole(second)
