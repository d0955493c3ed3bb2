"""ARTwarp against artwarp-py, on 2,000 real DOLPHINFREE contours."""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Row, check, race
from benchmarks.pods import CONTOURS, real_contours
from monitord.offline.openwhistle import artwarp
from monitord.offline.openwhistle.warping import similarity

COUNT, PAIRS, PASSES = 2000, 20_000, 2


def agreement(names: list[str], contours: list[np.ndarray], vigilance: float, most: int) -> str:
    from sklearn.metrics import adjusted_rand_score, homogeneity_completeness_v_measure

    started = time.process_time()
    sorting = artwarp.categorize(contours, vigilance, most)
    seconds = time.process_time() - started
    found = np.where(sorting.categories < 0, -1 - np.arange(len(contours)), sorting.categories)
    homogeneity, completeness, _ = homogeneity_completeness_v_measure(names, found)
    return (
        f"{len(contours):,} contours of {len(set(names))} types, vigilance {vigilance:g}, up to {most}: "
        f"{len(set(found[found >= 0]))} categories, {np.count_nonzero(found < 0)} left out, "
        f"{sorting.iterations} passes in {seconds:.1f} s; "
        f"adjusted Rand {adjusted_rand_score(names, found):.2f}, "
        f"homogeneity {homogeneity:.2f}, completeness {completeness:.2f}"
    )


def run() -> Iterator[Row | str]:
    if not CONTOURS.is_dir():
        yield "left out: the real contours are not here"
        return
    from artwarp.core.dtw import dynamic_time_warp
    from artwarp.core.network import ARTwarp

    rng, everything = np.random.default_rng(0), real_contours(artwarp.STEP_S)
    contours = [everything[index][1] for index in rng.choice(len(everything), COUNT, replace=False)]
    pairs = [(contours[one], contours[other]) for one, other in rng.integers(COUNT, size=(PAIRS, 2))]
    ours, peer = race(
        {
            "ours": lambda: [similarity(*pair) for pair in pairs],
            "peer": lambda: [dynamic_time_warp(*pair)[0] for pair in pairs],
        },
        rounds=1,
    ).values()
    check(ours.result == peer.result, "the similarities")
    yield Row(f"{PAIRS:,} similarities", ours.seconds, "artwarp-py", peer.seconds, 2, "equal to the last bit")

    network = ARTwarp(vigilance=90, max_iterations=PASSES, randomize_sample_order=False, verbose=False)
    network.fit(contours[:50])
    started = time.process_time()
    theirs = np.nan_to_num(network.fit(contours).categories, nan=-1)
    peer_s = time.process_time() - started
    (ours,) = race(
        {"ours": lambda: artwarp.categorize(contours, max_iterations=PASSES, seed=None)}, 1
    ).values()
    same = np.mean(ours.result.categories == theirs)
    check(same > 0.95, f"only {same:.1%} of the categories")
    yield Row(
        f"{COUNT:,} contours, {PASSES} passes", ours.seconds, "artwarp-py", peer_s, 2, f"{same:.1%} same"
    )

    names, typed = map(list, zip(*(pair for pair in everything if pair[0]), strict=True))
    yield agreement(names, typed, 90, 100)
    yield agreement(names, typed, 96, 1000)
