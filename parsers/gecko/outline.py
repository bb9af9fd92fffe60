"""The processes and threads of a JSON profile, and where their tables lie."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec

from ...core.model import MAX_TIME_NS, Id, Thread, Track
from ..contract import Sink
from ..json.layout import Extent, Held, Members
from ..json.values import UNREADABLE, Document, as_array, as_object, as_text, identifier, natural, numbers
from ..source import Source
from .lookups import Unbroken
from .strings import Strings, read_strings
from .tables import Table

_STRING_INDEX_FORMATS = ("unique-string", "flow-id", "terminating-flow-id")


class Sheet(Document):
    """The file's JSON, or a child's profile that old versions wrap in a string inside it."""

    def __init__(self, source: Source, origin: int, path: tuple[Extent, ...] = ()) -> None:
        super().__init__(source, origin)
        self.path = path
        """The strings that it lies in, outermost first."""
        self.base = sum(string.start for string in path)
        """Added to an offset, gives one that lies inside those strings in the file."""
        self._tables: dict[Extent | None, Table] = {}
        self._string_tables: dict[Extent | None, Unbroken] = {}

    def table(self, table: Extent | None) -> Table:
        if table not in self._tables:
            self._tables[table] = Table(self, table)
        return self._tables[table]

    def string_table(self, table: Extent | None) -> Unbroken:
        if table not in self._string_tables:
            self._string_tables[table] = Unbroken(self, table, partial(read_strings, self))
        return self._string_tables[table]

    def unwrap(self, string: Extent) -> "Sheet":
        data = as_text(self.value(string)).strip().encode()
        return Sheet(Held(self.source.name, self.source.path, len(data), data), 0, (*self.path, string))


@lru_cache(maxsize=2)
def load_strings(sheet: Sheet, table: Extent | None) -> Strings:
    return Strings(sheet.string_table(table))


class CounterTable(NamedTuple):
    name: str
    category: str
    pid: Any
    table: Table


@dataclass(eq=False)
class Profile:
    """One process of a raw profile, or all of a processed one."""

    sheet: Sheet
    members: Members
    meta: dict[str, Any]
    shift_ns: int
    pid: Id
    """Its first thread's; failing that, its place among the profiles."""

    def __post_init__(self) -> None:
        # All that takes a walk is found at once, while the layout still remembers the brackets of this process.
        sheet = self.sheet
        self.shared = sheet.members(self.members.get("shared"))
        counters = (each for each in sheet.items(self.members.get("counters")) if each.whole)
        self.counters = [_counter(sheet, sheet.members(counter)) for counter in counters]
        if len(logs := sheet.members(self.members.get("profilingLog"))) == 1:
            self.pid = identifier(next(iter(logs)))  # only its log tells the pid of a process with no threads
        self.categories = [as_text(as_object(each).get("name")) for each in as_array(self.meta.get("categories"))]
        self.is_from_perf = "(perf version" in as_text(self.meta.get("product"))
        """Whether samply converted it from a perf.data."""
        self.cpu_unit = as_text(as_object(self.meta.get("sampleUnits")).get("threadCPUDelta"))
        self.processed_version = natural(self.meta.get("preprocessedProfileVersion"), 0)
        self.string_keys = {
            as_text(schema.get("name")): keys
            for schema in map(as_object, as_array(self.meta.get("markerSchema")))
            if (keys := _string_keys(schema))
        }
        """For each type of marker, the keys of its payload that hold an index into the strings."""
        # The schemas take 100 kB of memory, and each process has its own.
        self.meta = {key: value for key, value in self.meta.items() if not isinstance(value, list | dict)}


def _counter(sheet: Sheet, members: Members) -> CounterTable:
    holder = members
    if groups := members.get("sample_groups") or members.get("sampleGroups"):
        holder = sheet.members(next(sheet.items(groups), groups))
    name, category, pid = (sheet.value(members.get(key)) for key in ("name", "category", "pid"))
    return CounterTable(as_text(name), as_text(category), pid, sheet.table(holder.get("samples")))


def _string_keys(schema: dict[str, Any]) -> list[str]:
    fields = map(as_object, as_array(schema.get("fields", schema.get("data"))))
    return [as_text(each.get("key")) for each in fields if each.get("format") in _STRING_INDEX_FORMATS]


