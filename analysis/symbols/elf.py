"""What an ELF file says about its functions. Only the parts that are needed are read."""

import os
import struct
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.model import Array
from ...parsers.common.symbol_tables import alias_precedence, next_start
from .table import SymbolTable

MAGIC = b"\x7fELF"

_RELOCATABLE, _ARM = 1, 40
_LOAD, _NOTE_SEGMENT, _EXECUTABLE = 1, 4, 1
_SYMTAB, _NOTE_SECTION, _DYNSYM = 2, 7, 11
_FUNCTION, _INDIRECT_FUNCTION, _GLOBAL, _WEAK = 2, 10, 1, 2
_MAX_NOTE_BYTES = _MAX_NAME_BYTES = 1 << 16

# Fields with their sizes in bytes, by the file's class: 1 is 32-bit and 2 is 64-bit.
_HEADER_TAIL = "flags:4 size:2 segment_size:2 segment_count:2 section_size:2 section_count:2 section_names:2"
_HEADER = {
    1: "type:2 machine:2 version:4 entry:4 segments:4 sections:4 " + _HEADER_TAIL,
    2: "type:2 machine:2 version:4 entry:8 segments:8 sections:8 " + _HEADER_TAIL,
}
_SEGMENT = {
    1: "type:4 offset:4 address:4 physical:4 size:4 loaded_size:4 flags:4 align:4",
    2: "type:4 flags:4 offset:8 address:8 physical:8 size:8 loaded_size:8 align:8",
}
_SECTION = {
    1: "name:4 type:4 flags:4 address:4 offset:4 size:4 link:4 info:4 align:4 entry_size:4",
    2: "name:4 type:4 flags:8 address:8 offset:8 size:8 link:4 info:4 align:8 entry_size:8",
}
_SYMBOL = {
    1: "name:4 value:4 size:4 info:1 other:1 section:2",
    2: "name:4 info:1 other:1 section:2 value:8 size:8",
}


class UnusableFile(Exception):
    """Its text says what is wrong, as in "is not an ELF file"."""


class Segment(NamedTuple):
    offset: int
    size: int
    address: int


