"""A watch written as a script, in minutes, and played to the mitigation state as a daemon would."""

from functools import reduce
from itertools import count
from operator import xor

from monitord.record.messages import Certificate, Detection, EpochStart, Gap, Hearing, SetAside
from monitord.record.watch_messages import Lag, Operation, Review
from monitord.watch.history import History
from monitord.watch.mitigation import Mitigation, Present
from monitord.watch.profile import load_profile

T0 = 1_700_000_040.0
SETTLING_S = 4.0
DETECTORS = {
    "fin-20hz": {"species": "fin whale", "band_hz": [14, 30]},
    "right-upcall": {"species": "right whale", "band_hz": [50, 300]},
    "whistle": {"species": "dolphin", "band_hz": [2000, 22000]},
}


def at(minute):
    return T0 + 60 * minute


def span(source, start, end, epoch=1):
    frames = {"start_frame": 0, "end_frame": 1} if epoch else {"start_frame": None, "end_frame": None}
    times = {"start": None, "end": None, "steady_s": at(start), "steady_end_s": end and at(end)}
    return {"source": source, "epoch": epoch, **frames, **times}


def call_fields(species, start, source="a", seconds=1, score=0.5):
    band = {"low_hz": 1, "high_hz": 2, "score": score, "matches": 1, "assurance": "complete"}
    where = {"detector": "d", "species": species, "channel": 0, "frame": 0}
    return {**span(source, start, start + seconds / 60), **where, **band}


def sentence(body):
    return f"${body}*{reduce(xor, body.encode()):02X}\r\n".encode()


def edited(name, **changes):
    """A built-in profile with some keys of its [hearing] table changed."""
    profile = load_profile(name)
    return profile.model_copy(update={"hearing": profile.hearing.model_copy(update=changes)})


class Script:
    def __init__(
        self, profile="us-seismic", sources=("a",), channels=1, towed=(), detectors=tuple(DETECTORS)
    ):
        self.profile = load_profile(profile) if isinstance(profile, str) else profile
        self.sources, self.channels, self.towed, self.detectors = sources, channels, towed, detectors
        self._events, self._ids, self._epochs = [], count(), {}
        for source in sources:
            self.epoch(0, source)

    def _add(self, known, kind, **fields):
        record = kind(id=f"id{next(self._ids)}", **fields)
        self._events.append((at(known), record.message()))
        return record.id

    def epoch(self, minute, source="a"):
        number = self._epochs[source] = self._epochs.get(source, 0) + 1
        criteria = {name: DETECTORS[name] for name in self.detectors}
        fields = {"format": {"channels": self.channels}, "live": False, "criteria": criteria, "time": None}
        self._add(minute, EpochStart, source=source, epoch=number, steady_s=at(minute), **fields)

    def certify(self, minute, source="a", last=False):
        proof = {"criteria": {}, "samples_sha256": None, "counts": {}, "records": [], "previous": "x"}
        known = minute if last else minute + SETTLING_S / 60
        self._add(
            known, Certificate, **span(source, minute - 1, minute, self._epochs[source]), last=last, **proof
        )

    def gap(self, start, end, cause="dead", source="a", channels=None, detectors=None, epoch=1):
        channels = list(range(self.channels)) if channels is None else channels
        fields = {
            "gap_id": f"gap{next(self._ids)}",
            "channels": channels,
            "cause": cause,
            "detectors": detectors,
        }
        self._add(start, Gap, **span(source, start, None, epoch), open=True, **fields)
        if end is not None:
            self._add(end, Gap, **span(source, start, end, epoch), open=False, **fields)

    def outage(self, start, end, cause="device absent", source="a"):
        """With no cause, the next file simply starts later."""
        if cause:
            self.gap(start, end, cause, source, epoch=None)
        self.certify(start, source, last=True)
        if end is not None:
            self.epoch(end, source)

    def mask(self, start, end, detector, source="a", lost_channels=(), faded=False):
        fields = {"species": "x", "time": None, "level_db": None, "reference": "full scale", "levels_db": []}
        for minute, masked in [(start, True), (end, False)]:
            self._add(
                minute,
                Hearing,
                source=source,
                detector=detector,
                steady_s=at(minute),
                masked=masked and not lost_channels,
                lost_channels=list(lost_channels) * masked,
                faded=faded and masked,
                recall=[],
                **fields,
            )

    def lag(self, start, end):
        for minute, active in [(start, True), (end, False)]:
            self._add(minute, Lag, source="a", steady_s=at(minute), time=None, active=active)

    def call(self, minute, species="fin whale", late_s=SETTLING_S, seconds=1):
        return self._add(minute + late_s / 60, Detection, **call_fields(species, minute, seconds=seconds))

    def set_aside(self, minute, species="fin whale"):
        return self._add(minute, SetAside, **call_fields(species, minute), reason="impulse")

    def review(self, minute, target, verdict, **fields):
        self._add(
            minute,
            Review,
            steady_s=at(minute),
            time=None,
            operator="Op",
            target=target,
            verdict=verdict,
            **fields,
        )

    def do(self, minute, action, operator="Op", **fields):
        return self._add(
            minute, Operation, steady_s=at(minute), time=None, operator=operator, action=action, **fields
        )

    def start(self, find=None, ledger=None):
        history = History(self.profile, self.sources, self.towed, find or ledger.get)
        if ledger:
            history.load(ledger)
        return Mitigation(history, "ledger", ledger and ledger.latest("status"))

    def play(self, minutes, step_s=10.0, ledger=None, restarts=()):
        """The statuses. With a ledger, the state is rebuilt from it after each of those steps."""
        events = sorted(self._events, key=lambda event: event[0])[::-1]
        stored, statuses = {}, []
        mitigation = self.start(stored.get)
        for step in range(round(60 * minutes / step_s) + 1):
            now_s, batch = T0 + step * step_s, []
            while events and events[-1][0] <= now_s + 1e-6:
                batch.append(events.pop()[1])
            for message in ledger.append(batch) if ledger else batch:
                stored[message["id"]] = message = {**message, "seq": message["seq"] or len(stored) + 1}
                mitigation.history.add(message)
            times_s = [now_s]
            if step in restarts:
                # The search resumes a minute back.
                mitigation, times_s = self.start(ledger=ledger), [now_s - 60, now_s]
            presents = [Present(time_s, 0.0, time_s, time_s - SETTLING_S) for time_s in times_s]
            changes = [status.message() for present in presents for status in mitigation.advance(present)]
            statuses += [{**status, "sent_s": now_s} for status in changes]
            if ledger and changes:
                ledger.append(changes)
        return Played(statuses)


class Played(list):
    @property
    def states(self):
        """Each change of state, as (minute, state)."""
        changes = [
            s for s, before in zip(self, [{}, *self], strict=False) if s["state"] != before.get("state")
        ]
        return [(round((status["steady_s"] - T0) / 60, 2), status["state"]) for status in changes]

    def at(self, minute):
        return [status for status in self if status["steady_s"] <= at(minute) + 1e-3][-1]
