from types import SimpleNamespace

import pytest

from monitord.record.ledger import LedgerWriter
from tests.reports.logs import NASTY, fix, operate
from tests.support import monitord
from tests.watches import Watch, files, record, sea

RATE = 250


@pytest.fixture(scope="session")
def logged(tmp_path_factory):
    """Two files a minute apart, with 30 dead seconds, five calls, and an operator's records."""
    folder = tmp_path_factory.mktemp("logged")
    first = sea(300, calls=[40, 100, 160], rate=RATE)
    first[200 * RATE : 230 * RATE] = 0
    paths = [
        record(folder, first, rate=RATE),
        record(folder, sea(120, calls=[40, 70], rate=RATE, seed=1), 360, RATE),
    ]
    place = {"placement": {"latitude": 41.0, "longitude": -71.0}, "calibration": {"end_to_end_db": 170}}
    watch = Watch(folder, {**files(*paths), **place}, mitigation={"profile": "us-seismic"})
    assert monitord("run", watch.config).code == 0
    calls = watch.records("detection")
    assert len(calls) == 5
    with LedgerWriter(watch.data_dir, "test") as ledger:
        ledger.append(fix(at_s, 41 + at_s / 1e5, -71.0) for at_s in range(0, 480, 30))
        operate(ledger, 5, action="sign_on")
        operate(ledger, 45, verdict="confirm", target=calls[0]["id"], note="@SUM(A1);=1+1")
        operate(ledger, 105, verdict="reject", target=calls[1]["id"])
        operate(ledger, 250, action="soft_start", note="-2+3")
        operate(ledger, 290, action="stop")
        operate(ledger, 435, verdict="relabel", target=calls[4]["id"], species=NASTY)
    return SimpleNamespace(dir=watch.data_dir, paths=paths, calls=calls, watch=watch)
