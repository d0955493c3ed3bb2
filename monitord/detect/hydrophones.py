"""Several hydrophones as one sensor: a sound that many hear is one call, with a bearing."""

from dataclasses import dataclass, field, replace
from itertools import combinations
from math import dist

from monitord.detect.base import Call, Criterion, Detector, Findings
from monitord.detect.bearings import BearingFinder
from monitord.detect.spec import ArraySettings
from monitord.detect.trail import Trail
from monitord.errors import UsageError
from monitord.stream.blocks import Block, Format

UNKNOWN_TRAVEL_S = 0.1
"""Without geometry, the elements are taken to lie within 150 m of each other."""
MAX_APERTURE_M = 10_000

_REACH_S = 3.0
_MAX_BEARING_S = 20.0
# A group holds chains of up to three linked calls. From the seventh of a chain on, calls join only within
# a cell of the frame grid. So however long a chorus lasts, no decision rests on more than a few links,
# and any span can be replayed.
_GROUP_DEPTH = 3
_LAST_DEPTH = 7


def with_array(criterion: Criterion, fmt: Format, array: ArraySettings) -> Criterion:
    """The criterion of a per-channel detector, with how its channels are joined."""
    elements = array.elements_m
    travel_s = UNKNOWN_TRAVEL_S
    if elements is not None:
        if len(elements) != fmt.channels:
            raise UsageError(f"elements_m lists {len(elements)} hydrophones for {fmt.channels} channels")
        aperture_m = max(dist(*pair) for pair in combinations(elements, 2))
        if aperture_m > MAX_APERTURE_M:
            raise UsageError(f"elements_m spans {aperture_m:g} m; the limit is {MAX_APERTURE_M:,} m")
        travel_s = round(aperture_m / array.sound_speed_m_s, 6)
    hydrophones = {
        "version": 1,
        "elements_m": [list(element) for element in elements] if elements else None,
        "sound_speed_m_s": array.sound_speed_m_s,
        "travel_s": travel_s,
    }
    return replace(criterion, settings={**criterion.settings, "hydrophones": hydrophones})


@dataclass
class _Group:
    """The calls of one sound. No call whose frame is `open_until` or later can join."""

    calls: list[Call] = field(default_factory=list)
    open_until: int = 0


@dataclass(frozen=True)
class _Link:
    call: Call
    group: _Group
    depth: int
    open_until: int
    leads_cell: int | None

    @property
    def takes_more(self) -> bool:
        return self.depth % _GROUP_DEPTH != 0 and self.depth < _LAST_DEPTH


