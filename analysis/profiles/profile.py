"""A trace together with the symbols that name its frames."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...core.arrays import Columns, is_constant, unique
from ...core.errors import TraceError
from ...core.model import Array, FrameKind, Kind
from ...core.sampled_events import is_off_cpu, is_tracepoint, on_any_core
from ...index.reading.name_statistics import stack_counts
from ...index.reading.store import BlockEvents, EventColumn, Index
from ...index.reading.tally import add_at
from ..scope.selection import Scope, counted_once, select
from ..symbols.beside import machines_of
from .functions import Functions
from .named_frames import NamedFrames, named_frames
from .paths import Paths, merge_paths
from .stacks import Stacks, indexed_stacks
from .stored import stored
from .transforms import Transforms, settle_links, transformed

if TYPE_CHECKING:
    from ..symbols.given import SymbolFile
    from ..symbols.naming import Naming

COUNT_DECIMALS = 9
"""Sums of fractional counts are shown to so many, which hides the error of adding floats."""


class Profile:
    """`symbols` and `sysroot` are the texts of the options. Nothing is read until it is needed, and then only once.

    To add symbols to an open trace, make a new profile of the same index.
    """

    def __init__(self, index: Index, symbols: Sequence[str] = (), sysroot: str | None = None) -> None:
        if sysroot is not None and not Path(sysroot).is_dir():
            raise TraceError(f"the sysroot {sysroot} is not a folder")
        self.index, self.symbols = index, tuple(symbols)
        self.sysroot, self.machines = sysroot, machines_of(index, sysroot)
        self._files = (*self.symbols, *(table for machine in self.machines for table in machine.tables))
        self.refusals: list[str] = []
        """Why some files are not in `symbol_files`."""
        self._last_transformed: tuple[Transforms, tuple[Paths, Array]] | None = None

    @property
    def has_samples(self) -> bool:
        return self.index.header.counts[Kind.SAMPLE] > 0

    @cached_property
    def symbol_files(self) -> dict[str, "SymbolFile"]:
        from ..symbols.elf import UnusableFile
        from ..symbols.given import open_symbol_file

        files = {}
        for argument in dict.fromkeys(self._files):
            try:
                files[argument] = open_symbol_file(argument)
            except UnusableFile as error:
                self.refusals.append(f"symbol file {error}")
        return files

    @cached_property
    def naming(self) -> "Naming":
        from ..symbols.naming import Naming

        index = self.index
        return Naming(index.frames, index.catalog.mappings, index.header, self.symbol_files, self.machines)

    @property
    def warnings(self) -> list[str]:
        """What is wrong with the symbol files that were given."""
        return self._named.warnings

    @property
    def failures(self) -> dict[str, str]:
        """By module, why its file was of no use."""
        return self._named.failures

    @property
    def functions(self) -> Functions:
        return self._named.functions

    @property
    def frame_functions(self) -> Array:
        """Each frame's function."""
        return self._named.of_frame

    @cached_property
    def _named(self) -> NamedFrames:
        def name() -> tuple["Naming", list[str]]:
            naming = self.naming
            return naming, list(dict.fromkeys(self.refusals + naming.warnings + naming.doubts))

        return named_frames(self.index, self._files, [each.sysroot for each in self.machines], name)

    @cached_property
    def stacks(self) -> Stacks:
        """By stack id, and labelled with functions."""
        return indexed_stacks(self.index, self.frame_functions)

    def paths(self, transforms: Transforms = ()) -> tuple[Paths, Array]:
        """The call paths of all samples, and each stack's path."""
        if not transforms:
            return self._paths
        last = self._last_transformed
        if not last or last[0] != transforms:
            paths, moved = transformed(self._paths[0], self.functions, transforms)
            last = self._last_transformed = transforms, (paths, moved.take(self._paths[1]))
        return last[1]

    @cached_property
    def _paths(self) -> tuple[Paths, Array]:
        stacks, functions = self.stacks, len(self.functions)
        if self.has_links:
            is_link = self.index.frames["kind"] == FrameKind.LINK
            stacks = indexed_stacks(self.index, self.frame_functions + np.int32(functions) * is_link)
        paths, of_stack = merge_paths(stacks.parent, stacks.start, stacks.length, stacks.frames)
        if self.has_links:
            paths, moved = settle_links(paths, functions)
            of_stack = moved.take(of_stack)
        self.index.release_pages()
        return paths, of_stack

    @cached_property
    def has_links(self) -> bool:
        """Whether `stacks` can have a function twice where `paths` rightly has it once."""
        return bool((self.index.frames["kind"] == FrameKind.LINK).any())

    @cached_property
    def events(self) -> dict[int, "EventSums"]:
        """By the id of each sampled event's name, for the whole trace."""
        return _by_event(stored(self.index, "events", lambda: _event_sums(self.index, Scope())))


class EventSums(NamedTuple):
    samples: float
    count_size: float
    weight_size: float
    """A bound on any sum of counts, and of weights; infinite if some are not whole."""
    least_ratio: float
    greatest_ratio: float
    """Of a sample's weight to its count."""


