"""When a sampled function ran: the stretches of consecutive samples that have it on their stacks."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import run_lengths, run_starts
from ...core.model import Array
from ..scope.selection import Scope
from ..timeline.busy import sample_interval
from .profile import Profile, Samples
from .transforms import Transforms


class Run(NamedTuple):
    event: int
    """Its first sample."""
    depth: int
    start_ns: int
    end_ns: int


class Runs:
    """Of the functions in a mask, in order of time."""

    def __init__(self, profile: Profile, scope: Scope, functions: Array, transforms: Transforms = ()) -> None:
        self._index, self._functions = profile.index, functions
        self._paths, self._of_stack = profile.paths(transforms)
        inside = self._paths.with_ancestors(self._paths.calls_of(functions)[0] > 0)
        parts = [np.zeros((4, 0), np.int64)]
        for samples in Samples(profile, scope):
            held = inside[self._of_stack[samples["key"]]]
            starts = run_starts(samples["track"], held)
            starts, counts = starts[held[starts]], run_lengths(starts, len(held))[held[starts]]
            times = samples["start"]
            parts.append(np.stack([samples["id"][starts], counts, times[starts], times[starts + counts - 1]]))
        table = np.concatenate(parts, axis=1)
        self.event, self.count, self.start_ns, self._last_ns = table[:, np.argsort(table[2], kind="stable")]

    def __len__(self) -> int:
        return len(self.event)

    def __getitem__(self, place: int) -> Run:
        first = self._index.events(self.event[place])
        stack = self._paths.functions_to(self._of_stack.item(first["key"][0]))
        end_ns = int(self._last_ns[place]) + sample_interval(self._index, int(first["row"][0]))
        return Run(int(self.event[place]), int(self._functions[stack].argmax()), int(self.start_ns[place]), end_ns)
