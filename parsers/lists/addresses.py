"""Lists of sampled addresses: `ADDRESS [COUNT]`, or CSV with titles. Addresses are hex, with or without `0x`."""

import csv
import re
from collections.abc import Sequence
from functools import reduce
from itertools import compress, islice, zip_longest
from typing import NamedTuple

import numpy as np

from ...core.arrays import distinct, scramble
from ...core.model import Array, FrameKind, Mapping, Thread
from ...core.numbering import integers, number
from ..contract import Cursor, Reader, Sink, Values, Work
from ..source import Input
from ..text.columns import MAX_DIGITS
from ..text.lines import Chunks, scan_lines
from ..text.row_columns import RowColumns
from ..text.rows import first_rows, rows, skip_row

_ADDRESS = re.compile(r"(?:0x)?([0-9a-f]{1,16})", re.IGNORECASE)
_NUMBER = re.compile(
    r"([0-9]{1,18}|[0-9]{1,3}(?:[,. '\u2019\ufffd][0-9]{3}){1,5}|[0-9]{1,2}(?:,[0-9]{2}){1,6},[0-9]{3})(?:[.,]00?)?"
)
"""Spreadsheets add thousands separators and decimals, as their language has them. Not all save as UTF-8."""
_NO_NAME = re.compile(r"NO SYMBOL|0x[0-9a-f]+|(?=[a-f]*[0-9])[0-9a-f]+", re.IGNORECASE)
_OFFSET = re.compile(r"\+ ?0x[0-9a-f]+$", re.IGNORECASE)
_TITLES = {
    "address": r"address|addr|ip|pc|vma|cs:eip",
    "count": r"count|hits|(?!.*%).*samples.*",
    "pid": r"pid|process id",
    "tid": r"tid|thread id",
    "process": r"process|process name|comm",
    "module": r"module|module name|image|dso",
    "function": r"symbol.*|function.*",
}
_SURE_DIGITS = 6
_COUNT_DIGITS = 18

Names = dict[tuple[int, int], str]


class _Cells(NamedTuple):
    """One column of some rows."""

    texts: list[str]
    places: Array

    def numbers(self, default: Array | int | None = None) -> Array:
        """-1 for what is not one. An empty cell has the default, if there is one."""
        matches = map(_NUMBER.fullmatch, self.texts)
        values = integers([int(re.sub(r"\D", "", match[1])) if match else -1 for match in matches])[self.places]
        return (
            values if default is None else np.where(integers(list(map(len, self.texts)))[self.places], values, default)
        )


class _Parsed(NamedTuple):
    """CSV rows as columns."""

    is_good: Array
    address: Array
    counts: Array
    pid: Array
    tid: Array
    cells: dict[str, _Cells]


class _Table:
    """The meaning of CSV columns, from their titles and first rows."""

    def __init__(self, title_row: str, first: Sequence[str]) -> None:
        self.title_row = title_row
        self._delimiter = max(",;\t", key=title_row.count)
        titles = [_tidy(title).lower()[:100] for title in self._split(title_row)]
        self.columns = {
            name: places[0]
            for name, pattern in _TITLES.items()
            if (places := [place for place, title in enumerate(titles) if re.fullmatch(pattern, title)])
        }
        if titles[:1] == ["timer samples"]:  # AMD CodeAnalyst
            self.columns.setdefault("address", 1)
        self._decimals = ""
        """What ends every count, and so is no thousand."""
        if "address" in self.columns and first:
            counts = [text for text in self.parse(first).cells["count"].texts if text[:1].isdigit()]
            self._decimals = ".000" if all(text.endswith(".000") for text in counts) else ""

    def _split(self, row: str) -> list[str]:
        if '"' not in row:
            return row.split(self._delimiter)
        try:
            return next(csv.reader([row], delimiter=self._delimiter, skipinitialspace=True))
        except csv.Error:
            return []

    def parse(self, texts: Sequence[str]) -> _Parsed:
        """Each distinct text of a column is looked at once."""
        width, cells = max(self.columns.values()) + 1, {}
        columns = list(islice(zip_longest(*map(self._split, texts), fillvalue=""), width))
        for name in _TITLES:
            if (place := self.columns.get(name, width)) < len(columns):
                found, places = number(columns[place])
                decimals = self._decimals if name == "count" else ""
                cells[name] = _Cells([_tidy(text).removesuffix(decimals) for text in found], places)
            else:
                cells[name] = _Cells(
                    ["1" if name == "count" and place == width else ""], np.zeros(len(texts), np.int64)
                )
        matches, places = list(map(_ADDRESS.fullmatch, cells["address"].texts)), cells["address"].places
        address = np.array([int(match[1], 16) if match else 0 for match in matches], np.uint64)[places]
        count, pid = cells["count"].numbers(), cells["pid"].numbers(0)
        tid = cells["tid"].numbers(pid)
        is_good = np.array(list(map(bool, matches)), bool)[places] & ((count | pid | tid) >= 0)
        return _Parsed(is_good, address, count, pid, tid, cells)

    def read(self, chunks: Chunks, out: Sink) -> Names:
        names: Names = {}
        for chunk in chunks:
            if found := list(rows(*chunk)):
                offsets, texts = zip(*found, strict=True)
                parsed = self.parse(texts)
                for offset, row in compress(found, ~parsed.is_good):
                    if row.lstrip("\N{BYTE ORDER MARK}") != self.title_row:  # exports get appended
                        skip_row(out, offset, *chunk)
                _emit(out, integers(offsets), parsed, names)
        return names


