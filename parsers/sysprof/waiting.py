"""The events other than marks: they wait, as offsets, for the setting that gives them their meaning."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import distinct, unique
from ...core.model import MAX_TIME_NS, Array, Mapping
from ..common.address_maps import AddressMaps, MapLog
from ..common.call_chains import ChainFrames, ChainStacks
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
        self._maps: AddressMaps | None = None
        self._build_ids: dict[str, str] = {}
        self._jit_names: dict[int, str] = {}
        self._unmapped = np.zeros(0, np.uint64)
        """The addresses in emitted samples that no map held, ascending."""

    def check(self, new: Setting, setting: Setting, processes: Processes) -> None:
        """Raise `StartOver` if the records that are `new` in the setting change an emitted event."""
        definitions = self.used.definitions
        if new.counters and setting.definitions(list(definitions)) != list(definitions.values()):
            raise StartOver
        if self.symbols and (
            new.files
            or (new.maps.files and self.symbols.has_bundle)
            or new.maps.first_effect() <= self._sampled_ns
            or not self._build_ids.items() <= setting.build_ids().items()
            or any(self._jit_names.get(address, name) != name for address, name in new.jit_names.items())
            or self._explains_unmapped(new.maps.backdated(processes.first_birth_ns), new.jit_names)
        ):
            raise StartOver
        if new.changes or new.maps.files:
            self._maps = None

    def _explains_unmapped(self, maps: MapLog, jit_names: dict[int, str]) -> bool:
        """A return address belongs to the map of the byte before it."""
        places, jit = np.array(maps.places, np.uint64), np.array(list(jit_names.keys() - self._jit_names), np.uint64)
        starts, ends = np.append(places[0::3], jit), np.append(places[1::3], jit)
        return bool((self._unmapped.searchsorted(starts) < self._unmapped.searchsorted(ends, "right")).any())

    def emit(self, capture: Capture, setting: Setting, processes: Processes, work: Work, until_ns: int | None) -> None:
        """The batches that end before a time, or all."""
        tasks, self.tasks, all_tasks = [], [], self.tasks
        for task in all_tasks:
            if ready := [batch for batch in task if until_ns is None or batch.last_ns < until_ns]:
                tasks.append(ready)
            if len(ready) < len(task):
                self.tasks.append([batch for batch in task if batch not in ready])
        batches = [batch for task in tasks for batch in task]
        self.emitted_ns = max([self.emitted_ns, *(batch.last_ns for batch in batches)])
        unmapped: list[Array] = []
        if sample_times := [batch.last_ns for batch in batches if batch.type is Type.SAMPLE]:
            self._sampled_ns = max(self._sampled_ns, *sample_times)
            stacks = self._stacks(capture, setting, processes, None if until_ns is None else unmapped, work.out)
        self._build_ids, self._jit_names = setting.build_ids(), dict(setting.jit_names)

        def read(task: list[Batch], out: Sink) -> tuple[events.Used, list[Array]]:
            used, earlier = events.Used(), len(unmapped)
            for type, stash, _ in task:
                records = capture.at(stash.load()["offsets"])
                match type:
                    case Type.SAMPLE:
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

        results = work.map(read, tasks)
        self._unmapped = unique(self._unmapped, *(part for _, parts in results for part in parts))
        for used, _ in results:
            self.used.members |= used.members
            self.used.definitions |= used.definitions

    def _stacks(
        self, capture: Capture, setting: Setting, processes: Processes, unmapped: list[Array] | None, out: Sink
    ) -> ChainStacks:
        """`unmapped` gathers the addresses that no map holds."""
        self.symbols = self.symbols or EmbeddedSymbols(capture, setting.files, out)
        self._maps = self._maps or setting.address_maps(processes)
        name = self.symbols.namer(setting.jit_names, setting.bundle_maps() if self.symbols.has_bundle else self._maps)

        def frame_ids(out: Sink, frames: ChainFrames) -> Array:
            if unmapped is not None:
                pids = frames.pids[distinct(frames.pids)[0]].tolist()
                unknown = out.mappings([Mapping(), *(Mapping(pid=pid) for pid in pids)])
                unmapped.append((frames.addresses + frames.is_caller)[np.isin(frames.mappings, unknown)])
            return name(out, frames)

        return ChainStacks(self._maps, frame_ids)
