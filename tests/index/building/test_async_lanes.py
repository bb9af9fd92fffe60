from random import Random

import numpy as np
import pytest

from tracedive.index.building.lanes import async_lanes


def one_by_one(spans):
    lanes, taken = [], {}  # the open spans of each lane, in the order in which the lanes were taken
    for start, end, key in spans:
        taken = {lane: kept for lane, stack in taken.items() if (kept := [each for each in stack if each[0] > start])}
        fits = [lane for lane, stack in taken.items() if stack[-1][1] == key and stack[-1][0] >= end]
        lanes.append(fits[0] if fits else min(set(range(len(taken) + 1)) - taken.keys()))
        taken.setdefault(lanes[-1], []).append((end, key))
    return lanes


@pytest.mark.parametrize("keys", [1, 5, 40])
def test_a_span_goes_inside_one_of_its_key_or_to_the_first_empty_lane(keys):
    for seed in range(60):
        random = Random(seed)
        starts = [random.randrange(100) for _ in range(60)]
        spans = [
            (start, start + random.randrange(random.choice([2, 8, 40])), random.randrange(keys)) for start in starts
        ]
        spans.sort(key=lambda span: (span[0], -span[1]))
        start, end, key = np.array(spans).T.copy()
        assert async_lanes(start, end, np.full(60, -1), key).tolist() == one_by_one(spans), seed
