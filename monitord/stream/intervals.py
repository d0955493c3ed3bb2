"""Sets of time, as sorted lists of disjoint (start, end) pairs of seconds or frames."""

from collections.abc import Iterable
from itertools import chain
from math import inf

Interval = tuple[float, float]


def union(intervals: Iterable[Interval], within_s: float = 0.0) -> list[Interval]:
    """Any intervals as a set. Those no more than `within_s` apart are joined."""
    joined: list[Interval] = []
    for start, end in sorted(intervals):
        if joined and start <= joined[-1][1] + within_s:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        elif end > start:
            joined.append((start, end))
    return joined


def complement(intervals: list[Interval]) -> list[Interval]:
    edges = [-inf, *chain.from_iterable(intervals), inf]
    return [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if end > start]


def intersect(first: list[Interval], second: list[Interval]) -> list[Interval]:
    return complement(union([*complement(first), *complement(second)]))


def subtract(first: list[Interval], second: list[Interval]) -> list[Interval]:
    return complement(union([*complement(first), *second]))


def total(intervals: Iterable[Interval]) -> float:
    return sum(end - start for start, end in intervals)
