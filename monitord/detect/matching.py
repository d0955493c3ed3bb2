"""What every template detector does first: condition the stream, and search it at every lag."""

import io
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from monitord.detect.base import Call, Criterion, Detector, Findings
from monitord.detect.whitening import Whitener, Whitening, level
from monitord.sieve import MATCH, Counts, ExhaustiveSearch, Sieve
from monitord.sieve.jit import kernel
from monitord.stream.blocks import Block, Format
from monitord.stream.resample import Resampler
from monitord.stream.ring import Ring

TEMPLATES = "templates.npy"
FLAT = 0.8
"""The resampler's. What it aliases above this share of Nyquist is whitened like any other noise."""

LOW_HZ = 9.0
"""Below this, swell and flow noise swamp a sensor, and nothing is searched."""

_SLICE_SAMPLES = 1 << 22

PICK = np.dtype(
    [
        ("start", "i8"),
        ("best", "i8"),
        ("score", "f8"),
        ("channel", "i4"),
        ("template", "i4"),
        ("matches", "i4"),
        ("owned", "?"),
    ],
    align=True,
)
"""One channel's matches in the bin of lags from `start`: their number, and the best of them."""


def templates_of(criterion: Criterion) -> np.ndarray:
    return np.load(io.BytesIO(criterion.assets[TEMPLATES]), allow_pickle=False).astype(np.float64)


def analytic(templates: np.ndarray) -> np.ndarray:
    """Each template plus i times its quadrature, so that a correlation's magnitude is its envelope."""
    length = templates.shape[-1]
    return np.fft.ifft(2 * np.fft.rfft(templates, 4 * length), 4 * length)[..., :length]


def band_hz(waveform: np.ndarray, rate_hz: float, share: float = 0.96) -> tuple[float, float]:
    """The band that holds this share of the energy."""
    energy = np.cumsum(np.abs(np.fft.rfft(waveform, 8 * len(waveform))) ** 2)
    edges = np.searchsorted(energy, energy[-1] * np.array([1 - share, 1 + share]) / 2)
    low, high = edges * rate_hz / (8 * len(waveform))
    return round(float(low), 1), round(float(high), 1)


