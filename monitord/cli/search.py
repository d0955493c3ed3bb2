"""`monitord search`: find everything like a clip."""

import argparse
import sys
from pathlib import Path

from monitord.cli.detectors import add_timing_options, chosen_timing
from monitord.cli.output import (
    add_json_flag,
    channel_list,
    print_json,
    print_table,
    progress_bar,
    report_problems,
    to_the_ms,
)
from monitord.cli.period import add_period_arguments, chosen_period
from monitord.cli.ranges import bounded
from monitord.cli.workers import add_worker_options
from monitord.errors import UsageError
from monitord.offline.cluster import Workers
from monitord.offline.search.example import Choice, read_example
from monitord.offline.search.ranking import Options, Search
from monitord.offline.search.tracks import gather
from monitord.offline.splitting import task_bytes
from monitord.record.messages import Message

_number = bounded(float, 0, 10**9)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "example", metavar="EXAMPLE", help="a recording, or the id of a detection in a data_dir"
    )
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a data_dir, recordings or folders"
    )
    example = parser.add_argument_group("example")
    example.add_argument("--start", type=_number, metavar="S", help="seconds into its file (default: 0)")
    example.add_argument("--end", type=_number, metavar="S", help="seconds into its file (default: its end)")
    example.add_argument("--channel", type=int, help="its channel, from 0; every channel is searched")
    example.add_argument(
        "--band", type=_number, nargs=2, metavar=("LOW", "HIGH"), help="in Hz (default: where it stands out)"
    )
    parser.add_argument(
        "--threshold", type=_number, help="the least correlation, up to 1 (default: above steady noise)"
    )
    parser.add_argument("--top", type=bounded(int, 1, 10**9), metavar="N", help="list only the best N")
    index = parser.add_mutually_exclusive_group()
    index.add_argument(
        "--index", type=Path, metavar="DIR", help="keep an index here (default: in a data_dir)"
    )
    index.add_argument("--no-index", action="store_true", help="neither use nor store an index")
    add_period_arguments(parser)
    add_timing_options(parser)
    add_worker_options(parser)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.threshold is not None and not 0 < args.threshold <= 1:
        raise UsageError(f"--threshold must be above 0 and at most 1, not {args.threshold:g}")
    options = Options(args.threshold, *chosen_period(args), args.top, args.index, not args.no_index)
    timing = chosen_timing(args)
    held = gather(args.paths, timing)
    clip = read_example(Choice(args.example, args.start, args.end, args.channel, args.band), held, timing)
    if args.index:
        args.index.mkdir(parents=True, exist_ok=True)
    search = Search(clip, held, options)
    workers = Workers(args.jobs, args.scheduler, task_bytes(track.run.format for track in held.tracks))
    with workers, progress_bar() as bar:
        task = bar.add_task("Searching", total=search.total_s)
        search.run(workers, lambda seconds: bar.update(task, completed=seconds))
    if args.json:
        for message in search.matches():
            print_json(message)
        for gap in search.gaps:
            print_json(gap)
    else:
        _print_tables(search)
    if not search.seconds["searched"] and not search.gaps and not search.problems:
        search.problems.append(
            "nothing was searched: there are no samples" + " in that period" * bool(held.tracks)
        )
    code = report_problems(search.problems)
    print(_summary(search), file=sys.stderr)
    return code


def _summary(search: Search) -> str:
    seconds, (low_hz, high_hz) = search.seconds, search.clip.band_hz
    lines = [
        f"example: {search.clip.seconds:.2f} s, {low_hz:g} to {high_hz:g} Hz; threshold {search.threshold:g}",
        f"{seconds['searched']:,.1f} s searched, {seconds['from_index']:,.1f} s from the index: "
        f"matches {search.count}, gaps {len(search.gaps)}",
    ]
    if seconds["not_stored"]:
        lines.append(
            f"{seconds['not_stored']:,.1f} s could not be indexed: no room, no right to write, or damage"
        )
    return "\n".join(lines)


def _print_tables(search: Search) -> None:
    if search.count:
        header = ["rank", "score", "UTC", "source", "channel", "position_m", "file", "start_s"]
        print_table(header, map(_match_row, search.matches()))
    if search.gaps:
        print("\n" * bool(search.count) + "Not searched:")
        print_table(["from", "to", "source", "channels", "cause", "note"], map(_gap_row, search.gaps))


def _match_row(match: Message) -> list[object]:
    position = None if match["position_m"] is None else f"{match['position_m']:.0f}"
    place = [match["source"], match["channel"], position, Path(match["file"]).name, f"{match['start_s']:.2f}"]
    return [match["rank"], f"{match['score']:.3f}", to_the_ms(match["start"]), *place]


def _gap_row(gap: Message) -> list[object]:
    ends = [to_the_ms(gap[key]) or (gap["file"] and f"{gap[f'{key}_s']} s") for key in ("start", "end")]
    return [*ends, gap["source"], channel_list(gap["channels"]), gap["cause"], gap["detail"]]
