"""Running totals and maxima that start afresh in each run of rows."""

import numpy as np

from .model import Array


def totals_before(values: Array, firsts: Array, run: Array) -> Array:
    """For each row, the sum of those before it in its run. `run` is each row's place among `firsts`."""
    totals: Array = np.cumsum(values) - values
    totals -= totals.take(firsts).take(run)
    return totals


def running_max(values: Array, run: Array) -> Array:
    """Each step looks twice as far back as the last, so values that nearly ascend take only a few."""
    values, step = values.copy(), 1
    while len(rows := np.flatnonzero((values[:-step] > values[step:]) & (run[:-step] == run[step:]))):
        values[rows + step] = values.take(rows)
        step *= 2
    return values
