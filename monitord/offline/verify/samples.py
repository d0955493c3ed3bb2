"""Checks the archive against the certificates, bit by bit."""

import hashlib
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from monitord.errors import InputError
from monitord.offline.verify.chain import Account
from monitord.offline.verify.coverage import epoch_start
from monitord.offline.verify.stints import Stint
from monitord.offline.verify.verdict import Verdict
from monitord.pipeline.history import stored_criteria
from monitord.pipeline.search import step_frames
from monitord.record.archive import CLIPS, Shelf, epoch_folder, samples_sha256, span_frames
from monitord.record.ledger import Ledger
from monitord.record.messages import Message
from monitord.stream.blocks import Format
from monitord.stream.segments import Segment, header, read_format

_WHY = {
    "age": "removed by retention",
    "free space": "removed by retention",
    "power cut": "lost in a power cut",
    "not stored": "never stored",
}
_first_frame = itemgetter("start_frame")


def _header_holds(segment: Segment) -> bool:
    frames = segment.frames()
    expected = header(segment.format, frames)
    with segment.path.open("rb") as file:
        whole = file.read(len(expected)) == expected
    return whole and segment.path.stat().st_size == len(expected) + frames * segment.format.frame_bytes


class SampleCheck:
    def __init__(self, ledger: Ledger, verdict: Verdict) -> None:
        self._ledger, self._verdict, self._data_dir = ledger, verdict, ledger.path.parent.absolute()
        self._by_epoch: defaultdict[tuple[str, int], list[Message]] = defaultdict(list)
        self._removed_files: set[str] = set()
        self._seen_seq = 0

    def run(self, account: Account) -> Iterator[Stint]:
        """Checks the epoch, and gives each stretch of it that can be replayed."""
        if not account.spans:
            return
        start = epoch_start(self._ledger, account)
        fmt, criteria = Format.from_json(start["format"]), stored_criteria(self._data_dir, start)
        shelf = Shelf(epoch_folder(self._data_dir, account.source, account.epoch), fmt)
        if shelf.segments and read_format(shelf.folder) != fmt:
            self._verdict.fail(
                f"the description of the archive in {shelf.folder} was changed", account.spans[0]
            )
        intact = [self._intact(shelf, span, account.spans[-1]["end_frame"]) for span in account.spans]
        self._check_clips(account, fmt)
        for whole, group in groupby(zip(intact, account.spans, strict=True), key=lambda pair: pair[0]):
            if whole:
                yield Stint(self._data_dir, account, shelf, criteria, [span for _, span in group])

    def _intact(self, shelf: Shelf, span: Message, certified_frame: int) -> bool:
        digest, size, missing = hashlib.sha256(), step_frames(shelf.format), []
        for segment, start, end in shelf.pieces(span["start_frame"], span["end_frame"]):
            try:
                if segment is None:
                    raise FileNotFoundError
                # A segment that goes on past the certified frames may still be growing.
                if segment.start_frame + segment.frames() <= certified_frame and not _header_holds(segment):
                    self._verdict.fail(f"the header or length of {segment.path.name} was changed", span)
                for at in range(start - segment.start_frame, end - segment.start_frame, size):
                    digest.update(segment.read(at, min(at + size, end - segment.start_frame)).data)
            except (FileNotFoundError, InputError):
                missing.append((start, end))
        if missing or span["samples_sha256"] is None:
            self._explain(span, missing or [(span["start_frame"], span["end_frame"])], shelf.format)
        elif digest.hexdigest() == span["samples_sha256"]:
            return True
        else:
            self._verdict.fail("the samples were changed", span)
        return False

    def _explain(self, span: Message, missing: list[tuple[int, int]], fmt: Format) -> None:
        self._read_removals()
        removals, reason = self._by_epoch[span["source"], span["epoch"]], ""
        for start, end in missing:
            # No removal is longer than a span.
            index = bisect_left(removals, start - span_frames(fmt), key=_first_frame)
            while start < end and index < len(removals) and _first_frame(removals[index]) <= start:
                if removals[index]["end_frame"] > start:
                    start, reason = removals[index]["end_frame"], removals[index]["reason"]
                index += 1
            if start < end:
                return self._verdict.fail(
                    f"the samples from frame {start} are gone, and no record says why", span
                )
        self._verdict.not_replayable_s[_WHY[reason]] += fmt.seconds(span["end_frame"] - span["start_frame"])

    def _read_removals(self) -> None:
        """Again at each need, since a running daemon may remove samples during the audit."""
        for removal in self._ledger.select("removal", after_seq=self._seen_seq):
            self._seen_seq = removal["seq"]
            self._removed_files.add(removal["file"])
            if not (removal["file"] or "").startswith(CLIPS):
                insort(self._by_epoch[removal["source"], removal["epoch"]], removal, key=_first_frame)

    def _check_clips(self, account: Account, fmt: Format) -> None:
        first, last = account.spans[0]["start_frame"], account.spans[-1]["end_frame"]
        self._read_removals()
        for removal in list(self._by_epoch[account.source, account.epoch]):
            for clip in removal["clips"] if first <= removal["start_frame"] < last else ():
                segment = Segment(self._data_dir / clip["file"], fmt, clip["start_frame"], None)
                if not (frames := segment.frames()):
                    self._read_removals()
                    if clip["file"] not in self._removed_files:
                        self._verdict.fail(
                            f"the clip {clip['file']} is gone, and no record says why", removal
                        )
                elif not _header_holds(segment) or samples_sha256(segment.read(0, frames)) != clip["sha256"]:
                    self._verdict.fail(f"the clip {clip['file']} was changed", removal)
