"""What the labels say that a detector should hear."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path

from monitord.errors import UsageError
from monitord.offline.evaluate.places import USUAL_TOLERANCE, Geometry
from monitord.offline.labels import Label, plain_key
from monitord.settings import nearest

# What people call each built-in detector's sound, matched against a label's letters and digits.
USUAL_NAMES = {
    "fin-20hz": r"^fin$|^fin20|finwhale|^bp20|^20hz",
    "blue-b": r"^blueb?$|bluewhale|^blueandfin|^bcall",
    "blue-z": r"^abwz|^bluez|zcall",
    "sei-downsweep": r"^sei$|^seidown|seiwhale",
    "right-upcall": r"upcall|^narw|rightwhale",
    "whistle": r"whistle",
}
_DOUBT = r"faint|uncertain|unsure|possible|probable|maybe"
_DENIAL = re.compile(r"(no|non|not)[\W_]", re.I)


@dataclass
class Truth:
    """The labels of one recording."""

    calls: list[Label] = field(default_factory=list)
    ignored: list[Label] = field(default_factory=list)
    """Neither a miss nor a false call can lie in these."""
    untimed: list[Label] = field(default_factory=list)
    """The recording holds the call, but nobody said when."""
    session: str = ""
    model_labelled: bool = False


def tables_beside(recordings: Sequence[Path]) -> list[Path]:
    """labels*.csv in each recording's folder, and text tables named after a recording."""
    tables = {
        table for folder in {path.parent for path in recordings} for table in folder.glob("labels*.csv")
    }
    for path in recordings:
        for pattern in (".txt", ".*selections.txt", ".*Table*.txt", "?label*.txt", ".audacity.txt"):
            tables.update(path.parent.glob(escape(path.stem) + pattern))
    return sorted(tables)


class Choice:
    """Which labels are calls, and which are left out. Names may hold * and ignore case and punctuation."""

    def __init__(
        self, labels: Sequence[Label], preset: str | None, calls: Sequence[str], ignored: Sequence[str]
    ) -> None:
        names = sorted({label.label for label in labels})
        timed = {label.label for label in labels if label.start_s is not None}
        if calls:
            self.calls = _named(names, calls)
        else:
            self.calls = {name for name in names if _usual(name, preset) or (name in timed and not name)}
        doubtful = {name for name in names if re.search(rf"{_DOUBT}|\?", name, re.I)}
        self.ignored = {name for name in doubtful if re.fullmatch(f"({_DOUBT})?", plain_key(name))}
        if not calls:
            self.ignored |= doubtful & self.calls
        self.ignored = (self.ignored - (self.calls if calls else set())) | _named(names, ignored)
        self.calls -= self.ignored
        self.others = timed - self.calls - self.ignored

    def require_calls(self) -> None:
        """For tables that the user named: one kind of label needs no choice, but several do."""
        unknown = {
            name
            for name in self.others
            if not _DENIAL.match(name) and not any(_usual(name, preset) for preset in USUAL_NAMES)
        }
        if self.calls or not unknown:
            return
        if len(unknown) > 1:
            listed = ", ".join(map(repr, sorted(unknown)[:20]))
            raise UsageError(f"say with --label which of these are the detector's calls: {listed}")
        self.calls, self.others = unknown, self.others - unknown

    def truth(self, labels: Sequence[Label]) -> Truth:
        timed, untimed = _split(labels, lambda label: label.start_s is not None)
        calls = _once([label for label in timed if label.label in self.calls])
        # A model's "nothing here" is evidence too.
        counted = [label for label in labels if label.label not in self.others or _DENIAL.match(label.label)]
        return Truth(
            calls=calls,
            ignored=[label for label in labels if label.label in self.ignored],
            untimed=[] if calls else [label for label in untimed if label.label in self.calls],
            session=next((label.session for label in labels if label.session), ""),
            model_labelled=any(label.model_labelled for label in counted),
        )


def _usual(name: str, preset: str | None) -> bool:
    key = re.sub(_DOUBT, "", plain_key(name))
    return preset in USUAL_NAMES and not _DENIAL.match(name) and bool(re.search(USUAL_NAMES[preset], key))


def _named(names: list[str], patterns: Sequence[str]) -> set[str]:
    chosen = set()
    for pattern in patterns:
        key = "*".join(map(plain_key, pattern.split("*")))
        # "fish?" is a doubt about "fish", not another spelling of it.
        found = {
            n for n in names if fnmatchcase(plain_key(n), key) and ("?" in n) <= bool({*"?*"} & {*pattern})
        }
        if "?" in pattern:
            found = {name for name in found if "?" in name}
        if not found:
            hint = f"the nearest is {nearest(pattern, names)!r}" if names else "there are none"
            raise UsageError(f"no label is named {pattern!r}; {hint}")
        chosen |= found
    return chosen


def _split(labels: Sequence[Label], test: Callable[[Label], bool]) -> tuple[list[Label], list[Label]]:
    return [label for label in labels if test(label)], [label for label in labels if not test(label)]


def span(label: Label) -> tuple[float, float]:
    """A label with no times covers its whole recording."""
    return label.start_s or 0.0, float("inf") if label.end_s is None else label.end_s


def _once(calls: list[Label]) -> list[Label]:
    """A call that two tables both mark counts once, with its place if either gives one."""
    kept: list[Label] = []
    near: list[Label] = []
    for call in sorted(calls, key=lambda call: (span(call)[0], -span(call)[1])):
        start_s, end_s = span(call)
        near = [other for other in near if span(other)[1] >= start_s]
        twins = (other for other in near if other.table != call.table and not _are_apart(call, other))
        twin = next((other for other in twins if span(other)[1] >= (start_s + end_s) / 2), None)
        if twin is None:
            kept.append(call)
            near.append(call)
        elif call.has_place and not twin.has_place:
            kept[kept.index(twin)] = near[near.index(twin)] = call
    return kept


def _are_apart(one: Label, other: Label) -> bool:
    """Whether their places show them to be of two animals."""
    errors = ((Geometry().error(one, vars(other), name), name) for name in ("position_m", "bearing_deg"))
    return any((error or 0) > USUAL_TOLERANCE.of(name) for error, name in errors)
