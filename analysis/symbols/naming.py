"""Giving names to the frames of a trace, from whatever symbols can be found.

Each step names only what the steps before it left: the files of modules, the kernel's symbols, and last the tables
of run-time addresses.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...core.arrays import ranges, unique
from ...core.columns import sort_order
from ...core.model import Array, FrameKind, Mapping
from ...index.layout import Header
from ...parsers.registry import FORMATS
from .beside import Machine
from .elf import Elf, UnusableFile, same_build, symbol_values
from .files import FILELESS, KERNEL
from .given import SymbolFile, open_symbol_file
from .search import Search, check_build, is_this_kernel, is_this_machine
from .table import Symbol, SymbolTable, moved
from .text_tables import KallsymsFile

_KERNEL_MODULE = re.compile(r"(.+)\.ko(?:\.\w+)?|\[(.+)\]")


class Naming:
    """The names of some frames (`layout.FRAME` records)."""

    def __init__(
        self,
        frames: Array,
        mappings: Sequence[Mapping],
        header: Header,
        files: dict[str, SymbolFile],
        machines: Sequence[Machine],
    ) -> None:
        """`files` are those of the user and the machines' tables, by the text that named them."""
        self.symbols: list[Symbol] = []
        self.homes: list[str | None] = []
        """For each symbol, the module that it gives to frames that have no file."""
        self.symbol = np.full(len(frames), -1, np.int32)
        """Each frame's place in `symbols`."""
        self.value = np.zeros(len(frames), np.uint64)
        """Each named frame's address, in the terms of its symbol's start."""
        self.failures: dict[str, str] = {}
        """By module, why its file was of no use."""
        self.warnings: list[str] = []
        self.doubts: list[str] = []
        """About names that were given and may be wrong."""
        self.searches = [Search(each.sysroot, not each.sysroot and is_this_machine(each.notes)) for each in machines]
        self._frames, self._mappings = frames, mappings
        unnamed = (frames["name"] == 0) & (frames["address"] != 0)
        can_rename = [FORMATS[source.format].frames_can_be_renamed for source in header.sources]
        renaming = self._of_sources(np.flatnonzero(can_rename).tolist())
        replaceable = unnamed | (renaming & (frames["address"] != 0)) if any(can_rename) else unnamed
        if not replaceable.any():
            return
        self._fileless = np.array([each.module in FILELESS for each in mappings])[frames["mapping"]]
        self._placed: set[Path] = set()

        def each_machine() -> Iterator[Machine]:
            """The steps see only its frames and its files."""
            for machine, search in zip(machines, self.searches, strict=True):
                own = self._of_sources(machine.sources) if len(machines) > 1 else True
                self._files, self._unnamed, self._replaceable = search, unnamed & own, replaceable & own
                yield machine

        beside = {path: file for machine in machines for path in machine.tables if (file := files.get(path))}
        given = [file for path, file in files.items() if path not in beside]
        for machine in each_machine():
            self._given = [*given, *filter(None, map(beside.get, machine.tables))]
            self._name_modules()
            self._name_kernel(machine)
        self._unnamed, self._replaceable = unnamed, replaceable
        for file in given:
            if file.path not in self._placed or file.offset is not None:
                self._name_by_address(file)
        for machine in each_machine():
            for file in filter(None, map(beside.get, machine.tables)):
                self._name_by_address(file)
            if self._files.is_here:
                self._name_from_local_jit_maps()

    def _of_sources(self, sources: Sequence[int]) -> Array:
        """Which frames are theirs. Those that lie in no known module can be any source's."""
        is_own = np.isin([each.source for each in self._mappings], sources)
        is_own[0] = True
        own: Array = is_own[self._frames["mapping"]]
        return own

    def _name_modules(self) -> None:
        by_file: defaultdict[Mapping, list[int]] = defaultdict(list)
        for id, mapping in enumerate(self._mappings):
            if mapping.module not in (KERNEL, *FILELESS):
                by_file[mapping._replace(pid=None, bias=0, source=0)].append(id)
        biases = np.array([mapping.bias % (1 << 64) for mapping in self._mappings], np.uint64)
        rows = np.flatnonzero(self._replaceable & ~self._fileless)
        rows = rows[sort_order(self._frames["mapping"][rows].astype(np.int64))]
        counts = np.bincount(self._frames["mapping"][rows], minlength=len(biases))
        firsts = np.cumsum(counts) - counts
        for mapping, ids in by_file.items():
            given = self._given_for(mapping)
            own = rows[ranges(firsts[ids], counts[ids])]
            own = own if given else own[self._unnamed[own]]
            if len(own):
                try:
                    places = self._frames["address"][own] - biases[self._frames["mapping"][own]]
                    self._name_module(mapping, given, own, places)
                except (UnusableFile, OSError) as error:
                    self.failures[mapping.module] = str(error)

    def _name_module(self, mapping: Mapping, given: Elf | None, rows: Array, places: Array) -> None:
        program = failure = None
        try:
            program = self._files.program(mapping)
        except UnusableFile as error:
            failure = error
        if given and program and given.build_id and not same_build(given.build_id, program.build_id):
            program = None
        source = given or program
        try:
            if not source or source.is_stripped:
                source = self._files.debug_file(mapping, source) or source
            if source:
                layout = program if program and (not given or given.build_id) else source
                values, loaded = symbol_values(layout.segments(), places, mapping.addressing)
                self._look_up(source.functions(), rows[loaded], values[loaded])
        except UnusableFile as error:
            raise UnusableFile(f"{source.path if source else mapping.path} {error}") from error
        if not source:
            raise failure or UnusableFile
        if source.is_stripped:
            raise UnusableFile(f"{mapping.path or source.path} is stripped")

    def _given_for(self, mapping: Mapping) -> Elf | None:
        """The ELF file with this module's build id, or else with its name."""
        elves = [file.content for file in self._given if isinstance(file.content, Elf) and file.offset is None]
        chosen = [elf for elf in elves if elf.build_id and mapping.build_id]
        chosen = [elf for elf in chosen if same_build(elf.build_id, mapping.build_id)]
        for elf in elves:
            name = elf.path.name
            if mapping.module in (name, name.removesuffix(".debug"), name.startswith("vmlinux") and KERNEL):
                self._placed.add(elf.path)
                try:
                    check_build(elf, mapping.build_id)
                    chosen.append(elf)
                except UnusableFile as error:
                    self._warn(f"symbol file {elf.path} {error}")
        self._placed.update(elf.path for elf in chosen)
        return min(chosen, key=lambda elf: elf.is_stripped, default=None)

    def _name_kernel(self, machine: Machine) -> None:
        kernels = [
            id for id, each in enumerate(self._mappings) if each.module == KERNEL and each.source in machine.sources
        ]
        kernel = max((self._mappings[id] for id in kernels), key=lambda each: each.bias != 0, default=Mapping(KERNEL))
        inside = np.isin(self._frames["mapping"], kernels) | (self._frames["kind"] == FrameKind.KERNEL)

        def name_from(source: Elf | KallsymsFile, wanted: Array) -> None:
            marker = kernel.path.removeprefix(KERNEL) or "_text"
            linked = source.address_of(marker) if kernel.bias else None
            shift = kernel.bias - linked if linked else 0  # the kernel lies elsewhere after each boot
            rows = np.flatnonzero(wanted & inside & (self.symbol < 0))
            if isinstance(source, Elf):
                self._look_up(source.functions(), rows, moved(self._frames["address"][rows], -shift))
            else:
                self._name_from_kallsyms(source, shift, rows)

        sources: list[Elf | KallsymsFile] = [elf] if (elf := self._given_for(kernel)) else []
        sources += [
            file.content for file in self._given if isinstance(file.content, KallsymsFile) and file.offset is None
        ]
        try:
            for source in sources if inside.any() else ():
                name_from(source, self._replaceable)
            if sources or not (self._unnamed & inside).any():
                return
            if self._files.is_here and is_this_kernel(kernel.build_id, machine.notes.get("kernel")):
                own = open_symbol_file("/proc/kallsyms").content
                if isinstance(own, KallsymsFile):
                    name_from(own, self._unnamed)
            elif image := self._files.debug_file(kernel, None):
                name_from(image, self._unnamed)
        except UnusableFile as error:
            self.failures[KERNEL] = str(error)

    def _name_from_kallsyms(self, source: KallsymsFile, kernel_shift: int, rows: Array) -> None:
        """Each module moves by itself from one boot to the next, so its frames take only its own symbols."""
        addresses, mappings = self._frames["address"], self._frames["mapping"][rows]
        is_same_boot, in_module = not kernel_shift, np.zeros(len(rows), bool)
        for id in unique(mappings).tolist():
            mapping = self._mappings[id]
            if mapping.module not in (KERNEL, *FILELESS) and (found := _KERNEL_MODULE.fullmatch(mapping.module)):
                in_module |= (inside := mappings == id)
                table, shift = source.module_functions((found[1] or found[2]).replace("-", "_"), mapping.bias)
                self._look_up(table, rows[inside], moved(addresses[rows[inside]], -shift))
                is_same_boot &= not shift
        self._look_up(source.functions(kernel_shift, is_same_boot), rows[~in_module], addresses[rows[~in_module]])

    def _name_by_address(self, file: SymbolFile) -> None:
        if file.offset is not None:
            wanted = self._replaceable
        elif isinstance(file.content, KallsymsFile):
            wanted = self._replaceable & self._fileless & (self._frames["kind"] != FrameKind.KERNEL)
        else:
            wanted = self._unnamed | (self._replaceable & self._fileless)
        if file.pid is not None:
            wanted = (
                wanted & np.array([each.pid in (file.pid, None) for each in self._mappings])[self._frames["mapping"]]
            )
        rows = np.flatnonzero(wanted & (self.symbol < 0))
        try:
            table = file.content if isinstance(file.content, SymbolTable) else file.content.functions()
        except UnusableFile as error:
            self._warn(f"symbol file {file.path} {error}")
            return
        values = moved(self._frames["address"][rows], -(file.offset or 0))
        self._look_up(table, rows, values, file.path.name)
        if table is file.content and (reused := table.count_contested(values)):
            self.doubts.append(
                f"{file.path} has several names for {reused:,} of the sampled addresses, and no times, so the last was "
                "used; for exact names have the JIT write a jitdump, and use perf record -k mono and perf inject --jit"
            )
        if not len(table.starts):
            self._warn(f"symbol file {file.path} is stripped: it names no functions")
        elif (self.symbol[rows] < 0).all() and not isinstance(file.content, KallsymsFile):
            hint = "; if its code was loaded at an offset, give FILE@OFFSET" if file.offset is None else ""
            self._warn(f"symbol file {file.path} matches no module and no unnamed address{hint}")

    def _name_from_local_jit_maps(self) -> None:
        left = self._frames["mapping"][self._unnamed & self._fileless & (self.symbol < 0)]
        warnings = len(self.warnings)
        for pid in {self._mappings[id].pid for id in np.flatnonzero(np.bincount(left)).tolist()}:
            if isinstance(pid, int) and (path := self._files.regular(f"/tmp/perf-{pid}.map")):
                with suppress(UnusableFile):
                    self._name_by_address(open_symbol_file(str(path)))
        del self.warnings[warnings:]  # nobody asked for these files

    def _look_up(self, table: SymbolTable, rows: Array, values: Array, home: str | None = None) -> None:
        places, symbols = table.look_up(values)
        hit = places >= 0
        self.symbol[rows[hit]] = places[hit] + len(self.symbols)
        self.value[rows[hit]] = values[hit]
        self.symbols += symbols
        self.homes += [home] * len(symbols)

    def _warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
