"""What a build tells whoever waits for it."""

from collections.abc import Callable
from typing import NamedTuple


class Opened:
    """The input is open, and ssh needs the terminal no more. Only `Failed` can come before it."""


class Progress(NamedTuple):
    stage: str
    """`receiving`, `unpacking`, `reading` or `indexing`."""
    done: int
    total: int | None
    """Both in bytes of input. A pipe has no total."""


class Notice(NamedTuple):
    text: str
    """For the user."""


class Trouble(NamedTuple):
    text: str
    """Why there are no new snapshots. It holds until the next, which is empty when all is well."""


class Snapshot(NamedTuple):
    """An index of the trace's first part. Its file is deleted once two newer exist; an open `Index` outlives that."""

    path: str
    is_live: bool
    """Whether that part is all that a followed file or a slow pipe has given so far."""


class Done(NamedTuple):
    """The index of the whole trace. When following, only a pipe's end or the cache's limit brings it."""

    path: str


class Failed(NamedTuple):
    text: str


Update = Opened | Progress | Notice | Trouble | Snapshot | Done | Failed
Report = Callable[[Progress], None]
Tell = Callable[[Update], None]
