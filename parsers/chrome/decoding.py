"""A chunk of events to columns. The decoder leaves out the steps for what the file has not had lately."""

import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...core.arrays import pick, scramble
from ...core.model import UNKNOWN_CPU, Array
from ...core.numbering import floats, integers, numbering
from ..contract import decode_json
from ..json.values import numbers
from ..text.slices import Slices

_ABSENT_US = -(1 << 52)
ABSENT = _ABSENT_US * 1000
"""A time that the event does not give."""
PLAIN_PHASES = frozenset("XBE")
"""Events of these phases are fully described by the columns; the others are kept as objects as well."""
MAX_US = 4 * 10**15
WHOLE_PROFILE = "CpuProfile"
"""The name of an instant whose args hold a V8 profile."""
_PHASES_WITH_ARGS = ("C", "M", "P")
KEEPS_ARGS = (*_PHASES_WITH_ARGS, WHOLE_PROFILE)
"""An event's args are decoded only if its phase or name is one of these."""

_EXACT_FLOAT_US = 1 << 42  # from here on, a float64 of microseconds can miss the nearest nanosecond
_MEMORY_CHUNKS = 8
_ID_TAIL = 8
_LAST_BYTES = np.array([256**count - 1 for count in range(_ID_TAIL + 1)], np.uint64)
_TRAITS = frozenset({"dur", "tts", "tdur", "details", "args", "ids", "bound"})
_OTHER, _WITH_ARGS, _INSTANT, _NO_PHASE = 1, 2, 3, 4
_Events = bytes | memoryview | list[bytes]
"""Their text, or the text of each."""
_Scalar = str | int | float | bool | None
_KEY = re.compile(rb'"(\w+)"\s*:')

# A comprehension that names its attribute is twice as fast as attrgetter.
_NUMBERED: dict[str, Callable[[list[Any]], list[Any]]] = {
    "ph": lambda events: [event.ph for event in events],
    "name": lambda events: [event.name for event in events],
    "cat": lambda events: [event.cat for event in events],
    "pid": lambda events: [event.pid for event in events],
    "tid": lambda events: [event.tid for event in events],
}
_CPU_TIMES: dict[str, Callable[[list[Any]], list[Any]]] = {
    "tts": lambda events: [event.tts for event in events],
    "tdur": lambda events: [event.tdur for event in events],
}
_KEYS_OF_TRAITS = {
    "bound": ("bind_id", "flow_in", "flow_out"),
    "ids": ("id", "id2", "scope", "bp", "sf", "weight", "count"),
}


class _Details(msgspec.Struct, gc=False, frozen=True, eq=False):
    detail: Any = None
    step: Any = None
    src_func: Any = None
    functionArgs: Any = None


class _NoDetails(msgspec.Struct, gc=False):
    detail: None = None
    step: None = None
    src_func: None = None
    functionArgs: None = None


DETAIL_KEYS = frozenset(key.encode() for key in _Details.__struct_fields__)
_QUOTED_KEYS = [b'"%b"' % key for key in DETAIL_KEYS]
_NO_ARGS = _Details()
_NO_JSON = msgspec.Raw(b"{}")


class _ArgsOnly(msgspec.Struct, gc=False):
    ph: Any = None
    args: msgspec.Raw = _NO_JSON


class Undecodable(Exception):
    """The chunk needs going through event by event."""


class Decoded(NamedTuple):
    """Some events. One that was decoded may stand for others, which differ from it only in their `own` columns.

    A number in place of a column holds for every row.
    """

    places: Array
    """For each event, its row in `shared`."""
    own: dict[str, Array | int]
    """`ts`, `dur`, `tts` and `tdur` in nanoseconds; the last two are negative if there is none.

    `id` as a hash, for async events and flows that have one, and else 0.
    """
    decoded: int
    shared: dict[str, Array | int]
    """A row for each that was `decoded`. `ph`, `name`, `cat`, `pid` and `tid` as numbers in `Decoder.values`.

    `detail` and `other` as places in the lists below, counted from 1, or 0. `bound` is 1 with a `bind_id`.
    """
    details: list[str]
    others: list[Any]
    """The events whose phase is not plain, or that have a `bind_id`. Those of `C`, `M` and `P` have their full args."""


