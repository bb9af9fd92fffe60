import numpy as np
import pytest

from tracedive.index.reading.search import bisect


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("stretches", "longest"), [(0, 1), (1, 1), (1, 9000), (3, 9000), (50, 70), (3000, 70)])
def test_each_stretch_is_searched_as_numpy_searches_it(stretches, longest, side):
    random = np.random.default_rng(stretches)
    for _ in range(3):
        parts = [np.sort(random.integers(0, longest, random.integers(longest))) for _ in range(stretches)]
        edges = np.cumsum([0, *map(len, parts)])
        wanted = random.integers(-1, longest + 1, stretches)
        found = bisect(np.concatenate([*parts, []]).take, edges[:-1], edges[1:], wanted, side)
        assert (found - edges[:-1]).tolist() == [*map(np.searchsorted, parts, wanted, [side] * stretches)]
