"""Text formats with one row to a line, in which blank lines and `#` comments mean nothing."""

from collections.abc import Iterator
from itertools import islice

from ...core.model import BAD_LINE, TRUNCATED
from ..contract import Sink
from ..source import HEAD_BYTES, Source
from .lines import chunks


def rows(offset: int, data: bytes) -> Iterator[tuple[int, str]]:
    """The offset and text of each row in a chunk, with its indentation."""
    for line in data.splitlines(keepends=True):
        if (text := line.rstrip()) and not text.startswith(b"#"):
            yield offset, text.decode(errors="replace")
        offset += len(line)


def first_rows(source: Source, count: int = 40) -> list[str]:
    """What detection looks at."""
    stop = min(source.size, 16 * HEAD_BYTES)
    found = (text for chunk in chunks(source, 0, stop, stop, lambda *_: stop) for _, text in rows(*chunk))
    return list(islice(found, count))


def skip_row(out: Sink, offset: int, chunk_offset: int, data: bytes) -> None:
    """Report a row that does not parse. One with no line end is where the file was cut."""
    out.problem(TRUNCATED if data.find(b"\n", offset - chunk_offset) < 0 else BAD_LINE, offset)