class Samples:
    """The samples in scope. Different events are never added up: these are of the one that the file names,
    or else of the one that has most.

    Sums come in lists: of counts, and then of weights unless those are in proportion to the counts, as they are at a
    fixed period. So the first is always what tables show, and the last what shares and order follow.
    """

    def __init__(self, profile: Profile, scope: Scope) -> None:
        scope = counted_once(profile.index, scope)
        self._index, self._scope = profile.index, scope
        index, events = profile.index, profile.events
        in_scope = _by_event(_event_sums(index, scope)) if len(events) > 1 and scope != Scope() else events
        ranked = _ranked_events({id: index.string(id) for id in in_scope}, in_scope, index.header.main_event)
        self.event, self._ids = next(iter(ranked.items()), ("", []))
        self._is_mixed = len(events) > len(self._ids)
        self.count_units = {name: _count_unit(index, ids, events) for name, ids in ranked.items()}
        self.count_unit = self.count_units.get(self.event, "samples")
        """What the first of the sums measures."""
        self.others = {name: sum(in_scope[id].samples for id in ranked[name]) for name in list(ranked)[1:]}
        """How many samples the events that are left out have."""
        self.spellings = {name: list(map(index.string, ids)) for name, ids in ranked.items()}
        """The names that each event has in the trace: one for each kind of core."""

        chosen = [events[id] for id in self._ids]
        ratios = {ratio for each in chosen for ratio in (each.least_ratio, each.greatest_ratio)}
        self._types: dict[EventColumn, np.dtype[Any]] = {"value": _sum_type(sum(each.count_size for each in chosen))}
        if len(ratios) > 1:
            self._types["weight"] = _sum_type(sum(each.weight_size for each in chosen))
        self.unit = "samples"
        """What the last of the sums measures."""
        if len(ratios) > 1 or ratios == {1}:
            self.unit = index.header.weight_units.get(index.string(self._ids[0]), "samples")

    def __iter__(self) -> Iterator[BlockEvents]:
        for events in select(self._index, self._scope, [Kind.SAMPLE]):
            if len(chosen := events.where(np.isin(events["name"], self._ids)) if self._is_mixed else events):
                yield chosen

    def stored(self, name: str, compute: Callable[[], Columns], inputs: Sequence[Array] = ()) -> Columns:
        """Sums over these samples. Those of the whole trace are computed only once."""
        return stored(self._index, name, compute, inputs) if self._scope == Scope() else compute()

    def sums(self, size: int, group_of: Callable[[BlockEvents], Array]) -> list[Array]:
        """Of counts, and perhaps of weights, for each of `size` groups."""
        sums = {column: np.zeros(size, dtype) for column, dtype in self._types.items()}
        for events in self:
            groups = group_of(events)
            for column, values in sums.items():
                add_at(values, groups, events[column])
        return list(sums.values())

    def sums_by_stack(self) -> list[Array]:
        is_all = self._scope == Scope() and not self._is_mixed
        if is_all and len(self._types) == 1 and (counts := stack_counts(self._index)) is not None:
            return [counts.astype(self._types["value"])]
        return self.sums(len(self._index.stacks), lambda events: events["key"])


def _count_unit(index: Index, ids: list[int], events: dict[int, EventSums]) -> str:
    are_weights = all(events[id].least_ratio == events[id].greatest_ratio == 1 for id in ids)
    return index.header.weight_units.get(index.string(ids[0]), "samples") if are_weights else "samples"


def _sum_type(size: float) -> np.dtype[Any]:
    """The narrowest that holds any sum."""
    return np.dtype(np.int32 if size < 2**30 else np.int64 if size < 2**62 else np.float64)


def _ranked_events(names: dict[int, str], sums: dict[int, EventSums], main: str) -> dict[str, list[int]]:
    """The ids of each event's names. The `main` event is first, and then the most sampled of those that show work."""
    alike: dict[str, list[int]] = {}
    for id in sorted(names, key=names.__getitem__):
        alike.setdefault(on_any_core(names[id]), []).append(id)
    events: dict[str, list[int]] = {}
    for name, ids in alike.items():
        # An event that names no core covers them all, so it would count the same cycles twice.
        is_split = len(ids) > 1 and all(names[id] != name for id in ids)
        events |= {name: ids} if is_split else {names[id]: [id] for id in ids}

    def rank(name: str) -> tuple[bool, bool, float, str]:
        samples = sum(sums[id].samples for id in events[name])
        return name != main, is_off_cpu(name) or is_tracepoint(name), -samples, name

    return {name: events[name] for name in sorted(events, key=rank)}


def _event_sums(index: Index, scope: Scope) -> Columns:
    """A row of `EventSums` for each event in each block."""
    ids, rows = [], []
    for block in select(index, scope, [Kind.SAMPLE]):
        names = block["name"]
        for id in (names[:1] if is_constant(names) else unique(names)).tolist():
            events = block if is_constant(names) else block.where(names == id)
            counts, weights, repeats = events["value"], events["weight"], 1
            if is_constant(counts) and is_constant(weights):
                counts, weights, repeats = counts[:1], weights[:1], len(events)
            ratios = np.divide(weights, counts, out=np.ones(len(counts)), where=counts != 0)
            sums = (each * repeats for each in (counts.sum(), _size(counts), _size(weights)))
            ids.append(id)
            rows.append(EventSums._make([*sums, ratios.min(), ratios.max()]))
    return {"event": np.array(ids, np.int64), "sums": np.array(rows, np.float64).ravel()}


def _size(values: Array) -> float:
    return float(np.abs(values).sum()) if (values == np.rint(values)).all() else np.inf


def _by_event(sums: Columns) -> dict[int, EventSums]:
    rows, found = sums["sums"].reshape(-1, len(EventSums._fields)), {}
    for id in unique(sums["event"]).tolist():
        *added, least, greatest = rows[sums["event"] == id].T.tolist()
        found[id] = EventSums._make([*map(sum, added), min(least), max(greatest)])
    return found
