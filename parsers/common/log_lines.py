"""A program's log may be JSON too, one value a line, and come before its trace."""

import re
from collections.abc import Iterator

import msgspec

from ..json.layout import openings
from ..source import Source

_TRACE_KEY = re.compile(rb'"(?:ph|traceEvents|nodes|head|profiles)"\s*+:')


def document_openings(source: Source) -> Iterator[tuple[int, bool]]:
    """As `openings`, without the lines of a log."""
    return (each for each in openings(source) if not _is_log_line(source.head, each[0]))


def first_object(source: Source) -> tuple[int, bool]:
    """The first of those that opens an object; at -1 if none does."""
    return next((each for each in document_openings(source) if source.head[each[0]] == ord("{")), (-1, False))


def _is_log_line(head: bytes, start: int) -> bool:
    if (end := head.find(b"\n", start)) < 0 or _TRACE_KEY.search(head, start, end):
        return False
    try:
        return bool(msgspec.json.decode(head[start:end]))
    except (ValueError, RecursionError, msgspec.DecodeError):
        return False
