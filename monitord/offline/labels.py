"""Label tables: monitord's own CSV, Raven selection tables and Audacity label tracks."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from unicodedata import normalize

from charset_normalizer import from_bytes

from monitord.errors import InputError

MAX_TABLE_BYTES = 200_000_000

# Headings in lower case without spaces or punctuation. The first that a table has is used.
_HEADINGS = {
    "start_s": ("starts", "begintimes"),
    "end_s": ("ends", "endtimes"),
    "low_hz": ("lowhz", "lowfreqhz"),
    "high_hz": ("highhz", "highfreqhz"),
    "offset_s": ("fileoffsets",),
    "position_m": ("positionm",),
    "offset_m": ("offsetm",),
    "bearing_deg": ("bearingdeg",),
    "file": ("file", "beginfile", "beginpath"),
    "origin": ("beginpath",),
    "label": ("label", "annotation", "species", "class", "classification", "calltype", "soundtype", "tags"),
    "session": ("session",),
    "selection": ("selection",),
    "view": ("view",),
}
_NUMBERS = ("start_s", "end_s", "low_hz", "high_hz", "offset_s")
PLACE_FIELDS = ("position_m", "offset_m", "bearing_deg")
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_AUDACITY_LINE = re.compile(r'"?\d[\d.,eE+-]*"?\t"?\d')
_TABLE_SUFFIX = re.compile(r"(\.Table\.?\d+)?(\.selections|\.audacity|[ ._-]labels?([ ._-]model)?)?$", re.I)
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=\D?\d)(\d*|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+)([{mark}]\d*)?(e[+-]?\d\d?)?", re.I
    )
    for mark, group in (".,", ",.")
}

Row = tuple[int, dict[str, str]]
"""A line number, and that line's cells by field."""


@dataclass(frozen=True)
class Label:
    """One sound, or with no times a remark on the whole recording."""

    file: str
    """The recording as the table names it, or else as the table's own name implies."""
    start_s: float | None
    end_s: float | None
    low_hz: float | None
    high_hz: float | None
    label: str
    session: str
    model_labelled: bool
    """A model made it, not a person: the table's name holds the word "model"."""
    table: Path
    origin: str = ""
    """Where Raven had the recording. Its folders tell apart recordings of one name."""
    position_m: float | None = None
    """Along a cable, of its nearest point to the animal."""
    offset_m: float | None = None
    bearing_deg: float | None = None
    """Clockwise from the array's forward axis."""

    @property
    def has_place(self) -> bool:
        return self.position_m is not None or self.bearing_deg is not None

    @property
    def path(self) -> Path:
        """The recording, if it lies where the table says."""
        return self.table.parent / self.file


def read_labels(path: Path | str, label_column: str | None = None) -> list[Label]:
    """Every label of a table, with times from the start of its own recording."""
    path = Path(path)
    try:
        lines = _text(path).splitlines(keepends=True)
        first = next((line for line in lines if line.strip()), None)
        if first is None:
            return []
        audacity = _AUDACITY_LINE.match(first)
        return _labels(path, _audacity_rows(lines) if audacity else _table_rows(lines, label_column))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error


def by_recording(labels: Iterable[Label], recordings: Sequence[Path]) -> dict[Path, list[Label]]:
    """Each recording's labels. It may have moved, or changed its extension, since it was labelled."""
    in_place = {path.resolve(): path for path in recordings}
    named: dict[str, list[Path]] = defaultdict(list)
    for path in recordings:
        named[path.stem.casefold()].append(path)
    groups: dict[tuple[Path, str], list[Label]] = defaultdict(list)
    for label in labels:
        groups[label.path, label.origin].append(label)
    found: dict[Path, list[Label]] = {path: [] for path in recordings}
    for (path, origin), group in groups.items():
        if path.resolve() in in_place:
            found[in_place[path.resolve()]] += group
        elif not path.exists():
            alike = named[path.name.casefold()] or named[path.stem.casefold()]
            alike = [other for other in alike if other.name == path.name] or alike
            shared = [_shared_parts(other, origin or group[0].file) for other in alike]
            alike = [other for other, count in zip(alike, shared, strict=True) if count == max(shared)]
            if len(alike) > 1:
                raise InputError(f"{group[0].table}: {group[0].file} could be {alike[0]} or {alike[1]}")
            if alike:
                found[alike[0]] += group
    return found


