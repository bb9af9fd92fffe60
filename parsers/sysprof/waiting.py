"""The events other than marks: they wait, as offsets, for the setting that gives them their meaning."""

import math
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...core.arrays import unique
from ...core.model import MAX_TIME_NS, Array, Mapping
from ..common.address_maps import MapLog
from ..common.call_chains import ChainFrames, ChainStacks, unnamed_frames
from ..contract import Sink, StartOver, Stash, Work
from . import events
from .processes import Processes
from .records import Capture, Type
from .setting import Setting
from .symbols import EmbeddedSymbols

WAITING_TYPES = (Type.SAMPLE, Type.COUNTER_VALUES, Type.LOG, Type.DBUS, Type.ALLOCATION)


class Batch(NamedTuple):
    """The offsets of records of one type."""

    type: Type
    stash: Stash
    last_ns: int


class Waiting:
    """It keeps enough of what emitted events took from the setting to tell whether a later record changes that."""

    def __init__(self) -> None:
        self.tasks: list[list[Batch]] = []
        self.used = events.Used()
        self.emitted_ns = self._sampled_ns = -MAX_TIME_NS
        """The latest time of an emitted event, and of a sample."""
        self.symbols: EmbeddedSymbols | None = None
        self._stacks: ChainStacks | None = None
        """What it has seen lasts from one snapshot to the next, until the setting changes."""
        self._name: Callable[[Sink, ChainFrames], Array] = unnamed_frames
        self._build_ids: dict[str, str] = {}
        self._jit_names: dict[int, str] = {}
        self._unmapped = np.zeros(0, np.uint64)
        """The addresses in emitted samples that no map held, ascending."""

    def update(self, new: Setting, setting: Setting, processes: Processes) -> None:
        """Raise `StartOver` if the records that are `new` in the setting change an emitted event."""
        definitions = self.used.definitions
        if new.counters and setting.definitions(list(definitions)) != list(definitions.values()):
            raise StartOver
        if not (new.changes or new.maps.files or new.files or new.jit_names):
            return
        if self._sampled_ns > -MAX_TIME_NS and (
            new.files
            or (new.maps.files and self.symbols and self.symbols.has_bundle)
            or new.maps.first_effect() <= self._sampled_ns
            or not self._build_ids.items() <= setting.build_ids().items()
            or any(self._jit_names.get(address, name) != name for address, name in new.jit_names.items())
            or self._explains_unmapped(new.maps.backdated(processes.first_birth_ns), new.jit_names)
        ):
            raise StartOver
        self._build_ids, self._jit_names, self._stacks = setting.build_ids(), dict(setting.jit_names), None
        if new.files:
            self.symbols = None

    def _explains_unmapped(self, maps: MapLog, jit_names: dict[int, str]) -> bool:
        """A return address belongs to the map of the byte before it."""
        places, jit = np.array(maps.places, np.uint64), np.array(list(jit_names.keys() - self._jit_names), np.uint64)
        starts, ends = np.append(places[0::3], jit), np.append(places[1::3], jit)
        return bool((self._unmapped.searchsorted(starts) < self._unmapped.searchsorted(ends, "right")).any())

    def emit(self, capture: Capture, setting: Setting, processes: Processes, work: Work, until_ns: int | None) -> None:
        """The batches that end before a time, or all."""
        if not self._stacks and any(batch.type is Type.SAMPLE for task in self.tasks for batch in task):
            self.symbols = self.symbols or EmbeddedSymbols(capture, setting.files, work.out)
            maps = setting.address_maps(processes)
            self._name = self.symbols.namer(self._jit_names, setting.bundle_maps() if self.symbols.has_bundle else maps)
            self._stacks = ChainStacks(maps, self._name)
        stacks, unmapped = self._stacks, []

        def name_and_note_unmapped(out: Sink, frames: ChainFrames) -> Array:
            unknown = out.mappings([Mapping(), *(Mapping(pid=pid) for pid in unique(frames.pids).tolist())])
            unmapped.append((frames.addresses + frames.is_caller)[np.isin(frames.mappings, unknown)])
            return self._name(out, frames)

        if stacks and until_ns is not None:  # what a snapshot has seen was not noted
            stacks = ChainStacks(stacks.maps, name_and_note_unmapped)

        def read(task: list[Batch], out: Sink) -> tuple[events.Used, list[Array]]:
            used, earlier = events.Used(), len(unmapped)
            for type, stash, _ in task:
                records = capture.at(stash.load()["offsets"])
                match type:
                    case Type.SAMPLE if stacks:
                        events.samples(records, stacks, processes, used, out)
                    case Type.COUNTER_VALUES:
                        events.counter_values(records, setting, processes, used, out)
                    case Type.LOG:
                        events.logs(records, processes, used, out)
                    case Type.DBUS:
                        events.dbus_messages(records, processes, used, out)
                    case Type.ALLOCATION:
                        events.allocations(records, processes, used, out)
            return used, unmapped[earlier:]

        results = work.map(read, self._take_tasks(until_ns))
        self._unmapped = unique(self._unmapped, *(part for _, parts in results for part in parts))
        for used, _ in results:
            self.used.members |= used.members
            self.used.definitions |= used.definitions

    def _take_tasks(self, until_ns: int | None) -> list[list[Batch]]:
        until = math.inf if until_ns is None else until_ns
        ready = [[batch for batch in task if batch.last_ns < until] for task in self.tasks]
        left = [[batch for batch in task if batch.last_ns >= until] for task in self.tasks]
        self.tasks = list(filter(None, left))
        for type, _, last_ns in chain.from_iterable(ready):
            self.emitted_ns = max(self.emitted_ns, last_ns)
            if type is Type.SAMPLE:
                self._sampled_ns = max(self._sampled_ns, last_ns)
        return list(filter(None, ready))
