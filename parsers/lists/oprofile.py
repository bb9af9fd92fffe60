"""OProfile's `opreport --details`. A symbol's row is followed by indented ones that split its samples by address."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.errors import TraceError
from ...core.model import Mapping, Problem, Thread
from ...core.numbering import floats, integers
from ..common.address_maps import ANONYMOUS, module_name
from ..contract import Reader, Sink, Work
from ..source import Input
from ..text.lines import chunks
from ..text.rows import first_rows, rows, skip_row
from .addresses import emit_addresses

MORE_COUNTS = Problem(
    "counts_skipped", "Only the first count of each row was read; run opreport for one event, with --merge=cpu."
)

_COUNT_TITLE = re.compile(r"(?<!cum\. )samples")
_TITLE_ROW = re.compile(r"vma\s+samples\b")
_NUMERIC_TITLE = re.compile(r"samples|%")
_NUMBERS = r"(?P<address>[0-9a-f]{1,16})\s+(?P<count>[0-9]{1,18})"
_DETAIL = re.compile(rf"\s+{_NUMBERS}(?:\s.*)?")
_IMAGE = r"\S+(?: \(tgid:[^)]*\))?"
_TEXT_COLUMNS = {
    "linenr info": r"(?:\(no location information\)|\S+)",
    "image name": rf"(?P<image>{_IMAGE})",
    "app name": rf"(?P<app>{_IMAGE})",
    "symbol name": r"(?P<symbol>\S.*)",
}
_RANGE = re.compile(r"(\S+) \(tgid:([0-9]{1,10}) range:0x([0-9a-f]{1,16})-0x[0-9a-f]+\)")
_ADDRESS_MASK = (1 << 64) - 1


class _Row(NamedTuple):
    offset: int
    address: int
    weight: int
    pid: int
    mapping: Mapping
    function: str


def _emit(out: Sink, found: list[_Row]) -> None:
    if found := [row for row in found if row.weight]:
        offsets, addresses, weights, pids, mappings, functions = zip(*found, strict=True)
        ids = out.own_tracks(list(map(Thread, pids, pids))), out.mappings(mappings), out.strings(functions)
        emit_addresses(out, integers(offsets), np.array(addresses, np.uint64), floats(weights), *ids)


def _symbol_pattern(title_row: str) -> re.Pattern[str]:
    """A long value pushes later columns to the right, so rows are split by words."""
    more_numbers = [r"[0-9][0-9.e+-]*"] * (len(_NUMERIC_TITLE.findall(title_row)) - 1)
    texts = [pattern for title, pattern in _TEXT_COLUMNS.items() if title in title_row]
    return re.compile(r"\s+".join([_NUMBERS, *more_numbers, *texts]))


def _symbol_row(offset: int, fields: dict[str, str]) -> tuple[_Row, int]:
    """The row, and what its addresses count from."""
    symbol = fields.get("symbol", "")
    image = fields.get("image") or (symbol if _RANGE.fullmatch(symbol) else fields.get("app", ""))
    pid = base = 0
    mapping = Mapping(module_name(image), image, addressing="value")
    if anonymous := _RANGE.fullmatch(image):
        pid, base = int(anonymous[2]), int(anonymous[3], 16)
        mapping = Mapping(ANONYMOUS if anonymous[1] == "anon" else anonymous[1], pid=pid)
    function = "" if symbol in ("(no symbols)", image) or symbol.startswith("/") else symbol
    address = (int(fields["address"], 16) + base) & _ADDRESS_MASK
    return _Row(offset, address, int(fields["count"]), pid, mapping, function), base


class OprofileReader(Reader):
    format = "oprofile"

    @classmethod
    def detect(cls, input: Input) -> bool:
        return any(map(_TITLE_ROW.match, first_rows(input.file)))

    def finish(self, work: Work) -> bytes:
        if not self.detect(self.input):
            raise TraceError(f"{self.input.name} has no 'vma samples' titles; make it with: opreport --details")
        for found in self._rows(work.out, work.chunk_bytes):
            _emit(work.out, found)
        return b""

    def _rows(self, out: Sink, chunk_bytes: int) -> Iterator[list[_Row]]:
        source = self.input.file
        pattern, symbol, base = None, None, 0
        unsplit: list[_Row] = []  # the last symbol's own row, which counts only if no details follow
        for chunk in chunks(source, 0, source.size, chunk_bytes):
            found = []
            for offset, row in rows(*chunk):
                if _TITLE_ROW.match(row):
                    pattern = _symbol_pattern(row)
                    out.problem(MORE_COUNTS, offset, len(_COUNT_TITLE.findall(row)) - 1)
                elif pattern and (match := pattern.fullmatch(row)):
                    found += unsplit
                    symbol, base = _symbol_row(offset, match.groupdict())
                    unsplit = [symbol]
                elif symbol and (match := _DETAIL.fullmatch(row)):
                    address = (int(match["address"], 16) + base) & _ADDRESS_MASK
                    found.append(symbol._replace(offset=offset, address=address, weight=int(match["count"])))
                    unsplit = []
                elif pattern:
                    skip_row(out, offset, *chunk)
            yield found
        yield unsplit
