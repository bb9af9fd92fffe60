"""Frame tables. A raw frame is a location string; a processed one has a function, and perhaps an address in a lib.

Only the rows that samples use are looked into.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...core.arrays import Columns, distinct, where
from ...core.model import IDLE_CATEGORY, Array, FrameKind, Id, Mapping
from ..contract import Sink, Work
from ..json.values import function_line, indexes
from .locations import (
    LABELS,
    UNNAMED,
    Locations,
    Names,
    blank_frames,
    frame_columns,
    lib_mapping,
    parse_name,
    put_frames,
)
from .lookups import Job, Lookup, OpenLookup, among
from .outline import Entry

_FIRST_WITH_BARE_JS_NAMES = 4
_FIRST_WITH_CALL_ADDRESSES = 38

Describe = Callable[[Array, Names, Sink], Columns]
"""From rows of a frame table to the columns of `blank_frames`, `is_sound`, `idle` and `is_return`."""


class FrameTable:
    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self.pid: Id = entry.pid
        """None if threads of several processes share the table."""
        self._is_processed = bool(entry.find("funcTable"))
        category = ["category"] if IDLE_CATEGORY in entry.profile.categories else []
        columns = ["func", "address", "lib"] if self._is_processed else ["location"]
        self._lookups = {"frames": Lookup(entry.table("frameTable"), *columns, *category)}
        if self._is_processed:
            functions = entry.table("funcTable")
            file = "source" if "source" in functions else "fileName"
            self._lookups |= {
                "functions": Lookup(functions, "name", "isJS", "resource", file, "lineNumber", "columnNumber"),
                "resources": Lookup(entry.table("resourceTable"), "name", "lib"),
            }
            if file == "source":
                self._lookups["sources"] = Lookup(entry.table("sources"), "filename")

    def jobs(self, work: Work) -> list[Job]:
        return [job for lookup in self._lookups.values() for job in lookup.jobs(work)]

    def open(self) -> tuple[int, Describe]:
        """Its count of rows, with a blank last one."""
        tables = {name: lookup.open() for name, lookup in self._lookups.items()}
        return tables["frames"].size + 1, partial(self._describe, tables)

    def _describe(self, tables: dict[str, OpenLookup], rows: Array, names: Names, out: Sink) -> Columns:
        profile, own = self._entry.profile, tables["frames"].take(rows)
        frames = self._processed(own, tables, names, out) if self._is_processed else self._raw(own, names, out)
        # 1 for a frame of the category Idle, 0 for one of another, and -1 for one with none, which has its caller's.
        by_category = np.array([*(name == IDLE_CATEGORY for name in profile.categories), -1], np.int8)
        idle = by_category[indexes(own.get("category", np.full(len(rows), -1)), len(profile.categories))]
        has_returns = not self._is_processed or profile.processed_version < _FIRST_WITH_CALL_ADDRESSES
        return frames | {"idle": idle, "is_return": np.full(len(rows), has_returns)}

    def _raw(self, own: Columns, names: Names, out: Sink) -> Columns:
        strings = self._entry.strings
        texts = indexes(own["location"], len(strings))
        return Locations(self._entry.libs, self.pid).frames(strings, texts, names, out) | {"is_sound": texts >= 0}

    def _processed(self, own: Columns, tables: dict[str, OpenLookup], names: Names, out: Sink) -> Columns:
        function_rows, addresses = indexes(own["func"], tables["functions"].size), own["address"]
        frames, all_libs = (
            _functions(self._entry, tables["functions"].take(function_rows), tables, names, out),
            self._entry.libs,
        )
        of_function = frames.pop("lib")
        libs = indexes(own["lib"] if "lib" in self._lookups["frames"].table else of_function, len(all_libs))
        is_named, has_address = frames["name"] != 0, (addresses >= 0) & (addresses < 2.0**63)
        in_lib = (libs >= 0) & np.where(is_named, frames["kind"] != FrameKind.JS, has_address)
        libs[~in_lib] = -1
        used, places = among(libs, len(all_libs))
        mappings = [lib_mapping(all_libs[lib]) if lib >= 0 else Mapping(pid=self.pid) for lib in used.tolist()]
        np.copyto(frames["mapping"], out.mappings(mappings)[places], "unsafe", in_lib | ~is_named)
        np.copyto(frames["address"], np.where(has_address, addresses, 0), "unsafe", in_lib)
        frames["kind"][in_lib] = FrameKind.NATIVE
        return frames | {"is_sound": function_rows >= 0}


def _functions(entry: Entry, own: Columns, tables: dict[str, OpenLookup], names: Names, out: Sink) -> Columns:
    """Rows of the function table as frames, each with the `lib` of its resource."""
    strings, resources = entry.strings, tables["resources"].take(own["resource"])
    sources = tables.get("sources")
    files = sources.take(own["source"])["filename"] if sources else own["fileName"]
    texts, files, modules = (indexes(column, len(strings)) for column in (own["name"], files, resources["name"]))
    is_js = own["isJS"] == 1

    functions = blank_frames(len(texts))
    is_address, functions["address"] = strings.addresses(np.where(is_js, -1, texts))
    named, js = np.flatnonzero(~is_address), np.flatnonzero(is_js)
    firsts, places = distinct(texts[named])
    functions["name"][named] = names.add([name or UNNAMED for name in strings.texts(texts[named[firsts]])])[places]
    used, places = among(files[js], len(strings))
    modules[js] = np.where(np.array(list(map(bool, strings.texts(used))), bool)[places], files[js], modules[js])
    used, places = among(modules, len(strings))
    mappings = [Mapping(module) if module else Mapping() for module in strings.texts(used)]
    is_label = ~is_js & ~is_address & np.array([each == Mapping() for each in mappings])[places]
    functions["mapping"][:] = out.mappings([*mappings, LABELS])[np.where(is_label, -1, places)]
    functions["kind"][is_label], functions["kind"][js] = FrameKind.LABEL, FrameKind.JS
    positions = (own[key][js].astype(np.int64).clip(0) for key in ("lineNumber", "columnNumber"))
    functions["line"][js] = function_line(*positions)
    if entry.profile.processed_version < _FIRST_WITH_BARE_JS_NAMES:
        _split_off_locations(functions, js, strings.texts(texts[js]), names, out)
    return functions | {"lib": resources["lib"]}


def _split_off_locations(functions: Columns, rows: Array, texts: list[str], names: Names, out: Sink) -> None:
    parsed = frame_columns(list(map(parse_name, texts)), names, out)
    located = parsed["kind"] == FrameKind.JS
    put_frames(functions, rows[located], where(parsed, located))
