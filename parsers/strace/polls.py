"""The descriptors that a `poll` or a `select` waits for, as its detail: `eventfd, /dev/input/event0, fd 9`."""

import re
from collections.abc import Iterable
from itertools import islice

from .syntax import unescape

MAX_LISTED = 12
"""So many of a call's descriptors are named. One more is looked at, to tell that the list goes on."""

_DESCRIPTOR = re.compile(rb"(?:fd=|\[|(?<=[\d>]) )(\d{1,9})(?:<(/[^<>]*|(?:->|[^>])*)(?:<[^>]*>)?>)?")
"""In `[{fd=3, events=POLLIN}]` or `5, [3 4], NULL`; with `-y` its file follows."""


def listed(arguments: bytes) -> tuple[list[int], list[str]]:
    """The descriptors, and the files of those whose line gives it."""
    matches = list(islice(_DESCRIPTOR.finditer(arguments), MAX_LISTED + 1))
    return [int(match[1]) for match in matches], unescape([match[2] or b"" for match in matches])


def detail(fds: list[int], files: Iterable[str]) -> str:
    """Each file is named once. A descriptor whose file is unknown goes by its number."""
    names = dict.fromkeys(file or f"fd {fd}" for fd, file in zip(fds[:MAX_LISTED], files, strict=False))
    return ", ".join([*names, "..."] if len(fds) > MAX_LISTED else names)