@dataclass(eq=False)
class Entry:
    """One of `threads`."""

    profile: Profile
    members: Members
    pid: Id = None
    track: int = 0
    event: str = "samples"
    """The name of its samples."""

    def __post_init__(self) -> None:
        # Found at once, while the layout still remembers the brackets of this thread.
        self.samples, self.markers = self.table("samples"), self.table("markers")
        for key in () if self.samples.is_empty else ("stackTable", "frameTable", "funcTable", "resourceTable"):
            self.table(key)
        keys = ("pid", "tid", "name", "processName", "processType")
        self.identity = [self.profile.sheet.value(self.members.get(key)) for key in keys]

    def find(self, key: str) -> Extent | None:
        """Versions keep a table in the thread, in `shared` or at the top."""
        found = self.members.get(key) or self.profile.shared.get(key) or self.profile.members.get(key)
        return found if found and found.whole else None

    def table(self, key: str) -> Table:
        return self.profile.sheet.table(self.find(key))

    @property
    def string_table(self) -> Extent | None:
        return self.find("stringTable") or self.find("stringArray")

    @property
    def strings(self) -> Strings:
        return load_strings(self.profile.sheet, self.string_table)

    @property
    def libs(self) -> list[dict[str, Any]]:
        return _load_libs(self.profile.sheet, self.find("libs"))

    @property
    def weight_type(self) -> str:
        return as_text(self.profile.sheet.value(self.samples.members.get("weightType")), "samples")

    @property
    def has_events(self) -> bool:
        return self.has_sample_objects or not (self.samples.is_empty and self.markers.is_empty)

    @property
    def has_sample_objects(self) -> bool:
        return "samples" in self.members and self.profile.sheet.first_byte(self.members["samples"].start) == "["


@lru_cache(maxsize=2)
def _load_libs(sheet: Sheet, table: Extent | None) -> list[dict[str, Any]]:
    libs = sheet.value(table)
    if isinstance(libs, str):
        try:
            libs = msgspec.json.decode(libs)
        except (ValueError, RecursionError):
            sheet.damage.add((UNREADABLE, table.start if table else 0, 1))
    return list(map(as_object, as_array(libs)))


def find_threads(file: Sheet, top: Members) -> tuple[list[Profile], list[Entry]]:
    """Every profile, the top one first, and the threads that are whole enough to read."""
    if "profile" in top and "threads" not in top:  # saved by the old DevTools
        top = file.members(top["profile"])
    profiles: list[Profile] = []
    entries: list[Entry] = []
    waiting: list[tuple[Sheet, Iterable[Members]]] = [(file, [top])]
    for sheet, members in ((owner, each) for owner, children in waiting for each in children):
        meta = as_object(sheet.value(members.get("meta")))
        profile = Profile(sheet, members, meta, _shift(meta, profiles[0].meta) if profiles else 0, len(profiles))
        profiles.append(profile)
        if "profileJSON" in members and ("symbolicationTable" in members or "format" not in members):
            entries.append(Entry(profile, {"samples": members["profileJSON"]}))
        for thread in sheet.items(members.get("threads")):
            if sheet.first_byte(thread.start) == '"':
                child = sheet.unwrap(thread)
                waiting.append((child, [child.members(Extent(0, child.source.size))]))
                continue
            entry = Entry(profile, sheet.members(thread))
            if entry.has_sample_objects or (thread.whole and entry.string_table):
                entries.append(entry)
            elif thread.whole and all(value.whole for value in members.values()):
                sheet.damage.add((UNREADABLE, thread.start, 1))
        waiting.append((sheet, map(sheet.members, sheet.items(members.get("processes")))))
    return profiles, entries


def _shift(meta: dict[str, Any], top: dict[str, Any]) -> int:
    own, first = numbers([meta.get("startTime"), top.get("startTime")]).tolist()
    shift = (own - first) * 1e6
    return round(shift) if abs(shift) < MAX_TIME_NS else 0


def name_threads(profiles: list[Profile], entries: list[Entry], out: Sink) -> None:
    """Gives each entry its pid and track. Ids may be missing or repeated, yet each entry is a thread of its own."""
    seen: Counter[tuple[Id, Id]] = Counter()
    identified: set[Profile] = set()
    process_names: dict[Id, str] = {}
    process_types: dict[Id, str] = {}
    threads, names = [], []
    for place, entry in enumerate(entries):
        profile = entry.profile
        pid, tid, name, process_name, process_type = entry.identity
        entry.pid = profile.pid if pid is None else identifier(pid)
        if profile not in identified:
            identified.add(profile)
            profile.pid = entry.pid
        ids = entry.pid, place if tid is None else identifier(tid)
        threads.append(Thread(*ids, seen[ids]))
        seen[ids] += 1
        names.append(as_text(name, "main" if entry.has_sample_objects else ""))
        for known, text in ((process_names, process_name), (process_types, process_type)):
            if text:
                known.setdefault(entry.pid, as_text(text))
    thread_ids = out.threads(threads).tolist()
    out.list_threads(thread_ids)
    for entry, track in zip(entries, out.tracks(list(map(Track, thread_ids))).tolist(), strict=True):
        entry.track = track
    for thread, name in zip(thread_ids, names, strict=True):
        out.describe(thread, name=name)
    for pid, name in (process_types | process_names).items():
        out.describe(out.thread(Thread(pid)), name=name)
