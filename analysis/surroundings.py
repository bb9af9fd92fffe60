"""What a cut was told of the trace around it: see `parsers.chrome.legend.Surroundings`."""

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from ..core.errors import TraceError
from ..index.reading.store import Index, kept_on_index

if TYPE_CHECKING:
    from ..parsers.chrome.legend import Ending, Legend, Life
    from ..parsers.source import Source


class Known(NamedTuple):
    """By this index's ids of threads."""

    lives: dict[int, "Life"]
    endings: list["Ending"]


def legend_in(file: "Source") -> "Legend":
    """An empty one, unless tracedive wrote the file."""
    from ..parsers.chrome.framing import find_opening
    from ..parsers.chrome.legend import Legend, read_legend

    return read_legend(file, opening.events_at) if (opening := find_opening(file)) else Legend()


@kept_on_index(1)
def surroundings(index: Index) -> Known:
    """Nothing, unless the trace is one cut on its own clock."""
    source, *others = index.header.sources
    if others or not index.header.cut_range or source.format != "chrome" or source.alignment.shift_ns:
        return Known({}, [])
    from ..index.origin import open_input

    with suppress(TraceError, OSError):  # the cut is gone, and only its index is left
        if told := legend_in(open_input(source.origin, index.path.parent).file).surroundings:
            ids = {(info.pid, info.tid, info.process_serial): id for id, info in enumerate(index.catalog.threads)}
            threads = {place: ids[life.thread] for place, life in enumerate(told.lives) if life.thread in ids}
            endings = [
                each._replace(waiter=threads[each.waiter], by=None if each.by is None else threads[each.by])
                for each in told.endings
                if each.waiter in threads and (each.by is None or each.by in threads)
            ]
            return Known({thread: told.lives[place] for place, thread in threads.items()}, endings)
    return Known({}, [])
