"""Random histories against a second-by-second oracle that shares nothing with the fold."""

import random
from contextlib import closing

import numpy as np
import pytest

from monitord.record.ledger import LedgerWriter
from tests.watch.scenario import T0, Script

MINUTES = 200
TICKS_PER_S = 10
MINUTE = 60 * TICKS_PER_S
# Minutes, as the rules give them: the pre-watch, and each species' wait.
RULES = {
    "us-seismic": (30, {"fin whale": 30, "right whale": 30, "dolphin": 15}),
    "us-wind": (60, {"fin whale": 30, "right whale": 60, "dolphin": 15}),
    "jncc-seismic": (30, {"fin whale": 20, "right whale": 20, "dolphin": 20}),
    "jncc-piling": (30, {"fin whale": 20, "right whale": 20, "dolphin": 20}),
}


class Sea:
    """Writes a random script, and keeps the truth as plain arrays of tenths of a second."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.profile = rng.choice(list(RULES))
        self.script = Script(self.profile, sources=("a", "b"), channels=4)
        self.lost = {source: np.zeros((MINUTES * MINUTE, 4), bool) for source in "ab"}
        self.calls, self.firing = [], np.zeros(MINUTES * MINUTE, bool)
        for _ in range(rng.randrange(8)):
            self._gap(
                self._tick(),
                rng.choice([3, 30, 48, 49, 51, 52, 600]),
                rng.sample(range(4), rng.randint(1, 4)),
            )
        for _ in range(rng.randrange(3)):
            start, period, length = self._tick(), rng.choice([17, 53, 101]), rng.choice([2, 7, 9])
            for shot in range(rng.randrange(60)):
                self._gap(start + shot * period, length, range(4), "a")
        for fault in rng.sample(["outage", "silence", "mask", "lag"], rng.randrange(3)):
            self._fault(fault, self._tick(), rng.choice([20, 70, 3000]))
        for _ in range(rng.randrange(5)):
            self._call(self._tick(), rng.choice(list(RULES[self.profile][1])))
        if rng.random() < 0.5:
            start, stop = sorted([self._tick(), self._tick()])
            self.script.do(start / MINUTE, "soft_start")
            self.script.do(stop / MINUTE, "stop")
            self.firing[start:stop] = True

    def _tick(self):
        return self.random.randrange(1, (MINUTES - 10) * MINUTE)

    def _gap(self, start, ticks, channels, source=None):
        source = source or self.random.choice("ab")
        self.script.gap(start / MINUTE, (start + ticks) / MINUTE, source=source, channels=list(channels))
        self.lost[source][start : start + ticks, list(channels)] = True

    def _fault(self, fault, start, ticks):
        source, minutes = "b" if fault == "silence" else "a", (start / MINUTE, (start + ticks) / MINUTE)
        if fault == "mask":
            self.script.mask(*minutes, "whistle")
        elif fault == "lag":
            self.script.lag(*minutes)
        else:
            # An epoch's end closes its gaps, so this sea has none across one.
            if self.lost[source][start : start + ticks + 1].any():
                return
            self.script.outage(*minutes, "stream stalled" if fault == "outage" else None, source)
        self.lost[source][start : start + ticks] = True

    def _call(self, tick, species):
        call, rejected = self.script.call(tick / MINUTE, species), np.inf
        if self.random.random() < 0.3:
            rejected = tick + self.random.randrange(200, 9000)
            self.script.review(rejected / MINUTE, call, "reject")
        self.calls.append((tick, species, rejected))

    def may_be_clear(self, grace=0):
        """At each tick: has a whole pre-watch been heard, and a whole wait since each call?"""
        prewatch, waits = RULES[self.profile]
        lost = np.any([channels.sum(axis=1) > 2 for channels in self.lost.values()], axis=0)
        heard = np.concatenate([[0], np.cumsum(~lost)])
        run, restart, brief = 0, 0, np.zeros(len(lost) + 1, int)
        restarts = np.zeros(len(lost), int)
        for tick, is_lost in enumerate(lost.tolist()):
            run = run + 1 if is_lost else 0
            if run >= 50:
                brief[tick - run + 1 : tick + 1] = 0
                restart = max(restart, tick + 1)
            elif is_lost:
                brief[tick] = 1
                if brief[max(tick - MINUTE + 1, 0) : tick + 1].sum() >= MINUTE / 10:
                    restart = tick + 1 + grace
            restarts[tick] = restart
        ticks = np.arange(len(lost))
        allowed = heard[ticks] - heard[np.minimum(restarts, ticks)] >= prewatch * MINUTE
        for start, species, rejected in self.calls:
            end = start + TICKS_PER_S
            wait = (
                30
                if species == "right whale" and self.profile == "us-wind" and self.firing[end]
                else waits[species]
            )
            allowed &= (ticks < start) | (ticks >= rejected) | (heard[ticks] - heard[end] >= wait * MINUTE)
        return allowed


def shown_clear(played, key):
    clear = np.zeros(MINUTES * MINUTE, bool)
    for status in played:
        clear[max(round((status[key] - T0) * TICKS_PER_S), 0) :] = status["state"] == "clear"
    return clear


def near(mask, ticks):
    return np.convolve(mask, np.ones(2 * ticks + 1), "same") > 0


@pytest.mark.parametrize("seed", range(60))
def test_no_history_is_clear_without_a_whole_heard_quiet_prewatch(seed):
    sea = Sea(seed)
    played = sea.script.play(MINUTES + 1)
    clear = shown_clear(played, "steady_s")
    assert not (clear & ~near(sea.may_be_clear(), 1)).any()
    # Nor may it hide behind "never clear": it is at most a minute's grace more cautious than the rules.
    assert not (~clear & ~near(~sea.may_be_clear(grace=MINUTE), 1)).any()


def essence(played):
    return [(round(status["steady_s"], 2), status["state"], status["reason"]) for status in played]


@pytest.mark.parametrize("seed", range(100, 112))
def test_the_statuses_depend_neither_on_the_step_nor_on_restarts(seed, tmp_path):
    sea = Sea(seed)
    paced = sea.script.play(MINUTES, step_s=0.5)
    with closing(LedgerWriter(tmp_path, "s")) as ledger:
        restarts = {round((status["sent_s"] - T0) / 10) + shift for status in paced[1:] for shift in (0, 1)}
        assert essence(sea.script.play(MINUTES, ledger=ledger, restarts=restarts)) == essence(paced)


def test_what_began_days_ago_still_holds_after_a_restart(tmp_path):
    script, days = Script(channels=3), 3 * 1440
    script.do(1, "sign_on", "A")
    script.do(2, "full_power")
    script.gap(3, None, channels=[0])
    for minute in range(10, days + 60, 10):
        script.certify(minute)
    script.gap(days - 600, days - 571, channels=[1])
    script.gap(days + 20, None, channels=[1])
    with closing(LedgerWriter(tmp_path, "s")) as ledger:
        played = script.play(days + 60, step_s=300, ledger=ledger, restarts={days // 5, days // 5 + 6})
    assert essence(played) == essence(script.play(days + 60, step_s=300))
    assert played.states[-3:] == [(days - 541, "clear"), (days + 20.08, "deaf"), (days + 50, "shutdown")]
    assert played[-1]["on_watch"] == ["A"]
