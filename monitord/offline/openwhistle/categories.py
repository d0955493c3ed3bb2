"""Sorts whistles into categories, and writes them for an expert to correct in Raven."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import numpy as np

from monitord.detect.pitch import Track
from monitord.errors import InputError, require
from monitord.offline.openwhistle import artwarp
from monitord.offline.openwhistle.clips import Clip
from monitord.offline.openwhistle.contours import Place, Whistle, stored_or_tracked
from monitord.offline.openwhistle.datasets import Row
from monitord.offline.openwhistle.inputs import Inputs
from monitord.offline.openwhistle.pictures import draw_categories
from monitord.offline.reports.selections import RAVEN_PLACE, raven_place, raven_text

TABLE = "categories.selections.txt"
LEAST_S, MOST_S = 0.05, 20.0
"""A contour outside these lengths is left for the expert."""

_BOX_MARGIN_HZ = 300


@dataclass
class Category:
    name: str
    prototype: np.ndarray
    members: list[int]
    template: bool


@dataclass
class Catalogue:
    whistles: Sequence[Whistle]
    contours: dict[int, np.ndarray]
    """Of the whistles that have a usable one, by their index."""
    categories: list[Category]
    similarities: dict[int, float]
    sorting: artwarp.Sorting

    @property
    def names(self) -> dict[int, str]:
        return {index: category.name for category in self.categories for index in category.members}

    def agreement(self) -> float | None:
        """The adjusted Rand index with the labels, if there are any. An unsorted whistle is alone."""
        names = self.names
        pairs = [(w.clip.label, names.get(i, f"\0{i}#")) for i, w in enumerate(self.whistles) if w.clip.label]
        if len({label for label, _ in pairs}) < 2:
            return None
        return require("sklearn.metrics", "openwhistle").adjusted_rand_score(*zip(*pairs, strict=True))


def contour_of(track: Track) -> np.ndarray | None:
    times_s, f0_hz, _ = track.voiced()
    if track.low_confidence or not len(times_s) or not LEAST_S <= times_s[-1] - times_s[0] <= MOST_S:
        return None
    points = round((times_s[-1] - times_s[0]) / artwarp.STEP_S) + 1
    return np.interp(np.linspace(times_s[0], times_s[-1], points), times_s, f0_hz)


def read_templates(inputs: Inputs) -> list[tuple[str, np.ndarray]]:
    """A template is a row with a label, or a clip that is named for its type or lies in a folder that is."""
    if inputs.problems:
        raise InputError("\n".join(inputs.problems))
    clips, root = inputs.by_file(), Path(inputs.name)
    if inputs.kind != "parquet":
        names = (
            file.stem if root in (file, file.parent) else file.parent.name
            for file, _ in (c.place for c in clips)
        )
        clips = [replace(clip, label=name) for clip, name in zip(clips, names, strict=True)]
    templates = []
    for whistle in stored_or_tracked([clip for clip in clips if clip.label]):
        if (contour := contour_of(whistle.track)) is not None:
            templates.append((whistle.clip.label, contour))
        elif inputs.kind != "parquet":
            raise InputError(
                f"{whistle.clip.place[0]}: a template needs a whistle of {LEAST_S:g} to {MOST_S:g} s"
            )
    if not templates:
        raise InputError(f"{inputs.name} holds no whistle with a type")
    return templates


def sort_whistles(
    whistles: Sequence[Whistle],
    templates: Sequence[tuple[str, np.ndarray]] = (),
    vigilance: float = 90.0,
    max_categories: int = 100,
    seed: int = 0,
) -> Catalogue:
    """Templates take the whistles that they match. ARTwarp sorts the rest, largest category first."""
    found = {index: contour_of(whistle.track) for index, whistle in enumerate(whistles)}
    contours = {index: contour for index, contour in found.items() if contour is not None}
    matched = artwarp.match(list(contours.values()), [contour for _, contour in templates], vigilance)
    similarities = dict(zip(contours, matched.similarities.tolist(), strict=True))
    named: dict[str, Category] = {}
    rest = []
    for index, number in zip(contours, matched.categories, strict=True):
        if number < 0:
            rest.append(index)
        else:
            name, template = templates[number]
            named.setdefault(name, Category(name, template, [], template=True)).members.append(index)
    sorting = artwarp.categorize([contours[index] for index in rest], vigilance, max_categories, seed=seed)
    similarities |= zip(rest, sorting.similarities.tolist(), strict=True)
    members = defaultdict(list)
    for index, number in zip(rest, sorting.categories.tolist(), strict=True):
        members[number].append(index)
    members.pop(-1, None)
    taken = {name.casefold() for name, _ in templates}
    names = (
        name for n in range(1, len(members) + len(taken) + 1) if (name := f"C{n:03d}").casefold() not in taken
    )
    largest = sorted(members, key=lambda number: -len(members[number]))
    new = [
        Category(next(names), sorting.prototypes[number], members[number], template=False)
        for number in largest
    ]
    return Catalogue(whistles, contours, [*named.values(), *new], similarities, sorting)


def write_catalogue(catalogue: Catalogue, folder: Path) -> list[Path]:
    """The table, the list of its recordings in the order that Raven must open them, and the drawings."""
    folder.mkdir(parents=True, exist_ok=True)
    places = [whistle.place or _extracted(whistle.clip, folder / "audio") for whistle in catalogue.whistles]
    lengths_s = {place.file: place.file_s for place in places}
    starts_s = dict(zip(lengths_s, accumulate(lengths_s.values(), initial=0.0), strict=False))
    names, lines = catalogue.names, [[*RAVEN_PLACE, "Annotation", "Similarity", "Session"]]
    for index, (whistle, place) in enumerate(zip(catalogue.whistles, places, strict=True)):
        start_s, hz = (
            starts_s[place.file] + place.onset_s,
            catalogue.contours.get(index, np.array([2300, 21700])),
        )
        band_hz = max(round(hz.min()) - _BOX_MARGIN_HZ, 0), round(hz.max()) + _BOX_MARGIN_HZ
        box = (start_s, start_s + whistle.length_s), band_hz, place.file, place.onset_s
        similarity = f"{catalogue.similarities[index]:.1f}" if index in names else ""
        about = raven_text(names.get(index, "")), similarity, raven_text(whistle.clip.session)
        lines.append([*raven_place(index + 1, place.channel or 0, *box), *about])
    table, listed = folder / TABLE, folder / "recordings.list"
    table.write_text("".join("\t".join(line) + "\n" for line in lines), encoding="utf-8", errors="replace")
    listed.write_text("".join(f"{file}\n" for file in lengths_s), encoding="utf-8", errors="replace")
    for old in folder.glob("categories-*.png"):
        old.unlink()
    panels = [(c.name, c.prototype, [catalogue.contours[i] for i in c.members]) for c in catalogue.categories]
    return [table, listed, *draw_categories(panels, artwarp.STEP_S, folder)]


def _extracted(clip: Clip, folder: Path) -> Place:
    """Raven cannot open Parquet, so the row's own file is put beside the table, under the row's name."""
    assert isinstance(clip.audio, Row)
    file = folder.absolute() / clip.audio.name
    folder.mkdir(exist_ok=True)
    file.write_bytes(clip.audio.content())
    return Place(file, clip.start_s, clip.audio.duration_s, clip.channel)
