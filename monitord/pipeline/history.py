"""Epochs and their places in files, read back from the ledger."""

from pathlib import Path

from monitord.detect.base import Criterion
from monitord.pipeline.criteria import load_criterion
from monitord.record.ledger import Ledger
from monitord.record.messages import Message, record_id
from monitord.stream.blocks import Format, Resume
from monitord.stream.epoch import Anchor, Epoch
from monitord.stream.times import from_iso


def epoch_id(ledger_id: str, source: str, number: int) -> str:
    return record_id(ledger_id, source, number)


def anchor_of(time: str | None, steady_s: float, frame: int = 0) -> Anchor:
    return Anchor(frame, from_iso(time), round(steady_s * 1e6) * 1000)


def stored_epoch(ledger: Ledger, start: Message) -> Epoch:
    """The epoch that this `epoch` record began, with its anchors so far."""
    source, number = start["source"], start["epoch"]
    anchors = [anchor_of(start["time"], start["steady_s"])]
    for step in ledger.select("clock", source=source, after_seq=start["seq"]):
        if step["epoch"] != number:
            break
        anchors.append(anchor_of(step["time"], step["steady_s"], step["frame"]))
    anchors.sort(key=lambda anchor: anchor.frame)
    return Epoch(source, number, Format.from_json(start["format"]), anchors, start["station"])


def stored_criteria(data_dir: Path, start: Message) -> list[Criterion]:
    return [load_criterion(data_dir, entry["sha256"]) for entry in start["criteria"].values()]


def resume_point(ledger: Ledger, source: str, epoch: int, frame: int) -> Resume | None:
    """The place in the source's files that this frame of this epoch came from."""
    inputs = ledger.select("input", source=source)
    reached = [entry for entry in inputs if (entry["epoch"], entry["frame"]) <= (epoch, frame)]
    if not reached:
        return None
    last = reached[-1]
    done = frozenset(entry["file"] for entry in reached) - {last["file"]}
    return Resume(done, last["file"], last["file_frame"] + frame - last["frame"])
