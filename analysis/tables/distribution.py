"""Exact percentiles and a histogram of durations, from a ranking of their negatives, so longest first."""

from collections.abc import Sequence

import numpy as np

from ...core.model import Array
from ...index.reading.ranking import Ranking


def percentiles(longest_first: Ranking, percents: Sequence[int]) -> list[int]:
    """By nearest rank. `percents` fall."""
    size = longest_first.count
    found: list[int] = (-longest_first.select(size - np.maximum(-(-size * np.array(percents) // 100), 1))).tolist()
    return found


def histogram(longest_first: Ranking, buckets: int) -> tuple[Array, Array]:
    """Edges on a logarithmic scale, and the count from each up to the next."""
    longest, shortest = percentiles(longest_first, (100, 0))
    lasting = longest_first.span_of(0)[0]
    least = int(-longest_first.select(np.array([lasting - 1]))[0]) if lasting else 1
    edges = np.ceil(np.geomspace(least, longest + 1, buckets + 1)).astype(np.int64).clip(max=longest + 1)
    edges[0], edges[-1] = shortest, longest + 1
    return edges, -np.diff([longest_first.span_of(-edge)[1] for edge in edges.tolist()])
