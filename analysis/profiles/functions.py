"""The functions that call trees and tables of samples are made of."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ...core.arrays import distinct, run_numbers, run_starts, scramble
from ...core.columns import sort_order
from ...core.errors import TraceError
from ...core.model import Array, FrameKind
from ...core.progress import checkpoint
from ...index.reading.store import Index
from ..scope.filter_syntax import Term
from ..symbols.demangling import demangled, look_alikes
from ..symbols.files import FILELESS
from .packed_names import PackedNames

if TYPE_CHECKING:
    from ..symbols.naming import Naming

UNKNOWN = "[unknown]"
ROOT = "(all)"

_FRAMES_AT_ONCE = 1 << 17

Key: TypeAlias = tuple[str, str, int]
"""A function's symbol, module and line: unlike its id, they are the same in every index of a trace."""


@dataclass(frozen=True, eq=False)
class Functions:
    """Columns by function id. Id 0 is `ROOT`, the caller of everything; the others are in order of `Key`."""

    symbols: PackedNames
    """Names as they were found, perhaps mangled."""
    module: Array
    module_names: list[str]
    """Module 0 has no name: it is that of the root and of spans."""
    kind: Array
    line: Array
    """The upper 32 bits are a JS function's column."""
    address: Array
    """The value of the function's symbol, or 0. Of several copies, the highest that has a frame."""

    def __len__(self) -> int:
        return len(self.symbols)

    @cached_property
    def has_modules(self) -> bool:
        return any(name not in ("", UNKNOWN) for name in self.module_names)

    def name(self, id: int) -> str:
        return demangled(self.symbols[id])

    def names(self, ids: Array) -> list[str]:
        return list(map(self.name, ids.tolist()))

    def module_of(self, id: int) -> str:
        return self.module_names[int(self.module[id])]

    def label(self, id: int) -> str:
        return label(self.name(id), self.module_of(id))

    def place(self, id: int) -> str:
        """Its module and line, as far as they are known."""
        module, line = self.module_of(id), self.line_of(id)
        return "" if module == UNKNOWN else f"{module}:{line}" if line else module

    def line_of(self, id: int) -> int:
        return int(self.line[id]) & 0xFFFFFFFF

    def column_of(self, id: int) -> int:
        return int(self.line[id]) >> 32

    def key(self, id: int) -> Key:
        return self.symbols[id], self.module_of(id), self.line.item(id)

    @cached_property
    def id_of(self) -> Callable[[Key], int]:
        """0 if there is none with that key."""

        @lru_cache(1 << 13)
        def search(key: Key) -> int:
            id = bisect_left(range(len(self)), key, lo=1, key=self.key)
            return id if id < len(self) and self.key(id) == key else 0

        return search

    def with_symbol(self, symbol: str) -> range:
        return range(bisect_left(self.symbols, symbol, 1), bisect_right(self.symbols, symbol, 1))

    def named(self, text: str) -> Array:
        """A mask of the functions with this name, label or symbol; or else, of those in a module of this name.

        Parameters may be left out.
        """
        # A mangled name holds its last word as it is, which saves demangling nearly all of the others.
        word = text.partition("(")[0].partition("<")[0].rpartition("::")[2].lstrip("~")
        if not (word.isidentifier() and word.isascii()) or "std::" in text or word.startswith("operator"):
            word = UNKNOWN if text.startswith(UNKNOWN) else ""
        mask = np.zeros(len(self), bool)
        for id, symbol in enumerate(self.symbols):
            if id and (symbol == text or word in symbol):
                checkpoint(id / len(self))
                name = self.label(id)
                mask[id] = text in (symbol, name) or (name.startswith(text + "(") and self.module[id])
        if text and text in self.module_names and not mask.any():
            mask = self.module == self.module_names.index(text)
        return mask

    def holding(self, text: str) -> Array:
        """A mask of the functions whose labels hold this text, which matches either case if it has no capitals."""
        test, mask = Term("name", ":", text).text_test(), np.zeros(len(self), bool)
        for id in range(1, len(self)):
            checkpoint(id / len(self))
            mask[id] = bool(test(self.label(id)))
        return mask

    def require(self, text: str) -> Array:
        """`named`, for a name that a user typed."""
        if not (mask := self.named(text)).any():
            near = [id for id, symbol in enumerate(self.symbols) if id and text.lower() in symbol.lower()]
            hint = f"; did you mean {self.name(min(near, key=lambda id: len(self.symbols[id])))!r}?" if near else ""
            raise TraceError(f"nothing here is named {text!r}{hint}")
        return mask


