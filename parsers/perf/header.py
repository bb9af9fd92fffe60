"""What a perf.data file says about itself: its events, where its records lie, and the machine it came from.

A file keeps this before and after its records. A pipe (`perf record -o -`) sends it as records.
"""

import struct
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.errors import TraceError
from ...core.model import TRUNCATED, Problem
from ..source import Source
from .records import Type, text_at, walk

if TYPE_CHECKING:
    from ..tracepoints.descriptions import Descriptions

BYTE_ORDERS = {b"PERFILE2": "<", b"2ELIFREP": ">"}
UNFINISHED = Problem(
    "unfinished_recording", "perf record did not end properly, so event names and build ids are missing."
)
BAD_HEADER = Problem("bad_header", "A damaged part of the file's description of itself was skipped.")

_PIPE_HEADER_BYTES, _FILE_HEADER_BYTES = 16, 104
_MAX_SECTION_BYTES = 64 << 20
_MAX_IDS = 1 << 22
_TRACING_DATA, _BUILD_IDS, _HOST, _EVENT_NAMES, _THREADS_FOLDER, _CLOCK_REFERENCE = 1, 2, 3, 12, 24, 29
_COMPRESSED = 27
_NOTES = {_HOST: "host", 4: "kernel", 5: "perf", 6: "architecture", 8: "cpu"}
_FREQUENCY, _ENABLE_ON_EXEC, _SAMPLE_ID_ALL, _EXCLUDE_USER_CHAIN, _USE_CLOCK_ID, _SWITCHES = 10, 12, 18, 22, 25, 26
_TRACEPOINT = 2
_BRANCHES_ARE_CALLERS = 1 << 11
_DESCRIBING_TYPES = (Type.ATTR, Type.FEATURE, Type.EVENT_UPDATE, Type.TRACING_DATA)
_NAME_UPDATE = 2
_HAS_ID_LENGTH = 0x8000
_USUAL_NAMES = {
    (0, 0): "cycles",
    (0, 1): "instructions",
    (1, 0): "cpu-clock",
    (1, 1): "task-clock",
    (1, 2): "page-faults",
    (1, 3): "context-switches",
}


@dataclass
class Event:
    """Something sampled. The two formats are the bit sets of `perf_event_attr`."""

    name: str
    sample_type: int
    read_format: int
    sample_id_all: bool
    lacks_user_chain: bool
    ids: list[int]
    period: int
    """The fixed one, or 0 if it varies to keep a frequency."""
    branch_sample_type: int
    user_registers: int
    """A bit for each that samples hold."""
    format_id: int | None
    """Of a tracepoint."""
    records_switches: bool


