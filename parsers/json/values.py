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

from ...core.errors import TraceError
from ...core.model import Array, Id, Problem
from ...core.numbering import floats, integers
from ..contract import decode_json
from ..source import Source
from .layout import MAX_VALUE_BYTES, Extent, Layout
from .repair import MAX_NESTING, Object, mend_object

MENDED = Problem("repaired", "A row or value was not valid JSON (a bare word, a bad escape or byte) and was repaired.")
UNREADABLE = Problem("bad_value", "A row or value could not be decoded, and was skipped.")
Damage = set[tuple[Problem, int, int]]
"""What was wrong with some items of a slice, where the first of them starts, and how many they are."""


class Document(Layout):
    """A layout whose values can be decoded. What goes wrong with them is gathered in `damage`."""

    def __init__(self, source: Source, origin: int) -> None:
        super().__init__(source, origin)
        self.damage: Damage = set()

    def value(self, value: Extent | None) -> Any:
        """None if it is missing or unreadable."""
        found = self.decode(value) if value and value.whole else None
        return found[0] if found else None

    def batches(self, array: Extent | None, size: int, item: Any = Any) -> Iterator[list[Any]]:
        """An array's items up to the first that is unreadable, some `size` bytes at a time."""
        if array and self.first_byte(array.start) == "[":
            for part in self.slices(array, size):
                if (items := self.decode(part, item)) is None:
                    return
                yield items

    def number_batches(self, array: Extent | None, size: int) -> Iterator[Array]:
        """The same as `numbers`."""
        if array and self.first_byte(array.start) == "[":
            for part in self.slices(array, size):
                if (values := self.numbers(part)) is None:
                    return
                yield values

    def numbers(self, part: Extent) -> Array | None:
        """`numbers` of a slice of an array, or None if an item is unreadable."""
        from .cells import plain_numbers  # detection has no need of it

        if (values := plain_numbers(text := self.text(part))) is not None:
            return values
        return None if (items := self.decode(part, text=text)) is None else numbers(items)

    def text(self, part: Extent) -> bytes:
        if part.size > MAX_VALUE_BYTES:
            raise TraceError(
                f"{self.source.name} has a JSON value longer than {MAX_VALUE_BYTES >> 20} MB near byte {part.start}"
            )
        return self.read(part)

    def decode(
        self, part: Extent, item: Any = Any, *, keyed: bool = False, skipping: bool = False, text: bytes = b""
    ) -> Any:
        """A slice of an array as a list, or of a `keyed` object as a dict.

        An item that does not fit a struct type gets the struct's defaults. One that is unreadable may have been
        several, so unless the caller does without their places and asks for `skipping`, the result is None.
        `text` is the slice's, if it has been read.
        """
        brackets = b"{%s}" if keyed else b"[%s]"
        with suppress(ValueError, RecursionError):
            return _decode(brackets % (text or self.text(part)), item, keyed)
        texts: list[bytes] = []
        damaged: dict[Problem, list[int]] = {MENDED: [], UNREADABLE: []}
        for each in Layout(self.source, part.start).split(part.stop):
            mended_text, problem = _mend(brackets % self.source.read(each.start, each.stop))
            if problem:
                damaged[problem].append(each.start)
            if inside := mended_text[1:-1].strip():
                texts.append(inside)
        if unreadable := damaged[UNREADABLE]:
            self.damage.add((UNREADABLE, unreadable[0], len(unreadable) + (0 if skipping else len(texts))))
            if not skipping:
                return None
        if mended := damaged[MENDED]:
            self.damage.add((MENDED, mended[0], len(mended)))
        return _decode(brackets % b",".join(texts), item, keyed)


def _mend(data: bytes) -> tuple[bytes, Problem | None]:
    """An array or object as valid JSON, or as nothing; and what was wrong with it."""
    if is_valid(data):
        return data, None
    found = mend_object(data.decode("latin-1"), 0)
    if isinstance(found, Object) and found.mended and found.end == len(data):
        return found.mended.encode(), MENDED
    return b"", UNREADABLE


def is_valid(data: bytes) -> bool:
    """msgspec is stricter than `json`: about lone surrogates, UTF-8 and the range of numbers."""
    try:
        value = msgspec.json.decode(data)
    except (ValueError, RecursionError):
        return False
    return data.count(b"[") + data.count(b"{") < MAX_NESTING or _nesting(value) < MAX_NESTING


def _nesting(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [inner for item in level for inner in (item.values() if isinstance(item, dict) else item)]
    return depth


@lru_cache(maxsize=64)
def _decoder(item: Any, keyed: bool) -> "msgspec.json.Decoder[Any]":
    exact = getattr(item, "keeps_digits", False)
    return msgspec.json.Decoder(dict[str, item] if keyed else list[item], float_hook=Decimal if exact else None)


def _decode(data: bytes, item: Any, keyed: bool) -> Any:
    if not data.isascii():
        data.decode()  # msgspec does not check the strings that it skips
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
    if values and type(values[-1]) is int:  # whole numbers are three times as quick this way
        with suppress(struct.error):
            return integers(values).astype(np.float64)
    with suppress(struct.error, OverflowError):
        return floats(values)
    with suppress(struct.error, OverflowError):
        return floats([nan if value is None else value for value in values])
    return floats([v if type(v) is float or (isinstance(v, int) and -1e300 < v < 1e300) else nan for v in values])


def indexes(values: Array, count: int) -> Array:
    """Numbers as rows of a table of `count` rows, with -1 for any that is not one."""
    return np.where((values >= 0) & (values < count), values, -1).astype(np.int64)


def whole(value: Any) -> Any:
    """JSON has one type of number, and some tools write every one as `1.0`. Anything else is left as it is."""
    is_whole = isinstance(value, float | Decimal) and -(1 << 64) < value < 1 << 64 and value == int(value)
    return int(value) if is_whole else value


def natural(value: Any, default: int = -1) -> int:
    """A whole number from 0 up that fits in 64 bits, or else the default."""
    value = value if type(value) is int else whole(value)
    return value if type(value) is int and 0 <= value < 1 << 64 else default


def identifier(value: Any) -> Id:
    """A pid or tid. Digits in a string are the same id as that number."""
    if isinstance(value, str):
        return int(value) if value.isascii() and value.removeprefix("-").isdigit() and len(value) < 30 else value
    if isinstance(value := whole(value), int):
        return int(value)
    return None if value is None else str(value)


def as_text(value: Any, default: str = "") -> str:
    return value if type(value) is str else default if value is None else str(value)


def as_object(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {}


def as_array(value: Any) -> list[Any]:
    return value if type(value) is list else []


def function_line(line: Any, column: Any) -> Any:
    """A frame's `line` for a JS function, from whole numbers or columns of them. Both count from 1; 0 is unknown.

    Minified code has many functions of one name on a line, so the upper half holds the column.
    """
    return column % (1 << 31) << 32 | line % (1 << 32)
