"""Events with a `legacy_event` mean what they would in Chrome JSON, so they go through that format's rules."""

from typing import Any

import msgspec
import numpy as np

from ...core.arrays import Columns, where
from ...core.model import Array, Thread
from ...core.numbering import integers
from ..chrome.decoding import Decoder
from ..chrome.legend import Legend, Place
from ..chrome.phases import HANDLERS, Batch
from ..chrome.samples import Sampled
from ..protobuf.lockstep import Messages
from .args import event_args
from .chunks import distinct_rows
from .clocks import MONOTONIC
from .events import TrackEvents
from .placing import BAD_CLOCK, Placed
from .schema import Event, EventType, Legacy

_ONLY_FLOW = "-"
"""The phase of an event that has been dealt with but for its `bind_id`."""
_PHASES = {~EventType.BEGIN: "B", ~EventType.END: "E", ~EventType.INSTANT: "i"}
_WITH_ARGS = tuple(map(ord, "CMP"))
_SCOPES = {1: "g", 2: "p"}
_FLOW_IN, _FLOW_OUT = 1, 2
_MAX_US = 3 * 10**15
"""Chrome JSON reads no later times."""
_AT_ONCE = 1 << 13


def emit_legacy(placed: Placed, events: TrackEvents, table: Columns) -> Sampled:
    sampled, is_near = Sampled(), np.abs(events.time.take(table["event"]) // 1000) < _MAX_US
    placed.out.located_problem(BAD_CLOCK, events.locator.take(table["event"][~is_near]))
    table = where(table, is_near)
    for first in range(0, len(table["event"]), _AT_ONCE):
        rows, start, stop = (table[key][first : first + _AT_ONCE] for key in ("event", "start", "stop"))
        messages = placed.strings(rows, start, stop)[0].messages()
        legacy = messages.string(Event.LEGACY).messages()
        objects, legend = _objects(placed, events, legacy, rows)
        _add_args(placed, events, messages, legacy, objects)
        decoder = Decoder(b"")
        decoded = decoder.decode(msgspec.json.Encoder().encode_lines(objects))
        batch = Batch([decoded], events.locator.take(rows), decoder, placed.out, legend)
        batch.emit(HANDLERS | {"P": sampled.take, _ONLY_FLOW: lambda *_: None})
    return sampled


def _microseconds(ns: int) -> str:
    """As text, which keeps every digit."""
    return f"{'-' * (ns < 0)}{abs(ns) // 1000}.{abs(ns) % 1000:03}"


def _objects(placed: Placed, events: TrackEvents, legacy: Messages, rows: Array) -> tuple[list[dict[str, Any]], Legend]:
    def texts(ids: Any) -> list[str]:
        firsts, places = distinct_rows(ids)
        return list(map(placed.out.texts(ids.take(firsts).tolist()).__getitem__, places.tolist()))

    fields, (pids, tids, legend) = events.fields(rows), _threads(placed, events, legacy, rows)
    codes = zip(legacy.number(Legacy.PHASE).tolist(), events.column("type", rows).tolist(), strict=True)
    phases = [chr(code & 127) if code else _PHASES.get(kind, _ONLY_FLOW) for code, kind in codes]
    times = map(_microseconds, events.time.take(rows).tolist())
    labels = (texts(fields[key]) for key in ("name", "category", "detail"))
    objects: list[dict[str, Any]] = [
        {"ph": phase, "ts": time, "pid": pid, "tid": tid, "name": name or None, "cat": category}
        | ({"args": {"detail": detail}} if detail else {})
        for phase, time, pid, tid, name, category, detail in zip(phases, times, pids, tids, *labels, strict=True)
    ]

    def add(key: str, wanted: Array, values: Array, convert: Any = int) -> None:
        for row, value in zip(wanted.nonzero()[0].tolist(), values[wanted].tolist(), strict=True):
            objects[row][key] = convert(value)

    def add_number(key: str, number: int, convert: Any = int) -> None:
        add(key, legacy.has(number), legacy.number(number), convert)

    for key, number in ("dur", Legacy.DURATION_US), ("tdur", Legacy.CPU_US):
        add(key, legacy.has(number), legacy.number(number).clip(-_MAX_US, _MAX_US))
    add("tts", events.cpu.take(rows) >= 0, events.cpu.take(rows).clip(max=_MAX_US) // 1000)
    add_number("id", Legacy.ID, _hex)
    add_number("id2", Legacy.LOCAL_ID, lambda id: {"local": _hex(id)})
    add_number("id2", Legacy.GLOBAL_ID, lambda id: {"global": _hex(id)})
    add_number("s", Legacy.INSTANT_SCOPE, _SCOPES.get)
    add_number("bp", Legacy.TO_ENCLOSING, lambda encloses: "e" if encloses else None)
    add_number("bind_id", Legacy.BIND_ID, _hex)
    add_number("flow_in", Legacy.FLOW_DIRECTION, lambda bits: bool(bits & _FLOW_IN))
    add_number("flow_out", Legacy.FLOW_DIRECTION, lambda bits: bool(bits & _FLOW_OUT))
    scopes = legacy.string(Legacy.ID_SCOPE)
    names, places = scopes.texts()
    add("scope", scopes.stop > scopes.start, places, names.__getitem__)
    return objects, legend


def _hex(id: int) -> str:
    return hex(id % (1 << 64))


def _threads(placed: Placed, events: TrackEvents, legacy: Messages, rows: Array) -> tuple[list[int], list[int], Legend]:
    """The ids to write, and a legend that leads from them to the threads of the other events."""
    threads, time, owner = placed.known.threads, events.time.take(rows), events.column("owner", rows)
    firsts, places = distinct_rows(owner)
    keys = [threads.keys[id] for id in owner.take(firsts).tolist()]
    pid = integers([key.pid or 0 for key in keys]).take(places)  # type: ignore[misc]
    tid = integers([key.pid or 0 if key.tid is None else key.tid for key in keys]).take(places)  # type: ignore[misc]
    has_pid, has_tid = legacy.has(Legacy.PID), legacy.has(Legacy.TID)
    pid = np.where(has_pid, legacy.number(Legacy.PID), pid)
    tid = np.select([has_tid, has_pid], [legacy.number(Legacy.TID), pid], tid)
    is_thread = np.array([key.tid is not None for key in keys]).take(places) & ~has_pid & ~has_tid
    shown = threads.at(np.where(is_thread, owner, threads.of(pid, tid)), time), threads.at(threads.of(pid), time)
    firsts = distinct_rows(pid, tid, *shown)[0]
    stand_ins = []
    for one_pid, one_tid, *ids in zip(*(each.take(firsts).tolist() for each in (pid, tid, *shown)), strict=True):
        for written, id in zip((Thread(one_pid, one_tid), Thread(one_pid)), ids, strict=True):
            if threads.keys[id] != written:
                stand_ins.append((one_pid, written.tid, Place(threads.keys[id])))
    return pid.tolist(), tid.tolist(), Legend(stand_ins)  # type: ignore[arg-type]


def _add_args(
    placed: Placed, events: TrackEvents, messages: Messages, legacy: Messages, objects: list[dict[str, Any]]
) -> None:
    """For counters, metadata and V8's samples, whose profile starts at a monotonic time."""
    some = np.isin(legacy.number(Legacy.PHASE), _WITH_ARGS).nonzero()[0]
    chosen = messages.take(some)
    generation = placed.state("generation", events.at.take(chosen.parent))
    for row, args in zip(some.tolist(), event_args(chosen, generation, placed.known.lookups), strict=True):
        data = args.get("data")
        if isinstance(data, dict) and type(start := data.get("startTime")) is int and abs(start) < _MAX_US:
            moved = placed.convert(MONOTONIC, integers([start * 1000]))
            args = args | {"data": data | {"startTime": None if moved is None else _microseconds(int(moved[0]))}}
        objects[row]["args"] = args
