"""What a frame's location string says: an address, a native function, a JS function or a label."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Columns, unique
from ...core.model import Array, FrameKind, Id, Mapping
from ...core.numbering import integers
from ..common.symbol_tables import find_ranges
from ..contract import Sink
from ..json.values import as_text, function_line, natural
from .strings import Strings

LABELS = Mapping("[label]")
UNNAMED = "(unnamed)"

_OFFSET_IN_FILE = re.compile(r"(.+)@(0x[0-9a-fA-F]{1,16})")
_NATIVE = re.compile(r"(?:non-virtual thunk to )?(.*) \(in ([^)]*)\)(?: \+ \d+| \(.*:.*\))?", re.DOTALL)
_JS = re.compile(r"(.*) \((.+?):(\d{1,18})(?::(\d{1,18}))?\)(?:\[\d+\])?", re.DOTALL)
_JS_URL = re.compile(r"(\w[\w+.-]*+://.*?)(?::\d++){0,2}(?:\[\d++\])?", re.DOTALL)
_JS_FILE = re.compile(r"(\S+?)(?::\d++){1,2}(?:\[\d++\])?")
_MAX_MATCH_STEPS = 1 << 22


class Frame(NamedTuple):
    name: str
    """Empty where symbols must supply it."""
    mapping: Mapping
    kind: int = FrameKind.NATIVE
    address: int = 0
    line: int = 0


def blank_frames(count: int) -> Columns:
    """The fields of `Frame` as columns, with ids for the name and the mapping."""
    types = np.uint32, np.uint32, np.uint8, np.uint64, np.uint64
    return {name: np.zeros(count, dtype) for name, dtype in zip(Frame._fields, types, strict=True)}


def put_frames(table: Columns, rows: Array, frames: list[Frame], out: Sink) -> None:
    if frames:
        names, mappings, kinds, addresses, lines = zip(*frames, strict=True)
        columns = out.strings(names), out.mappings(mappings), integers(kinds), np.array(addresses, np.uint64), lines
        for name, values in zip(Frame._fields, columns, strict=True):
            table[name][rows] = values


def frame_ids(frames: Columns, is_return: Array, out: Sink) -> Array:
    """A return address lies after its call."""
    addresses = frames["address"] - (is_return & (frames["address"] > 0))
    return out.frames(frames["name"], frames["mapping"], frames["kind"], addresses, frames["line"])


def lib_mapping(lib: dict[str, Any], bias: int = 0) -> Mapping:
    name = as_text(lib.get("name"))
    build_id = as_text(lib.get("codeId")).lower()
    build_id = build_id if re.fullmatch(r"(?:[0-9a-f]{2})+", build_id) else ""
    return Mapping(_base_name(name), as_text(lib.get("path")) or name, build_id, None, bias, "relative")


def _base_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2] or "[unknown]"


class Locations:
    """Parses the location strings of one process."""

    def __init__(self, libs: Iterable[dict[str, Any]], pid: Id) -> None:
        self._nowhere = Mapping(pid=pid)
        libs = [lib | {key: natural(lib.get(key)) for key in ("start", "end")} for lib in libs]
        placed = [lib for lib in libs if lib["start"] >= 0 and lib["end"] >= 0]
        self._libs = sorted(placed, key=lambda lib: lib["start"])
        self._starts, self._ends = (np.array([lib[key] for lib in self._libs], np.uint64) for key in ("start", "end"))

    def frames(self, strings: Strings, indexes: Array, out: Sink) -> Columns:
        frames = blank_frames(len(indexes))
        is_address, frames["address"] = strings.addresses(indexes)
        libs = find_ranges(self._starts, self._ends, frames["address"][is_address])
        used = unique(libs)
        mappings = np.zeros(len(self._libs) + 1, np.uint32)
        mappings[used] = out.mappings(list(map(self._mapping, used.tolist())))
        frames["mapping"][is_address] = mappings[libs]
        rows = np.flatnonzero(~is_address)
        put_frames(frames, rows, list(map(self._parse, strings.texts(indexes[rows]))), out)
        return frames

    def _parse(self, text: str) -> Frame:
        if "@0x" in text and (found := _OFFSET_IN_FILE.fullmatch(text)):
            mapping = self._nowhere if found[1] == "???" else lib_mapping({"name": found[1]})
            return Frame("", mapping, address=int(found[2], 16))
        return parse_name(text)

    def _mapping(self, place: int) -> Mapping:
        if place < 0:
            return self._nowhere
        lib = self._libs[place]
        offset = natural(lib.get("offset"), 0)
        return lib_mapping(lib, max(lib["start"] - offset, -(1 << 63)))


def parse_name(text: str) -> Frame:
    # The patterns try each opening bracket in turn, and a data: URL can hold thousands.
    if " (" in text and text.count(" (") * len(text) < _MAX_MATCH_STEPS:
        if " (in " in text and (found := _NATIVE.fullmatch(text)):
            return Frame(found[1] or UNNAMED, _module(found[2] or "[unknown]"))
        if found := _JS.fullmatch(text):
            line = function_line(int(found[3]), int(found[4] or 0))
            return Frame(found[1] or UNNAMED, _module(_script(found[2])), FrameKind.JS, line=line)
    if ":" in text and (found := _JS_URL.fullmatch(text) or _JS_FILE.fullmatch(text)):
        return Frame(f"(root scope) {_script(found[1])}", _module(_script(found[1])), FrameKind.JS)
    return Frame(text or UNNAMED, LABELS, FrameKind.LABEL)


@lru_cache(maxsize=1 << 8)
def _module(name: str) -> Mapping:
    return Mapping(name)


def _script(chain: str) -> str:
    """A script that another loaded is written `loader -> script`."""
    return chain.rpartition(" -> ")[2]
