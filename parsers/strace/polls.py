"""The descriptors that a `poll` or a `select` waits for, as strace prints them."""

import re
from itertools import islice

from ..common.polls import MAX_LISTED
from .syntax import unescape

_DESCRIPTOR = re.compile(rb"(?:fd=|\[|(?<=[\d>]) )(\d{1,9})(?:<(/[^<>]*|(?:->|[^>])*)(?:<[^>]*>)?>)?")
"""In `[{fd=3, events=POLLIN}]` or `5, [3 4], NULL`; with `-y` its file follows."""


def listed(arguments: bytes) -> tuple[list[int], list[str]]:
    """The descriptors, and the files of those whose line gives it."""
    matches = list(islice(_DESCRIPTOR.finditer(arguments), MAX_LISTED + 1))
    return [int(match[1]) for match in matches], unescape([match[2] or b"" for match in matches])
