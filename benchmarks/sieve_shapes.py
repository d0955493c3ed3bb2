"""`Sieve` on every shape, against the faster of two tuned FFTs, which always gets the whole record."""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import DATA, Row
from benchmarks.records import CHANNELS, bank, coloured, recorded, white, with_calls
from benchmarks.sieve import against_fft

_SAMPLES = 4_000_000


def shape(case: str, samples: np.ndarray, templates: np.ndarray, **options: object) -> Row:
    scipy, fftw = against_fft(case, samples, templates, rounds=2, **options)
    return min(scipy, fftw, key=lambda row: row.peer_s)._replace(
        note=f"{scipy.peer_s / scipy.ours_s:.2g}x SciPy's; {scipy.note}"
    )


def sizes() -> Iterator[Row]:
    for channels, blocks_s in (
        (1, (0.01, 1, 60)),
        (4, (0.01, 1, 60)),
        (64, (0.01, 1, 60)),
        (CHANNELS, (0.01, 60)),
    ):
        for block_s in blocks_s:
            frames = (
                12_000 if channels == CHANNELS else min(_SAMPLES // channels, round(block_s * 200) * 25_000)
            )
            case = f"{channels:,} ch, blocks of {block_s} s"
            yield shape(case, white(frames, channels), bank(1), block=round(block_s * 200))
    yield shape("32,000 ch, blocks of 1 s", white(2000, 32_000), bank(1))
    for channels in (1, 4, 64):
        samples = white(max(_SAMPLES // channels, 12_000), channels)
        yield shape(f"{channels:,} ch, 16 templates", samples, bank(16))
        yield shape(f"{channels:,} ch, 20 s template", samples, bank(1, 4000), block=12_000)
    yield shape("1,563 ch, 20 s template", white(), bank(1, 4000))
    samples = white(_SAMPLES // 64, 64)
    yield shape("64 ch, 4 templates", samples, bank(4))
    yield shape("32 ch, 128 templates", samples[:, :32].copy(), bank(128))
    yield shape("64 ch, 16 templates of 20 s", samples, bank(16, 4000))
    yield shape("32 ch, 128 templates of 20 s", samples[:, :32].copy(), bank(128, 4000))
    yield shape("64 ch, 16 templates of white noise", samples, white(16, 140).astype(float))


def seas() -> Iterator[Row | str]:
    noise = white(12_000, 320)
    records = {
        "pink noise": coloured(noise, 1),
        "brown noise": coloured(noise, 2),
        "a call every 2 s": with_calls(noise, 2, 320),
    }
    if (path := DATA / "das/vendor-files/prodml_2.0.h5").exists():
        records["real fibre noise"] = recorded(path)
    else:
        yield f"left out: real fibre noise, for want of {path}"
    for name, samples in records.items():
        yield shape(f"{name}, 1 template", samples, bank(1))
        yield shape(f"{name}, 16 templates", samples, bank(16))


def live() -> Iterator[Row]:
    """Every block is decided before the next, as in the daemon. The peer has no such duty, so no goal."""
    for channels, frames in ((1, 200_000), (320, 12_000)):
        case = f"{channels:,} ch, 12 templates, drained each second"
        yield shape(case, white(frames, channels), bank(12), threshold=0.4, drain=True, goal=None)


def run() -> Iterator[Row | str]:
    yield "Unless a row says otherwise: white noise, one template of 0.7 s, threshold 0.3, blocks of 1 s."
    yield from sizes()
    yield from seas()
    yield from live()
