"""Events as lines of Chrome JSON.

A line is a *head*, a time, and a *tail*. Events that are alike share a head, which is encoded once:

    ,\\n{"ph":"X","name":"Layout","cat":"blink","pid":7,"tid":9,"ts":   41.250   ,"dur":3.000,"args":{}}
"""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from ...analysis.scope.selection import Scope, restrict
from ...core.arrays import run_starts, where
from ...core.columns import sort_order
from ...core.model import ON_CPU, Array, FlowStep, Kind, Role
from ...core.progress import checkpoint
from ...index.layout import row_key
from ...index.reading.args import NO_ARGS, encoded_args
from ...index.reading.search import last_to_start
from ...index.reading.store import Events, Index, lookup
from ...parsers.chrome.legend import CARRIER, OCCUPANT, RUNNING, SWITCH
from ...parsers.contract import decode_json
from ..contents import Frames
from .flows import LEFT_OUT, Flows
from .ids import StandIns, id_keys, occupants

_BATCH = 1 << 13
_COMPLETE, _UNFINISHED, _SWITCHED_STATE, _COUNTER, _SAMPLE, _INSTANT, _PROCESS_INSTANT, _GLOBAL_INSTANT = range(8)
_ASYNC, _ASYNC_INSTANT, _FLOW_START, _FLOW_STEP, _FLOW_TO_NEXT, _FLOW_END = range(8, 14)
_PHASES = {
    _COMPLETE: {"ph": "X"},
    _UNFINISHED: {"ph": "B"},
    _SWITCHED_STATE: {"ph": "X"},
    _COUNTER: {"ph": "C"},
    _SAMPLE: {"ph": "P"},
    _INSTANT: {"ph": "i", "s": "t"},
    _PROCESS_INSTANT: {"ph": "i", "s": "p"},
    _GLOBAL_INSTANT: {"ph": "i", "s": "g"},
    _ASYNC: {"ph": "b"},
    _ASYNC_INSTANT: {"ph": "n"},
    _FLOW_START: {"ph": "s"},
    _FLOW_STEP: {"ph": "t"},
    _FLOW_TO_NEXT: {"ph": "f"},
    _FLOW_END: {"ph": "f", "bp": "e"},
}
_CARRIER = b',\n{"ph":"%b"' % CARRIER.encode()
_ON_CPU = b',"scope":"%b"' % RUNNING.encode()
_FRACTIONS = np.array([b".%03d" % part for part in range(1000)], object)
_encode = msgspec.json.Encoder().encode


def limits_of(index: Index, scope: Scope) -> tuple[int, int]:
    """Thread states and devices' work are cut off here: an idle one can last all of a trace."""
    low, high = np.clip(scope.limits(index), index.header.start_ns, index.header.end_ns).tolist()
    return low, high


