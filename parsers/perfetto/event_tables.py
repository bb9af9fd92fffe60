"""Track events in the first round. Most repeat, so each distinct *body* of a segment is decoded once.

    events                          for each, its `at` and its `body`
    bodies                          each one's segment, type, track, name and location

The other tables have any number of rows for a body, in order of body:

    categories                      the parts of its category: an iid, or else a string id
    counters                        terms of `counter_series`: counters, and threads' CPU clocks
    flows, legacy                   its ids of flows; where it lies, if it has a `legacy_event`
    strings                         its annotations that could be a detail
"""

import numpy as np

from ...core.arrays import Columns, concatenate, constant, take
from ...core.columns import complete, sort_order
from ...core.model import Array, FlowStep
from ..contract import Sink
from ..protobuf.lockstep import Messages, Numbers
from ..protobuf.message import BYTES, FIXED_64, VARINT
from .chunks import Chunk, distinct_rows, ordinals
from .interned import detail_ranks, string_ids
from .schema import Annotation, Entry, Event, EventType, Legacy, Location
from .sequences import Counted

_FLOWS = (
    (Event.FLOWS, FIXED_64, FlowStep.IN | FlowStep.OUT),
    (Event.OLD_FLOWS, VARINT, FlowStep.IN | FlowStep.OUT),
    (Event.LAST_FLOWS, FIXED_64, FlowStep.IN),
    (Event.OLD_LAST_FLOWS, VARINT, FlowStep.IN),
)


def put_events(chunk: Chunk, at: Array, body: Array, bodies: Messages, segment: Array, out: Sink) -> None:
    """`at` and `body` have a row for each event, and `segment` one for each body."""
    legacy = bodies.children(Event.LEGACY)
    columns = _columns(bodies, legacy, out) | {"segment": segment}
    chunk.put(out, "events", {"at": at, "body": body})
    chunk.put(out, "bodies", columns)
    chunk.put(out, "categories", _categories(bodies, out))
    if terms := _counters(bodies, columns):
        keys = {"segment": segment.take(terms["body"]), "counted": terms.pop("counted"), "which": terms.pop("which")}
        firsts, series = distinct_rows(*keys.values())
        repeats = np.bincount(body, minlength=bodies.count).take(terms["body"])
        with np.errstate(over="ignore"):
            total = np.bincount(series, np.where(np.isfinite(terms["value"]), terms["value"], 0) * repeats)
        chunk.put(out, "counter_series", take(keys, firsts) | {"total": total})
        chunk.put(out, "counters", terms | {"series": series})
    flows = [(bodies.numbers(number, kind), step) for number, kind, step in _FLOWS]
    parts = [{"body": ids.row, "key": ids.value, "step": np.full(len(ids.row), step)} for ids, step in flows]
    chunk.put(out, "flows", _by_body(parts))
    chunk.put(out, "strings", _strings(bodies.children(Event.ANNOTATIONS)))
    rows = legacy.parent
    chunk.put(out, "legacy", {"body": rows, "start": bodies.start.take(rows), "stop": bodies.stop.take(rows)})


def _by_body(parts: list[Columns]) -> Columns:
    table = concatenate(parts)
    return take(table, sort_order(table["body"]))


def _columns(bodies: Messages, legacy: Messages, out: Sink) -> Columns:
    def spread(rows: Array, values: Array, others: Array = constant(0, bodies.count)) -> Array:  # noqa: B008
        column = others.copy()
        column[rows] = values
        return column

    names, tasks, locations = bodies.strings(Event.NAME), bodies.children(Event.TASK), bodies.children(Event.LOCATION)
    kind, name_iid = bodies.number(Event.TYPE).clip(0, EventType.UNKNOWN), bodies.number(Event.NAME_IID)
    if legacy.count:
        named = legacy.has(Legacy.NAME_IID)
        name_iid = spread(legacy.parent[named], legacy.number(Legacy.NAME_IID)[named], name_iid)
        rows = legacy.parent[(legacy.number(Legacy.PHASE) != 0) | legacy.has(Legacy.PID) | legacy.has(Legacy.TID)]
        kind[rows] = ~kind.take(rows)
    return {
        "type": kind,  # for an event that is left to `legacy`, its complement
        "has_track": bodies.has(Event.TRACK),
        "uuid": bodies.number(Event.TRACK),
        "name_iid": name_iid,
        "name": spread(names.row, string_ids(names, out)),
        "location_iid": spread(tasks.parent, tasks.number(Entry.IID), bodies.number(Event.LOCATION_IID)),
        "function": spread(locations.parent, string_ids(locations.string(Location.FUNCTION), out)),
    }


def _categories(bodies: Messages, out: Sink) -> Columns:
    iids, texts = bodies.numbers(Event.CATEGORY_IIDS), bodies.strings(Event.CATEGORIES)
    parts = {"body": iids.row, "iid": iids.value}, {"body": texts.row, "text": string_ids(texts, out)}
    return _by_body([complete(part, ("body", "iid", "text")) for part in parts])


def _counters(bodies: Messages, columns: Columns) -> Columns:
    def add(rows: Array, value: Array, counted: Array | int, which: Array | int) -> None:
        if len(rows):
            keys = complete({"body": rows, "counted": counted, "which": which}, ("body", "counted", "which"))
            parts.append(keys | {"value": value.astype(np.float64)})

    def add_extra(values: Numbers, kind: type, number: int, by_default: Counted) -> None:
        which, tracks = ordinals(values.row), bodies.numbers(number)
        counted: Array | int = by_default
        if len(tracks.row):
            first, stop = tracks.row.searchsorted(values.row), tracks.row.searchsorted(values.row, "right")
            counted = np.select([first == stop, first + which < stop], [by_default, Counted.TRACK], Counted.NOTHING)
            which = np.where(first == stop, which, tracks.value.take(first + which, mode="clip"))
        add(values.row, values.value.view(kind), counted, which)

    parts: list[Columns] = []
    add_extra(bodies.numbers(Event.EXTRA_VALUES), np.int64, Event.EXTRA_TRACKS, Counted.EXTRA)
    doubles = bodies.numbers(Event.EXTRA_DOUBLE_VALUES, FIXED_64)
    add_extra(doubles, np.float64, Event.EXTRA_DOUBLE_TRACKS, Counted.EXTRA_DOUBLE)
    if len(rows := (columns["type"] == EventType.COUNTER).nonzero()[0]):
        value, doubles = bodies.number(Event.VALUE).astype(np.float64), bodies.numbers(Event.DOUBLE_VALUE, FIXED_64)
        value[doubles.row] = doubles.value.view(np.float64)
        counted = np.where(columns["has_track"].take(rows), Counted.TRACK, Counted.DEFAULT_TRACK)
        add(rows, value.take(rows), counted, columns["uuid"].take(rows))
    for number, clock in (Event.CPU_US, Counted.CPU_US), (Event.CPU_DELTA_US, Counted.CPU_DELTA_US):
        rows, value, _ = bodies.numbers(number)
        add(rows, value, clock, 0)
    return _by_body(parts) if parts else {}


def _strings(annotations: Messages) -> Columns:
    rows = (annotations.has(Annotation.STRING, BYTES) | annotations.has(Annotation.STRING_IID)).nonzero()[0]
    values = annotations.string(Annotation.STRING).take(rows)
    iids = {"name_iid": annotations.number(Annotation.NAME_IID), "iid": annotations.number(Annotation.STRING_IID)}
    strings = take({"body": annotations.parent, **iids}, rows) | {"start": values.start, "stop": values.stop}
    return strings | {"rank": detail_ranks(annotations.string(Annotation.NAME).take(rows))}
