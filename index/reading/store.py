"""Reading an index. Opening one maps the file and decodes its header; all else is touched when it is needed."""

import fcntl
import mmap
import os
import resource
import weakref
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from copy import copy
from functools import cached_property, lru_cache, partial, wraps
from itertools import pairwise
from pathlib import Path
from typing import Any, Concatenate, Literal, ParamSpec, Self, TypeAlias, TypeVar

import msgspec
import numpy as np

from ...core.arrays import constant, is_constant, pick, run_starts, unique
from ...core.columns import bounds, sort_order, widen, width_for
from ...core.model import UNKNOWN_CPU, Array, Kind
from ..budget import mapped_allowance, mapped_bytes
from ..layout import (
    BLOCK_FIELDS,
    COLUMNS,
    FRAME,
    MAGIC,
    PAGE_FIELDS,
    STACK,
    STACK_FRAME,
    TRAILER,
    VERSION,
    Catalog,
    Column,
    Header,
    row_key,
    split_row_key,
    stamp_ns,
)

_MASKS = np.array([(1 << 8 * width) - 1 for width in range(9)], np.uint64).view(np.int64)
_WINDOW_BITS = 24
_FAULTS_UNCHECKED = 8  # one maps from 4 kB to 2 MB, as the page cache holds the file

_STRINGS_AT_ONCE = 2048
_SEARCHED_AT_ONCE = 1 << 16

P = ParamSpec("P")
T = TypeVar("T")

_Derived: TypeAlias = Literal[
    "id",
    "kind",
    "row",  # its place in `Index.rows`
    "source",  # its place in `Header.sources`
    "end",
    "self",  # the duration less the time in direct children
    "self_cpu",  # the same for CPU time, or `UNKNOWN_CPU`
]
EventColumn: TypeAlias = Column | _Derived


class UnusableIndex(Exception):
    """Missing, damaged or of another version: build it again."""


class Rows:
    """The table of rows, as columns. Row `r` has the pages from `pages[r]` up to `pages[r + 1]`."""

    def __init__(self, index: "Index") -> None:
        self.key, self.pages, self.count, self.busy = (
            index.section(f"rows.{name}", "<i8") for name in ("key", "pages", "count", "busy")
        )
        self.track, self.kind, self.lane, self.depth = split_row_key(self.key)

    def __len__(self) -> int:
        return len(self.key)

    def find(self, keys: Any) -> Array:
        """The row with each `row_key`, or -1."""
        places = np.minimum(self.key.searchsorted(keys), len(self.key) - 1)
        return np.where(self.key[places] == keys, places, -1)


