"""What the tests of sources share."""

import threading
from contextlib import closing

import numpy as np
import soundfile

from monitord.sources.kinds import SETTINGS, open_source
from monitord.stream.blocks import Break, Capture
from tests.support import wait_for


def source(kind, **keys):
    return open_source(kind, SETTINGS[kind](**keys))


def noise(frames, channels=1, seed=0):
    return np.random.default_rng(seed).integers(-9000, 9000, (frames, channels), dtype=np.int16)


def write(path, samples, rate_hz=1000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate_hz, **options)
    return path


def joined(events):
    return np.concatenate([event.samples for event in events if isinstance(event, Capture)])


def causes(events):
    return [event.cause for event in events if isinstance(event, Break)]


class Listener:
    """Runs a source on its own thread, as the daemon does."""

    def __init__(self, source, resume=None):
        self.source, self.events, self.stop = source, [], threading.Event()
        self.thread = threading.Thread(target=self._run, args=[resume], daemon=True)
        self._error = None

    def _run(self, resume):
        try:
            with closing(self.source.events(self.stop, resume)) as events:
                for event in events:
                    self.events.append(event)
        except Exception as error:
            self._error = error

    @property
    def captures(self):
        return [event for event in self.events if isinstance(event, Capture)]

    @property
    def causes(self):
        """Those since the first capture: a busy machine may report an absent device before it."""
        events = list(self.events)
        first = next((index for index, event in enumerate(events) if isinstance(event, Capture)), len(events))
        return causes(events[first:])

    @property
    def frames(self):
        return sum(len(capture.samples) for capture in self.captures)

    def wait(self, condition):
        wait_for(lambda: self._error or condition())
        if self._error:
            raise self._error

    def wait_frames(self, frames):
        self.wait(lambda: self.frames >= frames)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stop.set()
        self.thread.join(60)
        assert not self.thread.is_alive()
        self.wait(lambda: True)
