"""Sampled stacks on the timeline: which function each cell of a flame chart shows."""

from typing import NamedTuple

import numpy as np

from ...core.model import Array, FrameKind, Kind
from ...index.layout import row_key
from ...index.reading.search import ids_at, row_ordinals, search_rows
from ...index.reading.store import Index
from ..scope.selection import compiled
from ..timeline.busy import sample_interval
from ..timeline.cells import Window, row_cells
from ..timeline.sums import sums_of
from .functions import UNKNOWN
from .profile import Profile
from .stacks import indexed_stacks
from .transforms import Transforms

_VOTERS = 7
_VOTED_DEPTHS = 48


class StackCells(NamedTuple):
    event: Array
    """For each cell, the sample that it shows, or -1."""
    function: Array
    """A line for each depth, outermost first, and a column for each cell: an id in `Profile.functions`, or 0."""
    opens: Array
    """Likewise, whether a new box starts here: the function, or one of its callers, is not that of the cell before."""

    def innermost(self) -> tuple[Array, Array]:
        """`function` and `opens` for one line that shows what ran in each cell."""
        depths = np.count_nonzero(self.function, axis=0)
        function = np.append(np.zeros((1, len(depths)), np.int32), self.function, 0)[depths, np.arange(len(depths))]
        return function, np.diff(function, prepend=0) != 0


def stack_cells(
    profile: Profile, track: int, window: Window, where: str = "", transforms: Transforms = ()
) -> StackCells:
    """A cell with many samples shows the most typical of a few; one with none, the last sample while it lasts."""
    events = _candidates(profile.index, track, window, where)
    stacks = np.zeros(events.shape, np.int64)
    stacks[events >= 0] = profile.index.gather("key", events[events >= 0])
    distinct, places = np.unique(stacks, return_inverse=True)
    functions, places = _functions_of(profile, distinct, transforms), places.reshape(stacks.shape)
    votes = functions[:, :_VOTED_DEPTHS][places]
    agree = np.logical_and.accumulate((votes[:, :, None] == votes[:, None]) & (votes[:, None] > 0), axis=3)
    chosen = np.arange(window.cells), agree.sum(axis=(2, 3)).argmax(axis=1)
    function = functions[places[chosen]].T
    opens = np.logical_or.accumulate(np.diff(function, prepend=0) != 0) & (function > 0)
    return StackCells(events[chosen], function, opens)


def stack_depths(index: Index) -> Array:
    """For each track, the most frames in one of its samples; at least 1 if it has any."""
    rows, depths = index.rows, np.zeros(len(index.catalog.tracks), np.int32)
    if (sampled := rows.kind == Kind.SAMPLE).any():
        depths[rows.track[sampled]] = np.maximum.reduceat(sums_of(index).frames, rows.pages[:-1])[sampled].clip(1)
    return depths


def function_at(profile: Profile, event: int, depth: int, transforms: Transforms = ()) -> int:
    """The function at a depth of a sample's stack, or the innermost if the stack is not that deep; else 0."""
    functions = _functions_of(profile, profile.index.events(event)["key"], transforms)[0]
    return int(functions[min(depth, len(functions) - 1)]) if len(functions) else 0


def stack_lines(profile: Profile, event: int) -> list[str]:
    """A sample's frames, innermost first."""
    index, functions = profile.index, profile.functions
    lines, callee = [], 0
    for frame in indexed_stacks(index).unwind(index.events(event)["key"])[0, ::-1].tolist():
        function, record = int(profile.frame_functions[frame]), index.frames[frame]
        if record["kind"] == FrameKind.LINK and function == callee:
            continue
        name, callee = functions.name(function), function
        name = f"{record['address']:#x}" if name == UNKNOWN and record["address"] else name
        lines.append(f"{name}  {functions.place(function)}".rstrip())
    return lines


def _candidates(index: Index, track: int, window: Window, where: str) -> Array:
    """For each cell, some samples that could stand for it, or -1."""
    row = index.rows.find([row_key(track, Kind.SAMPLE)])
    if row[0] < 0:
        return np.full((window.cells, 1), -1)
    edges = window.start_ns + window.step_ns * np.arange(window.cells + 1)
    bounds = search_rows(index, np.repeat(row, len(edges)), edges)
    first, counts = bounds[:-1], np.diff(bounds)
    lowest, stop = row_ordinals(index, row[0])
    if where:
        events = row_cells(index, row, window, where).event.T
    else:
        voters = min(max(int(counts.max()), 1), _VOTERS)
        ordinals = first[:, None] + counts[:, None] * (2 * np.arange(voters) + 1) // (2 * voters)
        events = np.where(counts[:, None] > 0, ids_at(index, ordinals.clip(max=stop - 1)), -1)

    # A sample lasts until the next, unless that is so late that the thread must have slept.
    empty = np.flatnonzero((counts == 0) & (first > lowest))
    before, interval = index.events(ids_at(index, first[empty] - 1)), sample_interval(index, int(row[0]))
    gap = index.gather("start", ids_at(index, first[empty].clip(max=stop - 1))) - before["start"]
    lasts = np.where((gap > 0) & (gap < 2 * interval), gap, interval) > edges[empty] - before["start"]
    if where:
        lasts &= compiled(index, where).mask(before)
    events[empty[lasts]] = before["id"][lasts, None]
    return events


def _functions_of(profile: Profile, stacks: Array, transforms: Transforms) -> Array:
    """A row for each stack: its functions from the outermost in, and then zeros."""
    if not (transforms or profile.has_links):
        return profile.stacks.unwind(stacks)
    paths, of_stack = profile.paths(transforms)
    return paths.unwind(of_stack[stacks])
