"""A plain scan that imports nothing of the product, and the signals that the tests share."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BORDER = 1e-11
"""Two float64 scans may disagree about a score this close to the threshold."""


def _unit(rows):
    rows = rows / 2.0 ** np.floor(np.log2(np.abs(rows).max(axis=-1, keepdims=True)))
    rows = rows - rows[..., -1:]
    rows = rows - rows.mean(axis=-1, keepdims=True)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def scores(samples, templates):
    """(start, channel, template); NaN where a window is constant or not finite."""
    samples, templates = np.asarray(samples, float), np.atleast_2d(np.asarray(templates, float))
    length = templates.shape[1]
    if len(samples) < length:
        return np.empty((0, samples.shape[1], len(templates)))
    with np.errstate(all="ignore"):
        return np.stack(
            [_unit(sliding_window_view(x, length)) @ _unit(templates).T for x in samples.T], axis=1
        )


def assert_equals_scan(matches, table, threshold):
    """`table` is what `scores` gives."""
    places = matches["start"], matches["channel"], matches["template"]
    assert np.all(np.diff(np.ravel_multi_index(places, table.shape)) > 0), "out of order, or repeated"
    np.testing.assert_allclose(matches["score"], table[places], rtol=0, atol=BORDER, equal_nan=False)
    assert np.all((matches["score"] >= threshold) & (matches["score"] <= 1))
    missed = table >= threshold
    missed[places] = False
    assert not missed.any(), f"missed {np.argwhere(missed)[:5]} with scores {table[missed][:5]}"


def search(searcher, samples, block=None, drain=False):
    found = []
    for first in range(0, len(samples), block or len(samples)):
        found.append(searcher.push(samples[first : first + (block or len(samples))]))
        if drain:
            found.append(searcher.drain())
    return np.concatenate([*found, searcher.flush()])


def sweeps(count, length=140, high_hz=24, low_hz=14):
    """Tapered downsweeps at 200 Hz, each a little higher than the last."""
    time_s = np.arange(length) / 200
    starts_hz = high_hz + np.arange(count)[:, None] * 2 / count
    cycles = starts_hz * time_s - (high_hz - low_hz) * time_s**2 / (2 * length / 200)
    return np.hanning(length) * np.sin(2 * np.pi * cycles)


def sea(seed, frames, channels, templates, calls=6):
    """Unit noise with calls from faint to loud, in float64."""
    rng = np.random.default_rng(seed)
    samples = rng.standard_normal((frames, channels))
    length = templates.shape[1]
    for _ in range(calls if frames >= length else 0):
        template, start = templates[rng.integers(len(templates))], rng.integers(frames - length + 1)
        samples[start : start + length, rng.integers(channels)] += (
            rng.uniform(0.2, 2) * template / template.std()
        )
    return samples


def _with(samples, rows, value):
    samples[rows] = value
    return samples


def _ramp(samples):
    return np.linspace(-1, 1, len(samples))[:, None]


HOSTILE = {
    "step up 120 dB": lambda x: _with(x, slice(450, None), x[450:] * 1e6).astype("f4"),
    "step down 120 dB": lambda x: _with(x, slice(450), x[:450] * 1e6).astype("f4"),
    "strikes of 80 dB": lambda x: _with(x, slice(7, None, 283), 1e4).astype("f4"),
    "step of 600 dB": lambda x: _with(x * 1e-15, slice(300, 330), x[300:330] * 1e15).astype("f4"),
    "loud channel beside quiet ones": lambda x: (x * 1e8 ** (np.arange(x.shape[1]) % 3)).astype("f4"),
    "offset": lambda x: (x + 1e6).astype("f4"),
    "offset beyond float32": lambda x: x + 1e13,
    "offset with a gap": lambda x: _with(x + 3e4, slice(300, 500), 0).astype("f4"),
    "drift": lambda x: (x + 300 * _ramp(x)).astype("f4"),
    "fade over 200 dB": lambda x: (x * 1e5 ** _ramp(x)).astype("f4"),
    "strain": lambda x: (x * 1e-12).astype("f4"),
    "counts": lambda x: (x * 1e9).astype("f4"),
    "int32 counts near full scale": lambda x: (x * 3 + 2**31 - 100).astype("i4"),
    "one bit": lambda x: (x > 1).astype("i2"),
    "subnormal float32": lambda x: (x * 1e-43).astype("f4"),
    "largest float32": lambda x: (x / np.abs(x).max() * 3.4e38).astype("f4"),
    "subnormal float64": lambda x: x * 1e-320,
    "largest float64": lambda x: x / np.abs(x).max() * 1.7e308,
    "zeros": lambda x: _with(x, slice(200, 600), 0).astype("f4"),
    "one sample in silence": lambda x: _with(x * 0, 401, -1).astype("f4"),
    "stuck": lambda x: _with(x, slice(200, 600), 0.1).astype("f4"),
    "NaN": lambda x: _with(_with(x, 333, np.nan), slice(600, 760), np.nan).astype("f4"),
    "infinity": lambda x: _with(_with(x, 0, np.inf), 502, -np.inf).astype("f4"),
}
"""Each turns 900 frames of a unit sea into something that breaks a careless search."""
