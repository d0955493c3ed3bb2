"""`monitord scan`: search recordings for calls."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from monitord.cli.detectors import add_detector_options, add_timing_options, chosen_detectors, chosen_timing
from monitord.cli.output import (
    add_json_flag,
    channel_list,
    print_json,
    print_table,
    progress_bar,
    report_problems,
    to_the_ms,
)
from monitord.cli.workers import add_worker_options
from monitord.offline.cluster import Workers
from monitord.offline.scan import plan_scan
from monitord.offline.splitting import Parallel, task_bytes
from monitord.record.messages import Message


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="recordings, or folders of them")
    add_detector_options(parser)
    add_timing_options(parser)
    add_worker_options(parser)
    parser.add_argument("--set-aside", action="store_true", help="list the calls that were set aside, too")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    detectors, array = chosen_detectors(args)
    work = plan_scan(args.paths, detectors, array, chosen_timing(args))
    counts, rows = Counter[str](), []
    workers = Workers(args.jobs, args.scheduler, task_bytes(run.format for run in work.runs))
    with workers, progress_bar() as bar:
        work.execute = Parallel(workers)
        task = bar.add_task("Searching", total=work.total_s)
        work.on_progress = lambda seconds: bar.update(task, completed=seconds)
        for message in work:
            counts[message["type"]] += 1
            if message["type"] == "set_aside" and not args.set_aside:
                continue
            if args.json:
                print_json(message)
            else:
                rows.append((message["file"], message["start_s"], _row(message)))
    if rows:
        rows.sort(key=lambda row: row[:2])
        header = ["file", "start_s", "end_s", "UTC", "channel", "what", "score", "note"]
        print_table(header, (cells for _, _, cells in rows))
    code = report_problems(work.problems)
    print(
        f"{work.searched_s:,.1f} s read: detections {counts['detection']}, "
        f"set aside {counts['set_aside']}, gaps {counts['gap']}",
        file=sys.stderr,
    )
    return code


def _row(message: Message) -> list[object]:
    place = [
        Path(message["file"]).name,
        f"{message['start_s']:8.2f}",
        None if message["end_s"] is None else f"{message['end_s']:8.2f}",
        to_the_ms(message["start"]),
    ]
    if message["type"] == "gap":
        note = " ".join(filter(None, [*(message["detectors"] or []), message["detail"]]))
        return [*place, channel_list(message["channels"]), f"gap: {message['cause']}", None, note]
    notes = [
        f"set aside: {message['reason']}" if "reason" in message else None,
        None if message["position_m"] is None else f"at {message['position_m']:.0f} m",
        None if message["bearing_deg"] is None else f"bearing {message['bearing_deg']:.0f}°",
        message["whistle_type"],
    ]
    what = f"{message['species']} ({message['detector']})"
    return [*place, message["channel"], what, f"{message['score']:.2f}", ", ".join(filter(None, notes))]
