"""Bundles of ftrace events, each from one CPU, as columns by event name."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import groups, run_numbers, run_starts, totals_before
from ...core.columns import sort_order
from ...core.model import Array
from ...core.numbering import integers
from ..contract import Args
from ..kernel.row_writer import Texts
from ..protobuf.lockstep import Messages, Numbers, Strings
from ..protobuf.message import BYTES
from .chunks import distinct_rows, find
from .fields import known_fields
from .interned import Lookups
from .schema import Bundle, Compact, Entry, Packet

_TIMESTAMP, _TID, _FLAGS, _GENERIC = 1, 2, 5, 327
_GENERIC_NAME, _GENERIC_FIELDS, _FIELD_NAME, _FIELD_TEXT, _FIELD_SIGNED, _FIELD_UNSIGNED = 1, 2, 1, 3, 4, 5
_SYMBOLS = {
    "sched_blocked_reason": "caller",
    **dict.fromkeys(("workqueue_execute_start", "workqueue_execute_end", "workqueue_queue_work"), "function"),
    **dict.fromkeys(("funcgraph_entry", "funcgraph_exit"), "func"),
}
"""Fields that are the iid of a kernel symbol."""


class Payloads(NamedTuple):
    """The `Fields` of the kernel model."""

    name: str
    columns: dict[str, Array | Strings | Texts]

    def numbers(self, name: str) -> Array | None:
        return values.view(np.int64) if isinstance(values := self.columns.get(name), np.ndarray) else None

    def texts(self, name: str, rows: Array | None = None) -> Texts | None:
        if isinstance(values := self.columns.get(name), Strings | Texts):
            values = values if rows is None else values.take(rows)
            return Texts(*values.texts()) if isinstance(values, Strings) else values
        return None

    def detail(self) -> Texts | None:
        if self.name == "suspend_resume" and (actions := self.texts("action")):
            values = self.numbers("val")
            steps = actions.each() if values is None else list(map("{}[{}]".format, actions.each(), values.tolist()))
            return Texts(steps, np.arange(len(steps)))
        return next(filter(None, map(self.texts, (_SYMBOLS.get(self.name, "comm"), "name", "filename"))), None)

    def args(self, rows: Array) -> list[Args]:
        columns: dict[str, list[Any]] = {}
        for key, values in self.columns.items():
            texts = self.texts(key, rows)
            columns[key] = texts.each() if texts else np.asarray(values)[rows].tolist()
        if self.name == "print":
            return [{"text": text.rstrip("\n\0")} for text in columns.get("buf", [""] * len(rows))]
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)] or [
            {}
        ] * len(rows)


class Named(NamedTuple):
    """Events of one name, in order of time."""

    bundle: Array
    position: Array
    time: Array
    tid: Array
    payloads: Payloads


class Bundles:
    def __init__(self, strings: Strings, generations: Array, lookups: Lookups) -> None:
        self.messages = strings.messages(mostly=(Bundle.EVENT,))
        self._generations, self._lookups = generations, lookups
        self.damaged, self.unknown = [self.messages.start[~self.messages.is_whole]], [integers([])]
        """The positions of what was skipped."""

    def events(self) -> Iterator[Named]:
        events = self.messages.children(Bundle.EVENT)
        time, tid, flags = events.number(_TIMESTAMP), events.number(_TID), events.number(_FLAGS, -1)
        is_sound = events.is_whole & events.has(_TIMESTAMP)
        self.damaged.append(events.start[~is_sound])
        found = ((events.tags & 7 == BYTES) & is_sound.take(events.rows)).nonzero()[0]
        found = found[sort_order(time.take(events.rows.take(found)), events.rows.take(found))]
        for number, some in groups(events.tags.take(found) >> 3):
            messages = events.strings_at(found.take(some)).messages()
            if number not in known_fields("ftrace_events"):
                self.unknown.append(messages.start)
                continue
            for rows, payloads in (
                _generic(messages) if number == _GENERIC else [(messages.parent, _typed(number, messages))]
            ):
                bundle = events.parent.take(rows)
                self._name_symbols(payloads, bundle)
                if (flags.take(rows) >= 0).any():
                    payloads.columns["common_flags"] = flags.take(rows)
                yield Named(bundle, events.start.take(rows), time.take(rows), tid.take(rows), payloads)

    def _name_symbols(self, payloads: Payloads, bundle: Array) -> None:
        if (iids := payloads.numbers(key := _SYMBOLS.get(payloads.name, ""))) is not None:
            generation = self._generations.take(bundle)
            firsts, places = distinct_rows(generation, iids)
            pairs = zip(generation[firsts].tolist(), iids[firsts].tolist(), strict=True)
            names = [self._lookups.text(each, Entry.KERNEL_SYMBOL, iid) or hex(iid % (1 << 64)) for each, iid in pairs]
            payloads.columns[key] = Texts(names, places)

    def compact_events(self, running: Array | None = None) -> Iterator[Named]:
        """Switches and wakes. They are by whoever their CPU last switched to; as a bundle starts, that is `running`."""
        compact = self.messages.children(Bundle.COMPACT)
        switches = self._compact(compact, "sched_switch", Compact.SWITCH_TIME, Compact.SWITCH_FIELDS, "next_comm")
        wakes = self._compact(compact, "sched_waking", Compact.WAKE_TIME, Compact.WAKE_FIELDS, "comm")
        if running is not None:
            # In the order of bundle and time, the switches before an event lead to its thread, if of the same bundle.
            bundle, count = np.append(switches.bundle, wakes.bundle), len(switches.bundle)
            order = np.arange(len(bundle))[sort_order(bundle, np.append(switches.time, wakes.time))]
            last = np.roll(np.maximum.accumulate(np.where(order < count, np.arange(len(order)), -1)), 1)
            last[:1] = -1
            switch, tid = order.take(last), np.empty_like(order)
            arrived = np.append(switches.payloads.columns["next_pid"], 0).take(switch, mode="clip")  # type: ignore[arg-type]
            is_here = (last >= 0) & (bundle.take(switch) == bundle.take(order))
            tid[order] = np.where(is_here, arrived, running.take(bundle.take(order)))
            switches, wakes = switches._replace(tid=tid[:count]), wakes._replace(tid=tid[count:])
            switches.payloads.columns["prev_pid"] = switches.tid
        return (each for each in (switches, wakes) if len(each.time))

    def _compact(self, compact: Messages, name: str, time_field: int, numbers: dict[str, int], comm: str) -> Named:
        """Each column of times starts in full and goes on in deltas. Flags and priorities may be left out."""

        def counts(column: Numbers) -> Array:
            return np.bincount(column.row, minlength=compact.count)

        row, deltas, end = times = compact.numbers(time_field)
        found = {key: compact.numbers(number) for key, number in numbers.items()}
        found = {
            key: each for key, each in found.items() if len(each.row) or not key.endswith(("flags", "prio", "cpu"))
        }
        is_even = np.logical_and.reduce([counts(each) == counts(times) for each in found.values()])
        self.damaged.append(compact.start[~is_even])
        starts = run_starts(row)
        time = (deltas + totals_before(deltas, starts, run_numbers(starts, len(row))))[is_even[row]]
        order = np.arange(len(time))[sort_order(time)]
        row, end = (each[is_even[row]].take(order) for each in (row, end))
        columns = {key: each.value[is_even[each.row]].take(order) for key, each in found.items()}
        table = compact.strings(Compact.STRINGS)
        texts, places = table.texts()
        first, stop = (table.row.searchsorted(row, side) for side in ("left", "right"))
        place = first + columns[comm].clip(0, len(places))
        names = Texts([*texts, ""], np.append(places, len(texts)).take(np.where(place < stop, place, -1)))
        return Named(
            compact.parent.take(row), end - 1, time.take(order), 0 * row, Payloads(name, {**columns, comm: names})
        )


def _typed(number: int, messages: Messages) -> Payloads:
    event = known_fields("ftrace_events")[number]
    payloads = Payloads(event.name, {})
    for own, field in event.fields.items():
        if field.kind == "text" and not field.is_repeated:
            payloads.columns[field.name] = messages.string(own)
        elif not field.is_repeated and messages.has(own).any():
            payloads.columns[field.name] = messages.number(own).view(
                np.uint64 if field.kind == "unsigned" else np.int64
            )
    return payloads


def _generic(messages: Messages) -> Iterator[tuple[Array, Payloads]]:
    """Events that Perfetto does not know carry the names of their fields."""
    names, places = messages.string(_GENERIC_NAME).texts()
    for place, rows in groups(places):
        events = messages.take(rows)
        fields, payloads = events.children(_GENERIC_FIELDS), Payloads(names[place] or "(unnamed)", {})
        keys, key_places = fields.string(_FIELD_NAME).texts()
        for key, some in groups(key_places):
            field, column = fields.take(some), np.zeros(events.count, np.int64)
            if field.has(_FIELD_TEXT, BYTES).any():
                texts, text_places = field.string(_FIELD_TEXT).texts()
                column[field.parent] = text_places + 1
                payloads.columns[keys[key]] = Texts(["", *texts], column)
            else:
                column[field.parent] = field.number(_FIELD_SIGNED) | field.number(_FIELD_UNSIGNED)
                payloads.columns[keys[key]] = column.view(np.uint64) if field.has(_FIELD_UNSIGNED).any() else column
        yield events.parent, payloads


def kernel_args(packets: Messages, generations: Array, positions: Array, lookups: Lookups) -> list[Args]:
    """Of the events at some ascending positions in packets of bundles."""
    strings = packets.strings(Packet.BUNDLE)
    bundles = Bundles(strings, generations.take(strings.row), lookups)
    found: list[Args] = [{}] * len(positions)
    for events in (*bundles.events(), *bundles.compact_events()):
        places = find(positions, events.position)
        rows = (places >= 0).nonzero()[0]
        for place, args in zip(places.take(rows).tolist(), events.payloads.args(rows), strict=True):
            found[place] = args
    return found
