"""Writing a scope to a file in any of the formats, whole or not at all."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from ..analysis.profiles.profile import Profile
from ..analysis.scope import Scope
from ..parsers.errors import TraceError
from .destination import new_file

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
    with nullcontext() if name == STANDARD_OUTPUT else new_file(name, force, [profile.index]) as path:
        if to == "sqlite":
            from .sqlite import write_sqlite

            if not path or not path.is_file() or name.endswith(".gz"):
                raise TraceError("a SQLite database has to be a plain file, not a pipe or a .gz")
            count = write_sqlite(path, profile, scope)
        elif to == "chrome":
            from .chrome import write_chrome

            with _stream(path, name) as stream:
                count = write_chrome(stream.write, profile, scope, jobs)
        else:
            count = _write_tree(path, name, to, profile, scope, transforms, source)
    return count


def _write_tree(
    path: Path | None, name: str, to: str, profile: Profile, scope: Scope, transforms: "Transforms", source: str | None
) -> int:
    from ..analysis.profiles.call_tree import call_tree
    from .callgrind import write_callgrind
    from .folded import write_folded

    tree = call_tree(profile, scope, transforms, source)
    for action, subject in transforms:
        if action in ("focus", "hide", "remove"):
            (profile.functions if tree.source == "samples" else tree.functions).require(subject)
    if not tree:
        raise TraceError(f"nothing to write: there are no {source or 'stacks and no spans'} in this scope")
    with _stream(path, name) as stream:
        (write_callgrind if to == "callgrind" else write_folded)(stream, tree)
    return tree.size


@contextmanager
def _stream(path: Path | None, name: str) -> Iterator[BinaryIO]:
    with ExitStack() as stack:
        stream: BinaryIO = stack.enter_context(path.open("wb")) if path else sys.stdout.buffer
        if name.endswith(".gz"):
            from isal import igzip

            packed = igzip.IGzipFile("", "wb", 1, stream, mtime=0)  # type: ignore[no-untyped-call]
            stream = cast(BinaryIO, stack.enter_context(packed))
        yield stream
