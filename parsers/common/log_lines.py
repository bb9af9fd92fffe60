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


def _is_log_line(head: bytes, start: int) -> bool:
    if (end := head.find(b"\n", start)) < 0 or _TRACE_KEY.search(head, start, end):
        return False
    try:
        return bool(msgspec.json.decode(head[start:end]))
    except (ValueError, RecursionError, msgspec.DecodeError):
        return False
