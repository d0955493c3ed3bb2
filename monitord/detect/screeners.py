"""Neural detectors. Every step of healthy audio is scored by a named model at a named threshold."""

import math
from collections import Counter
from importlib.resources import files

import numpy as np

from monitord.detect import model as models
from monitord.detect.base import Call, Criterion, Detector, Findings, require_rate
from monitord.detect.runs import Run, Runs
from monitord.detect.spec import ArraySettings, DetectorSettings
from monitord.detect.voices import VOICES
from monitord.errors import UsageError
from monitord.stream.blocks import Block, Format

ASSET = "model.onnx"
MAX_MODEL_BYTES = 2**31

# A long block is searched in pieces of this many columns, so that the network's memory is bounded.
PIECE_COLUMNS = 1024


def criterion_for(spec: DetectorSettings, fmt: Format, array: ArraySettings) -> Criterion:
    content = _model_bytes(spec)
    try:
        listening = models.load(content).listening
    except UsageError as error:
        raise UsageError(f"detector {spec.name!r}: {spec.model} {error}") from error
    require_rate(spec.name, listening.band_hz, listening.least_rate_hz, fmt)
    low_hz, high_hz = listening.band_hz
    if spec.band_hz and (spec.band_hz[0] >= high_hz or spec.band_hz[1] <= low_hz):
        raise UsageError(
            f"detector {spec.name!r}: band_hz lies outside the model's {low_hz:g} to {high_hz:g} Hz"
        )
    settings = listening.model_dump(mode="json")
    settings |= spec.model_dump(mode="json", include={"species", "threshold", "band_hz"}, exclude_none=True)
    return Criterion(spec.name, "screener", settings, {ASSET: content})


def _model_bytes(spec: DetectorSettings) -> bytes:
    if spec.model is None:
        return files("monitord.models").joinpath(f"{spec.preset}.onnx").read_bytes()
    if not spec.model.is_file():
        raise UsageError(f"detector {spec.name!r}: there is no model file {spec.model}")
    if spec.model.stat().st_size > MAX_MODEL_BYTES:
        raise UsageError(f"detector {spec.name!r}: {spec.model} is over ONNX's limit of 2 GiB")
    return spec.model.read_bytes()


def detector_for(
    criterion: Criterion, fmt: Format, start_frame: int = 0, exhaustive: bool = False
) -> Detector:
    return Screener(criterion, fmt, start_frame, exhaustive)


def example_calls(criterion: Criterion, rate_hz: float, rng: np.random.Generator) -> np.ndarray:
    """One synthetic call of the model's species, with a peak of 1. Each draw differs."""
    voice = VOICES.get(criterion.settings["voice"])
    if voice is None:
        raise UsageError(f"the model of detector {criterion.name!r} names no synthetic voice to inject")
    call = voice.call(float(rate_hz), rng)
    return call / np.abs(call).max()


class _Channel:
    def __init__(self, front_end: models.FrontEnd, runs: Runs, blank_columns: int) -> None:
        self.front_end, self.runs = front_end, runs
        planes, values = front_end.shape
        # The context of the next step to be scored. Before the start and in a gap, features are zero.
        self.features = np.zeros((planes, blank_columns, values), np.float32)
        self.heard = np.zeros(blank_columns, bool)


