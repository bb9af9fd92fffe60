"""Rows as CSV, in which text from a trace stays text.

A column is done at a time, and each of its distinct texts once. The module `csv` is several times as slow, and takes
four bytes for each character of a cell.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from ..core.text import printable, printable_json

_FORMULA = re.compile(r"\s*[=+\-@]")
_encode = msgspec.json.Encoder().encode


def csv_lines(rows: Iterable[Sequence[Any]]) -> bytes:
    lines = list(map(b",".join, zip(*map(_cells, zip(*rows, strict=True)), strict=True)))
    return b"\r\n".join([*lines, b""])


def _cells(column: Sequence[Any]) -> list[bytes]:
    types = set(map(type, column))
    if types <= {int, type(None)}:
        return _encode(column)[1:-1].replace(b"null", b"").split(b",")
    if len(types) == 1 and types <= {str, bool}:
        return list(map({value: _cell(value) for value in set(column)}.__getitem__, column))
    return list(map(_cell, column))


def _cell(value: Any) -> bytes:
    if isinstance(value, str):
        text = printable("'" + value if _FORMULA.match(value) else value)  # a spreadsheet would run it
    elif isinstance(value, msgspec.Raw):
        text = printable_json(msgspec.json.format(value, indent=-1).decode())
    elif isinstance(value, dict | list):
        text = printable_json(_encode(value).decode())
    else:
        return b"" if value is None else str(value).encode()
    if '"' in text or "," in text:
        text = text.replace('"', '""')
        text = f'"{text}"'
    return text.encode()