class ListDecoder:
    """Decodes events that are parted by commas, or by line ends alone."""

    def __init__(self, event_type: Any) -> None:
        self._array = msgspec.json.Decoder(list[event_type]).decode
        self._single = msgspec.json.Decoder(event_type)

    def __call__(self, text: _Events) -> list[Any]:
        """A text runs from the start of an event to the start of the one after the last."""
        if isinstance(text, list):
            return list(map(self._single.decode, text))
        tail = bytes(text[-256:])
        if not tail.rstrip().endswith(b","):
            return self._single.decode_lines(text)
        data = b"".join((b"[", text[: len(text) - len(tail) + tail.rfind(b",")], b"]"))
        return self._array(data)


split_events = ListDecoder(msgspec.Raw)
split_args = ListDecoder(_ArgsOnly)
_as_array = msgspec.json.Encoder().encode
_decode_details = msgspec.json.Decoder(list[_Details | list[Any] | _Scalar]).decode


class Decoder:
    """Tries a struct that refuses the `_TRAITS` which the last few chunks lacked, and the open one where that fails."""

    def __init__(self, sample: bytes) -> None:
        self._key_order = tuple(dict.fromkeys(key.decode() for key in _KEY.findall(sample)))
        self.values: dict[str, defaultdict[Any, int]] = {key: numbering() for key in _NUMBERED}
        self._exact_times = False
        self._chunks = 0
        self._last_seen = dict.fromkeys(_TRAITS, 1 - _MEMORY_CHUNKS)
        self._decoder = lru_cache(maxsize=16)(self._build)
        self._codes = np.zeros(0, np.int8)

    def forget_names(self) -> None:
        self.values["name"] = numbering()

    def decode(self, text: _Events) -> Decoded:
        try:
            return self._decode(text)
        except (ValueError, ArithmeticError, RecursionError, struct.error) as error:
            raise Undecodable from error

    def _decode(self, text: _Events) -> Decoded:
        whole = b"".join(text) if isinstance(text, list) else text
        if np.frombuffer(whole, np.uint8).max(initial=0) > 127:
            str(whole, "utf-8")  # msgspec does not check the strings that it skips
        traits = self._recent_traits()
        self._chunks += 1
        with suppress(msgspec.ValidationError):  # a handler would keep the failed attempt's copy of the text alive
            return self._columns(text, traits)
        return self._openly(text)

    def _recent_traits(self) -> frozenset[str]:
        return frozenset(key for key, chunk in self._last_seen.items() if self._chunks - chunk < _MEMORY_CHUNKS)

    def _openly(self, text: _Events) -> Decoded:
        if "args" not in self._recent_traits():  # keeping them takes a copy, and one event can be huge
            with suppress(msgspec.ValidationError):
                return self._columns(text, _TRAITS - {"args"})
        try:
            return self._columns(text, _TRAITS)
        except msgspec.ValidationError:
            if self._exact_times:
                raise
        self._exact_times = True
        self._decoder.cache_clear()
        return self._columns(text, _TRAITS)

    def _build(self, traits: frozenset[str]) -> ListDecoder:
        time, args = Decimal if self._exact_times else int | float, _Details if "details" in traits else _NoDetails
        fields: dict[str, tuple[Any, ...]] = {
            "ts": (time, _ABSENT_US),
            "dur": (time if "dur" in traits else None, _ABSENT_US),
            "args": (msgspec.Raw, _NO_JSON) if "args" in traits else (args | list[Any] | _Scalar, _NO_ARGS),
            **dict.fromkeys(_NUMBERED, (_Scalar, None)),
            **{key: (Any if key in traits else None, -1) for key in _CPU_TIMES},
            "s": (Any, None),
            "bind_id": (None, None),
            **{key: (Any, None) for trait, keys in _KEYS_OF_TRAITS.items() if trait in traits for key in keys},
        }
        # msgspec looks for each key first in the field after the last one matched.
        # A producer that starts with `args`, as Chromium does, sorts its keys, though its first events have only some.
        order = sorted(fields) if self._key_order[:1] == ("args",) else dict.fromkeys([*self._key_order, *fields])
        specs: list[Any] = [(key, *fields[key]) for key in order if key in fields]
        return ListDecoder(msgspec.defstruct("Event", specs, gc=False, kw_only=True))

    def _columns(self, text: _Events, traits: frozenset[str]) -> Decoded:
        count = len(events := self._decoder(traits)(text))
        columns: dict[str, Array | int] = {key: self._number(key, events) for key in _NUMBERED}
        times = self._nanoseconds([event.ts for event in events])
        own: dict[str, Array | int] = {"ts": times, "dur": ABSENT}
        if "dur" in traits:
            own["dur"] = durations = self._nanoseconds([event.dur for event in events])
            self._saw("dur", durations.max(initial=ABSENT) > ABSENT)
        own |= {key: self._cpu_times(key, events) if key in traits else UNKNOWN_CPU for key in _CPU_TIMES}

        if len(self._codes) < len(self.values["ph"]):
            self._codes = np.array([_phase_code(phase) for phase in self.values["ph"]], np.int8)
        codes = np.empty(count, np.int8)
        codes[:] = self._codes.take(columns["ph"])
        if WHOLE_PROFILE in self.values["name"]:
            codes[(codes == _INSTANT) & (columns["name"] == self.values["name"][WHOLE_PROFILE])] = _WITH_ARGS
        present = np.bincount(codes, minlength=_NO_PHASE + 1).tolist()
        if present[_NO_PHASE] or any(events[row].ph != "M" for row in _rows(times == ABSENT)):
            raise ValueError("an event has no phase or no time")
        needed = {"ids": present[_OTHER] or present[_WITH_ARGS], "args": present[_WITH_ARGS]}
        if {trait for trait, count in needed.items() if self._saw(trait, count)} - traits:
            raise msgspec.ValidationError("what was skipped is needed")
        every = [event.args for event in events] if traits & {"args", "details"} else []
        if "args" in traits:
            joined = _as_array(every)
            every = _decode_details(joined) if "details" in traits or any(key in joined for key in _QUOTED_KEYS) else []
        rows, details = _details(every)
        self._saw("details", rows)
        columns["detail"] = _spread(rows, np.arange(1, len(rows) + 1), count)
        rows = [row for row in _rows(codes == _OTHER) if events[row].id is not None]
        own["id"] = _spread(rows, hash_ids([str(events[row].id) for row in rows]), count) if rows else 0
        if present[_WITH_ARGS]:
            _decode_args([events[row] for row in _rows(codes == _WITH_ARGS)])
        if present[_INSTANT]:  # only those that are drawn off their thread are kept
            instants = _rows(codes == _INSTANT)
            codes[instants] = 0
            codes[[row for row in instants if events[row].s in ("p", "g")]] = _OTHER
        bound = [row for row, event in enumerate(events) if event.bind_id is not None] if "bound" in traits else []
        if self._saw("bound", bound):
            codes[bound] = _OTHER
        columns["bound"] = _spread(bound, 1, count)
        rows = _rows(codes)
        columns["other"] = _spread(rows, np.arange(1, len(rows) + 1), count)
        return Decoded(np.arange(count), own, count, columns, details, [events[row] for row in rows])

    def _number(self, key: str, events: list[Any]) -> Array | int:
        """Producers write a thread's events together, so many chunks have one pid and one tid."""
        values, known = _NUMBERED[key](events), self.values[key]
        if not values:
            return integers(())
        if values[0] == values[len(values) // 2] == values[-1] and values.count(values[0]) == len(values):
            return known[values[0]]
        places = itemgetter(*values)(known)
        return np.frombuffer(bytearray(places), np.uint8) if len(known) <= 256 else integers(places)

    def _cpu_times(self, key: str, events: list[Any]) -> Array:
        given = _CPU_TIMES[key](events)
        with suppress(struct.error):
            times = integers(given)
            if (latest := times.max(initial=-1)) < MAX_US:
                self._saw(key, latest >= 0)
                return np.maximum(times, -1) * 1000
        self._saw(key, True)
        times = numbers(given)
        is_known = np.abs(times) < MAX_US
        return np.where(is_known, np.rint(np.where(is_known, times, 0) * 1000), UNKNOWN_CPU).astype(np.int64)

    def _saw(self, trait: str, present: Any) -> bool:
        if present:
            self._last_seen[trait] = self._chunks
        return bool(present)

    def _nanoseconds(self, microseconds: list[Any]) -> Array:
        if self._exact_times:
            if any(not -MAX_US < time < MAX_US for time in microseconds if time is not _ABSENT_US):
                raise ValueError("a time is out of range")
            return integers([round(time * 1000) for time in microseconds])
        try:
            values, limit = integers(microseconds), MAX_US
        except struct.error:
            values, limit = floats(microseconds), _EXACT_FLOAT_US
        too_early = values.min(initial=0) <= -limit and ((values <= -limit) & (values != _ABSENT_US)).any()
        if too_early or values.max(initial=0) >= limit:
            raise msgspec.ValidationError("a time needs every digit")
        return values * 1000 if limit == MAX_US else np.rint(values * 1000).astype(np.int64)


def at(values: Array | int, rows: Array | slice | int) -> Any:
    """Some rows of a column, either of which may be a number."""
    if isinstance(values, int):
        return values
    return int(values[rows]) if isinstance(rows, int) else pick(values, rows)


def hash_ids(ids: Iterable[str]) -> Array:
    encoded = list(map(str.encode, ids))
    lengths = integers(list(map(len, encoded)))
    ends = lengths.cumsum() + _ID_TAIL
    return hash_ids_in(Slices(b"".join([bytes(_ID_TAIL), *encoded])), ends - lengths, ends)


def hash_ids_in(text: Slices, start: Array, stop: Array) -> Array:
    """Ids that count up get hashes that mostly do, which leaves their events nearly sorted. An empty one gets 0.

    The last bytes count as a number. The text has at least as many before each stop.
    """
    lengths = stop - start
    hashes: Array = text.window(stop - _ID_TAIL, _ID_TAIL).view(">u8") & _LAST_BYTES.take(lengths, mode="clip")
    if len(long := np.flatnonzero(lengths > _ID_TAIL)):
        hashes[long] += scramble(text.hashes(start.take(long), stop.take(long) - _ID_TAIL))
    return hashes.view(np.int64)


def _spread(rows: list[int], values: Array | int, count: int) -> Array | int:
    """A column that is 0 in all other rows."""
    if not rows:
        return 0
    column = np.zeros(count, np.int64)
    column[integers(rows)] = values
    return column


def _decode_args(events: list[Any]) -> None:
    for event, args in zip(events, decode_json(_as_array([event.args for event in events])), strict=True):
        event.args = args if type(args) is dict else {}


def _details(every: list[Any]) -> tuple[list[int], list[str]]:
    """The rows whose args have a detail, and its text."""
    try:
        rows = [row for row, args in enumerate(every) if args.detail or args.step or args.src_func or args.functionArgs]
    except AttributeError:  # some args are no object
        return _details([args if type(args) is _Details else _NO_ARGS for args in every])
    return rows, [
        first if type(first := args.detail or args.step or args.src_func) is str else _first_text(args)
        for args in map(every.__getitem__, rows)
    ]


def _rows(mask: Array) -> list[int]:
    rows: list[int] = mask.nonzero()[0].tolist()
    return rows


def _phase_code(phase: Any) -> int:
    if not (phase and isinstance(phase, str)):
        return _NO_PHASE
    if phase in ("i", "I", "R"):
        return _INSTANT
    return 0 if phase in PLAIN_PHASES else _WITH_ARGS if phase in _PHASES_WITH_ARGS else _OTHER


def _first_text(details: _Details) -> str:
    return next((value for value in msgspec.structs.astuple(details) if isinstance(value, str)), "")
