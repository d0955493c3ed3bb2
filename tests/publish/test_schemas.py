import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator, ValidationError

from monitord.publish import wire
from monitord.publish.schemas import message_types, schema, schema_files
from tests.publish.rig import call, heartbeat, status

DOCS = Path(__file__).parents[2] / "docs"


def validate(message):
    rules = schema(message_types()[message["type"]])
    Draft202012Validator.check_schema(rules)
    Draft202012Validator({**rules, "additionalProperties": False}).validate(message)


def test_the_published_schemas_are_current():
    published = {path.name: path.read_text() for path in (DOCS / "schemas").iterdir()}
    assert published == schema_files(), "run: python -m monitord.publish.schemas docs/schemas"


def test_the_manual_lists_every_type_and_its_example_is_valid():
    manual = (DOCS / "messages.md").read_text()
    assert set(re.findall(r"\(schemas/(\w+)\.json\)", manual)) == set(message_types())
    validate(json.loads(re.search(r"```json(.*?)```", manual, re.S)[1]))


async def test_real_messages_fit_and_broken_ones_do_not(outbox):
    detection, clear = await outbox.commit([call(), status("clear")])
    ledger = outbox.ledger
    added = [
        wire.probe(ledger),
        wire.offline_status(ledger, "stopped"),
        json.loads(wire.read_page(ledger, 0, 9)),
    ]
    for message in [wire.late(detection), clear, heartbeat(2), *added]:
        validate(message)
    for broken in [
        {**clear, "state": "fine"},
        {key: detection[key] for key in detection if key != "species"},
    ]:
        with pytest.raises(ValidationError):
            validate(broken)
