"""The templates. Whatever goes into one is escaped, so an operator's text stays text."""

from base64 import b64encode
from math import floor
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from monitord.offline.reports.period import duration
from monitord.text import printable

TEMPLATES = Path(__file__).with_name("templates")


def _data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def _number(value: float | None, places: int = 0) -> str:
    return "–" if value is None else f"{value:,.{places}f}"


def _percent(share: float) -> str:
    """Rounded down, so that a watch with a gap never shows 100 %."""
    return f"{floor(share * 1000 + 1e-3) / 10:g} %"


def _stamp(iso: str | None) -> str:
    return iso[:19].replace("T", " ") if iso else "–"


_environment = Environment(
    loader=FileSystemLoader(TEMPLATES),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_environment.filters.update(
    duration=duration, data_uri=_data_uri, number=_number, percent=_percent, stamp=_stamp
)


def render(template: str, **values: object) -> str:
    return _environment.get_template(template).render(values)
