"""Cutting a Chrome trace with no room for its index: what the range needs is copied out, and only that is indexed."""

import gc
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from ...analysis.scope.filter_syntax import parse_filter
from ...analysis.scope.time_range import read_range
from ...capture.compression import MAGIC_BYTES, Unpacker, is_compressed
from ...core.columns import reuse_freed_memory
from ...core.errors import TraceError
from ...core.model import MAX_TIME_NS
from ...index.budget import Budget
from ...index.building.growth import Growth
from ...index.input.zstd_frames import DAMAGED_STREAM
from ...index.layout import FILE_NAME
from ...index.origin import find_origin
from ...index.reading.store import Index
from ...index.requests import STANDARD_INPUT
from ...parsers.json.layout import Held
from ...parsers.source import Source
from .selection import Selection
from .stream import CHUNK_BYTES, EventStream

Report = Callable[[str, int, int | None], None]


def can_stream(path: str, format: str | None, range: str | None, where: str | None) -> bool:
    """Whether this is a Chrome trace in a file, which can be read again, with a scope that needs no index."""
    if any(term.key == "self" for terms in parse_filter(where or "") for term in terms):
        return False  # it depends on a span's children outside the range
    if format in (None, "chrome") and path not in STANDARD_INPUT and Path(path).is_file():
        with suppress(TraceError), _events(path):
            return bool(_offsets(range))
    return False


@contextmanager
def range_index(
    path: str, range: str | None, folder: Path | None, report: Report, exact: bool
) -> Iterator[tuple[Index, Counter[str]]]:
    """An index that is right for this range, and the problems met on the way. It lives for a while in `folder`.

    If `exact`, spans that partly overlap nest as in the whole trace too, which takes another pass.
    """
    is_pipe = path in STANDARD_INPUT or not Path(path).is_file()
    selection: Selection | None = Selection(_offsets(range), is_pipe=is_pipe)
    while selection:
        with tempfile.TemporaryDirectory(prefix=".tracedive-", dir=folder) as scratch:
            copied = Path(scratch, "range.json")
            with _events(path) as (stream, size), copied.open("wb") as file, _without_collector():
                file.writelines(stream.copy(selection.choose, lambda done: report("reading", done, size)))
            with closing(Growth(Path(scratch), "chrome", Budget.for_machine(), grows=False)) as growth:
                growth.finish(find_origin(str(copied)), (), lambda _: None)
            with Index(Path(scratch, FILE_NAME)) as index:
                if not (selection := selection.next_pass(index.header.start_ns, exact)):
                    index.header.origin.local_paths = [os.fsencode("/dev/stdin" if path in STANDARD_INPUT else path)]
                    yield index, stream.problems
                elif is_pipe:
                    raise TraceError("this trace is too far out of order for one pass; give it as a file, not a pipe")


def _offsets(range: str | None) -> tuple[int, int]:
    def refuse(*_: object) -> NoReturn:
        raise TraceError("without an index, cut needs a --range of times, such as 1.5s..2s or 41s..+200ms")

    low, high = read_range(range or refuse(), 0, refuse)
    return low or 0, 2 * MAX_TIME_NS if high is None else high


@contextmanager
def _events(path: str) -> Iterator[tuple[EventStream, int | None]]:
    """With the number of bytes to come, if that is known."""
    is_standard = path in STANDARD_INPUT
    name = "standard input" if is_standard else path
    if not is_standard and (Path(path).is_dir() or not Path(path).exists()):
        raise TraceError(f"{path} is not a local file or a pipe, which is what a cut without an index reads")
    with open(0 if is_standard else path, "rb", closefd=not is_standard) as file:
        if file.isatty():
            raise TraceError(f"{name} is a terminal; pipe a trace into it, or name a file")
        if not is_standard and Path(path).is_file() and not is_compressed(file.peek(MAGIC_BYTES)):
            size = os.fstat(file.fileno()).st_size
            yield EventStream(Source(name, Path(path), size)), size
            return
        unpacker = Unpacker(name)

        def plain() -> Iterator[bytes]:
            for data in iter(partial(file.read, CHUNK_BYTES), b""):
                yield from unpacker.feed(data)
            yield from unpacker.finish()

        yield (stream := EventStream(Held(name, Path(), 0), plain())), None
        if unpacker.damaged_at is not None:
            stream.problems[DAMAGED_STREAM.kind] += 1


@contextmanager
def _without_collector() -> Iterator[None]:
    """Decoding makes millions of objects, and no cycles."""
    reuse_freed_memory()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
