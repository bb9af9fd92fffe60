"""The args of events, from their packets."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from ...core.arrays import run_starts, unique
from ...core.model import Array
from ...core.numbering import integers
from ..contract import Args, decode_json
from ..protobuf.lockstep import Messages, Wire
from ..protobuf.message import BYTES, FIXED_64, VARINT, Malformed, Message, double, fields, read_field, text
from .chunks import distinct_rows, find
from .fields import Field, known_fields
from .interned import Entries, Lookups
from .scanning import Batch
from .schema import Annotation, Entry, Event, Location, Packet
from .stream import Insert, Stream

_MAX_DEPTH, _MAX_JSON_DEPTH = 32, 128
_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_NEAR_BYTES, _BATCH_BYTES, _USUAL_BYTES = 1 << 13, 1 << 20, 1 << 10
_LOCATOR_BITS = 40
_NO_PACKET = 1 << 48
"""Locators from here on are those of V8's samples."""
_MESSAGES = (Event.ANNOTATIONS, Event.TASK, Event.LOG_MESSAGE, Event.LOCATION)
_LOG_BODY_IID = 2
_NESTED_TYPE, _KEYS, _VALUES, _ITEMS, _INTEGER, _DOUBLE, _BOOL, _STRING = range(1, 9)
_NESTED_ARRAY = 2


class Saved(msgspec.Struct, array_like=True):
    """What is kept with the index. Bytes are columns of int64."""

    inserts: list[Insert]
    entries: dict[str, memoryview]
    clears: bytes
    """`Sequences.clears`."""
    bundles: bytes
    """The locators of the start and the end of each."""


