"""The descriptors that a `poll` or a `select` waits for, as its detail: `eventfd, /dev/input/event0, fd 9`."""

from collections.abc import Iterable

MAX_LISTED = 12
"""So many of a call's descriptors are named. One more is looked at, to tell that the list goes on."""


def poll_detail(fds: list[int], files: Iterable[str]) -> str:
    """Each file is named once. A descriptor whose file is unknown goes by its number."""
    names = dict.fromkeys(file or f"fd {fd}" for fd, file in zip(fds[:MAX_LISTED], files, strict=False))
    return ", ".join([*names, "..."] if len(fds) > MAX_LISTED else names)
