"""A trace together with the symbols that name its frames."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...index.events import BlockEvents
from ...index.store import Index
from ...parsers.arrays import Columns, is_constant
from ...parsers.errors import TraceError
from ...parsers.model import Array, Kind
from ..scope import Scope, select
from ..symbols.beside import symbols_beside
from .functions import Functions
from .named_frames import NamedFrames, named_frames
from .paths import Paths, merge_paths
from .stacks import Stacks, indexed_stacks
from .stored import stored
from .transforms import Transforms, transformed

if TYPE_CHECKING:
    from ..symbols.given import SymbolFile
    from ..symbols.naming import Naming


class Profile:
    """`symbols` and `sysroot` are the texts of the options. Nothing is read until it is needed, and then only once.

    To add symbols to an open trace, make a new profile of the same index.
    """

    def __init__(self, index: Index, symbols: Sequence[str] = (), sysroot: str | None = None) -> None:
        if sysroot is not None and not Path(sysroot).is_dir():
            raise TraceError(f"the sysroot {sysroot} is not a folder")
        self.index, self.symbols = index, tuple(symbols)
        self._beside = symbols_beside(index.header.origin)
        self.sysroot = self._beside.sysroot if sysroot is None else Path(sysroot)
        self.refusals: list[str] = []
        """Why some files are not in `symbol_files`."""
        self._last_transformed: tuple[Transforms, tuple[Paths, Array]] | None = None

    @property
    def has_samples(self) -> bool:
        return self.index.header.counts[Kind.SAMPLE] > 0

    @cached_property
    def symbol_files(self) -> list["SymbolFile"]:
        from ..symbols.given import open_symbol_file

        files = []
        for argument in (*self.symbols, *self._beside.symbols):
            try:
                files.append(open_symbol_file(argument))
            except TraceError as error:
                self.refusals.append(str(error))
        return files

    @cached_property
    def naming(self) -> "Naming":
        from ..symbols.naming import Naming

        index = self.index
        return Naming(index.frames, index.catalog.mappings, index.header, self.symbol_files, self.sysroot)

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
            return naming, list(dict.fromkeys(self.refusals + naming.warnings))

        return named_frames(self.index, (*self.symbols, *self._beside.symbols), self.sysroot, name)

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
        stacks = self.stacks
        merged = merge_paths(stacks.parent, stacks.start, stacks.length, stacks.frames)
        self.index.release_pages()
        return merged

    @cached_property
    def event_weights(self) -> dict[int, float]:
        """For the whole trace."""
        return _by_event(self._events)

    @property
    def weight_type(self) -> np.dtype[Any]:
        """The narrowest that holds any sum of weights. They are nearly always counts."""
        size = self._events["size"][0]
        return np.dtype(np.int32 if size < 2**30 else np.int64 if size < 2**62 else np.float64)

    @cached_property
    def _events(self) -> Columns:
        return stored(self.index, "events", lambda: _event_sums(self.index, Scope()))


class Samples:
    """The samples in scope. Different events are never added up: these are of the one that has most."""

    def __init__(self, profile: Profile, scope: Scope) -> None:
        self._index, self._scope, self._weight_type = profile.index, scope, profile.weight_type
        weights = profile.event_weights
        self._is_mixed = len(weights) > 1
        if self._is_mixed and scope != Scope():
            weights = _by_event(_event_sums(profile.index, scope))
        names = {id: profile.index.string(id) for id in weights}
        ranked = sorted(weights, key=lambda id: (-weights[id], names[id]))
        self._event = ranked[0] if ranked else 0
        self.event = names.get(self._event, "")
        self.others = {names[id]: weights[id] for id in ranked[1:]}
        """The weights of the events that are left out."""

    def __iter__(self) -> Iterator[BlockEvents]:
        for events in select(self._index, self._scope, [Kind.SAMPLE]):
            if len(chosen := events.where(events["name"] == self._event) if self._is_mixed else events):
                yield chosen

    def stored(self, name: str, compute: Callable[[], Columns], inputs: Sequence[Array] = ()) -> Columns:
        """Sums over these samples. Those of the whole trace are computed only once."""
        return stored(self._index, name, compute, inputs) if self._scope == Scope() else compute()

    def weights(self, count: int, of_stack: Array | None = None) -> Array:
        """The sum of weights for each stack; or for each of `count` groups, given each stack's group."""
        sums = np.zeros(count, self._weight_type)
        for events in self:
            groups = events["key"] if of_stack is None else of_stack.take(events["key"])
            np.add.at(sums, groups, events["value"].astype(sums.dtype))
        return sums


def _event_sums(index: Index, scope: Scope) -> Columns:
    """The `weight` of each `event`; and one `size`: that of all weights together, or infinity if any is not whole."""
    weights: dict[int, float] = {}
    size = 0.0
    for events in select(index, scope, [Kind.SAMPLE]):
        names, values = events["name"], events["value"]
        if is_constant(names):
            ids, sums = names[:1], values.sum(keepdims=True)
        else:
            ids = np.flatnonzero(np.bincount(names - names.min()))
            ids, sums = ids + names.min(), np.bincount(names - names.min(), values)[ids]
        for id, weight in zip(ids.tolist(), sums.tolist(), strict=True):
            weights[id] = weights.get(id, 0) + weight
        values = values[:1] if is_constant(values) else values
        size += np.abs(values).mean() * len(events) if (values == np.rint(values)).all() else np.inf
    return {"event": np.array([*weights], np.int64), "weight": np.array([*weights.values()]), "size": np.array([size])}


def _by_event(sums: Columns) -> dict[int, float]:
    return dict(zip(sums["event"].tolist(), sums["weight"].tolist(), strict=True))
