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
    edges = bucket_edges([longest_first], buckets)
    return edges, bucket_counts(longest_first, edges)


def bucket_edges(rankings: Sequence[Ranking], buckets: int) -> Array:
    """They cover all of these, none of which is empty. Durations of 0 are in the first bucket."""
    ends = [value for ranking in rankings for value in percentiles(ranking, (100, 0))]
    lasting = [(ranking, count) for ranking in rankings if (count := ranking.span_of(0)[0])]
    least = min((int(-ranking.select(np.array([count - 1]))[0]) for ranking, count in lasting), default=1)
    edges: Array = np.ceil(np.geomspace(least, max(ends) + 1, buckets + 1)).astype(np.int64).clip(max=max(ends) + 1)
    edges[0], edges[-1] = min(ends), max(ends) + 1
    return edges


def bucket_counts(longest_first: Ranking, edges: Array) -> Array:
    return -np.diff([longest_first.span_of(-edge)[1] for edge in edges.tolist()])
