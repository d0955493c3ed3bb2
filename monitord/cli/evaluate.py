"""`monitord evaluate`: score a detector against labels."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from monitord.cli.detectors import add_detector_options, chosen_detectors
from monitord.cli.output import add_json_flag, print_json
from monitord.cli.ranges import bounded
from monitord.cli.scores import print_scores
from monitord.errors import UsageError
from monitord.offline.evaluate.mixing import Mixing
from monitord.offline.evaluate.places import USUAL_TOLERANCE, Tolerance
from monitord.offline.evaluate.scoring import Outcome
from monitord.offline.evaluate.study import Study
from monitord.offline.evaluate.trial import GROUPS, Trial, find_recordings
from monitord.offline.labels import PLACE_FIELDS
from monitord.record.messages import Message

_MIX_RANGE_DB = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def repeated(flag: str, metavar: str, text: str, kind: type = str) -> None:
        parser.add_argument(
            flag, metavar=metavar, type=kind, action="append", default=[], help=f"{text}; repeatable"
        )

    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="recordings, or folders of them")
    add_detector_options(parser)
    repeated(
        "--labels", "TABLE", "a CSV, Raven or Audacity table (default: those beside the recordings)", Path
    )
    repeated("--label", "NAME", "a label that marks the detector's calls (default: its usual names)")
    repeated("--ignore", "NAME", "a label to leave out of the score, besides uncertain and faint ones")
    parser.add_argument("--label-column", metavar="NAME", help="the column that holds the labels")
    repeated("--only", "GLOB", "score only files with such a name")
    repeated("--exclude", "GLOB", "leave out files with such a name")
    parser.add_argument(
        "--by", choices=GROUPS, default="site", help="how to split the figures (default: site)"
    )
    parser.add_argument(
        "--within-m",
        metavar="M",
        type=bounded(float, 1, 1_000_000),
        default=USUAL_TOLERANCE.within_m,
        help="how near a label's position_m an alert must lie (default: %(default)g)",
    )
    parser.add_argument(
        "--within-deg",
        metavar="DEG",
        type=bounded(float, 0.1, 180),
        default=USUAL_TOLERANCE.within_deg,
        help="how near a label's bearing_deg counts as right (default: %(default)g)",
    )
    parser.add_argument("--curve", metavar="PNG", type=Path, help="draw precision-recall curves")
    parser.add_argument("--sheet", metavar="PNG", type=Path, help="draw the misses and false calls")
    repeated("--mix-db", "DB", "score calls mixed into the recordings this far above the noise", float)
    repeated("--mix-calls", "TABLE", "mix in the real calls that this table marks, not synthetic ones", Path)
    repeated("--mix-label", "NAME", "a label that marks those calls")
    parser.add_argument(
        "--mix-from",
        choices=("band", "level_db"),
        default="band",
        help="what --mix-db counts from: the noise in each call's band (default), "
        "or the level that the daemon says it hears 90 %% of the time",
    )
    parser.add_argument(
        "--mix-repeats",
        metavar="N",
        type=bounded(int, 1, 100),
        default=1,
        help="mix fresh calls into each recording this many times, for a surer recall",
    )
    parser.add_argument(
        "--seed", type=bounded(int, 0, 2**32), default=0, help="for mixing and for the bootstrap"
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    _check(args)
    detectors, array = chosen_detectors(args)
    if len(detectors) > 1 and (args.curve or args.sheet or args.label or args.mix_label):
        raise UsageError("--label, --mix-label, --curve and --sheet are for one detector at a time")
    recordings = find_recordings(args.paths, args.only, args.exclude)
    tolerance = Tolerance(args.within_m, args.within_deg)
    for spec in detectors:
        _evaluate(args, Study(Trial(spec, array, tolerance), recordings, args.by))
    return 0


def _evaluate(args: argparse.Namespace, study: Study) -> None:
    study.read_labels(args.labels, args.label, args.ignore, args.label_column)
    if not args.mix_db:
        _report(args, study, study.outcomes(), {})
        return
    draw = study.real_calls(args.mix_calls, args.mix_label, args.label_column) if args.mix_calls else None
    mixers = study.mixers(Mixing(draw or study.example, args.seed, args.mix_repeats, args.mix_from != "band"))
    mixed = {"mixed_calls": "real" if draw else "synthetic", "mixed_from": args.mix_from}
    for above_db in args.mix_db:
        with TemporaryDirectory() as folder:
            outcomes = study.mixed_outcomes(mixers, above_db, Path(folder))
            _report(args, study, outcomes, {"mixed_db": above_db, **mixed})


def _check(args: argparse.Namespace) -> None:
    mixes = args.mix_calls or args.mix_label or args.mix_repeats > 1 or args.mix_from != "band"
    if mixes and not args.mix_db:
        raise UsageError("say with --mix-db how loud the mixed calls are")
    if not all(abs(level) <= _MIX_RANGE_DB for level in args.mix_db):
        raise UsageError(f"--mix-db lies between -{_MIX_RANGE_DB} and {_MIX_RANGE_DB}")
    if args.curve and args.mix_db:
        raise UsageError("--curve is for labelled calls; for mixed ones, repeat --mix-db")
    if args.sheet and len(args.mix_db) > 1:
        raise UsageError("--sheet takes one --mix-db")
    for picture in filter(None, (args.curve, args.sheet)):
        if picture.suffix.lower() not in (".png", ".pdf", ".svg") or not picture.parent.is_dir():
            raise UsageError(f"{picture}: name a .png, .pdf or .svg file in a folder that exists")


def _report(args: argparse.Namespace, study: Study, outcomes: list[Outcome], mixed: Message) -> None:
    results = [result | mixed for result in study.results(outcomes, args.seed)]
    total = results[-1]
    points = study.curve() if args.curve else []
    if args.json:
        for message in (*_errors(study, outcomes), *points, *results):
            print_json(message)
    else:
        print_scores(study.choice, results)
    if args.curve or args.sheet:
        from monitord.offline.evaluate.pictures import draw_curves, draw_sheet

        title = total["detector"] + " (model-labelled)" * total["model_labelled"]
        if args.curve:
            draw_curves(points, total, title, args.curve)
        if args.sheet:
            draw_sheet(outcomes, study.criterion.settings["band_hz"], title, args.sheet)


def _errors(study: Study, outcomes: Sequence[Outcome]) -> Iterator[Message]:
    for recording, outcome in study.with_recordings(outcomes):
        head = {"schema": 1, "file": str(recording.path)}
        for call in outcome.missed:
            yield {"type": "miss", **head, **_fields(vars(call), "label")}
        for found in outcome.false:
            yield {"type": "false_call", **head, **_fields(found, "channel", "score")}
        if placements := outcome.placements:
            for found in outcome.extra:
                yield {"type": "extra_alert", **head, **_fields(found, "channel", "score")}
            for item in placements:
                if item.alert:
                    errors = {key: error for key in PLACE_FIELDS if (error := item.error(key)) is not None}
                    call_fields = _fields(vars(item.call), "label")
                    yield {"type": "placed_call", **head, **call_fields, "errors": errors}


def _fields(sound: Message, *others: str) -> Message:
    fields = {key: sound[key] for key in ("start_s", "end_s", "low_hz", "high_hz", *others)}
    return fields | {key: sound[key] for key in PLACE_FIELDS if sound.get(key) is not None}
