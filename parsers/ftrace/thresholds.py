"""function_graph with `tracing_thresh`, where a call has only its closing line, after those of its children."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from ..kernel.rows import Rows
from .graph import UNKNOWN, Step

_Row = dict[str, int]


def with_entries(parts: Iterable[Rows]) -> Iterator[Rows]:
    """Takes and gives parts last to first, with an opening row for each return that names its function.

    Going backwards, a call opens once its thread has a return that is no deeper, or an event from before its start.
    """
    unopened: defaultdict[int, list[_Row]] = defaultdict(list)  # by thread, outermost first
    rows: Rows = {}
    for rows in parts:
        found: list[_Row] = []
        for values in zip(*(column[::-1].tolist() for column in rows.values()), strict=True):
            row = dict(zip(rows, values, strict=True))
            calls, is_return = unopened[row["thread"]], row["step"] == Step.CLOSE
            while calls and (calls[-1]["detail"] >= row["detail"] if is_return else _start(calls[-1]) > row["time"]):
                found.append(_entry(calls.pop()))
            if is_return and (row["name"] or calls):
                calls.append(row)
            found.append(row)
        yield _columns(found, rows)
    if found := [_entry(call) for calls in unopened.values() for call in reversed(calls)]:
        yield _columns(found, rows)


def _start(call: _Row) -> int:
    return UNKNOWN if call["time"] == UNKNOWN else max(call["time"] - max(call["duration"], 0), 0)


def _entry(call: _Row) -> _Row:
    return call | {"step": Step.OPEN, "time": _start(call), "detail": 0, "duration": UNKNOWN}


def _columns(last_first: list[_Row], like: Rows) -> Rows:
    return {name: np.array([row[name] for row in reversed(last_first)], like[name].dtype) for name in like}
