"""Train, validation and test, 70/15/15 by session."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from monitord.errors import InputError
from monitord.offline.openwhistle.clips import SPLITS, Audio, Clip, Split

# Where a session could go to either, it goes to test.
SHARES = np.array([0.7, 0.1499, 0.1501])
SEED = 42

# A class that a split lacks cannot be learnt, tuned or scored. Above all it must be learnt.
_LACKING = np.array([50.0, 0.5, 1.0])
_EMPTY = 1e6
_SWAP_TRIALS = 4000


def split_sessions(amounts: Mapping[tuple[str, str], float]) -> dict[str, Split]:
    """From the amount of each (session, class), the split of each session that best keeps class shares."""
    sessions, classes = (sorted({key[side] for key in amounts}) for side in (0, 1))
    if len(sessions) < len(SPLITS):
        raise InputError(
            f"a split by session needs 3 sessions or more, not {len(sessions)} ({', '.join(sessions)}); "
            "name them in a `session` column of the labels"
        )
    row, column = ({name: index for index, name in enumerate(names)} for names in (sessions, classes))
    shares = np.zeros((len(sessions), len(classes) + 1))
    for (session, name), amount in amounts.items():
        shares[row[session], [column[name], -1]] += amount
    shares /= shares.sum(axis=0)
    chosen = _assign(shares, np.random.default_rng(SEED))
    return {session: SPLITS[split] for session, split in zip(sessions, chosen, strict=True)}


def _assign(shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Start from a random split, then move and swap sessions while that helps."""
    count, columns = shares.shape
    weights = np.append(np.ones(columns - 1), (columns - 1) / 2)

    def cost(held: np.ndarray) -> float:
        lacking = held < 1e-12
        uneven = ((held - SHARES[:, None]) ** 2 / SHARES[:, None]).sum(axis=0) @ weights
        return uneven + _LACKING @ lacking.sum(axis=1) + _EMPTY * lacking[:, -1].sum()

    chosen = np.searchsorted(np.cumsum(SHARES), (rng.permutation(count) + 0.5) / count)
    held = np.array([shares[chosen == split].sum(axis=0) for split in range(len(SPLITS))])
    best = cost(held)

    def attempt(*moves: tuple[int, int]) -> bool:
        nonlocal held, best
        after = held.copy()
        for session, split in moves:
            after[chosen[session]] -= shares[session]
            after[split] += shares[session]
        if (now := cost(after)) > best - 1e-6:
            return False
        held, best = after, now
        for session, split in moves:
            chosen[session] = split
        return True

    improved = True
    while improved:
        moved = [attempt((one, (chosen[one] + step) % 3)) for one in range(count) for step in (1, 2)]
        pairs = rng.integers(count, size=(min(_SWAP_TRIALS, 3 * count**2), 2))
        swapped = [attempt((a, chosen[b]), (b, chosen[a])) for a, b in pairs if chosen[a] != chosen[b]]
        improved = any(moved) or any(swapped)
    return chosen


def with_splits(clips: Sequence[Clip]) -> list[Clip]:
    """Labelled clips with their splits. A dataset's own three splits are kept."""
    if {clip.split for clip in clips} == set(SPLITS):
        return list(clips)
    splits = split_sessions(Counter((clip.session, clip.label) for clip in clips))
    return [replace(clip, split=splits[clip.session]) for clip in clips]


def split_audio(wholes: Sequence[Clip], labelled: Sequence[Clip] = ()) -> list[Clip]:
    """All the audio in splits, so that pretraining can leave out what the benchmark holds out.

    `labelled` comes from `with_splits`, and may be of another dataset with the same sessions. Audio takes
    the split of the nearest label in it, else that of its session, else `train`. With no labels, a dataset
    keeps its own splits, and other sessions are split by their length.
    """
    if not labelled:
        if len({clip.split for clip in wholes} - {None}) > 1:
            return list(wholes)
        lengths_s: dict[tuple[str, str], float] = defaultdict(float)
        for clip in wholes:
            lengths_s[clip.session, ""] += clip.duration_s
        splits = split_sessions(lengths_s)
        return [replace(clip, split=splits[clip.session]) for clip in wholes]
    by_audio: dict[Audio, list[Clip]] = defaultdict(list)
    for clip in sorted(labelled, key=lambda clip: clip.start_s):
        by_audio[clip.audio].append(clip)
    # A session that lies in several splits counts as the one that is most held out.
    by_session = {clip.session: clip.split for split in SPLITS for clip in labelled if clip.split == split}
    pieces: list[Clip] = []
    for whole in wholes:
        inside = [clip for clip in by_audio[whole.audio] if whole.start_s <= clip.start_s < whole.end_s]
        if inside:
            pieces += _around(whole, inside)
        else:
            pieces.append(replace(whole, split=by_session.get(whole.session) or whole.split or "train"))
    return pieces


def _around(whole: Clip, labelled: list[Clip]) -> Iterator[Clip]:
    """Cuts where the labels' session changes: at the start of a file if one lies between, else halfway."""
    start_s = whole.start_s
    for one, other in pairwise(labelled):
        if one.session != other.session:
            file_start_s = other.start_s - other.place[1]
            end_s = (
                file_start_s
                if file_start_s > one.start_s
                else (min(one.end_s, other.start_s) + other.start_s) / 2
            )
            if end_s > start_s:
                yield replace(whole, start_s=start_s, end_s=end_s, session=one.session, split=one.split)
                start_s = end_s
    yield replace(whole, start_s=start_s, session=labelled[-1].session, split=labelled[-1].split)
