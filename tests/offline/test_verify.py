import hashlib
import shutil
import sqlite3

import pytest

from monitord.detect.base import Findings
from monitord.pipeline.search import Search
from monitord.record.certificates import SIGNED, Signer, certificate_hash
from monitord.record.ledger import Ledger, Row, encode
from monitord.stream.health import Faults
from tests.support import monitord
from tests.watches import RATE, Watch, files, record, sea

SECOND_SPAN = "towed, 2026-05-01T12:01:00.000000Z to 2026-05-01T12:02:00.000000Z"


def keep_watch(folder):
    samples = sea(150, [10, 70, 80, 140])
    samples[95 * RATE : 100 * RATE] = 0
    watch = Watch(folder, files(record(folder, samples), record(folder, sea(10, seed=1), 200)))
    assert monitord("run", watch.config).code == 0
    return watch


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return keep_watch(tmp_path_factory.mktemp("watch"))


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original.data_dir, tmp_path / "copy")


def failure(folder, *options):
    outcome = monitord("verify", folder, *options)
    assert outcome.code == 1, outcome.out
    return outcome.out


def sql(folder, *statements):
    connection = sqlite3.connect(folder / "ledger.sqlite")
    with connection:
        for statement in statements:
            connection.execute(statement)
    connection.close()


def forge(folder, change, signer=None):
    """Rewrite the ledger as a careful forger would: no hole in seq, and every row's hash made anew."""
    with Ledger(folder) as ledger:
        messages, digest, previous = change(list(ledger.select())), ledger.ledger_id, None
    connection = sqlite3.connect(folder / "ledger.sqlite")
    with connection:
        connection.execute("DELETE FROM records")
        for seq, message in enumerate(messages, 1):
            message["seq"] = seq
            if signer and message["type"] == "certificate":
                message["previous"], previous = previous and certificate_hash(previous), message
            if signer and message["type"] in SIGNED:
                message.update(signer.sign(message, digest))
            row = Row.following(digest, message, encode(message))
            connection.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            digest = row.hash
        connection.execute("UPDATE meta SET value = ? WHERE key = 'head'", [digest])
    connection.close()


def test_an_honest_watch_passes_in_a_few_lines(original):
    outcome = monitord("verify", original.data_dir, "--key", original.data_dir / "station.pub")
    assert outcome.code == 0
    answer, _, coverage, search = outcome.out.splitlines()
    assert answer.startswith("Did it miss one? No. In the 160.0 s replayed")
    assert coverage.endswith("Gaps: dead 5.0 s, missing file 50.0 s.")
    assert "the same 4 calls" in search
    [verdict] = monitord("verify", original.data_dir, "--json").messages()
    assert (verdict["ok"], verdict["certificates"]) == (True, 4)


def test_a_certificate_holds_the_hash_of_the_recording_and_sums_that_close(original):
    recording = min(original.config.parent.glob("*.wav")).read_bytes()[44:]
    second = original.records("certificate")[1]
    assert second["samples_sha256"] == hashlib.sha256(recording[120 * RATE : 240 * RATE]).hexdigest()
    counts, calls = second["counts"]["fin-20hz"], original.records("detection")[1:3]
    assert second["records"] == sorted(call["id"] for call in calls)
    assert counts["windows"] == counts["discarded"] + counts["scored"] > 0
    assert counts["matched"] - sum(counts["matches_set_aside"].values()) == sum(
        call["matches"] for call in calls
    )
    assert (counts["calls"], counts["alerted"]) == (2, 2)


def test_a_period_is_audited_alone(copy):
    segment = min(copy.rglob("*.wav"))
    segment.write_bytes(segment.read_bytes()[:44] + b"\1\0" + segment.read_bytes()[46:])
    outcome = monitord("verify", copy, "--since", "2026-05-01T12:02:00", "--until", "2026-05-01T12:03:00")
    assert outcome.code == 0
    assert "30.0 s certified" in outcome.out
    failure(copy, "--until", "2026-05-01T12:00:30")


@pytest.mark.parametrize("offset", [24, 44, 60_001, -1])
def test_one_changed_bit_of_a_segment_names_its_span(copy, offset):
    path = sorted(copy.rglob("*.wav"))[1]
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)
    assert SECOND_SPAN in failure(copy)