def _shared_parts(recording: Path, named: str) -> int:
    """How many of their last folders and names are the same."""
    same = map(str.__eq__, recording.absolute().parts[::-1], PureWindowsPath(named).parts[::-1])
    return [*same, False].index(False)


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise ValueError(f"larger than the limit of {MAX_TABLE_BYTES // 10**6} MB for a label table")
    match = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise ValueError("not a text file; save the labels as CSV in UTF-8")
    return str(match)


def plain_key(text: str) -> str:
    """What headings and labels are compared by: their letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", normalize("NFKC", text).casefold())


def _audacity_rows(lines: list[str]) -> list[Row]:
    rows: list[Row] = []
    for number, line in enumerate(lines, 1):
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter="\t")) or [""]]
        if cells[0] == "\\":
            # Audacity writes -1 for an edge that is not set.
            edges = zip(("low_hz", "high_hz"), cells[1:], strict=False)
            rows[-1][1].update({field: cell for field, cell in edges if not cell.startswith("-")})
        elif any(cells):
            rows.append((number, dict(zip(("start_s", "end_s", "label"), cells, strict=False))))
    return rows


def _header(lines: list[str]) -> tuple[int, str]:
    """The index of the line that names a start column, and the delimiter that shows it."""
    for index, line in enumerate(lines[:50]):
        for delimiter in "\t,;|":
            cells = line.split(delimiter)
            if len(cells) > 1 and any(plain_key(cell) in _HEADINGS["start_s"] for cell in cells):
                return index, delimiter
    raise ValueError(
        "not a label table; it needs the columns file, start_s, end_s and label, "
        "or to be a Raven selection table or an Audacity label track"
    )


def _columns(header: list[str], label_column: str | None) -> dict[str, int]:
    keys = [plain_key(heading) for heading in header]
    headings = _HEADINGS | ({"label": (plain_key(label_column),)} if label_column else {})
    columns = {}
    for field, names in headings.items():
        if name := next((name for name in names if name in keys), None):
            if header.count(header[keys.index(name)]) > 1:
                raise ValueError(f"two columns are named {header[keys.index(name)]!r}")
            columns[field] = keys.index(name)
    if "end_s" not in columns:
        raise ValueError("no column is named end_s or End Time (s)")
    if label_column and "label" not in columns:
        raise ValueError(f"no column is named {label_column!r}; there are {', '.join(header)}")
    return columns


def _table_rows(lines: list[str], label_column: str | None) -> list[Row]:
    skipped, delimiter = _header(lines)
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    header = next(reader)
    columns = _columns(header, label_column)
    rows: list[Row] = []
    for cells in reader:
        number = skipped + reader.line_num
        if any(cell.strip() for cell in cells[len(header) :]):
            raise ValueError(
                f"line {number} has more cells than the header; quote any that hold {delimiter!r}"
            )
        row = {field: cells[index].strip() for field, index in columns.items() if index < len(cells)}
        if any(row.values()) and cells != header and plain_key(cells[0]) != "total":
            if "end_s" not in row or (row.get("file") == "" and "selection" not in row):
                raise ValueError(f"line {number} is not a label: {delimiter.join(cells)[:80]!r}")
            rows.append((number, row))
    return _one_view(rows) if "selection" in columns else rows


def _one_view(rows: list[Row]) -> list[Row]:
    """Raven repeats a selection for each view and channel. A spectrogram's row knows the band."""
    selections: dict[tuple[str | None, ...], Row] = {}
    for number, row in rows:
        key = (row.get("selection"), row.get("file"), row.get("start_s"))
        first, kept = selections.setdefault(key, (number, row))
        better, other = (kept, row) if kept.get("view", "").startswith("Spectrogram") else (row, kept)
        selections[key] = first, other | {field: cell for field, cell in better.items() if cell}
    rows = list(selections.values())
    if len({row.get("file") for _, row in rows}) > 1 and not all(row.get("offset_s") for _, row in rows):
        raise ValueError("its times run across several files; in Raven, add the measurement File Offset (s)")
    return rows