class HydrophoneArray(Detector):
    """Joins the calls of a per-channel detector. Its tallies pass through, since no match is dropped."""

    def __init__(self, detector: Detector) -> None:
        super().__init__(detector.criterion, detector.format, detector.settled_frame)
        fmt, settings = self.format, self.criterion.settings
        array = settings["hydrophones"]
        self._detector = detector
        self._travel = fmt.frames(array["travel_s"]) + 1
        self._reach = max(fmt.frames(_REACH_S), detector.min_frames // 2) + self._travel
        self._finder = array["elements_m"] and BearingFinder(
            array["elements_m"], array["sound_speed_m_s"], settings["band_hz"], float(fmt.rate_hz)
        )
        self._history = self._finder.before_frames + self._reach if self._finder else 0
        self._trail = Trail()
        self._received_frame = self.settled_frame
        self._unsorted: list[Call] = []
        self._links: list[_Link] = []
        self._groups: list[_Group] = []
        self.min_frames = detector.min_frames
        linked_frames = (_LAST_DEPTH + _GROUP_DEPTH - 1) * self._reach
        self.lead_in_frames = max(detector.lead_in_frames + linked_frames, self._history)

    def push(self, block: Block) -> Findings:
        self._received_frame = block.end_frame
        if self._finder:
            self._trail.add(block)
        return self._join(self._detector.push(block), ended=False)

    def flush(self) -> Findings:
        return self._join(self._detector.flush(), ended=True)

    def _join(self, found: Findings, ended: bool) -> Findings:
        settled = self._detector.settled_frame
        self._unsorted += found.calls
        self._unsorted.sort(key=lambda call: (call.frame, -call.end_frame, call.channel))
        while self._unsorted and (ended or self._unsorted[0].frame < settled):
            self._link(self._unsorted.pop(0))
        calls, waiting = [], []
        for group in self._groups:
            if ended or (group.open_until <= settled and self._has_samples(group)):
                calls.append(self._one_call(group.calls))
            else:
                waiting.append(group)
        self._groups = waiting
        self.settled_frame = min([settled, *(group.calls[0].frame for group in waiting)])
        self._trail.forget(self.settled_frame - self._history)
        return Findings(calls, found.tallies)

    def _link(self, call: Call) -> None:
        self._links = [link for link in self._links if call.frame < link.open_until]
        earlier = [link for link in self._links if self._same_sound(link.call, call)]
        if hosts := [link for link in earlier if link.takes_more]:
            host = min(hosts, key=lambda link: (link.depth, abs(link.call.start_frame - call.start_frame)))
            group, depth = host.group, host.depth + 1
        else:
            depth = min(max((link.depth for link in earlier), default=0) + 1, _LAST_DEPTH)
            cell = call.frame // self._reach
            leaders = (link for link in earlier if link.leads_cell == cell)
            group = next((link.group for link in leaders), _Group())
        leads_cell = call.frame // self._reach if depth == _LAST_DEPTH and not group.calls else None
        if not group.calls:
            self._groups.append(group)
        # A detector has searched to a call's end before it reports it, so this seldom adds any wait.
        open_until = max(
            call.end_frame - self.min_frames // 4,
            call.frame + self._travel + (call.end_frame - call.start_frame) // 4,
        )
        link = _Link(call, group, depth, min(open_until, call.frame + self._reach), leads_cell)
        self._links.append(link)
        group.calls.append(call)
        group.open_until = max(group.open_until, link.open_until)

    def _same_sound(self, one: Call, other: Call) -> bool:
        """They share some band, and half of the shorter one's time once travel is allowed for."""
        shared = min(one.end_frame, other.end_frame) - max(one.start_frame, other.start_frame)
        shorter = min(one.end_frame - one.start_frame, other.end_frame - other.start_frame)
        return (
            one.channel != other.channel
            and shared + self._travel >= shorter / 2
            and max(one.low_hz, other.low_hz) <= min(one.high_hz, other.high_hz)
        )

    def _span(self, call: Call) -> tuple[int, int]:
        """The frames that a call's bearing is taken from."""
        start = max(call.start_frame, call.frame - self._reach)
        return start, min(call.end_frame, start + self.format.frames(_MAX_BEARING_S))

    def _has_samples(self, group: _Group) -> bool:
        if not self._finder:
            return True
        return self._span(_best(group.calls))[1] + self._finder.after_frames <= self._received_frame

    def _one_call(self, calls: list[Call]) -> Call:
        best = _best(calls)
        details = {**best.details, "channels": sorted({call.channel for call in calls})}
        if self._finder and not best.set_aside:
            start, end = self._span(best)
            first = max(start - self._finder.before_frames, self._trail.start_frame)
            samples = self._trail.read(first, end + self._finder.after_frames)
            band_hz = best.low_hz, best.high_hz
            if bearing := self._finder.find(samples, start - first, end - first, band_hz):
                details |= vars(bearing)
        # The best channel may have heard only the loudest part of the sound.
        alike = [call for call in calls if call.set_aside == best.set_aside]
        return replace(
            best,
            start_frame=min(call.start_frame for call in alike),
            end_frame=max(call.end_frame for call in alike),
            matches=sum(call.matches for call in calls),
            details=details,
        )


def _best(calls: list[Call]) -> Call:
    """An alert outranks a call set aside. Scores are rounded so that all machines pick the same channel."""
    return max(
        calls, key=lambda call: (not call.set_aside, round(call.score, 3), call.matches, -call.channel)
    )
