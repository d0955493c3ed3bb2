"""A watch that each format version stored still opens whole, verifies and goes on.

`format-1.tar.xz` is a data_dir of 70 s of simulated sea at 200 Hz, signed with a key of zeros: fin pulses at
10 and 64 s, and zeros from 30 to 40 s. Never make it anew: a new format version gets a file of its own.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from monitord.record.ledger import LEDGER_VERSION
from monitord.stream.segments import ARCHIVE_VERSION
from tests.support import monitord
from tests.watches import Watch, files, record, sea, seconds


def write_key_of_zeros(data_dir):
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    (data_dir / "station.key").write_bytes(
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )


def test_format_1(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.xz"), tmp_path, filter="data")
    watch = Watch(tmp_path, files(record(tmp_path, sea(20, [10]), 70)), mitigation={"profile": "us-seismic"})
    with closing(sqlite3.connect(watch.data_dir / "ledger.sqlite")) as ledger:
        assert ledger.execute("PRAGMA user_version").fetchone() == (1,) <= (LEDGER_VERSION,)
    [description] = watch.data_dir.rglob("stream.json")
    assert json.loads(description.read_text())["archive_version"] == 1 <= ARCHIVE_VERSION

    [verdict] = monitord("verify", watch.data_dir, "--json").messages()
    assert (verdict["ok"], verdict["replayed_s"], verdict["gaps_s"]) == (True, 70, {"dead": 10})
    stored = monitord("export", watch.data_dir, "--format", "jsonl").messages()
    assert len(stored) == verdict["records"]
    assert monitord("report", watch.data_dir, "--output", tmp_path / "report.html").code == 0

    write_key_of_zeros(watch.data_dir)
    assert monitord("run", watch.config).code == 0
    assert monitord("verify", watch.data_dir).code == 0
    assert watch.records()[: len(stored)] == stored
    assert [round(seconds(call["start"])) for call in watch.records("detection")] == [10, 64, 80]