def _number_reader(rows: list[Row]) -> Callable[[str], float | None]:
    """Reads numbers with a decimal point or comma. Where it could be either, the whole table decides."""
    cells = {" ".join(row.get(field, "").split()) for _, row in rows for field in _NUMBERS + PLACE_FIELDS}
    fits = {mark: {cell for cell in cells if pattern.fullmatch(cell)} for mark, pattern in _NUMBER.items()}
    points, commas = len(fits["."] - fits[","]), len(fits[","] - fits["."])
    usual_first = ",." if commas > points else ".,"

    def number(cell: str) -> float | None:
        cell = " ".join(cell.split())
        if cell.casefold() in _BLANKS:
            return None
        marks = [mark for mark in usual_first if cell in fits[mark]]
        if not marks:
            raise ValueError(
                f"{cell!r} is not a number; give seconds, hertz, metres and degrees, with no unit"
            )
        if "," in cell and len(marks) > 1 and bool(points) == bool(commas):
            raise ValueError(f"the comma in {cell!r} could mark decimals or thousands; use a decimal point")
        return float(re.sub(rf"[^\deE{marks[0]}+-]", "", cell).replace(",", "."))

    return number


def _labels(table: Path, rows: list[Row]) -> list[Label]:
    number = _number_reader(rows)
    implied = _TABLE_SUFFIX.sub("", table.stem, count=1)
    model_labelled = "model" in re.split(r"[\W_]+", table.stem.casefold())
    labels = []
    for line, row in rows:
        try:
            start_s, end_s, low_hz, high_hz, offset_s = (number(row.get(field, "")) for field in _NUMBERS)
            _check(start_s, end_s, low_hz, high_hz)
            place = [number(row.get(field, "")) for field in PLACE_FIELDS]
            _check_place(*place)
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from error
        if offset_s is not None and start_s is not None and end_s is not None:
            start_s, end_s = offset_s, round(offset_s + end_s - start_s, 9)
        file = PureWindowsPath(row.get("file") or implied).as_posix()
        text, origin = (row.get("label", ""), row.get("session", "")), row.get("origin", "")
        label = Label(file, start_s, end_s, low_hz, high_hz, *text, model_labelled, table, origin, *place)
        labels.append(label)
    return labels


def _check(start_s: float | None, end_s: float | None, low_hz: float | None, high_hz: float | None) -> None:
    if (start_s is None) != (end_s is None):
        raise ValueError("give both a start and an end, or neither")
    if start_s is not None and end_s is not None and not 0 <= start_s <= end_s:
        raise ValueError(f"it runs from {start_s:g} s to {end_s:g} s")
    if low_hz is not None and high_hz is not None and low_hz > high_hz:
        raise ValueError(f"its band runs from {low_hz:g} Hz down to {high_hz:g} Hz")


def _check_place(position_m: float | None, offset_m: float | None, bearing_deg: float | None) -> None:
    if offset_m is not None and position_m is None:
        raise ValueError("offset_m needs a position_m")
    if offset_m is not None and offset_m < 0:
        raise ValueError(f"offset_m is {offset_m:g}; give the distance from the cable, on either side")
    if bearing_deg is not None and abs(bearing_deg) > 360:
        raise ValueError(f"bearing_deg is {bearing_deg:g}; it lies between -360 and 360")
