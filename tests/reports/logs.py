"""Records that tests add to a finished watch, and what they read back."""

import csv
import io

from monitord.record.watch_messages import Fix
from monitord.stream.times import from_datetime, to_iso
from monitord.watch.operators import operator_record
from tests.support import monitord
from tests.watches import START

NASTY = '=cmd|"x"!A1 <script>alert(1)</script> $é$'


def moment(at_s):
    return START.timestamp() + at_s, from_datetime(START) + round(at_s * 1e9)


def fix(at_s, latitude, longitude):
    steady_s, time_ns = moment(at_s)
    place = {"latitude": latitude, "longitude": longitude}
    return Fix(id=f"fix{at_s}", steady_s=steady_s, time=to_iso(time_ns), **place).message()


def operate(ledger, at_s, operator=NASTY, **fields):
    return ledger.append([operator_record({"operator": operator, **fields}, ledger, moment(at_s)).message()])[
        0
    ]


def exported(data_dir, *args):
    outcome = monitord("export", data_dir, "--format", *args)
    assert outcome.code == 0, outcome.err
    return outcome.out


def table(text):
    return list(csv.DictReader(io.StringIO(text)))
