"""Where each source's symbols are looked for, and above all the folder beside a recording, in which
`tracedive record --on` keeps the board's files as a sysroot would."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...index.cache import unpacked_path
from ...index.layout import Origin
from ...index.reading.store import Index
from ...parsers.folders import SYMBOLS_SUFFIX
from .files import Files

KALLSYMS = "/proc/kallsyms"
_MACHINE_NOTES = ("host", "hostname", "architecture", "kernel", "uname.")


class Machine(NamedTuple):
    """What some sources were recorded on."""

    sources: list[int]
    notes: dict[str, str]
    sysroot: Path | None
    beside: Path | None
    tables: tuple[str, ...]
    """The symbol files in that folder."""


def symbols_folder(recording: Path) -> Path:
    return Path(f"{recording}{SYMBOLS_SUFFIX}")


def machines_of(index: Index, sysroot: str | Path | None) -> list[Machine]:
    """The user's sysroot is for them all."""
    found: dict[object, Machine] = {}
    for number, source in enumerate(index.header.sources):
        notes = {key: text for key, text in source.notes.items() if key.startswith(_MACHINE_NOTES)}
        beside = next(_folders_beside(source.origin, index.path.parent), None)
        if (key := (beside, *notes.items())) not in found:
            root = beside if sysroot is None else Path(sysroot)
            found[key] = Machine([], notes, root, beside, _tables(beside) if beside else ())
        found[key].sources.append(number)
    return list(found.values())


def _folders_beside(origin: Origin, entry: Path) -> Iterator[Path]:
    """LTTng's files lie some levels below the folder that was recorded to. The entry has what was in an archive."""
    path = Path(origin.name)
    for folder in map(symbols_folder, [path, *path.parents[:-1]] if origin.is_folder else [path]):
        for candidate in (folder, unpacked_path(entry, str(folder))):
            with suppress(OSError):
                if candidate.is_absolute() and candidate.is_dir():
                    yield candidate


def _tables(folder: Path) -> tuple[str, ...]:
    paths = [KALLSYMS]
    with suppress(OSError):
        paths += sorted(f"/tmp/{each.name}" for each in folder.glob("tmp/perf-*.map"))
    return tuple(str(found) for found in map(Files(folder).regular, paths) if found)