def test_a_segment_that_is_gone_without_a_record_fails(copy):
    sorted(copy.rglob("*.wav"))[1].unlink()
    assert (
        f"{SECOND_SPAN} (epoch 0, frames 60000 to 120000): the samples from frame 60000 are gone"
        in failure(copy)
    )


@pytest.mark.parametrize(
    "pattern", ["criteria/*/*.npy", "criteria/*/criterion.json", "archive/*/*/stream.json"]
)
def test_a_changed_criterion_or_format_fails(copy, pattern):
    path = min(copy.glob(pattern))
    path.write_bytes(path.read_bytes().replace(b"1", b"2", 1) + b" ")
    failure(copy)


@pytest.mark.parametrize(
    "statements",
    [
        ["UPDATE records SET body = replace(body, 'fin whale', 'sei whale') WHERE seq = {seq}"],
        ["UPDATE records SET body = 'null' WHERE seq = {seq}"],
        ["UPDATE records SET type = 'set_aside' WHERE seq = {seq}"],
        ["DELETE FROM records WHERE seq = {seq}"],
        [
            "UPDATE records SET seq = 0 WHERE seq = {seq}",
            "UPDATE records SET seq = {seq} WHERE seq = {seq} + 1",
            "UPDATE records SET seq = {seq} + 1 WHERE seq = 0",
        ],
    ],
)
def test_an_edited_removed_or_reordered_record_names_its_span(original, copy, statements):
    seq = original.records("detection")[2]["seq"]
    sql(copy, *(statement.format(seq=seq) for statement in statements))
    assert SECOND_SPAN in failure(copy)


def without_third_call(messages):
    call = [message for message in messages if message["type"] == "detection"][2]
    for message in messages:
        if call["id"] in message.get("records", ()):
            message["records"].remove(call["id"])
            message["counts"]["fin-20hz"].update(calls=1, alerted=1)
    return [message for message in messages if message is not call]


def test_a_chain_made_anew_fails_on_the_signatures(copy):
    forge(copy, without_third_call)
    assert "its signature is false" in failure(copy)


def test_a_chain_signed_anew_fails_on_the_pinned_key(original, copy, tmp_path):
    forge(copy, lambda messages: messages, Signer(tmp_path))
    assert monitord("verify", copy).code == 0
    assert "signed by another key" in failure(copy, "--key", original.records("certificate")[0]["public_key"])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (without_third_call, "MISSED a fin-20hz call on channel 0, 20."),
        (lambda all: [m for m in all if m.get("cause") != "dead"], "were dead from frame 95000"),
        (lambda all: [m for m in all if m.get("cause") != "missing file"], "lie in no span and no gap"),
        (
            lambda all: [m for m in all if (m["type"], m.get("start_frame")) != ("certificate", 0)],
            "no certificate",
        ),
    ],
)
def test_even_the_keys_owner_cannot_hide_a_call_or_a_gap(copy, change, expected):
    forge(copy, change, Signer(copy))
    assert expected in failure(copy)


def test_a_cut_off_tail_shows_only_against_a_hash_kept_elsewhere(copy):
    with Ledger(copy) as ledger:
        seq, head = ledger.head()
    assert monitord("verify", copy, "--head", head).code == 0
    sql(copy, f"DELETE FROM records WHERE seq = {seq}")
    assert "removed" in failure(copy)
    forge(copy, lambda messages: messages)
    assert monitord("verify", copy).code == 0
    assert "cut short" in failure(copy, "--head", head)


@pytest.mark.parametrize("fault", ["search", "health"])
def test_a_daemon_that_lost_findings_fails_its_audit(tmp_path, monkeypatch, fault):
    with monkeypatch.context() as broken:
        if fault == "search":
            broken.setattr(Search, "_in_range", lambda _, findings: Findings())
        else:
            broken.setattr(Faults, "push", lambda *_: [])
        watch = keep_watch(tmp_path)
    assert ("MISSED" if fault == "search" else "no gap says so") in failure(watch.data_dir)


def test_bad_arguments(original, tmp_path):
    assert monitord("verify", original.data_dir, "--key", "nonsense").code == 2
    outcome = monitord("verify", tmp_path)
    assert (outcome.code, "holds no ledger.sqlite" in outcome.err) == (1, True)
