"""Interned data. An iid means something only in its *generation*: a sequence's packets from one clear to the next.

The first round leaves these tables:

    entries                 each one's segment, kind, iid and place; and for most a `value`, which is a string id
    frames                  the iids of each one's function and mapping, and its address
    callstacks, calls       each one's length, and the iids of their frames end to end
"""

from functools import lru_cache
from typing import Any

import numpy as np

from ...core.arrays import MIXER, Columns
from ...core.model import Array
from ...core.numbering import integers
from ..contract import Sink, Values
from ..protobuf.lockstep import Messages, Strings
from ..protobuf.message import BYTES, Message
from .chunks import Chunk, find
from .clocks import wrapped
from .schema import Entry, Location
from .stream import Stream

DETAIL_KEYS = ("functionArgs", "src_func", "step", "detail")
"""The args that make a detail, as in Chrome JSON. The last one wins, and each one's *rank* counts from 1."""

_TEXTS = (Entry.CATEGORY, Entry.NAME, Entry.FUNCTION)
_READ_LATER = (Entry.BUILD_ID, Entry.PATH_PART, Entry.MAPPING, Entry.LOG_BODY, Entry.KERNEL_SYMBOL, Entry.STRING)
_TAGS = np.array([*_TEXTS, *_READ_LATER, Entry.ANNOTATION_NAME, Entry.LOCATION]) << 3 | BYTES
_FRAME_FIELDS = {"iid": 1, "function": 2, "mapping": 3, "address": 4}
_CALLSTACK_FRAMES = 2
_SIZE_BITS = 22
_MIXER = wrapped(int(MIXER))


def string_ids(strings: Strings, out: Sink) -> Array:
    texts, places = strings.texts()
    return out.strings(texts).take(places)


def detail_ranks(names: Strings) -> Array:
    texts, places = names.texts()
    return integers([DETAIL_KEYS.index(text) + 1 if text in DETAIL_KEYS else 0 for text in texts]).take(places)


def put_entries(chunk: Chunk, interned: Messages, segments: Array, out: Sink) -> None:
    """`segments` has a row for each packet."""
    if not interned.count:
        return
    segments = segments.take(interned.parent)
    found = np.isin(interned.tags, _TAGS).nonzero()[0]
    found = found.take(interned.ends.take(found).argsort())
    entries, kind = interned.strings_at(found).messages(), interned.tags.take(found).astype(np.int64) >> 3
    value, texts = np.zeros_like(kind), entries.string(Entry.TEXT)
    for rows, strings in (np.isin(kind, _TEXTS), texts), (kind == Entry.LOCATION, entries.string(Location.FUNCTION)):
        value[rows] = string_ids(strings.take(rows), out)
    rows = kind == Entry.ANNOTATION_NAME
    value[rows] = detail_ranks(texts.take(rows))
    columns = {"segment": segments.take(entries.parent), "kind": kind, "iid": entries.number(Entry.IID), "value": value}
    chunk.put(out, "entries", columns | {"start": entries.start, "size": entries.stop - entries.start})

    if (frames := interned.children(Entry.FRAME)).count:
        columns = {key: frames.number(number) for key, number in _FRAME_FIELDS.items()}
        chunk.put(out, "frames", columns | {"segment": segments.take(frames.parent)})
    if (stacks := interned.children(Entry.CALLSTACK)).count:
        calls = stacks.numbers(_CALLSTACK_FRAMES)
        columns = {"iid": stacks.number(Entry.IID), "length": np.bincount(calls.row, minlength=stacks.count)}
        chunk.put(out, "callstacks", columns | {"segment": segments.take(stacks.parent)})
        chunk.put(out, "calls", {"frame": calls.value})


def entry_keys(generation: Any, kind: Values, iid: Any) -> Any:
    """Of columns, or else of plain numbers, to be `wrapped`. The multiples of the mixer leave room for iids between."""
    return (generation << 5 | kind) * _MIXER + iid


def keyed_entries(chunk: Chunk, generations: Array) -> Columns:
    """For `Entries`, given the generation of each segment. A `place` is a locator and a size."""
    entries = chunk.get("entries")
    key = entry_keys(generations.take(entries["segment"]), entries["kind"], entries["iid"])
    place = entries["start"] + chunk.locator << _SIZE_BITS | entries["size"].clip(max=(1 << _SIZE_BITS) - 1)
    return {"key": key, "place": place, "value": entries["value"].astype(np.int32)}


class Entries:
    """Some columns of interned entries, by their `key`. Of two with one key, the first counts."""

    def __init__(self, table: Columns) -> None:
        self.table = table

    @classmethod
    def with_columns(cls, *names: str) -> "Entries":
        return cls({"key": integers([])} | {name: np.zeros(0, np.int32) for name in names})

    def add(self, tables: list[Columns]) -> None:
        """It empties the tables, a column at a time, to save memory."""
        if tables:
            order = None
            for name, values in self.table.items():
                values = np.concatenate([values, *(table.pop(name) for table in tables)])
                order = values.argsort(kind="stable") if order is None else order
                self.table[name] = values.take(order)

    def get(self, generation: Array, kind: int, iid: Array, column: str = "value") -> Array:
        """0 for an iid that is not defined."""
        values, some = np.zeros(len(iid), np.int64), iid.nonzero()[0]
        rows = find(self.table["key"], entry_keys(generation.take(some), kind, iid.take(some)))
        values[some[rows >= 0]] = self.table[column].take(rows[rows >= 0])
        return values


class Lookups:
    """Reads entries again from the trace, one by one."""

    def __init__(self, entries: Entries, stream: Stream) -> None:
        self._entries, self._stream = entries, stream
        self.message = lru_cache(maxsize=1 << 12)(self._message)

    def _message(self, generation: int, kind: int, iid: int) -> Message:
        """An empty one for an iid that is not defined."""
        keys, key = self._entries.table["key"], wrapped(entry_keys(generation, kind, iid))
        if (row := keys.searchsorted(key)) == len(keys) or keys[row] != key:
            return Message()
        start, size = divmod(int(self._entries.table["place"][row]), 1 << _SIZE_BITS)
        return Message(self._stream.read(start, start + size))

    def text(self, generation: int, kind: int, iid: int) -> str:
        return self.message(generation, kind, iid).text(Entry.TEXT)
