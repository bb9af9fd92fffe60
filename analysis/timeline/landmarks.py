"""Where to look first: the bulk of a trace's events, the groups that matter, and the longest piece of work."""

from typing import NamedTuple

import numpy as np

from ...core.model import Array, Kind, Role
from ...index.reading.search import page_events
from ...index.reading.store import Index, kept_on_index
from ..scope.selection import Scope
from .busy import busy_of
from .groups import Groups
from .navigation import longest_between, longest_child
from .waits import are_waits

_MAX_STRAYS = 60
_FAR = 3
_FAR_SHORTER = 10
_FILLS = 0.85
_FILTERED_SWITCHES = 0.01


class Bulk(NamedTuple):
    start_ns: int
    end_ns: int
    outside: int
    """How many events start outside it."""


@kept_on_index(1)
def bulk(index: Index) -> Bulk | None:
    """If a few events lie several times further away than all the others take, the stretch without them."""
    pages, header = index.pages, index.header
    if not (strays := min(int(index.rows.count.sum()) // 8, _MAX_STRAYS)):
        return None
    # The earliest events are on the pages that start first, and the latest on those that end last.
    early, late = (
        np.sort(
            index.gather("start", page_events(index, np.argpartition(key, min(strays, len(key) - 1))[: strays + 1]))
        )
        for key in (pages["start"], -pages["last"])
    )
    reach = _FAR * max(int(late[-1 - strays]) - int(early[strays]), 1)
    before, after = early < int(early[strays]) - reach, late > int(late[-1 - strays]) + reach
    start = int(early[~before][0]) if before.any() else header.start_ns
    end = int(late[~after][-1]) if after.any() else header.end_ns
    ends = pages["reach"][(pages["last"] <= end) & (pages["reach"] < header.end_ns)]
    end = max(end, int(ends.max(initial=end)))
    outside = int(before.sum() + (late > end).sum())
    is_squeezed = 0 < (end - start) * (_FAR + 1) < header.end_ns - header.start_ns
    return Bulk(start, end, outside) if outside and is_squeezed else None


def minor_groups(groups: Groups) -> Array:
    """Whether each is a counter that never changes, a program's states, or a thread that is only glimpsed."""
    index, table = groups.index, groups.index.rows
    owners, is_minor = groups.of_track[table.track], np.zeros(len(groups.groups), bool)
    if (is_counter := table.kind == Kind.COUNTER).any():
        least, most = (
            pick.reduceat(index.pages[key].view("<f8"), table.pages[:-1])
            for pick, key in ((np.minimum, "busy"), (np.maximum, "peak"))
        )
        is_minor[owners[is_counter & (least == most)]] = True
    is_minor[owners[(index.track_roles[table.track] == Role.DEVICE) & (index.track_threads[table.track] > 0)]] = True
    is_minor[owners[glimpsed(index)[index.track_threads[table.track]]]] = True
    return is_minor


def is_filtered(index: Index) -> bool:
    """A kernel trace of some threads misses the switches between two others, so these seem busier than they are."""
    table = index.rows
    missed = sum(problem.count for problem in index.header.problems if problem.kind == "missed_switch")
    turns = table.count[(index.track_roles[table.track] == Role.DEVICE) & (table.kind == Kind.ACTIVITY)].sum()
    return bool(missed > _FILTERED_SWITCHES * turns)


def glimpsed(index: Index) -> Array:
    """The threads that a filtered kernel trace left out, as far as spans tell."""
    table, found = index.rows, np.zeros(len(index.catalog.threads), bool)
    if is_filtered(index) and (table.kind == Kind.SPAN).any():
        found[index.track_threads[index.track_roles == Role.STATE]] = True
        found[index.track_threads[table.track[table.kind == Kind.SPAN]]] = False
    return found


def longest_work(index: Index, rows: Array, start_ns: int, end_ns: int, scope: Scope) -> int | None:
    """Among one thread's rows, the longest span that is not a wait or a wrapper, named by what nearly fills it.

    Where spans are far shorter than the thread's turns on a CPU, its longest turn. With neither, any event.
    """
    table, wrappers = index.rows, busy_of(index).wrapper

    def longest(chosen: Array) -> int | None:
        found = (longest_between(index, row, start_ns, end_ns, scope, working=True) for row in chosen[:4].tolist())
        return next((id for id in found if id is not None), None)

    kinds = table.kind[rows]
    span = longest(rows[(kinds == Kind.SPAN) & (wrappers[rows] < 0) & (table.lane[rows] == 0)])
    turn = longest(rows[kinds == Kind.ACTIVITY])
    if span is None:
        return longest(rows[np.lexsort((kinds != Kind.ACTIVITY, kinds != Kind.SAMPLE))])
    length = index.events(span)["duration"][0]
    if turn is not None and index.events(turn)["duration"][0] > _FAR_SHORTER * length:
        return turn
    while not scope.where and (child := longest_child(index, span)) is not None:
        if (inner := index.events(child))["duration"][0] < length * _FILLS or are_waits(inner)[0]:
            break
        span = child
    return span