class Screener(Detector):
    """Columns, steps and tiles are counted from the epoch's first frame. A step is one window."""

    def __init__(
        self, criterion: Criterion, fmt: Format, start_frame: int = 0, exhaustive: bool = False
    ) -> None:
        super().__init__(criterion, fmt, start_frame, exhaustive)
        self._model = models.load(criterion.assets[ASSET])
        listening = self._listening = self._model.listening
        front_end = listening.front_end_at(float(fmt.rate_hz))
        self._window_frames = front_end.window_frames
        self._span_hz = front_end.span_hz if self._model.bands > 1 else listening.band_hz
        self._hop_frames = front_end.hop_s * fmt.rate_hz
        self._hop = self._hop_frames.as_integer_ratio()
        self._tile_columns, self._step_columns = front_end.tile_columns, listening.step_columns
        self._tile_steps = self._tile_columns // self._step_columns
        self._past_columns = listening.past_steps * self._step_columns
        self._future_columns = listening.future_steps * self._step_columns

        self._threshold = criterion.settings["threshold"]
        self._least_score = min(listening.review_threshold or 1, self._threshold)
        step_s = front_end.hop_s * self._step_columns
        join_steps, cut_steps = round(listening.join_s / step_s), max(2, round(listening.cut_s / step_s))
        edge = min(listening.edge_threshold, self._least_score)
        self._channels = [
            _Channel(
                listening.front_end_at(float(fmt.rate_hz)),
                Runs(self._threshold, edge, join_steps, cut_steps),
                self._past_columns,
            )
            for _ in range(fmt.channels)
        ]

        memory = (2 * cut_steps + join_steps) * self._step_columns + self._past_columns
        self.lead_in_frames = self._frame(memory + front_end.lead_in_columns + 2 * self._tile_columns)
        self.min_frames = self._window_frames
        tile = math.ceil(start_frame / (self._hop_frames * self._tile_columns))
        self._column = tile * self._tile_columns
        self._step = tile * self._tile_steps
        # Samples are kept until their tile is whole.
        self._held: list[Block] = []
        self._end_frame = start_frame

    def push(self, block: Block) -> Findings:
        findings = Findings()
        self._end_frame = block.end_frame
        tiles = (self._whole_columns() - self._column) // self._tile_columns
        if tiles <= 0:
            self._held.append(_tail(block, block.start_frame))
            return findings
        block = Block.joined([*self._held, block])
        self._search(block, self._column + tiles * self._tile_columns, findings)
        self._held = [_tail(block, self._frame(self._column))]
        waiting = [channel.runs.open.first for channel in self._channels if channel.runs.open]
        step = min([self._step, *waiting])
        self.settled_frame = self._frame((step - step % self._tile_steps) * self._step_columns)
        return findings

    def flush(self) -> Findings:
        findings = Findings()
        if self._held:
            columns = max(self._whole_columns(), self._column) + self._future_columns + self._tile_columns
            self._search(Block.joined(self._held), columns + -columns % self._tile_columns, findings)
        for number, channel in enumerate(self._channels):
            self._report(channel.runs.flush(), number, findings)
        self._held = []
        self.settled_frame = self._end_frame
        return findings

    def _frame(self, column: int) -> int:
        return column * self._hop[0] // self._hop[1]

    def _whole_columns(self) -> int:
        """How many columns of the epoch have all their samples."""
        return -((self._window_frames - 1 - self._end_frame) * self._hop[1] // self._hop[0])

    def _search(self, block: Block, end_column: int, findings: Findings) -> None:
        piece = max(1, PIECE_COLUMNS // self._tile_columns) * self._tile_columns
        while self._column < end_column:
            columns = range(self._column, min(self._column + piece, end_column))
            starts = np.array([self._frame(column) for column in columns]) - block.start_frame
            self._column = columns.stop
            steps = (self._column - self._future_columns) // self._step_columns - self._step
            steps = max(0, steps - steps % self._tile_steps)
            counts = np.zeros((2, steps), int)
            for number, channel in enumerate(self._channels):
                self._listen(channel, block, number, starts)
                if steps:
                    counts += self._score(channel, number, steps, findings)
            self._tally(counts, findings)
            self._step += steps

    def _listen(self, channel: _Channel, block: Block, number: int, starts: np.ndarray) -> None:
        span = slice(starts[0], starts[-1] + self._window_frames)
        starts, samples = starts - starts[0], np.ascontiguousarray(block.samples[span, number])
        heard = starts + self._window_frames <= len(samples)
        if not heard[-1]:
            samples = np.pad(samples, (0, starts[-1] + self._window_frames - len(samples)))
        if block.faulty is not None:
            faults = np.flatnonzero(block.faulty[span, number])
            heard &= faults.searchsorted(starts) == faults.searchsorted(starts + self._window_frames)
        features, heard = channel.front_end.columns(samples, starts, heard)
        channel.features = np.concatenate([channel.features, features], axis=1)
        channel.heard = np.concatenate([channel.heard, heard])

    def _score(self, channel: _Channel, number: int, steps: int, findings: Findings) -> np.ndarray:
        """Score the next steps. Returns which of them were heard, and which matched."""
        columns = steps * self._step_columns
        logits, *bands = self._model.logits(
            channel.features[:, : self._past_columns + columns + self._future_columns]
        )
        heard = channel.heard[self._past_columns :][:columns].reshape(steps, -1).any(axis=1)
        scores = np.where(heard, 1 / (1 + np.exp(-np.clip(logits.astype(float), -30, 30))), 0)
        channel.features, channel.heard = channel.features[:, columns:], channel.heard[columns:]
        placed = bands[0] if bands else np.zeros((steps, 1))
        self._report(channel.runs.push(self._step, scores, placed), number, findings)
        return np.array([heard, scores >= self._threshold])

    def _tally(self, counts: np.ndarray, findings: Findings) -> None:
        windows, matches = (
            counts.reshape(2, counts.shape[1] // self._tile_steps, self._tile_steps).sum(2).tolist()
        )
        for tile, (scored, matched) in enumerate(zip(windows, matches, strict=True)):
            if scored:
                tally = Counter({"windows": scored, "scored": scored})
                if matched:
                    tally["matched"] = tally["in_calls"] = matched
                column = self._step * self._step_columns + tile * self._tile_columns
                findings.tallies.append((self._frame(column), tally))

    def _report(self, runs: list[Run], channel: int, findings: Findings) -> None:
        findings.calls += [self._call(run, channel) for run in runs if run.score >= self._least_score]

    def _call(self, run: Run, channel: int) -> Call:
        # A column stands for the middle hop of its window.
        margin = round((self._window_frames - self._hop_frames) / 2)
        start, end = (self._frame(step * self._step_columns) + margin for step in (run.first, run.last + 1))
        bottom_hz, top_hz = self._span_hz
        part_hz = (top_hz - bottom_hz) / self._model.bands
        low_hz, high_hz = bottom_hz + part_hz * run.bands[0], bottom_hz + part_hz * (run.bands[1] + 1)
        reason = None if run.matches else "near threshold"
        wanted_hz = self.criterion.settings["band_hz"]
        if wanted_hz != list(self._listening.band_hz) and (high_hz <= wanted_hz[0] or low_hz >= wanted_hz[1]):
            reason = "outside the band"
        end = min(end, self._end_frame)
        return Call(start, channel, start, end, low_hz, high_hz, run.score, run.matches, reason)


def _tail(block: Block, frame: int) -> Block:
    """A copy of a block from a frame on."""
    skip = min(max(0, frame - block.start_frame), len(block.samples))
    faulty = None if block.faulty is None else block.faulty[skip:].copy()
    return Block(block.samples[skip:].copy(), block.start_frame + skip, faulty)
