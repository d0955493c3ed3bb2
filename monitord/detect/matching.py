"""What every template detector does first: condition the stream, and search it at every lag."""

import io
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from monitord.detect.base import Criterion, Detector, Findings
from monitord.sieve import Counts, ExhaustiveSearch, Sieve
from monitord.stream.blocks import Block, Format
from monitord.stream.resample import Resampler
from monitord.stream.whiten import Whitener, Whitening, level

TEMPLATES = "templates.npy"
FLAT = 0.8
"""The resampler's. What it aliases above this share of Nyquist is whitened like any other noise."""

TILE = 256
"""Lags that share a tally."""
_SLICE_SAMPLES = 1 << 22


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

    def __init__(self, criterion: Criterion, fmt: Format, start_frame: int, exhaustive: bool) -> None:
        super().__init__(criterion, fmt, start_frame, exhaustive)
        settings = criterion.settings
        self.rate_hz = float(Fraction(settings["rate_hz"]))
        self._resampler = Resampler(fmt, Fraction(settings["rate_hz"]), start_frame, FLAT)
        self.first_frame = self.end_frame = self._resampler.end_frame
        whitening = Whitening(**settings["whitening"])
        self._whitener = Whitener(whitening, self.rate_hz, fmt.channels, self.first_frame)
        search = ExhaustiveSearch if exhaustive else Sieve
        self._search = search(templates_of(criterion), settings["threshold"])
        self.templates = self._search.templates
        self.length = self.templates.shape[1]
        self.bands_hz = [band_hz(template, self.rate_hz) for template in self.templates]
        self.min_frames = int(self.length * self._resampler.ratio)
        # Windows overhang both ends of the stream, since a call may be shorter than its template.
        self._overhang = self.length // 4
        self._level_reach: int = settings["level_reach"]
        self._unlevelled = np.zeros((self._level_reach, fmt.channels), np.float32)
        self._origin = self._fed = self.first_frame - self._overhang
        self._native_start = self._native_end = start_frame
        self._counted = Counts()
        self._tallies: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self.findings = Findings()

    @abstractmethod
    def remember(self, whitened: np.ndarray) -> None:
        """Take the next whitened frames: at most a tile, and before any match that lies in them."""

    @abstractmethod
    def decide(self, matches: np.ndarray, decided: int, ended: bool) -> int:
        """Take the next matches: none is to come before frame `decided`. Returns the oldest open frame."""

    def set_lead_in(self, frames: int) -> None:
        """Say how far before a call or a match its fate may be decided."""
        frames += self._whitener.lead_in_frames + self._level_reach + self.length + TILE
        self.lead_in_frames = self._resampler.native_frame(frames) + self._resampler.lead_in_frames

    def native(self, frame: float) -> int:
        """The native frame, moved inside the stream if need be."""
        return min(max(self._resampler.native_frame(round(frame)), self._native_start), self._native_end)

    def count(self, starts: np.ndarray, key: str) -> None:
        """Tally the fate of the matches that start at these frames."""
        if len(starts):
            tiles = np.maximum(starts, self.first_frame) // TILE
            first = int(tiles.min())
            for tile, count in enumerate(np.bincount(tiles - first).tolist(), first):
                if count:
                    self._tallies[tile][key] += count

    def push(self, block: Block) -> Findings:
        step = max(_SLICE_SAMPLES // self.format.channels, self._resampler.native_frame(TILE))
        for first in range(0, len(block.samples), step):
            rows = slice(first, first + step)
            faulty = None if block.faulty is None else block.faulty[rows]
            piece = Block(block.samples[rows], block.start_frame + first, faulty)
            self._native_end = piece.end_frame
            self._take(self._whitener.push(self._resampler.push(piece)))
        if self.criterion.settings["eager"] and self._fed - self.length - self._decided >= TILE // 16:
            self._advance(self._search.drain())
        return self._report()

    def flush(self) -> Findings:
        if self._native_end - self._native_start >= self.min_frames:
            self._take(self._whitener.push(self._resampler.flush()))
            self._take(self._whitener.flush())
            self._feed(
                self._levelled(np.zeros((self._overhang + self._level_reach, self.format.channels), "f"))
            )
            matches = self._search.flush()
            self._count_windows()
            self._advance(matches, ended=True)
        self.settled_frame = self._native_end
        return self._report()

    @property
    def _decided(self) -> int:
        return self._origin + self._search.decided

    def _take(self, pieces: Iterable[np.ndarray]) -> None:
        for piece in pieces:
            if self._fed == self._origin:
                self._feed(np.zeros((self._overhang, self.format.channels), np.float32))
            for first in range(0, len(piece), TILE):
                whitened = piece[first : first + TILE]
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
            room = (lag // TILE + 1) * TILE + self.length - 1 - self._fed
            piece, frames = frames[:room], frames[room:]
            matches = self._search.push(piece)
            self._fed += len(piece)
            if len(piece) == room:
                matches = np.concatenate([matches, self._search.drain()])
                self._count_windows()
            if len(piece) == room or len(matches):
                self._advance(matches)

    def _count_windows(self) -> None:
        counts = vars(self._search.counts)
        added = {key: count - getattr(self._counted, key) for key, count in counts.items()}
        self._counted = self._search.counts
        self._tallies[max(self._decided - 1, self.first_frame) // TILE].update(+Counter(added))

    def _advance(self, matches: np.ndarray, ended: bool = False) -> None:
        matches["start"] += self._origin
        oldest = self.decide(matches, self._decided, ended)
        self.settled_frame = max(self.settled_frame, self.native(oldest // TILE * TILE))

    def _report(self) -> Findings:
        findings, self.findings = self.findings, Findings()
        findings.tallies = [
            (self.native(tile * TILE), tally) for tile, tally in self._tallies.items() if tally
        ]
        self._tallies.clear()
        return findings
