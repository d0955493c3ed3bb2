"""Calls and faults as records, timed by their epoch."""

from typing import Any

from monitord.detect.base import Call, Criterion
from monitord.record.messages import Detection, Gap, SetAside, record_id
from monitord.stream.blocks import Cause
from monitord.stream.epoch import Epoch
from monitord.stream.health import Fault
from monitord.stream.times import to_iso


def span_fields(epoch: Epoch, start_frame: int, end_frame: int | None) -> dict[str, Any]:
    start = epoch.at(start_frame)
    end = None if end_frame is None else epoch.end_at(end_frame)
    return {
        "source": epoch.source,
        "epoch": epoch.number,
        "start_frame": int(start_frame),
        "end_frame": end and int(end.frame),
        "start": to_iso(start.time_ns),
        "end": to_iso(end.time_ns) if end else None,
        "steady_s": start.steady_ns / 1e9,
        "steady_end_s": end and end.steady_ns / 1e9,
    }


def call_record(epoch: Epoch, criterion: Criterion, call: Call) -> Detection | SetAside:
    fields = {
        "id": record_id(epoch.name, criterion.name, call.channel, call.frame),
        **span_fields(epoch, call.start_frame, call.end_frame),
        "detector": criterion.name,
        "species": criterion.settings["species"],
        "channel": int(call.channel),
        "frame": int(call.frame),
        "low_hz": round(float(call.low_hz), 2),
        "high_hz": round(float(call.high_hz), 2),
        "score": float(call.score),
        "matches": int(call.matches),
        "assurance": "complete" if criterion.kind == "template" else "screened",
        **call.details,
    }
    return SetAside(**fields, reason=call.set_aside) if call.set_aside else Detection(**fields)


def gap_record(epoch: Epoch, fault: Fault, detectors: list[str] | None = None, detail: str = "") -> Gap:
    gap_id = record_id(epoch.name, fault.cause, fault.start_frame, detectors)
    return Gap(
        id=record_id(gap_id, fault.end_frame is None),
        gap_id=gap_id,
        **span_fields(epoch, fault.start_frame, fault.end_frame),
        open=fault.end_frame is None,
        channels=list(fault.channels),
        cause=fault.cause,
        detectors=detectors,
        detail=detail,
    )


def whole_gap(
    epoch: Epoch,
    cause: Cause,
    frames: tuple[int, int | None],
    detectors: list[str] | None = None,
    detail: str = "",
) -> Gap:
    """A gap on every channel."""
    return gap_record(epoch, Fault(cause, tuple(range(epoch.format.channels)), *frames), detectors, detail)
