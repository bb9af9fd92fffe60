"""Writing a scope to a file in any of the formats, whole or not at all."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from ..analysis.marks.notes import notes_in
from ..analysis.profiles.profile import Profile
from ..analysis.scope.selection import Scope
from ..core.errors import TraceError
from ..core.new_files import is_stream
from ..core.units import counted
from ..index.reading.store import Index
from .destination import open_destination

if TYPE_CHECKING:
    from ..analysis.profiles.transforms import Transforms

FORMATS = ("chrome", "sqlite", "callgrind", "folded")
STANDARD_OUTPUT = "-"


def export(
    profile: Profile,
    scope: Scope,
    to: str,
    name: str,
    *,
    force: bool = False,
    transforms: "Transforms" = (),
    source: str | None = None,
    jobs: int | None = None,
) -> int:
    """Returns how many events were written, or for a call tree how many call paths."""
    if to not in FORMATS:
        raise TraceError(f"cannot export to {to!r}; choose from {', '.join(FORMATS)}")
    if to == "sqlite" and (name == STANDARD_OUTPUT or is_stream(name) or name.endswith(".gz")):
        raise TraceError("a SQLite database has to be a plain file, not a pipe or a .gz")
    with (
        nullcontext(sys.stdout.buffer)
        if name == STANDARD_OUTPUT
        else open_destination(name, force, [profile.index], profile.symbols, profile.sysroot)
    ) as file:
        if to == "sqlite":
            from .sqlite import write_sqlite

            count = write_sqlite(Path(file.name), profile, scope)
        elif to == "chrome":
            from .chrome.writer import write_chrome

            with _packed(file, name) as stream:
                count = write_chrome(stream.write, profile, scope, jobs)
        else:
            count = _write_tree(file, name, to, profile, scope, transforms, source)
    return count


def contents(index: Index, scope: Scope, to: str, count: int) -> str:
    """What `export` wrote, in words. Whoever passes the file on should know that it has their notes."""
    notes = len(notes_in(index, scope)) if to == "chrome" else 0
    written = counted(count, "event" if to in ("chrome", "sqlite") else "call path")
    return f"{written} and {counted(notes, 'note')}" if notes else written


def _write_tree(
    file: BinaryIO, name: str, to: str, profile: Profile, scope: Scope, transforms: "Transforms", source: str | None
) -> int:
    from ..analysis.profiles.call_tree import call_tree
    from .callgrind import write_callgrind
    from .folded import write_folded

    tree = call_tree(profile, scope, transforms, source, strict=True)
    if not tree:
        raise TraceError(f"nothing to write: there are no {source or 'stacks and no spans'} in this scope")
    with _packed(file, name) as stream:
        (write_callgrind if to == "callgrind" else write_folded)(stream, tree)
    return tree.size


def _packed(file: BinaryIO, name: str) -> AbstractContextManager[BinaryIO]:
    if not name.endswith(".gz"):
        return nullcontext(file)
    from isal import igzip

    return cast(BinaryIO, igzip.IGzipFile("", "wb", 1, file, mtime=0))  # type: ignore[no-untyped-call]
