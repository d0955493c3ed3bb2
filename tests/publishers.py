"""Stand-ins for equipment that publishes samples over ZeroMQ, on a loopback port."""

import json

import numpy as np
import zmq

START_NS = 1_700_000_000 * 10**9


class Publisher:
    def __init__(self, rate_hz, address="tcp://127.0.0.1:*"):
        self.rate_hz = rate_hz
        self.frame = 0
        """Add to it to lose frames."""
        self._context = zmq.Context()
        self.socket = self._context.socket(zmq.XPUB)
        self.socket.linger, self.socket.xpub_verbose, self.socket.sndhwm = 0, 1, 0
        self.socket.bind(address)
        self.address = self.socket.last_endpoint.decode()

    @property
    def time_ns(self):
        return START_NS + self.frame * 10**9 // self.rate_hz

    def wait_for_subscriber(self, timeout_s=60):
        while True:
            assert self.socket.poll(1000 * timeout_s), "nobody subscribed"
            if self.socket.recv() == b"\1" and not self.socket.poll(0):
                return

    def close(self):
        self._context.destroy()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class FramePublisher(Publisher):
    """Feeds a `zmq` source."""

    def send(self, samples, **fields):
        """A field that is None is left out."""
        header = {"rate_hz": self.rate_hz, "channels": samples.shape[1], "dtype": samples.dtype.name}
        header |= {"frame": self.frame, "time_ns": self.time_ns, **fields}
        text = json.dumps({key: value for key, value in header.items() if value is not None})
        self.socket.send_multipart([text.encode(), samples.tobytes()])
        self.frame += len(samples)


def optodas_header(samples, rate_hz, regions=None, dx=2.0):
    types = {"int16": "short", "int32": "int", "int64": "long", "float32": "float", "float64": "double"}
    frames, channels = samples.shape
    return {
        "bytesPerPackage": channels * samples.itemsize,
        "nPackagesPerMessage": frames,
        "nChannels": channels,
        "dataType": types[samples.dtype.name],
        "dt": 1 / rate_hz,
        "dtUnit": "s",
        "dx": dx,
        "dxUnit": "m",
        "gaugeLength": 10.2,
        "roiTable": [
            {"roiStart": start, "roiEnd": end, "roiDec": step}
            for start, end, step in regions or [(0, 5 * (channels - 1), 5)]
        ],
    }


class OptoDasPublisher(Publisher):
    """Feeds an `optodas` source. It sends a header to each new subscriber, and when the layout changes."""

    _header = None

    def wait_for_subscriber(self, timeout_s=60):
        super().wait_for_subscriber(timeout_s)
        self._header = None

    def send(self, samples, time_ns=None, **layout):
        header = optodas_header(samples, self.rate_hz, **layout)
        while self.socket.poll(0):
            self.socket.recv()
            self._header = None
        if header != self._header:
            self.socket.send(json.dumps(header).encode())
            self._header = header
        self.socket.send(np.int64(time_ns or self.time_ns).tobytes() + samples.tobytes())
        self.frame += len(samples)
