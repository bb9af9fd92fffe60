"""Symbols in text: kallsyms (also `System.map` and the output of `nm`), and the maps that JIT compilers write."""

import codecs
import re
from functools import cached_property
from pathlib import Path

import numpy as np

from ...parsers.common.symbol_tables import parse_kallsyms
from .elf import UnusableFile
from .table import SymbolTable, moved

_HEX = rb"(?:0[xX])?([0-9a-fA-F]{1,16})"
_NAMES_CODE = re.compile(rb"^[0-9a-fA-F]{1,16} [tTwW] ", re.MULTILINE)
_JIT_ENTRY = re.compile(rb"^%b[ \t]+%b[ \t]+(.+)" % (_HEX, _HEX), re.MULTILINE)
_SNIFFED_BYTES = 1 << 16
_PAGE_BYTES = 4096


class KallsymsFile:
    def __init__(self, text: bytes) -> None:
        self._text, self._symbols = text, parse_kallsyms(text)
        if not len(self._symbols.starts):
            raise UnusableFile("has only zeros for addresses: copy it as root")

    def address_of(self, name: str) -> int | None:
        found = re.search(rb"^%b \S %b$" % (_HEX, re.escape(name.encode())), self._text, re.MULTILINE)
        return int(found[1], 16) if found else None

    def functions(self, kernel_shift: int = 0, with_modules: bool = True) -> SymbolTable:
        """`kernel_shift` moves all symbols but those of kernel modules."""
        starts, ends, names, in_module, _ = self._symbols
        starts, ends = (np.where(in_module, edges, moved(edges, kernel_shift)) for edges in (starts, ends))
        ends = ends if with_modules else np.where(in_module, starts, ends)
        return SymbolTable(starts, ends, lambda entry: names[entry].decode(errors="replace"))

    def module_functions(self, module: str, loaded_at: int) -> tuple[SymbolTable, int]:
        """A kernel module's symbols, and how far from them it lay when it was loaded there (0: no one knows where).

        A module starts on a page of its own, with its code.
        """
        starts, ends, names, _, _ = self._symbols
        entries = self._entries_by_module.get(f"[{module}]".encode(), [])
        shift = (loaded_at & -_PAGE_BYTES) - (starts.item(entries[0]) & -_PAGE_BYTES) if entries and loaded_at else 0
        table = SymbolTable(
            starts[entries], ends[entries], lambda entry: names[entries[entry]].decode(errors="replace")
        )
        return table, shift

    @cached_property
    def _entries_by_module(self) -> dict[bytes, list[int]]:
        found: dict[bytes, list[int]] = {}
        for entry in np.flatnonzero(self._symbols.in_module).tolist():
            found.setdefault(self._symbols.modules[entry], []).append(entry)
        return found


def read_text_table(path: Path) -> KallsymsFile | SymbolTable:
    """A kallsyms file, or a JIT map's table."""
    with path.open("rb") as file:
        text = file.read(_SNIFFED_BYTES).removeprefix(codecs.BOM_UTF8)
        if b"\0" not in text:
            text = (text + file.read()).replace(b"\r", b"\n")  # blank lines mean nothing
            if _NAMES_CODE.search(text):  # `b` and `d` are both sizes and types, so only these letters tell
                return KallsymsFile(text)
            if entries := _JIT_ENTRY.findall(text):
                starts, sizes = (np.array([int(entry[field], 16) for entry in entries], np.uint64) for field in (0, 1))
                return SymbolTable(starts, starts + sizes, lambda entry: entries[entry][2].decode(errors="replace"))
    raise UnusableFile("is not an ELF file, a kallsyms file or a JIT map" if text else "is empty")