class Elf:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._size = os.fstat(self._descriptor).st_size
        # Files of /proc have size 0, and reading some of them has effects.
        identity = os.pread(self._descriptor, min(16, self._size), 0)
        if len(identity) < 16 or not identity.startswith(MAGIC):
            raise UnusableFile("is not an ELF file")
        if identity[4] not in (1, 2) or identity[5] not in (1, 2):
            raise UnusableFile("is a damaged ELF file")
        self._class, self._order = identity[4], "<>"[identity[5] - 1]
        header = self._records(_HEADER, 16, 1)[0]
        if header["type"] == _RELOCATABLE:
            raise UnusableFile("is an object file, not a linked program or library")
        self._is_arm = header["machine"] == _ARM
        self._segments = self._records(_SEGMENT, int(header["segments"]), int(header["segment_count"]))
        self._sections = self._records(_SECTION, int(header["sections"]), int(header["section_count"]))
        self._section_names = int(header["section_names"])

    def __del__(self) -> None:
        if hasattr(self, "_descriptor"):
            os.close(self._descriptor)

    @property
    def is_stripped(self) -> bool:
        return _SYMTAB not in self._sections["type"]

    @cached_property
    def build_id(self) -> str:
        notes = self._sections[self._sections["type"] == _NOTE_SECTION]
        for note in (notes if len(notes) else self._segments[self._segments["type"] == _NOTE_SEGMENT])[:64]:
            data = self._read(int(note["offset"]), min(int(note["size"]), _MAX_NOTE_BYTES))
            if found := build_id_in(data, self._order):
                return found
        return ""

    def debug_link(self) -> tuple[str, int] | None:
        """The name of the file with this one's symbols, and that file's CRC-32."""
        for section in self._sections:
            if self._string(self._section_names, int(section["name"])) == b".gnu_debuglink":
                data = self._read(int(section["offset"]), min(int(section["size"]), _MAX_NAME_BYTES))
                checksum = int.from_bytes(data[-4:], "little" if self._order == "<" else "big")
                return os.fsdecode(data.partition(b"\0")[0]), checksum
        return None

    def segments(self) -> list[Segment]:
        """The loaded parts of the program.

        A debug file has lost their offsets. Linkers put each at the first place after the one before that agrees
        with its address modulo the alignment, so that is where they were.
        """
        loads = self._segments[self._segments["type"] == _LOAD]
        if loads["size"][loads["flags"] & _EXECUTABLE > 0].all():
            return [Segment(*fields) for fields in loads[["offset", "size", "address"]].tolist()]
        found, end = [], 0
        for address, size, align in loads[["address", "loaded_size", "align"]].tolist():
            found.append(Segment(end + (address - end) % max(align, 1), size, address))
            end = found[-1].offset + size
        return found

    def address_of(self, name: str) -> int | None:
        """The value of a symbol of no type, such as the kernel's `_text`."""
        symbols, strings = self._symbols()
        markers = symbols[symbols["info"] & 15 == 0][["name", "value"]].tolist()
        return next((int(value) for at, value in markers if self._string(strings, at) == name.encode()), None)

    def functions(self) -> SymbolTable:
        symbols, strings = self._symbols()
        kinds = symbols["info"] & 15
        symbols = symbols[((kinds == _FUNCTION) | (kinds == _INDIRECT_FUNCTION)) & (symbols["section"] != 0)]
        starts, sizes = symbols["value"].astype(np.uint64), symbols["size"].astype(np.uint64)
        if self._is_arm:
            starts &= ~np.uint64(1)  # marks Thumb code
        ends = starts + sizes
        if len(unsized := np.flatnonzero(sizes == 0)):
            homes = self._sections.take(symbols["section"][unsized], mode="clip")
            limits = homes["address"].astype(np.uint64) + homes["size"]
            reach = np.minimum(next_start(starts[unsized], starts, limits), limits)
            sized = np.sort(starts[sizes > 0])
            is_alias = sized.searchsorted(starts[unsized], "right") > sized.searchsorted(starts[unsized])
            ends[unsized] = np.where(is_alias, starts[unsized], reach)
        names, bindings = symbols["name"], symbols["info"] >> 4

        def name(entry: int) -> str:
            return self._string(strings, names.item(entry)).partition(b"@")[0].decode(errors="replace")

        def precedence(entry: int, name: str) -> tuple[int, ...]:
            binding = bindings.item(entry)
            return starts.item(entry), *alias_precedence(name.encode(), binding == _WEAK, binding == _GLOBAL), -entry

        return SymbolTable(starts, ends, name, precedence)

    def _symbols(self) -> tuple[Array, int]:
        """The symbols, and the section that holds their names."""
        for table in self._sections[self._sections["type"] == (_DYNSYM if self.is_stripped else _SYMTAB)]:
            count = int(table["size"]) // self._layout(_SYMBOL).itemsize
            return self._records(_SYMBOL, int(table["offset"]), count), int(table["link"])
        return self._records(_SYMBOL, 0, 0), 0

    @cached_property
    def _extents(self) -> list[tuple[int, int]]:
        return list(self._sections[["offset", "size"]].tolist())

    def _string(self, section: int, at: int) -> bytes:
        offset, size = self._extents[section] if section < len(self._extents) else (0, 0)
        text = b""
        if at < size and offset + at < self._size:
            for limit in (256, _MAX_NAME_BYTES):
                text, ended, _ = os.pread(self._descriptor, limit, offset + at).partition(b"\0")
                if ended:
                    break
        return text

    def _layout(self, fields: dict[int, str]) -> np.dtype[np.void]:
        return np.dtype([(field[:-2], f"{self._order}u{field[-1]}") for field in fields[self._class].split()])

    def _records(self, fields: dict[int, str], offset: int, count: int) -> Array:
        layout = self._layout(fields)
        return np.frombuffer(self._read(offset, count * layout.itemsize) if count else b"", layout)

    def _read(self, offset: int, size: int) -> bytes:
        if offset + size > self._size or len(data := os.pread(self._descriptor, size, offset)) < size:
            raise UnusableFile("is a damaged or incomplete ELF file")
        return data


def build_id_in(notes: bytes, order: str = "=") -> str:
    at = 0
    while at + 12 <= len(notes):
        name_size, size, kind = struct.unpack_from(order + "III", notes, at)
        start = at + 12 + -(-name_size // 4) * 4
        if kind == 3 and notes[at + 12 : at + 12 + name_size] == b"GNU\0":
            return notes[start : start + size].hex()
        at = start + -(-size // 4) * 4
    return ""


def same_build(one: str, other: str) -> bool:
    """perf pads short ids with zeros, and cuts long ones to 20 bytes."""
    return one.lower().ljust(40, "0")[:40] == other.lower().ljust(40, "0")[:40]


def symbol_values(segments: list[Segment], places: Array, addressing: str) -> tuple[Array, Array]:
    """The symbol value of each place in a file (see `Mapping.addressing`), and whether it has one."""
    if addressing != "file":
        base = segments[0].address if segments and addressing == "relative" else 0
        return places + np.uint64(base), np.ones(len(places), bool)
    values, loaded = places.copy(), np.zeros(len(places), bool)
    for offset, size, address in segments:
        inside = (places >= offset) & (places < offset + size)
        values[inside] = places[inside] + np.uint64((address - offset) % (1 << 64))
        loaded |= inside
    return values, loaded
