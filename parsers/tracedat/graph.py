"""The records of the function_graph tracer. A thread may change CPU inside a call, so they are first put in order."""

from collections.abc import Iterable

import numpy as np

from ...core.arrays import concatenate, group_order, take
from ...core.external_sort import Run
from ..contract import Work
from ..ftrace.call_layout import NARROW_TYPES, Batch, CallLayout
from ..ftrace.graph import UNKNOWN, Step
from ..kernel.recorder import Recorder
from ..kernel.row_writer import Events
from ..kernel.rows import Rows, Timelines
from ..kernel.threads import ThreadTable
from ..tracepoints.fields import Payloads

GRAPH_EVENTS = ("funcgraph_entry", "funcgraph_exit")
_MAX_DEPTH = 64
"""The kernel follows 50 calls at once."""


def graph_runs(recorder: Recorder, parts: Iterable[tuple[str, Events, Payloads]]) -> list[Run]:
    """An exit's two times are on the scheduler's clock, whatever the buffer's is. Only their difference is of use."""
    tables = []
    for kind, events, fields in parts:
        called, returned, depth = map(fields.numbers, ("calltime", "rettime", "depth"))
        columns = {
            "step": Step.OPEN if kind == GRAPH_EVENTS[0] else Step.CLOSE,
            "name": recorder.ids(fields.symbols("func")),
            "duration": UNKNOWN if called is None or returned is None else (returned - called).clip(0, 1 << 50),
            "depth": 0 if depth is None else depth.clip(0, _MAX_DEPTH),
            **events._replace(cpu=events.cpu * 0)._asdict(),
        }
        tables.append({name: np.broadcast_to(values, len(events.time)) for name, values in columns.items()})
    return recorder.out.sorted_runs(concatenate(tables), "time", "locator")


def lay_out_calls(work: Work, runs: list[Run], table: ThreadTable, has_entries: bool, has_losses: bool) -> None:
    out, layout, levels = work.out, CallLayout(), Timelines("level", "time", size=table.size)
    for rows in out.in_order(runs):
        if has_entries and has_losses:
            rows = _with_lost_steps(rows, levels, out.string("[lost]"))
        rows["detail"] = rows.pop("depth") * (rows["step"] == Step.CLOSE)
        rows = {name: values.astype(NARROW_TYPES.get(name, np.int64), copy=False) for name, values in rows.items()}
        layout.add([Batch(out.stash(rows), len(rows["step"]), {}, has_entries)], {})
    layout.finish(work, table)


def _with_lost_steps(rows: Rows, levels: Timelines, unknown: int) -> Rows:
    """Where a thread's depth jumps, the entries or exits between were lost. Without them, later ones would mismatch."""
    rows = take(rows, group_order(rows["thread"]))
    opens = rows["step"] == Step.OPEN
    # A level counts the open calls from 1, so that 0 is a thread that has not been seen.
    before = levels.advance(rows["thread"], {"level": 1 + rows["depth"] + opens, "time": rows["time"]})
    jumps = np.where(before["level"], 1 + rows["depth"] + ~opens - before["level"], 0)
    models = np.repeat(np.arange(len(jumps)), np.abs(jumps) + 1)
    rows, added = take(rows, models), np.flatnonzero(np.diff(models) == 0)
    is_entry = jumps.take(models[added]) > 0
    # The innermost lost entry before an exit is that exit's own, which tells its name and its start.
    is_known = is_entry & ~opens.take(models[added]) & ~np.isin(added + 1, added)
    started = rows["time"][added] - rows["duration"][added].clip(0)
    rows["time"][added] = np.where(is_entry, started, before["time"].take(models[added]))
    rows["step"][added], rows["duration"][added] = np.where(is_entry, Step.OPEN, Step.CLOSE), UNKNOWN
    rows["name"][added[~is_known]] = unknown
    return rows
