"""Decoding sample records, whose fields depend on their event."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ...core.arrays import groups, numbers_at
from ...core.model import Array
from ..tracepoints.formats import COMMON_BYTES, TID_OFFSET
from .header import Event, Header

IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID = (1 << bit for bit in range(10))
RAW, BRANCH_STACK, REGS_USER, STACK_USER, IDENTIFIER = 0x400, 0x800, 0x1000, 0x2000, 0x10000

_SAMPLE_ORDER = (IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD)
_ENDING_ORDER = (TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER)
_COLUMNS = {
    "ip": (IP, 0, "i8"),
    "pid": (TID, 0, "i4"),
    "tid": (TID, 4, "i4"),
    "time": (TIME, 0, "i8"),
    "addr": (ADDR, 0, "i8"),
    "cpu": (CPU, 0, "u4"),
    "period": (PERIOD, 0, "i8"),
}
"""The field that holds each column, where in it, and as what."""
_READ_TIMES, _READ_PER_VALUE, _READ_GROUP = 0x3, 0x14, 0x8
_BRANCH_INDEX, _BRANCH_COUNTERS = 1 << 17, 1 << 19
_WHOLE = TID | TIME | RAW
_LINK_REGISTER = 1 << 30
_ABI_64 = 2


def _bytes_of(event: Event, fields: int) -> int:
    return 8 * (event.sample_type & fields).bit_count()


def _position(event: Event, wanted: int) -> int:
    return 8 + _bytes_of(event, sum(_SAMPLE_ORDER[: _SAMPLE_ORDER.index(wanted)]))


def is_thinned(event: Event) -> bool:
    """Whether the kernel left some out. `perf record -F` applies to tracepoints too."""
    return event.period == 0 or (event.period > 1 and not event.sample_type & PERIOD)


def is_kernel_event(header: Header, event: Event) -> bool:
    """Whether it is a tracepoint that can be read, with all its records. Any other is a sample like the rest."""
    is_described = header.descriptions is not None and event.format_id in header.descriptions.formats
    return is_described and event.sample_type & _WHOLE == _WHOLE and not is_thinned(event)


class Decoder:
    """Events may differ in layout, but the id that tells them apart is at one place in all."""

    def __init__(self, header: Header) -> None:
        self._header, self._events = header, header.events
        self._first = first = header.events[0]
        self._id_field = (first.sample_type & IDENTIFIER or first.sample_type & ID) if len(self._events) > 1 else 0
        self.has_times = all(event.sample_id_all and event.sample_type & TIME for event in self._events)
        """Whether all records can be put in order of time."""
        self.has_scheduling = (
            self.has_times
            and all(event.sample_type & TID for event in self._events)
            and any(event.records_switches or is_kernel_event(header, event) for event in self._events)
        )

    @cached_property
    def _ids(self) -> tuple[Array, Array]:
        """Records that perf made up have id 0, and the first event's layout.

        There may be hundreds of tracepoints, whose records name themselves. Those of one layout go as its first.
        """
        owners, layouts = {0: 0}, dict[tuple[int, int], int]()
        for place, event in enumerate(self._events):
            is_shared = (
                self.has_scheduling and is_kernel_event(self._header, event) and not event.sample_type & CALLCHAIN
            )
            owner = layouts.setdefault((event.sample_type, event.read_format), place) if is_shared else place
            owners |= dict.fromkeys(event.ids, owner)
        ids = sorted(owners)
        return np.array(ids), np.array([owners[id] for id in ids])

    @cached_property
    def _ending_bytes(self) -> dict[int, Array]:
        """For each field and event, how far it lies before the end of a record that is no sample, or 0."""
        found = {}
        for place, holder in enumerate(_ENDING_ORDER):
            rest = sum(_ENDING_ORDER[place:])
            found[holder] = np.array([_bytes_of(each, rest) * bool(each.sample_type & holder) for each in self._events])
        return found

    def _events_of(self, data: memoryview, id_positions: Array) -> Array:
        """-1 for an unknown id."""
        if not self._id_field:
            return np.zeros(len(id_positions), np.int64)
        ids = numbers_at(data, id_positions.clip(0, len(data) - 8), self._header.order + "i8")
        known, owners = self._ids
        places = np.searchsorted(known, ids).clip(max=len(known) - 1)
        return np.where(known[places] == ids, owners[places], -1)

    def endings(self, data: memoryview, ends: Array, *names: str) -> list[Array]:
        """Columns from the fields with which the kernel's other records end, if `has_times`. One left out is -1."""
        after_id = 0 if self._id_field == IDENTIFIER else _bytes_of(self._first, STREAM_ID | CPU)
        events = self._events_of(data, ends - after_id - 8).clip(0)
        columns = []
        for holder, within, code in map(_COLUMNS.__getitem__, names):
            back = self._ending_bytes[holder].take(events)
            values = numbers_at(data, (ends - np.maximum(back, 8) + within).clip(0), self._header.order + code)
            columns.append(np.where(back, values, -1))
        return columns

    def samples(self, data: memoryview, starts: Array) -> Iterator[tuple[Event, dict[str, Array]]]:
        """For each event, the columns that it has, with `start`, `mode`, `chain` (a position) and `chain_length`.

        On AArch64 there is also `link`: the user's link register, or 0. A kernel event's record is at `raw`, and
        has `raw_bytes` and an `own_tid`.
        Samples too short for their fields, or of no known event, are left out.
        """
        order = self._header.order
        owners = self._events_of(data, starts + _position(self._first, self._id_field or IDENTIFIER))
        for owner, rows in groups(owners + 1):
            if not owner:
                continue
            event, at = self._events[owner - 1], starts.take(rows)
            ends = at + numbers_at(data, at + 6, order + "u2")
            chains, lengths = self._chains(event, data, at)
            raws = chains + 8 * lengths
            has_raw = self.has_scheduling and is_kernel_event(self._header, event)
            raw_bytes = self._count_at(data, raws, 4).clip(COMMON_BYTES) if has_raw else raws[:0]
            whole = np.flatnonzero((raws + 4 + raw_bytes if has_raw else raws) <= ends)
            at = at[whole]
            columns = {
                name: numbers_at(data, at + (_position(event, holder) + within), order + code)
                for name, (holder, within, code) in _COLUMNS.items()
                if event.sample_type & holder
            }
            if has_raw:
                columns |= {"raw": raws[whole] + 4, "raw_bytes": raw_bytes[whole]}
                columns["own_tid"] = numbers_at(data, columns["raw"] + TID_OFFSET, order + "i4")
            if self._has_link_register(event):
                columns["link"] = self._link_registers(event, data, raws[whole], ends[whole])
            modes = numbers_at(data, at + 4, order + "u2") & 7
            yield event, columns | {"start": at, "mode": modes, "chain": chains[whole], "chain_length": lengths[whole]}

    def _count_at(self, data: memoryview, positions: Array, width: int = 8) -> Array:
        """A count that is out of reach, or absurd, comes out too large for any record."""
        counts = numbers_at(data, positions.clip(max=len(data) - width), f"{self._header.order}u{width}")
        return np.minimum(counts.view(np.uint64), 1 << 16).view(np.int64)

    def _has_link_register(self, event: Event) -> bool:
        """Where the file does not name its architecture: only on AArch64 does perf ask for this register alone."""
        registers = event.user_registers if event.sample_type & REGS_USER else 0
        if architecture := self._header.notes.get("architecture"):
            return architecture.startswith(("aarch64", "arm64")) and bool(registers & _LINK_REGISTER)
        return registers == _LINK_REGISTER

    def _link_registers(self, event: Event, data: memoryview, positions: Array, ends: Array) -> Array:
        """`positions` are just past the call chains."""
        if event.sample_type & RAW:
            positions = positions + 4 + self._count_at(data, positions, 4)
        if event.sample_type & BRANCH_STACK:
            has_index, has_counters = (
                bool(event.branch_sample_type & bit) for bit in (_BRANCH_INDEX, _BRANCH_COUNTERS)
            )
            positions = positions + 8 * (1 + has_index + self._count_at(data, positions) * (3 + has_counters))
        links = positions + 8 + 8 * (event.user_registers & _LINK_REGISTER - 1).bit_count()
        is_held = (self._count_at(data, positions) == _ABI_64) & (links + 8 <= ends)
        return np.where(is_held, numbers_at(data, links.clip(max=len(data) - 8), self._header.order + "i8"), 0)

    def _chains(self, event: Event, data: memoryview, starts: Array) -> tuple[Array, Array]:
        positions = starts + 8 + _bytes_of(event, sum(_SAMPLE_ORDER))
        if event.sample_type & READ:
            value_words = 1 + (event.read_format & _READ_PER_VALUE).bit_count()
            words = (
                1 + self._count_at(data, positions) * value_words if event.read_format & _READ_GROUP else value_words
            )
            positions = positions + 8 * (words + (event.read_format & _READ_TIMES).bit_count())
        if event.sample_type & CALLCHAIN:
            return positions + 8, self._count_at(data, positions)
        return positions, np.zeros(len(starts), np.int64)