class ArgsReader:
    def __init__(self, stream: Stream, saved: Saved) -> None:
        self._stream = stream
        entries = Entries({key: np.frombuffer(values, np.int64) for key, values in saved.entries.items()})
        self._lookups = Lookups(entries, stream)
        sequences, locators = np.frombuffer(saved.clears, np.int64).reshape(-1, 2).T
        self._sequences = unique(sequences)
        self._clears = np.append(-1, np.sort(self._sequences.searchsorted(sequences) << _LOCATOR_BITS | locators))
        """In order of sequence, and then of locator."""
        self._bundles = np.frombuffer(saved.bundles, np.int64)

    def args(self, locators: Sequence[int]) -> list[Args]:
        """A kernel event lies inside a bundle's packet. Any other is a packet."""
        wanted = integers(locators)
        found = np.full(len(wanted), {}, object)
        edges = self._bundles.searchsorted(wanted, "right")
        if len(rows := (edges & 1).nonzero()[0]):
            found[rows] = self._of_kernel_events(wanted.take(rows), self._bundles.take(edges.take(rows) - 1))
        rows = ((edges & 1 == 0) & (wanted < _NO_PACKET)).nonzero()[0]
        for some, packets in self._packets(wanted.take(rows)):
            events, at = packets.children(Packet.EVENT), rows[some]
            generation = self._generations(packets, wanted.take(at)).take(events.parent)
            found[at.take(events.parent)] = _objects(event_args(events, generation, self._lookups))
        args: list[Args] = found.tolist()
        return args

    def _of_kernel_events(self, wanted: Array, starts: Array) -> Array:
        from .bundles import kernel_args

        found, firsts = np.full(len(wanted), {}, object), run_starts(starts)
        bounds = np.append(firsts, len(wanted))
        for some, packets in self._packets(starts.take(firsts)):
            rows = slice(bounds[some.start], bounds[some.stop])
            locators = starts.take(firsts[some])
            positions = wanted[rows] + (packets.parent - locators).repeat(np.diff(bounds[some.start : some.stop + 1]))
            generations = self._generations(packets, locators)
            found[rows] = _objects(kernel_args(packets, generations, positions, self._lookups))
        return found

    def _packets(self, locators: Array) -> Iterator[tuple[slice, Messages]]:
        """The packets at some of these ascending locators at a time. Neighbours are read together."""
        is_far = (np.diff(locators, prepend=-_BATCH_BYTES) > _NEAR_BYTES) | (
            np.diff(locators // _BATCH_BYTES, prepend=0) > 0
        )
        parts, starts, size, done = [], [], 0, 0
        for near in np.split(locators, is_far.nonzero()[0][1:]) if len(locators) else ():
            first, last = int(near[0]), int(near[-1])
            data = self._stream.read(first, last + _USUAL_BYTES)
            end = read_field(data, last - first)[2]
            parts.append(data[:end] + self._stream.read(first + len(data), first + end))
            if len(parts[-1]) < end:
                raise Malformed("a packet is cut short")
            starts.append(near + (size - first))
            size += end
            if size >= _BATCH_BYTES or last == locators[-1]:
                batch = Batch(0, Wire(*parts), np.concatenate(starts), size)
                yield slice(done, done := done + len(batch.starts)), batch.bodies().messages()
                parts, starts, size = [], [], 0

    def _generations(self, packets: Messages, locators: Array) -> Array:
        sequence = packets.number(Packet.SEQUENCE)
        place = find(self._sequences, sequence)
        wanted = place << _LOCATOR_BITS | locators
        clear = self._clears.take(self._clears.searchsorted(wanted, "right") - 1)
        is_own = (place >= 0) & (clear >> _LOCATOR_BITS == place)
        return np.where(is_own, clear & (1 << _LOCATOR_BITS) - 1, ~(sequence & 0xFFFFFFFF))


def _objects(values: list[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def event_args(events: Messages, generation: Array, lookups: Lookups) -> list[Args]:
    """Each distinct field is decoded once, and events may share their args."""
    tags = [
        Event.LOCATION_IID << 3 | VARINT,
        *(each << 3 | BYTES for each in (*_MESSAGES, *known_fields("typed_args"))),
    ]
    found = np.isin(events.tags, tags).nonzero()[0]
    found = found.take(events.ends.take(found).argsort())
    wire, row, start, stop = events.strings_at(found)
    numbers = events.tags.take(found) >> 3
    is_iid = numbers == Event.LOCATION_IID
    iids, start = (stop - start) * is_iid, np.where(is_iid, stop, start)
    generation = generation.take(row)
    firsts, places = distinct_rows(generation, numbers, iids, wire.hashes(start, stop))
    columns = (each.take(firsts).tolist() for each in (generation, numbers, iids))
    parts = [
        _Decoding(lookups, each).field(number, iid, data)
        for each, number, iid, data in zip(*columns, wire.slices(start[firsts], stop[firsts]), strict=True)
    ]
    args: list[Args] = [{}] * events.count
    for event, place in zip(row.tolist(), places.tolist(), strict=True):
        args[event] = args[event] | parts[place] if args[event] else parts[place]
    return args


class _Decoding:
    def __init__(self, lookups: Lookups, generation: int) -> None:
        self._lookups, self._generation = lookups, generation

    def field(self, number: int, iid: int, data: bytes) -> Args:
        if number == Event.ANNOTATIONS:
            return dict([self._annotation(data, 0)])
        if number == Event.LOCATION:
            return _location(Message(data))
        if typed := known_fields("typed_args").get(number):
            return {typed.name: _typed(typed, data)}
        message = Message(data)
        args = _location(self._lookups.message(self._generation, Entry.LOCATION, iid or message.number(Entry.IID)))
        if number == Event.LOG_MESSAGE:
            args["message"] = self._text(Entry.LOG_BODY, message.number(_LOG_BODY_IID))
        return args

    def _text(self, kind: int, iid: int) -> str:
        return self._lookups.text(self._generation, kind, iid)

    def _annotation(self, data: bytes, depth: int) -> tuple[str, Any]:
        name, found = "", None
        members: dict[str, Any] = {}
        items: list[Any] = []
        for tag, value in fields(data) if depth < _MAX_DEPTH else ():
            if convert := _SCALARS.get(tag):
                found = convert(value)
            elif tag == Annotation.NAME_IID << 3:
                name = self._text(Entry.ANNOTATION_NAME, value)
            elif tag == Annotation.STRING_IID << 3:
                found = self._text(Entry.STRING, value)
            elif tag == Annotation.NAME << 3 | BYTES:
                name = text(value)
            elif tag == Annotation.DICT << 3 | BYTES:
                members.update([self._annotation(value, depth + 1)])
            elif tag == Annotation.ARRAY << 3 | BYTES:
                items.append(self._annotation(value, depth + 1)[1])
        return name, members or items or found


def _location(location: Message) -> Args:
    found = {"src_file": location.text(Location.FILE), "src_func": location.text(Location.FUNCTION)}
    return {key: value for key, value in (*found.items(), ("src_line", location.number(Location.LINE))) if value}


def _typed(message: Field, data: bytes) -> Args:
    args: Args = {}
    for tag, value in fields(data):
        if (field := message.fields.get(tag >> 3)) and tag & 7 == _WIRE_TYPES.get(field.kind, VARINT):
            if field.kind == "message":
                value = _typed(field, value)
            else:
                value = field.value_names.get(value) or _CONVERSIONS[field.kind](value)
            if field.is_repeated:
                args.setdefault(field.name, []).append(value)
            else:
                args[field.name] = value
    return args


def _unsigned(value: int) -> int:
    return value % (1 << 64)


def _json(data: bytes) -> Any:
    """Text that is no JSON, or nests too deeply to be written again, stays text."""
    with suppress(ValueError, RecursionError):
        if _STEPS.take(np.frombuffer(data, np.uint8)).cumsum().max() < _MAX_JSON_DEPTH:
            return decode_json(data)
    return text(data)


def _nested(data: bytes, depth: int = 0) -> Any:
    """The older way to write a tree of values."""
    keys, values, kind = [], [], 0
    for tag, value in fields(data) if depth < _MAX_DEPTH else ():
        if convert := _NESTED_SCALARS.get(tag):
            return convert(value)
        if tag == _KEYS << 3 | BYTES:
            keys.append(text(value))
        elif tag in (_VALUES << 3 | BYTES, _ITEMS << 3 | BYTES):
            values.append(_nested(value, depth + 1))
        elif tag == _NESTED_TYPE << 3:
            kind = value
    return values if kind == _NESTED_ARRAY or (values and not keys) else dict(zip(keys, values, strict=False))


_WIRE_TYPES = {"text": BYTES, "message": BYTES, "double": FIXED_64}
_CONVERSIONS: dict[str, Any] = {"text": text, "signed": int, "unsigned": _unsigned, "bool": bool, "double": double}
_SCALARS: dict[int, Any] = {
    Annotation.BOOL << 3: bool,
    Annotation.UNSIGNED << 3: _unsigned,
    Annotation.SIGNED << 3: int,
    Annotation.DOUBLE << 3 | FIXED_64: double,
    Annotation.STRING << 3 | BYTES: text,
    Annotation.POINTER << 3: lambda value: hex(_unsigned(value)),
    Annotation.NESTED << 3 | BYTES: _nested,
    Annotation.JSON << 3 | BYTES: _json,
}
_NESTED_SCALARS: dict[int, Any] = {
    _INTEGER << 3: int,
    _DOUBLE << 3 | FIXED_64: double,
    _BOOL << 3: bool,
    _STRING << 3 | BYTES: text,
}