def emit_addresses(
    out: Sink, offsets: Array, addresses: Array, counts: Array, track: Values, mapping: Values = 0, function: Values = 0
) -> None:
    """`addresses` are uint64, and `function` is a string id. Rows with a count of 0 are left out."""
    if not len(rows := np.flatnonzero(counts)):
        return
    tracks, mappings, functions = (np.broadcast_to(each, len(counts))[rows] for each in (track, mapping, function))
    firsts, places = distinct(scramble(mappings << 32 | functions) ^ addresses[rows])
    frames = out.frames(functions[firsts], mappings[firsts], FrameKind.NATIVE, addresses[rows[firsts]])
    stacks = out.stacks(frames, np.ones(len(frames), np.int64)).take(places)
    out.samples(0, stacks, counts[rows], track=tracks, name=out.string("samples"), locator=offsets[rows])


def _tidy(cell: str) -> str:
    return " ".join(cell.split())


def _emit(out: Sink, offsets: Array, parsed: _Parsed, names: Names) -> None:
    good = np.flatnonzero(parsed.is_good)
    process, module, function = (parsed.cells[name] for name in ("process", "module", "function"))
    columns = np.stack([parsed.pid, parsed.tid, process.places, module.places])[:, good[::-1]]
    lasts, places = distinct(reduce(lambda hashes, column: scramble(hashes) ^ column, columns.view(np.uint64)))
    owners = columns[:, lasts].T.tolist()
    names |= {(pid, tid): process.texts[name] for pid, tid, name, _ in reversed(owners) if process.texts[name]}
    tracks = out.own_tracks([Thread(pid, tid) for pid, tid, _, _ in owners])
    mappings = out.mappings([_mapping(module.texts[path], pid) for pid, _, _, path in owners])
    texts = (_OFFSET.sub("", text).rstrip() for text in function.texts)
    functions = out.strings(["" if _NO_NAME.fullmatch(text) else text for text in texts])
    ids = tracks[places[::-1]], mappings[places[::-1]], functions[function.places[good]]
    emit_addresses(out, offsets[good], parsed.address[good], parsed.counts[good], *ids)


def _mapping(path: str, pid: int) -> Mapping:
    module = path.replace("\\", "/").rpartition("/")[2]
    is_known = module and not module.lower().startswith("unknown module")
    return Mapping(module, path, addressing="value") if is_known else Mapping(pid=pid or None)


def _find_table(first: list[str]) -> _Table | None:
    tables = (_Table(row, first[place + 1 :]) for place, row in enumerate(first[:10]))
    return next((table for table in tables if "address" in table.columns), None)


def _parse_plain(rows: RowColumns) -> tuple[Array, Array, Array]:
    """Each row's address; its count, or -1 if it is no such row; and whether that can hardly be any other number."""
    text = rows.text
    has_prefix = (text[rows.first] == ord("0")) & (text[rows.first + 1] | ord(" ") == ord("x"))
    start = rows.first + 2 * has_prefix
    addresses, stop = text.hex_integer(start)

    counts = np.ones(len(start), np.int64)
    counted = np.flatnonzero(stop < rows.stop)
    first, last = rows.non_blanks.next(stop[counted]), rows.stop[counted]
    first = np.minimum(rows.non_blanks.next(first + (text[first] == ord(","))), last)
    is_count = (stop[counted] < first) & (first < last) & (last - first <= _COUNT_DIGITS)
    high = text.value(first, np.maximum(last - MAX_DIGITS, first)) * 10**MAX_DIGITS
    counts[counted] = np.where(is_count & (text.non_digits.next(first) == last), high + text.value(first, last), -1)
    counts[stop == start] = -1
    return addresses, counts, has_prefix | (stop - start >= _SURE_DIGITS)


def _read_plain(chunks: Chunks, out: Sink) -> Names:
    for chunk in chunks:
        rows = RowColumns(*chunk)
        addresses, counts, _ = _parse_plain(rows)
        rows.skip(out, counts < 0)
        emit_addresses(out, rows.offset, addresses, counts.clip(0), out.own_tracks([Thread(0, 0)]))
    return {}


class AddressesReader(Reader):
    format = "addresses"

    def __init__(self, input: Input, saved: bytes = b"") -> None:
        super().__init__(input, saved)
        self._cursor = Cursor()
        self._names: Names = {}

    @classmethod
    def detect(cls, input: Input) -> bool:
        first = first_rows(input.file)
        if table := _find_table(first):
            first = first[first.index(table.title_row) + 1 :]
            count = first.count(table.title_row) + int(table.parse(first).is_good.sum())
        else:
            _, counts, is_sure = _parse_plain(RowColumns(0, "\n".join(first).encode()))
            count = int(np.count_nonzero(is_sure & (counts >= 0)))
        return 2 * count >= len(first) > 0

    def advance(self, work: Work) -> None:
        table = _find_table(first_rows(self.input.file))
        for names in scan_lines(work, self.input.file, table.read if table else _read_plain, self._cursor):
            self._names |= names

    def finish(self, work: Work) -> bytes:
        names = self._names
        processes = {Thread(pid): names.get((pid, pid), name) for (pid, _), name in names.items()}
        named = {Thread(*ids): name for ids, name in names.items()} | processes
        for thread, name in zip(work.out.threads(list(named)).tolist(), named.values(), strict=True):
            work.out.describe(thread, name=name)
        return b""