class EventWriter:
    def __init__(
        self, index: Index, stand_ins: StandIns, frames: Frames, flows: Flows, scope: Scope, base_ns: int
    ) -> None:
        """`base_ns` is taken off every time."""
        self._scope, self._limits, self._base_ns = scope, limits_of(index, scope), base_ns
        self._index, self._stand_ins, self._frames, self._flows = index, stand_ins, frames, flows
        self._are_chrome = np.array([source.format == "chrome" for source in index.header.sources])

    def lines(self, events: Events, at_ns: int | None = None) -> Iterator[bytes]:
        """`at_ns` stands in for the events' own times."""
        table = self._flows.as_written(events)
        if not (is_kept := (events["kind"] != Kind.FLOW) | (table["step"] != LEFT_OUT)).all():
            events, table = events.where(is_kept), where(table, is_kept)
        if not len(events):
            return
        table |= {key: events[key] for key in ("kind", "start", "duration", "cpu")}
        table |= {"phase": self._phases(events, table["step"]), "id_key": id_keys(events), "args": self._args(events)}
        kind, table["is_chrome"] = table["kind"], lookup(self._are_chrome, events["source"])
        if (is_activity := kind == Kind.ACTIVITY).any():
            start, end = (
                np.where(is_activity, events[key].clip(*self._limits), events[key]) for key in ("start", "end")
            )
            table |= {"start": start, "duration": end - start, "occupant": occupants(events)}
        if at_ns is not None:
            table["start"] = np.full(len(events), at_ns)
        table["start"] = table["start"] - self._base_ns
        if (is_loose := (table["phase"] >= _FLOW_START) & (table["phase"] != _FLOW_TO_NEXT)).any():
            is_loose[is_loose] = ~self._are_held(events.where(is_loose))
            table["is_loose"] = is_loose
        if ((kind == Kind.COUNTER) | (kind == Kind.SAMPLE)).any():
            table |= {key: events[key] for key in ("value", "weight", "locator")}
        if (is_async := (table["phase"] == _ASYNC)).any():
            table["is_closed"] = is_async & (events["unfinished"] == 0)
        table["head"] = self._heads(table, table["phase"])
        for first in range(0, len(events), _BATCH):
            checkpoint()
            yield self._text({key: values[first : first + _BATCH] for key, values in table.items()})

    def _phases(self, events: Events, step: Array) -> Array:
        kind = events["kind"]
        on_async = self._index.track_roles.take(events["track"]) == Role.ASYNC
        is_span, is_instant, is_flow = kind == Kind.SPAN, kind == Kind.INSTANT, kind == Kind.FLOW
        owner = self._index.track_threads.take(events["track"])
        choices = {
            _ASYNC: is_span & on_async,
            _UNFINISHED: is_span & (events["unfinished"] > 0),
            _ASYNC_INSTANT: is_instant & on_async,
            _INSTANT: is_instant & (events["thread"] == owner),
            _GLOBAL_INSTANT: is_instant & (owner == 0),
            _PROCESS_INSTANT: is_instant,
            _COUNTER: kind == Kind.COUNTER,
            _SAMPLE: kind == Kind.SAMPLE,
            _FLOW_START: is_flow & (step & FlowStep.IN == 0),
            _FLOW_STEP: is_flow & (step & FlowStep.OUT > 0),
            _FLOW_TO_NEXT: is_flow & (step & FlowStep.NEXT > 0),
            _FLOW_END: is_flow,
            _SWITCHED_STATE: (kind == Kind.ACTIVITY) & (events["key"] == 1) & (events["end"] <= self._limits[1]),
        }
        return np.select(list(choices.values()), list(choices), _COMPLETE)

    def _are_held(self, points: Events) -> Array:
        """Whether an event of its written thread is open at each flow point. Else Perfetto drops or misplaces it."""
        index, time, held = self._index, points["start"], np.zeros(len(points), bool)
        for kind in (Kind.SPAN, Kind.ACTIVITY, Kind.INSTANT):
            ids = last_to_start(index, index.rows.find(row_key(points["track"], kind)), time)
            found = index.events(ids[rows := np.flatnonzero(ids >= 0)])
            if kind is Kind.INSTANT:  # it has to come first in the file
                ahead = points["locator"][rows] - found["locator"]
                holds = (found["start"] == time[rows]) & np.where(ahead, ahead > 0, found["id"] < points["id"][rows])
            else:
                holds = found["end"] > time[rows]
            if holds.any() and (holds := holds & (id_keys(found) >= 0)).any():
                held[rows[holds & np.isin(found["id"], restrict(found, self._scope)["id"])]] = True
        return held

    def _args(self, events: Events) -> Array:
        """Other formats' details become `args.detail`, which is where Chrome JSON has them."""
        args = encoded_args(events)
        is_other = ~lookup(self._are_chrome, events["source"])
        if is_other.any() and len(rows := np.flatnonzero(is_other & (events["detail"] != 0))):
            for row, detail in zip(rows.tolist(), self._index.strings(events["detail"][rows]), strict=True):
                args[row] = _with_detail(args[row], detail)
        return args

    def _heads(self, table: dict[str, Array], phase: Array) -> Array:
        keys = (table["id_key"], table["name"], table["category"], phase, table.get("occupant", np.zeros_like(phase)))
        order = np.arange(len(phase))[sort_order(*keys)]
        starts = run_starts(*(key[order] for key in keys))
        id_key, name, category, phases, occupant = (key[order[starts]] for key in keys)
        texts = (self._index.strings(name), self._index.strings(category))
        heads = np.empty(len(phase), object)
        distinct = np.array(list(map(self._head, phases.tolist(), id_key.tolist(), *texts, occupant.tolist())), object)
        heads[order] = distinct.repeat(np.diff(starts, append=len(order)))
        return heads

    def _head(self, phase: int, id_key: int, name: str, category: str, occupant: int = 0) -> bytes:
        pid, tid = self._stand_ins.ids[id_key]
        if occupant:
            category += OCCUPANT.format(*self._stand_ins.ids[occupant])
        fields: dict[str, Any] = {**_PHASES[phase], "name": name}
        if _FLOW_START <= phase <= _FLOW_END:  # Perfetto wants both
            fields |= {"name": name or "flow", "cat": category or "flow"}
        elif category or phase in (_SWITCHED_STATE, _ASYNC, _ASYNC_INSTANT):
            fields["cat"] = category + SWITCH if phase == _SWITCHED_STATE else category
        fields |= {"pid": pid} if tid is None else {"pid": pid, "tid": tid}
        return b',\n%b,"ts":' % _encode(fields)[:-1]

    def _text(self, table: dict[str, Array]) -> bytes:
        """Each row of `cells` is the pieces of a line; they are joined all at once."""
        phase, key = table["phase"], table["key"]
        cells = np.full((len(phase), 10), b"", object)
        head, time, middle, duration, cpu, args, end = 0, slice(1, 3), 3, slice(4, 6), 6, slice(7, 9), 9
        cells[:, head], cells[:, time], cells[:, end] = table["head"], _microseconds(table["start"]), b"}"
        if len(rows := np.flatnonzero((phase == _COMPLETE) | (phase == _SWITCHED_STATE))):
            cells[rows, middle], cells[rows, duration] = b',"dur":', _microseconds(table["duration"][rows])
        has_cpu = ((phase == _COMPLETE) & (table["kind"] == Kind.SPAN)) | (phase == _SAMPLE)
        if len(rows := np.flatnonzero(has_cpu & (table["cpu"] >= 0))):
            cells[rows, cpu] = _objects([b',"tdur":']) + _microseconds(table["cpu"][rows]).sum(axis=1)
        for template, rows in (
            (b',"id2":{"local":"0x%x"}', np.flatnonzero((phase == _ASYNC) | (phase == _ASYNC_INSTANT))),
            (b',"id":"0x%x"', np.flatnonzero(table["kind"] == Kind.FLOW)),
        ):
            cells[rows, middle] = _objects([template % id for id in key[rows].view(np.uint64).tolist()])
        if len(rows := np.flatnonzero(phase == _SAMPLE)):
            columns = (self._frames.of(key[rows]), *(table[name][rows] for name in ("weight", "value", "cpu")))
            cells[rows, middle] = _objects(list(map(_sample_members, *(column.tolist() for column in columns))))
        rows = np.flatnonzero(table["args"] != _objects([NO_ARGS]))
        cells[rows, args.start], cells[rows, args.stop - 1] = b',"args":', table["args"][rows]
        if "is_closed" in table and len(rows := np.flatnonzero(table["is_closed"])):
            # An end follows its begin at once: at equal times, readers pair them in the order of the file.
            heads = _objects([b'},\n{"ph":"e"' + text[len(b',\n{"ph":"b"') :] for text in table["head"][rows]])
            whole, fraction = _microseconds(table["start"][rows] + table["duration"][rows]).T
            cells[rows, end] = heads + whole + fraction + cells[rows, middle] + _objects([b"}"])
        if "is_loose" in table and len(rows := np.flatnonzero(table["is_loose"])):
            carriers = _objects([_CARRIER + text[text.index(b',"name":') :] for text in table["head"][rows]])
            cells[rows, head] = carriers + cells[rows, time].sum(axis=1) + _objects([b"}"]) + cells[rows, head]
        if len(rows := np.flatnonzero(phase == _COUNTER)):
            self._set_counters(cells, rows, table)
        return b"".join(cells.ravel().tolist())

    def _set_counters(self, cells: Array, rows: Array, table: dict[str, Array]) -> None:
        """The series of one Chrome event go back into one. Qt Creator takes nothing but numbers in their args."""
        events: dict[object, tuple[int, dict[str, float]]] = {}
        names = self._index.strings(table["name"][rows])
        columns = (table[key][rows].tolist() for key in ("value", "locator", "args", "id_key", "category", "is_chrome"))
        for row, name, value, locator, args, id_key, category, is_chrome in zip(
            rows.tolist(), names, *columns, strict=True
        ):
            keys = decode_json(args) if is_chrome else ()
            series = max((key for key in keys if name.endswith(f".{key}") and key != "value"), key=len, default="value")
            if series != "value":
                name = name[: -len(series) - 1]
                cells[row, 0] = self._head(_COUNTER, id_key, name, self._index.string(category))
            first, values = events.setdefault((locator, name) if is_chrome else row, (row, {}))
            values[series] = int(value) if value.is_integer() and abs(value) < 2**53 else value
            if first != row:
                cells[row] = b""
        for row, values in events.values():
            cells[row, -3], cells[row, -2] = b',"args":', _encode(values)


