"""Events as a table of arrays, with the keys of `records.Event`, in types that pandas and polars both take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import Columns, is_constant
from ...core.columns import reuse_freed_memory, sort_order
from ...core.model import Array, Kind
from ...core.numbering import number
from ...core.progress import checkpoint
from ...index.reading.args import encoded_args
from ...index.reading.store import BlockEvents, EventColumn, Events, Index
from ...parsers.contract import decode_json
from ..scope.arg_values import arg_json, as_text
from ..scope.selection import Scope, select
from ..timeline.navigation import parents
from .listing import ORDERS, listed_kinds
from .ordering import sort_key
from .rendering import STRETCH

_NUMBERS: dict[EventColumn, type] = {
    **dict.fromkeys(("duration", "self", "depth"), np.int64),
    **dict.fromkeys(("name", "category", "detail", "thread", "source"), np.uint32),
    "kind": np.uint8,
    "unfinished": np.bool,
}


def event_columns(index: Index, scope: Scope, args: Sequence[str] = ()) -> Columns:
    """In order of time. Each of `args` is a dotted path, and gives the column `args.PATH`."""
    reuse_freed_memory()
    parts, ids, starts, places = _in_order(index, scope)
    # Fresh memory is most of the cost. So each block's values go straight to their places, and zeros are left alone.
    table: Columns = {name: np.zeros(len(ids), dtype) for name, dtype in _NUMBERS.items()}
    table |= {"parent": np.full(len(ids), -1), "value": np.full(len(ids), np.nan), "cpu": np.full(len(ids), np.nan)}
    done = 0
    while parts:
        events = parts.pop()
        rows = places[done : (done := done + len(events))]
        for name in _NUMBERS:
            if not is_constant(values := events[name]) or values[0]:
                table[name][rows] = values.astype(table[name].dtype, copy=False)
        if events.kind in (Kind.COUNTER, Kind.SAMPLE):
            table["value"][rows] = events["value"]
        if events.kind is Kind.SPAN and (is_known := events["cpu"] >= 0).any():
            table["cpu"][rows] = np.where(is_known, events["cpu"], np.nan)
        if not is_constant(above := parents(events)):
            table["parent"][rows] = above

    facts = index.thread_facts
    return {
        "kind": _looked_up(np.array([kind.name.lower() for kind in Kind], object), table["kind"]),
        **{name: _texts(index, table.pop(name)) for name in ("name", "category", "detail")},
        **{name: _looked_up(_ids(index, facts[name].tolist()), table["thread"]) for name in ("pid", "tid")},
        "thread": _looked_up(facts["name"], table["thread"]),
        "start_ns": starts,
        "duration_ns": table["duration"],
        "self_ns": table["self"],
        **{name: table[name] for name in ("depth", "unfinished", "value")},
        "cpu_ns": table["cpu"],
        "source": _looked_up(np.array([source.name for source in index.header.sources], object), table["source"]),
        "id": ids,
        "parent": table["parent"],
        **(_arg_columns(index.events(ids), args) if args else {}),
    }


def _in_order(index: Index, scope: Scope) -> tuple[list[BlockEvents], Array, Array, Array]:
    """The blocks' events, last first; the ids and starts of all by time; and the place of each, block after block."""
    parts = list(select(index, scope, listed_kinds(index, scope)))
    if not parts:
        return parts, np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64)
    starts, ids = np.concatenate([each["start"] for each in parts]), np.concatenate([each["id"] for each in parts])
    order = np.arange(len(ids)) if isinstance(found := sort_order(starts), slice) else found
    starts = starts.take(order)
    same = starts[1:] == starts[:-1]
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    if len(rows := order[tied]):
        events = index.events(ids.take(rows))
        order[tied] = rows[sort_order(starts[tied], *(sort_key(events, key) for key in ORDERS["time"][1:]))]
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return parts[::-1], ids.take(order), starts, places


def _looked_up(values: Array, places: Array) -> Array:
    if not len(places) or places.min() != places.max():
        found: Array = values[places]
        return found
    filled = np.empty(len(places), values.dtype)
    filled.fill(values[places[0]])
    return filled


def _texts(index: Index, ids: Array) -> Array:
    """Each distinct text is one object, made once."""
    is_used, texts = np.zeros(index.string_count, bool), np.empty(index.string_count, object)
    is_used[slice(None) if index.string_count * 128 < len(ids) else ids] = True  # all, if that is quicker than a look
    texts[is_used] = np.array(index.strings(np.flatnonzero(is_used)), object)
    return _looked_up(texts, ids)


def _ids(index: Index, ids: list[Any]) -> Array:
    """For each thread a number, with -1 for none; but text if one that has events has an id that is no int64."""
    if all(id is None or _is_int64(id) or not info.listed for id, info in zip(ids, index.catalog.threads, strict=True)):
        return np.array([id if _is_int64(id) else -1 for id in ids], np.int64)
    return np.array(["" if id is None else str(id) for id in ids], object)


def _is_int64(value: object) -> bool:
    return type(value) is int and -(1 << 63) <= value < 1 << 63


def _arg_columns(events: Events, paths: Sequence[str]) -> Columns:
    """Args are read in the order of the file, and each distinct value is decoded once."""
    index, ids = events.index, events["id"]
    order = np.arange(len(ids))[sort_order(events["locator"])]
    known: dict[str, dict[bytes | None, int]] = {path: {} for path in paths}
    places = {path: np.empty(len(ids), np.int64) for path in paths}
    for first in range(0, len(ids), STRETCH):
        checkpoint(first / len(ids))
        rows = order[first : first + STRETCH]
        distinct, among = number(encoded_args(index.events(ids[rows])).tolist())
        for path, values in known.items():
            places[path][rows] = np.take([values.setdefault(arg_json(a, path), len(values)) for a in distinct], among)
    return {f"args.{path}": _typed(list(values)).take(places[path]) for path, values in known.items()}


def _typed(found: list[bytes | None]) -> Array:
    """JSON values in the first type that holds them all exactly: bool, int64, float64 with NaN for none, or text."""
    values = [None if json is None else decode_json(json) for json in found]
    if values and all(type(value) is bool for value in values):
        return np.array(values, bool)
    if values and all(map(_is_int64, values)):
        return np.array(values, np.int64)
    if all(type(value) is float or value is None or (type(value) is int and abs(value) <= 2**53) for value in values):
        return np.array(values, np.float64)
    texts = ["" if value is None else as_text(json or b"") for json, value in zip(found, values, strict=True)]
    return np.array(texts, object)
