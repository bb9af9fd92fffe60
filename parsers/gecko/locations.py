"""What a frame's location string says: an address, a native function, a JS function or a label."""

import re
from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from ...core.arrays import Columns, distinct, take
from ...core.model import Array, FrameKind, Id, Mapping
from ..common.symbol_tables import find_ranges
from ..contract import Sink
from ..json.values import as_text, function_line, natural
from .lookups import among
from .strings import Strings

LABELS = Mapping("[label]")
UNNAMED = "(unnamed)"

_OFFSET_IN_FILE = re.compile(r"(.+)@(0x[0-9a-fA-F]{1,16})")
_NATIVE = re.compile(r"(?:non-virtual thunk to )?(.*) \(in ([^)]*)\)(?: \+ \d+| \(.*:.*\))?", re.DOTALL)
_JS = re.compile(r"(.*) \((.+?):(\d{1,18})(?::(\d{1,18}))?\)(?:\[\d+\])?", re.DOTALL)
_JS_URL = re.compile(r"(\w[\w+.-]*+://.*?)(?::\d++){0,2}(?:\[\d++\])?", re.DOTALL)
_JS_FILE = re.compile(r"(\S+?)(?::\d++){1,2}(?:\[\d++\])?")
_ENDS_OF_JS_FILE = tuple("]0123456789")
_MAX_MATCH_STEPS = 1 << 22

Frame = tuple[str, Mapping, int, int, int]
"""Its name, which is empty where symbols must supply it; its mapping, kind, address and line."""
_COLUMNS = {"name": np.uint32, "mapping": np.uint32, "kind": np.uint8, "address": np.uint64, "line": np.uint64}
_NATIVE_KIND, _JS_KIND, _LABEL_KIND = map(int, (FrameKind.NATIVE, FrameKind.JS, FrameKind.LABEL))


class Names:
    """Numbers the names of frames from 1, so that those of many tables get their string ids in one call."""

    def __init__(self) -> None:
        self.texts: list[str] = []

    def add(self, texts: Sequence[str]) -> Array:
        self.texts += texts
        return np.arange(len(self.texts) - len(texts), len(self.texts)) + 1


def blank_frames(count: int) -> Columns:
    """The fields of `Frame` as columns, with a number from `Names` and the id of the mapping."""
    return {name: np.zeros(count, dtype) for name, dtype in _COLUMNS.items()}


def frame_columns(frames: list[Frame], names: Names, out: Sink) -> Columns:
    if not frames:
        return blank_frames(0)
    texts, mappings, *numbers = zip(*frames, strict=True)
    columns = names.add(texts), out.mappings(mappings), *(np.array(array("Q", values)) for values in numbers)
    return dict(zip(_COLUMNS, columns, strict=True))


def put_frames(table: Columns, rows: Array, frames: Columns) -> None:
    for name, values in frames.items():
        table[name][rows] = values


def frame_ids(frames: Columns, is_return: Array, names: Names, out: Sink) -> Array:
    """A return address lies after its call."""
    addresses = frames["address"] - (is_return & (frames["address"] > 0))
    strings = np.append(0, out.strings(names.texts)).take(frames["name"])
    return out.frames(strings, frames["mapping"], frames["kind"], addresses, frames["line"])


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
        bounds = ((natural(lib.get("start")), natural(lib.get("end")), lib) for lib in libs)
        self._libs = sorted((each for each in bounds if each[0] >= 0 and each[1] >= 0), key=itemgetter(0))
        self._starts, self._ends = (np.array([each[place] for each in self._libs], np.uint64) for place in (0, 1))

    def frames(self, strings: Strings, indexes: Array, names: Names, out: Sink) -> Columns:
        frames = blank_frames(len(indexes))
        is_address, frames["address"] = strings.addresses(indexes)
        libs = find_ranges(self._starts, self._ends, frames["address"][is_address])
        used, places = among(libs, len(self._libs))
        frames["mapping"][is_address] = out.mappings(list(map(self._mapping, used.tolist()))).take(places)
        rows = np.flatnonzero(~is_address)
        firsts, places = distinct(indexes.take(rows))
        texts = strings.texts(indexes.take(rows.take(firsts)))
        parsed = [self._parse_offset(text) if "@0x" in text else parse_name(text) for text in texts]
        put_frames(frames, rows, take(frame_columns(parsed, names, out), places))
        return frames

    def _parse_offset(self, text: str) -> Frame:
        if found := _OFFSET_IN_FILE.fullmatch(text):
            mapping = self._nowhere if found[1] == "???" else lib_mapping({"name": found[1]})
            return "", mapping, _NATIVE_KIND, int(found[2], 16), 0
        return parse_name(text)

    def _mapping(self, place: int) -> Mapping:
        if place < 0:
            return self._nowhere
        start, _, lib = self._libs[place]
        return lib_mapping(lib, max(start - natural(lib.get("offset"), 0), -(1 << 63)))


def parse_name(text: str) -> Frame:
    # The patterns try each opening bracket in turn, and a data: URL can hold thousands.
    if " (" in text and text.count(" (") * len(text) < _MAX_MATCH_STEPS:
        if " (in " in text and (found := _NATIVE.fullmatch(text)):
            return found[1] or UNNAMED, _module(found[2] or "[unknown]"), _NATIVE_KIND, 0, 0
        if found := _JS.fullmatch(text):
            line = function_line(int(found[3]), int(found[4] or 0))
            return found[1] or UNNAMED, _module(_script(found[2])), _JS_KIND, 0, line
    found = _JS_URL.fullmatch(text) if "://" in text else None
    if found or (text.endswith(_ENDS_OF_JS_FILE) and (found := _JS_FILE.fullmatch(text))):
        return f"(root scope) {_script(found[1])}", _module(_script(found[1])), _JS_KIND, 0, 0
    return text or UNNAMED, LABELS, _LABEL_KIND, 0, 0


@lru_cache(maxsize=1 << 8)
def _module(name: str) -> Mapping:
    return Mapping(name)


def _script(chain: str) -> str:
    """A script that another loaded is written `loader -> script`."""
    return chain.rpartition(" -> ")[2]