def label(name: str, module: str) -> str:
    """A function's name, made to say something where no module is shown beside it."""
    return f"{UNKNOWN} in {module}" if name == UNKNOWN and module not in ("", UNKNOWN) else name


def functions_of_labels(labels: Iterable[str]) -> tuple[Functions, Array]:
    """Spans or modules as functions, and each label's function."""
    names = PackedNames.of(chain([ROOT], labels))
    of_label = names.take(np.s_[1:]).ranks() + 1
    models = np.zeros(of_label.max(initial=0) + 1, np.int32)
    models[of_label] = np.arange(1, len(names), dtype=np.int32)
    zeros, kinds = (np.broadcast_to(np.int32(value), len(models)) for value in (0, FrameKind.LABEL))
    return Functions(names.take(models), zeros, [""], kinds, zeros, zeros), of_label


def _models(index: Index, naming: "Naming") -> tuple[Array, Array]:
    """Frames that stand for the others that differ only in their address; and each frame's place among them, from 1."""
    models, places, count = [np.zeros(0, np.int64)], np.zeros(len(index.frames), np.int32), 1
    for first in range(1, len(places), _FRAMES_AT_ONCE):
        rows = slice(first, first + _FRAMES_AT_ONCE)
        name, mapping, line = (index.frames[column][rows].astype(np.int64) for column in ("name", "mapping", "line"))
        names = scramble(naming.symbol[rows].astype(np.int64) << 32 | name).view(np.int64)
        firsts, alike = distinct(scramble(names ^ mapping).view(np.int64) ^ line)
        models.append(firsts + first)
        places[rows] = alike + count
        count += len(firsts)
        index.release_pages()
    return np.concatenate(models), places


def functions_of_frames(index: Index, naming: "Naming") -> tuple[Functions, Array]:
    """The functions, and each frame's."""
    models, places_of_frames = _models(index, naming)
    frames, mappings = index.frames[models], index.catalog.mappings
    module_names = sorted({"", *(each.module for each in mappings), *filter(None, naming.homes)})
    module_ids = {name: id for id, name in enumerate(module_names)}
    module = np.array([module_ids[each.module] for each in mappings])[frames["mapping"]]
    symbol = naming.symbol[models]
    home = np.array([*(module_ids[name or ""] for name in naming.homes), 0])[symbol]
    module = np.where((home > 0) & np.isin(module, [module_ids.get(name, -1) for name in FILELESS]), home, module)

    given_names, places = np.unique(frames["name"], return_inverse=True)
    texts = [each.name for each in naming.symbols] + [text or UNKNOWN for text in index.strings(given_names)]
    alike = look_alikes(texts)
    named, of_text = functions_of_labels(map(alike.get, texts, texts))
    name = of_text[np.where(symbol < 0, places + len(naming.symbols), symbol)]

    line = frames["line"].astype(np.int64)
    order = np.arange(len(frames))[sort_order(name, module, line)]
    starts = run_starts(name[order], module[order], line[order])
    of_model = np.zeros(len(frames) + 1, np.int32)
    of_model[order + 1] = run_numbers(starts, len(order), first=1)
    firsts = order[starts]
    kinds = frames["kind"][firsts]
    addresses = np.array([*(each.start for each in naming.symbols), 0], np.uint64)

    def with_root(values: Array, root: int = 0) -> Array:
        return np.insert(values, 0, root)

    functions = Functions(
        named.symbols.take(with_root(name[firsts])),
        with_root(module[firsts].astype(np.int32)),
        module_names,
        with_root(np.where(kinds == FrameKind.LINK, np.uint32(FrameKind.NATIVE), kinds), FrameKind.LABEL),
        with_root(line[firsts]),
        with_root(np.maximum.reduceat(addresses[symbol[order]], starts)),
    )
    return functions, of_model[places_of_frames]
