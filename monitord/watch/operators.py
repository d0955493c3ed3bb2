"""From an operator's request to a record. The console and the command line both come through here."""

import uuid
from typing import Any, get_args, get_type_hints

from monitord.errors import UsageError
from monitord.record.ledger import Ledger
from monitord.record.watch_messages import Operation, Review
from monitord.settings import unknown
from monitord.stream.times import to_iso
from monitord.watch.encounters import extent
from monitord.watch.reviews import is_call

VERDICTS: tuple[str, ...] = get_args(get_type_hints(Review)["verdict"])
ACTIONS: tuple[str, ...] = get_args(get_type_hints(Operation)["action"])
SPECIES = (
    "fin whale",
    "blue whale",
    "sei whale",
    "right whale",
    "humpback whale",
    "minke whale",
    "sperm whale",
    "beaked whale",
    "pilot whale",
    "killer whale",
    "dolphin",
    "harbour porpoise",
    "seal",
    "unidentified whale",
)
"""Offered to the operator. Any other name is taken too, and gets the profile's last rule."""
MAX_RANGE_M = 1_000_000

_LENGTHS = {"operator": 100, "species": 100, "target": 100, "verdict": 100, "action": 100, "note": 2000}
_KEYS = [*_LENGTHS, "range_m", "type"]
_NEEDS = {
    "relabel": "species",
    "range": "range_m",
    "override": "note",
    "heard": "species",
    "sighted": "species",
}
_ABOUT_AN_ANIMAL = ("confirm", "relabel", "range", "heard", "sighted")


def operator_record(request: Any, ledger: Ledger, now: tuple[float, int | None]) -> Review | Operation:
    """`now` is the watch's present, on the steady clock and in UTC nanoseconds."""
    given = _clean(request)
    if "operator" not in given:
        raise UsageError("give the operator's name")
    if ("verdict" in given) == ("action" in given):
        raise UsageError("give either a verdict with its target, or an action")
    key, choices = ("verdict", VERDICTS) if "verdict" in given else ("action", ACTIONS)
    word = given[key]
    if word not in choices:
        raise UsageError(unknown(key, word, choices))
    if (needed := _NEEDS.get(word)) and needed not in given:
        raise UsageError(f"{word} needs {'a note with the reason' if needed == 'note' else needed}")
    if word not in _ABOUT_AN_ANIMAL and (extra := given.keys() & {"species", "range_m"}):
        raise UsageError(f"{word} takes no {' or '.join(sorted(extra))}")
    fields = {"id": uuid.uuid4().hex, "steady_s": now[0], "time": to_iso(now[1]), **given}
    if key == "verdict":
        return Review(**fields, covers=_covers(given.get("target"), ledger))
    if "target" in given:
        raise UsageError(f"{word} takes no target")
    return Operation(**fields)


def _clean(request: Any) -> dict[str, Any]:
    if not isinstance(request, dict):
        raise UsageError("a record is a JSON object")
    given: dict[str, Any] = {}
    for key, value in request.items():
        if key not in _KEYS:
            raise UsageError(unknown("key", key[:40], _KEYS))
        if key == "type" or value is None or value == "":
            continue
        if key == "range_m":
            given[key] = _range_m(value)
        elif text := _text(key, value):
            given[key] = text
    if "species" in given:
        given["species"] = next((n for n in SPECIES if n == given["species"].casefold()), given["species"])
    return given


def _range_m(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= MAX_RANGE_M:
        raise UsageError(f"range_m is a number of metres, from 0 to {MAX_RANGE_M:,}")
    return float(value)


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{key} is text")
    if len(value) > _LENGTHS[key]:
        raise UsageError(f"{key} has {len(value):,} characters; the limit is {_LENGTHS[key]:,}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise UsageError(f"{key} is not valid Unicode") from error
    return value.strip() if key == "note" else " ".join(value.split())


def _covers(target: str | None, ledger: Ledger) -> dict[str, Any] | None:
    if target is None:
        raise UsageError("give the target: the id of a detection, or an encounter_id")
    record = ledger.get(target)
    if record is None:
        raise UsageError(f"the ledger has no detection or encounter with the id {target!r}")
    if is_call(record):
        return None
    if record["type"] != "encounter":
        raise UsageError(f"{target} is a record of type {record['type']}, not a detection or an encounter")
    if record["encounter_id"] != target:
        raise UsageError(f"give that message's encounter_id, {record['encounter_id']}, in place of its id")
    return extent(ledger, record)
