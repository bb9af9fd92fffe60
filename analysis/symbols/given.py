"""The files that a user names with `--symbols FILE[@OFFSET]`."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .elf import MAGIC, Elf, UnusableFile
from .files import split_offset
from .search import open_elf
from .table import SymbolTable
from .text_tables import KallsymsFile, read_text_table

_JIT_MAP_NAME = re.compile(r"perf-([0-9]+)\.map")

_read_pipe = cache(read_text_table)
"""As in `--symbols <(ssh board cat /proc/kallsyms)`: it can be read only once."""


class SymbolFile(NamedTuple):
    path: Path
    content: Elf | KallsymsFile | SymbolTable
    offset: int | None = None

    @property
    def pid(self) -> int | None:
        """The only process that it serves."""
        found = _JIT_MAP_NAME.fullmatch(self.path.name)
        return int(found[1]) if found else None


def open_symbol_file(argument: str) -> SymbolFile:
    """Raises `UnusableFile` if the file is of no use."""
    path, offset = split_offset(argument)
    try:
        if path.is_dir():
            raise UnusableFile("is a folder; for a root file system use --sysroot")
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(MAGIC)) == MAGIC:
                    return SymbolFile(path, open_elf(path), offset)
        return SymbolFile(path, (read_text_table if path.is_file() else _read_pipe)(path), offset)
    except OSError as error:
        raise UnusableFile(f"{path} cannot be read: {error.strerror}") from error
    except UnusableFile as error:
        raise UnusableFile(f"{path} {error}") from error
