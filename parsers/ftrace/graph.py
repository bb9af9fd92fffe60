"""The lines of the function_graph tracer.

  360.774522 |   1)    sh-4802     | + 12.250 us   |    fput();
|    time    |        task           |  duration   |    body
"""

import re
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...core.model import Array
from ..text.columns import Layouts, number_places
from .chunk import Ranges
from .heads import Tasks
from .syntax import GRAPH_TASK

UNKNOWN = -1
"""For a time or a duration."""

_MAX_COLUMNS_BYTES = 256
_COLUMNS = re.compile(
    rb" *(?:(?P<time>\d+\.\d+).\| *)?(?P<task>.*?)(?:(?<![\d.])(?P<duration>\d+(?:\.\d+)?) us)?", re.DOTALL
)


class Step(IntEnum):
    OPEN = 0
    CLOSE = 1
    LEAF = 2
    COMMENT = 3
    BANNER = 4
    NONE = 5


class GraphLines(NamedTuple):
    step: Array
    tasks: Tasks
    time: Array
    duration: Array
    name: Ranges
    """Of the function, which a closing line may lack; or the text of a comment."""
    depth: Array
    """Greater for a call than for its caller."""


def _measure_columns(shape: bytes) -> tuple[int, ...]:
    match = _COLUMNS.fullmatch(shape.rstrip(b" "))
    assert match
    return *number_places(match, "time"), *number_places(match, "duration"), *match.span("task")


_column_layouts = Layouts(_measure_columns)


def parse_graph(lines: Ranges) -> GraphLines:
    chunk = lines.chunk
    comment = lines.find(b"*")  # one byte is found several times as fast as two
    rows = np.flatnonzero(comment < lines.stop)
    comment[rows] = lines.take(rows).since(comment[rows] - 1).find(b"/*")
    bar = chunk.any_of(b"|").previous(comment)
    has_bar = (bar >= lines.start) & (bar - lines.start <= _MAX_COLUMNS_BYTES)
    places = _column_layouts(chunk, lines.start, np.where(has_bar, bar, lines.start)) + lines.start
    time, duration = (
        np.where(stop > start, chunk.fixed_point(start, point, stop, decimals), UNKNOWN)
        for (start, point, stop), decimals in ((places[:3], 9), (places[3:6], 3))
    )
    tasks = Tasks.parse(Ranges(chunk, *places[6:]), GRAPH_TASK)

    body = lines.since(np.where(has_bar, bar + 1, lines.stop)).unindented()
    code = body.until(comment)
    name, depth = _first_word(body), body.start - bar
    semicolon = code.find(b";")
    step = np.full(len(bar), Step.NONE, np.int8)
    step[(semicolon < code.stop) & (chunk[semicolon - 1] == ord(")"))] = Step.LEAF
    step[chunk[body.start] == ord("}")] = Step.CLOSE
    rows = np.flatnonzero(step == int(Step.NONE))
    step[rows.compress(code.take(rows).find(b") {") < code.stop.take(rows))] = Step.OPEN
    step[body.start == comment] = Step.COMMENT
    step[~(tasks.are_valid() & body.is_filled())] = Step.NONE
    if len(rows := np.flatnonzero(step == int(Step.COMMENT))):
        text = body.take(rows).since(comment[rows] + 2).unindented()
        _, name.start[rows], name.stop[rows] = text.until(text.find(b" */", last=True))
    if len(rows := np.flatnonzero(step == int(Step.CLOSE))):
        _, name.start[rows], name.stop[rows] = _first_word(body.take(rows).since(comment[rows] + len(b"/* ")))
    return GraphLines(step, tasks, time, duration, name, depth)


def parse_report(bodies: Ranges, is_exit: Array) -> GraphLines:
    """What trace-cmd prints after `funcgraph_entry:` and `funcgraph_exit:`: a graph's line, or with `-R` the fields."""
    graph = parse_graph(bodies)
    if len(rows := np.flatnonzero(bodies.starts_with(b"func="))):
        raw = bodies.take(rows)
        called, returned, depth = (_number(raw, key) for key in ("calltime", "rettime", "depth"))
        graph.step[rows] = np.where(depth < 0, Step.NONE, np.where(is_exit[rows], Step.CLOSE, Step.OPEN))
        graph.duration[rows] = np.where((called >= 0) & (returned >= called), returned - called, UNKNOWN)
        graph.depth[rows] = depth
        _, graph.name.start[rows], graph.name.stop[rows] = _first_word(raw.since(raw.start + len(b"func=")))
    return graph


def _number(fields: Ranges, key: str) -> Array:
    value = fields.after(f" {key}=".encode())
    return np.where(value.is_filled(), fields.chunk.any_integer(value.start), -1)


def _first_word(text: Ranges) -> Ranges:
    return text.until(text.chunk.any_of(b" (\n").next(text.start))