class _Mapped:
    """An open file of an index. Its lock keeps the cache from dropping it."""

    def __init__(self, path: Path, opened: ExitStack) -> None:
        try:
            self.file = opened.enter_context(path.open("rb", buffering=0))
            self.map = mmap.mmap(self.file.fileno(), 0, prot=mmap.PROT_READ)
            self.words = np.ndarray(len(self.map) - 7, "<i8", self.map, strides=(1,))
        except (OSError, ValueError) as error:
            raise UnusableIndex from error
        with suppress(OSError):
            fcntl.flock(self.file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            opened.callback(fcntl.flock, self.file, fcntl.LOCK_UN)  # the map would hold on to it


class Index:
    """Safe to read from several threads: what it answers never changes."""

    def __init__(self, path: Path, header: Header | None = None) -> None:
        """`header` stands in for that of a file still being written."""
        self.path = path
        with ExitStack() as opened:
            self._own = self._sealed = _Mapped(path, opened)
            self.header = header or _read_header(self._own.file.fileno())
            if self.header.sealed_file:
                self._sealed = _Mapped(path.with_name(self.header.sealed_file), opened)
            self._apart = {
                name: _Mapped(path.parent / file, opened) for name, file in self.header.section_files.items()
            }
            self._close = weakref.finalize(self._own, opened.pop_all().close)  # at the latest with the last view
        self._loads, self._faults, self._mapped_otherwise = 0, 0, mapped_bytes()
        self.allowance = mapped_allowance()
        """How much of it may stay mapped. Processes that work together share one."""
        self.kept: dict[object, Any] = {}
        """The caches of `kept_on_index`."""
        self._aliases: dict[int, str] = {}

    @property
    def aliases(self) -> Mapping[int, str]:
        """Texts that stand in for some strings: the functions at the addresses that spans are named by."""
        return self._aliases

    def renamed(self, aliases: Mapping[int, str]) -> Self:
        """Another view of the same files, with these aliases. Closing either closes both."""
        other = copy(self)
        other._aliases = dict(aliases)
        return other

    def close(self) -> None:
        """The map goes with the last array that looks at it."""
        self._close()
        self.kept.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def identity(self) -> bytes:
        """Differs between two builds, whose ids may differ even if their trace is the same."""
        status = os.fstat(self._own.file.fileno())
        return b"%d %d %d" % (status.st_ino, status.st_size, status.st_ctime_ns)

    def section(self, name: str, dtype: Any = np.uint8) -> Array:
        offset, size = self.header.sections[name]
        return np.frombuffer(self._holder(name).map, dtype, size // np.dtype(dtype).itemsize, offset)

    def read_section(self, name: str, start: int, stop: int) -> bytes:
        """Some of its bytes. Read, not mapped: they stay nowhere."""
        offset, size = self.header.sections[name]
        return os.pread(self._holder(name).file.fileno(), min(stop, size) - start, offset + start)

    def _holder(self, section: str) -> _Mapped:
        return self._apart.get(section, self._own)

    @cached_property
    def catalog(self) -> Catalog:
        return msgspec.json.decode(self.section("catalog").data, type=Catalog)

    @cached_property
    def track_threads(self) -> Array:
        return np.array([track.thread for track in self.catalog.tracks], np.int64)

    @cached_property
    def track_roles(self) -> Array:
        return np.array([track.role for track in self.catalog.tracks], np.int8)

    @cached_property
    def _first_locators(self) -> Array:
        return np.array([source.locators[0] for source in self.header.sources], np.int64)

    def sources_of(self, locators: Array) -> Array:
        return self._first_locators[1:].searchsorted(locators, "right")

    @cached_property
    def thread_facts(self) -> dict[str, Array]:
        """Each thread's `pid`, `tid` and `name`, as arrays of objects."""
        threads = self.catalog.threads
        return {key: np.array([getattr(each, key) for each in threads], object) for key in ("pid", "tid", "name")}

    @cached_property
    def rows(self) -> Rows:
        return Rows(self)

    @cached_property
    def pages(self) -> dict[str, Array]:
        """The directory, as the columns in `PAGE_FIELDS`."""
        return {name: self.section(f"pages.{name}", dtype) for name, dtype in PAGE_FIELDS.items()}

    @cached_property
    def blocks(self) -> dict[str, Array]:
        """The columns in `BLOCK_FIELDS`. Blocks of one kind are in order of track and time.

        With `header.sealed_blocks` the tracks come round several times; each track's blocks are still in time order.
        """
        return dict(zip(BLOCK_FIELDS, self._block_records.T, strict=False))

    @cached_property
    def frames(self) -> Array:
        return self.section("frames", FRAME)

    @cached_property
    def stacks(self) -> Array:
        return self.section("stacks", STACK)

    @cached_property
    def stack_frames(self) -> Array:
        return self.section("stack_frames", STACK_FRAME)

    @property
    def string_count(self) -> int:
        return len(self._string_ends) - 1

    def string(self, id: int) -> str:
        return self.strings(np.array([id]))[0]

    def strings(self, ids: Array) -> list[str]:
        if len(ids) > 256 and len(distinct := unique(ids)) < len(ids) // 2:
            texts = np.array(self.strings(distinct), object)[np.searchsorted(distinct, ids)]
            return list(texts)
        if len(ids) > _STRINGS_AT_ONCE:  # so that the pages they lie on can be let go of in between
            return [
                text for part in np.array_split(ids, len(ids) // _STRINGS_AT_ONCE + 1) for text in self.strings(part)
            ]
        faults = _faults()
        base, data = self.header.sections["strings"][0], self._holder("strings").map
        starts, ends = (self._string_ends[ids] + base).tolist(), (self._string_ends[ids + 1] + base).tolist()
        found = [data[start:end].decode() for start, end in zip(starts, ends, strict=True)]
        self._account(faults)
        return list(map(self.aliases.get, ids.tolist(), found)) if self.aliases else found

    def ids_of(self, text: str) -> list[int]:
        """The strings that read as this text: one at most, apart from aliases."""
        wanted, data = text.encode(errors="surrogatepass"), self.section("strings")
        found = [id for id, alias in self.aliases.items() if alias == text]
        for first in range(0, self.string_count, _SEARCHED_AT_ONCE):
            faults, ends = _faults(), self._string_ends[first : first + _SEARCHED_AT_ONCE + 1]
            ids = np.flatnonzero(np.diff(ends) == len(wanted))
            for place in reversed(range(len(wanted))):  # strings are more alike at their starts
                if len(ids) > 1:
                    ids = ids[data[ends[ids] + place] == wanted[place]]
            found += [first + id for id in ids.tolist() if self.string(first + id) == text]
            self._account(faults)
        return found

    def events(self, ids: Any) -> "ScatteredEvents":
        """The events with these ids, in this order."""
        if isinstance(ids, int):
            return _one_event(self, ids)
        return ScatteredEvents(self, np.atleast_1d(np.asarray(ids, np.int64)))

    def find_blocks(
        self,
        kinds: Iterable[Kind],
        start_ns: int | None = None,
        end_ns: int | None = None,
        tracks: Array | None = None,
    ) -> list[int]:
        """The blocks of these kinds, in order, less those that cannot touch these times or this mask of tracks."""
        blocks = self.blocks
        wanted = np.isin(blocks["kind"], list(kinds)) & (blocks["count"] > 0)
        if start_ns is not None:
            wanted &= blocks["reach"] >= start_ns
        if end_ns is not None:
            wanted &= blocks["first"] <= end_ns
        if tracks is not None:
            before = np.concatenate([[0], np.cumsum(tracks)])
            wanted &= before[blocks["last_track"] + 1] > before[blocks["first_track"]]
        return list(map(int, np.flatnonzero(wanted)))

    def read_column(self, block: int, name: str, positions: Array | None = None) -> Array:
        """One block's column, or its values at ascending positions. Read, not mapped: it stays nowhere."""
        offset, width, base, mask = self._places[name][:, block].tolist()
        count = int(self.blocks["count"][block]) if positions is None else len(positions)
        if not width or not count:
            return constant(base, count)
        first, stop = (0, count) if positions is None else (int(positions[0]), int(positions[-1]) + 1)
        file = (self._sealed if block < self.header.sealed_blocks else self._own).file
        loaded = width_for(1 << 8 * width - 1)
        data = os.pread(file.fileno(), (stop - first - 1) * width + loaded, offset + first * width)
        stored: Array = np.ndarray(stop - first, f"<u{loaded}", data, strides=(width,))
        values = widen(stored if positions is None else stored[positions - first], base * (loaded == width))
        if loaded > width:
            values &= mask
            values += base
        return values

    def gather(self, name: str, ids: Array) -> Array:
        """A column's values for events anywhere: eight bytes are loaded at each, and cut to its block's width."""
        blocks = ids >> 32
        offsets, widths, bases, masks = self._places[name]
        if name in self._constant_columns:
            return np.asarray(bases.take(blocks))
        places = offsets.take(blocks) + (ids & 0xFFFFFFFF) * widths.take(blocks)
        if self.header.sealed_blocks:
            is_sealed = blocks < self.header.sealed_blocks
            values = self._load(self._own, places * ~is_sealed)
            values[is_sealed] = self._load(self._sealed, places[is_sealed])
        else:
            values = self._load(self._own, places)
        values &= masks.take(blocks)
        values += bases.take(blocks)
        return values

    def _load(self, mapped: _Mapped, places: Array) -> Array:
        """A window of the file at a time, since a few thousand places can bring in all of it."""
        self._loads += 1
        if len(places) <= 1 and self._loads % _FAULTS_UNCHECKED:  # asking the kernel costs more than one load
            return np.asarray(mapped.words[places])
        faults = _faults()
        if len(mapped.map) <= self.allowance or len(places) <= _FAULTS_UNCHECKED or np.ptp(places) < 1 << _WINDOW_BITS:
            values: Array = mapped.words[places]
            self._account(faults)
            return values
        windows = places >> _WINDOW_BITS
        order = np.arange(len(places))[sort_order(windows)]
        values = np.empty(len(places), np.int64)
        for start, stop in pairwise([*run_starts(windows[order]).tolist(), len(order)]):
            faults, rows = _faults(), order[start:stop]
            values[rows] = mapped.words[places[rows]]
            self._account(faults)
        return values

    def _account(self, faults_before: int) -> None:
        """Mapped pages count as resident memory, so let go of them now and then."""
        self._faults += _faults() - faults_before
        if self._faults > _FAULTS_UNCHECKED:
            self._faults = 0
            if mapped_bytes() - self._mapped_otherwise > self.allowance:
                self.release_pages()

    def release_pages(self) -> None:
        for mapped in {self._own, self._sealed, *self._apart.values()}:
            mapped.map.madvise(mmap.MADV_DONTNEED)
        self._mapped_otherwise = mapped_bytes()

    @cached_property
    def _string_ends(self) -> Array:
        return self.section("string_ends", "<i8")

    @cached_property
    def _block_records(self) -> Array:
        records: Array = self.section("blocks", "<i8").reshape(-1, len(BLOCK_FIELDS) + 3 * len(COLUMNS))
        return records

    @cached_property
    def _places(self) -> dict[str, Array]:
        """For each column and block: its offset, the width and base of its values, and the mask for that width."""
        places = self._block_records[:, len(BLOCK_FIELDS) :].T.reshape(len(COLUMNS), 3, len(self._block_records))
        return {name: np.array([*own, _MASKS[own[1]]]) for name, own in zip(COLUMNS, places, strict=True)}

    @cached_property
    def _constant_columns(self) -> set[str]:
        """Those that have one value in each block."""
        return {name for name, (_, widths, *_) in self._places.items() if not widths.any()}


class Events(ABC):
    """Some events, whose columns are read as they are asked for. `events[name]` must not be changed.

    Columns are int64, but for `value` and `weight`, which are float64. `thread` is always the event's own.
    """

    def __init__(self, index: Index) -> None:
        self.index = index
        self._columns: dict[EventColumn, Array] = {}

    def __getitem__(self, name: EventColumn) -> Array:
        if name not in self._columns:
            self._columns[name] = self._derive(name)
        return self._columns[name]

    def where(self, mask: Array) -> Self:
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        fewer = self._subset(rows)
        if len(rows) * 8 > len(mask):
            fewer._columns |= {name: pick(values, rows) for name, values in self._columns.items() if name == "start"}
        return fewer

    def _derive(self, name: EventColumn) -> Array:
        values: Array
        if name == "end":
            values = self["start"] + self["duration"]
        elif name == "self":
            values = self["duration"] - self["inner"]
        elif name == "self_cpu":
            values = np.where(self["cpu"] < 0, UNKNOWN_CPU, (self["cpu"] - self["inner_cpu"]).clip(0))
        elif name == "row":
            values = self.index.rows.find(row_key(self["track"], self["kind"], self["lane"], self["depth"]))
        elif name == "source":
            is_alone = len(self.index.header.sources) == 1
            values = constant(0, len(self)) if is_alone else self.index.sources_of(self["locator"])
        elif name == "thread":
            own, of_track = self._load("thread"), lookup(self.index.track_threads, self["track"])
            values = np.where(own, own, of_track) if len(own) and bounds(own)[1] else of_track
        elif name in ("value", "weight"):
            values = self._load(name).view(np.float64)
        else:
            values = self._load(name)
        return values

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _load(self, name: EventColumn) -> Array: ...

    @abstractmethod
    def _subset(self, rows: Array) -> Self: ...


def lookup(table: Array, ids: Array) -> Array:
    """`table[ids]`, at no cost where the ids are one constant."""
    return np.broadcast_to(table[ids[0]], len(ids)) if is_constant(ids) and len(ids) else table.take(ids)


class BlockEvents(Events):
    """Some or all events of one block, in order of row and time."""

    def __init__(self, index: Index, block: int, positions: Array | None = None) -> None:
        super().__init__(index)
        self.block, self._positions = block, positions
        self.kind = Kind(index.blocks["kind"][block])

    def __len__(self) -> int:
        return int(self.index.blocks["count"][self.block]) if self._positions is None else len(self._positions)

    def _load(self, name: EventColumn) -> Array:
        if name == "kind":
            return constant(self.kind, len(self))
        if name == "id":
            return (np.arange(len(self)) if self._positions is None else self._positions) + (self.block << 32)
        return self.index.read_column(self.block, name, self._positions)

    def _subset(self, rows: Array) -> Self:
        return type(self)(self.index, self.block, rows if self._positions is None else self._positions[rows])


class ScatteredEvents(Events):
    def __init__(self, index: Index, ids: Array, places: Array | None = None) -> None:
        super().__init__(index)
        self._ids, self._places = ids, places

    @property
    def places(self) -> Array:
        """Among the events that were asked for, before any `where`."""
        return np.arange(len(self)) if self._places is None else self._places

    def __len__(self) -> int:
        return len(self._ids)

    def _load(self, name: EventColumn) -> Array:
        if name == "kind":
            return self.index.blocks["kind"].take(self._ids >> 32)
        return self._ids if name == "id" else self.index.gather(name, self._ids)

    def _subset(self, rows: Array) -> Self:
        return type(self)(self.index, self._ids[rows], rows if self._places is None else self._places[rows])


def _faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def kept_on_index(size: int) -> Callable[[Callable[Concatenate[Index, P], T]], Callable[Concatenate[Index, P], T]]:
    """As `lru_cache`, but the results go with the index. They refer to it: clearing `kept` lets it go at once."""

    def decorate(function: Callable[Concatenate[Index, P], T]) -> Callable[Concatenate[Index, P], T]:
        @wraps(function)
        def cached(index: Index, /, *args: P.args, **options: P.kwargs) -> T:
            kept: Any = index.kept.get((function, index))  # once: another thread may clear them
            if not kept:
                kept = index.kept[function, index] = lru_cache(size)(partial(function, index))
            result: T = kept(*args, **options)
            return result

        return cached

    return decorate


@kept_on_index(64)
def _one_event(index: Index, id: int) -> ScatteredEvents:
    """Each redraw asks about the same few many times. Their columns are read once."""
    return ScatteredEvents(index, np.array([id], np.int64))


def _read_header(descriptor: int) -> Header:
    status = os.fstat(descriptor)
    if status.st_size < TRAILER.size:
        raise UnusableIndex
    end = status.st_size - TRAILER.size
    magic, version, checksum, size = TRAILER.unpack(os.pread(descriptor, TRAILER.size, end))
    if (magic, version) != (MAGIC, VERSION) or size > end or status.st_mtime_ns != stamp_ns(checksum):
        raise UnusableIndex
    data = os.pread(descriptor, size, end - size)
    if zlib.crc32(data) != checksum:
        raise UnusableIndex
    try:
        return msgspec.json.decode(data, type=Header)
    except msgspec.DecodeError as error:
        raise UnusableIndex from error