@dataclass
class Header:
    order: str
    """The byte order, as `struct` writes it."""
    start: int = 0
    stop: int = field(default=0, compare=False)
    """Where the records should end, which is past the end of a file cut short."""
    events: list[Event] = field(default_factory=list)
    build_ids: dict[str, str] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    clock_id: int | None = None
    clock_reference: tuple[int, int] | None = None
    is_system_wide: bool = True
    is_plain_file: bool = False
    """Whether it was neither written to a pipe nor compressed by perf."""
    descriptions_at: int | None = None
    """Where the formats of tracepoints lie, if they could be read."""
    descriptions: "Descriptions | None" = field(default=None, compare=False)
    problems: list[tuple[Problem, int | None]] = field(default_factory=list, compare=False)

    def unpack(self, codes: str, data: bytes, position: int = 0) -> tuple[Any, ...]:
        return struct.unpack_from(self.order + codes, data, position)

    def add_event(self, attr: bytes, ids: bytes) -> None:
        type, size, config, period, sample_type, read_format, flags = self.unpack("IIQQQQQ", attr)
        bits = f"{flags:064b}"[:: -1 if self.order == "<" else 1]  # big-endian compilers fill bit fields from the top
        attr = attr[:size].ljust(96, b"\0")
        if bits[_USE_CLOCK_ID] == "1":
            self.clock_id = self.unpack("i", attr, 92)[0]
        branch_sample_type, user_registers = self.unpack("QQ", attr, 72)
        self.is_system_wide &= bits[_ENABLE_ON_EXEC] == "0"
        self.events.append(
            Event(
                _USUAL_NAMES.get((type, config), f"{type}:{config}"),
                sample_type,
                read_format,
                bits[_SAMPLE_ID_ALL] == "1",
                bits[_EXCLUDE_USER_CHAIN] == "1" or bool(branch_sample_type & _BRANCHES_ARE_CALLERS),
                np.frombuffer(ids, self.order + "i8", len(ids) // 8).tolist(),
                0 if bits[_FREQUENCY] == "1" else period,
                branch_sample_type,
                user_registers,
                config if type == _TRACEPOINT else None,
                bits[_SWITCHES] == "1",
            )
        )

    def add_descriptions(self, source: Source, offset: int) -> None:
        from ..tracepoints.descriptions import Descriptions, Stream, Unreadable, read_preamble

        stream = Stream(source.read, offset)
        try:
            has_names = read_preamble(stream).version != "0.5"
            (descriptions := Descriptions(stream.order)).read_all(stream, has_names)
        except Unreadable:
            self.problems.append((BAD_HEADER, offset))
            return
        self.descriptions_at, self.descriptions = offset, descriptions
        for event in self.events:
            if event.format_id is not None and (format := descriptions.formats.get(event.format_id)):
                event.name = f"{format.system}:{format.name}"

    def add_record(self, record: bytes, offset: int | None) -> None:
        """Take in what a record says about the file, if anything."""
        try:
            match self.unpack("I", record)[0]:
                case Type.ATTR:
                    self.add_event(record[8:], record[8 + self.unpack("I", record, 12)[0] :])
                case Type.FEATURE:
                    self.add_feature(self.unpack("Q", record, 8)[0], record[16:], offset)
                case Type.BUILD_ID:
                    self._add_build_ids(record)
                case Type.THREAD_MAP:
                    self.is_system_wide = self.unpack("q", record, 16)[0] == -1
                case Type.EVENT_UPDATE:
                    kind, id = self.unpack("Qq", record, 8)
                    for event in self.events:
                        if kind == _NAME_UPDATE and id in event.ids:
                            event.name = text_at(record, 24)
        except struct.error:
            self.problems.append((BAD_HEADER, offset))

    def add_feature(self, bit: int, body: bytes, offset: int | None) -> None:
        try:
            if bit in _NOTES and (text := text_at(body, 4)):
                self.notes[_NOTES[bit]] = text
            elif bit == _BUILD_IDS:
                self._add_build_ids(body)
            elif bit == _EVENT_NAMES:
                self._add_names(body)
            elif bit == _CLOCK_REFERENCE and self.unpack("I", body)[0] == 1:
                self.clock_reference = self.unpack("qq", body, 8)
        except struct.error:
            self.problems.append((BAD_HEADER, offset))

    def _add_build_ids(self, records: bytes) -> None:
        for start in walk(records, len(records), self.order).starts.tolist():
            _, misc, size, _, id, length = self.unpack("IHHi20sB", records, start)
            path = text_at(records[start : start + size], 36)
            self.build_ids.setdefault(path, id[: length if misc & _HAS_ID_LENGTH else None].hex())

    def _add_names(self, body: bytes) -> None:
        count, attr_bytes = self.unpack("II", body)
        position = 8
        for event in self.events[:count]:
            id_count, name_bytes = self.unpack("II", body, position + attr_bytes)
            position += attr_bytes + 8
            event.name = text_at(body[position : position + name_bytes], 0) or event.name
            position += name_bytes + 8 * id_count


def read_header(source: Source) -> Header:
    if not (order := BYTE_ORDERS.get(source.head[:8])):
        raise TraceError(f"{source.name} is not a perf.data file: it does not start with PERFILE2")
    header = Header(order)
    with suppress(struct.error):
        is_pipe = header.unpack("Q", source.head, 8)[0] == _PIPE_HEADER_BYTES
        if is_pipe:
            _read_pipe(source, header)
        else:
            _read_file(source.whole(), header)
        if header.events:
            return header
    raise TraceError(f"{source.name} is a perf.data file whose header is damaged or cut short")


def _read_pipe(source: Source, header: Header) -> None:
    """The records before the kernel's first one describe the rest."""
    header.start, header.stop = _PIPE_HEADER_BYTES, source.size
    while header.start + 8 <= source.size:
        type, _, size = header.unpack("IHH", source.read(header.start, header.start + 8))
        if type not in _DESCRIBING_TYPES or not 8 <= size <= source.size - header.start:
            break
        header.add_record(record := source.read(header.start, header.start + size), header.start)
        header.start += size
        if type == Type.TRACING_DATA:
            header.add_descriptions(source, header.start)
            header.start += header.unpack("I", record, 8)[0]


def _read_file(source: Source, header: Header) -> None:
    def section(offset: int, size: int) -> bytes:
        return source.read(offset, offset + size) if offset < source.size and size <= _MAX_SECTION_BYTES else b""

    header_bytes, entry_bytes, *attrs, header.start, data_bytes = header.unpack("6Q", source.head, 8)
    entries = section(*attrs)
    if entry_bytes < 64 or header.start > source.size:
        return
    id_count = 0
    for end in range(entry_bytes, len(entries) + 1, entry_bytes):
        id_offset, id_bytes = header.unpack("QQ", entries, end - 16)
        if (id_count := id_count + id_bytes // 8) > _MAX_IDS:
            raise TraceError(f"{source.name} is damaged: its events have over {_MAX_IDS:,} ids")
        header.add_event(entries[end - entry_bytes : end], section(id_offset, id_bytes))

    bits = _feature_bits(header, source.head) if header_bytes >= _FILE_HEADER_BYTES else []
    header.is_plain_file = _COMPRESSED not in bits
    if _THREADS_FOLDER in bits:
        raise TraceError(
            f"{source.name} is part of a folder made by perf record --threads; use: perf script -i FOLDER | tracedive -"
        )
    header.stop = header.start + data_bytes if data_bytes else source.size
    if not data_bytes:
        header.problems.append((UNFINISHED, header.start))
    if not data_bytes or header.stop > source.size:
        return
    table = section(header.stop, 16 * len(bits))
    is_whole = len(table) == 16 * len(bits)
    for place, bit in enumerate(bits[: len(table) // 16]):
        offset, size = header.unpack("QQ", table, 16 * place)
        if offset + size > source.size:
            is_whole = False
        elif bit == _TRACING_DATA:
            header.add_descriptions(source, offset)
        elif bit in (*_NOTES, _BUILD_IDS, _EVENT_NAMES, _CLOCK_REFERENCE):
            header.add_feature(bit, section(offset, size), offset)
    if not is_whole:
        header.problems.append((TRUNCATED, source.size))


def _feature_bits(header: Header, head: bytes) -> list[int]:
    """The bitmap is made of the recorder's `long`s, whose width shows in where the host name's bit lies."""
    code, width = ("4Q", 64) if header.unpack("Q", head, 72)[0] >> _HOST & 1 else ("8I", 32)
    words = header.unpack(code, head, 72)
    return [bit for bit in range(256) if words[bit // width] >> bit % width & 1]
