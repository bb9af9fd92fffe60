"""Decoding the parts of a JSON document that a `Layout` has found, mending what can be mended."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from math import nan
from typing import Any

import msgspec
import numpy as np

from .contract import decode_json
from .errors import TraceError
from .json_layout import MAX_VALUE_BYTES, Extent, Layout
from .json_repair import Object, mend_object
from .model import Array, Id, Problem
from .numbering import floats, integers
from .source import Source

MENDED = Problem(
    "repaired", "A table or value was not valid JSON (a bare word, a bad escape or byte) and was repaired."
)
UNREADABLE = Problem("bad_value", "A part of a table could not be decoded, and was skipped.")
Damage = set[tuple[Problem, int]]
"""What was wrong, and where the value that holds it starts."""

_WHOLE = (int, np.ndarray)


class Document(Layout):
    """A layout whose values can be decoded. What goes wrong with them is gathered in `damage`."""

    def __init__(self, source: Source, origin: int) -> None:
        super().__init__(source, origin)
        self.damage: Damage = set()

    def value(self, value: Extent | None) -> Any:
        """None if it is missing or unreadable."""
        found = self.decode(value, value) if value and value.whole else None
        return found[0] if found else None

    def batches(self, array: Extent | None, size: int, item: Any = Any) -> Iterator[list[Any]]:
        """An array's items up to the first that is unreadable, some `size` bytes at a time."""
        if array and self.first_byte(array.start) == "[":
            for part in self.slices(array, size):
                if (items := self.decode(array, part, item)) is None:
                    return
                yield items

    def decode(self, value: Extent, part: Extent, item: Any = Any, *, keyed: bool = False) -> Any:
        """A slice of an array as a list, or of a `keyed` object as a dict; None if it is unreadable.

        An item that does not fit a struct type gets the struct's defaults.
        """
        if part.size > MAX_VALUE_BYTES:
            raise TraceError(
                f"{self.source.name} has a JSON value longer than {MAX_VALUE_BYTES >> 20} MB near byte {part.start}"
            )
        data = (b"{%s}" if keyed else b"[%s]") % self.source.read(part.start, part.stop)
        try:
            if not data.isascii():
                data.decode()  # msgspec does not check the strings that it skips
            return _decode(data, item, keyed)
        except (ValueError, RecursionError):
            found = mend_object(data.decode("latin-1"), 0)
        is_mended = isinstance(found, Object) and found.end == len(data)
        self.damage.add((MENDED if is_mended else UNREADABLE, value.start))
        return _decode((found.mended or "").encode(), item, keyed) if isinstance(found, Object) and is_mended else None


@lru_cache(maxsize=64)
def _decoder(item: Any, keyed: bool) -> "msgspec.json.Decoder[Any]":
    exact = getattr(item, "keeps_digits", False)
    return msgspec.json.Decoder(dict[str, item] if keyed else list[item], float_hook=Decimal if exact else None)


def _decode(data: bytes, item: Any, keyed: bool) -> Any:
    try:
        return _decoder(item, keyed).decode(data)
    except msgspec.ValidationError:
        if item is Any:
            raise
    raws = _decoder(msgspec.Raw, keyed).decode(data)
    return {key: _fit(raw, item) for key, raw in raws.items()} if keyed else [_fit(raw, item) for raw in raws]


def _fit(raw: msgspec.Raw, item: Any) -> Any:
    try:
        return _decoder(item, False).decode(b"[%s]" % raw)[0]
    except msgspec.ValidationError:
        return item() if isinstance(item, type) else None


def decode_args(objects: list[bytes]) -> list[dict[str, Any]]:
    """From `encoded_args` to `args`."""
    found: list[dict[str, Any]] = decode_json(b"[%b]" % b",".join(objects))
    return found


def numbers(values: Sequence[Any]) -> Array:
    """A float64 column, with NaN for whatever is no number."""
    pack = integers if values and type(values[-1]) is int else floats  # whole numbers are twice as quick that way
    with suppress(struct.error, OverflowError):
        return pack(values).astype(np.float64, copy=False)
    with suppress(struct.error, OverflowError):
        return floats([nan if value is None else value for value in values])
    return floats([v if type(v) is float or (isinstance(v, int) and -1e300 < v < 1e300) else nan for v in values])


def indexes(values: Array, count: int) -> Array:
    """Numbers as rows of a table of `count` rows, with -1 for any that is not one."""
    return np.where((values >= 0) & (values < count), values, -1).astype(np.int64)


def identifier(value: Any) -> Id:
    """A pid or tid. Digits in a string are the same id as that number."""
    if isinstance(value, str):
        return int(value) if value.isascii() and value.removeprefix("-").isdigit() and len(value) < 30 else value
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return None if value is None else str(value)


def as_text(value: Any, default: str = "") -> str:
    return value if type(value) is str else default if value is None else str(value)


def as_object(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {}


def as_array(value: Any) -> list[Any]:
    return value if type(value) is list else []


def function_line(line: Any, column: Any) -> Any:
    """A frame's `line` for a JS function, or a column of them.

    Minified code has many functions of one name on a line, so the column counts too.
    """
    return ((line if type(line) in _WHOLE else 0) + (column if type(column) in _WHOLE else 0) * 65521) % (1 << 32)
