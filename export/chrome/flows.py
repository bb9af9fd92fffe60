"""The flow points of an export as Perfetto needs them, which is stricter than most recorders are.

    in the trace, with one key     f   t  t  f   s  f
    in the export                      s  t  f   s  f      the last two with an id of their own

It drops a flow that does not start with `s`. It never forgets an id, so the arrows of a later flow with that id would
all leave from the first. It joins only points of one name and category, so all get those of their start. And it gives
an end that belongs to the next span, if that has no start, an arrow from whichever span is its first.
"""

import numpy as np

from ...analysis.scope.selection import Scope, select
from ...core.arrays import MIXER, Columns, concatenate, run_numbers, run_starts, scramble, totals_before, where
from ...core.columns import sort_table
from ...core.model import FlowStep, Kind
from ...index.reading.store import EventColumn, Events, Index

LEFT_OUT = 0
"""As a step."""
_CHANGING: tuple[EventColumn, ...] = ("step", "key", "name", "category")
_POINTS_AT_ONCE = 1 << 19
_PLACES = np.array([0, 0, 2, 1])
"""By the bits `OUT` and `IN` of a step. At one time, a start comes first and an end last."""


class Flows:
    def __init__(self, index: Index, scope: Scope, count: int) -> None:
        """`count` is how many points are in scope. Only those that have to change are kept."""
        shares = count // _POINTS_AT_ONCE + 1
        changed = [_changes(points) for share in range(shares) if (points := _points(index, scope, share, shares))]
        self._changed = sort_table(concatenate(changed), "id") if changed else {"id": np.zeros(0, np.int64)}

    def as_written(self, events: Events) -> Columns:
        """The columns that may change. Events of other kinds keep their own."""
        own: Columns = {name: events[name] for name in _CHANGING}
        if not len(ids := self._changed["id"]):
            return own
        places = ids.searchsorted(events["id"]).clip(max=len(ids) - 1)
        is_changed = ids[places] == events["id"]
        return {name: np.where(is_changed, self._changed[name][places], own[name]) for name in _CHANGING}


def _points(index: Index, scope: Scope, share: int, shares: int) -> Columns | None:
    """Those of a share of the keys, in order of key and time."""
    parts: list[Columns] = []
    for events in select(index, scope, [Kind.FLOW]):
        if len(own := events.where(scramble(events["key"]) % np.uint64(shares) == share)):
            parts.append({name: own[name] for name in ("id", "start", *_CHANGING)})
    if not parts:
        return None
    points = concatenate(parts)
    return sort_table(points | {"place": _PLACES[points["step"] & 3]}, "key", "start", "place")


def _changes(points: Columns) -> Columns:
    """The points that change, as they are to be written."""
    step, firsts = points["step"], run_starts(points["key"])
    goes_on = step & FlowStep.OUT > 0
    # A flow opens at a point that goes on, unless the point before has its key and goes on too.
    opens = goes_on & ~np.roll(goes_on, 1)
    opens[firsts] = goes_on[firsts]
    # `number` counts the flows of a key from 1, and is 0 for the ends that come before any start.
    number = totals_before(opens, firsts, run_numbers(firsts, len(step))) + opens
    start = np.maximum.accumulate(np.where(opens | (number == 0), np.arange(len(step)), 0))
    is_stray = (number == 0) & (step & FlowStep.NEXT > 0)
    written = {
        "step": np.select([opens, is_stray], [FlowStep.OUT, LEFT_OUT], step).astype(np.int8),
        "key": points["key"] + ((number - 1).clip(0).astype(np.uint64) * MIXER).view(np.int64),
        **{name: points[name][start].astype(np.uint32) for name in ("name", "category")},
    }
    return where(written | {"id": points["id"]}, np.logical_or.reduce([written[key] != points[key] for key in written]))
