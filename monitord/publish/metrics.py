"""Prometheus metrics, derived from the same messages that subscribers get."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, Self, get_args, get_type_hints

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from monitord.publish.order import StatusOrder, expired
from monitord.publish.wire import Sink
from monitord.record.messages import Message
from monitord.record.outbox import Outbox
from monitord.record.watch_messages import Status
from monitord.stream.blocks import Cause
from monitord.stream.times import from_iso

STATES = (*get_args(get_type_hints(Status)["state"]), "unknown")


def _family(name: str, meaning: str, labels: str, values: Mapping[Any, float | None]) -> Metric:
    """Keys are label values: a tuple, or one string. A value of None is left out."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"monitord_{name}", meaning, labels=labels.split())
    for key, value in values.items():
        if value is not None:
            family.add_metric([key] if isinstance(key, str) else key, value)
    return family


def _is_deaf(health: Message) -> bool:
    every_channel = sum(health["faulty"].values()) >= (health["channels"] or 0)
    return bool(health["outage"] or health["ended"] or every_channel)


class Metrics:
    """Lives on the event loop, where `render` is called too."""

    content_type = "text/plain; version=0.0.4; charset=utf-8"

    def __init__(self, outbox: Outbox, sinks: Iterable[Sink]) -> None:
        self._outbox = outbox
        self._sinks = list(sinks)
        self._stack = ExitStack()
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(namespace="monitord", registry=self._registry)
        self._seq = outbox.ledger.head()[0]
        self._unstored: set[str] = set()
        self._records: Counter[str] = Counter()
        self._detections: Counter[tuple[str, ...]] = Counter()
        self._set_aside: Counter[tuple[str, ...]] = Counter()
        self._gaps: Counter[tuple[str, ...]] = Counter()
        self._open_gaps: set[str] = set()
        self._alarms = {"ledger"}
        self._hearing: dict[tuple[str, ...], bool] = {}
        self._statuses = StatusOrder()
        self._heartbeat: Message | None = None
        self._heartbeat_s = time.monotonic()

    def __enter__(self) -> Self:
        self._stack.enter_context(self._outbox.listening(self._take))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def _take(self, message: Message) -> None:
        if message["type"] == "heartbeat":
            self._heartbeat, self._heartbeat_s = message, time.monotonic()
            return
        if message["type"] == "status":
            self._statuses.offer(message)
        if "id" in message and self._is_new(message):
            self._count(message)

    def _is_new(self, record: Message) -> bool:
        """A status is repeated, and a record that had to wait for the disk comes twice."""
        key, seq = record["id"], record.get("seq")
        new = key not in self._unstored and (seq is None or seq > self._seq)
        if seq is None:
            self._unstored.add(key)
        else:
            self._unstored.discard(key)
            self._seq = max(self._seq, seq)
        return new

    def _count(self, record: Message) -> None:
        self._records[record["type"]] += 1
        match record["type"]:
            case "epoch":
                # A counter that starts at zero lets increase() see the first call.
                for detector, criterion in record["criteria"].items():
                    self._detections[record["source"], detector, criterion["species"]] += 0
                for cause in get_args(Cause):
                    self._gaps[record["source"], cause] += 0
            case "detection":
                self._detections[record["source"], record["detector"], record["species"]] += 1
            case "set_aside":
                self._set_aside[record["source"], record["detector"]] += 1
            case "gap":
                self._gaps[record["source"], record["cause"]] += record["gap_id"] not in self._open_gaps
                (self._open_gaps.add if record["open"] else self._open_gaps.discard)(record["gap_id"])
            case "alarm":
                self._alarms.add(record["name"])
            case "hearing":
                self._hearing[record["source"], record["detector"]] = record["masked"]

    def collect(self) -> Iterator[Metric]:
        yield from self._of_records()
        yield from self._of_station()
        if self._heartbeat:
            yield from self._of_disk(self._heartbeat)
            yield from self._of_sources(self._heartbeat["sources"])

    def _of_records(self) -> Iterator[Metric]:
        yield _family("records_total", "Records made.", "type", self._records)
        yield _family("detections_total", "Calls alerted.", "source detector species", self._detections)
        yield _family("set_aside_total", "Calls kept and not alerted.", "source detector", self._set_aside)
        yield _family("gaps_total", "Gaps in coverage.", "source cause", self._gaps)
        yield _family("masked", "1 while noise masks a detector.", "source detector", self._hearing)
        yield _family("ledger_seq", "The latest seq in the ledger.", "", {(): self._seq})

    def _of_station(self) -> Iterator[Metric]:
        outbox, sinks = self._outbox, self._sinks
        yield _family("station_info", "The station.", "station", {outbox.station: 1})
        age_s = time.monotonic() - self._heartbeat_s
        yield _family("heartbeat_age_seconds", "Since the last heartbeat.", "", {(): age_s})
        alarms = {name: name in outbox.alarms for name in sorted({*self._alarms, *outbox.alarms})}
        yield _family("alarm", "1 while a fault needs a person.", "name", alarms)
        yield _family("unstored_records", "Records that wait for the disk.", "", {(): len(outbox.unstored)})
        connected = {sink.name: sink.connected for sink in sinks}
        yield _family("sink_connected", "1 while a sink can send.", "sink", connected)
        undelivered = {sink.name: sink.undelivered for sink in sinks}
        yield _family("undelivered_records", "Records that a sink still owes.", "sink", undelivered)
        if status := self._statuses.present:
            now = "unknown" if expired(status) else status["state"]
            yield _family("state", "1 for the mitigation state.", "state", {s: s == now for s in STATES})

    def _of_disk(self, heartbeat: Message) -> Iterator[Metric]:
        days = heartbeat["disk_days"]
        left_s = None if days is None else 86400 * days
        yield _family("disk_free_bytes", "Free space for data_dir.", "", {(): heartbeat["disk_free_bytes"]})
        yield _family("disk_remaining_seconds", "Until retention removes samples.", "", {(): left_s})

    def _of_sources(self, sources: dict[str, Message]) -> Iterator[Metric]:
        for name, meaning, value in [
            ("source_deaf", "1 while no channel of a source is searched.", _is_deaf),
            ("source_ended", "1 once a source has no more to give.", lambda health: health["ended"]),
            ("channels", "Channels of a source.", lambda health: health["channels"]),
            ("lag_seconds", "Samples received and not yet searched.", lambda health: health["lag_s"]),
            ("frames_total", "Frames received.", lambda health: health["frames"]),
            ("malformed_total", "Input messages that were unreadable.", lambda health: health["malformed"]),
            (
                "searched_timestamp_seconds",
                "The time that the search has reached.",
                lambda health: health["searched"] and from_iso(health["searched"]) / 1e9,
            ),
        ]:
            yield _family(name, meaning, "source", {key: value(health) for key, health in sources.items()})
        faulty = {
            (source, cause): health["faulty"].get(cause, 0)
            for source, health in sources.items()
            for cause in get_args(Cause)
        }
        yield _family("faulty_channels", "Channels in an open gap.", "source cause", faulty)
        windows = {
            (source, detector, stage): count
            for source, health in sources.items()
            for detector, counts in health["counts"].items()
            for stage, count in counts.items()
        }
        yield _family(
            "search_total", "The count at each stage of the search.", "source detector stage", windows
        )
