"""Where a command's output goes, given the traces and the symbols that it reads."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO

from ..analysis.symbols.beside import machines_of
from ..analysis.symbols.files import Files, split_offset
from ..core.new_files import check_destination, mode_from, new_file
from ..index.reading.store import Index


def open_destination(
    name: str, force: bool, sources: Sequence[Index], symbols: Sequence[str] = (), sysroot: str | Path | None = None
) -> AbstractContextManager[BinaryIO]:
    """`symbols` and `sysroot` are the texts of the options."""
    traces = [index.header.origin.local_paths for index in sources]
    paths = [path for files in traces for path in files]
    check_destination(name, force, paths, _symbol_files(sources, symbols, sysroot))
    # What comes of no trace, such as the list of the cache, is private too.
    return new_file(name, mode_from(paths if all(traces) else (), name), force)


def _symbol_files(sources: Sequence[Index], symbols: Sequence[str], sysroot: str | Path | None) -> Iterator[Path]:
    yield from (split_offset(argument)[0] for argument in symbols)
    yield Path(sysroot or "/", "usr/lib/debug")
    for index in sources:
        paths = {mapping.path for mapping in index.catalog.mappings}
        for machine in machines_of(index, sysroot):
            yield from machine.beside.rglob("*") if machine.beside else ()
            yield from filter(None, map(Files(machine.sysroot).regular, paths))
