"""The process that holds one sound card open, and sends its samples to standard output.

PortAudio lists devices only when it starts, and restarting it closes every stream in the process. With
a process for each card, one can be replugged while another plays on, a driver that hangs or aborts
takes nothing else with it, and the callback never waits for the detectors to release the interpreter.
"""

import json
import os
import queue
import random
import signal
import struct
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from monitord.errors import MonitordError
from monitord.stream.ring import Ring

BLOCK_S = 0.05
DTYPE = "int32"
SAMPLES, OVERFLOW, ABSENT = b"S", b"O", b"A"
"""The first byte of each message. Samples follow `STAMP`; the other two are followed by text."""
STAMP = struct.Struct("<qq")

_RING_S = 20.0
_RING_BYTES = 256 << 20
_DRIVER_BUFFER_S = 0.2
_RETRY_S = 1.0


def load() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise MonitordError(f"{error}; on Debian, run: apt install libportaudio2") from error
    # Importing starts PortAudio, whose error class cannot be named until that has worked.
    except Exception as error:
        raise MonitordError(f"the sound system does not start: {error}") from error
    return sounddevice


class Card:
    """The callback copies each block into the ring and notes when it was heard."""

    def __init__(self, rate_hz: int, channels: int) -> None:
        self.block_frames = max(1, round(BLOCK_S * rate_hz))
        capacity = max(2 * self.block_frames, min(int(_RING_S * rate_hz), _RING_BYTES // (4 * channels)))
        self._rate_hz = rate_hz
        self._ring = Ring(capacity, channels, DTYPE)
        self._blocks: queue.Queue[tuple[int, int, bytes, bool]] = queue.Queue(capacity // self.block_frames)
        self._sent_frame = 0

    def callback(self, samples: np.ndarray, frames: int, clock: Any, status: Any) -> None:
        # Some drivers give no time of capture, or a wild one.
        age_s, length_s = clock.currentTime - clock.inputBufferAdcTime, frames / self._rate_hz
        age_ns = round(1e9 * (age_s if length_s < age_s < length_s + 2 * _DRIVER_BUFFER_S else length_s))
        stamp = STAMP.pack(time.time_ns() - age_ns, time.monotonic_ns() - age_ns)
        self._ring.write(samples)
        # A note that does not fit leaves a hole in the frames, which is reported as an overflow.
        with suppress(queue.Full):
            self._blocks.put_nowait((self._ring.end_frame - frames, frames, stamp, status.input_overflow))

    def messages(self, timeout_s: float) -> list[bytes] | None:
        """What to send for the next block; None if there is none yet."""
        try:
            start, frames, stamp, overflowed = self._blocks.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if (samples := self._ring.read(start, start + frames)) is None:
            return []
        lost, self._sent_frame = start - self._sent_frame, start + frames
        reason = f"{lost} frames were not collected in time" if lost else "the driver dropped samples"
        return [OVERFLOW + reason.encode()] * bool(lost or overflowed) + [SAMPLES + stamp + samples.tobytes()]


def _capture(
    sounddevice: Any, output: Connection, device: str | int | None, rate_hz: int, channels: int
) -> None:
    card, parent = Card(rate_hz, channels), os.getppid()
    stream = sounddevice.InputStream(
        rate_hz, card.block_frames, device, channels, DTYPE, _DRIVER_BUFFER_S, callback=card.callback
    )
    # PortAudio would settle for a nearby rate, and every frequency would then be wrong.
    if abs(stream.samplerate / rate_hz - 1) > 1e-3:
        stream.close()
        raise ValueError(f"the card runs at {stream.samplerate:g} Hz, not {rate_hz} Hz")
    stream.start()
    # An unplugged card ends its stream with no error and no flag.
    while (messages := card.messages(0.1)) is not None or (stream.active and os.getppid() == parent):
        for message in messages or ():
            output.send_bytes(message)
    output.send_bytes(ABSENT + b"its stream ended, as when it is unplugged")
    # Closing the stream of a card that is gone can hang.
    os._exit(0)


def main(settings: str) -> None:
    # A service manager signals every process at once. This one ends when the daemon has finished with it.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # Drivers print, and that must not end up among the samples.
    output = Connection(os.dup(1), readable=False)
    os.dup2(2, 1)
    while True:
        sounddevice = None
        try:
            sounddevice = load()
            _capture(sounddevice, output, **json.loads(settings))
        # Besides its own errors, sounddevice raises whatever loading PortAudio or finding a device raises.
        except Exception as error:
            output.send_bytes(ABSENT + str(error).encode(errors="replace"))
        # Listing the devices opens each for a moment, so two processes must not keep doing it in step.
        time.sleep(_RETRY_S * random.uniform(0.5, 1))
        if sounddevice:
            sounddevice._terminate()
            sounddevice._initialize()


if __name__ == "__main__":
    main(sys.argv[1])