def _sample_members(frame: int, weight: float, count: float, cpu: int) -> bytes:
    text = b',"sf":"%d"' % frame if weight == 1 else b',"sf":"%d","weight":%r' % (frame, weight)
    text += _ON_CPU if cpu == ON_CPU else b""
    return text if count == weight else text + b',"count":%r' % count


def _objects(texts: list[bytes]) -> Array:
    return np.fromiter(texts, object, len(texts))


def _microseconds(nanoseconds: Array) -> Array:
    """The whole part and the fraction of each, as text."""
    whole, fraction = np.divmod(np.abs(nanoseconds), 1000)
    cells = np.empty((len(whole), 2), object)
    cells[:, 0], cells[:, 1] = _objects(_encode(whole.tolist())[1:-1].split(b",")), _FRACTIONS.take(fraction)
    cells[nanoseconds < 0, 0] = _objects([b"-"]) + cells[nanoseconds < 0, 0]
    return cells


def _with_detail(args: bytes, detail: str) -> bytes:
    if b'"detail"' not in args:
        return b'{"detail":%b%b%b' % (_encode(detail), b"" if args == NO_ARGS else b",", args[1:])
    own = decode_json(args)
    if own.get("detail", detail) != detail:
        own["own_detail"] = own["detail"]
    return _encode(own | {"detail": detail})
