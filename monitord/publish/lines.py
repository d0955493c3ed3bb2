"""A message as one line that a person can read."""

from monitord.record.messages import Message, time_of
from monitord.text import printable

BOOKKEEPING = frozenset(
    {
        "certificate",
        "clock",
        "epoch",
        "fix",
        "hearing",
        "input",
        "past_status",
        "removal",
        "seal",
        "set_aside",
    }
)
"""Types that matter to an audit, and would bury the alerts on a screen."""

_ENVELOPE = {"type", "schema", "station", "ledger_id", "id", "seq", "recorded", "steady_s", "time", "late"}


def describe(message: Message) -> str:
    when = time_of(message) or message.get("recorded")
    stamp = f"{when[:19].replace('T', ' ')}Z" if isinstance(when, str) else "-"
    try:
        parts = _parts(message)
    except (KeyError, TypeError, ValueError):
        parts = _fields(message)
    if message.get("late"):
        parts.append("late")
    if message.get("seq", 0) is None and not (message.get("offline") or message.get("local")):
        parts.append("not stored")
    line = f"{stamp}  {message.get('station') or '-'}  {message['type']:<9}  {', '.join(filter(None, parts))}"
    return printable(line)


def _parts(m: Message) -> list[str]:
    match m["type"]:
        case "detection" | "set_aside":
            heard = [f"{m['source']} channel {m['channel']}", f"{m['low_hz']:.0f}-{m['high_hz']:.0f} Hz"]
            score = f"score {m['score']:.2f} ({m['assurance']})"
            return [m["species"], m.get("whistle_type", ""), *_place(m), *heard, score, m.get("reason", "")]
        case "encounter":
            return [f"{m['species']} {m['phase']}", f"{m['calls']} call{'s' * (m['calls'] != 1)}", *_place(m)]
        case "status":
            return [m["state"].upper(), m["reason"], *m.get("prompts", [])]
        case "past_status":
            return [f"was {m['state']}", m["reason"]]
        case "gap":
            return [f"{m['source']} {_channels(m['channels'])}", m["cause"], _extent(m), m["detail"]]
        case "alarm":
            return [f"{m['name']} {'RAISED' if m['active'] else 'ended'}", m["detail"]]
        case "review" | "operation":
            what = m.get("verdict") or m["action"].replace("_", " ")
            distance = "" if m["range_m"] is None else f"{m['range_m']:.0f} m"
            return [f"{m['operator']}: {what}", m["species"], distance, m["note"]]
        case "heartbeat":
            return [f"seq {m['seq']}", f"lag {m['lag_s']:.1f} s", *m["alarms"]]
    return _fields(m)


def _fields(message: Message) -> list[str]:
    shown = (item for item in message.items() if item[0] not in _ENVELOPE)
    return [f"{key} {value}" for key, value in shown if isinstance(value, str | int | float)][:8]


def _place(m: Message) -> list[str]:
    parts = []
    if m.get("position_m") is not None:
        parts.append(f"{m['position_m'] / 1000:.2f} km along the cable")
    if m.get("bearing_deg") is not None:
        parts.append(
            f"bearing {m['bearing_deg']:.0f} deg{' or its mirror' * bool(m.get('bearing_ambiguous'))}"
        )
    if m.get("latitude") is not None:
        parts.append(f"at {m['latitude']:.4f} {m['longitude']:.4f}")
    return parts


def _channels(channels: list[int] | None) -> str:
    if channels is None:
        return "all channels"
    if len(channels) > 8:
        return f"{len(channels)} channels"
    return f"channel{'s' * (len(channels) != 1)} {' '.join(map(str, channels))}"


def _extent(gap: Message) -> str:
    if gap["open"]:
        return "OPEN"
    return (
        "closed"
        if gap["steady_end_s"] is None
        else f"closed after {gap['steady_end_s'] - gap['steady_s']:.1f} s"
    )
