"""The folder beside a recording, in which `tracedive record --on` keeps the board's files as a sysroot would."""

from pathlib import Path
from typing import NamedTuple

from ...index.layout import Origin
from .files import Files

KALLSYMS = "/proc/kallsyms"


class Beside(NamedTuple):
    sysroot: Path | None = None
    symbols: tuple[str, ...] = ()


def symbols_folder(recording: Path) -> Path:
    return Path(f"{recording}.symbols")


def symbols_beside(origin: Origin) -> Beside:
    folder = symbols_folder(Path(origin.name))
    try:
        if not folder.is_absolute() or not folder.is_dir():
            return Beside()
        tables = [KALLSYMS, *sorted(f"/tmp/{each.name}" for each in folder.glob("tmp/perf-*.map"))]
    except OSError:
        return Beside()
    return Beside(folder, tuple(str(found) for found in map(Files(folder).regular, tables) if found))
