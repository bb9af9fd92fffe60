"""Events one by one, as scripts and the `events` command see them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

import msgspec
import numpy as np

from ...core.model import Array, Id, Kind
from ...index.reading.args import encoded_args
from ...index.reading.store import Events
from ...parsers.contract import decode_json
from ..timeline.navigation import parents

HUGE_BYTES = 4 << 20
_BATCH = 1 << 14


class Event(msgspec.Struct, gc=False):
    kind: str
    """`span`, `instant`, `counter`, `sample`, or `activity` for a thread's state or what ran on a device."""
    name: str
    category: str
    detail: str
    pid: Id
    tid: Id
    thread: str
    start_ns: int
    duration_ns: int
    self_ns: int
    depth: int
    unfinished: bool
    value: float | None
    """A counter's value, or a sample's weight."""
    args: dict[str, Any]
    cpu_ns: int | None
    """For how long a span's thread ran in it, if the trace says."""
    source: str = ""
    """The name of the recording that it is from."""
    id: int = 0
    """Tells it from every other event, for as long as the trace keeps its index."""
    parent: int | None = None
    """The id of the span that a span is nested in."""


class _HugeEvent(Event, gc=False):
    """Its args stay JSON until they are read, since decoded they take over ten times the room."""

    @property  # type: ignore[misc]
    def args(self) -> dict[str, Any]:
        if isinstance(found := _ARGS.__get__(self), msgspec.Raw):
            self.args = found = decode_json(found)
        return cast(dict[str, Any], found)

    @args.setter
    def args(self, value: dict[str, Any]) -> None:
        _ARGS.__set__(self, value)


_ARGS = vars(Event)["args"]


def records(events: Events, with_args: bool = True) -> Iterator[list[Event]]:
    """In the same order, some thousands at a time. Each has args of its own, which its user may change."""
    if with_args:
        return map(_lazy_where_huge, _records(events, _decoded))
    return _records(events, lambda part, _: [{} for _ in range(len(part))])


def _decoded(events: Events, _: slice) -> list[Any]:
    return [decode_json(args) if len(args) < HUGE_BYTES else msgspec.Raw(args) for args in encoded_args(events)]


def _lazy_where_huge(batch: list[Event]) -> list[Event]:
    return [each if type(each.args) is dict else _HugeEvent(*msgspec.structs.astuple(each)) for each in batch]


def records_to_print(events: Events) -> Iterator[list[Event]]:
    """The same records, whose args are left as JSON."""
    args = encoded_args(events)
    return _records(events, lambda _, rows: map(msgspec.Raw, args[rows]))


def json_lines(events: Events) -> Iterator[bytes]:
    return map(msgspec.json.Encoder().encode_lines, records_to_print(events))


def _records(events: Events, args: Callable[[Events, slice], Iterable[Any]]) -> Iterator[list[Event]]:
    index, above = events.index, parents(events)
    kinds = np.array([kind.name.lower() for kind in Kind], object)
    sources = np.array([source.name for source in index.header.sources], object)
    for first in range(0, len(events), _BATCH):
        rows = slice(first, first + _BATCH)
        part = index.events(events["id"][rows])
        valued = (part["kind"] == Kind.COUNTER) | (part["kind"] == Kind.SAMPLE)
        has_cpu = (part["kind"] == Kind.SPAN) & (part["cpu"] >= 0)
        yield list(
            map(
                Event,
                kinds[part["kind"]].tolist(),
                *(index.strings(part[key]) for key in ("name", "category", "detail")),
                *(values[part["thread"]].tolist() for values in index.thread_facts.values()),
                *(part[key].tolist() for key in ("start", "duration", "self", "depth")),
                part["unfinished"].astype(bool).tolist(),
                or_none(part["value"], valued),
                args(part, rows),
                or_none(part["cpu"], has_cpu),
                sources[part["source"]].tolist(),
                part["id"].tolist(),
                or_none(above[rows], above[rows] >= 0),
            )
        )


def or_none(values: Array, is_known: Array) -> list[Any]:
    if not is_known.any():
        return [None] * len(values)
    return np.where(is_known, values, None).tolist()  # type: ignore[call-overload, no-any-return]