class Matcher(Detector):
    """Subclasses turn matches into calls. Below, a frame is one of the working rate unless called native."""

    unowned: str
    """The reason under which matches that no call owns are counted."""

    def __init__(self, criterion: Criterion, fmt: Format, start_frame: int, exhaustive: bool) -> None:
        super().__init__(criterion, fmt, start_frame, exhaustive)
        settings = criterion.settings
        self.rate_hz = float(Fraction(settings["rate_hz"]))
        whitening = Whitening(**settings["whitening"])
        self._stride = stride = whitening.stride
        self._resampler = Resampler(fmt, Fraction(settings["rate_hz"]) * stride, start_frame, FLAT)
        self._whitener = Whitener(whitening, self.rate_hz * stride, fmt.channels, self._resampler.end_frame)
        self.first_frame = self.end_frame = self._whitener.end_frame
        self.tile: int = settings["tile"]
        """Lags that are searched together, and share a tally. A multiple of `bin`."""
        search = ExhaustiveSearch if exhaustive else Sieve
        self._search = search(templates_of(criterion), settings["threshold"])
        self.templates = self._search.templates
        self.length = self.templates.shape[1]
        self.bands_hz = [band_hz(template, self.rate_hz) for template in self.templates]
        self.min_frames = int(self.length * stride * self._resampler.ratio)
        # Windows overhang both ends of the stream, since a call may be shorter than its template.
        self._overhang = self.length // 4
        self._level_reach: int = settings["level_reach"]
        self._unlevelled = np.zeros((self._level_reach, fmt.channels), np.float32)
        self._origin = self._fed = self.first_frame - self._overhang
        self._native_start = self._native_end = start_frame
        self._counted = Counts()
        self._tallies: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._findings = Findings()
        self._found: list[np.ndarray] = []
        self.bin: int = settings["bin"]
        self.picks = np.empty(0, PICK)

    @abstractmethod
    def remember(self, whitened: np.ndarray) -> None:
        """Take the next whitened frames: at most a tile, and before any match that lies in them."""

    @abstractmethod
    def decide(self, decided: int, ended: bool) -> int:
        """Make calls of `picks`, whole before frame `decided`. Returns the oldest open one."""

    def cleaned(self, block: Block, ended: bool) -> Iterable[Block]:
        """The resampled frames as whitening is to have them. Some may be held back until the end."""
        return [block]

    def set_lead_in(self, frames: int) -> None:
        """Say how far before a call or a match its fate may be decided."""
        frames = (frames + self._level_reach + self.length + self.tile) * self._stride
        frames += self._whitener.lead_in_frames
        self.lead_in_frames = self._resampler.native_frame(frames) + self._resampler.lead_in_frames

    def native(self, frame: float) -> int:
        """The native frame, moved inside the stream if need be."""
        native = self._resampler.native_frame(round(frame) * self._stride)
        return min(max(native, self._native_start), self._native_end)

    def read(self, history: Ring, start: int, end: int, columns: slice = slice(None)) -> np.ndarray:
        """Remembered frames, and zeros beyond the stream's ends."""
        first, last = (min(max(frame, self.first_frame), self.end_frame) for frame in (start, end))
        samples = history.read(first, last, columns)
        assert samples is not None
        if len(samples) == end - start:
            return samples
        padded = np.zeros((end - start, samples.shape[1]), np.float32)
        padded[max(first - start, 0) :][: len(samples)] = samples
        return padded

    def claim(self, indices: np.ndarray) -> np.ndarray:
        """Those of the picks that no call owns yet."""
        indices = indices[~self.picks["owned"][indices]]
        self.picks["owned"][indices] = True
        return self.picks[indices]

    def report(self, call: Call, picks: np.ndarray) -> None:
        self._findings.calls.append(call)
        self._count(picks, "in_calls")

    def push(self, block: Block) -> Findings:
        step = max(_SLICE_SAMPLES // self.format.channels, self._resampler.native_frame(self.tile))
        for first in range(0, len(block.samples), step):
            rows = slice(first, first + step)
            faulty = None if block.faulty is None else block.faulty[rows]
            piece = Block(block.samples[rows], block.start_frame + first, faulty)
            self._native_end = piece.end_frame
            self._whiten(self._resampler.push(piece))
        if self.criterion.settings["eager"] and self._fed - self.length - self._decided >= self.tile // 16:
            self._found.append(self._search.drain())
            self._advance()
        return self._report()

    def flush(self) -> Findings:
        if self._native_end - self._native_start >= self.min_frames:
            self._whiten(self._resampler.flush(), ended=True)
            self._take(self._whitener.flush())
            self._feed(
                self._levelled(np.zeros((self._overhang + self._level_reach, self.format.channels), "f"))
            )
            self._found.append(self._search.flush())
            self._count_windows()
            self._advance(ended=True)
        self.settled_frame = self._native_end
        return self._report()

    @property
    def _decided(self) -> int:
        return self._origin + self._search.decided

    def _whiten(self, resampled: Block, ended: bool = False) -> None:
        for block in self.cleaned(resampled, ended):
            self._take(self._whitener.push(block))

    def _take(self, pieces: Iterable[np.ndarray]) -> None:
        for piece in pieces:
            if self._fed == self._origin:
                self._feed(np.zeros((self._overhang, self.format.channels), np.float32))
            for first in range(0, len(piece), self.tile):
                whitened = piece[first : first + self.tile]
                self.end_frame += len(whitened)
                self.remember(whitened)
                self._feed(self._levelled(whitened))

    def _levelled(self, whitened: np.ndarray) -> np.ndarray:
        if not self._level_reach:
            return whitened
        frames = np.concatenate([self._unlevelled, whitened])
        self._unlevelled = frames[-2 * self._level_reach :]
        return level(frames, self._level_reach)

    def _feed(self, frames: np.ndarray) -> None:
        """Stop at the end of each tile's last window, so that the search's counts belong to one tile."""
        while len(frames):
            lag = max(self._fed - self.length + 1, self.first_frame)
            room = (lag // self.tile + 1) * self.tile + self.length - 1 - self._fed
            piece, frames = frames[:room], frames[room:]
            self._found.append(self._search.push(piece))
            self._fed += len(piece)
            if len(piece) == room:
                self._found.append(self._search.drain())
                self._count_windows()
                self._advance()

    def _count_windows(self) -> None:
        counts = vars(self._search.counts)
        added = {key: count - getattr(self._counted, key) for key, count in counts.items()}
        self._counted = self._search.counts
        self._tallies[max(self._decided - 1, self.first_frame) // self.tile].update(+Counter(added))

    def _count(self, picks: np.ndarray, key: str) -> None:
        if len(picks):
            tiles = np.maximum(picks["start"], self.first_frame) // self.tile
            for tile, count in enumerate(np.bincount(tiles - tiles[0], picks["matches"]), int(tiles[0])):
                if count:
                    self._tallies[tile][key] += int(count)

    def _advance(self, ended: bool = False) -> None:
        """Matches of a bin that is not yet whole wait, so that picks do not depend on the blocks."""
        found, self._found = [part for part in self._found if len(part)], []
        if found:
            matches = np.concatenate([part.view(np.uint8) for part in found]).view(MATCH)
            whole = self._decided + (self.bin if ended else -(self._decided % self.bin))
            matches, waiting = np.split(matches, [np.searchsorted(matches["start"], whole - self._origin)])
            self._found.append(waiting)
            picks = np.zeros(len(matches), PICK)
            picks = picks[: _thin(matches, self._origin, self.bin, np.full(self.format.channels, -1), picks)]
            # As bytes, since NumPy copies records one field at a time.
            self.picks = np.concatenate([self.picks.view(np.uint8), picks.view(np.uint8)]).view(PICK)
        oldest = self.decide(self._decided, ended)
        if len(self.picks) and self.picks["start"][0] < oldest:
            spent, self.picks = np.split(self.picks, [np.searchsorted(self.picks["start"], oldest)])
            self._count(spent[~spent["owned"]], f"set_aside:{self.unowned}")
        self.settled_frame = max(self.settled_frame, self.native(oldest // self.tile * self.tile))

    def _report(self) -> Findings:
        findings, self._findings = self._findings, Findings()
        findings.tallies = [
            (self.native(tile * self.tile), tally) for tile, tally in self._tallies.items() if tally
        ]
        self._tallies.clear()
        return findings


@kernel
def _thin(matches: np.ndarray, origin: int, bin_frames: int, latest: np.ndarray, picks: np.ndarray) -> int:
    """Fill `picks` from matches in order of start, and return how many there are. `latest` starts at -1."""
    count = 0
    for match in matches:
        start = (match["start"] + origin) // bin_frames * bin_frames
        if latest[match["channel"]] < 0 or picks[latest[match["channel"]]]["start"] != start:
            latest[match["channel"]] = count
            count += 1
        pick = picks[latest[match["channel"]]]
        pick["matches"] += 1
        if match["score"] > pick["score"]:
            pick["start"], pick["best"], pick["score"] = start, match["start"] + origin, match["score"]
            pick["channel"], pick["template"] = match["channel"], match["template"]
    return count
