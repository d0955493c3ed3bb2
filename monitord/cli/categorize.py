"""`monitord openwhistle categorize`: sort whistles with ARTwarp, for an expert to correct."""

import argparse
import sys
from pathlib import Path

from monitord.cli.output import add_json_flag, plain, print_json, print_table, progress_bar, report_problems
from monitord.cli.ranges import bounded
from monitord.cli.stages import (
    add_input_options,
    add_whistle_options,
    chosen_inputs,
    chosen_tracker,
    chosen_whistles,
)
from monitord.errors import UsageError
from monitord.offline.openwhistle.inputs import open_inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument(
        "--out", type=Path, default=Path("categories"), metavar="DIR", help="default: categories"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a table there, and any corrections in it"
    )
    add_whistle_options(parser)
    parser.add_argument("--templates", metavar="PATH", help="reference whistles: clips named for their types")
    parser.add_argument(
        "--vigilance", type=bounded(float, 1, 99.9), default=90.0, help="the similarity to pass (default 90)"
    )
    parser.add_argument(
        "--max-categories", type=bounded(int, 0, 10_000), default=100, metavar="N", help="default 100"
    )
    parser.add_argument("--seed", type=bounded(int, 0, 2**32), default=0, help="of the order of the whistles")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from monitord.offline.openwhistle.categories import TABLE, read_templates, sort_whistles, write_catalogue
    from monitord.offline.openwhistle.contours import stored_or_tracked

    if (args.out / TABLE).exists() and not args.overwrite:
        raise UsageError(
            f"{args.out / TABLE} may hold corrections; choose another --out, or give --overwrite"
        )
    inputs, tracker = chosen_inputs(args), chosen_tracker(args)
    templates = read_templates(open_inputs(args.templates)) if args.templates else []
    clips = chosen_whistles(args, inputs)
    with progress_bar() as bar:
        whistles = list(bar.track(stored_or_tracked(clips, tracker), len(clips), description="Tracking"))
        bar.add_task("Sorting", total=None)
        catalogue = sort_whistles(whistles, templates, args.vigilance, args.max_categories, args.seed)
    written, names, sorting = write_catalogue(catalogue, args.out), catalogue.names, catalogue.sorting
    counts = {"whistles": len(whistles), "categories": len(catalogue.categories)}
    counts |= {
        "no_contour": len(whistles) - len(catalogue.contours),
        "no_room": len(catalogue.contours) - len(names),
    }
    agreement = catalogue.agreement()
    rows = [
        {"name": each.name, "whistles": len(each.members), "template": each.template}
        | {"low_hz": round(each.prototype.min()), "high_hz": round(each.prototype.max())}
        for each in catalogue.categories
    ]
    if args.json:
        for index, whistle in enumerate(whistles):
            similarity = round(catalogue.similarities[index], 2) if index in names else None
            print_json(
                {
                    "type": "whistle",
                    **whistle.message(),
                    "category": names.get(index),
                    "similarity": similarity,
                }
            )
        for row in rows:
            print_json({"type": "category", **row})
        state = {"iterations": sorting.iterations, "converged": sorting.converged, "adjusted_rand": agreement}
        print_json({"type": "summary", **counts, **state, "files": list(map(str, written))})
    elif rows:
        print_table(list(rows[0]), [list(row.values()) for row in rows])
    notes = [", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items())]
    notes += ["raise --max-categories to give every contour a category"] * bool(counts["no_room"])
    notes += [f"assignments still changed after {sorting.iterations} passes"] * (not sorting.converged)
    notes += [] if agreement is None else [f"adjusted Rand index with the labels: {agreement:.3f}"]
    print(*map(plain, [*notes, *(f"wrote {path}" for path in written)]), sep="\n", file=sys.stderr)
    return report_problems(inputs.problems)
