"""Named address ranges, and the text of `/proc/kallsyms`, `System.map` and `nm`."""

import re
import string
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.model import Array
from ..text.columns import MARGIN, Text

_NAME = re.compile(rb"[^\t\r\n]+")
_IS_TYPE = np.array([chr(byte) in string.ascii_letters + "?-" for byte in range(256)])
_LAST_SYMBOL_BYTES = 4096


def find_ranges(starts: Array, ends: Array, addresses: Array) -> Array:
    """The place of the range that holds each address, or -1. All are uint64, and `starts` rises."""
    if not len(starts):
        return np.full(len(addresses), -1)
    places = np.searchsorted(starts, addresses, "right") - 1
    return np.where(addresses < ends[places], places, -1)


def next_start(starts: Array, among: Array, otherwise: Array) -> Array:
    """For each start, the least of `among` that is above it."""
    among = np.sort(among)
    places = np.searchsorted(among, starts, "right")
    return np.where(places < len(among), among.take(places, mode="clip"), otherwise)


def alias_precedence(name: bytes, is_weak: bool, is_global: bool) -> tuple[int, ...]:
    """Which of several names for one address perf shows."""
    return not is_weak, is_global, len(name.lstrip(b"_")) - len(name), len(name)


class Kallsyms(NamedTuple):
    """Code symbols in order of address. A copy made without root has only zeros, and gives none."""

    starts: Array
    ends: Array
    names: Sequence[bytes]
    in_module: Array
    """Whether each is in a loadable module, and so does not move with the kernel."""
    modules: Sequence[bytes]
    """For those that are, its name in brackets."""


class _Names(Sequence[bytes]):
    """Names that stay in the text until they are asked for."""

    def __init__(self, text: bytes, offsets: Array) -> None:
        self._text, self._offsets = text, offsets

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, place: int) -> bytes:  # type: ignore[override]
        found = _NAME.match(self._text, self._offsets[place])
        return found[0] if found else b""


def parse_kallsyms(text: bytes) -> Kallsyms:
    """A symbol runs to the next one of any type. A kernel has some 200,000, so lines are read as columns."""
    columns = Text(text)
    data, text = columns.bytes, columns.data
    line_ends = np.flatnonzero(data[: columns.end + 1] == ord("\n"))[MARGIN:]
    lines = np.append(MARGIN, line_ends[:-1] + 1)
    addresses, spaces = columns.hex_integer(lines)
    valid = (spaces > lines) & (data[spaces] == ord(" ")) & (data[spaces + 2] == ord(" "))
    rows = np.flatnonzero(valid & _IS_TYPE[data[spaces + 1]] & (data[spaces + 3] > ord(" ")))
    addresses = addresses[rows]
    types, name_offsets = data[spaces[rows] + 1], spaces[rows] + 3
    tabs = np.flatnonzero(data == ord("\t"))
    brackets, module_offsets = tabs[data[tabs + 1] == ord("[")] + 1, np.zeros(len(lines), np.int64)
    module_offsets[np.searchsorted(line_ends, brackets)] = brackets

    code = np.flatnonzero(np.isin(types, list(b"tTwW")) & addresses.any())
    code = code[np.argsort(addresses[code], kind="stable")]
    starts, firsts, counts = np.unique(addresses[code], return_index=True, return_counts=True)
    kept, names = code[firsts], _Names(text, name_offsets)
    for place in np.flatnonzero(counts > 1).tolist():
        kept[place] = max(
            code[firsts[place] : firsts[place] + counts[place]].tolist(),
            key=lambda each: alias_precedence(names[each], int(types[each]) in b"wW", types[each] == ord("T")),
        )
    ends = next_start(starts, addresses, starts + np.uint64(_LAST_SYMBOL_BYTES))
    module_offsets = module_offsets[rows[kept]]
    return Kallsyms(starts, ends, _Names(text, name_offsets[kept]), module_offsets > 0, _Names(text, module_offsets))
