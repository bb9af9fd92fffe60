"""Array steps, against their plain definitions."""

import numpy as np
import pytest

from tracedive.core.arrays import count_below


@pytest.mark.parametrize("seed", range(20))
def test_count_below_counts_the_smaller_values_in_any_order(seed):
    random = np.random.default_rng(seed)
    values, limits = (random.integers(-5, 5, random.integers(0, 12)) for _ in range(2))
    assert count_below(values, limits).tolist() == [sum(value < limit for value in values) for limit in limits]
