"""Frame tables. A raw frame is a location string; a processed one has a function, and perhaps an address in a lib."""

from collections.abc import Iterable, Iterator

import numpy as np

from ...core.arrays import Columns, distinct, take
from ...core.model import IDLE_CATEGORY, Array, FrameKind, Id, Mapping
from ..contract import Sink, Stash
from ..json.values import function_line, indexes
from .locations import LABELS, UNNAMED, Locations, blank_frames, lib_mapping, parse_name, put_frames
from .outline import Entry
from .tables import Rows

_FIRST_WITH_BARE_JS_NAMES = 4
_FIRST_WITH_CALL_ADDRESSES = 38


def has_return_addresses(entry: Entry) -> bool:
    return not entry.find("funcTable") or entry.profile.processed_version < _FIRST_WITH_CALL_ADDRESSES


def read_frames(entries: list[Entry], out: Sink) -> Stash:
    """The frame table that these threads share: the columns of `blank_frames`, `is_sound` and `idle`, `_ended`."""
    entry = entries[0]
    pid = entry.pid if all(each.pid == entry.pid for each in entries) else None
    parts = (_processed_frames if entry.find("funcTable") else _raw_frames)(entry, pid, out)
    return out.stash(_ended(parts, is_sound=np.array([False]), idle=np.zeros(1, np.int8)))


def _ended(parts: Iterable[Columns], **others: Array) -> Columns:
    """One table, with a blank last row for the index -1."""
    tables = [*parts, blank_frames(1) | others]
    return {name: np.concatenate([table.pop(name) for table in tables]) for name in list(tables[-1])}


def _raw_frames(entry: Entry, pid: Id, out: Sink) -> Iterator[Columns]:
    strings, locations = entry.strings, Locations(entry.libs, pid)
    for rows in entry.table("frameTable").unbroken("location", *_category_column(entry)):
        texts = indexes(rows.numbers("location"), len(strings))
        firsts, places = distinct(texts)
        frames = take(locations.frames(strings, texts[firsts], out), places)
        yield frames | {"is_sound": texts >= 0, "idle": _idleness(entry, rows)}


def _processed_frames(entry: Entry, pid: Id, out: Sink) -> Iterator[Columns]:
    functions = _ended(_functions(entry, out), lib=np.array([-1], np.int32))
    table, all_libs = entry.table("frameTable"), entry.libs
    for rows in table.unbroken("func", "address", "lib", *_category_column(entry)):
        function_rows, addresses = indexes(rows.numbers("func"), len(functions["lib"]) - 1), rows.numbers("address")
        frames = take(functions, function_rows)
        libs = indexes(rows.numbers("lib"), len(all_libs)) if "lib" in table else frames["lib"].astype(np.int64)
        is_named, has_address = frames["name"] != 0, (addresses >= 0) & (addresses < 2.0**63)
        in_lib = (libs >= 0) & np.where(is_named, frames["kind"] != FrameKind.JS, has_address)
        libs[~in_lib] = -1
        firsts, places = distinct(libs)
        mappings = [lib_mapping(all_libs[lib]) if lib >= 0 else Mapping(pid=pid) for lib in libs[firsts].tolist()]
        np.copyto(frames["mapping"], out.mappings(mappings)[places], "unsafe", in_lib | ~is_named)
        np.copyto(frames["address"], np.where(has_address, addresses, 0), "unsafe", in_lib)
        frames["kind"][in_lib] = FrameKind.NATIVE
        yield frames | {"is_sound": function_rows >= 0, "idle": _idleness(entry, rows)}


def _category_column(entry: Entry) -> list[str]:
    return ["category"] if IDLE_CATEGORY in entry.profile.categories else []


def _idleness(entry: Entry, rows: Rows) -> Array:
    """1 for a frame of the category Idle, 0 for one of another, and -1 for one with none, which has its caller's."""
    names = entry.profile.categories
    by_category = np.array([*(name == IDLE_CATEGORY for name in names), -1], np.int8)
    found: Array = by_category[indexes(rows.numbers("category"), len(names))]
    return found


def _functions(entry: Entry, out: Sink) -> Iterator[Columns]:
    """The rows of the function table as frames, each with its `lib` or -1."""
    strings, table, resource_table = entry.strings, entry.table("funcTable"), entry.table("resourceTable")
    resource_names, resource_libs = (np.append(column, np.nan) for column in resource_table.load("name", "lib"))
    source_files = np.append(entry.table("sources").load("filename")[0] if "source" in table else [], np.nan)
    file_key = "source" if "source" in table else "fileName"
    for rows in table.unbroken("name", "isJS", "resource", file_key, "lineNumber", "columnNumber"):
        files, resources = rows.numbers(file_key), indexes(rows.numbers("resource"), len(resource_names))
        if file_key == "source":
            files = source_files[indexes(files, len(source_files))]
        names, files, modules = (
            indexes(column, len(strings)) for column in (rows.numbers("name"), files, resource_names[resources])
        )
        is_js = rows.numbers("isJS") == 1

        functions = blank_frames(rows.size)
        is_address, functions["address"] = strings.addresses(np.where(is_js, -1, names))
        functions["name"][~is_address] = out.strings([name or UNNAMED for name in strings.texts(names[~is_address])])
        modules = np.where(is_js & (strings.lengths(files) > 0), files, modules)
        firsts, places = distinct(modules)
        mappings = [Mapping(module) if module else Mapping() for module in strings.texts(modules[firsts])]
        is_label = ~is_js & ~is_address & (strings.lengths(modules) == 0)
        functions["mapping"][:] = out.mappings([*mappings, LABELS])[np.where(is_label, -1, places)]
        functions["kind"][is_label], functions["kind"][is_js] = FrameKind.LABEL, FrameKind.JS
        positions = (indexes(rows.numbers(key)[is_js], 1 << 31).clip(0) for key in ("lineNumber", "columnNumber"))
        functions["line"][is_js] = function_line(*positions)
        if entry.profile.processed_version < _FIRST_WITH_BARE_JS_NAMES:
            _split_off_locations(functions, np.flatnonzero(is_js), strings.texts(names[is_js]), out)
        yield functions | {"lib": indexes(resource_libs[resources], len(entry.libs)).astype(np.int32)}


def _split_off_locations(functions: Columns, rows: Array, names: list[str], out: Sink) -> None:
    parsed = list(map(parse_name, names))
    located = [place for place, frame in enumerate(parsed) if frame.kind == FrameKind.JS]
    put_frames(functions, rows[located], [parsed[place] for place in located], out)
