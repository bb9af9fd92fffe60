"""Printing rows as a table, JSON or CSV."""

import re
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import BinaryIO

import msgspec

from ..analysis.tables.table import Row
from ..core.progress import watching
from ..core.text import printable, to_ascii, wants_ascii
from ..core.text_table import table_lines
from ..index.reading.store import Index
from .progress import ProgressBar

_C1_CONTROL = re.compile(rb"\xc2[\x80-\x9f]")
_encoder = msgspec.json.Encoder()


@contextmanager
def open_output(options: Namespace, *sources: Index) -> Iterator["Output"]:
    """Standard output or `-o`. Queries made meanwhile show their progress."""
    with ExitStack() as stack:
        stream: BinaryIO = sys.stdout.buffer
        if options.output and options.output != "-":
            from ..export.destination import open_destination

            symbols, sysroot = getattr(options, "symbols", ()), getattr(options, "sysroot", None)
            stream = stack.enter_context(open_destination(options.output, options.force, sources, symbols, sysroot))
        bar = stack.enter_context(ProgressBar())
        stack.enter_context(watching(lambda part: None if part is None else bar.show_fraction("working", part)))
        yield Output(stream, getattr(options, "style", "table"), bar)


def harmless_json(data: bytes) -> bytes:
    """JSON need not escape C1 controls, but terminals obey them."""
    return data if data.isascii() else _C1_CONTROL.sub(lambda found: b"\\u%04x" % found[0][1], data)


class Output:
    def __init__(self, stream: BinaryIO, style: str, bar: ProgressBar) -> None:
        self.stream, self.style, self._bar = stream, style, bar
        self._on_terminal = stream.isatty()
        self._ascii = self._on_terminal and wants_ascii()
        self.columns = shutil.get_terminal_size().columns - 1 if self._on_terminal else sys.maxsize

    def write(self, data: bytes) -> None:
        self._bar.clear()
        self.stream.write(data)
        if self._on_terminal:
            self.stream.flush()

    def lines(self, lines: Iterable[str]) -> None:
        """Text for people; whatever a trace put in it is made harmless."""
        remaining = iter(lines)
        while batch := list(islice(remaining, 512)):
            text = "".join(printable(line) + "\n" for line in batch)
            self.write((to_ascii(text) if self._ascii else text).encode())

    def json(self, value: object) -> None:
        self._write_json(msgspec.json.format(_encoder.encode(value), indent=1) + b"\n")

    def rows(self, rows: Iterable[Row], keys: Sequence[str], table_keys: Sequence[str] | None = None) -> None:
        """In the chosen style. A table may show other keys, or in another order."""
        if self.style == "json":
            self._json_array(iter(rows))
        elif self.style == "csv":
            self.csv(rows, keys)
        else:
            self.table(rows, table_keys or keys)

    def csv(self, rows: Iterable[Row], keys: Sequence[str]) -> None:
        from .csv_text import csv_lines

        self.write(csv_lines([keys]))
        values = ([row[key] for key in keys] for row in rows)
        while batch := csv_lines(islice(values, 4096)):
            self.write(batch)

    def table(self, rows: Iterable[Row], keys: Sequence[str], right: Sequence[str] = ()) -> None:
        self.lines(table_lines(rows, keys, right, self.columns if self._on_terminal else None))

    def _json_array(self, rows: Iterator[Row]) -> None:
        opening = b"[\n"
        while batch := list(islice(rows, 4096)):
            self._write_json(opening + _encoder.encode_lines(batch)[:-1].replace(b"\n", b",\n"))
            opening = b",\n"
        self.write(b"[]\n" if opening == b"[\n" else b"\n]\n")

    def _write_json(self, data: bytes) -> None:
        self.write(harmless_json(data))
