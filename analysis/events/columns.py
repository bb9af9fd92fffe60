"""Events as a table of arrays, with the keys of `records.Event`, in types that pandas and polars both take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import Columns, concatenate, constant, is_constant, pick
from ...core.columns import reuse_freed_memory, sort_order
from ...core.model import Array, Kind
from ...core.numbering import number
from ...core.progress import checkpoint
from ...index.reading.args import encoded_args
from ...index.reading.store import EventColumn, Events, Index
from ...parsers.contract import decode_json
from ..scope.arg_values import arg_json, as_text
from ..scope.selection import Scope, select
from ..timeline.navigation import parents
from .listing import ORDERS, listed_kinds
from .ordering import sort_key
from .rendering import STRETCH

_READ: tuple[EventColumn, ...] = ("kind", "name", "category", "detail", "thread", "start", "duration", "self")
_READ += ("depth", "unfinished", "cpu", "locator", "id")


def event_columns(index: Index, scope: Scope, args: Sequence[str] = ()) -> Columns:
    """In order of time. Each of `args` is a dotted path, and gives the column `args.PATH`."""
    reuse_freed_memory()
    parts = [_read(events) for events in select(index, scope, listed_kinds(index, scope))]
    table = concatenate(parts or [_read(index.events([]))])
    del parts
    order = np.arange(len(table["id"]))[sort_order(*(sort_key(table, key) for key in ORDERS["time"]))]
    table = {name: pick(table.pop(name), order) for name in list(table)}

    def through(values: Sequence[object] | Array, name: str) -> Array:
        return _looked_up(values if isinstance(values, np.ndarray) else np.array(values, object), table[name])

    kind, facts = table["kind"], index.thread_facts
    columns = {
        "kind": through([each.name.lower() for each in Kind], "kind"),
        **{name: _texts(index, table[name]) for name in ("name", "category", "detail")},
        **{name: through(_ids(index, facts[name].tolist()), "thread") for name in ("pid", "tid")},
        "thread": through(facts["name"], "thread"),
        **{f"{name}_ns": table[name] for name in ("start", "duration", "self")},
        "depth": table["depth"],
        "unfinished": table["unfinished"] != 0,
        "value": np.where((kind == Kind.COUNTER) | (kind == Kind.SAMPLE), table["value"].view(np.float64), np.nan),
        "cpu_ns": np.where((kind == Kind.SPAN) & (table["cpu"] >= 0), table["cpu"], np.nan),
        "source": through([source.name for source in index.header.sources], "source"),
        "id": table["id"],
        "parent": table["parent"],
    }
    columns |= _arg_columns(index, table["id"], table["locator"], args) if args else {}
    return {name: values if values.flags.writeable else values.copy() for name, values in columns.items()}


def _read(events: Events) -> Columns:
    others = {"value": events["value"].view(np.int64), "source": events["source"], "parent": parents(events)}
    return {name: events[name] for name in _READ} | others


def _looked_up(values: Array, places: Array) -> Array:
    if is_constant(places) and len(places):
        filled = np.empty(len(places), values.dtype)
        filled.fill(values[places[0]])
        return filled
    return values.take(places)


def _texts(index: Index, ids: Array) -> Array:
    """Each distinct text is one object, made once."""
    if is_constant(ids):
        return _looked_up(np.array(index.strings(ids[:1]), object), constant(0, len(ids)))
    is_used, texts = np.zeros(index.string_count, bool), np.empty(index.string_count, object)
    is_used[ids] = True
    texts[is_used] = np.array(index.strings(np.flatnonzero(is_used)), object)
    return texts.take(ids)


def _ids(index: Index, ids: list[Any]) -> Array:
    """For each thread a number, with -1 for none; but text if one that has events has an id that is no int64."""
    if all(id is None or _is_int64(id) or not info.listed for id, info in zip(ids, index.catalog.threads, strict=True)):
        return np.array([id if _is_int64(id) else -1 for id in ids], np.int64)
    return np.array(["" if id is None else str(id) for id in ids], object)


def _is_int64(value: object) -> bool:
    return type(value) is int and -(1 << 63) <= value < 1 << 63


def _arg_columns(index: Index, ids: Array, locators: Array, paths: Sequence[str]) -> Columns:
    """Args are read in the order of the file, and each distinct value is decoded once."""
    order = np.arange(len(ids))[sort_order(locators)]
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
